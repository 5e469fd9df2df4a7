#pragma once

#include <algorithm>
#include <cmath>

#include "fusile/ops/detail/elementwise.hpp"
#include "fusile/ops/resize.hpp"

// Operators that read an image at coordinates which another operand holds.
namespace fusile::detail::kit {

/// Pools regions of [batch, channels, height, width] images to [regions, channels, rows, columns].
template <class Op>
struct RegionPool : Builtin {
  static constexpr OpClass op_class = OpClass::gather;

  static MaybeMap index_map(const Signature& node, Results /*results*/) {
    IndexMap map = whole_operands(node);
    for (Access& access : map.inputs) access[0] = AxisAccess::same(0);
    map.inputs[0][0] = AxisAccess::indexed();
    map.inputs[0][1] = AxisAccess::same(1);
    map.undivided_axes = {2, 3};
    return map;
  }

  /// The regions decide it, so shapes give no bound.
  static double work(const Signature& /*node*/, Results /*results*/) { return HUGE_VAL; }

  static void require_image(std::int64_t image, std::int64_t batch) {
    if (image < 0 || image >= batch)
      refuse(ErrorKind::bad_argument, {"there is no image ", image, " in the batch"});
  }

  /// `Op::pool` appends the bins of one region, given one channel of its image.
  static void evaluate(const Call& call) {
    const InputTile& x = call.input(0);
    const Reals pixels = read<double>(x);
    const Reals regions = read<double>(call.input(1));
    const Integers images =
        call.has(2) ? integers_of(call, 2) : read<std::int64_t>(sliced(call.input(1), 1, 0, 1));
    const std::int64_t plane = count_between(x.extents, 2);
    Reals y;
    for (std::int64_t region = 0; region < std::ssize(images); ++region) {
      require_image(images[region], x.whole[0]);
      const auto corners =
          std::span(regions).first((region + 1) * call.input(1).extents[1]).template last<4>();
      for (std::int64_t c = 0; c < x.extents[1]; ++c) {
        const std::int64_t start = (((images[region] - x.origin[0]) * x.extents[1]) + c) * plane;
        Op::pool(call, std::span(pixels).subspan(start, plane), corners, y);
      }
    }
    write(call.output(), y);
  }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

/// Each region is [x1, y1, x2, y2], and each of its bins pools a grid of bilinear samples.
struct RoiAlign : kit::RegionPool<RoiAlign> {
  static constexpr std::string_view name = "RoiAlign";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::fixed};
  static constexpr std::array operands{operand("X"), operand("rois"), operand("batch_indices")};
  static constexpr std::array attributes{attribute("coordinate_transformation_mode", "half_pixel"),
                                         attribute("mode", "avg"),
                                         attribute("output_height", 1),
                                         attribute("output_width", 1),
                                         attribute("sampling_ratio", 0),
                                         attribute("spatial_scale", 1.0)};

  static TensorTypes infer(const Signature& node) {
    kit::choice(node.attributes, "coordinate_transformation_mode",
                {"half_pixel", "output_half_pixel"});
    kit::choice(node.attributes, "mode", {"avg", "max"});
    kit::require_rank(node, 0, 4, 4);
    kit::require_shape(node, 1, {Dim::unknown(), 4});
    kit::require_type(node, 2, kit::Types::indices);
    kit::require_shape(node, 2, {node.shape(1)[0]});
    return {{kit::common_type(node, kit::Types::floats, 0, 2),
             {node.shape(1)[0], node.shape(0)[1],
              kit::positive_attribute(node.attributes, "output_height"),
              kit::positive_attribute(node.attributes, "output_width")}}};
  }

  static void pool(const Call& call, std::span<const double> plane,
                   std::span<const double, 4> corners, kit::Reals& bins) {
    const std::int64_t width = call.input(0).extents[3];
    const bool averages = call.attributes.text("mode") == "avg";
    const std::vector<Bin> columns = bins_along(call, 3, corners[0], corners[2]);
    for (const Bin& row : bins_along(call, 2, corners[1], corners[3])) {
      for (const Bin& column : columns) {
        double sum = 0;
        double most = row.is_inside() && column.is_inside() ? -HUGE_VAL : 0;
        for (const auto [y, y_weight] : row.taps) {
          for (const auto [x, x_weight] : column.taps) {
            // ONNX takes the maximum over the weighted corners, not over the samples.
            const double term = y_weight * x_weight * plane[(y * width) + x];
            sum += term;
            most = std::max(most, term);
          }
        }
        bins.push_back(averages ? sum / std::max(row.samples * column.samples, 1.0) : most);
      }
    }
  }

