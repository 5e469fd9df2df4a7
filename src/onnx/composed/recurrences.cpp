// Operators that carry a state along a sequence. Most become a Loop, so that the graph's size does
// not depend on the sequence's length, with all that does not depend on the state outside it.
#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "families.hpp"

namespace fusile::detail::composed {
namespace {

/// Step `step` of `count`, counted from the end if `backwards`.
Term position_at(const Term& step, const Term& count, bool backwards) {
  return backwards ? count - 1 - step : step;
}

Terms scan(Composer& c) {
  require_supported(c.source().opset >= 9, {"Scan is supported from opset 9 on"});
  const auto scanned = static_cast<std::size_t>(c.positive("num_scan_inputs"));
  require(scanned <= c.source().operands.size(),
          {"Scan lacks some of its ", scanned, " sequences"});
  const std::size_t carried = c.source().operands.size() - scanned;
  const auto setting = [&](std::string_view name, std::size_t index) -> std::int64_t {
    const Extents values = c.integers(name);
    require(values.empty() || index < values.size(), {name, " is too short"});
    return values.empty() ? 0 : values[index];
  };
  Terms state;
  for (std::size_t index = 0; index < carried; ++index) state.push_back(c.operand(index));
  const Dim length = c.operand(carried).dim(setting("scan_input_axes", 0));
  const Term count = extent(c.operand(carried), setting("scan_input_axes", 0));
  Terms results = c.loop(count, state, [&](const Term& step, Terms arguments) {
    for (std::size_t index = 0; index < scanned; ++index) {
      const Term sequence = c.operand(carried + index);
      const std::int64_t axis = setting("scan_input_axes", index);
      require(kit::may_equal(sequence.dim(axis), length), {"Scan's sequences differ in length"});
      const bool backwards = setting("scan_input_directions", index) != 0;
      arguments.push_back(gather(sequence, position_at(step, count, backwards), axis));
    }
    return c.call("body", arguments);
  });
  c.attributes({"scan_output_axes", "scan_output_directions"});
  for (std::size_t index = carried; index < results.size(); ++index) {
    Term& stack = results[index];
    if (setting("scan_output_directions", index - carried) != 0) stack = reversed(stack, 0);
    stack = move_axis(stack, 0, setting("scan_output_axes", index - carried));
  }
  return results;
}

/// One direction of an RNN, a GRU or an LSTM.
struct Direction {
  Composer& c;
  std::int64_t index;
  std::int64_t hidden;
  std::vector<Activation> activations;
  bool quantized;

  /// `x` times the gates from `first` up to `end` of the weights in operand `operand`.
  [[nodiscard]] Term product(const Term& x, std::size_t operand, std::int64_t first,
                             std::int64_t end) const {
    const Term weights = pick(c.operand(operand, 3), index);
    if (!quantized)
      return matmul(x, transpose(slice(weights, 0, first * hidden, end * hidden), {1, 0}));
    const std::size_t scale = 6 + (2 * operand);
    return dynamically_quantized_product(x, weights, pick(c.operand(scale), index),
                                         pick(c.operand(scale + 1), index));
  }

  /// Those gates of operand `operand`, which may be absent.
  [[nodiscard]] Term parameters(std::size_t operand, std::int64_t first, std::int64_t end) const {
    if (!c.optional(operand)) return {};
    return slice(pick(c.operand(operand, 2), index), 0, first * hidden, end * hidden);
  }

