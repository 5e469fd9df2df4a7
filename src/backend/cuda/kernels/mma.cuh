// The product of epilogue.cuh with mma.sync, in WM x WN warps. `fill_left` and `fill_right` each
// bring eight elements along K: by cp.async, or by working them out.
constexpr int PASS = THREADS / 8, TM = BM / WM, TN = BN / WN;

KERNEL(const Arguments a) {
  const int t = thread_id(), lane = t % 32, wm = t / 32 / WN * TM, wn = t / 32 % WN * TN;
  const Tile tile(block_id() / SPLIT);
  const int first = block_id() % SPLIT * STEPS;
  const auto load_left = [&](int step) {
    UNROLLED(i, BM / PASS)
      fill_left(a, step % STAGES * STAGE + at(i * PASS + t / 8, t), tile.batch, tile.m + i * PASS + t / 8, (first + step) * 64 + t % 8 * 8);
  };
  const auto load_right = [&](int step) {
    UNROLLED(i, BN / PASS)
      fill_right(a, step % STAGES * STAGE + at(BM + i * PASS + t / 8, t), tile.batch, tile.n + i * PASS + t / 8, (first + step) * 64 + t % 8 * 8);
  };
  Epilogue<TM / 16, 16, TN> epilogue(a, tile, wm, wn);
  if (PACKED) for (int step = 0; step < STAGES - 1 && step < STEPS; ++step) load_right(step);
  if constexpr (SPLIT > 1) cluster_barrier();  // the other blocks' memory now exists
  wait_for_earlier_kernels();
  for (int step = 0; step < STAGES - 1; ++step) {
    if (step < STEPS) load_left(step);
    if (step < STEPS && !PACKED) load_right(step);
    commit_copies();
  }
  epilogue.fetch_early();
  float sum[TM / 16][TN / 2] = {};
  ROLLED for (int step = 0; step < STEPS; ++step) {
    wait_copies<STAGES - 2>();
    barrier();
    const u32 stage = shared_base() + step % STAGES * STAGE;
    u32 left[2][TM / 16][4], right[2][TN / 16][4];
    const auto load_fragments = [&](int k) {
      UNROLLED(i, TM / 16) load_matrices(left[k % 2][i], stage + at(wm + 16 * i + lane % 16, 2 * k + lane / 16));
      UNROLLED(j, TN / 16)
        load_matrices(right[k % 2][j], stage + at(BM + wn + 16 * j + lane / 16 * 8 + lane % 8, 2 * k + lane / 8 % 2));
    };
    load_fragments(0);
    UNROLLED(k, 4) {
      if (k < 3) load_fragments(k + 1);
      UNROLLED(i, TM / 16) UNROLLED(j, TN / 8)
        mma<Factor>(&sum[i][4 * j], left[k % 2][i], right[k % 2][j / 2][j % 2 * 2], right[k % 2][j / 2][j % 2 * 2 + 1]);
      if (k == 0 && step + STAGES - 1 < STEPS) load_left(step + STAGES - 1);
      if (k == 1 && step + STAGES - 1 < STEPS) load_right(step + STAGES - 1);
    }
    commit_copies();
  }
  epilogue.store(sum, shared_base() + (STAGES < STEPS ? STAGES : STEPS) * STAGE);
}