  /// How a region is cut into bins along one axis of an image.
  class Bins {
   public:
    Bins(const Attributes& given, std::int64_t extent, std::int64_t count, double from, double to)
        : last_(extent - 1) {
      constexpr double most_samples = 1 << 20;
      const bool half_pixel = given.text("coordinate_transformation_mode") == "half_pixel";
      const double scale = given.real("spatial_scale");
      const double length = half_pixel ? (to - from) * scale : std::max((to - from) * scale, 1.0);
      const auto ratio = static_cast<double>(given.integer("sampling_ratio"));
      start_ = (from * scale) - (half_pixel ? 0.5 : 0);
      size_ = length / static_cast<double>(count);
      samples_ = ratio > 0 ? ratio : std::max<double>(std::ceil(static_cast<float>(size_)), 0);
      if (!(samples_ <= most_samples))
        kit::refuse(ErrorKind::bad_argument, {"a region is ", length, " long"});
    }

    [[nodiscard]] double samples() const { return samples_; }

    /// Visits two taps for each of the bin's samples that lies in the image.
    void for_each_tap(std::int64_t bin, const auto& visit) const {
      for (int i = 0; i < samples_ && last_ >= 0; ++i) {
        const double at =
            start_ + (static_cast<double>(bin) * size_) + ((i + 0.5) * size_ / samples_);
        if (!kit::lies_within(at, -1, last_ + 1)) continue;
        const double inside = std::clamp(at, 0.0, static_cast<double>(last_));
        const auto low = static_cast<std::int64_t>(inside);
        const double fraction = inside - static_cast<double>(low);
        visit(kit::Resampling::Tap{low, 1 - fraction});
        visit(kit::Resampling::Tap{std::min(low + 1, last_), fraction});
      }
    }

   private:
    std::int64_t last_;
    double start_ = 0;
    double size_ = 0;
    double samples_ = 0;
  };

 private:
  struct Bin {
    double samples;
    std::vector<kit::Resampling::Tap> taps;

    [[nodiscard]] bool is_inside() const {
      return samples > 0 && static_cast<double>(taps.size()) == 2 * samples;
    }
  };

  static std::vector<Bin> bins_along(const Call& call, std::size_t axis, double from, double to) {
    const std::int64_t count = call.output().extents[axis];
    const Bins cut(call.attributes, call.input(0).extents[axis], count, from, to);
    std::vector bins(count, Bin{cut.samples(), {}});
    for (std::int64_t bin = 0; bin < count; ++bin)
      cut.for_each_tap(bin, [&](auto tap) { bins[bin].taps.push_back(tap); });
    return bins;
  }
};

/// Each region is [image, x1, y1, x2, y2], rounded to whole pixels. An empty bin gives 0.
struct MaxRoiPool : kit::RegionPool<MaxRoiPool> {
  static constexpr std::string_view name = "MaxRoiPool";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::fixed};
  static constexpr std::array operands{operand("X"), operand("rois")};
  static constexpr std::array attributes{attribute("pooled_shape", AttributeKind::integers),
                                         attribute("spatial_scale", 1.0)};

  static TensorTypes infer(const Signature& node) {
    const Extents& pooled = node.attributes.integers("pooled_shape");
    kit::require(pooled.size() == 2, {"pooled_shape must be a height and a width, not ", pooled});
    kit::require_rank(node, 0, 4, 4);
    kit::require_shape(node, 1, {Dim::unknown(), 5});
    return {{kit::common_type(node, kit::Types::floats),
             {node.shape(1)[0], node.shape(0)[1], pooled[0], pooled[1]}}};
  }

  static void pool(const Call& call, std::span<const double> plane,
                   std::span<const double, 4> corners, kit::Reals& bins) {
    for (std::int64_t row = 0; row < call.output().extents[2]; ++row) {
      const auto [top, bottom] = bounds(call, 2, row, corners[1], corners[3]);
      for (std::int64_t column = 0; column < call.output().extents[3]; ++column) {
        const auto [left, right] = bounds(call, 3, column, corners[0], corners[2]);
        double most = top < bottom && left < right ? -HUGE_VAL : 0;
        for (std::int64_t y = top; y < bottom; ++y) {
          for (std::int64_t x = left; x < right; ++x) {
            most = kit::larger(most, plane[(y * call.input(0).extents[3]) + x]);
          }
        }
        bins.push_back(most);
      }
    }
  }

 private:
  /// In float32, as other runtimes do it: its rounding decides where bins end.
  static std::array<std::int64_t, 2> bounds(const Call& call, std::size_t axis, std::int64_t bin,
                                            double from, double to) {
    const double scale = call.attributes.real("spatial_scale");
    const float start = std::round(static_cast<float>(from * scale));
    const float length = std::max(std::round(static_cast<float>(to * scale)) - start + 1, 1.0F);
    const float size = length / static_cast<float>(call.output().extents[axis]);
    const auto clipped = [&](float at) {
      return std::clamp<std::int64_t>(convert<std::int64_t>(start + at), 0,
                                      call.input(0).extents[axis]);
    };
    return {clipped(std::floor(static_cast<float>(bin) * size)),
            clipped(std::ceil(static_cast<float>(bin + 1) * size))};
  }
};

