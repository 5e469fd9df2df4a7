#include "fusile/ops/fourier.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "fusile/ops/detail/views.hpp"

namespace fusile::op {
namespace {

using Signal = std::vector<std::complex<double>>;

/// Without the care that `std::complex` takes over infinities, which costs a branch.
[[gnu::always_inline]] inline std::complex<double> rotated(std::complex<double> a,
                                                           std::complex<double> b) {
  return {(a.real() * b.real()) - (a.imag() * b.imag()),
          (a.real() * b.imag()) + (a.imag() * b.real())};
}

/// Transforms signals of one length in O(n log n), one small factor at a time. A length with a
/// large prime factor becomes a convolution with a chirp, by Bluestein's method.
class FourierPlan {
 public:
  explicit FourierPlan(std::size_t length)
      : size_(is_smooth(length) ? length : std::bit_ceil(2 * length)), next_(size_) {
    const auto turn = [](std::size_t part, std::size_t whole) {
      return std::polar(1.0, -2 * std::numbers::pi * double(part) / double(whole));
    };
    for (std::size_t k = 0; k < size_; ++k)
      roots_.push_back(2 * k <= size_ ? turn(k, size_) : std::conj(roots_[size_ - k]));
    if (size_ == length) return;
    filter_.resize(size_);
    for (std::size_t k = 0; k < length; ++k) {
      chirp_.push_back(turn(k * k % (2 * length), 2 * length));
      filter_[k] = filter_[(size_ - k) % size_] = std::conj(chirp_[k]);
    }
    butterflies(filter_);
  }

  void transform(Signal& x) {
    if (chirp_.empty()) return butterflies(x);
    for (std::size_t k = 0; k < x.size(); ++k) x[k] *= chirp_[k];
    x.resize(size_);
    butterflies(x);
    for (std::size_t k = 0; k < size_; ++k) x[k] = std::conj(x[k] * filter_[k]);
    butterflies(x);
    x.resize(chirp_.size());
    for (std::size_t k = 0; k < x.size(); ++k) x[k] = std::conj(x[k]) * chirp_[k] / double(size_);
  }

 private:
  static constexpr std::array<std::size_t, 6> radices{2, 3, 5, 7, 11, 13};

  static bool is_smooth(std::size_t length) {
    for (const std::size_t radix : radices) {
      while (length % radix == 0) length /= radix;
    }
    return length == 1;
  }

  /// Stockham's order, which needs no reversal of digits.
  void butterflies(Signal& x) {
    std::size_t span = 1;
    for (const std::size_t radix : radices) {
      for (; size_ / span % radix == 0; span *= radix) {
        take_factor(x.data(), next_.data(), radix, span);
        x.swap(next_);
      }
    }
  }

  void take_factor(const std::complex<double>* x, std::complex<double>* next, std::size_t radix,
                   std::size_t span) const {
    const std::size_t part = size_ / radix;
    const std::complex<double>* roots = roots_.data();
    for (std::size_t start = 0; start < part; start += span) {
      for (std::size_t k = start; k < start + span; ++k) {
        std::complex<double>* out = next + (start * (radix - 1)) + k;
        if (radix == 2) {
          out[0] = x[k] + x[k + part];
          out[span] = rotated(x[k] - x[k + part], roots[start]);
          continue;
        }
        for (std::size_t digit = 0; digit < radix; ++digit) {
          std::complex<double> sum = x[k];
          for (std::size_t term = part, angle = 0; term < size_; term += part) {
            angle += digit * part;
            if (angle >= size_) angle -= size_;
            sum += rotated(x[k + term], roots[angle]);
          }
          out[digit * span] = rotated(sum, roots[digit * start]);
        }
      }
    }
  }

