#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "atoms.hpp"
#include "fusile/fusion/conversions.hpp"
#include "fusile/fusion/schedule.hpp"
#include "fusile/fusion/views.hpp"
#include "fusile/legalize/legalize.hpp"

namespace fusile::detail {
namespace {

/// Homes are asked for backwards, from outputs and concatenations to the kernels that can write
/// there directly. Then everything else gets one going forwards. A kernel that a value's home does
/// not suit gets a converted copy, which all such kernels share.
class StorageAssigner {
 public:
  StorageAssigner(const Graph& graph, std::span<const Layout> layouts, KernelMaker& maker,
                  std::vector<std::vector<std::size_t>>& dependencies)
      : graph_(graph),
        layouts_(layouts),
        maker_(maker),
        dependencies_(dependencies),

        conversions_(graph.value_limit()),
        writers_(graph.value_limit()) {}

  Schedule assign(std::vector<Group> groups) {
    const std::vector<NodeId> order = graph_.sorted_nodes();
    liked_ = liked_layouts(graph_, groups);
    schedule_.kernels.reserve(groups.size());
    place_ports();
    for (auto node = order.rbegin(); node != order.rend(); ++node) {
      if (is_virtual(graph_, *node)) ask_backwards(*node);
    }
    // Kernels are numbered by their last member, which keeps them near the graph's own order.
    std::vector<Group*> ending_at(graph_.node_limit());
    std::vector<bool> in_kernel(graph_.node_limit());
    for (Group& group : groups) {
      ending_at[index_of(group.members.back())] = &group;
      for (const NodeId member : group.members) in_kernel[index_of(member)] = true;
      for (const auto& transfer : group.body->transfers) {
        if (!transfer.written) continue;
        const Buffer& buffer = group.body->buffers[transfer.buffer];
        const ValueId value = transfer.value(graph_, group.members);
        if (!home(value)) home(value) = fresh(value, buffer.memory != Memory::global);
        if (!serves(*home(value), buffer)) add_conversion(value, buffer);
      }
    }
    for (const NodeId node : order) {
      if (Group* group = ending_at[index_of(node)]) {
        add_kernel(std::move(*group));
      } else if (!in_kernel[index_of(node)] && is_virtual(graph_, node)) {
        resolve(node);
      }
    }
    for (std::size_t index = 0; index < graph_.output_count(); ++index) {
      const ValueId value = graph_.output(index);
      copy(value, view(value), output_views_[index], graph_.producer(value), ValueId::none);
    }
    link_kernels();
    return std::move(schedule_);
  }

 private:
  /// Where a value lies, and under which name its writers are kept.
  struct Place {
    Argument view;
    ValueId id;
  };

  std::optional<Argument>& home(ValueId value) { return homes_[value]; }
  [[nodiscard]] Aliasing aliasing(NodeId node) const { return graph_.op(node).properties.aliasing; }
  [[nodiscard]] bool reshapes(NodeId node) const {
    return graph_.op(node).op_class == OpClass::view;
  }
  [[nodiscard]] std::size_t axis_of(NodeId node) const {
    return graph_.attributes(node).integer("axis");
  }

  [[nodiscard]] bool serves(const Argument& place, const Buffer& buffer) const {
    return suits(place, buffer) &&
           (buffer.memory == Memory::global || lies_in_atoms(place, maker_.target().dma.atom));
  }

  Argument allocate(ValueId value, const Layout& layout, Storage storage = {},
                    const AxisBlocks& blocks = {}) {
    const DType dtype = graph_.type(value).dtype;
    const Extents extents = extents_of(graph_, value);
    storage.size = padded_count(extents, blocks) * size_of(dtype);
    const Address address{storage.region, storage.index, 0};
    schedule_.storages.push_back(std::move(storage));
    return {.tensor = schedule_.storages.size() - 1,
            .address = address,
            .dtype = dtype,
            .box = box_of(extents),
            .strides = strides_of(extents, layout, blocks),
            .blocks = blocks};
  }

  Argument allocate_dense(ValueId value, Storage storage = {}) {
    return allocate(value, row_major(graph_.type(value).rank()), std::move(storage));
  }

