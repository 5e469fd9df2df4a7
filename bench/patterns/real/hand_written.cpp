#include "by_hand.hpp"
#include "contestants.hpp"
#include "digest.hpp"

namespace fusile::bench::real {
namespace {

#define FUSILE_REAL_NAME(NAME) NAME,
enum class Code : std::uint8_t { FUSILE_REAL_OPERATORS(FUSILE_REAL_NAME) other };
#undef FUSILE_REAL_NAME

template <class Op>
constexpr Code code_of = Code::other;
#define FUSILE_REAL_CODE(NAME) \
  template <>                  \
  [[maybe_unused]] constexpr Code code_of<op::NAME> = Code::NAME;
FUSILE_REAL_OPERATORS(FUSILE_REAL_CODE)
#undef FUSILE_REAL_CODE

/// A pass as a careful person would write it: one switch on the root, and one sweep from producers
/// to consumers, with no worklist. That is enough for these rules on these models.
template <bool Rewrites>
class HandPass {
 public:
  using Node = NodeId;
  using Value = ValueId;

  explicit HandPass(Graph& graph) : graph_(&graph) {
    codes_.fill(Code::other);
#define FUSILE_REAL_INTERN(NAME) \
  codes_.at(index_of(graph.intern(op_info<op::NAME>()))) = Code::NAME;
    FUSILE_REAL_OPERATORS(FUSILE_REAL_INTERN)
#undef FUSILE_REAL_INTERN
  }

  /// 1 + the rule's place, or 0.
  std::size_t first(NodeId node) { return matches(node) ? found_ : 0; }

  Counts rewrite() {
    for (const NodeId node : graph_->sorted_nodes()) matches(node);
    return applied_;
  }

  // What `ByHand` reads.

  static constexpr NodeId no_node() { return NodeId::none; }
  static constexpr ValueId no_value() { return ValueId::none; }
  template <class Op>
  [[nodiscard]] bool is(NodeId node) const {
    return code(node) == code_of<Op>;
  }
  [[nodiscard]] std::size_t operand_count(NodeId node) const { return graph_->operand_count(node); }
  [[nodiscard]] ValueId operand(NodeId node, std::size_t index) const {
    return graph_->operands(node)[index];
  }
  [[nodiscard]] ValueId result(NodeId node) const { return graph_->result(node); }
  [[nodiscard]] NodeId maker(ValueId value) const { return graph_->producer(value); }
  [[nodiscard]] bool has_uses(ValueId value, unsigned count) const {
    return graph_->use_count(value) == count;
  }
  [[nodiscard]] bool same_type(ValueId a, ValueId b) const {
    return &graph_->type(a) == &graph_->type(b);
  }
  [[nodiscard]] DType dtype(ValueId value) const { return graph_->type(value).dtype; }
  [[nodiscard]] const Shape& shape(ValueId value) const { return graph_->type(value).shape; }
  [[nodiscard]] bool is_constant(ValueId value) const { return graph_->is_constant(value); }
  template <class T>
  [[nodiscard]] Elements<T> elements(ValueId value) const {
    return is_constant(value) ? elements_of<T>(graph_->constant(value)) : Elements<T>();
  }
  template <class Op, FixedString Name>
  [[nodiscard, gnu::noinline]] std::int64_t integer(NodeId node) const {
    return graph_->attributes(node).integer(Name.view());
  }
  template <class Op, FixedString Name>
  [[nodiscard, gnu::noinline]] double real(NodeId node) const {
    return graph_->attributes(node).real(Name.view());
  }
  template <class Op, FixedString Name>
  [[nodiscard, gnu::noinline]] std::string_view text(NodeId node) const {
    return graph_->attributes(node).text(Name.view());
  }
  template <class Op, FixedString Name>
  [[nodiscard, gnu::noinline]] std::span<const std::int64_t> integers(NodeId node) const {
    const Extents& list = graph_->attributes(node).integers(Name.view());
    return {list.data(), list.size()};
  }

  // What it builds with.

  [[gnu::noinline]] bool fuse(Fusion rule, NodeId root, const auto& build) {
    found_ = static_cast<std::size_t>(rule) + 1;
    if constexpr (Rewrites) {
      ++applied_[found_ - 1];
      replace(root, build());
    } else {
      benchmark::DoNotOptimize(&build);
    }
    return true;
  }

