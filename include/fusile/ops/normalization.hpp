#pragma once

#include <cmath>

#include "fusile/ops/cast.hpp"
#include "fusile/ops/shape.hpp"
#include "fusile/ops/softmax.hpp"

namespace fusile::detail::kit {

/// The mean and the population variance of each row.
struct Moments {
  Reals means;
  Reals variances;

  /// In two passes, so that a large mean costs no precision. Unless `centred`, means count as 0.
  Moments(const Reals& values, std::int64_t rows, bool centred = true)
      : means(rows), variances(rows) {
    const std::size_t width = rows == 0 ? 0 : values.size() / means.size();
    for (std::size_t row = 0; row < means.size(); ++row) {
      const auto elements = std::span(values).subspan(row * width, width);
      if (centred) {
        for (const double x : elements) means[row] += x;
        means[row] /= static_cast<double>(width);
      }
      for (const double x : elements) variances[row] += (x - means[row]) * (x - means[row]);
      variances[row] /= static_cast<double>(width);
    }
  }
  Moments(Reals given_means, Reals given_variances)
      : means(std::move(given_means)), variances(std::move(given_variances)) {}

  [[nodiscard]] Reals inverse_deviations(double epsilon) const {
    Reals inverses = variances;
    for (double& value : inverses) value = 1 / std::sqrt(value + epsilon);
    return inverses;
  }

  void standardize(Reals& values, double epsilon) const {
    const Reals inverses = inverse_deviations(epsilon);
    const std::size_t width = means.empty() ? 0 : values.size() / means.size();
    for (std::size_t row = 0; row < means.size(); ++row) {
      for (double& x : std::span(values).subspan(row * width, width)) {
        x = (x - means[row]) * inverses[row];
      }
    }
  }
};

/// Scales and shifts `values`, which have `extents`, by operands 1 and 2 along axis `channel`.
inline void apply_per_channel(Reals& values, const Extents& extents, std::size_t channel,
                              const Call& call) {
  const Reals scales = read<double>(call.input(1));
  const Reals shifts = read<double>(call.input(2));
  const auto width = static_cast<std::size_t>(count_between(extents, channel + 1));
  for (std::size_t start = 0; start < values.size(); start += width) {
    const std::size_t at = start / width % scales.size();
    for (double& x : std::span(values).subspan(start, width)) x = (x * scales[at]) + shifts[at];
  }
}

/// Checks that operand 0 is [batch, channels, ...] and that the others have one float per channel.
/// A tensor of rank 1 has one channel.
inline void require_per_channel(const Signature& node, std::size_t least_rank = 2) {
  require_rank(node, 0, least_rank, any_number);
  const Dim channels = node.type(0).rank() > 1 ? node.shape(0)[1] : 1;
  for (std::size_t index = 0; index < node.operands.size(); ++index) {
    require_type(node, index, Types::floats);
    if (index > 0) require_shape(node, index, {channels});
  }
}

inline IndexMap per_channel_map(const Signature& node, const Axes& undivided) {
  const AxisAccess channel = node.type(0).rank() > 1 ? AxisAccess::same(1) : AxisAccess::whole();
  IndexMap map{
      std::vector(node.operands.size(), Access{channel}), {}, {undivided.begin(), undivided.end()}};
  map.inputs[0] = same_axes(node.type(0).rank());
  return map;
}

/// A vector with one value per channel, typed and shaped to broadcast against a tensor of `type`.
inline ValueId along_channels(NodeBuilder& b, ValueId vector, const TensorType& type) {
  Shape shape(std::max<std::size_t>(type.rank() - 1, 1), 1);
  shape[0] = -1;
  return b.add<op::Reshape>({cast_to(b, vector, type.dtype), b.integers(shape)});
}

/// An operator whose attribute `axes` lists some of its first operand's; an empty list means all.
struct OverListedAxes : Builtin {
  static void normalize(const Signature& node, Attributes& given) {
    const Extents& listed = given.integers("axes");
    const std::size_t rank = node.type(0).rank();
    const Axes axes =
        listed.empty() ? axis_range(0, rank) : resolve_axes({listed.begin(), listed.end()}, rank);
    given.set("axes", Extents(axes.begin(), axes.end()));
  }

  static Axes axes_of(const Attributes& given) {
    return {given.integers("axes").begin(), given.integers("axes").end()};
  }
};

/// The nodes that standardise a value along `axes`, in at least float32.
struct Standardized {
  ValueId mean = ValueId::none;
  ValueId deviation;
  ValueId value;

