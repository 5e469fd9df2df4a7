// ONNX Runtime's attention operators. Heads lie apart, as [batch, heads, sequence, size].
#include <algorithm>
#include <array>
#include <cmath>

#include "families.hpp"

namespace fusile::detail::composed {
namespace {

Term heads_apart(const Term& x, std::int64_t heads) {
  require(x.rank() == 3 && x.size(2) > 0 && x.size(2) % heads == 0,
          {x.type(), " is not [batch, sequence, ", heads, " heads]"});
  return transpose(reshape(x, {0, 0, heads, x.size(2) / heads}), {0, 2, 1, 3});
}

Term heads_together(const Term& x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {0, 0, x.size(1) * x.size(3)});
}

/// `masks` are added to the scores, and some may be absent.
Term attend(Composer& c, const Term& q, const Term& k, const Term& v, Terms masks,
            double softcap = 0) {
  std::erase_if(masks, [](const Term& mask) { return !mask; });
  // ScaledAttention takes its `keep` after the first mask.
  if (masks.size() > 1) masks.insert(masks.begin() + 1, Term());
  masks.insert(masks.begin(), {q, k, v});
  const double given = c.real("scale", 0);
  const double scale = given != 0 ? given : 1 / std::sqrt(q.size(3));
  return heads_together(
      node("fusile.ScaledAttention", masks, {{"scale", scale}, {"softcap", softcap}}));
}

/// Hides the keys after each query's position, and with a `window` all but that many up to it.
Term causal_mask(const Term& positions, const Term& k, std::int64_t window = -1) {
  const Term behind = unsqueeze(positions, {-1}) - iota(extent(k, 2));
  Term seen = behind.number(-1) < behind;
  if (window >= 0) seen = node("And", {seen, behind < behind.composer->index(window)});
  return where(seen, k.number(0), k.number(-HUGE_VAL));
}

/// The mask of the attribute `unidirectional`, where the queries are the last of the keys.
Term unidirectional_mask(Composer& c, const Term& q, const Term& k) {
  if (!c.flag("unidirectional")) return {};
  return causal_mask(iota(extent(q, 2)) + (extent(k, 2) - extent(q, 2)), k);
}

/// Of each row's length, of its end and then its start, or of flags for the keys.
Term padding_mask(Composer& c, const Term& given, const Term& k) {
  const Term filter = k.number(c.real("mask_filter_value", -10000));
  if (!given) return {};
  require_supported(given.rank() >= 1 && given.rank() <= 3,
                    {"a padding mask of ", given.type(), " is not supported"});
  if (given.rank() > 1) {
    const Term seen = where(given.number(0) < given, k.number(0), filter);
    return unsqueeze(seen, given.rank() == 2 ? Extents{1, 2} : Extents{1});
  }
  const Term keys = iota(extent(k, 2));
  const Term bounds = cast(given, DType::int64);
  if (given.dim(0) != k.dim(0) * 2) {
    require_supported(kit::may_equal(given.dim(0), k.dim(0)),
                      {"a padding mask of ", given.type(), " is not supported"});
    return where(keys < along(bounds, 0, 4), k.number(0), filter);
  }
  const Term pair = reshape(bounds, {2, -1, 1, 1, 1});
  return where(keys < pick(pair, 1), filter, where(keys < pick(pair, 0), k.number(0), filter));
}

/// Rotates each head by its token's row of the tables. `positions` are [batch or 1, sequence].
Term rotated(const Term& x, const Term& cos, const Term& sin, const Term& positions,
             bool interleaved) {
  const std::int64_t width = 2 * cos.size(1);
  if (interleaved || x.dim(3) != width) {
    return node("RotaryEmbedding", {x, cos, sin, positions},
                {{"interleaved", interleaved ? 1 : 0}, {"rotary_embedding_dim", width}});
  }
  const auto for_both_halves = [&](const Term& table) {
    const Term rows = unsqueeze(gather(table, positions), {1});
    return concat({rows, rows}, 3);
  };
  return node("fusile.Rotary", {x, for_both_halves(cos), for_both_halves(sin)});
}

Terms rotary_embedding(Composer& c) {
  const Term x = c.operand(0);
  const Term cos = c.operand(2, 2);
  const std::int64_t width = 2 * cos.size(1);
  const std::int64_t stated = c.integer("rotary_embedding_dim", 0);
  require_supported(width > 0 && (stated == 0 || stated == width),
                    {"tables of ", cos.type(), " do not rotate ", stated, " elements"});
  c.only("is_packed_batching", 0);
  c.only("scale", 1.0);
  const std::int64_t heads = c.integer("num_heads", 0);
  const Term apart =
      x.rank() == 4
          ? x
          : heads_apart(x, heads > 0 ? heads : std::max<std::int64_t>(x.size(-1) / width, 1));
  Term positions = c.operand(1);
  if (positions.rank() < 2) positions = along(iota(extent(apart, 2)) + as_index(positions), 1, 2);
  const Term y = rotated(apart, cos, c.operand(3, 2), positions, c.flag("interleaved"));
  return {x.rank() == 4 ? y : heads_together(y)};
}

/// With the projections. The past and the present stack the keys and the values.
Terms projecting_attention(Composer& c) {
  const Term weights = c.operand(1, 2);
  const std::int64_t heads = c.positive("num_heads");
  c.only("do_rotary", 0);
  c.only("past_present_share_buffer", 0);
  Extents widths = c.integers("qkv_hidden_sizes");
  if (widths.empty()) widths = Extents(3, weights.size(1) / 3);
  require(widths.size() == 3, {"qkv_hidden_sizes must be three numbers"});
  const Terms qkv = split(matmul(c.operand(0, 3), weights) + c.optional(2), 2, widths);
  const Term q = heads_apart(qkv[0], heads);
  const Term k = concat({pick(c.optional(4), 0), heads_apart(qkv[1], heads)}, 2);
  const Term v = concat({pick(c.optional(4), 1), heads_apart(qkv[2], heads)}, 2);
  const Term y = attend(
      c, q, k, v, {padding_mask(c, c.optional(3), k), c.optional(5), unidirectional_mask(c, q, k)});
  return {y, c.wants(1) ? concat({unsqueeze(k, {0}), unsqueeze(v, {0})}, 0) : Term()};
}

Terms multi_head_attention(Composer& c) {
  const std::int64_t heads = c.positive("num_heads");
  require_supported(c.operand(0).rank() == 3 && c.optional(2),
                    {"MultiHeadAttention is not supported with packed operands"});
  const std::int64_t width = c.operand(0).size(2);
  const auto projection = [&](std::size_t index) {
    const Term x = c.operand(index);
    // Keys and values whose heads lie apart have had their bias.
    if (x.rank() == 4) return x;
    const auto start = static_cast<std::int64_t>(index) * width;
    const Term bias = c.optional(3) ? slice(c.operand(3), 0, start, start + x.size(-1)) : Term();
    return heads_apart(x + bias, heads);
  };
  const Term q = projection(0);
  const Term fresh = projection(1);
  require_supported(!c.flag("unidirectional") || kit::may_equal(fresh.dim(2), q.dim(2)),
                    {"unidirectional attention needs as many new keys as queries"});
  const Term k = concat({c.optional(6), fresh}, 2);
  const Term v = concat({c.optional(7), projection(2)}, 2);
  const Term y = attend(
      c, q, k, v, {padding_mask(c, c.optional(4), k), c.optional(5), unidirectional_mask(c, q, k)});
  return {y, k, v};
}

/// The keys or values of GroupQueryAttention. Each row's new ones go after those that it has, which
/// is at the end, unless the rows differ in length or the past is a buffer with room to spare.
class KeyCache {
 public:
  KeyCache(const Term& q, const Term& past, const Term& last_positions, const Term& total)
      : total_(as_index(total)) {
    Composer& c = *q.composer;
    const Term count = extent(q, 2);
    const Term held = past ? extent(past, 2) : c.index(0);
    // A padded prompt is shorter than its queries, and starts at 0 too.
    starts_ =
        node("Max", {cast(reshape(last_positions, {-1}), DType::int64) + 1 - count, c.index(0)});
    const Dim past_length = past ? past.dim(2) : 0;
    const std::optional<Dim> stated = total_.known();
    const bool has_room = stated && !kit::may_equal(*stated, past_length + q.dim(2));
    appends_ = !has_room && (past_length == 0 || kit::may_equal(q.dim(0), 1));
    if (!appends_) return;
    const Term astray = node("Abs", {starts_ - held}) + node("Abs", {total_ - held - count});
    starts_ =
        c.checked_zero(astray, "seqlens_k must be the last position of past and query") + held;
  }