/// `grid` is [batch, spatial..., coordinates], each coordinate in [-1, 1] and the last axis first.
struct GridSample : kit::Builtin {
  static constexpr std::string_view name = "GridSample";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::fixed};
  static constexpr std::array operands{operand("X"), operand("grid")};
  static constexpr std::array attributes{attribute("align_corners", 0), attribute("mode", "linear"),
                                         attribute("padding_mode", "zeros")};
  static constexpr OpClass op_class = OpClass::gather;

  static TensorTypes infer(const Signature& node) {
    (void)Sampler(node.attributes);
    kit::require_type(node, 1, kit::Types::floats);
    kit::require_rank(node, 0, 3, any_number);
    const fusile::Shape& x = node.shape(0);
    fusile::Shape shape = kit::unknown_shape(x.size());
    shape.front() = x[0];
    shape.back() = std::ssize(x) - 2;
    kit::require_shape(node, 1, shape);
    shape = {x[0], x[1]};
    shape.insert(shape.end(), node.shape(1).begin() + 1, node.shape(1).end() - 1);
    return {{node.dtype(0), shape}};
  }

  static kit::MaybeMap index_map(const Signature& /*node*/, kit::Results results) {
    IndexMap map{std::vector(2, kit::same_axes(results[0].rank()))};
    std::fill(map.inputs[0].begin() + 2, map.inputs[0].end(), AxisAccess::whole());
    map.inputs[1].erase(map.inputs[1].begin() + 1);
    map.inputs[1].push_back(AxisAccess::whole());
    return map;
  }

  static double work(const Signature& /*node*/, kit::Results results) {
    const double taps = std::pow(4, results[0].rank() - 2);
    return (taps + kit::step_work) * kit::size_for_work(results[0].shape);
  }

  static void evaluate(const Call& call) {
    const Sampler sampler(call.attributes);
    const InputTile& x = call.input(0);
    const kit::Axes channels_last = kit::axes_last(x.rank(), {1});
    const kit::Reals pixels = read<double>(kit::permuted(x, channels_last));
    const kit::Reals grid = read<double>(call.input(1));
    const std::int64_t channels = x.extents[1];
    const std::int64_t points = kit::count_between(call.output().extents, 2);
    const std::size_t rank = x.rank() - 2;
    kit::Reals y(call.output().size());
    for (std::int64_t point = 0; point * channels < std::ssize(y); ++point) {
      Taps taps{{point / points, 1}};
      for (std::size_t axis = 0; axis < rank; ++axis) {
        taps = sampler.refined(taps, grid[((point + 1) * rank) - 1 - axis], x.extents[axis + 2]);
      }
      for (const auto [at, weight] : taps) {
        for (std::int64_t c = 0; c < channels; ++c)
          y[(point * channels) + c] += weight * pixels[(at * channels) + c];
      }
    }
    write(kit::permuted(call.output(), channels_last), y);
  }

  /// It has room for those of an image.
  using Taps = SmallVector<kit::Resampling::Tap, 16>;

  class Sampler {
   public:
    explicit Sampler(const Attributes& given)
        : radius_(static_cast<int>(kit::choice(given, "mode", {"nearest", "linear", "cubic"}))),
          padding_(static_cast<Padding>(
              kit::choice(given, "padding_mode", {"zeros", "border", "reflection"}))),
          margin_(given.integer("align_corners") != 0 ? 0 : 0.5) {}

    /// Splits each of `outer`, a flat position over the earlier axes, along one more axis.
    [[nodiscard]] Taps refined(const Taps& outer, double coordinate, std::int64_t extent) const {
      const auto last = static_cast<double>(extent - 1);
      double x = static_cast<float>(((coordinate + 1) / 2 * (last + (2 * margin_))) - margin_);
      if (radius_ < 2) x = padded(x, last);
      Taps taps;
      for (int i = std::min(1 - radius_, 0); i <= radius_; ++i) {
        const double at = (radius_ == 0 ? std::nearbyint(x) : std::floor(x)) + i;
        const double weight = radius_ == 0   ? 1
                              : radius_ == 1 ? 1 - std::abs(at - x)
                                             : kit::cubic_weight(at - x, -0.75);
        const double source = padded(at, last);
        if (!kit::lies_within(source, 0, extent - 1)) continue;
        for (const auto& tap : outer) {
          taps.push_back(
              {(tap.at * extent) + static_cast<std::int64_t>(source), tap.weight * weight});
        }
      }
      return taps;
    }

   private:
    enum class Padding : std::uint8_t { zeros, border, reflection };

    [[nodiscard]] double padded(double x, double last) const {
      if (padding_ == Padding::zeros) return x;
      const double span = last + (2 * margin_);
      if (padding_ == Padding::reflection && span > 0) {
        x = span - std::abs(std::fmod(std::abs(x + margin_), 2 * span) - span) - margin_;
      }
      return std::min(std::max(x, 0.0), last);
    }

    int radius_;
    Padding padding_;
    double margin_;  ///< How far -1 and 1 lie outside the first and last pixels' centres.
  };
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using SamplingOps = OpList<op::RoiAlign, op::MaxRoiPool, op::GridSample>;
}  // namespace fusile::detail::kit