  const Argument& view(ValueId value) {
    if (!home(value))
      home(value) = allocate_dense(value, {MemoryRegion::weight, 0, 0, *graph_.constant(value)});
    return *home(value);
  }

  /// A further place for the value, that suits `buffer`. A constant is there from the start.
  Place add_conversion(ValueId value, const Buffer& buffer) {
    const Constant* constant = graph_.constant(value);
    const Argument place = buffer.layout.empty()
                               ? allocate(value, layouts_[index_of(value)])
                               : allocate(value, buffer.layout,
                                          constant != nullptr ? Storage{MemoryRegion::weight, 0, 0,
                                                                        laid_out(*constant, buffer)}
                                                              : Storage(),
                                          buffer.blocks);
    writers_.emplace_back();
    return conversions_[index_of(value)].emplace_back(
        Place{place, static_cast<ValueId>(writers_.size() - 1)});
  }

  Place place_for(ValueId value, const Buffer& buffer) {
    if (serves(view(value), buffer)) return {view(value), value};
    for (const Place& known : conversions_[index_of(value)]) {
      if (serves(known.view, buffer)) return known;
    }
    const Place converted = add_conversion(value, buffer);
    if (graph_.constant(value) != nullptr) return converted;
    const std::size_t first = schedule_.kernels.size();
    copy(value, view(value), converted.view, graph_.producer(value), converted.id);
    for (ScheduledKernel& kernel : std::span(schedule_.kernels).subspan(first))
      kernel.lays_out_port = graph_.is_input(value);
    return converted;
  }

  void ask(ValueId value, const Argument& place) {
    const NodeId producer = graph_.producer(value);
    if (producer == NodeId::none || home(value)) return;
    const Aliasing how = aliasing(producer);
    if (is_virtual(graph_, producer) && !reshapes(producer) && how != Aliasing::permutes &&
        how != Aliasing::joins)
      return;
    // Blocks survive no view but a concatenation of whole ones.
    if (!place.blocks.empty() && is_virtual(graph_, producer) &&
        (how != Aliasing::joins || !joins_whole_blocks(graph_, producer, place.blocks)))
      return;
    home(value) = place;
  }

  void place_ports() {
    const auto port = [](std::string_view name, const Argument& place) {
      return Port{std::string(name), place.dtype, place.box.extents, place.address, place.tensor};
    };
    for (const ValueId input : graph_.inputs()) {
      home(input) = allocate_dense(input, {MemoryRegion::input, schedule_.inputs.size()});
      schedule_.inputs.push_back(port(graph_.name(input), *home(input)));
    }
    for (std::size_t index = 0; index < graph_.output_count(); ++index) {
      const Argument& place = output_views_.emplace_back(
          allocate_dense(graph_.output(index), {MemoryRegion::output, index}));
      schedule_.outputs.push_back(port(graph_.output_name(index), place));
      ask(graph_.output(index), place);
    }
  }

  /// A new storage: in a layout that a kernel demands, or else in the preferred one, unless another
  /// spares the readers a copy.
  Argument fresh(ValueId value, bool may_block = true) {
    if (const Buffer* liked = liked_[index_of(value)];
        liked != nullptr && (may_block || liked->blocks.empty()))
      return allocate(value, liked->layout, {}, liked->blocks);
    Argument best = allocate(value, layouts_[index_of(value)]);
    int fewest = copies_caused(graph_, value, best);
    if (fewest == 0) return best;
    std::vector<Layout> candidates{row_major(best.strides.size())};
    for (const Use use : graph_.uses(value)) {
      if (use.is_graph_output() || !is_virtual(graph_, use.node) ||
          aliasing(use.node) != Aliasing::permutes)
        continue;
      const Extents& permutation = graph_.attributes(use.node).integers("perm");
      const Layout layout(permutation.begin(), permutation.end());
      if (std::find(candidates.begin(), candidates.end(), layout) == candidates.end())
        candidates.push_back(layout);
    }
    for (const Layout& layout : candidates) {
      Argument trial = best;
      trial.strides = strides_of(trial.box.extents, layout);
      if (const int copies = copies_caused(graph_, value, trial); copies < fewest) {
        fewest = copies;
        best = std::move(trial);
      }
    }
    return best;
  }

