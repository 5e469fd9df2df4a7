#include "notes.hpp"

#include <algorithm>
#include <protozero/pbf_reader.hpp>

namespace fusile::detail {
namespace {

constexpr std::string_view notes_fact = "notes";

std::string note_key(Noted kind, std::string_view subject) {
  return join_text(static_cast<char>(kind), subject);
}

}  // namespace

void NoteWriter::add(Noted kind, std::string_view subject, std::string_view fields) {
  if (fields.empty()) return;
  entries_.text(field::entry::key, note_key(kind, subject)).text(field::entry::value, fields);
}

void NoteWriter::add(const NodeMessage& node, std::string_view op, std::string_view name) {
  if (node.notes) add(Noted::node, node_subject(op, name), *node.notes);
  for (const AttributeMessage& attribute : node.attributes) {
    if (attribute.notes)
      add(Noted::attribute, node_subject(op, name, attribute.name), *attribute.notes);
    if (!attribute.graph) continue;
    Encoder body;
    if (const std::string_view text = attribute.graph->doc_string; !text.empty())
      body.text(field::graph::doc_string, text);
    for (const auto& [key, text] : attribute.graph->properties)
      body.entry(field::graph::metadata_props, key, text);
    add(Noted::body, node_subject(op, name, attribute.name), body.bytes());
  }
}

void NoteWriter::add(const GraphMessage& graph) {
  for (const TensorMessage& tensor : graph.initializers) {
    if (tensor.notes) add(Noted::initializer, tensor.name, *tensor.notes);
  }
  const auto add_values = [&](Noted kind, const std::vector<ValueMessage>& values) {
    for (const ValueMessage& value : values) {
      Encoder fields;
      // Those of inputs and outputs are facts of their own.
      if (kind == Noted::value && !value.doc_string.empty())
        fields.text(field::value_info::doc_string, value.doc_string);
      add(kind, value.name, fields.bytes() + (value.notes ? *value.notes : std::string()));
    }
  };
  add_values(Noted::input, graph.inputs);
  add_values(Noted::output, graph.outputs);
  add_values(Noted::value, graph.noted_values);
}

void NoteWriter::store(Attributes& metadata) const {
  const std::string& bytes = entries_.bytes();
  if (bytes.empty()) return;
  Tensor tensor = Tensor::uninitialized(DType::uint8, {std::ssize(bytes)});
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(tensor.mutable_view().data));
  metadata.set(notes_fact, std::move(tensor));
}

NoteReader::NoteReader(const Attributes& metadata) {
  if (!metadata.contains(notes_fact)) return;
  const std::string_view bytes = as_text(metadata.tensor(notes_fact).bytes());
  std::string_view key;
  for (protozero::pbf_reader in(bytes.data(), bytes.size()); in.next();) {
    const bool is_key = in.tag() == field::entry::key;
    const protozero::data_view view = in.get_view();
    (is_key ? key : notes_[key]) = {view.data(), view.size()};
  }
}

std::string_view NoteReader::of(Noted kind, std::string_view subject) const {
  if (notes_.empty()) return {};
  const auto found = notes_.find(note_key(kind, subject));
  return found != notes_.end() ? found->second : std::string_view();
}

}  // namespace fusile::detail
