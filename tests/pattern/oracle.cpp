#include "oracle.hpp"

#include <map>
#include <sstream>
#include <vector>

#include "fusile/graph/dump.hpp"
#include "oracle_values.hpp"

namespace fusile::test {
namespace {

using detail::join_text;
using detail::matching::Kind;
using detail::matching::Syntax;
using Words = std::vector<std::string>;

std::span<const Syntax* const> children_of(const Syntax& syntax) {
  return {syntax.children, syntax.child_count};
}

bool contains(const Syntax& syntax, const auto& test) {
  for (const Syntax* child : children_of(syntax)) {
    if (contains(*child, test)) return true;
  }
  return test(syntax);
}

bool says_what_makes_it(const Syntax& syntax) {
  return contains(syntax, [](const Syntax& part) {
    return is_node(part.head->kind) || part.head->kind == Kind::prev ||
           part.head->kind == Kind::rearranged;
  });
}

int mentions(const Syntax& syntax, std::string_view name) {
  int count = syntax.head->text == name ? 1 : 0;
  for (const Syntax* child : children_of(syntax)) count += mentions(*child, name);
  return count;
}

Words split(std::string_view text, char separator) {
  Words words;
  std::istringstream stream{std::string(text)};
  for (std::string word; std::getline(stream >> std::ws, word, separator);) words.push_back(word);
  return words;
}

struct State {
  Solution solution;
  std::map<std::string, std::string> names;
  std::vector<ValueId> inputs;
  ValueId prev = ValueId::none;
};
using States = std::vector<State>;

class Oracle {
 public:
  Oracle(const Graph& graph, const Syntax& pattern) : graph_(&graph), pattern_(&pattern) {}

  std::set<Solution> solve(NodeId anchor) {
    const Kind kind = pattern_->head->kind;
    const bool several = kind == Kind::together || kind == Kind::siblings;
    States states = root(several ? *pattern_->children[0] : *pattern_, anchor, {State{}});
    for (std::size_t later = 1; kind == Kind::together && later < pattern_->child_count; ++later) {
      States next;
      for (const NodeId node : graph_->sorted_nodes())
        append(next, root(*pattern_->children[later], node, states));
      states = next;
    }
    for (const NodeId node : graph_->sorted_nodes()) {
      if (kind == Kind::siblings)
        append(states, root(*pattern_->children[0], node, new_round(*pattern_, states)));
    }
    std::set<Solution> solutions;
    for (const State& state : states) {
      const auto count = static_cast<std::int64_t>(state.solution.outputs.size());
      if (kind == Kind::siblings && (count < pattern_->head->low || count > pattern_->head->high))
        continue;
      if (is_legal(state)) solutions.insert(state.solution);
    }
    return solutions;
  }

 private:
  static void append(States& states, const States& more) {
    states.insert(states.end(), more.begin(), more.end());
  }

  static States only_if(bool holds, const States& states) { return holds ? states : States(); }

  States root(const Syntax& syntax, NodeId node, const States& states) {
    States found;
    for (std::size_t index = 0; index < graph_->result_count(node); ++index) {
      for (State state : states) {
        if (!state.solution.outputs.insert(graph_->result(node, index)).second) continue;
        append(found, match(syntax, {graph_->result(node, index)}, {state}));
      }
    }
    return found;
  }

  [[nodiscard]] bool is_legal(const State& state) const {
    const auto& [members, outputs, captures] = state.solution;
    bool legal = !has_detour(*graph_, members);
    for (const ValueId value : outputs) legal = legal && members.contains(graph_->producer(value));
    for (const ValueId value : state.inputs)
      legal = legal && !members.contains(graph_->producer(value));
    for (const NodeId node : members) {
      for (std::size_t index = 0; index < graph_->result_count(node); ++index) {
        for (const Use use : graph_->uses(graph_->result(node, index))) {
          legal = legal &&
                  (members.contains(use.node) || outputs.contains(graph_->result(node, index)));
        }
      }
    }
    return legal;
  }

