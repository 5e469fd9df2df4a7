#pragma once

#include <set>

#include "fusile/ops/builtin.hpp"
#include "support/targets.hpp"

namespace fusile::test {

/// A target, and what it views.
class RandomChip {
 public:
  explicit RandomChip(Random& random) : random_(&random) {
    target_.cores = static_cast<int>(random.integer(1, 5));
    target_.ub_size = size();
    target_.l2_size = random.chance(0.7) ? random.integer(2, 5) << random.integer(9, 14) : 0;
    for (Bytes* other : {&target_.l1_size, &target_.l0c_size, &target_.weight_buffer_size})
      *other = random.chance(0.4) ? size() : 0;
    target_.ub = memory(target_.ub_size);
    target_.l1 = memory(target_.l1_size);
    target_.l0c = memory(target_.l0c_size);
    target_.weight_buffer = memory(target_.weight_buffer_size);
    target_.matrix_block = {random.integer(1, 4), random.integer(1, 4), random.integer(1, 4)};
    target_.double_buffering = random.chance(0.7);
    target_.atomic_add = random.chance(0.5);
    target_.scalar_cpu = random.chance(0.3);
    if (random.chance(0.5)) draw_transfers();
    if (random.chance(0.7)) target_.dma.rank = static_cast<int>(random.integer(1, 4));
    if (random.chance(0.4)) target_.dma.max_stride = 4 << random.integer(1, 8);
    if (random.chance(0.4)) target_.dma.min_stride = random.integer(0, 8);
    target_.dma.descriptor_cycles = random.chance(0.5) ? 10 : 0;
    if (random.chance(0.2))
      target_.accumulator_dtypes = {random.chance(0.5) ? DType::float64 : DType::int32};
    if (random.chance(0.2)) {
      target_.accepts_scope = [](const Graph& /*graph*/, std::span<const NodeId> members) {
        return members.size() % 3 != 0;
      };
    }
    target_.layouts = {layout("NCHW", "cw"), layout("OIHW", "oi"), layout("RC", "rc"),
                       layout("RC", "rc")};
    const double missing = random.chance(0.6) ? random.real(0, 0.4) : 0;
    for (const OpInfo* op : builtin_ops().all()) {
      if (!random.chance(missing)) operators_.push_back({op->key.name});
      if (random.chance(missing / 4)) library_.push_back({op->key.name});
    }
    target_.operators = operators_;
    target_.library = library_;
    target_.flat_l2 = target_.cores % 2 == 1;
    target_.buffer_copies = random.chance(0.7) ? 2 : static_cast<int>(random.integer(3, 4));
    target_.team_cores = static_cast<int>(random.integer(1, 4));
    if (target_.l2_size > 0 && target_.matrix_block.m == 1) {
      outer_[0] = {.size = 2 * target_.l2_size, .flat = target_.matrix_block.n % 2 == 1};
      target_.outer_levels = outer_;
    }
    target_.layouts.depthwise_filters = layout("OIHW", "o");
    target_.streaming = target_.l1_size > 0 && target_.l0c_size > 0 && random.chance(0.7);
    if (random.chance(0.3)) target_.dma.atom = 4 << random.integer(0, 3);
    if (random.chance(0.3)) target_.max_tile_extent = random.integer(3, 12);
    target_.padded_products = random.chance(0.3);
    for (std::span<const SupportedOperator> rest = operators_;
         random.chance(0.4) && engines_.size() < max_engines;) {
      engines_.push_back({"engine", random.real(1, 32), rest.first(rest.size() / 2)});
      rest = rest.subspan(rest.size() / 2);
    }
    target_.engines = engines_;
  }

  [[nodiscard]] const Target& target() const { return target_; }

 private:
  Bytes size() { return random_->integer(3, 8) << random_->integer(7, 11); }

  MemoryTraits memory(Bytes capacity) {
    if (capacity == 0 || random_->chance(0.5)) return {};
    return {.banks = static_cast<int>(random_->integer(1, 8)),
            .reserved = random_->integer(0, capacity / 4),
            .alignment = 8 << random_->integer(0, 3)};
  }

  void draw_transfers() {
    constexpr std::array places{Memory::ub, Memory::l1, Memory::l0c, Memory::weight_buffer,
                                Memory::global};
    do {
      target_.transfers = {};
      for (const Memory from : places) {
        for (const Memory to : places) {
          if (random_->chance(0.5)) target_.transfers.add(from, to);
        }
      }
    } while (!detail::is_connected(target_));
  }

  std::string_view layout(std::string capitals, std::string blockable) {
    if (random_->chance(0.4)) return {};
    for (std::string* letters : {&capitals, &blockable}) {
      for (std::int64_t index = std::ssize(*letters) - 1; index > 0; --index)
        std::swap((*letters)[index], (*letters)[random_->integer(0, index)]);
    }
    for (const char letter : blockable) {
      if (random_->chance(0.5)) capitals += detail::join_text(random_->integer(2, 4), letter);
    }
    return *names_.insert(capitals).first;
  }

  Random* random_;
  Target target_{.name = "random"};
  std::array<Level, 1> outer_;
  std::set<std::string> names_;
  std::vector<SupportedOperator> operators_;
  std::vector<SupportedOperator> library_;
  std::vector<VectorEngine> engines_;
};

}  // namespace fusile::test
