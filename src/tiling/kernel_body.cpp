#include "fusile/tiling/kernel_body.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "fusile/legalize/legalize.hpp"

namespace fusile::detail {
namespace {

using Kind = AxisAccess::Kind;

/// The cost model keeps a set of axes in one word.
constexpr std::size_t most_axes = 64;

KernelKind kind_around(const OpInfo& op) {
  if (!op.key.in_builtin_domain()) return KernelKind::custom;
  const bool multiplies = op.multiplies_matrices();
  return multiplies ? KernelKind::matrix : KernelKind::vector;
}

/// Works backwards from a scope's results, finding which part of each value a tile needs.
class BodyBuilder {
 public:
  BodyBuilder(const Graph& graph, std::span<const NodeId> members, const Target& target)
      : graph_(graph), members_(members), target_(target) {}

  std::optional<KernelBody> build() {
    if (!choose_anchor() || !choose_axes()) return std::nullopt;
    body_.steps.resize(members_.size());
    for (std::size_t index = members_.size(); index-- > 0;) {
      if (!add_step(index)) return std::nullopt;
    }
    if (!add_transfers()) return std::nullopt;
    if (body_.anchor) equip_anchor();
    share_rooms();
    if (!fit_to_chip(body_, target_)) return std::nullopt;
    return std::move(body_);
  }

 private:
  [[nodiscard]] bool is_member(NodeId node) const {
    return std::find(members_.begin(), members_.end(), node) != members_.end();
  }

  bool choose_anchor() {
    std::int64_t largest = 0;
    for (std::size_t index = 0; index < members_.size(); ++index) {
      const NodeId node = members_[index];
      if (is_in_library(graph_, node, target_) || !is_supported(graph_, node, target_))
        return false;
      for (const ValueId operand : graph_.operands(node)) {
        if (operand != ValueId::none && element_count(graph_.type(operand).shape) == 0)
          return false;
      }
      std::optional<IndexMap> map = index_map_of(graph_, node);
      const std::int64_t size = element_count(graph_.type(graph_.result(node)).shape).value();
      if (!map || size == 0) return false;
      maps_.push_back(std::move(*map));
      if (graph_.op(node).op_class != OpClass::elementwise) {
        if (body_.anchor) return false;
        body_.anchor = root_ = index;
      } else if (!body_.anchor && size >= largest) {
        largest = size;
        root_ = index;
      }
      if (body_.kind != KernelKind::custom && kind_around(graph_.op(node)) != KernelKind::vector) {
        body_.kind = kind_around(graph_.op(node));
      }
    }
    body_.root = root_;
    return true;
  }

  bool choose_axes() {
    const NodeId root = members_[root_];
    extents_ = extents_of(graph_, graph_.result(root));
    for (const std::int64_t extent : extents_)
      body_.axes.push_back({.extent = extent, .divisible = extent > 1});
    for (const int axis : maps_[root_].undivided_axes) body_.axes[axis].divisible = false;
    for (std::size_t operand = 0; operand < maps_[root_].inputs.size(); ++operand) {
      const Access& access = maps_[root_].inputs[operand];
      for (std::size_t axis = 0; axis < access.size(); ++axis) {
        if (access[axis].kind != Kind::reduced) continue;
        const std::size_t loop = extents_.size() + access[axis].axis;
        if (loop >= body_.axes.size())
          body_.axes.resize(loop + 1, {.divisible = false, .reduction = true});
        body_.axes[loop].extent = graph_.type(graph_.operand(root, operand)).shape[axis].value();
        body_.axes[loop].divisible =
            body_.axes[loop].extent > 1 && graph_.op(root).reducer.update != nullptr;
      }
    }
    for (std::size_t axis = 0; axis < extents_.size(); ++axis) {
      identity_.push_back(body_.axes[axis].divisible ? AxisAccess::same(axis)
                                                     : AxisAccess::whole());
    }
    return body_.axes.size() <= most_axes;
  }