  /// Forgets the names that occur nowhere but in `repetition`.
  [[nodiscard]] States new_round(const Syntax& repetition, States states) const {
    for (State& state : states) {
      std::erase_if(state.names, [&](const auto& entry) {
        const auto pins = [&](const Syntax& part) {
          return part.head->word == "Same" && part.head->text == entry.first;
        };
        const int inside = mentions(repetition, entry.first);
        return inside > 0 && inside == mentions(*pattern_, entry.first) &&
               !contains(repetition, pins);
      });
    }
    return states;
  }

  static States bind(const Place& place, std::string_view name, const std::string& what,
                     States states) {
    std::string full;
    for (const std::string& prefix : place.prefixes) full += prefix + '.';
    full += name;
    States bound;
    for (State& state : states) {
      const auto [entry, added] = state.names.try_emplace(full, what);
      if (added && !name.empty()) state.solution.captures.insert(join_text(full, '=', what));
      if (name.empty() || entry->second == what) bound.push_back(state);
    }
    return bound;
  }

  States match(const Syntax& syntax, Place place, States states) {
    if (states.empty()) return states;
    const auto& head = *syntax.head;
    const auto inner = [&] { return match(*syntax.children[0], place, states); };
    States found;
    switch (head.kind) {
      case Kind::optional: return place.absent() ? states : inner();
      case Kind::absent: return only_if(place.absent(), states);
      case Kind::one_of:
        for (const Syntax* child : children_of(syntax)) append(found, match(*child, place, states));
        return found;
      case Kind::negation:
        for (const State& state : states)
          append(found, only_if(match(*syntax.children[0], place, {state}).empty(), {state}));
        return found;
      case Kind::shared: place.shared = true; return inner();
      case Kind::local: place.prefixes.emplace_back(head.text); return inner();
      case Kind::outer: place.prefixes.pop_back(); return inner();
      case Kind::result: place.result = head.low; return inner();
      case Kind::maybe: {
        found = inner();
        const Syntax* node = &syntax;
        while (!is_node(node->head->kind)) node = node->children[0];
        append(found, match(*node->children[0], place, states));
        return found;
      }
      default: return place.absent() ? found : match_present(syntax, place, states);
    }
  }

  States match_present(const Syntax& syntax, Place place, States states) {
    const auto& head = *syntax.head;
    if (is_node(head.kind)) return match_node(syntax, place, states);
    switch (head.kind) {
      case Kind::out:
        for (State& state : states) state.solution.outputs.insert(place.value);
        [[fallthrough]];
      case Kind::capture: states = capture(syntax, place, states); [[fallthrough]];
      case Kind::all_of:
        place.described = true;
        for (const Syntax* child : children_of(syntax)) states = match(*child, place, states);
        return states;
      case Kind::every_result:
        states = match(*syntax.children[0], place, states);
        for (State& state : states) {
          const NodeId node = graph_->producer(place.value);
          for (std::size_t at = 0; at < graph_->result_count(node); ++at)
            state.solution.outputs.insert(graph_->result(node, at));
        }
        return states;
      case Kind::prev: return link(place.value, states);
      case Kind::chain: return match_steps(syntax, syntax.child_count, 0, place, states);
      case Kind::rearranged: return match_rearranged(syntax, place, states);
      case Kind::shaped:
        return match_dims(split(head.text, ','), to_extents(graph_->type(place.value).shape), place,
                          states);
      case Kind::ints_of:
        return match_dims(split(head.text, ','), integers(*graph_, place), place, states);
      default: return only_if(satisfies(*graph_, head, place), states);
    }
  }

