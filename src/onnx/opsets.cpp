#include "opsets.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include "fusile/graph/builder.hpp"

namespace fusile::detail {
namespace {

/// In a table, stands for ReduceL1, ReduceMax and the rest, but not ReduceSum, which changed first.
constexpr std::string_view other_reductions = "Reduce*";

bool is_named(std::string_view op, std::string_view row) {
  return row == other_reductions ? op.starts_with("Reduce") && op != "ReduceSum" : op == row;
}

/// An attribute that became an operand in opset `since`.
struct Moved {
  enum class As : std::uint8_t { integers, one_integer, reals, real, element };
  std::string_view op;
  int since;
  std::string_view attribute;
  std::size_t operand;
  As as = As::integers;
};

constexpr std::array<Moved, 15> moved_attributes{{
    {"Clip", 11, "min", 1, Moved::As::element},
    {"Clip", 11, "max", 2, Moved::As::element},
    {"Dropout", 12, "ratio", 1, Moved::As::real},
    {"Pad", 11, "pads", 1},
    {"Pad", 11, "value", 2, Moved::As::element},
    {other_reductions, 18, "axes", 1},
    {"ReduceSum", 13, "axes", 1},
    {"Slice", 10, "starts", 1},
    {"Slice", 10, "ends", 2},
    {"Slice", 10, "axes", 3},
    {"Split", 13, "split", 1},
    {"Squeeze", 13, "axes", 1},
    {"TopK", 10, "k", 1, Moved::As::one_integer},
    {"Unsqueeze", 13, "axes", 1},
    {"Upsample", 9, "scales", 1, Moved::As::reals},
}};

/// An attribute that is new in opset `since`. Older nodes behave as if it had the value `before`:
/// that number, a list of only that number, or that text.
struct Added {
  static constexpr std::int64_t anything = -1000;  ///< For fusile's types it changes nothing.
  static constexpr std::int64_t absent = -1001;

  std::string_view op;
  int since;
  std::string_view attribute;
  std::int64_t before = 0;
  std::string_view text_before;
};

constexpr auto added_attributes = std::to_array<Added>({
    {"ArgMax", 12, "select_last_index"},
    {"ArgMin", 12, "select_last_index"},
    {"Attention", 25, "left_window_size", -1},
    {"Attention", 25, "right_window_size", -1},
    {"AveragePool", 10, "ceil_mode"},
    {"AveragePool", 19, "dilations", 1},
    {"Cast", 19, "saturate", Added::anything},
    {"Cast", 24, "round_mode", Added::anything},
    {"CastLike", 19, "saturate", Added::anything},
    {"CastLike", 24, "round_mode", Added::anything},
    {"DepthToSpace", 11, "mode", 0, "DCR"},
    {"DequantizeLinear", 13, "axis", Added::anything},
    {"DequantizeLinear", 21, "block_size"},
    {"DequantizeLinear", 23, "output_dtype"},
    {"Dropout", 12, "seed", Added::anything},
    {"GatherND", 12, "batch_dims"},
    {"LpPool", 18, "ceil_mode"},
    {"LpPool", 18, "dilations", 1},
    {"MaxPool", 8, "storage_order"},
    {"MaxPool", 10, "ceil_mode"},
    {"MaxPool", 10, "dilations", 1},
    {"MeanVarianceNormalization", 29, "epsilon", Added::anything},
    {"QuantizeLinear", 13, "axis", Added::anything},
    {"QuantizeLinear", 19, "saturate", Added::anything},
    {"QuantizeLinear", 21, "block_size"},
    {"QuantizeLinear", 21, "output_dtype"},
    {"QuantizeLinear", 23, "precision"},
    {"Range", 27, "stash_type", Added::anything},
    {other_reductions, 18, "noop_with_empty_axes"},
    {"ReduceSum", 13, "noop_with_empty_axes"},
    {"Reshape", 14, "allowzero"},
    {"Resize", 18, "antialias"},
    {"Resize", 18, "axes", Added::absent},
    {"Resize", 18, "keep_aspect_ratio_policy", 0, "stretch"},
    {"RoiAlign", 16, "coordinate_transformation_mode", 0, "output_half_pixel"},
    {"ScatterElements", 16, "reduction", 0, "none"},
    {"ScatterND", 16, "reduction", 0, "none"},
    {"Shape", 15, "end", Added::absent},
    {"Shape", 15, "start"},
    {"SpaceToDepth", 28, "mode", 0, "DCR"},
    {"TopK", 11, "largest", 1},
    {"TopK", 11, "sorted", Added::anything},
});

/// An optional operand that is new in opset `since`.
struct AddedOperand {
  std::string_view op;
  int since;
  std::size_t operand;
};

constexpr std::array<AddedOperand, 4> added_operands{
    {{"Attention", 24, 6}, {"Dropout", 12, 2}, {"Pad", 18, 3}, {"Slice", 10, 4}}};

/// The operators that are new in each opset, between spaces.
constexpr auto added_operators = std::to_array<std::pair<int, std::string_view>>({
    {8, " Expand "},
    {9,
     " Acosh Asinh Atanh Compress ConstantOfShape Cosh Erf EyeLike IsNaN MaxUnpool"
     " MeanVarianceNormalization NonZero OneHot Scatter Shrink Sign Sinh Where "},
    {10,
     " ConvInteger DequantizeLinear IsInf MatMulInteger Mod NonMaxSuppression QLinearConv"
     " QLinearMatMul QuantizeLinear Resize ReverseSequence RoiAlign ThresholdedRelu "},
    {11,
     " BitShift CumSum Det DynamicQuantizeLinear GatherElements GatherND Range Round"
     " ScatterElements ScatterND Unique "},
    {12,
     " Celu Einsum GreaterOrEqual LessOrEqual NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss "},
    {14, " HardSwish Trilu "},
    {15, " Bernoulli CastLike "},
    {16, " GridSample "},
    {17, " BlackmanWindow DFT HammingWindow HannWindow LayerNormalization MelWeightMatrix STFT "},
    {18,
     " BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im GroupNormalization Mish "},
    {19, " DeformConv "},
    {20, " AffineGrid Gelu "},
    {23, " Attention RMSNormalization RotaryEmbedding "},
    {24, " Swish TensorScatter "},
    {26, " BitCast CumProd "},
    {27, " CausalConvWithState LinearAttention "},
    {28, " SwiGLU "},
    {29, " DequantizePacked Expm1 GeGLU GroupedMatMul Log1p LogCumSumExp Pack Unpack "},
});

/// Operators that took only floats before an opset.
constexpr auto integers_since = std::to_array<std::pair<std::string_view, int>>({
    {"Clip", 12},
    {"Flatten", 9},
    {"Gemm", 9},
    {"Greater", 9},
    {"Less", 9},
    {"MatMul", 9},
    {"Max", 12},
    {"MaxPool", 12},
    {"Min", 12},
    {"Pad", 11},
    {"Pow", 12},
    {"PRelu", 9},
    {"Relu", 14},
});

bool is_softmax(std::string_view op) {
  return op == "Softmax" || op == "LogSoftmax" || op == "Hardmax";
}

std::int64_t integer_or(const Attributes& attributes, std::string_view name, std::int64_t other) {
  return attributes.contains(name) ? attributes.integer(name) : other;
}

std::string text_or(const Attributes& attributes, std::string_view name, std::string_view other) {
  return attributes.contains(name) ? attributes.text(name) : std::string(other);
}

/// Whether two neighbouring spellings of GridSample's mode are the same: `linear` was `bilinear`.
bool is_interpolating(std::string_view mode) {
  return mode.ends_with("linear") || mode.ends_with("cubic");
}

class Upgrade {
 public:
  Upgrade(Graph& graph, NodeForm node, int opset, const AddNode& add)
      : graph_(graph), constants_(graph), node_(std::move(node)), opset_(opset), add_(add) {}

