#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "fusile/graph/builder.hpp"
#include "opset_changes.hpp"
#include "opsets.hpp"

namespace fusile::detail {
namespace {

using namespace opset_changes;

class Upgrade {
 public:
  Upgrade(Graph& graph, NodeForm node, int opset, const AddNode& add)
      : graph_(graph), constants_(graph), node_(std::move(node)), opset_(opset), add_(add) {}

  std::vector<ValueId> run() {
    // Without its first operand the node is invalid, and adding it says so.
    if (node_.operand(0) == ValueId::none) return add_(std::move(node_));
    if (opset_ < 7) leave_opset_6();
    if (node_.op == "DFT" && opset_ < 20)
      node_.attributes.set("axis", integer_or(node_.attributes, "axis", 1));
    apply_tables();
    const std::string_view op = node_.op;
    if (is_softmax(op) && opset_ < 13) return flattening_softmax();
    if (op == "Upsample" || (op == "Resize" && opset_ < 11)) return asymmetric_resize();
    if (op == "Dropout" && opset_ < 10 && node_.result_count == 2) return dropout_with_float_mask();
    if (op == "Gemm" && opset_ >= 29 && data().rank() != 2) {
      fail(ErrorKind::unsupported, "Gemm is supported only on matrices");
    }
    if (op == "Clip" && opset_ < 11) bound_by_float32();
    if (op == "Reshape") resolve_reshape_extents(graph_, node_);
    if (op == "Resize") drop_empty_operands();
    if (op == "BatchNormalization" && opset_ < 14) state_training_mode();
    if (op == "GroupNormalization" && opset_ < 21) spread_groups_over_channels();
    if (op == "Split" && opset_ < 18 && node_.operand(1) == ValueId::none) {
      node_.attributes.set("num_outputs", node_.result_count);
    }
    if (op == "GridSample" && opset_ < 20) {
      const std::string mode = text_or(node_.attributes, "mode", "bilinear");
      if (is_interpolating(mode) && mode.starts_with("bi")) {
        node_.attributes.set("mode", mode.substr(2));
      }
    }
    node_.op = successor_of(op);
    return add_(std::move(node_));
  }

 private:
  [[nodiscard]] const TensorType& data() const { return graph_.type(node_.operand(0)); }

  ValueId add(std::string_view op, std::vector<ValueId> operands, Attributes attributes = {}) {
    return add_({op, std::move(operands), std::move(attributes)}).front();
  }

  ValueId as_operand(const Moved& row) {
    const Attributes& attributes = node_.attributes;
    switch (row.as) {
      case Moved::As::integers:
        return constants_.integers(to_shape(attributes.integers(row.attribute)));
      case Moved::As::one_integer: return constants_.integers({attributes.integer(row.attribute)});
      case Moved::As::scalar_integer:
        return constants_.scalar(static_cast<double>(attributes.integer(row.attribute)),
                                 DType::int64);
      case Moved::As::real: return constants_.scalar(attributes.real(row.attribute));
      case Moved::As::element:
        return constants_.scalar(attributes.real(row.attribute), data().dtype);
      case Moved::As::reals: break;
    }
    const std::vector<double>& reals = attributes.reals(row.attribute);
    return constants_.constant(Tensor(DType::float32, {std::ssize(reals)}, reals));
  }

  void apply_tables() {
    for (const Moved& row : moved_attributes) {
      if (opset_ >= row.since || !is_named(node_.op, row.op)) continue;
      if (!node_.attributes.contains(row.attribute)) continue;
      node_.set_operand(row.operand, as_operand(row));
      node_.attributes.erase(row.attribute);
    }
    // Of the added attributes, only this one's default is not the old behaviour.
    if (node_.op == "RoiAlign" && opset_ < 16) {
      node_.attributes.set("coordinate_transformation_mode", "output_half_pixel");
    }
  }

  /// A second operand lined up with the first from `axis` on, and training was an attribute.
  void leave_opset_6() {
    Attributes& given = node_.attributes;
    const std::string_view op = node_.op;
    if (op == "Dropout" && integer_or(given, "is_test", 0) == 0) {
      fail(ErrorKind::unsupported, "Dropout of opset 6 is supported only with is_test=1");
    }
    if (op == "Upsample" && given.contains("height_scale")) {
      given.set("scales",
                std::vector{1.0, 1.0, given.real("height_scale"), given.real("width_scale")});
    }
    const ValueId second = node_.operand(1);
    const bool by_channel =
        op == "PRelu" && second != ValueId::none && graph_.type(second).rank() == 1;
    const bool aligns = lists(" Add And Div Equal Greater Less Mul Or Pow Sub Xor ", op);
    if (second != ValueId::none && (by_channel || (aligns && given.contains("axis")))) {
      const auto rank = std::ssize(data().shape);
      const std::int64_t axis = by_channel ? 1 : std::clamp(given.integer("axis"), -rank, rank);
      Shape later;
      for (auto next = std::ssize(graph_.type(second).shape);
           next < (axis < 0 ? -axis : rank - axis); ++next) {
        later.emplace_back(next);
      }
      if (!later.empty())
        node_.set_operand(1, add("Unsqueeze", {second, constants_.integers(later)}));
      given.erase("axis");
    }
    for (const char* gone : {"broadcast", "height_scale", "is_test", "width_scale"})
      given.erase(gone);
  }

