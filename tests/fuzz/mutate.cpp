#include "mutate.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <vector>

namespace fusile::fuzz {
namespace {

/// Each with its tag. None if the bytes are no message.
std::vector<std::string> fields_of(std::string_view message) {
  std::vector<std::string> fields;
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    for (const char* start = message.data(); reader.next(); start = reader.data().data()) {
      reader.skip();
      fields.emplace_back(start, reader.data().data());
    }
  } catch (const protozero::exception&) {
    fields.clear();
  }
  return fields;
}

/// A large field has more within it.
std::size_t index_by_size(const std::vector<std::string>& fields, Random& random) {
  std::size_t total = 0;
  for (const std::string& field : fields) total += field.size();
  std::size_t index = 0;
  for (std::size_t at = random.bits() % total; at >= fields[index].size(); ++index) {
    at -= fields[index].size();
  }
  return index;
}

/// Empty if the file is too short to have one.
std::string_view description_of(std::string_view file) {
  constexpr std::size_t tail_size = 32;
  if (file.size() < tail_size) return file.substr(0, 0);
  const std::size_t end = file.size() - tail_size;
  std::size_t start = 0;
  std::memcpy(&start, &file[end], sizeof start);
  return file.substr(0, end).substr(std::min(start, end));
}

}  // namespace

std::uint64_t Mutation::of_number(std::uint64_t number) {
  const std::int64_t choice = random.integer(0, 3);
  if (choice == 0) return number + random.integer(-4, 4);
  if (choice == 1) return random.integer(-2, 9);
  const std::int64_t bit = choice == 2 ? random.integer(0, 63) : random.integer(62, 63);
  const std::uint64_t edge =
      (std::uint64_t{1} << static_cast<unsigned>(bit)) - random.integer(0, 2);
  return random.integer(0, 3) == 0 ? ~edge : edge;
}

std::string Mutation::of_text(std::string text) {
  const std::size_t size = text.size();
  if (size != 0 && size % 8 == 0 && random.integer(0, 1) == 0) {
    // Perhaps the elements of a shape.
    char* const place = &text[8 * (random.bits() % (size / 8))];
    std::uint64_t number = 0;
    std::memcpy(&number, place, 8);
    number = of_number(number);
    std::memcpy(place, &number, 8);
    return text;
  }
  text.resize(size + (size == 0 || random.integer(0, 1) == 0 ? 16 : 0));
  text.resize(of_bytes(reinterpret_cast<std::uint8_t*>(text.data()), size, text.size()));
  return text;
}

std::string Mutation::crossed(std::string_view message, std::string_view other) {
  std::vector<std::string> fields = fields_of(message);
  const std::vector<std::string> offered = fields_of(other);
  if (fields.empty() || offered.empty()) return std::string(other);
  const std::string& gift = offered[index_by_size(offered, random)];
  protozero::pbf_reader theirs(gift);
  theirs.next();
  std::string& field = fields[index_by_size(fields, random)];
  protozero::pbf_reader ours(field);
  ours.next();
  if (ours.tag_and_type() != theirs.tag_and_type() || random.chance(0.2) ||
      ours.wire_type() != protozero::pbf_wire_type::length_delimited) {
    return std::string(message) + gift;
  }
  const protozero::pbf_tag_type tag = ours.tag();
  const std::string inner = crossed(ours.get_string(), theirs.get_string());
  field.clear();
  protozero::pbf_writer(field).add_bytes(tag, inner);
  return std::accumulate(fields.begin(), fields.end(), std::string());
}

std::string Mutation::of_message(std::string_view message) {
  if (!donor.empty()) return crossed(message, donor);
  std::vector<std::string> fields = fields_of(message);
  if (fields.empty()) return of_text(std::string(message));
  const std::size_t index =
      random.chance(0.6) ? index_by_size(fields, random) : random.bits() % fields.size();
  const std::string old = std::move(fields[index]);
  std::string& field = fields[index] = "";
  protozero::pbf_reader reader(old);
  reader.next();
  const std::int64_t choice = random.integer(0, 31);
  if (choice == 1) {
    field = old + old;
  } else if (choice == 2) {
    field = fields[random.bits() % fields.size()] + old;
  } else if (choice == 0) {
    field.clear();
  } else if (reader.wire_type() == protozero::pbf_wire_type::varint) {
    const protozero::pbf_tag_type tag = reader.tag();
    protozero::pbf_writer(field).add_uint64(tag, of_number(reader.get_uint64()));
  } else if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
    const protozero::pbf_tag_type tag = reader.tag();
    const std::string inner = reader.get_string();
    protozero::pbf_writer(field).add_bytes(tag, choice < 6 ? of_text(inner) : of_message(inner));
  } else {
    field = old;
    field[field.size() - 1 - random.integer(0, 1)] = static_cast<char>(random.bits());
  }
  return std::accumulate(fields.begin(), fields.end(), std::string());
}

std::string Mutation::of_program(std::string_view file) {
  donor = std::string(description_of(donor));
  const std::string_view description = description_of(file);
  return std::string(file).replace(description.data() - file.data(), description.size(),
                                   of_message(description));
}

}  // namespace fusile::fuzz
