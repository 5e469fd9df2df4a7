#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "fusile/graph/fold.hpp"
#include "fusile/pattern/detail/entry.hpp"
#include "fusile/pattern/detail/order.hpp"

namespace fusile::detail::matching {

enum class Outcome : std::uint8_t { applied, declined, changes_type };

/// Applies one match: builds its replacement, checks that, and then either puts it in or takes it
/// out again.
template <EditableGraph G>
class Editor {
 public:
  using Node = typename G::Node;
  using Value = typename G::Value;

  /// Each node that stays in the graph is appended to `nodes`.
  Editor(G& graph, Order<G>& order, std::vector<Node>& nodes, bool folds = true)
      : graph_(&graph), order_(&order), nodes_(&nodes), folds_(folds) {}

  Outcome apply(const Entry<G>& entry, const Bindings<G>& match) {
    const Outcome outcome = prepare(entry, match);
    if (outcome == Outcome::applied) {
      commit(match);
    } else {
      take_back();
    }
    return outcome;
  }

  /// What `apply` would say.
  Outcome rehearse(const Entry<G>& entry, const Bindings<G>& match) {
    const Outcome outcome = prepare(entry, match);
    take_back();
    return outcome;
  }

  /// An operator of the last rewrite that reads only constants and yet may not run, or null.
  [[nodiscard]] const OpSchema* unfolded() const {
    if constexpr (built_in) {
      for (const Node node : made_) {
        if (might_fold(node) && !graph_->op(node).foldable) return &graph_->op(node);
      }
    }
    return nullptr;
  }

  /// Nodes whose operands or readers have changed, some of which may since have been erased.
  [[nodiscard]] Stack<Node>& touched() { return touched_; }

 private:
  static constexpr bool built_in = std::is_same_v<G, Graph>;

  struct TakeBack {
    void operator()(Editor* editor) const { editor->take_back(); }
  };

  Outcome prepare(const Entry<G>& entry, const Bindings<G>& match) {
    made_.clear();
    results_.clear();
    if constexpr (built_in) first_made_ = graph_->node_limit();
    const auto blamed = [&](const Error& error) {
      return Error(ErrorKind::bad_rule,
                   join_text("rule ", entry.pattern->name, " failed: ", error.what()),
                   label_of(*graph_, match.root));
    };
    return restating(blamed, [&] {
      // Whatever a rule throws, its nodes must go.
      std::unique_ptr<Editor, TakeBack> unfinished(this);
      Site<G> site(*graph_, match.root, made_);
      entry.rewrite(match, site, results_);
      list_made();
      const Outcome outcome = judge(match);
      std::ignore = unfinished.release();
      return outcome;
    });
  }

  /// A `NodeBuilder` keeps no list, but its nodes' ids are consecutive.
  void list_made() {
    if constexpr (built_in) {
      for (std::size_t id = first_made_ + made_.size(); id < graph_->node_limit(); ++id) {
        made_.push_back(static_cast<NodeId>(id));
      }
    }
  }

  void take_back() {
    list_made();
    for (; !made_.empty(); made_.pop_back()) graph_->erase(made_.back());
  }

  Outcome judge(const Bindings<G>& match) {
    if (results_.empty() || results_.front() == no<Value>()) return Outcome::declined;
    if (results_.size() != match.outputs.size()) {
      fail(ErrorKind::bad_rule, "it gives ", results_.size(), " values for ", match.outputs.size(),
           " outputs");
    }
    bool changes = false;
    for (std::size_t at = 0; at < results_.size(); ++at) {
      const Value old = match.outputs[at];
      if (results_[at] == old) continue;
      changes = true;
      if (results_[at] == no<Value>()) {
        graph_->for_each_reader(old, [&](Node reader) {
          if (!match.members.contains(reader)) {
            fail(ErrorKind::bad_rule, "it gives no value for output ", at, ", which is still read");
          }
        });
        continue;
      }
      require_independent(match, results_[at]);
      if constexpr (TypedGraph<G>) {
        const TensorType& before = graph_->type(old);
        const TensorType& after = graph_->type(results_[at]);
        if (&before != &after && before != after) return Outcome::changes_type;
      }
    }
    for (const Node node : made_) {
      for (std::size_t at = 0; at < graph_->operand_count(node); ++at) {
        require_independent(match, graph_->operand(node, at));
      }
    }
    return changes ? Outcome::applied : Outcome::declined;
  }

  /// A replacement may read the match's own values, and so keep them, unless that closes a loop.
  void require_independent(const Bindings<G>& match, Value value) {
    const Node maker = value == no<Value>() ? no<Node>() : graph_->producer(value);
    if (maker != no<Node>() && match.members.contains(maker)) require_upstream(match, value);
  }

  [[gnu::noinline]] void require_upstream(const Bindings<G>& match, Value value) {
    work_.clear();
    for (work_.push(graph_->producer(value)); !work_.empty();) {
      const Node node = work_.pop();
      for (std::size_t at = 0; at < results_.size(); ++at) {
        if (graph_->producer(match.outputs[at]) == node && results_[at] != match.outputs[at] &&
            results_[at] != no<Value>()) {
          fail(ErrorKind::bad_rule, "its replacement reads a value that it replaces");
        }
      }
      for_each_producer(*graph_, node, [&](Node producer) {
        if (match.members.contains(producer)) work_.push(producer);
      });
    }
  }

