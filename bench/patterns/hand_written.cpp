#include "operators.hpp"
#include "workload.hpp"

namespace fusile::bench {
namespace {

/// The eight rules as a careful person would write them: one switch on the root, and no more loads
/// than are needed.
class HandWritten {
 public:
  explicit HandWritten(const Graph& graph) : graph_(&graph) {
    for (const OpInfo* info : graph.operators()) {
      Code code = Code::other;
#define FUSILE_BENCH_CODE(NAME, ...) \
  if (info->key.name == #NAME) code = Code::NAME;
      FUSILE_BENCH_OPERATORS(FUSILE_BENCH_CODE)
#undef FUSILE_BENCH_CODE
      codes_.push_back(code);
    }
  }

  /// 1 + the rule's place, or 0.
  [[nodiscard, gnu::always_inline]] std::size_t first(NodeId node) const {
    switch (code(node)) {
      case Code::Relu: {
        const NodeId inner = sole(node, 0);
        if (is(inner, Code::BatchNorm)) return is_conv_norm(inner) ? 1 : 0;
        return is(inner, Code::Add) ? 3 : 0;
      }
      case Code::BatchNorm: return is_conv_norm(node) ? 2 : 0;
      case Code::Mul: return at_mul(node);
      case Code::Add: return at_add(node);
      case Code::Softmax: {
        const NodeId sum = sole(node, 0);
        return is(sum, Code::Add) && (is_scores(sole(sum, 0)) || is_scores(sole(sum, 1))) ? 8 : 0;
      }
      default: return 0;
    }
  }

 private:
#define FUSILE_BENCH_NAME(NAME, ...) NAME,
  enum class Code : std::uint8_t { FUSILE_BENCH_OPERATORS(FUSILE_BENCH_NAME) other };
#undef FUSILE_BENCH_NAME

  [[nodiscard]] Code code(NodeId node) const { return codes_[index_of(graph_->op_id(node))]; }
  [[nodiscard]] bool is(NodeId node, Code wanted) const {
    return node != NodeId::none && code(node) == wanted;
  }
  [[nodiscard]] ValueId operand(NodeId node, std::size_t index) const {
    return graph_->operands(node)[index];
  }
  /// The producer of an operand that nothing else reads.
  [[nodiscard]] NodeId sole(NodeId node, std::size_t index) const {
    const ValueId value = operand(node, index);
    return graph_->has_one_use(value) ? graph_->producer(value) : NodeId::none;
  }
  [[nodiscard]] bool constant(NodeId node, std::size_t index) const {
    return detail::is_constant(*graph_, operand(node, index));
  }

  [[nodiscard]] bool is_conv_norm(NodeId norm) const {
    const NodeId conv = sole(norm, 0);
    return is(conv, Code::Conv) && constant(conv, 1) && constant(norm, 1) && constant(norm, 2) &&
           constant(norm, 3) && constant(norm, 4);
  }

  [[nodiscard]] bool is_scores(NodeId div) const {
    return is(div, Code::Div) && is(sole(div, 0), Code::MatMul) && constant(div, 1);
  }

  /// Whether `sum` is erf(x / c) + c.
  [[nodiscard]] bool is_erf_term(NodeId sum, ValueId x) const {
    if (!is(sum, Code::Add)) return false;
    const auto side = [&](std::size_t at) {
      const NodeId erf = sole(sum, at);
      if (!is(erf, Code::Erf) || !constant(sum, 1 - at)) return false;
      const NodeId div = sole(erf, 0);
      return is(div, Code::Div) && operand(div, 0) == x && constant(div, 1);
    };
    return side(0) || side(1);
  }

  [[nodiscard]] std::size_t at_mul(NodeId node) const {
    const NodeId left = sole(node, 0);
    const NodeId right = sole(node, 1);
    const auto gelu = [&](NodeId inner, std::size_t other) {
      return is(inner, Code::Mul) && constant(node, other) &&
             (is_erf_term(sole(inner, 1), operand(inner, 0)) ||
              is_erf_term(sole(inner, 0), operand(inner, 1)));
    };
    const auto silu = [&](NodeId inner, std::size_t other) {
      return is(inner, Code::Sigmoid) && operand(inner, 0) == operand(node, other);
    };
    if (gelu(left, 1) || gelu(right, 0)) return 4;
    return silu(right, 0) || silu(left, 1) ? 5 : 0;
  }

  [[nodiscard]] std::size_t at_add(NodeId node) const {
    const NodeId left = sole(node, 0);
    const NodeId right = sole(node, 1);
    const auto biased = [&](NodeId inner, std::size_t other) {
      return is(inner, Code::MatMul) && constant(inner, 1) && constant(node, other);
    };
    if (biased(left, 1) || biased(right, 0)) return 6;
    return is(left, Code::Mul) || is(right, Code::Mul) ? 7 : 0;
  }

  const Graph* graph_;
  std::vector<Code> codes_;
};

}  // namespace

void add_hand_written(const Graph& graph, const Expected& eight) {
  add_matching("match/hand_written/8", graph.sorted_nodes(), eight.matches,
               [&graph](const auto& use) {
                 const HandWritten matcher(graph);
                 use([&](NodeId node) { return matcher.first(node); });
               });
}

}  // namespace fusile::bench