  /// An operand's access in terms of the kernel's axes, given that of its reader's result.
  [[nodiscard]] std::optional<Access> compose(Access access, const Extents& extents,
                                              const Access& result,
                                              const Extents& result_extents) const {
    for (std::size_t axis = 0; axis < access.size(); ++axis) {
      AxisAccess& along = access[axis];
      if (along.kind == Kind::reduced) {
        const std::size_t loop = extents_.size() + along.axis;
        along = body_.axes[loop].divisible ? AxisAccess::same(loop) : AxisAccess::whole();
      } else if (along.kind == Kind::window) {
        const auto source = static_cast<std::size_t>(along.axis);
        const bool copies =
            along == AxisAccess::same(source) && extents[axis] == result_extents[source];
        if (copies) {
          along = result[source];
        } else if (result != identity_) {
          return std::nullopt;
        }
      }
    }
    return access;
  }

  std::size_t add_buffer(ValueId value, Access access) {
    const bool indexed =
        std::find(access.begin(), access.end(), AxisAccess::indexed()) != access.end();
    body_.buffers.push_back({graph_.type(value).dtype, extents_of(graph_, value), std::move(access),
                             indexed ? Memory::global : Memory::ub});
    buffers_of_[value].push_back(values_.size());
    values_.push_back(value);
    return body_.buffers.size() - 1;
  }

  /// A value made in the scope has one buffer; one from outside has one for each way it is read.
  std::optional<std::size_t> buffer_for(ValueId value, const Access& access) {
    const bool internal = is_member(graph_.producer(value));
    for (const std::size_t buffer : buffers_of_[value]) {
      if (body_.buffers[buffer].access == access) return buffer;
      if (internal) return std::nullopt;
    }
    const std::size_t buffer = add_buffer(value, access);
    if (internal && body_.buffers[buffer].memory == Memory::global) return std::nullopt;
    return buffer;
  }

  bool add_step(std::size_t index) {
    const NodeId node = members_[index];
    const Extents extents = extents_of(graph_, graph_.result(node));
    Access access = identity_;
    const auto demanded = buffers_of_.find(graph_.result(node));
    if (demanded != buffers_of_.end() && index != root_) {
      access = body_.buffers[demanded->second.front()].access;
    } else if (extents != extents_) {
      return false;
    }
    Step& step = body_.steps[index] = {&graph_.op(node), graph_.attributes(node)};
    const auto attach = [&](std::vector<std::size_t>& buffers, ValueId value, const Access& own) {
      const auto composed = compose(own, extents_of(graph_, value), access, extents);
      const auto buffer = composed ? buffer_for(value, *composed) : std::nullopt;
      if (buffer) buffers.push_back(*buffer);
      return buffer.has_value();
    };
    const auto first = buffer_for(graph_.result(node), access);
    if (!first) return false;
    step.outputs.push_back(*first);
    for (std::size_t result = 1; result < graph_.result_count(node); ++result) {
      if (!attach(step.outputs, graph_.result(node, result),
                  maps_[index].other_outputs.at(result - 1)))
        return false;
    }
    const auto operands = graph_.operands(node);
    for (std::size_t operand = 0; operand < operands.size(); ++operand) {
      if (operands[operand] == ValueId::none) {
        step.inputs.push_back(no_buffer);
      } else if (!attach(step.inputs, operands[operand], maps_[index].inputs.at(operand))) {
        return false;
      }
    }
    return true;
  }

  /// Whether the kernel's tiles make each element of the buffer's tensor exactly once.
  [[nodiscard]] bool is_made_once(const Buffer& buffer, bool after_reduction) const {
    std::vector<int> uses(body_.axes.size());
    for (std::size_t axis = 0; axis < buffer.access.size(); ++axis) {
      const AxisAccess& along = buffer.access[axis];
      if (along.kind == Kind::whole) continue;
      if (along != AxisAccess::same(along.axis) ||
          buffer.whole[axis] != body_.axes[along.axis].extent)
        return false;
      ++uses[along.axis];
    }
    for (std::size_t axis = 0; axis < uses.size(); ++axis) {
      const auto& spec = body_.axes[axis];
      if (spec.divisible && uses[axis] != 1 && !(spec.reduction && after_reduction)) return false;
    }
    return true;
  }