  Standardized(Expansion& b, ValueId x, const Axes& axes, bool centred = true) {
    const DType wide = accumulator_dtype(b.type(x).dtype);
    const ValueId listed = b.integers(Shape(axes.begin(), axes.end()));
    const auto mean_of = [&](ValueId of) {
      return b.add<op::ReduceMean>({of, listed}, {{"noop_with_empty_axes", axes.empty()}});
    };
    x = cast_to(b, x, wide);
    if (centred) {
      mean = mean_of(x);
      x = b.add<op::Sub>({x, mean});
    }
    const ValueId variance = mean_of(b.add<op::Mul>({x, x}));
    const ValueId epsilon = b.scalar(b.attributes().real("epsilon"), wide);
    deviation = b.add<op::Sqrt>({b.add<op::Add>({variance, epsilon})});
    value = b.add<op::Div>({x, deviation});
  }
};

/// Yields `value`, scaled and shifted by operands 1 and 2 along the channels.
inline void yield_per_channel(Expansion& b, ValueId value) {
  const ValueId scaled = b.add<op::Mul>({value, along_channels(b, b.operand(1), b.type(value))});
  const ValueId shifted = b.add<op::Add>({scaled, along_channels(b, b.operand(2), b.type(value))});
  b.yield(cast_to(b, shifted, b.result_type().dtype));
}

/// Standardises the axes from `axis` on, then scales and shifts by operands that broadcast.
template <bool Centred>
struct TrailingNorm : AlongAxis {
  static constexpr std::array attributes{attribute("axis", -1), attribute("epsilon", 1e-5F),
                                         attribute("stash_type", 1)};
  static constexpr OpClass op_class = OpClass::normalization;

  static TensorTypes infer(const Signature& node) {
    for (std::size_t index = 0; index < node.operands.size(); ++index) {
      require_type(node, index, Types::floats);
      require_broadcasts_to(node, index, node.shape(0));
    }
    const Axes axes = axis_range(axis_of(node.attributes), node.type(0).rank());
    const TensorType statistic{dtype_from_onnx_code(node.attributes.integer("stash_type")),
                               reduced_shape(node.shape(0), axes, true)};
    return {{node.dtype(Centred ? 0 : 1), node.shape(0)}, statistic, statistic};
  }

  static MaybeMap index_map(const Signature& node, Results results) {
    IndexMap map = broadcast_operands(node, results);
    map.inputs[0] = same_axes(results[0].rank());
    for (const std::size_t axis : axis_range(axis_of(node.attributes), results[0].rank())) {
      map.undivided_axes.push_back(static_cast<int>(axis));
      for (Access& statistic : map.other_outputs) statistic[axis] = AxisAccess::whole();
    }
    return map;
  }

  static void evaluate(const Call& call) {
    const Extents& extents = call.output().extents;
    const double epsilon = call.attributes.real("epsilon");
    Reals y = read<double>(call.input(0));
    const Moments moments(y, count_between(extents, 0, axis_of(call.attributes)), Centred);
    moments.standardize(y, epsilon);
    const Reals scales = broadcast_reals(call, 1, extents);
    const Reals shifts = broadcast_reals(call, 2, extents);
    for (std::size_t i = 0; i < y.size(); ++i) y[i] = (y[i] * scales[i]) + shifts[i];
    write(call.output(), y);
    if (call.outputs.size() > 1) write(call.output(1), moments.means);
    if (call.outputs.size() > 2) write(call.output(2), moments.inverse_deviations(epsilon));
  }