  States capture(const Syntax& syntax, const Place& place, States states) {
    const std::string_view name = syntax.head->text;
    if (place.attribute != nullptr) return bind(place, name, to_string(*place.attribute), states);
    const bool described = place.described || says_what_makes_it(syntax) ||
                           (!name.empty() && contains(*pattern_, [&](const Syntax& part) {
                             return part.head->text == name && says_what_makes_it(part);
                           }));
    for (State& state : states) {
      if (!described && !place.shared) state.inputs.push_back(place.value);
    }
    return bind(place, name, join_text('%', index_of(place.value)), states);
  }

  /// Items are `_`, a leading `...`, a digit, a name, or `digit*name`.
  static States match_dims(Words items, Extents dims, const Place& place, States states) {
    if (items.front() == "..." && dims.size() + 1 >= items.size()) {
      items.erase(items.begin());
      dims.erase(dims.begin(), dims.end() - static_cast<std::ptrdiff_t>(items.size()));
    }
    if (items.size() != dims.size()) return {};
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      if (items[axis] == "_") continue;
      const std::int64_t factor = items[axis][0] <= '9' ? items[axis][0] - '0' : 1;
      states = items[axis].back() <= '9' ? only_if(dims[axis] == factor, states)
                                         : bind(place, items[axis].substr(items[axis].size() - 1),
                                                join_text(dims[axis] / factor),
                                                only_if(dims[axis] % factor == 0, states));
    }
    return states;
  }

  States match_node(const Syntax& syntax, const Place& place, States states) {
    const auto& head = *syntax.head;
    const NodeId node = graph_->producer(place.value);
    if (node == NodeId::none) return {};
    const OpInfo& op = graph_->op(node);
    if ((head.kind == Kind::op && op.key != head.schema->key) ||
        (head.kind == Kind::op_class && op.op_class != static_cast<OpClass>(head.low)) ||
        (head.kind == Kind::node_test && graph_->operand_count(node) != 1) ||
        (place.result >= 0 &&
         graph_->result_index(place.value) != static_cast<std::size_t>(place.result))) {
      return {};
    }
    for (State& state : states) {
      if (!place.shared) state.solution.members.insert(node);
    }
    std::vector<const Syntax*> operands;
    for (const Syntax* child : children_of(syntax)) {
      if (!is_attribute(child->head->kind)) operands.push_back(child);
    }
    states = match_attributes(syntax, place.at(ValueId::none, node), states);
    if (operands.empty()) return states;
    std::vector<ValueId> values(graph_->operands(node).begin(), graph_->operands(node).end());
    States found = match_operands(operands, values, place.at(ValueId::none, node), states);
    if (!op.commutative) return found;
    std::swap(values[0], values[1]);
    append(found, match_operands(operands, values, place.at(ValueId::none, node), states));
    return found;
  }

  States match_attributes(const Syntax& syntax, Place place, States states) {
    const Attributes defaults{{"group", 1}, {"mode", "same"}, {"axis", -1}, {"scale", 1.0}};
    for (const auto& [name, value] : graph_->attributes(place.reader)) {
      bool accounted = syntax.head->kind == Kind::node_test ||
                       (defaults.contains(name) && *defaults.find(name) == value);
      for (const Syntax* child : children_of(syntax)) {
        accounted = accounted || child->head->kind == Kind::any_attributes;
        if (child->head->kind != Kind::attribute || child->head->text != name) continue;
        accounted = true;
        place.attribute = &value;
        for (const Syntax* part : children_of(*child)) states = match(*part, place, states);
      }
      if (!accounted) return {};
    }
    return states;
  }