  std::size_t size_;
  Signal next_;
  Signal roots_;
  Signal chirp_;
  Signal filter_;
};

std::optional<std::size_t> transformed_axis(const Signature& node) {
  const auto given = kit::known_integers(node, 2);
  if (!given) return std::nullopt;
  const std::size_t rank = node.type(0).rank();
  const std::size_t axis = kit::resolve_axis(given->empty() ? -2 : given->front(), rank);
  kit::require(axis + 1 < rank, {"the last axis holds the parts of numbers, and is no signal"});
  return axis;
}

bool gives_reals(const Attributes& given) {
  return given.integer("inverse") != 0 && given.integer("onesided") != 0;
}

Dim transformed_length(const Signature& node, std::size_t axis) {
  if (node.has(1)) return node.dims(1) ? node.dims(1)->front() : Dim::unknown();
  const Dim& extent = node.shape(0)[axis];
  return gives_reals(node.attributes) ? (extent - 1) * 2 : extent;
}

}  // namespace

TensorTypes DFT::infer(const Signature& node) {
  kit::require_type(node, 0, kit::Types::floats);
  kit::require_rank(node, 0, 2, any_number);
  for (const std::size_t index : {1, 2}) {
    kit::require_type(node, index, kit::Types::indices);
    kit::require_one_element(node, index);
  }
  fusile::Shape shape = node.shape(0);
  const bool real = gives_reals(node.attributes);
  const bool halved = node.attributes.integer("onesided") != 0 && !real;
  kit::require(
      (!real && kit::may_equal(shape.back(), 1)) || (!halved && kit::may_equal(shape.back(), 2)),
      {"the last axis of ", shape, " does not suit this transform"});
  if (const auto axis = transformed_axis(node)) {
    const Dim length = transformed_length(node, *axis);
    kit::require(!length.is_static() || (length.value() > 0 && length.value() <= INT32_MAX),
                 {"a transform cannot have length ", length});
    shape[*axis] = halved ? floor_div(length, 2) + 1 : length;
  } else {
    shape = kit::unknown_shape(shape.size());
  }
  shape.back() = real ? 1 : 2;
  return {{node.dtype(0), shape}};
}

kit::MaybeMap DFT::index_map(const Signature& node, kit::Results results) {
  const auto axis = transformed_axis(node);
  if (!axis) return std::nullopt;
  IndexMap map = kit::whole_operands(node);
  map.inputs[0] = kit::same_axes(results[0].rank());
  for (const std::size_t whole : {*axis, results[0].rank() - 1}) {
    map.inputs[0][whole] = AxisAccess::whole();
    map.undivided_axes.push_back(static_cast<int>(whole));
  }
  return map;
}

double DFT::work(const Signature& /*node*/, kit::Results results) {
  return kit::size_for_work(results[0].shape) * kit::step_work;
}

void DFT::evaluate(const Call& call) {
  const InputTile& x = call.input(0);
  const OutputTile& y = call.output();
  if (y.size() == 0) return;
  const kit::CallFacts facts(call);
  const std::size_t axis = transformed_axis(facts.signature()).value_or(0);
  const std::int64_t length = transformed_length(facts.signature(), axis).value();
  const bool real = gives_reals(call.attributes);
  // The inverse is the transform between two conjugations.
  const double sign = call.attributes.integer("inverse") != 0 ? -1 : 1;
  const double factor = sign < 0 ? 1 / static_cast<double>(length) : 1;
  FourierPlan plan(length);
  const kit::Axes order = kit::axes_last(x.rank(), {axis, x.rank() - 1});
  const std::int64_t parts = x.extents.back();
  const std::int64_t taken = std::min(x.extents[axis], real ? (length / 2) + 1 : length);
  const kit::Reals signals = read<double>(kit::permuted(x, order));
  kit::Reals spectra(y.size());
  Signal signal;
  const double* given = signals.data();
  for (auto made = spectra.begin(); made != spectra.end(); given += x.extents[axis] * parts) {
    signal.assign(length, 0);
    for (std::int64_t k = 0; k < taken; ++k) {
      signal[k] = {given[k * parts], parts == 2 ? sign * given[(k * 2) + 1] : 0};
      if (real && k > 0) signal[length - k] = std::conj(signal[k]);
    }
    plan.transform(signal);
    for (const std::complex<double>& value : std::span(signal).first(y.extents[axis])) {
      *made++ = value.real() * factor;
      if (!real) *made++ = value.imag() * factor * sign;
    }
  }
  write(kit::permuted(y, order), spectra);
}

}  // namespace fusile::op