  static void decompose(Expansion& b) {
    const TensorType& type = b.result_type();
    const Standardized x(b, b.operand(0), axis_range(axis_of(b.attributes()), type.rank()),
                         Centred);
    ValueId y =
        b.add<op::Mul>({cast_to(b, x.value, type.dtype), cast_to(b, b.operand(1), type.dtype)});
    if (b.has(2)) y = b.add<op::Add>({y, cast_to(b, b.operand(2), type.dtype)});
    b.yield(y);
    if (b.result_count() > 1) b.yield(cast_to(b, x.mean, b.result_type(1).dtype));
    if (b.result_count() > 2) {
      b.yield(cast_to(b, b.add<op::Reciprocal>({x.deviation}), b.result_type(2).dtype));
    }
  }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

/// Its other results are each row's mean and inverse standard deviation.
struct LayerNormalization : kit::TrailingNorm<true> {
  static constexpr std::string_view name = "LayerNormalization";
  static constexpr std::array operands{operand("X"), operand("Scale"), operand("B").optional()};
  static constexpr std::size_t max_results = 3;
};

struct RMSNormalization : kit::TrailingNorm<false> {
  static constexpr std::string_view name = "RMSNormalization";
  static constexpr std::array operands{operand("X"), operand("scale")};
};

/// In training mode it uses the batch's own statistics, and also gives the new running ones.
struct BatchNormalization : kit::Builtin {
  static constexpr std::string_view name = "BatchNormalization";
  static constexpr std::array operands{operand("X"), operand("scale"), operand("B"),
                                       operand("input_mean"), operand("input_var")};
  static constexpr std::array attributes{attribute("epsilon", 1e-5F), attribute("momentum", 0.9F),
                                         attribute("training_mode", 0)};
  static constexpr OpClass op_class = OpClass::normalization;
  static constexpr std::size_t max_results = 3;

  static TensorTypes infer(const Signature& node) {
    kit::require_per_channel(node, 1);
    if (!is_training(node.attributes)) return {node.type(0)};
    return {node.type(0), node.type(3), node.type(4)};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    if (!is_training(node.attributes)) return kit::per_channel_map(node, {});
    IndexMap map = kit::per_channel_map(node, batch_axes(results[0].rank()));
    map.other_outputs.resize(results.size() - 1, map.inputs[1]);
    return map;
  }

  static void evaluate(const Call& call) {
    const kit::Axes order = kit::axes_last(call.output().rank(), batch_axes(call.output().rank()));
    const MutableTensorView result = kit::permuted(call.output(), order);
    kit::Reals y = read<double>(kit::permuted(call.input(0), order));
    const kit::Moments running(read<double>(call.input(3)), read<double>(call.input(4)));
    const kit::Moments used =
        is_training(call.attributes) ? kit::Moments(y, call.input(1).size()) : running;
    used.standardize(y, call.attributes.real("epsilon"));
    kit::apply_per_channel(y, result.extents, 0, call);
    write(result, y);
    const double momentum = call.attributes.real("momentum");
    for (std::size_t index = 1; index < call.outputs.size(); ++index) {
      const auto statistic = index == 1 ? &kit::Moments::means : &kit::Moments::variances;
      kit::Reals blend = running.*statistic;
      for (std::size_t c = 0; c < blend.size(); ++c) {
        blend[c] = (blend[c] * momentum) + ((used.*statistic)[c] * (1 - momentum));
      }
      write(call.output(index), blend);
    }
  }

  static void decompose(Expansion& b) {
    const DType wide = accumulator_dtype(b.result_type().dtype);
    const ValueId x = kit::cast_to(b, b.operand(0), wide);
    const bool training = is_training(b.attributes());
    const auto per_channel = [&](std::size_t index) {
      return kit::along_channels(b, b.operand(index), b.type(x));
    };
    const auto batch_mean = [&](ValueId of) {
      const kit::Axes axes = batch_axes(b.result_type().rank());
      return b.add<ReduceMean>({of, b.integers(fusile::Shape(axes.begin(), axes.end()))});
    };
    const ValueId mean = training ? batch_mean(x) : per_channel(3);
    const ValueId centred = b.add<Sub>({x, mean});
    const ValueId variance = training ? batch_mean(b.add<Mul>({centred, centred})) : per_channel(4);
    const ValueId deviation =
        b.add<Sqrt>({b.add<Add>({variance, b.scalar(b.attributes().real("epsilon"), wide)})});
    const ValueId factor = b.add<Div>({per_channel(1), deviation});
    const ValueId y = b.add<Add>({b.add<Mul>({centred, factor}), per_channel(2)});
    b.yield(kit::cast_to(b, y, b.result_type().dtype));
    for (std::size_t index = 1; index < b.result_count(); ++index) {
      b.yield(
          running_statistic(b, b.operand(index + 2), index == 1 ? mean : variance, b.attributes()));
    }
  }