  bool add_transfers() {
    std::vector<KernelBody::Transfer> loads(values_.size());
    for (std::size_t member = 0; member < members_.size(); ++member) {
      const std::vector<std::size_t>& inputs = body_.steps[member].inputs;
      for (std::size_t index = 0; index < inputs.size(); ++index) {
        if (inputs[index] != no_buffer)
          loads[inputs[index]] = {inputs[index], false, member, index};
      }
    }
    for (std::size_t buffer = values_.size(); buffer-- > 0;) {
      if (!is_member(graph_.producer(values_[buffer]))) body_.transfers.push_back(loads[buffer]);
    }
    for (std::size_t member = 0; member < members_.size(); ++member) {
      const Step& step = body_.steps[member];
      const bool full_size = body_.buffers[step.outputs.front()].access == identity_;
      for (std::size_t index = 0; index < step.outputs.size(); ++index) {
        const std::size_t buffer = step.outputs[index];
        bool escapes = false;
        for (const Use use : graph_.uses(values_[buffer]))
          escapes = escapes || !is_member(use.node);
        if (!escapes) continue;
        if (!is_made_once(body_.buffers[buffer], full_size)) return false;
        body_.transfers.push_back({buffer, true, member, index});
      }
    }
    return true;
  }

  void equip_anchor() {
    Step& step = body_.steps[*body_.anchor];
    Buffer scratch = body_.buffers[step.outputs.front()];
    scratch.dtype = step.op->op_class == OpClass::contraction ? sum_dtype(scratch.dtype, target_)
                                                              : accumulator_dtype(scratch.dtype);
    if (step.op->properties.scores_keys) {
      // One row of scores for each query.
      const Extents& keys = body_.buffers[step.inputs[1]].whole;
      scratch.whole.back() = keys[keys.size() - 2];
      scratch.access.back() = AxisAccess::whole();
    } else if (body_.axes.size() == extents_.size() || step.op->reducer.update == nullptr) {
      return;
    }
    step.scratch = body_.buffers.size();
    body_.buffers.push_back(std::move(scratch));
  }

  /// Lets the full-size temporaries of the innermost steps take turns in the same room.
  void share_rooms() {
    body_.rooms.resize(body_.buffers.size());
    std::iota(body_.rooms.begin(), body_.rooms.end(), 0);
    std::vector<std::size_t> last_use(body_.buffers.size());
    for (std::size_t index = 0; index < body_.steps.size(); ++index) {
      for (const auto* buffers : {&body_.steps[index].inputs, &body_.steps[index].outputs}) {
        for (const std::size_t buffer : *buffers) {
          if (buffer != no_buffer) last_use[buffer] = index;
        }
      }
    }
    for (const auto& transfer : body_.transfers) last_use[transfer.buffer] = body_.steps.size();
    // In a cache, an anchor's result becomes the kernel's where it lies.
    if (target_.cached && body_.anchor) {
      const std::size_t made = body_.steps[*body_.anchor].outputs.front();
      const std::size_t stored = body_.transfers.back().buffer;
      const Buffer& result = body_.buffers[stored];
      if (last_use[made] < body_.steps.size() && result.access == identity_ &&
          result.whole == extents_ && result.dtype == body_.buffers[made].dtype) {
        body_.rooms[made] = stored;
      }
    }
    const std::vector<bool> follows = body_.follows_anchor();
    std::vector<std::size_t> temporaries;
    for (std::size_t index = 0; index < body_.steps.size(); ++index) {
      if (body_.anchor && !follows[index]) continue;
      for (const std::size_t buffer : body_.steps[index].outputs) {
        const Buffer& made = body_.buffers[buffer];
        if (last_use[buffer] == body_.steps.size() || made.access != identity_ ||
            made.whole != extents_)
          continue;
        const auto dead =
            std::find_if(temporaries.begin(), temporaries.end(), [&](std::size_t other) {
              return last_use[other] < index && body_.buffers[other].dtype == made.dtype;
            });
        if (dead == temporaries.end()) {
          temporaries.push_back(buffer);
        } else {
          body_.rooms[buffer] = body_.rooms[std::exchange(*dead, buffer)];
        }
      }
    }
  }

