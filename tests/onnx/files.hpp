#pragma once

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <protozero/pbf_writer.hpp>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// Makes ONNX files field by field, so that tests of the reader owe nothing to the writer.
namespace fusile::test {

/// A folder that lasts as long as the test. Its name has a space and an accent.
class Folder {
 public:
  Folder() {
    std::string name = std::filesystem::temp_directory_path() / "fusile tést XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("no temporary folder");
    path_ = name;
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { remove_all(path_); }

  std::string operator/(std::string_view name) const { return path_ / name; }

  std::string write(std::string_view name, std::string_view bytes) const {  // NOLINT(*-nodiscard)
    create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

  [[nodiscard]] std::string read(std::string_view name) const {
    std::ifstream file(path_ / name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  /// The names in a subfolder, sorted, with a space after each.
  [[nodiscard]] std::string listing(std::string_view name = {}) const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(path_ / name)) {
      names.insert(entry.path().filename());
    }
    std::string text;
    for (const std::string& entry : names) text.append(entry) += ' ';
    return text;
  }

 private:
  std::filesystem::path path_;
};

inline bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Messages are their bytes, so `+` adds fields to one.
namespace proto {

using Message = std::string;
using List = std::vector<std::string>;
using Numbers = std::vector<std::int64_t>;

inline constexpr int float32 = 1, int8 = 3, int64 = 7, text = 8, boolean = 9, float16 = 10;

inline Message field(std::uint32_t number, std::int64_t value) {
  Message bytes;
  protozero::pbf_writer(bytes).add_int64(number, value);
  return bytes;
}

inline Message field(std::uint32_t number, std::string_view value) {
  Message bytes;
  protozero::pbf_writer(bytes).add_bytes(number, value.data(), value.size());
  return bytes;
}

inline Message float_field(std::uint32_t number, float value) {
  Message bytes;
  protozero::pbf_writer(bytes).add_float(number, value);
  return bytes;
}

template <class Values = List>
Message fields(std::uint32_t number, const Values& values) {
  Message bytes;
  for (const auto& value : values) bytes += field(number, value);
  return bytes;
}

inline Message entry(std::uint32_t number, std::string_view key, std::string_view value) {
  return field(number, field(1, key) + field(2, value));
}

template <class T>
Message raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// Without its elements.
inline Message tensor(std::string_view name, int type, const Numbers& extents) {
  return fields(1, extents) + field(2, type) + field(8, name);
}

inline Message floats(std::string_view name, const Numbers& extents,
                      const std::vector<float>& values) {
  return tensor(name, float32, extents) + field(9, raw(values));
}

inline Message integers(std::string_view name, const Numbers& extents, const Numbers& values) {
  return tensor(name, int64, extents) + field(9, raw(values));
}

inline Message external(std::string_view location, std::string_view offset) {
  return entry(13, "location", location) + entry(13, "offset", offset) + field(14, 1);
}

/// Each axis is a number, a symbol, or empty for a nameless one.
inline Message value(std::string_view name, const List& axes, int type = float32) {
  Message shape;
  for (const std::string& axis : axes) {
    const bool is_number = axis.find_first_of("-0123456789") == 0;
    shape += field(1, axis.empty() ? "" : is_number ? field(1, std::stoll(axis)) : field(2, axis));
  }
  return field(1, name) + field(2, field(1, field(1, type) + field(2, shape)));
}

/// An output, or an input of a nested graph, that declares no type.
inline Message untyped(std::string_view name) { return field(1, name); }

inline Message attribute(std::string_view name, int type, const Message& contents) {
  return field(5, field(1, name) + field(20, type) + contents);
}
inline Message with_real(std::string_view name, float number) {
  return attribute(name, 1, float_field(2, number));
}
inline Message with_integer(std::string_view name, std::int64_t number) {
  return attribute(name, 2, field(3, number));
}
inline Message with_text(std::string_view name, std::string_view words) {
  return attribute(name, 3, field(4, words));
}
inline Message with_graph(std::string_view name, const Message& body) {
  return attribute(name, 5, field(6, body));
}
inline Message with_integers(std::string_view name, const Numbers& numbers) {
  return attribute(name, 7, fields(8, numbers));
}
inline Message named(std::string_view name) { return field(3, name); }
inline Message in_domain(std::string_view domain) { return field(7, domain); }

inline Message node(std::string_view op, const List& inputs, const List& outputs) {
  return fields(1, inputs) + fields(2, outputs) + field(4, op);
}

inline Message graph(const List& inputs, const List& nodes, const List& outputs,
                     const List& initializers = {}) {
  Message bytes = fields(1, nodes) + fields(5, initializers) + fields(11, inputs);
  for (const std::string& name : outputs) bytes += field(12, untyped(name));
  return bytes;
}

inline Message model(const Message& main_graph, int opset = 18, int ir_version = 8) {
  return field(1, ir_version) + field(7, main_graph) + field(8, field(2, opset));
}

/// A field of a model: a function in the domain `local`.
inline Message function(std::string_view name, const List& inputs, const List& nodes,
                        const List& outputs, int opset = 18, const Message& more = {}) {
  return field(25, field(1, name) + fields(4, inputs) + fields(5, outputs) + fields(7, nodes) +
                       field(9, field(2, opset)) + field(10, "local") + more);
}

/// A NumPy file of version 1.
inline Message npy(std::string_view type, std::string_view shape, const Message& elements,
                   bool fortran_order = false) {
  const std::string header = "{'descr': '" + std::string(type) +
                             "', 'fortran_order': " + (fortran_order ? "True" : "False") +
                             ", 'shape': " + std::string(shape) + ", }\n";
  return "\x93NUMPY\x01" + Message{'\0', static_cast<char>(header.size()), '\0'} + header +
         elements;
}

}  // namespace proto
}  // namespace fusile::test