  /// The nodes that move the vector `old` towards the batch's own statistic.
  static ValueId running_statistic(NodeBuilder& b, ValueId old, ValueId fresh,
                                   const Attributes& given) {
    const DType wide = b.type(fresh).dtype;
    const double momentum = given.real("momentum");
    const ValueId kept = b.add<Mul>({kit::cast_to(b, old, wide), b.scalar(momentum, wide)});
    const ValueId taken =
        b.add<Mul>({b.add<Reshape>({fresh, b.integers({-1})}), b.scalar(1 - momentum, wide)});
    return kit::cast_to(b, b.add<Add>({kept, taken}), b.type(old).dtype);
  }

  /// All axes but the channels.
  static kit::Axes batch_axes(std::size_t rank) {
    kit::Axes axes = kit::axis_range(2, std::max<std::size_t>(rank, 2));
    axes.insert(axes.begin(), 0);
    return axes;
  }

 private:
  static bool is_training(const Attributes& given) { return given.integer("training_mode") != 0; }
};

struct InstanceNormalization : kit::Builtin {
  static constexpr std::string_view name = "InstanceNormalization";
  static constexpr std::array operands{operand("input"), operand("scale"), operand("B")};
  static constexpr std::array attributes{attribute("epsilon", 1e-5F)};
  static constexpr OpClass op_class = OpClass::normalization;

  static TensorTypes infer(const Signature& node) {
    kit::require_per_channel(node);
    return {node.type(0)};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    return kit::per_channel_map(node, kit::axis_range(2, results[0].rank()));
  }

  static void evaluate(const Call& call) {
    const Extents& extents = call.output().extents;
    kit::Reals y = read<double>(call.input(0));
    kit::Moments(y, extents[0] * extents[1]).standardize(y, call.attributes.real("epsilon"));
    kit::apply_per_channel(y, extents, 1, call);
    write(call.output(), y);
  }

  static void decompose(Expansion& b) {
    const kit::Standardized x(b, b.operand(0), kit::axis_range(2, b.result_type().rank()));
    kit::yield_per_channel(b, x.value);
  }
};

struct GroupNormalization : kit::Builtin {
  static constexpr std::string_view name = "GroupNormalization";
  static constexpr std::array operands{operand("X"), operand("scale"), operand("bias")};
  static constexpr std::array attributes{attribute("epsilon", 1e-5F),
                                         attribute("num_groups", AttributeKind::integer),
                                         attribute("stash_type", 1)};
  static constexpr OpClass op_class = OpClass::normalization;

  static TensorTypes infer(const Signature& node) {
    kit::require_per_channel(node);
    kit::divide_exactly(node.shape(0)[1], kit::positive_attribute(node.attributes, "num_groups"),
                        "the channels");
    return {node.type(0)};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    IndexMap map = kit::per_channel_map(node, kit::axis_range(2, results[0].rank()));
    const std::int64_t size = node.shape(0)[1].value() / node.attributes.integer("num_groups");
    if (size > 0) map.inputs[0][1] = AxisAccess::window(1, size, 0, size, size);
    return map;
  }

  static void evaluate(const Call& call) {
    const InputTile& x = call.input(0);
    const OutputTile& result = call.output();
    if (result.size() == 0) return;
    const std::int64_t groups = x.extents[1] * call.attributes.integer("num_groups") / x.whole[1];
    kit::Reals all = read<double>(x);
    kit::Moments(all, x.extents[0] * groups).standardize(all, call.attributes.real("epsilon"));
    kit::Reals y = read<double>(kit::sliced(kit::dense_view(all, x.extents), 1,
                                            result.origin[1] - x.origin[1], result.extents[1]));
    kit::apply_per_channel(y, result.extents, 1, call);
    write(result, y);
  }

  static void decompose(Expansion& b) {
    const fusile::Shape& shape = b.result_type().shape;
    if (element_count(shape) == 0) return b.yield(b.operand(0));
    const std::int64_t groups = b.attributes().integer("num_groups");
    // -1 cannot be worked out for an empty batch.
    const Dim sample = kit::count_between(shape, 1);
    const Dim row = sample.is_static() ? sample.value() / groups : -1;
    const ValueId rows = b.add<Reshape>({b.operand(0), b.integers({0, groups, row})});
    const kit::Standardized x(b, rows, {2});
    kit::yield_per_channel(b, b.add<Reshape>({x.value, b.integers(b.type(b.operand(0)).shape)}));
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using NormalizationOps =
    OpList<op::LayerNormalization, op::RMSNormalization, op::BatchNormalization,
           op::InstanceNormalization, op::GroupNormalization>;
}  // namespace fusile::detail::kit
