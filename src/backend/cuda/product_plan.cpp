#include "product_plan.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <range/v3/algorithm/all_of.hpp>
#include <range/v3/algorithm/equal.hpp>
#include <range/v3/algorithm/min_element.hpp>

#include "code.hpp"

namespace fusile::cuda::detail {
namespace {

using Unit = ProductPlan::Unit;

struct TileShape {
  Unit unit;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t warps_down;
  std::int64_t warps_across = 1;
};

constexpr auto tile_shapes = std::to_array<TileShape>({
    {Unit::plain, 16, 32, 2},   {Unit::plain, 32, 64, 4},    {Unit::plain, 64, 64, 4},
    {Unit::plain, 128, 32, 4},  {Unit::plain, 128, 64, 8},   {Unit::plain, 128, 128, 8},
    {Unit::mma, 16, 32, 1},     {Unit::mma, 32, 32, 2},      {Unit::mma, 32, 64, 2, 2},
    {Unit::mma, 64, 32, 4},     {Unit::mma, 64, 64, 4, 2},   {Unit::mma, 128, 32, 4},
    {Unit::mma, 128, 64, 4, 2}, {Unit::mma, 128, 128, 4, 2}, {Unit::wgmma, 64, 32, 1},
    {Unit::wgmma, 64, 64, 1},   {Unit::wgmma, 64, 96, 1},    {Unit::wgmma, 64, 128, 1},
    {Unit::wgmma, 128, 32, 2},  {Unit::wgmma, 128, 64, 2},   {Unit::wgmma, 128, 96, 2},
    {Unit::wgmma, 128, 128, 2}, {Unit::wgmma, 128, 192, 2},  {Unit::wgmma, 128, 256, 2},
    {Unit::wgmma, 256, 64, 2},  {Unit::wgmma, 256, 128, 2},
});

// Microseconds for each of `terms_of`, which tools/fit_gpu_costs.py fitted to timings on an H100.
using Terms = std::array<double, 12>;
constexpr Terms mma_costs{0.8583, 0.0317, 0.1636, 0.1310, 0.2615, 0.0000,
                          0.0000, 0.1765, 0.4159, 0.4071, 0.0779, 0.1152};
constexpr Terms wgmma_costs{1.0186, 0.1177, 0.0131, 0.0829, 0.1061, 0.0000,
                            0.0178, 0.1973, 0.4917, 0.2200, 0.1113, 0.1651};
// These were not measured. They count 128 multiply-adds a cycle, and a step's wait for its loads.
constexpr Terms plain_costs{1, 0.07, 0.28, 0.3, 0, 0, 0, 0.2};
// Nor was this: 64 elements of a left factor, at some 12 instructions each.
constexpr double computed_row_cost = 0.004;

/// What the system keeps of a multiprocessor's shared memory for each block, and the signals.
constexpr Bytes block_overhead = 1280;

Bytes multiprocessor_memory(const Target& target) {
  return std::min<Bytes>(target.ub_size, 227 << 10) + 1024;
}

std::int64_t tile_count(const ProductShape& shape, const ProductPlan& plan) {
  return shape.batches * ceil_div(shape.rows, plan.rows) * ceil_div(shape.columns, plan.columns);
}

Terms terms_of(const ProductShape& shape, const ProductPlan& plan, const Target& target) {
  const auto number = [](std::int64_t count) { return static_cast<double>(count); };
  const std::int64_t turns = ceil_div(tile_count(shape, plan) * plan.split, target.cores);
  const Bytes used = std::min(plan.stages, plan.steps * turns) * (plan.rows + plan.columns) * 128;
  const std::int64_t resident =
      std::clamp<std::int64_t>(std::min(multiprocessor_memory(target) / (used + block_overhead),
                                        ceil_div(plan.blocks, target.cores)),
                               1, 4);
  const double rounds = number(turns);
  const double waves = number(ceil_div(turns, resident));
  const double steps = number(plan.steps);
  const double edge = number(plan.rows + plan.columns) / 128;
  const double area = number(plan.rows * plan.columns) / 4096;
  const double splits = plan.split > 1 ? 1 : 0;
  return {1,
          rounds * steps * edge,
          rounds * steps * area,
          waves * steps,
          waves * steps / number(plan.stages),
          waves,
          waves * area,
          rounds * area,
          splits,
          splits * area,
          splits * rounds * number(plan.split),
          number(shape.batches * shape.rows * (shape.depth + shape.columns)) / 1e6};
}

bool complete_plain(ProductPlan& plan, const ProductShape& shape) {
  const Bytes size = size_of(accumulator_dtype(shape.dtype));
  plan.threads = 32 * plan.warps_down;
  plan.steps = ceil_div(element_count(shape.taps) * shape.depth, 16);
  plan.shared = 32 * (plan.rows + plan.columns + 4) * size;
  return plan.split == 1 && plan.resident == 1 && plan.rows * plan.columns * size <= 64 << 10;
}

/// Gives the registers that a thread needs, and lets it read early what it has room for.
std::int64_t registers_needed(ProductPlan& plan, const ProductShape& shape, std::int64_t limit) {
  const bool groups = plan.unit == Unit::wgmma;
  const std::int64_t sums =
      plan.rows * plan.columns / (plan.warps_down * plan.warps_across * (groups ? 128 : 32));
  const std::int64_t cells = sums * shape.cell_bytes / 4;
  const std::int64_t columns = plan.columns / plan.warps_across / 8;
  const std::int64_t needed = groups ? sums + 32 : (sums * 3 / 2) + 56;
  if (groups && sums > 64) limit = 232;
  plan.early_cells = needed + cells <= limit;
  plan.early_columns = plan.early_cells && needed + cells + columns + 8 <= limit;
  if (groups && sums > 64) return 168;
  // Otherwise two of every 32 columns' cells are held at once.
  return needed + (plan.early_cells ? 0 : std::min(cells, cells * 8 / columns));
}

bool complete_for_tensor_cores(ProductPlan& plan, const ProductShape& shape, const Target& target) {
  const std::int64_t tiles = tile_count(shape, plan);
  const std::int64_t slots = target.cores * plan.resident;
  const std::int64_t area = plan.rows * plan.columns;
  if (plan.unit == Unit::wgmma) plan.tap_pitch = round_up(shape.depth, 64);
  const std::int64_t all_steps = ceil_div(element_count(shape.taps) * plan.tap_pitch, 64);
  plan.steps = all_steps / plan.split;
  if (all_steps % plan.split != 0 || plan.resident > 2 * ceil_div(plan.blocks, target.cores) ||
      (plan.split > 1 && (plan.blocks > slots || area > 8192 || plan.steps < 2)))
    return false;
  const Bytes stage = (plan.rows + plan.columns) * 128;
  const Bytes partial = plan.split > 1 ? round_up(area / 256, plan.split) * 1024 : 0;
  const std::int64_t copies = std::min<std::int64_t>(
      8, ((multiprocessor_memory(target) / plan.resident) - block_overhead - partial) / stage);
  if (copies < std::min<std::int64_t>(3, plan.steps + 1)) return false;
  if (plan.unit == Unit::mma) {
    plan.threads = 32 * plan.warps_down * plan.warps_across;
    plan.stages = plan.steps <= copies ? plan.steps + 1 : copies;
    plan.shared = (std::min(plan.stages, plan.steps) * stage) + partial;
  } else {
    plan.threads = (128 * plan.warps_down) + (area / (128 * plan.warps_down) > 64 ? 128 : 32);
    plan.blocks = std::min(plan.blocks, slots);
    plan.stages = std::min(
        copies, std::max<std::int64_t>(2, plan.steps * ceil_div(tiles * plan.split, plan.blocks)));
    plan.shared = (plan.stages * stage) + 256 + partial;
  }
  const std::int64_t limit =
      std::min<std::int64_t>(255, 64 / ceil_div(plan.threads / 32 * plan.resident, 4) * 8);
  return registers_needed(plan, shape, limit) <= limit;
}

bool has_unit(const ProductShape& shape, const Target& target, Unit unit) {
  if (unit == Unit::wgmma) return shape.has_tensor_cores() && shape.mapped && target.team_cores > 1;
  return shape.has_tensor_cores() == (unit == Unit::mma);
}

std::vector<ProductPlan> product_plans(const ProductShape& shape, const Target& target) {
  std::vector<ProductPlan> plans;
  for (const TileShape& tile : tile_shapes) {
    const bool too_wide = tile.columns >= shape.columns + 32 && tile.columns >= 2 * shape.columns;
    if (too_wide || !has_unit(shape, target, tile.unit)) continue;
    for (const std::int64_t split : {1, 2, 3, 4, 6, 8}) {
      for (const std::int64_t resident : {4, 2, 1}) {
        ProductPlan plan{tile.unit, tile.rows,       tile.columns,      split,
                         resident,  tile.warps_down, tile.warps_across, shape.depth};
        plan.blocks = tile_count(shape, plan) * split;
        const bool runs = tile.unit == Unit::plain ? complete_plain(plan, shape)
                                                   : complete_for_tensor_cores(plan, shape, target);
        if (!runs || split > target.team_cores) continue;
        const Terms& costs = tile.unit == Unit::plain ? plain_costs
                             : tile.unit == Unit::mma ? mma_costs
                                                      : wgmma_costs;
        const Terms terms = terms_of(shape, plan, target);
        plan.microseconds = std::inner_product(terms.begin(), terms.end(), costs.begin(), 0.0);
        if (shape.computed) {
          const std::int64_t rows = ceil_div(plan.blocks, target.cores) * plan.steps * plan.rows;
          plan.microseconds += computed_row_cost * static_cast<double>(rows);
        }
        plans.push_back(plan);
      }
    }
  }
  return plans;
}

bool tiles_its_result(const Attributes& given) {
  const auto all_are = [&](std::string_view name, std::int64_t value) {
    return ranges::all_of(given.integers(name), [&](std::int64_t one) { return one == value; });
  };
  return given.integer("group") == 1 &&
         given.integers("kernel_shape") == given.integers("strides") && all_are("dilations", 1) &&
         all_are("pads", 0) && all_are("output_padding", 0);
}

}  // namespace

ProductShape::ProductShape(const OpInfo& op, const Attributes& attributes, DType factors,
                           const Extents& left, const Extents& right, const Extents& result)
    : dtype(factors) {
  if (op.properties.spatial) {
    batches = attributes.integer("group");
    columns = result[1] / batches;
    depth = left[1] / batches;
    taps = attributes.integers("kernel_shape");
    form = !op.properties.transposed_filters ? Form::convolution
           : tiles_its_result(attributes)    ? Form::scattered
                                             : Form::transposed;
    if (form == Form::scattered) batches = element_count(std::exchange(taps, {}));
  } else {
    has_columns = right.size() > 1;
    columns = has_columns ? result.back() : 1;
    const bool turned = attributes.contains("transA") && attributes.integer("transA") != 0;
    depth = turned ? left.front() : left.back();
    // A vector on the left leaves the result with no axis of rows.
    const std::size_t inner = left.size() > 1 ? 2 : 1;
    for (std::size_t axis = 0; axis + 2 < right.size(); ++axis) {
      if (right[axis] == 1) continue;
      batch_axes.push_back(result.size() - inner - (right.size() - 2) + axis);
      batches *= right[axis];
    }
  }
  rows = element_count(result) / (batches * columns);
}

bool ProductShape::is_worth_tiling() const {
  return has_columns && (columns >= 8 || (batches == 1 && rows >= 64)) &&
         (rows > 4 || (has_tensor_cores() && batches == 1));
}

TilingData ProductPlan::data() const {
  TilingData numbers;
  numbers.append(static_cast<std::int64_t>(unit)).append(rows).append(columns);
  return numbers.append(split).append(resident);
}

ProductPlan plan_product(const ProductShape& shape, const Target& target, const TilingData& data) {
  const std::vector<ProductPlan> plans = product_plans(shape, target);
  if (plans.empty()) {
    fail(ErrorKind::does_not_fit, "no tiles of a product fit in ", target.ub_size,
         " bytes of shared memory");
  }
  for (const ProductPlan& plan : plans) {
    if (!data.bytes().empty() && ranges::equal(plan.data().bytes(), data.bytes())) return plan;
  }
  return *ranges::min_element(plans, {}, &ProductPlan::microseconds);
}

}  // namespace fusile::cuda::detail