  /// Its bounds were floats, whatever the type, and so were their defaults.
  void bound_by_float32() {
    if (data().dtype != DType::float64) return;
    constexpr double largest = std::numeric_limits<float>::max();
    for (const std::size_t bound : {1U, 2U}) {
      if (node_.operand(bound) != ValueId::none) continue;
      node_.set_operand(bound, constants_.scalar(bound == 1 ? -largest : largest, DType::float64));
    }
  }

  /// It ran over `axis` and all later axes together.
  std::vector<ValueId> flattening_softmax() {
    const Shape shape = data().shape;
    const std::int64_t given = integer_or(node_.attributes, "axis", 1);
    const std::int64_t axis = given < 0 ? given + std::ssize(shape) : given;
    node_.attributes.set("axis", given);
    if (axis < 0 || axis >= std::ssize(shape) - 1) return add_(std::move(node_));
    const ValueId x = node_.operand(0);
    const ValueId rows = add(node_.op, {add("Flatten", {x}, {{"axis", axis}})}, {{"axis", 1}});
    const bool empty = element_count(shape) == 0;
    return {add("Reshape", {rows, add("Shape", {x})}, {{"allowzero", empty ? 1 : 0}})};
  }

  /// Its nearest neighbour was the one below along growing axes, and above along shrinking ones.
  std::vector<ValueId> asymmetric_resize() {
    const std::string mode = text_or(node_.attributes, "mode", "nearest");
    const auto resize = [&](ValueId x, ValueId scales, const char* rounding) {
      return add("Resize", {x, ValueId::none, scales},
                 {{"mode", mode == "bilinear" ? "linear" : mode},
                  {"coordinate_transformation_mode", "asymmetric"},
                  {"nearest_mode", rounding}});
    };
    const ValueId x = node_.operand(0);
    const ValueId scales = node_.operand(1);
    if (scales == ValueId::none) fail(ErrorKind::bad_graph, node_.op, " lacks its scales");
    bool shrinks = node_.op == "Resize" && mode == "nearest";
    bool grows = true;
    const Constant* known = graph_.constant(scales);
    if (shrinks && known != nullptr && known->size() <= Constant::small_size) {
      const std::vector<double> values = known->evaluate().values<double>();
      shrinks = std::any_of(values.begin(), values.end(), [](double scale) { return scale < 1; });
      grows = std::any_of(values.begin(), values.end(), [](double scale) { return scale > 1; });
    }
    if (!shrinks || !grows) return {resize(x, scales, shrinks ? "ceil" : "floor")};
    const ValueId one = constants_.scalar(1);
    const ValueId shrunk = resize(x, add("Min", {scales, one}), "ceil");
    return {resize(shrunk, add("Max", {scales, one}), "floor")};
  }

  std::vector<ValueId> dropout_with_float_mask() {
    std::vector<ValueId> results = add_(node_);
    results[1] = add("CastLike", {results[1], results[0]});
    return results;
  }

  /// An empty `roi` or `scales` was the way to leave it out, and exporters still write that.
  void drop_empty_operands() {
    for (std::size_t index = 1; index < node_.operands.size(); ++index) {
      ValueId& operand = node_.operands[index];
      if (operand != ValueId::none && element_count(graph_.type(operand).shape) == 0) {
        operand = ValueId::none;
      }
    }
  }

  void state_training_mode() {
    if (integer_or(node_.attributes, "spatial", 1) == 0) {
      fail(ErrorKind::unsupported, "BatchNormalization with spatial=0 is not supported");
    }
    if (node_.result_count > 3) {
      fail(ErrorKind::unsupported, "BatchNormalization's saved statistics are not supported");
    }
    node_.attributes.erase("spatial");
    node_.attributes.set("training_mode", node_.result_count > 1 ? 1 : 0);
  }

  /// Its scale and bias had one element for each group.
  void spread_groups_over_channels() {
    const std::int64_t groups = node_.attributes.integer("num_groups");
    if (data().rank() < 2 || groups <= 0) return;
    const Dim group_size = floor_div(data().shape[1], groups);
    for (std::size_t index = 1; index < node_.operands.size(); ++index) {
      ValueId& operand = node_.operands[index];
      if (operand == ValueId::none || graph_.type(operand).shape != Shape{groups}) continue;
      const ValueId column = add("Reshape", {operand, constants_.integers({groups, 1})});
      const ValueId spread = add("Expand", {column, constants_.integers({groups, group_size})});
      operand = add("Reshape", {spread, constants_.integers({-1})});
    }
  }

  Graph& graph_;
  NodeBuilder constants_;
  NodeForm node_;
  int opset_;
  const AddNode& add_;
};

}  // namespace

std::string_view successor_of(std::string_view op) {
  if (op == "Upsample") return "Resize";
  return op == "Scatter" ? "ScatterElements" : op;
}

std::vector<ValueId> add_upgraded(Graph& graph, NodeForm node, int opset, const AddNode& add) {
  return Upgrade(graph, std::move(node), opset, add).run();
}

}  // namespace fusile::detail