  States match_operands(const std::vector<const Syntax*>& operands,
                        const std::vector<ValueId>& values, const Place& place, States states) {
    const Syntax& last = *operands.back();
    const bool variadic = last.head->kind == Kind::rest || last.head->kind == Kind::each;
    const std::size_t fixed = operands.size() - (variadic ? 1 : 0);
    for (std::size_t at = 0; at < fixed; ++at) {
      states =
          match(*operands[at],
                place.at(at < values.size() ? values[at] : ValueId::none, place.reader), states);
    }
    for (std::size_t at = fixed; at < values.size(); ++at) {
      if (!variadic) return {};
      const Place operand = place.at(values[at], place.reader);
      states = last.head->kind == Kind::rest
                   ? capture(last, operand, new_round(last, states))
                   : match(*last.children[0], operand, new_round(last, states));
    }
    const auto rounds = std::ssize(values) - static_cast<std::int64_t>(fixed);
    return only_if(
        last.head->kind != Kind::each || (rounds >= last.head->low && rounds <= last.head->high),
        states);
  }

  static States link(ValueId value, States states) {
    std::erase_if(states, [&](const State& state) {
      return state.prev != ValueId::none && state.prev != value;
    });
    for (State& state : states) state.prev = value;
    return states;
  }

  /// The first `count` steps, the last of which has gone `rounds` times.
  States match_steps(const Syntax& chain, std::size_t count, std::int64_t rounds,
                     const Place& place, States states) {
    if (count == 0 || states.empty()) return states;
    const Syntax& step = *chain.children[count - 1];
    const bool optional = step.head->kind == Kind::maybe;
    const bool repeats = optional || step.head->kind == Kind::repeat;
    const Syntax& body = repeats ? *step.children[0] : step;
    States found;
    if (repeats && rounds >= step.head->low)
      found = match_steps(chain, count - 1, 0, place, states);
    if (repeats && rounds == (optional ? 1 : step.head->high)) return found;
    for (State& state : states) state.prev = ValueId::none;
    states = match(body, place, repeats && !optional ? new_round(step, states) : states);
    if (count == 1 && !repeats) return states;
    for (const State& state : states) {
      const NodeId node = graph_->producer(place.value);
      for (const ValueId earlier :
           state.prev == ValueId::none ? graph_->operands(node) : std::span(&state.prev, 1)) {
        append(found, match_steps(chain, repeats ? count : count - 1, repeats ? rounds + 1 : 0,
                                  place.at(earlier, node), {state}));
      }
    }
    return found;
  }

  States match_rearranged(const Syntax& syntax, const Place& place, States states) {
    States found;
    for (ValueId source = place.value;;) {
      const States matched = match(*syntax.children[0], place.at(source, NodeId::none), states);
      if (!matched.empty()) append(found, with_effect(syntax.head->text, source, place, matched));
      const NodeId node = graph_->producer(source);
      if (node == NodeId::none ||
          (graph_->op(node).key.name != "Reshape" && graph_->op(node).key.name != "Transpose")) {
        return found;
      }
      for (State& state : states) state.solution.members.insert(node);
      source = graph_->operand(node, 0);
    }
  }

  [[nodiscard]] States with_effect(std::string_view effect, ValueId source, const Place& place,
                                   const States& states) const {
    States found;
    Extents index(3, 0);
    do {
      const Extents sizes{index[0] + 1, index[1] + 1, index[2] + 1};
      if (!has_effect(*graph_, source, place.value, effect, sizes)) continue;
      append(found, match_dims({"a", "b", "c"}, sizes, place, states));
    } while (next_index(index, {6, 6, 6}));
    return found;
  }

  const Graph* graph_;
  const Syntax* pattern_;
};

}  // namespace

bool has_detour(const Graph& graph, const std::set<NodeId>& members) {
  std::set<NodeId> downstream;
  for (const NodeId node : graph.sorted_nodes()) {
    for (const ValueId operand : graph.operands(node)) {
      const NodeId producer = graph.producer(operand);
      if (members.contains(node) && downstream.contains(producer)) return true;
      if (!members.contains(node) &&
          (members.contains(producer) || downstream.contains(producer))) {
        downstream.insert(node);
      }
    }
  }
  return false;
}

std::set<Solution> brute_force(const Graph& graph, const Syntax& pattern, NodeId root) {
  return Oracle(graph, pattern).solve(root);
}

}  // namespace fusile::test
