#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "fusile/emit/emit.hpp"

namespace mica {

namespace op = fusile::op;
using fmt::format;
using fusile::CodeBody, fusile::CodedTile, fusile::Expr;
using Call = fusile::CodedStepCall;

/// The most axes that a tile has in steps.h.
inline constexpr std::size_t most_axes = 6;

/// Writes a C function for each kernel, and a call for each task.
class CBackend {
 public:
  std::string functions;
  std::string table;  ///< Each task's function, and its count of blocks.
  std::string calls;

  void kernel(const fusile::KernelCode& code, const CodeBody& body) {
    braced(format("static void {}(char* const* argument, long block)", code.name), body);
  }
  void loop(const Expr& index, const Expr& count, const CodeBody& body) {
    braced(format("FOR({}, {})", to_string(index), to_string(count)), body);
  }
  void define(const Expr& name, const Expr& value) {
    line(format("const long {} = {};", to_string(name), to_string(value)));
  }
  void transfer(const fusile::CodedTransfer& dma) {
    line(format("memcpy({}, {}, {});", address(dma.to), address(dma.from), to_string(dma.row)));
  }
  void launch(const fusile::KernelLaunch& launch) {
    table += format("  {{{}, {}}},\n", launch.name, launch.task.block_count());
    calls += format("  run_task({}, (char*[]){{", tasks_++);
    for (const fusile::Place& place : launch.arguments) calls += to_string(place) + ", ";
    calls += "});\n";
  }

  void step(op::Add /*op*/, const Call& call) { map(call, "{} + {}"); }
  void step(op::Sub /*op*/, const Call& call) { map(call, "{} - {}"); }
  void step(op::Mul /*op*/, const Call& call) { map(call, "{} * {}"); }
  void step(op::Div /*op*/, const Call& call) { map(call, "{} / {}"); }
  void step(op::Neg /*op*/, const Call& call) { map(call, "-{}"); }
  void step(op::Relu /*op*/, const Call& call) { map(call, "larger({}, 0)"); }
  void step(op::Clip /*op*/, const Call& call) { map(call, "smaller(larger({}, {}), {})"); }
  void step(op::Sqrt /*op*/, const Call& call) { map(call, "sqrtf({})"); }
  void step(op::Exp /*op*/, const Call& call) { map(call, "expf({})"); }
  void step(op::Erf /*op*/, const Call& call) { map(call, "erff({})"); }
  void step(op::Tanh /*op*/, const Call& call) { map(call, "tanhf({})"); }
  void step(op::Sigmoid /*op*/, const Call& call) { map(call, "1 / (1 + expf(-{}))"); }
  void step(op::IsNaN /*op*/, const Call& call) { map(call, "isnan({})"); }
  void step(op::And /*op*/, const Call& call) { map(call, "{} && {}"); }
  void step(op::Where /*op*/, const Call& call) { map(call, "{} ? {} : {}"); }
  void step(op::Cast /*op*/, const Call& call) { map(call, "{}"); }

  void step(op::Gather /*op*/, const Call& call) {
    const CodedTile& rows = call.inputs[0];
    with({call.outputs.data(), &rows, &call.inputs[1]}, true,
         format(
             "EACH(y) AT({0}, y) = *({0}*)(&AT(char, a) + checked_index(AT({1}, b), {2}) * {3});",
             type(rows), type(call.inputs[1]), rows.buffer->whole[0], to_string(rows.strides[0])));
  }

  void step(op::ReduceSum /*op*/, const Call& call) { fold(call, "0", "sum", 1); }
  void step(op::ReduceMax /*op*/, const Call& call) { fold(call, "-INFINITY", "larger", 1); }
  void step(op::ReduceMean /*op*/, const Call& call) {
    fold(call, "0", "sum",
         fusile::element_count(call.inputs[0].buffer->whole) /
             fusile::element_count(call.outputs[0].buffer->whole));
  }
  void step(op::GlobalAveragePool /*op*/, const Call& call) { step(op::ReduceMean(), call); }

  void step(op::MatMul /*op*/, const Call& call) { apply(call, "0", "multiply(y, a, b);"); }
  void step(op::MaxPool /*op*/, const Call& call) {
    apply(call, "-INFINITY", format("pool(y, a, {});", window(call)));
  }
  void step(op::Conv /*op*/, const Call& call) {
    const fusile::Extents& filters = call.inputs[1].buffer->whole;
    const std::int64_t each_group = filters[0] / call.step.attributes.integer("group");
    apply(call, "0",
          format("convolve(y, a, b, {}, {}, {});", window(call), each_group, filters[1]));
  }