  const Graph& graph_;
  std::span<const NodeId> members_;
  const Target& target_;
  std::vector<IndexMap> maps_;
  std::size_t root_ = 0;
  Extents extents_;
  Access identity_;
  std::vector<ValueId> values_;  ///< Of each buffer.
  std::unordered_map<ValueId, SmallVector<std::size_t, 1>> buffers_of_;
  KernelBody body_;
};

std::string why_untiled(const Graph& graph, NodeId node, const Target& target) {
  if (std::string reason = why_unsupported(graph, node, target); !reason.empty()) return reason;
  if (fused_body(graph, {&node, 1}, target)) return "its smallest tiles do not fit";
  return join_text(graph.op(node).key.name, " cannot be tiled with these operands and attributes");
}

}  // namespace

std::vector<bool> KernelBody::follows_anchor() const {
  std::vector<bool> follows(steps.size());
  std::vector<bool> derived(buffers.size());
  for (std::size_t index = anchor.value_or(steps.size()); index < steps.size(); ++index) {
    for (const std::size_t input : steps[index].inputs) {
      if (input != no_buffer && derived[input]) follows[index] = true;
    }
    for (const std::size_t output : steps[index].outputs)
      derived[output] = follows[index] || index == anchor;
  }
  return follows;
}

std::optional<KernelBody> fused_body(const Graph& graph, std::span<const NodeId> members,
                                     const Target& target) {
  return BodyBuilder(graph, members, target).build();
}

KernelBody untiled_body(const Graph& graph, NodeId node, const Target& target) {
  KernelBody body;
  const bool on_device = target.scalar_cpu && graph.op(node).op_class != OpClass::control;
  body.kind = on_device ? KernelKind::scalar : KernelKind::host;
  if (is_in_library(graph, node, target)) {
    body.kind = KernelKind::library;
  } else {
    body.fallback_reason = why_untiled(graph, node, target);
  }
  Step& step = body.steps.emplace_back(Step{&graph.op(node), graph.attributes(node)});
  const auto add = [&](std::size_t index, bool written) {
    const KernelBody::Transfer transfer{body.buffers.size(), written, 0, index};
    const ValueId value = transfer.value(graph, {&node, 1});
    if (value == ValueId::none) return no_buffer;
    const Extents extents = extents_of(graph, value);
    body.rooms.push_back(body.buffers.size());
    body.transfers.push_back(transfer);
    body.buffers.push_back(
        {graph.type(value).dtype, extents, Access(extents.size()), Memory::global});
    return body.buffers.size() - 1;
  };
  for (std::size_t index = 0; index < graph.operand_count(node); ++index)
    step.inputs.push_back(add(index, false));
  for (std::size_t index = 0; index < graph.result_count(node); ++index)
    step.outputs.push_back(add(index, true));
  return body;
}

KernelBody copy_body(DType dtype, const Extents& extents) {
  KernelBody body;
  Buffer& buffer = body.buffers.emplace_back(Buffer{dtype, extents});
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    body.axes.push_back({.extent = extents[axis], .divisible = extents[axis] > 1});
    buffer.access.push_back(extents[axis] > 1 ? AxisAccess::same(axis) : AxisAccess::whole());
  }
  body.rooms = {0};
  body.transfers = {{0, false}, {0, true}};
  return body;
}

}  // namespace fusile::detail
