#include <algorithm>
#include <numeric>
#include <tuple>

#include "schema.hpp"

namespace fusile::detail {

struct TilingDataAccess {
  static auto members(auto& data) {
    auto& [bytes, fields] = data;
    return std::tie(bytes, fields);
  }
};

namespace wire {
namespace {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

/// The only one of `choices` that is present, as a `Result`.
template <class Result>
Result only_choice(std::string_view what, auto&&... choices) {
  if ((static_cast<int>(choices.has_value()) + ...) != 1)
    fail(ErrorKind::bad_file, what, " must be exactly one thing");
  std::optional<Result> result;
  ((choices ? (void)result.emplace(std::move(*choices)) : void()), ...);
  return std::move(*result);
}

}  // namespace

std::size_t Stored<const OpInfo*>::save(Saving& saving, const OpInfo* const& value) {
  std::vector<const OpInfo*>& known = saving.operators;
  const std::size_t number = std::find(known.begin(), known.end(), value) - known.begin();
  if (number == known.size()) known.push_back(value);
  return number;
}

const OpInfo* Stored<const OpInfo*>::load(Loading& loading, Record record) {
  return entry_of(loading.operators, record, "operator");
}

std::size_t Stored<std::shared_ptr<const Kernel>>::save(
    Saving& saving, const std::shared_ptr<const Kernel>& value) {
  const auto [place, is_new] =
      saving.kernel_numbers.try_emplace(value.get(), saving.kernels.size());
  if (is_new) saving.kernels.push_back(value.get());
  return place->second;
}

std::shared_ptr<const Kernel> Stored<std::shared_ptr<const Kernel>>::load(Loading& loading,
                                                                          Record record) {
  return entry_of(loading.kernels, record, "kernel");
}

DTypeSetRecord Stored<DTypeSet>::save(Saving& /*saving*/, const DTypeSet& value) {
  Record record{value == DTypeSet::all()};
  for (const DType dtype : codes<DType>) {
    if (!record.all && value.contains(dtype)) record.dtypes.push_back(dtype);
  }
  return record;
}

DTypeSet Stored<DTypeSet>::load(Loading& /*loading*/, Record record) {
  DTypeSet set = record.all ? DTypeSet::all() : DTypeSet{};
  for (const DType dtype : record.dtypes) set.add(dtype);
  return set;
}

Stored<Transfers>::Record Stored<Transfers>::save(Saving& /*saving*/, const Transfers& value) {
  Record record;
  for (const Memory from : codes<Memory>) {
    for (const Memory to : codes<Memory>) {
      if (value.has(from, to)) record.items.push_back({from, to});
    }
  }
  return record;
}

Transfers Stored<Transfers>::load(Loading& /*loading*/, Record record) {
  Transfers transfers{};
  for (const auto& [from, to] : record.items) transfers.add(from, to);
  return transfers;
}

TensorRecord Stored<Constant>::save(Saving& saving, const Constant& value) {
  return {value.dtype(), value.extents(), saving.place(value)};
}

Constant Stored<Constant>::load(Loading& loading, Record record) {
  const Bytes offset = record.offset.value_or(0);
  const Tensor tensor = Stored<Tensor>::load(loading, std::move(record));
  // What regions share is one constant again, so that it is packed once.
  const Constant& known = loading.constants.try_emplace(offset, tensor).first->second;
  return known.type() == tensor.type() ? known : Constant(tensor);
}

Flow Stored<std::shared_ptr<const Flow>>::save(Saving& /*saving*/,
                                               const std::shared_ptr<const Flow>& value) {
  Flow flow = *value;
  for (Flow::Region& region : flow.regions) {
    if (region.kind != Flow::Region::Kind::planned) region.program.reset();
  }
  return flow;
}

std::shared_ptr<const Flow> Stored<std::shared_ptr<const Flow>>::load(Loading& /*loading*/,
                                                                      Record record) {
  return std::make_shared<const Flow>(std::move(record));
}

ProgramParts Stored<Program>::save(Saving& /*saving*/, const Program& value) {
  return value.parts();
}

Program Stored<Program>::load(Loading& loading, Record record) {
  loading.complete(record);
  return Program(std::move(record));
}

TensorRecord Stored<Tensor>::save(Saving& saving, const Tensor& value) {
  return Stored<Constant>::save(saving, value);
}

Tensor Stored<Tensor>::load(Loading& loading, Record record) {
  if (record.dtype == DType::none || !record.offset)
    fail(ErrorKind::bad_file, "a tensor lacks its type or its elements");
  const auto elements = loading.block(*record.offset, dense_size(record.dtype, record.extents));
  return Tensor::borrow(record.dtype, std::move(record.extents), elements);
}

WeightRecord Stored<Weight>::save(Saving& saving, const Weight& value) {
  const auto& [constant, offset, tensor] = value;
  return {saving.omits && saving.omits(tensor) ? TensorRecord{constant.dtype(), constant.extents()}
                                               : Stored<Constant>::save(saving, constant),
          offset, tensor};
}

Weight Stored<Weight>::load(Loading& loading, Record record) {
  const TensorRecord& elements = record.elements;
  if (elements.offset)
    return {Stored<Constant>::load(loading, elements), record.offset, record.tensor};
  if (!loading.recover)
    fail(ErrorKind::unsupported, "it is an entry of a cache, and lacks the plain weights");
  const auto recipe = [recover = loading.recover, tensor = record.tensor] {
    return recover(tensor);
  };
  return {Constant::lazy(elements.dtype, elements.extents, recipe), record.offset, record.tensor};
}

TilingDataRecord Stored<TilingData>::save(Saving& /*saving*/, const TilingData& value) {
  const auto [bytes, kinds] = TilingDataAccess::members(value);
  return {{reinterpret_cast<const char*>(bytes.data()), bytes.size()}, kinds};
}

TilingData Stored<TilingData>::load(Loading& /*loading*/, Record record) {
  // A field's code is four times its size, plus its kind.
  const auto add_size = [](std::size_t total, std::size_t field) {
    return total + std::min(field / 4, TilingData::capacity + 1);
  };
  if (record.bytes.size() > TilingData::capacity ||
      record.bytes.size() !=
          std::accumulate(record.kinds.begin(), record.kinds.end(), std::size_t{0}, add_size))
    fail(ErrorKind::bad_file, "a kernel's tiling data has the wrong size");
  TilingData data;
  const auto [bytes, kinds] = TilingDataAccess::members(data);
  const auto given = std::as_bytes(std::span(record.bytes));
  bytes.assign(given.begin(), given.end());
  kinds = std::move(record.kinds);
  return data;
}

InstructionRecord Stored<Instruction>::save(Saving& /*saving*/, const Instruction& value) {
  Record record;
  auto& [loop, end, load, step, store, move, wait, alias, roll, lead] = record;
  const auto choices = std::tie(loop, end, load, step, store, move, wait, alias, roll, lead);
  std::visit([&]<class Kind>(const Kind& one) { std::get<std::optional<Kind>&>(choices) = one; },
             value);
  return record;
}

Instruction Stored<Instruction>::load(Loading& /*loading*/, Record record) {
  auto& [loop, end, load, step, store, move, wait, alias, roll, lead] = record;
  return only_choice<Instruction>("an instruction", loop, end, load, step, store, move, wait, alias,
                                  roll, lead);
}

Stored<Attributes>::Record Stored<Attributes>::save(Saving& /*saving*/, const Attributes& value) {
  Record record;
  for (const auto& [name, attribute] : value) {
    AttributeRecord& item = record.items.emplace_back(AttributeRecord{name});
    std::visit(
        Overloaded{[&](std::int64_t integer) { item.integer = integer; },
                   [&](double real) { item.real = real; },
                   [&](const std::string& text) { item.text = text; },
                   [&](const Extents& list) { item.integers.emplace().items = list; },
                   [&](const std::vector<double>& list) { item.reals.emplace().items = list; },
                   [&](const Tensor& tensor) { item.tensor = tensor; },
                   [&](const std::shared_ptr<const Graph>& graph) { item.graph = graph; }},
        attribute.value());
  }
  return record;
}

Attributes Stored<Attributes>::load(Loading& /*loading*/, Record record) {
  const auto items_of = [](auto& list) {
    return list ? std::optional(std::move(list->items)) : std::nullopt;
  };
  std::vector<Attributes::Entry> entries;
  entries.reserve(record.items.size());
  for (auto& [name, integer, real, text, integers, reals, tensor, graph] : record.items) {
    entries.emplace_back(name, only_choice<Attribute>(
                                   "an attribute", integer, real, std::optional<std::string>(text),
                                   items_of(integers), items_of(reals), tensor, graph));
  }
  return Attributes::from(std::move(entries));
}

}  // namespace wire
}  // namespace fusile::detail