  template <class Op>
  ValueId add(ValueId /*typed_like*/, NodeId model, std::initializer_list<ValueId> operands,
              const auto&... settings) {
    Attributes attributes = model == NodeId::none ? Attributes() : graph_->attributes(model);
    (attributes.set(settings.name, settings.value), ...);
    return result(graph_->add_node(op_info<Op>(), operands, std::move(attributes)));
  }
  ValueId constant(const Extents& extents, const std::vector<float>& values) {
    return graph_->add_constant(Tensor(DType::float32, extents, values));
  }
  ValueId filled(const Extents& extents, float value) {
    return constant(extents, std::vector(element_count(extents), value));
  }
  ValueId shape_constant(ValueId value) { return NodeBuilder(*graph_).integers(shape(value)); }
  ValueId flattened(ValueId value) {
    const Tensor& tensor = *graph_->constant(value)->tensor();
    return graph_->add_constant(tensor.reshaped({tensor.size()}));
  }

 private:
  [[nodiscard]] Code code(NodeId node) const { return codes_[index_of(graph_->op_id(node))]; }

  [[gnu::flatten, gnu::noinline]] bool matches(NodeId n) {
    ByHand<HandPass>& r = rules_;
    switch (code(n)) {
      case Code::Reshape: return r.identity(n) || r.merge_reshapes(n);
      case Code::Cast: return r.identity(n) || r.cast_round_trip(n);
      case Code::Transpose: return r.merge_transposes(n);
      case Code::Mul:
        return r.unit_factor(n) || r.gelu_erf(n) || r.gelu_tanh(n) || r.silu(n) ||
               r.hard_swish(n) || r.swiglu(n) || r.rms_norm(n) || r.norm_scale(n);
      case Code::Div:
        return r.unit_factor(n) || r.gelu_erf(n) || r.gelu_tanh(n) || r.hard_swish(n) ||
               r.layer_norm(n) || r.rms_norm(n) || r.softmax(n);
      case Code::Add: return r.norm_bias(n) || r.matmul_bias(n) || r.conv_bias(n);
      case Code::Clip: return r.merge_clips(n);
      case Code::BatchNormalization: return r.conv_batchnorm(n);
      case Code::Conv: return r.pad_conv(n);
      default: return false;
    }
  }

  /// Erases what is left unread, and keeps its origins, as fusile does.
  [[gnu::noinline]] void replace(NodeId root, ValueId value) {
    graph_->replace_all_uses(result(root), value);
    const NodeId heir = maker(value);
    for (dead_.push_back(root); !dead_.empty();) {
      const NodeId node = dead_.back();
      dead_.pop_back();
      if (!graph_->contains(node) || !has_uses(result(node), 0)) continue;
      for (const ValueId read : graph_->operands(node)) {
        if (read != ValueId::none && maker(read) != NodeId::none) dead_.push_back(maker(read));
      }
      if (heir != NodeId::none) graph_->inherit(heir, node);
      graph_->erase(node);
    }
  }

  Graph* graph_;
  ByHand<HandPass> rules_{*this};
  std::array<Code, 64> codes_{};
  std::size_t found_ = 0;
  Counts applied_ = Counts(static_cast<std::size_t>(Fusion::pad_conv) + 1);
  std::vector<NodeId> dead_;
};

}  // namespace

void add_hand_written(const Graph& graph, const Expected& expected) {
  add_matching("match/hand_written/real", graph.sorted_nodes(), expected.matches,
               [own = std::make_shared<Graph>(graph)](const auto& use) {
                 HandPass<false> pass(*own);
                 use([&](NodeId node) { return pass.first(node); });
               });
  const std::string name = "rewrite/hand_written/real";
  const auto run = [](Graph& copy) { return HandPass<true>(copy).rewrite(); };
  Graph copy = graph;
  require_agreement(run(copy) == expected.applied && digest_of(copy) == expected.digest, name);
  add_rewriting(name, graph.node_count(), [&graph] { return graph; }, run);
}

}  // namespace fusile::bench::real
