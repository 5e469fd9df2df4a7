#include "wire.hpp"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace fusile::detail::wire {

void Writer::add_integer(Tag tag, std::int64_t value) {
  protozero::pbf_writer(bytes_).add_sint64(tag, value);
}

void Writer::add_real(Tag tag, double value) {
  protozero::pbf_writer(bytes_).add_double(tag, value);
}

void Writer::add_bytes(Tag tag, std::string_view value) {
  if (value.size() >= 2_GiB) fail(ErrorKind::unsupported, "its description would exceed 2 GiB");
  protozero::pbf_writer(bytes_).add_bytes(tag, value.empty() ? "" : value.data(), value.size());
}

Reader::Reader(Loading& loading, std::string_view message) : loading_(loading) {
  constexpr int deepest = 256;
  if (loading.depth == deepest) fail(ErrorKind::bad_file, "its messages are nested too deeply");
  fields_.reserve(16);
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
      Field& field = fields_.emplace_back(Field{reader.tag()});
      if (reader.wire_type() == protozero::pbf_wire_type::varint) {
        field.kind = Field::Kind::integer;
        field.bits = reader.get_sint64();
      } else if (reader.wire_type() == protozero::pbf_wire_type::fixed64) {
        field.kind = Field::Kind::real;
        field.bits = reader.get_sfixed64();
      } else if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
        const protozero::data_view view = reader.get_view();
        field.kind = Field::Kind::bytes;
        field.bytes = {view.data(), view.size()};
      } else {
        reader.skip();
      }
    }
  } catch (const protozero::exception&) {
    fail(ErrorKind::bad_file, "a message is malformed");
  }
  ++loading.depth;
}

void Reader::finish() const {
  for (const Field& field : fields_) {
    if (field.known || field.tag >= first_skippable_tag) continue;
    fail(ErrorKind::unsupported, "it needs a later release of fusile, for its field ", field.tag);
  }
}

const Reader::Field& Reader::Field::as(Kind expected) const {
  if (kind != expected) fail(ErrorKind::bad_file, "field ", tag, " has the wrong type");
  return *this;
}

std::int64_t Reader::Field::within(std::int64_t least, std::int64_t most) const {
  if (as(Kind::integer).bits < least || bits > most)
    fail(ErrorKind::bad_file, "field ", tag, " cannot be ", bits);
  return bits;
}

std::size_t Reader::Field::code(std::size_t count) const {
  const auto found = static_cast<std::size_t>(within(0, UINT8_MAX));
  if (found >= count)
    fail(ErrorKind::unsupported, "it needs a later release of fusile, for the code ", found);
  return found;
}

}  // namespace fusile::detail::wire
