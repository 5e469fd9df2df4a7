#include <algorithm>
#include <string>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/dtype_codes.hpp"
#include "opset_changes.hpp"
#include "opsets.hpp"

namespace fusile::detail {
namespace {

using namespace opset_changes;

class Downgrade {
 public:
  Downgrade(Graph& graph, NodeForm& node, int opset)
      : graph_(graph), constants_(graph), node_(node), opset_(opset) {}

  bool run() {
    return respell() && exists() && takes_its_types() && move_operands_back() &&
           drop_added_attributes() && has_only_old_operands();
  }

 private:
  [[nodiscard]] const TensorType& type(std::size_t index = 0) const {
    return graph_.type(node_.operand(index));
  }
  [[nodiscard]] bool has(std::size_t index) const { return node_.operand(index) != ValueId::none; }

  [[nodiscard]] bool exists() const {
    return std::none_of(added_operators.begin(), added_operators.end(), [&](const auto& row) {
      return row.first > opset_ && lists(row.second, node_.op);
    });
  }

  [[nodiscard]] bool takes_its_types() const {
    if (!has(0)) return true;
    const DType made = dtype_of_code(integer_or(node_.attributes, "to", 0));
    if (opset_ < first_opset_with(made)) return false;
    for (std::size_t index = 0; index < node_.operands.size(); ++index) {
      if (has(index) && opset_ < first_opset_with(type(index).dtype)) return false;
    }
    if (type().dtype == DType::bfloat16 && opset_ < 13) return false;
    if (node_.op == "Pow" && opset_ < 12 && type(1).dtype != type().dtype) return false;
    return std::none_of(added_types.begin(), added_types.end(), [&](const AddedTypes& row) {
      return row.since > opset_ && row.includes(type().dtype) && lists(row.ops, node_.op);
    });
  }

  [[nodiscard]] bool has_only_old_operands() const {
    return std::none_of(added_operands.begin(), added_operands.end(), [&](const auto& row) {
      return row.op == node_.op && row.since > opset_ && has(row.operand);
    });
  }

  bool move_operands_back() {
    for (const Moved& row : moved_attributes) {
      if (opset_ >= row.since || !is_named(node_.op, row.op) || !has(row.operand)) continue;
      const Constant* constant = graph_.constant(node_.operand(row.operand));
      if (constant == nullptr) return false;
      const Tensor tensor = constant->evaluate();
      const std::vector<double> reals = tensor.values<double>();
      if (row.as == Moved::As::integers) {
        const std::vector<std::int64_t> integers = tensor.values<std::int64_t>();
        if (integers.empty() && node_.op == "Squeeze") return false;
        if (!integers.empty()) {
          node_.attributes.set(row.attribute, Extents(integers.begin(), integers.end()));
        }
      } else if (row.as == Moved::As::reals) {
        node_.attributes.set(row.attribute, reals);
      } else if (reals.size() != 1 || convert<float>(reals.front()) != reals.front()) {
        return false;
      } else if (row.as == Moved::As::one_integer || row.as == Moved::As::scalar_integer) {
        node_.attributes.set(row.attribute, convert<std::int64_t>(reals.front()));
      } else {
        node_.attributes.set(row.attribute, reals.front());
      }
      node_.operands[row.operand] = ValueId::none;
    }
    return true;
  }

  [[nodiscard]] bool behaves_as_before(const Added& row) const {
    const Attributes& attributes = node_.attributes;
    if (row.before == Added::anything) return true;
    switch (attributes.find(row.attribute)->kind()) {
      case AttributeKind::text: return attributes.text(row.attribute) == row.text_before;
      case AttributeKind::integer: return attributes.integer(row.attribute) == row.before;
      case AttributeKind::integers: {
        const Extents& list = attributes.integers(row.attribute);
        return std::count(list.begin(), list.end(), row.before) == std::ssize(list);
      }
      default: return false;
    }
  }

  bool drop_added_attributes() {
    for (const Added& row : added_attributes) {
      if (opset_ >= row.since || !is_named(node_.op, row.op)) continue;
      if (node_.attributes.contains(row.attribute) && !behaves_as_before(row)) return false;
      node_.attributes.erase(row.attribute);
    }
    return true;
  }

