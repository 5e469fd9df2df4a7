// Reads a model's file, but steps over its large weights.
#include <algorithm>
#include <optional>
#include <protozero/exception.hpp>
#include <protozero/varint.hpp>

#include "fields.hpp"
#include "fusile/graph/tensor.hpp"
#include "messages.hpp"

namespace fusile::detail {
namespace {

enum class Part : std::uint8_t { model, function, graph, node, attribute, tensor, elements };

/// What a field holds, if weights may lie within it.
std::optional<Part> part_in(Part outer, std::uint64_t number) {
  struct Nesting {
    Part outer;
    field::Number number;
    Part inner;
  };
  using enum Part;
  for (const Nesting nesting : {Nesting{model, field::model::graph, graph},
                                {model, field::model::functions, function},
                                {function, field::function::node, node},
                                {graph, field::graph::node, node},
                                {graph, field::graph::initializer, tensor},
                                {node, field::node::attribute, attribute},
                                {attribute, field::attribute::g, graph},
                                {attribute, field::attribute::t, tensor},
                                {tensor, field::tensor::raw_data, elements}}) {
    if (nesting.outer == outer && nesting.number == number) return nesting.inner;
  }
  return std::nullopt;
}

class OutlineReader {
 public:
  explicit OutlineReader(const OpenFile& file) : file_(file), image_(allocate_bytes(file.size())) {}

  std::shared_ptr<const std::byte> run() {
    // If it is malformed, the parser will say how.
    (void)walk(Part::model, 0, file_.size(), 0);
    read_up_to(file_.size());
    return image_;
  }

 private:
  void read_up_to(Bytes end) {
    if (end <= done_) return;
    end = std::min(std::max(end, done_ + 32_KiB), file_.size());
    file_.read_into(done_, {image_.get() + done_, static_cast<std::size_t>(end - done_)});
    done_ = end;
  }

  std::optional<std::uint64_t> varint(Bytes& at, Bytes end) {
    end = std::min<Bytes>(end, at + protozero::max_varint_length);
    read_up_to(end);
    const auto* const start = reinterpret_cast<const char*>(image_.get());
    const char* next = start + at;
    try {
      const std::uint64_t value = protozero::decode_varint(&next, start + end);
      at = next - start;
      return value;
    } catch (const protozero::exception&) {
      return std::nullopt;
    }
  }

  /// False at the first field that ONNX's messages would not have.
  bool walk(Part part, Bytes at, Bytes end, int depth) {
    using Wire = protozero::pbf_wire_type;
    while (at < end) {
      const std::optional<std::uint64_t> key = varint(at, end);
      if (!key) return false;
      const auto wire = static_cast<Wire>(*key & 7U);
      const std::optional<std::uint64_t> value = wire == Wire::fixed32   ? 4
                                                 : wire == Wire::fixed64 ? 8
                                                                         : varint(at, end);
      if (!value) return false;
      if (wire == Wire::varint) continue;
      if (*value > static_cast<std::uint64_t>(end - at)) return false;
      const Bytes start = std::exchange(at, at + static_cast<Bytes>(*value));
      if (at - start < OpenFile::large_size) continue;
      const std::optional<Part> inner = part_in(part, *key >> 3U);
      if (!inner || wire != Wire::length_delimited || depth > 4 * deepest_nesting) continue;
      if (inner == Part::elements) {
        done_ = std::max(done_, at);
      } else if (!walk(*inner, start, at, depth + 1)) {
        return false;
      }
    }
    return true;
  }

  const OpenFile& file_;
  std::shared_ptr<std::byte>
      image_;  ///< What is stepped over is never touched, so takes no memory.
  Bytes done_ = 0;
};

}  // namespace

InputFile read_outline(const OpenFile& file) {
  if (file.size() >= 4_GiB) {
    const std::string_view format = file.foreign_format();
    fail_file(file.path(), "not an ONNX model but ", format.empty() ? "too large for one" : format);
  }
  return {file, file.is_held() ? file.read(0, file.size()) : OutlineReader(file).run()};
}

}  // namespace fusile::detail
