#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/graph/graph.hpp"
#include "fusile/ops/detail/checks.hpp"
#include "lists.hpp"

// Operators that a file may hold and a graph does not: the reader composes them of others.
namespace fusile::detail::composed {

using kit::require, kit::require_supported;

class Composer;

/// A value that formulas can be written with, or an absent operand.
struct Term {
  Composer* composer = nullptr;
  const Graph* graph = nullptr;
  ValueId value = ValueId::none;

  explicit operator bool() const { return value != ValueId::none; }
  [[nodiscard]] TensorType type() const { return graph->type(value); }
  [[nodiscard]] DType dtype() const { return graph->type(value).dtype; }
  [[nodiscard]] std::int64_t rank() const { return std::ssize(graph->type(value).shape); }
  /// A negative axis counts from the end.
  [[nodiscard]] Dim dim(std::int64_t axis) const;
  /// The same, for an extent that must be a number.
  [[nodiscard]] std::int64_t size(std::int64_t axis) const;
  /// The only element, if it is an integer that is known, perhaps as a symbol.
  [[nodiscard]] std::optional<Dim> known() const;
  /// A scalar of this term's element type.
  [[nodiscard]] Term number(double constant) const;
};

using Terms = std::vector<Term>;

/// What composing needs from the reader.
struct Reader {
  std::function<std::vector<ValueId>(Graph&, std::string_view op, const std::vector<ValueId>&,
                                     Attributes, std::size_t result_count)>
      add;
  std::function<ValueId(Graph& body, const TensorType&)> add_input;
  /// Adds the nodes of a graph attribute. `capture` gives a value from outside as `Graph` sees it.
  std::function<std::vector<ValueId>(Graph&, std::string_view attribute,
                                     const std::vector<ValueId>& arguments,
                                     const std::function<ValueId(ValueId)>& capture)>
      inline_graph;
  Lists* lists = nullptr;
};

/// One node of a file.
struct Source {
  std::string_view op;
  int opset = 0;  ///< Of ONNX's own domain.
  std::vector<ValueId> operands;
  Attributes attributes;  ///< A list of strings is one text, with a comma after each.
  std::vector<bool> wanted;
  std::int64_t serial = 0;  ///< Differs between all nodes that are read.
  bool repeats = false;     ///< It lies in the body of a loop.
};

/// Composes one node. What the composition does not ask for is refused, so that no operand or
/// attribute is ever ignored unawares.
class Composer {
 public:
  using Composition = Terms (*)(Composer&);

  Composer(Graph& graph, Source source, Reader reader);
  std::vector<ValueId> run(Composition composition);

  [[nodiscard]] const Source& source() const { return source_; }
  [[nodiscard]] bool wants(std::size_t result) const;
  Term optional(std::size_t index);
  Term operand(std::size_t index);
  Term operand(std::size_t index, std::int64_t rank);

  /// Those of the named attributes that the node has.
  Attributes attributes(std::initializer_list<std::string_view> names);
  std::int64_t integer(std::string_view name, std::int64_t fallback);
  std::int64_t positive(std::string_view name);
  bool flag(std::string_view name) { return integer(name, 0) != 0; }
  double real(std::string_view name, double fallback);
  std::string text(std::string_view name, std::string_view fallback);
  Extents integers(std::string_view name);
  std::vector<double> reals(std::string_view name);
  DType dtype(std::string_view name, DType fallback);
  /// Refuses any other value.
  void only(std::string_view name, const Attribute& value);

  Term constant(Constant value);
  Term index(std::int64_t value);
  Term list(const Extents& values);
  /// One of fusile's own operators is named as `fusile.Rotary` is.
  Terms add(std::string_view op, const Terms& operands, Attributes attributes,
            std::size_t result_count);
  /// Zeros like `count`, or an error as the model runs, whose node is named `rule`, if it is not 0.
  Term checked_zero(const Term& count, std::string_view rule);
  /// Adds the nodes of the graph attribute `name`.
  Terms call(std::string_view name, const Terms& arguments);

  /// The elements of a sequence, unless it is a tensor that stacks them.
  std::optional<Terms> items(const Term& sequence);
  Term sequence(const Terms& items);
  /// Absent if `sequence` is a tensor that stacks its elements.
  Term appended(const Term& sequence, const Term& item);

  /// Takes the step's number and the state. Gives the next state, and then values to stack.
  using Step = std::function<Terms(Term step, const Terms& state)>;
  /// Gives the last state, and then the stacks. `step` may read any term from outside.
  Terms loop(Term count, const Terms& state, const Step& step);

 private:
  ValueId in_current_graph(const Term& term);
  std::vector<ValueId> in_current_graph(const Terms& terms);
  Terms terms_of(const std::vector<ValueId>& values);

  Graph& outer_;
  Graph* current_;
  Source source_;
  Reader reader_;
  std::set<std::size_t> read_operands_;
  std::set<std::string_view> read_attributes_;
  std::map<ValueId, ValueId> captured_;
  Terms captures_;
};

/// Null for an operator that has none.
Composer::Composition composition_of(std::string_view domain, std::string_view op);

/// Makes one tensor of a sequence, whose elements must have one shape.
Terms stacked_sequence(Composer& c);

}  // namespace fusile::detail::composed
