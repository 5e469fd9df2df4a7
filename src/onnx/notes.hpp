#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "encoder.hpp"
#include "fusile/graph/attributes.hpp"
#include "messages.hpp"

// Carries the `doc_string` and `metadata_props` of a model's parts from the reader to the writer.
// They can take megabytes, so `Graph::metadata` holds them as one tensor, which copies share.
namespace fusile::detail {

enum class Noted : std::uint8_t { node, attribute, initializer, input, output, value, body };

/// Tells a node from whatever rules make of it, and under its name.
inline std::string node_subject(std::string_view op, std::string_view name,
                                std::string_view attribute = {}) {
  return join_text(op, ' ', attribute, ' ', name);
}

class NoteWriter {
 public:
  void add(Noted kind, std::string_view subject, std::string_view fields);
  /// Those of the node and its attributes. `op` and `name` are as the graph has them.
  void add(const NodeMessage& node, std::string_view op, std::string_view name);
  /// Those of its initializers and values.
  void add(const GraphMessage& graph);
  void store(Attributes& metadata) const;

 private:
  Encoder entries_;
};

class NoteReader {
 public:
  /// `metadata` must outlive it.
  explicit NoteReader(const Attributes& metadata);

  /// The fields to append to the subject's message; mostly none.
  [[nodiscard]] std::string_view of(Noted kind, std::string_view subject) const;

 private:
  std::unordered_map<std::string_view, std::string_view> notes_;
};

}  // namespace fusile::detail
