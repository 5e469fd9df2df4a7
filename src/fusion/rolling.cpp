#include "fusile/fusion/rolling.hpp"

#include <algorithm>
#include <numeric>
#include <range/v3/algorithm/find.hpp>

namespace fusile::detail {

Hull Cascade::Link::bytes(const Hull& positions) const {
  const auto [origin, extent] =
      reach.span<std::int64_t>(whole, positions.begin, positions.end - positions.begin, 0);
  Hull touched{origin, origin + extent};
  if (track.block != 1) touched = {touched.begin / track.block, ceil_div(touched.end, track.block)};
  return {touched.begin * track.step, touched.end * track.step};
}

Cascade::Cascade(CutTable& table, pattern::Axis axis, std::size_t first, std::size_t last)
    : first_(first) {
  const std::vector<KernelCut>& cuts = table.along(axis);
  for (std::size_t index = first; index <= last; ++index) {
    const ScheduledKernel& kernel = table.schedule().kernels[index];
    Member& member = members_.emplace_back(Member{&cuts[index]});
    for (std::size_t place = 0; place < kernel.places.size(); ++place) {
      const std::size_t tensor = kernel.places[place].tensor;
      const Track& track = member.cut->tracks[place];
      const bool written = (*kernel.views)[place].written;
      const Users& users = table.users(tensor);
      member.makes_result = member.makes_result ||
                            (written && (!table.is_inside(tensor, 0, last) || users.last == index));
      if (track.period == 0) continue;
      auto between = ranges::find(tensors_, tensor, &Between::tensor);
      if (between == tensors_.end() && !written) continue;
      if (between == tensors_.end()) between = tensors_.insert(between, {tensor, track.period});
      between->step = std::lcm(between->step, track.step);
      between->links.push_back(links_.size());
      member.links.push_back(links_.size());
      const Buffer& buffer = kernel.body().buffers[kernel.body().transfers[place].buffer];
      links_.push_back({index - first, static_cast<std::size_t>(between - tensors_.begin()), track,
                        buffer.reach(track.axis), buffer.whole[track.axis], written});
    }
  }
}

void Cascade::take_turn(std::size_t index, std::int64_t band, std::vector<Slice>* slices) {
  Member& member = members_[index];
  const Hull turn{member.made,
                  std::min(member.made + member.cut->band_for(band), member.cut->extent)};
  for (const std::size_t own : member.links) {
    const Link& link = links_[own];
    Between& tensor = tensors_[link.tensor];
    const Bytes end = link.bytes(turn).end;
    Bytes oldest = end;
    for (const std::size_t other : tensor.links) {
      const Link& user = links_[other];
      const Member& owner = members_[user.member];
      const auto next = [&] { return user.bytes({owner.made, owner.made + 1}).begin; };
      while (!link.written && user.written && user.member < index &&
             owner.made < owner.cut->extent && next() < end)
        take_turn(user.member, band, slices);
      if (link.written && owner.made < owner.cut->extent) oldest = std::min(oldest, next());
    }
    if (link.written) tensor.kept.cover({0, end - oldest});
  }
  member.made = turn.end;
  if (slices != nullptr) slices->push_back({first_ + index, turn});
}

void Cascade::roll(std::int64_t band, std::vector<Slice>* slices) {
  for (Member& member : members_) member.made = 0;
  for (Between& tensor : tensors_) tensor.kept = {};
  const std::int64_t turns =
      ceil_div(members_.back().cut->extent, members_.back().cut->band_for(band));
  for (std::int64_t turn = 1; turn <= turns; ++turn) {
    for (std::size_t index = 0; index < members_.size(); ++index) {
      const Member& member = members_[index];
      while (member.makes_result && member.made < member.cut->extent * turn / turns)
        take_turn(index, band, slices);
    }
  }
  for (Between& tensor : tensors_) {
    tensor.kept = {
        0, std::min(tensor.period, round_up(std::max<Bytes>(tensor.kept.end, 1), tensor.step))};
  }
}

std::vector<Slice> Cascade::recompute(std::int64_t part, std::int64_t parts) {
  std::vector<Slice> slices;
  std::vector<Hull> needed(tensors_.size());
  for (Between& tensor : tensors_) tensor.kept = {};
  for (std::size_t index = members_.size(); index-- > 0;) {
    const Member& member = members_[index];
    const std::int64_t extent = member.cut->extent;
    Hull positions;
    if (member.makes_result) positions.cover({extent * part / parts, extent * (part + 1) / parts});
    for (const std::size_t own : member.links) {
      const auto& [axis, block, step, period] = links_[own].track;
      const Hull& bytes = needed[links_[own].tensor];
      if (links_[own].written && !bytes.empty()) {
        positions.cover(
            {bytes.begin / step * block, std::min(extent, ceil_div(bytes.end, step) * block)});
      }
    }
    if (positions.empty()) continue;
    for (const std::size_t own : member.links) {
      const Link& link = links_[own];
      const Hull bytes = link.bytes(positions);
      Between& tensor = tensors_[link.tensor];
      if (!link.written) needed[link.tensor].cover(bytes);
      if (!bytes.empty()) tensor.kept.cover(bytes);
    }
    slices.push_back({first_ + index, positions});
  }
  std::reverse(slices.begin(), slices.end());
  return slices;
}

Hull Cascade::kept(std::size_t tensor) const {
  const auto found = ranges::find(tensors_, tensor, &Between::tensor);
  return found == tensors_.end() ? Hull() : found->kept;
}

}  // namespace fusile::detail
