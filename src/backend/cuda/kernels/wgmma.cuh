// The product of epilogue.cuh with TMA and wgmma. One thread copies, WM groups of four warps
// multiply, and each of the GRID blocks takes tiles in turn.
constexpr int BANDS = BM / WM / 64, AHEAD = STAGES < STEPS ? STAGES : STEPS;
constexpr bool WIDE = THREADS == 128 * WM + 128;  // the copying group gives its registers to the others

KERNEL(const Arguments a, MAP x, MAP w) {
  const int t = thread_id(), first_tile = block_id() / SPLIT, first = block_id() % SPLIT * STEPS;
  const auto stage = [](int turn) { return shared_base() + turn % STAGES * STAGE; };
  const auto filled = [](int turn) { return shared_base() + STAGES * STAGE + turn % STAGES * 16; };
  const auto freed = [&](int turn) { return filled(turn) + 8; };
  if (t < STAGES) init_signal(filled(t), 1), init_signal(freed(t), 4 * WM);
  if (t == 128 * WM) prefetch_map(w), prefetch_map(x);
  if constexpr (SPLIT > 1) cluster_barrier();
  else barrier();
  int turn = 0;
  if (t >= 128 * WM) {
    if constexpr (WIDE) lower_registers<40>();
    if (t == 128 * WM) {
      const auto load_right = [&](int turn, Tile tile, int step) {
        arrive_expecting(filled(turn), STAGE);
        copy_rows(stage(turn) + BM * 128, w, filled(turn), (first + step) * 64, tile.batch * COLUMNS * BN + tile.n);
      };
      for (int step = 0; step < AHEAD; ++step) load_right(step, first_tile, step);
      wait_for_earlier_kernels();
      for (int index = first_tile; index < TILES; index += GRID / SPLIT) {
        const Tile tile(index);
        ROLLED for (int step = 0; step < STEPS; ++step, ++turn) {
          if (turn >= STAGES) wait_signal(freed(turn), (turn / STAGES + 1) % 2);
          if (turn >= AHEAD) load_right(turn, tile, step);
          copy_left(stage(turn), x, filled(turn), tile.m, first + step);
        }
      }
    }
    if constexpr (SPLIT > 1) cluster_barrier();
  } else {
    if constexpr (WIDE) raise_registers<232>();
    const int top = t / 128 * (BM / WM);
    wait_for_earlier_kernels();
    for (int index = first_tile; index < TILES; index += GRID / SPLIT) {
      Epilogue<BANDS, 64, BN> epilogue(a, index, top + t / 32 % 4 * 16, 0);
      epilogue.fetch_early();
      float sum[BANDS][BN / 2] = {};
      UNROLLED(i, BANDS) UNROLLED(j, BN / 2) pin(sum[i][j]);
      ROLLED for (int step = 0; step < STEPS; ++step, ++turn) {
        wait_signal(filled(turn), turn / STAGES % 2);
        begin_products();
        UNROLLED(k, 4) UNROLLED(i, BANDS)
          wgmma(sum[i], stage(turn) + (top + 64 * i) * 128 + 32 * k, stage(turn) + BM * 128 + 32 * k);
        commit_products();
        wait_products<1>();
        if (step > 0 && t % 32 == 0) arrive(freed(turn - 1));
      }
      wait_products<0>();
      UNROLLED(i, BANDS) UNROLLED(j, BN / 2) pin(sum[i][j]);
      if (t % 32 == 0) arrive(freed(turn - 1));
      epilogue.store(sum, shared_base() + STAGES * STAGE + 256);
    }
  }
}