  /// The changes that the tables cannot state.
  bool respell() {
    const std::string_view op = node_.op;
    // A window over symbolic extents has both, but a file may state only one.
    if (text_or(node_.attributes, "auto_pad", "NOTSET") != "NOTSET") node_.attributes.erase("pads");
    if (is_softmax(op) && opset_ < 13) return respell_softmax();
    if (op == "Resize") return respell_resize();
    if (op == "Clip" && opset_ < 11 && type().dtype == DType::float64) return has(1) && has(2);
    if (op == "DFT" && opset_ < 20 && !has(2)) {
      node_.attributes.set("axis",
                           integer_or(node_.attributes, "axis", std::ssize(type().shape) - 2));
    }
    if (op.starts_with("Random")) node_.attributes.erase("stream");
    if (op == "Split") return respell_split();
    if (op == "BatchNormalization" && opset_ < 14) {
      const bool training = integer_or(node_.attributes, "training_mode", 0) != 0;
      node_.attributes.erase("training_mode");
      return !training;
    }
    if (op == "Shape" && integer_or(node_.attributes, "end", -1) >= std::ssize(type().shape)) {
      node_.attributes.erase("end");
    }
    if (op == "Gemm" && opset_ < 11 && !has(2)) {
      node_.set_operand(2, constants_.scalar(0, type().dtype));
    }
    if (op == "GridSample" && opset_ < 20) {
      const std::string mode = text_or(node_.attributes, "mode", "linear");
      if (is_interpolating(mode)) node_.attributes.set("mode", "bi" + mode);
    }
    if (op == "ScatterElements" && opset_ < 11) {
      node_.op = "Scatter";
      const bool plain = text_or(node_.attributes, "reduction", "none") == "none";
      node_.attributes.erase("reduction");
      return plain;
    }
    if ((op == "QuantizeLinear" || op == "DequantizeLinear") && opset_ < 13) {
      return element_count(type(1).shape) == 1;
    }
    if ((op == "Dropout" && opset_ < 10) || (op == "MaxPool" && opset_ < 8))
      return node_.result_count == 1;
    return op != "GroupNormalization" || opset_ >= 21;
  }

  bool respell_softmax() {
    const auto last = static_cast<std::int64_t>(type().rank()) - 1;
    const std::int64_t axis = integer_or(node_.attributes, "axis", -1);
    node_.attributes.set("axis", last);
    return axis == -1 || axis == last;
  }

  bool respell_split() {
    if (has(1) || opset_ < 18) node_.attributes.erase("num_outputs");
    if (has(1) || opset_ >= 18) return true;
    const std::int64_t axis = integer_or(node_.attributes, "axis", 0);
    const Dim& extent = type().shape[axis < 0 ? axis + std::ssize(type().shape) : axis];
    return !extent.is_static() || extent.value() % std::int64_t(node_.result_count) == 0;
  }

  bool respell_resize() {
    Attributes& attributes = node_.attributes;
    if (opset_ >= 11) {
      for (std::size_t index = 1; index <= 2 && opset_ < 13; ++index) {
        if (!has(index)) node_.set_operand(index, constants_.constant(Tensor(DType::float32, {0})));
      }
      return true;
    }
    const std::string mode = text_or(attributes, "mode", "nearest");
    if (!has(2) || mode == "cubic" || attributes.contains("axes") ||
        text_or(attributes, "coordinate_transformation_mode", "") != "asymmetric") {
      return false;
    }
    const ValueId scales = node_.operand(2);
    if (opset_ == 10 && mode == "nearest") {
      if (graph_.constant(scales) == nullptr) return false;
      for (const double scale : graph_.constant(scales)->evaluate().values<double>()) {
        const std::string_view rounding = scale < 1 ? "ceil" : "floor";
        if (scale != 1 && text_or(attributes, "nearest_mode", "") != rounding) return false;
      }
    } else if (mode == "nearest" && text_or(attributes, "nearest_mode", "") != "floor") {
      return false;
    }
    node_ = {opset_ == 10 ? "Resize" : "Upsample", {node_.operand(0), scales}, {{"mode", mode}}};
    return true;
  }

  Graph& graph_;
  NodeBuilder constants_;
  NodeForm& node_;
  int opset_;
};

}  // namespace

bool downgrade(Graph& graph, NodeForm& node, int opset) {
  return Downgrade(graph, node, opset).run();
}

}  // namespace fusile::detail
