#include "composer.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/dtype_codes.hpp"

namespace fusile::detail::composed {

Dim Term::dim(std::int64_t axis) const {
  const Shape& shape = graph->type(value).shape;
  return shape[kit::resolve_axis(axis, shape.size())];
}

std::int64_t Term::size(std::int64_t axis) const {
  require_supported(dim(axis).is_static(), {"axis ", axis, " of ", type(), " must be fixed"});
  return dim(axis).value();
}

std::optional<Dim> Term::known() const {
  const auto facts = graph->facts({&value, 1});
  const std::optional<Dims> dims = Signature{{facts.data(), facts.size()}, Attributes()}.dims(0);
  return dims && dims->size() == 1 ? std::optional(dims->front()) : std::nullopt;
}

Term Term::number(double constant) const {
  return composer->constant(Tensor(dtype(), {}, std::vector{constant}));
}

Composer::Composer(Graph& graph, Source source, Reader reader)
    : outer_(graph), current_(&graph), source_(std::move(source)), reader_(std::move(reader)) {}

std::vector<ValueId> Composer::run(Composition composition) {
  const Terms results = composition(*this);
  for (const auto& [name, value] : source_.attributes) {
    require_supported(read_attributes_.contains(name),
                      {source_.op, " is not supported with the attribute ", name});
  }
  for (std::size_t index = 0; index < source_.operands.size(); ++index) {
    require_supported(source_.operands[index] == ValueId::none || read_operands_.contains(index),
                      {source_.op, " is not supported with operand ", index});
  }
  for (std::size_t index = 0; index < source_.wanted.size(); ++index) {
    require_supported(!wants(index) || (index < results.size() && results[index]),
                      {source_.op, " is not supported with result ", index});
  }
  return in_current_graph(results);
}

bool Composer::wants(std::size_t result) const {
  return result < source_.wanted.size() && source_.wanted[result];
}

Term Composer::optional(std::size_t index) {
  read_operands_.insert(index);
  return {this, &outer_, index < source_.operands.size() ? source_.operands[index] : ValueId::none};
}

Term Composer::operand(std::size_t index) {
  const Term term = optional(index);
  require(static_cast<bool>(term), {source_.op, " lacks operand ", index});
  return term;
}

Term Composer::operand(std::size_t index, std::int64_t rank) {
  const Term term = operand(index);
  require(term.rank() == rank,
          {"operand ", index, " must have rank ", rank, ", not shape ", term.type().shape});
  return term;
}

Attributes Composer::attributes(std::initializer_list<std::string_view> names) {
  Attributes given;
  for (const auto& [name, value] : source_.attributes) {
    if (std::find(names.begin(), names.end(), name) == names.end()) continue;
    read_attributes_.insert(name);
    given.set(name, value);
  }
  return given;
}

std::int64_t Composer::integer(std::string_view name, std::int64_t fallback) {
  return attributes({name}).empty() ? fallback : source_.attributes.integer(name);
}

std::int64_t Composer::positive(std::string_view name) {
  const std::int64_t count = kit::positive_attribute(attributes({name}), name);
  require(count <= INT32_MAX, {name, " cannot be ", count});
  return count;
}

double Composer::real(std::string_view name, double fallback) {
  return attributes({name}).empty() ? fallback : source_.attributes.real(name);
}

std::string Composer::text(std::string_view name, std::string_view fallback) {
  return attributes({name}).empty() ? std::string(fallback) : source_.attributes.text(name);
}

Extents Composer::integers(std::string_view name) {
  return attributes({name}).empty() ? Extents() : source_.attributes.integers(name);
}

std::vector<double> Composer::reals(std::string_view name) {
  return attributes({name}).empty() ? std::vector<double>() : source_.attributes.reals(name);
}

DType Composer::dtype(std::string_view name, DType fallback) {
  return dtype_from_onnx_code(integer(name, onnx_code(fallback)));
}

void Composer::only(std::string_view name, const Attribute& value) {
  require_supported(attributes({name}).empty() || *source_.attributes.find(name) == value,
                    {source_.op, " is not supported with this value of ", name});
}

Term Composer::constant(Constant value) {
  return {this, current_, current_->add_constant(std::move(value))};
}

Term Composer::index(std::int64_t value) {
  return constant(Tensor(DType::int64, {}, std::vector{value}));
}

Term Composer::list(const Extents& values) {
  return {this, current_, NodeBuilder(*current_).integers(to_shape(values))};
}

Terms Composer::add(std::string_view op, const Terms& operands, Attributes attributes,
                    std::size_t result_count) {
  std::vector<ValueId> values = in_current_graph(operands);
  while (!values.empty() && values.back() == ValueId::none) values.pop_back();
  return terms_of(reader_.add(*current_, op, values, std::move(attributes), result_count));
}

Term Composer::checked_zero(const Term& count, std::string_view rule) {
  const Term zero = add("Gather", {list({0}), count}, {}, 1).front();
  if (const NodeId lookup = current_->producer(zero.value); lookup != NodeId::none) {
    current_->rename(lookup, join_text(current_->name(lookup), " (", rule, ')'));
  }
  return zero;
}

Terms Composer::call(std::string_view name, const Terms& arguments) {
  return terms_of(reader_.inline_graph(
      *current_, name, in_current_graph(arguments),
      [&](ValueId value) { return in_current_graph(Term{this, &outer_, value}); }));
}

std::optional<Terms> Composer::items(const Term& sequence) {
  const List* list = reader_.lists->find(*sequence.graph, sequence.value);
  if (list == nullptr) return std::nullopt;
  require_supported(!list->carried, {"a sequence that starts empty can only be appended to, in a "
                                     "Loop whose steps are not known"});
  return terms_of(list->items);
}

Term Composer::sequence(const Terms& items) {
  return {this, current_, reader_.lists->add(*current_, {in_current_graph(items)})};
}

Term Composer::appended(const Term& sequence, const Term& item) {
  const List* list = reader_.lists->find(*sequence.graph, sequence.value);
  if (list == nullptr) return {};
  List longer = *list;
  longer.items.push_back(item.value);
  return {this, current_, reader_.lists->add(*current_, std::move(longer))};
}

Terms Composer::loop(Term count, const Terms& state, const Step& step) {
  const auto body = std::make_shared<Graph>();
  const auto input = [&](const TensorType& type) {
    return Term{this, body.get(), reader_.add_input(*body, type)};
  };
  const Term number = input({DType::int64, {}});
  const Term goes_on = input({DType::boolean, {}});
  Terms before;
  for (const Term& term : state) before.push_back(input(term.type()));

  current_ = body.get();
  const std::vector<ValueId> made = in_current_graph(step(number, before));
  current_ = &outer_;
  body->add_output("goes_on", goes_on.value);
  for (const ValueId value : made)
    body->add_output(join_text("made_", body->output_count()), value);

  Terms operands{count, {}};
  operands.insert(operands.end(), state.begin(), state.end());
  operands.insert(operands.end(), captures_.begin(), captures_.end());
  captures_.clear();
  captured_.clear();
  const std::shared_ptr<const Graph> closed = body;
  return add("Loop", operands, {{"body", closed}, {"carried", state.size()}}, made.size());
}

ValueId Composer::in_current_graph(const Term& term) {
  if (!term || term.graph == current_) return term.value;
  const auto [entry, is_new] = captured_.try_emplace(term.value);
  if (!is_new) return entry->second;
  if (const Constant* shared = outer_.constant(term.value)) {
    return entry->second = current_->add_constant(*shared);
  }
  captures_.push_back(term);
  return entry->second = reader_.add_input(*current_, term.type());
}

std::vector<ValueId> Composer::in_current_graph(const Terms& terms) {
  std::vector<ValueId> values;
  values.reserve(terms.size());
  for (const Term& term : terms) values.push_back(in_current_graph(term));
  return values;
}

Terms Composer::terms_of(const std::vector<ValueId>& values) {
  Terms terms;
  for (const ValueId value : values) terms.push_back({this, current_, value});
  return terms;
}

}  // namespace fusile::detail::composed