  /// Calls `visit(operand, its part of whole)` for each operand of a Concat.
  void for_each_piece(NodeId node, const Argument& whole, const auto& visit) const {
    std::int64_t start = 0;
    for (const ValueId operand : graph_.operands(node)) {
      const std::int64_t extent = graph_.type(operand).shape[axis_of(node)].value();
      visit(operand, slab(whole, axis_of(node), start, extent));
      start += extent;
    }
  }

  /// The Concat's result, if its operands already lie side by side, as in a DenseNet's.
  std::optional<Argument> already_joined(NodeId node) {
    std::optional<Argument> whole = home(graph_.operand(node, 0));
    if (!whole || element_count(whole->box.extents) == 0 ||
        !joins_whole_blocks(graph_, node, whole->blocks))
      return std::nullopt;
    whole->box = box_of(extents_of(graph_, graph_.result(node)));
    bool joined = whole->strides[axis_of(node)] != 0;
    for_each_piece(node, *whole, [&](ValueId operand, const Argument& piece) {
      joined = joined && home(operand) && same_place(piece, *home(operand));
    });
    return joined ? whole : std::nullopt;
  }

  void ask_backwards(NodeId node) {
    std::optional<Argument>& result = home(graph_.result(node));
    if (aliasing(node) == Aliasing::joins) {
      if (!result) result = already_joined(node);
      if (!result) result = fresh(graph_.result(node));
      for_each_piece(node, *result,
                     [&](ValueId operand, const Argument& piece) { ask(operand, piece); });
    } else if (result && reshapes(node)) {
      if (const auto place = reshaped(*result, extents_of(graph_, graph_.operand(node, 0))))
        ask(graph_.operand(node, 0), *place);
    } else if (result) {
      Argument place = *result;
      const Extents& permutation = graph_.attributes(node).integers("perm");
      for (std::size_t axis = 0; axis < permutation.size(); ++axis) {
        place.box.extents[permutation[axis]] = result->box.extents[axis];
        place.strides[permutation[axis]] = result->strides[axis];
      }
      ask(graph_.operand(node, 0), place);
    }
  }

  void resolve(NodeId node) {
    if (aliasing(node) == Aliasing::joins) {
      for_each_piece(node, *home(graph_.result(node)), [&](ValueId operand, const Argument& piece) {
        copy(operand, view(operand), piece, node, graph_.result(node));
      });
      return;
    }
    const auto [from, source] = place_for(graph_.operand(node, 0), {.memory = Memory::global});
    const auto views = seen_through(graph_, node, from);
    for (std::size_t index = 0; index < graph_.result_count(node); ++index) {
      const ValueId result = graph_.result(node, index);
      if (const auto& seen = views[index]) {
        if (!home(result)) home(result) = seen;
        copy(source, *seen, *home(result), node, result);
        continue;
      }
      if (!home(result)) home(result) = allocate_dense(result);
      if (const auto to = reshaped(*home(result), from.box.extents)) {
        copy(source, from, *to, node, result);
        continue;
      }
      // Neither side can take the other's shape, so go through a dense tensor.
      const Argument dense = allocate_dense(graph_.operand(node, 0));
      copy(source, from, dense, node, result);
      copy(result, *reshaped(dense, home(result)->box.extents), *home(result), node, result);
    }
  }

  /// Makes `to` hold what `from` does, which is made of `source`; `result` is read from `to`.
  void copy(ValueId source, const Argument& from, const Argument& to, NodeId node, ValueId result) {
    if (same_place(from, to)) {
      if (result != ValueId::none) writers_[index_of(result)].values.push_back(source);
      return;
    }
    if (!(from.blocks.empty() && to.blocks.empty()) && !atom_rows(from, to, maker_.target())) {
      for (const auto& [read, written] : strided_pieces(from, to))
        copy(source, read, written, node, result);
      return;
    }
    // When `source` is `result` itself, this copy waits only for the one before it.
    reads_.push_back(source == result
                         ? Writers{std::exchange(writers_[index_of(result)].kernels, {})}
                         : Writers{{}, {source}});
    if (result != ValueId::none)
      writers_[index_of(result)].kernels.push_back(schedule_.kernels.size());
    const bool lays_out = to.address.region == MemoryRegion::output &&
                          (result == ValueId::none || aliasing(node) != Aliasing::joins);
    schedule_.kernels.emplace_back(maker_.copy(from, to, node)).lays_out_port = lays_out;
  }