  std::vector<ValueId> run() {
    // Without its first operand the node is invalid, and adding it says so.
    if (node_.operand(0) == ValueId::none) return add_(std::move(node_));
    apply_tables();
    const std::string_view op = node_.op;
    if (is_softmax(op) && opset_ < 13) return flattening_softmax();
    if (op == "Upsample" || (op == "Resize" && opset_ < 11)) return asymmetric_resize();
    if (op == "Dropout" && opset_ < 10 && node_.result_count == 2) return dropout_with_float_mask();
    if (op == "Gemm" && opset_ >= 29 && data().rank() != 2) {
      fail(ErrorKind::unsupported, "Gemm is supported only on matrices");
    }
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

  /// It ran over `axis` and all later axes together.
  std::vector<ValueId> flattening_softmax() {
    const Shape shape = data().shape;
    const std::int64_t given = integer_or(node_.attributes, "axis", 1);
    const std::int64_t axis = given < 0 ? given + std::ssize(shape) : given;
    node_.attributes.set("axis", given);
    if (axis < 0 || axis + 1 >= std::ssize(shape)) return add_(std::move(node_));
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
    const std::string word = join_text(' ', node_.op, ' ');
    return std::none_of(added_operators.begin(), added_operators.end(), [&](const auto& row) {
      return row.first > opset_ && row.second.find(word) != std::string_view::npos;
    });
  }

  [[nodiscard]] bool takes_its_types() const {
    if (!has(0) || is_float(type().dtype)) return true;
    return std::none_of(integers_since.begin(), integers_since.end(), [&](const auto& row) {
      return row.first == node_.op && row.second > opset_;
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
      } else if (row.as == Moved::As::one_integer) {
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
    if (is_softmax(op) && opset_ < 13) return respell_softmax();
    if (op == "Resize") return respell_resize();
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
    if (op == "Dropout" && opset_ < 10) return node_.result_count == 1;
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

std::string_view successor_of(std::string_view op) {
  if (op == "Upsample") return "Resize";
  return op == "Scatter" ? "ScatterElements" : op;
}

std::vector<ValueId> add_upgraded(Graph& graph, NodeForm node, int opset, const AddNode& add) {
  return Upgrade(graph, std::move(node), opset, add).run();
}

bool downgrade(Graph& graph, NodeForm& node, int opset) {
  return Downgrade(graph, node, opset).run();
}

}  // namespace fusile::detail