  /// [batch, sequence]
  [[nodiscard]] Term positions(const Term& q) const {
    return along(starts_, 0, 2) + iota(extent(q, 2));
  }

  [[nodiscard]] Term present(const Term& past, const Term& fresh) const {
    if (appends_) return concat({past, fresh}, 2);
    const Term kept = past ? past : slice(fresh, 2, 0, 0);
    const Term none = total_.number(0);
    const Term more = node("Max", {total_ - extent(kept, 2), none});
    const Term buffer =
        node("Pad", {kept, vector_of({none, none, none, none, none, none, more, none})});
    // What a row has beyond its length is not carried over.
    const Term valid = along(iota(extent(buffer, 2)), 2, 4) < along(starts_, 0, 4);
    return node("TensorScatter", {where(valid, buffer, buffer.number(0)), fresh, starts_});
  }

 private:
  Term total_;
  Term starts_;
  bool appends_ = false;
};

Terms group_query_attention(Composer& c) {
  const std::int64_t heads = c.positive("num_heads");
  const std::int64_t key_heads = c.positive("kv_num_heads");
  for (const char* name : {"qk_output", "sliding_window_cache"}) c.only(name, 0);
  for (const char* name : {"k_quant_type", "v_quant_type"}) c.only(name, "NONE");
  c.only("causal", 1);
  c.real("qk_norm_epsilon", 0);  // For operands that are refused. ONNX Runtime adds it to each.
  require_supported(c.integer("smooth_softmax", 0) != 1, {"smooth_softmax is not supported"});
  Terms qkv{c.operand(0, 3), c.optional(1), c.optional(2)};
  if (!qkv[1] || !qkv[2]) {
    const std::int64_t size = qkv[0].size(2) / (heads + (2 * key_heads));
    qkv = split(qkv[0], 2, {heads * size, key_heads * size, key_heads * size});
  }
  Term q = heads_apart(qkv[0], heads);
  Term k = heads_apart(qkv[1], key_heads);
  const KeyCache cache(q, c.optional(3), c.operand(5), c.operand(6));
  const Term positions = cache.positions(q);
  const bool interleaved = c.flag("rotary_interleaved");
  c.optional(7);
  c.optional(8);
  if (c.flag("do_rotary")) {
    for (Term* x : {&q, &k})
      *x = rotated(*x, c.operand(7, 2), c.operand(8, 2), positions, interleaved);
  }
  k = cache.present(c.optional(3), k);
  const Term v = cache.present(c.optional(4), heads_apart(qkv[2], key_heads));
  // The padding of a prompt sees what the row's last token does.
  const Term last = reshape(cast(c.operand(5), DType::int64), {-1, 1});
  const Term mask = causal_mask(unsqueeze(node("Min", {positions, last}), {1}), k,
                                c.integer("local_window_size", -1));
  return {attend(c, q, k, v, {mask, c.optional(10)}, std::max(c.real("softcap", 0), 0.0)), k, v};
}

}  // namespace

Family contrib_attention() {
  static constexpr auto all = std::to_array<Named>({{"Attention", projecting_attention},
                                                    {"GroupQueryAttention", group_query_attention},
                                                    {"MultiHeadAttention", multi_head_attention},
                                                    {"RotaryEmbedding", rotary_embedding}});
  return all;
}

}  // namespace fusile::detail::composed
