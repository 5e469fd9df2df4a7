#pragma once

#include <algorithm>
#include <string>

#include "fusile/ops/detail/elementwise.hpp"

namespace fusile::detail::kit {

/// An einsum's equation with a label for every axis. Letters stand for themselves, and the axes
/// under an ellipsis get the labels 1, 2, ..., counted from the last.
struct Equation {
  std::vector<std::string> inputs;
  std::string output;

  Equation(std::string text, const Axes& ranks) {
    std::erase(text, ' ');
    const std::size_t arrow = text.find("->");
    const std::string left = text.substr(0, arrow) + ',';
    std::size_t spread = 0;
    require(std::count(left.begin(), left.end(), ',') == std::ssize(ranks),
            {"equation ", text, " does not have ", ranks.size(), " operands"});
    for (std::size_t start = 0; start < left.size(); start = left.find(',', start) + 1) {
      const std::string term = left.substr(start, left.find(',', start) - start);
      const std::size_t rank = ranks[inputs.size()];
      const std::size_t named = expanded(term, 0).size();
      const std::size_t unnamed = std::min(rank - std::min(named, rank), most_unnamed);
      inputs.push_back(expanded(term, unnamed));
      require(inputs.back().size() == rank, {"term ", term, " does not suit rank ", rank});
      spread = std::max(spread, unnamed);
    }
    output = expanded(arrow == std::string::npos ? "..." : text.substr(arrow + 2), spread);
    for (char letter = 'A'; letter <= 'z' && arrow == std::string::npos; ++letter) {
      if (std::count(left.begin(), left.end(), letter) == 1) output += letter;
    }
    for (const char label : output) {
      require(output.find(label) == output.rfind(label) &&
                  (label < 'A' || left.find(label) != std::string::npos),
              {"the result of equation ", text, " repeats a label or has a new one"});
    }
  }

  /// The summed labels, then the result's.
  [[nodiscard]] std::string labels() const {
    std::string all = output;
    for (const std::string& term : inputs) {
      for (const char label : term) {
        if (all.find(label) == std::string::npos) all.insert(all.begin(), label);
      }
    }
    return all;
  }

 private:
  static constexpr std::size_t most_unnamed = 32;

  static std::string expanded(std::string term, std::size_t unnamed) {
    const std::size_t dots = term.find("...");
    if (dots != std::string::npos) term.erase(dots, 3);
    for (const char label : term) {
      require((label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z'),
              {"an equation cannot hold the label ", label});
    }
    for (std::size_t label = 1; label <= unnamed && dots != std::string::npos; ++label) {
      term.insert(dots, 1, static_cast<char>(label));
    }
    return term;
  }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

struct Einsum : kit::Builtin {
  static constexpr std::string_view name = "Einsum";
  static constexpr std::array operands{operand("Inputs").variadic()};
  static constexpr std::array attributes{attribute("equation", AttributeKind::text)};
  static constexpr OpClass op_class = OpClass::contraction;

  static TensorTypes infer(const Signature& node) {
    const kit::Equation equation = equation_of(node);
    fusile::Shape extents = extents_of_labels(node, equation);
    extents.erase(extents.begin(), extents.end() - std::ssize(equation.output));
    return {{kit::common_type(node, kit::Types::numbers), extents}};
  }

  static double work(const Signature& node, kit::Results results) {
    const double result = kit::size_for_work(results[0].shape);
    const double terms = kit::size_for_work(extents_of_labels(node, equation_of(node))) / result;
    return terms * (result + kit::step_work) * static_cast<double>(node.operands.size());
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results /*results*/) {
    const kit::Equation equation = equation_of(node);
    IndexMap map = kit::whole_operands(node);
    for (std::size_t index = 0; index < map.inputs.size(); ++index) {
      for (std::size_t axis = 0; axis < map.inputs[index].size(); ++axis) {
        const std::size_t kept = equation.output.find(equation.inputs[index][axis]);
        if (kept == std::string::npos || node.shape(index)[axis] == 1) continue;
        map.inputs[index][axis] = AxisAccess::same(kept);
      }
    }
    return map;
  }

  static void evaluate(const Call& call) {
    is_float(call.output().dtype) ? contract<double>(call) : contract<std::uint64_t>(call);
  }

 private:
  static kit::Equation equation_of(const Signature& node) {
    kit::Axes ranks;
    for (const OperandFacts& facts : node.operands) ranks.push_back(facts.type->rank());
    return {node.attributes.text("equation"), ranks};
  }

  static fusile::Shape extents_of_labels(const Signature& node, const kit::Equation& equation) {
    const std::string labels = equation.labels();
    fusile::Shape extents(labels.size(), 1);
    for (std::size_t index = 0; index < equation.inputs.size(); ++index) {
      const std::string& term = equation.inputs[index];
      const fusile::Shape& shape = node.shape(index);
      for (std::size_t axis = 0; axis < term.size(); ++axis) {
        kit::unify(shape[axis], shape[term.find(term[axis])], "the extents of a diagonal");
        Dim& extent = extents[labels.find(term[axis])];
        extent = broadcast(extent, shape[axis]);
      }
    }
    return extents;
  }

  /// For each position on the summed labels, adds the product of the operands' slices there.
  template <class T>
  static void contract(const Call& call) {
    kit::Axes ranks;
    for (const InputTile& input : call.inputs) ranks.push_back(input.rank());
    const kit::Equation equation(call.attributes.text("equation"), ranks);
    const std::string labels = equation.labels();
    Extents extents(labels.size(), 1);
    std::vector<TensorView> factors;
    for (const InputTile& input : call.inputs) {
      Extents strides(labels.size(), 0);
      for (std::size_t axis = 0; axis < input.rank(); ++axis) {
        if (input.extents[axis] == 1) continue;
        const std::size_t label = labels.find(equation.inputs[factors.size()][axis]);
        extents[label] = input.extents[axis];
        strides[label] += input.strides[axis];
      }
      factors.push_back({input.data, input.dtype, {}, strides});
    }
    for (TensorView& factor : factors) factor.extents = extents;
    std::vector<T> sums(call.output().size());
    Extents at(labels.size() - equation.output.size(), 0);
    for (bool more = element_count(extents) != 0; more; more = next_index(at, extents)) {
      std::vector<T> products = read<T>(kit::slice_at(factors[0], at));
      for (const TensorView& factor : std::span(factors).subspan(1)) {
        const std::vector<T> slice = read<T>(kit::slice_at(factor, at));
        for (std::size_t i = 0; i < sums.size(); ++i) products[i] *= slice[i];
      }
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += products[i];
    }
    write(call.output(), sums);
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using EinsumOps = OpList<op::Einsum>;
}  // namespace fusile::detail::kit