  void add_kernel(Group group) {
    const KernelBody& body = *group.body;
    const auto value_of = [&](const auto& transfer) {
      return transfer.value(graph_, group.members);
    };
    const auto makes_something = [&](const auto& transfer) {
      return transfer.written && element_count(graph_.type(value_of(transfer)).shape) != 0;
    };
    if (std::none_of(body.transfers.begin(), body.transfers.end(), makes_something)) return;
    std::vector<Argument> arguments;
    arguments.reserve(body.transfers.size());
    SmallVector<ValueId, 6> ids;
    for (const auto& transfer : body.transfers) {
      Place place = place_for(value_of(transfer), body.buffers[transfer.buffer]);
      arguments.push_back(std::move(place.view));
      ids.push_back(place.id);
    }
    Writers& reads = reads_.emplace_back();
    std::vector<std::pair<Place, ValueId>> converted;
    for (std::size_t index = 0; index < ids.size(); ++index) {
      if (!body.transfers[index].written) {
        reads.values.push_back(ids[index]);
        continue;
      }
      writers_[index_of(ids[index])].kernels.push_back(schedule_.kernels.size());
      if (const ValueId value = value_of(body.transfers[index]); ids[index] != value)
        converted.emplace_back(Place{arguments[index], ids[index]}, value);
      arguments[index].written = true;
    }
    const NodeId node = group.members[body.anchor ? body.root : 0];
    schedule_.kernels.push_back(maker_.make(std::move(group), arguments, node));
    for (const auto& [place, value] : converted)
      copy(place.id, place.view, *home(value), graph_.producer(value), value);
  }

  /// A value with several sources becomes a join, so that its readers need not each list them all.
  void link_kernels() {
    std::vector<std::size_t> step_of(writers_.size(), SIZE_MAX);
    for (std::size_t step = 0; step < reads_.size(); ++step) {
      Writers reads = std::move(reads_[step]);
      for (const ValueId value : reads.values) {
        Writers& writers = writers_[index_of(value)];
        std::size_t& source = step_of[index_of(value)];
        if (source == SIZE_MAX && (writers.kernels.size() > 1 || !writers.values.empty())) {
          source = reads_.size();
          reads_.push_back(std::move(writers));
        } else if (source == SIZE_MAX && !writers.kernels.empty()) {
          source = writers.kernels.front();
        }
        const bool is_own_view = source == step && step >= schedule_.kernels.size();
        if (source != SIZE_MAX && !is_own_view) reads.kernels.push_back(source);
      }
      dependencies_.push_back(std::move(reads.kernels));
    }
  }

  /// What must be complete for a value to be: kernels, and the values that it is a view of.
  struct Writers {
    std::vector<std::size_t> kernels;
    std::vector<ValueId> values;
  };

  const Graph& graph_;
  std::span<const Layout> layouts_;
  KernelMaker& maker_;
  std::vector<std::vector<std::size_t>>& dependencies_;
  /// Most values of a rewritten or fused graph never need one.
  std::unordered_map<ValueId, std::optional<Argument>> homes_;
  std::vector<const Buffer*> liked_;
  std::vector<std::vector<Place>> conversions_;
  std::vector<Writers> writers_;  ///< By value, and then by conversion.
  std::vector<Writers> reads_;    ///< By kernel, and then by join.
  std::vector<Argument> output_views_;
  Schedule schedule_;
};

}  // namespace

Schedule assign_storage(const Graph& graph, std::span<const Layout> layouts,
                        std::vector<Group> groups, KernelMaker& maker,
                        std::vector<std::vector<std::size_t>>& dependencies) {
  return StorageAssigner(graph, layouts, maker, dependencies).assign(std::move(groups));
}

}  // namespace fusile::detail