  void commit(const Bindings<G>& match) {
    hand_down_names(match);
    const std::uint32_t rank = (*order_)[match.root].rank;
    for (const Node node : made_) {
      std::uint32_t own = rank;
      if (results_.size() > 1) {
        for_each_producer(*graph_, node,
                          [&](Node producer) { own = std::max(own, (*order_)[producer].rank); });
      }
      (*order_)[node] = {.rank = own};
      nodes_->push_back(node);
    }
    for (std::size_t at = 0; at < results_.size(); ++at) {
      if (results_[at] == no<Value>() || results_[at] == match.outputs[at]) continue;
      const Node maker = graph_->producer(results_[at]);
      if (maker == no<Node>() || !is_new(maker)) touch_readers(match.outputs[at]);
      graph_->replace_all_uses(match.outputs[at], results_[at]);
      if (maker == no<Node>()) continue;
      if (!is_new(maker)) touched_.push(maker);
      if (results_.size() > 1) order_->raise_readers(maker);
    }
    work_.clear();
    for (const Node node : made_) work_.push(node);
    for (const Value output : match.outputs) work_.push(graph_->producer(output));
    sweep_dead();
    if constexpr (built_in) {
      if (folds_) fold();
    }
  }

  [[nodiscard]] bool is_new(Node node) const {
    return std::find(made_.begin(), made_.end(), node) != made_.end();
  }

  void touch_readers(Value value) {
    graph_->for_each_reader(value, [&](Node reader) {
      if (reader != no<Node>()) touched_.push(reader);
    });
  }

  void hand_down_names([[maybe_unused]] const Bindings<G>& match) {
    if constexpr (requires { graph_->inherit(match.root, match.root); }) {
      const auto inherit_all = [&](Node heir) {
        for (const Node member : match.members) graph_->inherit(heir, member);
      };
      // The first name that a node inherits is the one that it keeps.
      for (std::size_t at = 0; at < results_.size(); ++at) {
        const Node heir = results_[at] == no<Value>() ? no<Node>() : graph_->producer(results_[at]);
        if (heir == no<Node>()) continue;
        if (!is_new(heir)) {
          inherit_all(heir);
        } else if (results_.size() > 1) {
          graph_->inherit(heir, graph_->producer(match.outputs[at]));
        }
      }
      for (const Node node : made_) {
        if constexpr (built_in) name_after_product(match, node);
        inherit_all(node);
      }
    }
  }

  /// A convolution or a product that has absorbed what follows it is still known by its own name.
  void name_after_product(const Bindings<G>& match, Node made) {
    const auto is_product = [&](Node node) {
      return graph_->op(node).op_class == OpClass::contraction;
    };
    if (!is_product(made) || !graph_->name(made).empty()) return;
    const Node* product = std::find_if(match.members.begin(), match.members.end(), is_product);
    if (product != match.members.end()) graph_->rename(made, graph_->name(*product));
  }

  /// Erases whatever in `work_` nothing reads, and then whatever only that read.
  void sweep_dead() {
    while (!work_.empty()) {
      const Node node = work_.pop();
      if ((*order_)[node].rank == 0) continue;
      if (!is_unread(*graph_, node) || schema_at(*graph_, node) == nullptr) {
        touched_.push(node);
        continue;
      }
      for_each_producer(*graph_, node, [&](Node producer) { work_.push(producer); });
      (*order_)[node] = {};
      graph_->erase(node);
    }
  }

  /// Folds the new nodes, and the readers of whatever has become constant.
  void fold() {
    folding_.clear();
    // One that does not fold now comes up again if its operand does.
    for (std::size_t at = made_.size(); at-- > 0;) {
      if (might_fold(made_[at])) folding_.push_back(made_[at]);
    }
    for (const Value value : results_) {
      if (value == ValueId::none || graph_->producer(value) != NodeId::none) continue;
      graph_->for_each_reader(value, [&](Node reader) { folding_.push_back(reader); });
    }
    while (!folding_.empty()) {
      const Node node = folding_.back();
      folding_.pop_back();
      if (node == NodeId::none || !might_fold(node)) continue;
      const std::size_t before = folding_.size();
      for_each_consumer(*graph_, node, [&](Node reader) { folding_.push_back(reader); });
      for_each_producer(*graph_, node, [&](Node producer) { work_.push(producer); });
      if (fold_node(*graph_, node, may_run(node))) {
        (*order_)[node] = {};
        for (std::size_t at = before; at < folding_.size(); ++at) touched_.push(folding_[at]);
        sweep_dead();
      } else {
        folding_.resize(before);
        work_.clear();
      }
    }
  }

  /// A model's DequantizeLinear stays, so that its layers keep their integer weights. One that a
  /// rule has made for anything else, such as a table, is ordinary arithmetic.
  [[nodiscard]] bool may_run(Node node) const {
    const OpInfo& op = graph_->op(node);
    if (op.foldable || !is_new(node) || !op.properties.dequantizes) {
      return op.foldable;
    }
    bool weights = false;
    for_each_consumer(*graph_, node, [&](Node reader) {
      weights = weights || (graph_->op(reader).op_class == OpClass::contraction &&
                            graph_->operand(reader, 0) != graph_->result(node));
    });
    return !weights;
  }

  [[nodiscard]] bool might_fold(Node node) const {
    if (!graph_->contains(node)) return false;
    if (graph_->op(node).fold_dims != nullptr) return true;
    for (const ValueId operand : graph_->operands(node)) {
      if (operand != ValueId::none && !graph_->is_constant(operand)) return false;
    }
    return true;
  }

  G* graph_;
  Order<G>* order_;
  std::vector<Node>* nodes_;
  bool folds_;
  std::size_t first_made_ = 0;
  Values<G> results_;
  std::vector<Node> made_;
  Stack<Node> touched_;
  Stack<Node> work_;
  std::vector<Node> folding_;
};

}  // namespace fusile::detail::matching
