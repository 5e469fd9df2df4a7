#pragma once

#include <cstdint>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <string_view>

#include "fields.hpp"

namespace fusile::detail {

/// Builds one protobuf message, a field at a time.
class Encoder {
 public:
  Encoder& integer(field::Number number, std::int64_t value) {
    protozero::pbf_writer(bytes_).add_int64(number, value);
    return *this;
  }
  Encoder& real(field::Number number, double value) {
    protozero::pbf_writer(bytes_).add_float(number, static_cast<float>(value));
    return *this;
  }
  Encoder& text(field::Number number, std::string_view value) {
    start(number, value.size());
    bytes_ += value;
    return *this;
  }
  Encoder& message(field::Number number, const Encoder& value) {
    return text(number, value.bytes_);
  }
  /// A `StringStringEntryProto`.
  Encoder& entry(field::Number number, std::string_view key, std::string_view value) {
    return message(number, Encoder().text(field::entry::key, key).text(field::entry::value, value));
  }
  /// Opens a field whose `size` bytes the caller writes after this message's.
  Encoder& start(field::Number number, std::size_t size) {
    protozero::add_varint_to_buffer(
        &bytes_, protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited));
    protozero::add_varint_to_buffer(&bytes_, size);
    return *this;
  }
  /// Adds all the fields of `other`.
  Encoder& append(const Encoder& other) { return append(other.bytes_); }
  Encoder& append(std::string_view fields) {
    bytes_ += fields;
    return *this;
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

}  // namespace fusile::detail