  [[nodiscard]] Term gate(std::size_t which, const Term& x) const {
    const double limit = c.real("clip", HUGE_VAL);
    return activations[which](
        std::isinf(limit) ? x : node("Clip", {x, x.number(-limit), x.number(limit)}));
  }
};

constexpr std::size_t recurrent_weights = 2;
constexpr std::size_t gate_biases = 3;

struct Cell {
  std::int64_t gates;
  std::string_view activations;
  std::size_t states;
  /// Takes the input's part of each gate, and gives the next state, the hidden one first.
  Terms (*next)(const Direction&, const Term& from_input, const Terms& state);
};

Terms plain_cell(const Direction& d, const Term& from_input, const Terms& state) {
  return {d.gate(0, d.product(state[0], recurrent_weights, 0, 1) + d.parameters(gate_biases, 1, 2) +
                        from_input)};
}

Terms gated_cell(const Direction& d, const Term& from_input, const Terms& state) {
  const Term& h = state[0];
  const auto recurrent = [&](const Term& x, std::int64_t first, std::int64_t end) {
    return d.product(x, recurrent_weights, first, end) +
           d.parameters(gate_biases, 3 + first, 3 + end);
  };
  const Terms given = split(from_input, 1, {2 * d.hidden, d.hidden});
  const Terms gates = split(d.gate(0, recurrent(h, 0, 2) + given[0]), 1, {d.hidden, d.hidden});
  const Term& update = gates[0];
  const Term& reset = gates[1];
  const Term recalled =
      d.c.flag("linear_before_reset") ? reset * recurrent(h, 2, 3) : recurrent(reset * h, 2, 3);
  return {((update.number(1) - update) * d.gate(1, recalled + given[1])) + (update * h)};
}

Terms memory_cell(const Direction& d, const Term& from_input, const Terms& state) {
  const Terms sums = split(
      d.product(state[0], recurrent_weights, 0, 4) + d.parameters(gate_biases, 4, 8) + from_input,
      1, Extents(4, d.hidden));
  // The gates lie in the order input, output, forget, cell, and so do the first three's peepholes.
  const auto gate = [&](std::int64_t which, const Term& memory) {
    const Term peephole = d.parameters(7, which, which + 1);
    return d.gate(0, sums[which] + (peephole ? peephole * memory : Term()));
  };
  const Term input = gate(0, state[1]);
  const Term forget = d.c.flag("input_forget") ? input.number(1) - input : gate(2, state[1]);
  const Term memory = (forget * state[1]) + (input * d.gate(1, sums[3]));
  return {gate(1, memory) * d.activations[2](memory), memory};
}

/// Gives the last states, and then the hidden state of each step.
Terms run_direction(const Cell& cell, const Direction& d, const Term& x, Terms state,
                    bool backwards) {
  Composer& c = d.c;
  const Term from_inputs =
      d.product(x, 1, 0, cell.gates) + d.parameters(gate_biases, 0, cell.gates);
  const Term count = extent(x, 0);
  const Term lengths = c.optional(4) ? along(cast(c.operand(4, 1), DType::int64), 0, 2) : Term();
  // As in ONNX Runtime, a row without steps ends with zeros.
  for (Term& part : state) {
    if (lengths) part = where(lengths.number(0) < lengths, part, part.number(0));
  }
  Terms results = c.loop(count, state, [&](const Term& step, const Terms& before) {
    const Term position = position_at(step, count, backwards);
    Terms after = cell.next(d, gather(from_inputs, position), before);
    if (c.wants(0)) after.push_back(after.front());
    if (!lengths) return after;
    const Term within = position < lengths;
    for (std::size_t index = 0; index < after.size(); ++index) {
      after[index] = where(within, after[index], index < cell.states ? before[index] : x.number(0));
    }
    return after;
  });
  if (backwards && c.wants(0)) results.back() = reversed(results.back(), 0);
  return results;
}

Terms recurrent_layer(Composer& c, const Cell& cell, bool quantized = false) {
  const bool batch_first = c.flag("layout");
  const auto time_first = [&](const Term& x) { return batch_first ? move_axis(x, 0, 1) : x; };
  const Term x = time_first(c.operand(0, 3));
  const std::int64_t hidden = c.operand(recurrent_weights, 3).size(quantized ? 1 : 2);
  require(hidden > 0 && c.integer("hidden_size", hidden) == hidden &&
              c.operand(1, 3).size(quantized ? 2 : 1) == cell.gates * hidden,
          {"the weights do not suit hidden_size"});
  c.attributes({"output_sequence"});
  const std::size_t way = kit::choice({{"direction", c.text("direction", "forward")}}, "direction",
                                      {"forward", "reverse", "bidirectional"});
  std::istringstream names(
      c.text("activations", join_text(cell.activations, ',', cell.activations)));
  std::vector<double> alphas = c.reals("activation_alpha");
  std::vector<double> betas = c.reals("activation_beta");

  std::vector<Terms> parts(1 + cell.states);
  for (std::int64_t index = 0; index < (way == 2 ? 2 : 1); ++index) {
    Direction d{c, index, hidden, {}, quantized};
    while (std::ssize(d.activations) <=
           std::count(cell.activations.begin(), cell.activations.end(), ',')) {
      std::string name;
      require(static_cast<bool>(std::getline(names, name, ',')), {"there are too few activations"});
      d.activations.push_back(activation(name, alphas, betas));
    }
    Terms state;
    for (std::size_t operand = 5; operand < 5 + cell.states; ++operand) {
      state.push_back(c.optional(operand) ? pick(time_first(c.operand(operand, 3)), index)
                                          : expand(x.number(0), {extent(x, 1), c.index(hidden)}));
    }
    const Terms made = run_direction(cell, d, x, state, way == 1 || index == 1);
    if (c.wants(0)) parts[0].push_back(unsqueeze(made.back(), {1}));
    for (std::size_t k = 0; k < cell.states; ++k) parts[k + 1].push_back(unsqueeze(made[k], {0}));
  }
  Terms results{c.wants(0) ? move_axis(concat(parts[0], 1), 2, batch_first ? 0 : 2) : Term()};
  for (std::size_t k = 1; k < parts.size(); ++k) results.push_back(time_first(concat(parts[k], 0)));
  return results;
}

constexpr Cell lstm_cell{4, "Sigmoid,Tanh,Tanh", 2, memory_cell};

/// The state is [batch, heads, key size, value size], and each step reads and writes it.
Terms linear_attention(Composer& c) {
  const std::int64_t key_heads = c.positive("kv_num_heads");
  const std::int64_t query_heads = c.positive("q_num_heads");
  c.only("v_num_heads", 0);
  c.attributes({"chunk_size"});
  const std::size_t rule = kit::choice({{"update_rule", c.text("update_rule", "gated_delta")}},
                                       "update_rule", {"linear", "gated", "delta", "gated_delta"});
  const std::int64_t size = c.operand(0, 3).size(2) / query_heads;
  const auto by_head = [&](std::size_t index, std::int64_t rows, std::int64_t columns) {
    return reshape(cast(c.operand(index, 3), DType::float32), {0, 0, key_heads, rows, columns});
  };
  const std::int64_t value_size = c.operand(2, 3).size(2) / key_heads;
  const Term q = by_head(0, query_heads / key_heads, size);
  const Term k = by_head(1, 1, size);
  const Term v = by_head(2, 1, value_size);
  const Term decay =
      rule % 2 == 1 ? node("Exp", {by_head(4, c.operand(4, 3).size(2) / key_heads, 1)}) : Term();
  const Term rate = rule >= 2 ? unsqueeze(cast(c.operand(5, 3), DType::float32), {3, 4}) : Term();
  const Term past = c.optional(3);
  const Term first = past ? cast(past, DType::float32)
                          : expand(q.number(0), {extent(q, 0), c.index(key_heads), c.index(size),
                                                 c.index(value_size)});
  const Terms made = c.loop(extent(q, 1), {first}, [&](const Term& step, const Terms& before) {
    const auto now = [&](const Term& sequence) { return gather(sequence, step, 1); };
    const Term kept = decay ? before[0] * now(decay) : before[0];
    const Term news = rate ? now(rate) * (now(v) - matmul(now(k), kept)) : now(v);
    const Term state = kept + (move_axis(now(k), 3, 2) * news);
    return Terms{state, matmul(now(q), state)};
  });
  const double scale = c.real("scale", 0);
  const Term y = reshape(move_axis(made[1], 0, 1), {0, 0, query_heads * value_size}) *
                 (scale != 0 ? scale : 1 / std::sqrt(size));
  const DType dtype = c.operand(0).dtype();
  return {cast(y, dtype), cast(made[0], past ? past.dtype() : dtype)};
}

Terms causal_conv_with_state(Composer& c) {
  const Term x = c.operand(0, 3);
  const Term weights = c.operand(1, 3);
  const std::int64_t dilation = c.integer("dilation", 1);
  const std::int64_t history = checked_mul(weights.size(2) - 1, dilation);
  const Term all = c.optional(3) ? concat({c.operand(3, 3), x}, 2)
                                 : node("Pad", {x, c.list({0, 0, history, 0, 0, 0})});
  const Term y = node("Conv", {all, weights, c.optional(2)},
                      {{"group", weights.size(0)}, {"dilations", Extents{dilation}}});
  const bool plain = kit::choice({{"activation", c.text("activation", "none")}}, "activation",
                                 {"none", "silu", "swish"}) == 0;
  return {plain ? y : node("Swish", {y}), slice(all, 2, -history, history == 0 ? 0 : INT64_MAX)};
}

}  // namespace

Terms dynamically_quantized_lstm(Composer& c) { return recurrent_layer(c, lstm_cell, true); }

Family recurrences() {
  static constexpr auto all = std::to_array<Named>(
      {{"CausalConvWithState", causal_conv_with_state},
       {"GRU", [](Composer& c) { return recurrent_layer(c, {3, "Sigmoid,Tanh", 1, gated_cell}); }},
       {"LSTM", [](Composer& c) { return recurrent_layer(c, lstm_cell); }},
       {"LinearAttention", linear_attention},
       {"RNN", [](Composer& c) { return recurrent_layer(c, {1, "Tanh", 1, plain_cell}); }},
       {"Scan", scan}});
  return all;
}

}  // namespace fusile::detail::composed