 private:
  void line(const std::string& text) { functions += std::string(2 * depth_, ' ') + text + '\n'; }
  void braced(const std::string& head, const CodeBody& body) {
    line(head + " {");
    ++depth_;
    body();
    --depth_;
    line("}");
  }

  static std::string address(const fusile::CodedPlace& place) {
    const bool outside = place.space == fusile::Space::argument;
    return format(
        "{} + ({})",
        outside ? format("argument[{}]", place.index) : std::string(to_string(place.space)),
        to_string(place.offset));
  }
  static std::string_view type(const CodedTile& tile) {
    const fusile::DType dtype = tile.buffer->dtype;
    return dtype == fusile::DType::float32   ? "float"
           : dtype == fusile::DType::boolean ? "bool"
                                             : "int64_t";
  }
  static std::string six(const CodedTile::Indices& values, int filler) {
    std::vector<std::string> texts(most_axes - values.size(), std::to_string(filler));
    for (const Expr& value : values) texts.push_back(to_string(value));
    return format("{{{}}}", fmt::join(texts, ", "));
  }
  static std::string window(const Call& call) {
    const auto two = [&](const char* key) {
      return format("{{{}}}",
                    fmt::join(std::span(call.step.attributes.integers(key).data(), 2), ", "));
    };
    return format("(Window){{{}, {}, {}, {}}}", two("kernel_shape"), two("strides"),
                  two("dilations"), two("pads"));
  }

  /// Names the tiles `y`, `a`, `b` and `c`, perhaps each laid along the first, for one statement.
  void with(const std::vector<const CodedTile*>& tiles, bool aligned,
            const std::string& statement) {
    braced("", [&] {
      for (std::size_t index = 0; index < tiles.size(); ++index) {
        if (tiles[index]->buffer == nullptr) continue;
        const CodedTile& tile = *tiles[index];
        line(format("const Tile {} = {{{}, {}, {}, {}}};", "yabc"[index], address(tile.place),
                    six(tile.origin, 0), six(tile.extents, 1),
                    six(aligned&& index > 0 ? tile.strides_along(*tiles[0]) : tile.strides, 0)));
      }
      line(statement);
    });
  }

  void map(const Call& call, std::string_view formula) {
    std::vector<const CodedTile*> tiles{call.outputs.data()};
    std::array<std::string, 3> terms{"", "-FLT_MAX", "FLT_MAX"};  // Clip's defaults.
    for (std::size_t index = 0; index < call.inputs.size(); ++index) {
      tiles.push_back(&call.inputs[index]);
      if (call.has(index))
        terms.at(index) = format("AT({}, {})", type(call.inputs[index]), "abc"[index]);
    }
    with(tiles, false,
         format("EACH(y) AT({}, y) = {};", type(*tiles[0]),
                format(fmt::runtime(formula), terms[0], terms[1], terms[2])));
  }

  /// A whole step is its three phases, with the result as its own partial sums.
  void reduce(const Call& call, std::string_view first, const std::string& last,
              const std::function<void(const CodedTile&)>& take_in) {
    using enum fusile::Step::Phase;
    const fusile::Step::Phase phase = call.step.phase;
    const CodedTile& sums = phase == whole ? call.outputs[0] : call.scratch;
    if (phase == whole || phase == init)
      with({&sums}, false, format("EACH(y) AT(float, y) = {};", first));
    if (phase == whole || phase == update) take_in(sums);
    if (!call.step.makes_results()) return;
    with({call.outputs.data(), &sums, call.has(2) ? &call.inputs[2] : &sums}, true,
         format("EACH(y) AT(float, y) = AT(float, a){};", last));
  }

  /// An instruction of the chip takes in the first two operands. A third is a bias.
  void apply(const Call& call, std::string_view first, const std::string& instruction) {
    reduce(call, first, call.has(2) ? " + AT(float, b)" : "", [&](const CodedTile& sums) {
      with({&sums, call.inputs.data(), &call.inputs[call.has(1) ? 1 : 0]}, false, instruction);
    });
  }

  void fold(const Call& call, std::string_view first, std::string_view combine,
            std::int64_t divisor) {
    reduce(call, first, format(" / {}.0F", divisor), [&](const CodedTile& sums) {
      with({call.inputs.data(), &sums}, true,
           format("EACH(y) AT(float, a) = {}(AT(float, a), AT(float, y));", combine));
    });
  }

  std::size_t depth_ = 0;
  std::size_t tasks_ = 0;
};

}  // namespace mica
