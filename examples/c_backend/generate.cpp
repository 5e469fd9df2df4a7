#include "c_backend/generate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>
#include <map>
#include <set>

#include "c_backend/chip.hpp"
#include "fusile/program/weights.hpp"

namespace mica {
namespace {

using namespace fusile;
using fmt::format;
using Numbers = std::vector<std::int64_t>;

/// A C initialiser of six, with `filler` in front.
std::string six(const auto& items, const auto& filler) {
  if (items.size() > most_axes) throw Error(ErrorKind::unsupported, "a tensor has over six axes");
  std::vector<std::string> texts(most_axes - items.size(), format("{}", filler));
  for (const auto& item : items) texts.push_back(format("{}", item));
  return format("{{{}}}", fmt::join(texts, ", "));
}

/// A model's names are only ever text, whatever they hold.
std::string c_string(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char letter : text)
    literal += std::isalnum(letter) != 0 ? std::string(1, static_cast<char>(letter))
                                         : format("\\{:03o}", letter);
  return literal + '"';
}

std::string_view c_type(DType dtype) {
  if (dtype == DType::float32) return "float";
  return dtype == DType::boolean ? "uint8_t" : dtype == DType::int32 ? "int32_t" : "int64_t";
}

/// One function for one tile program. Buffer `n` is `bn`, and the tile that it holds `tn`.
class KernelWriter {
 public:
  explicit KernelWriter(const Kernel& kernel) : buffers_(kernel.program.buffers) {
    const TileProgram& program = kernel.program;
    line("static void {}(const Task* task, char* const* address, long block) {{", kernel.signature);
    ++depth_;
    line("Loop loops[{}];", program.loops.size() + 1);
    line("Tile view, table;");
    for (std::size_t index = program.loops.size(); index-- > 0;) {
      const TileLoop& loop = program.loops[index];
      line("loops[{0}] = enter(task->origin[{0}], {1}, {2}, {3}, block % {4}), block /= {4};",
           index, loop.extent, loop.block, loop.tile, loop.blocks());
    }
    for (std::size_t index = 0; index < buffers_.size(); ++index) declare(index);
    for (const Instruction& instruction : program.body)
      std::visit([&](const auto& one) { write(one); }, instruction);
  }

  [[nodiscard]] std::string text() const { return text_ + "}\n\n"; }

 private:
  template <class... Values>
  void line(fmt::format_string<Values...> form, Values&&... values) {
    text_ += std::string(2 * depth_, ' ') + format(form, std::forward<Values>(values)...) + '\n';
  }

  /// Where the first of a buffer's own axes lies among the six.
  [[nodiscard]] std::int64_t lead(std::size_t buffer) const {
    return std::int64_t{most_axes} - std::ssize(buffers_[buffer].whole);
  }

  void declare(std::size_t index) {
    const Buffer& buffer = buffers_[index];
    std::vector<std::string> axes;
    for (std::size_t axis = 0; axis < buffer.whole.size(); ++axis) {
      const AxisAccess& a = buffer.access[axis];
      axes.push_back(format("{{{}, {}, {}, {}, {}, {}, {}}}", buffer.whole[axis],
                            a.kind == AxisAccess::Kind::window ? a.axis : -1, a.stride, a.offset,
                            a.extent, a.divisor, a.shift));
    }
    const Layout plain = row_major(most_axes);
    Numbers layout(plain.begin(), plain.end());
    for (std::size_t level = 0; level < buffer.layout.size(); ++level)
      layout[lead(index) + level] = lead(index) + static_cast<std::int64_t>(buffer.layout[level]);
    line("static const Buffer b{} = {{{} + {}, {}, {}, {}}};", index,
         buffer.memory == Memory::l0c ? "accumulator" : "scratchpad", buffer.offset,
         size_of(buffer.dtype), six(layout, 0), six(axes, "{1, -1}"));
    line("Tile t{};", index);
  }

  void fill(std::size_t buffer) { line("t{0} = tile_of(&b{0}, loops);", buffer); }

  [[nodiscard]] std::string element(std::size_t buffer) const {
    return format("AT({}, t{})", c_type(buffers_[buffer].dtype), buffer);
  }

  void write(const For& loop) {
    line("do {{");
    open_.push_back(loop.loop);
    ++depth_;
  }

  void write(const End& /*end*/) {
    --depth_;
    line("}} while (advance(&loops[{}]));", open_.back());
    open_.pop_back();
  }

  void write(const Load& load) {
    fill(load.buffer);
    const std::string outside =
        format("part_of(task->arguments[{0}], address[{0}], t{1})", load.argument, load.buffer);
    if (buffers_[load.buffer].memory == Memory::global)
      return line("t{} = {};", load.buffer, outside);
    line("copy(t{0}, {1}, b{0}.element_size);", load.buffer, outside);
  }

  void write(const Store& store) {
    line("copy(part_of(task->arguments[{0}], address[{0}], t{1}), t{1}, b{1}.element_size);",
         store.argument, store.buffer);
  }

  void write(const Move& move) {
    fill(move.to);
    line("copy(t{0}, t{1}, b{0}.element_size);", move.to, move.from);
  }

  void write(const Wait& /*wait*/) {}  // Copies end before they return.

  void write(const Step& step) {
    const std::size_t result = step.outputs[0];
    if (step.makes_results()) fill(result);
    if (step.op->op_class == OpClass::elementwise) {
      line("EACH(t{}) {} = {};", result, element(result), formula(step));
    } else if (step.op->op_class == OpClass::gather) {
      gather(step);
    } else {
      reduce(step);
    }
  }

  [[nodiscard]] std::string formula(const Step& step) const {
    static const std::map<std::string_view, std::string_view> formulas{
        {"Add", "{} + {}"},
        {"Sub", "{} - {}"},
        {"Mul", "{} * {}"},
        {"Div", "{} / {}"},
        {"Neg", "-{}"},
        {"Relu", "larger({}, 0)"},
        {"Clip", "smaller(larger({}, {}), {})"},
        {"Sqrt", "sqrtf({})"},
        {"Exp", "expf({})"},
        {"Erf", "erff({})"},
        {"Tanh", "tanhf({})"},
        {"Sigmoid", "1 / (1 + expf(-{}))"},
        {"IsNaN", "isnan({}) != 0"},
        {"And", "{} && {}"},
        {"Where", "{} ? {} : {}"},
        {"Cast", "{}"}};
    std::array<std::string, 3> operands{"", "-FLT_MAX", "FLT_MAX"};  // Clip's defaults.
    for (std::size_t index = 0; index < step.inputs.size(); ++index) {
      if (step.inputs[index] != no_buffer) operands.at(index) = element(step.inputs[index]);
    }
    const bool tests =
        step.op->key.name == "Cast" && buffers_[step.outputs[0]].dtype == DType::boolean;
    return format(fmt::runtime(tests ? "{} != 0" : formulas.at(step.op->key.name)), operands[0],
                  operands[1], operands[2]);
  }

  /// Declares `view`: the tile of `moved`, with each axis put where `frame` follows the same loop.
  void align(std::size_t moved, std::size_t frame) {
    const auto loop_of = [](const AxisAccess& a) {
      return a.kind == AxisAccess::Kind::window ? a.axis : -1;
    };
    Numbers axes;
    for (const AxisAccess& wanted : buffers_[frame].access) {
      const Access& own = buffers_[moved].access;
      const auto same = std::find_if(own.begin(), own.end(), [&](const AxisAccess& a) {
        return loop_of(a) == loop_of(wanted);
      });
      axes.push_back(loop_of(wanted) < 0 || same == own.end() ? -1
                                                              : lead(moved) + (same - own.begin()));
    }
    line("view = along(t{}, (int[]){});", moved, six(axes, -1));
  }

  void gather(const Step& step) {
    const std::size_t table = step.inputs[0];
    const std::size_t result = step.outputs[0];
    const std::string_view type = c_type(buffers_[result].dtype);
    align(table, result);
    line("table = view;");
    align(step.inputs[1], result);
    line(
        "EACH(t{0}) {1} = *({2}*)(&AT(char, table) + checked_index(AT({3}, view), {4}) * "
        "t{5}.stride[{6}]);",
        result, element(result), type, c_type(buffers_[step.inputs[1]].dtype),
        buffers_[table].whole[0], table, lead(table));
  }

  /// A whole step is its three phases, with the result as its own partial sums.
  void reduce(const Step& step) {
    using enum Step::Phase;
    const std::string_view name = step.op->key.name;
    const std::size_t result = step.outputs[0];
    const std::size_t sums = step.phase == whole ? result : step.scratch;
    if (step.phase == init) fill(sums);
    if (step.phase == whole || step.phase == init) {
      line("EACH(t{}) {} = {};", sums, element(sums),
           name == "MaxPool" || name == "ReduceMax" ? "-INFINITY" : "0");
    }
    if (step.phase == whole || step.phase == update) accumulate(step, sums);
    if (!step.makes_results()) return;
    std::string last = element(sums);
    if (name == "ReduceMean" || name == "GlobalAveragePool") {
      last += format(" / {}.0F", element_count(buffers_[step.inputs[0]].whole) /
                                     element_count(buffers_[result].whole));
    } else if (name == "Conv" && step.inputs.size() > 2) {
      align(step.inputs[2], result);
      last += " + AT(float, view)";
    }
    line("EACH(t{}) {} = {};", result, element(result), last);
  }

  void accumulate(const Step& step, std::size_t sums) {
    const std::string_view name = step.op->key.name;
    const std::size_t x = step.inputs[0];
    const auto window = [&] {
      const auto two = [&](const char* key) {
        return fmt::join(std::span(step.attributes.integers(key).data(), 2), ", ");
      };
      return format("(Window){{{{{}}}, {{{}}}, {{{}}}, {{{}}}}}", two("kernel_shape"),
                    two("strides"), two("dilations"), two("pads"));
    };
    if (name == "MatMul") return line("multiply(t{}, t{}, t{});", sums, x, step.inputs[1]);
    if (name == "MaxPool") return line("pool(t{}, t{}, {});", sums, x, window());
    if (name == "Conv") {
      const Extents& filters = buffers_[step.inputs[1]].whole;
      return line("convolve(t{}, t{}, t{}, {}, {}, {});", sums, x, step.inputs[1], window(),
                  filters[0] / step.attributes.integer("group"), filters[1]);
    }
    align(sums, x);
    line("EACH(t{}) AT(float, view) = {}(AT(float, view){} {});", x,
         name == "ReduceMax" ? "larger" : "", name == "ReduceMax" ? "," : " +", element(x));
  }

  const std::vector<Buffer>& buffers_;
  std::vector<std::size_t> open_;
  std::size_t depth_ = 0;
  std::string text_;
};

std::string region_of(const Address& address) {
  const bool is_port =
      address.region == MemoryRegion::input || address.region == MemoryRegion::output;
  return format("{}{}", to_string(address.region), is_port ? format("_{}", address.index) : "");
}

std::string task_entry(const Task& task) {
  std::vector<std::string> arguments;
  for (const Argument& argument : task.arguments) {
    Extents strides = argument.strides;
    for (std::int64_t& stride : strides) stride *= size_of(argument.dtype);
    arguments.push_back(
        format("{{NULL, {}, {{0}}, {}}}", six(argument.box.origin, 0), six(strides, 0)));
  }
  Numbers origin(task.origin.begin(), task.origin.end());
  origin.push_back(0);  // C has no empty arrays.
  return format("  {{{}, {}, {}, (const long[]){{{}}}, (const Tile[]){{{}}}}},\n",
                c_string(task.name), task.kernel->signature, task.block_count(),
                fmt::join(origin, ", "), fmt::join(arguments, ", "));
}

std::string main_function(const Program& program) {
  std::string text = "int main(void) {\n";
  std::string clean_up;
  const auto allocate = [&](const std::string& name, std::string_view file, Bytes size) {
    text += format("  char* {} = region({}, {});\n", name,
                   file.empty() ? "NULL" : format("\"{}.bin\"", file), size);
    clean_up += format("  free({});\n", name);
  };
  allocate("data", "", program.data_size());
  allocate("weight", "weights", program.weight_size());
  for (const Port& port : program.inputs())
    allocate(region_of(port.address), region_of(port.address), port.size());
  for (const Port& port : program.outputs()) allocate(region_of(port.address), "", port.size());
  for (std::size_t index = 0; const Task& task : program.tasks()) {
    std::vector<std::string> addresses;
    addresses.reserve(task.arguments.size());
    for (const Argument& argument : task.arguments)
      addresses.push_back(format("{} + {}", region_of(argument.address), argument.address.offset));
    text += format("  run_task({}, (char*[]){{{}}});\n", index++, fmt::join(addresses, ", "));
  }
  for (const Port& port : program.outputs())
    text += format("  save(\"{0}.bin\", {0}, {1});\n", region_of(port.address), port.size());
  return text + clean_up + "}\n";
}

}  // namespace

std::string generate_c(const Program& program) {
  std::string text = format(R"(#include "steps.h"

static _Alignas(32) char scratchpad[{}];
static _Alignas(32) char accumulator[{}];

typedef struct Task {{
  const char* name;
  void (*kernel)(const struct Task*, char* const* address, long block);
  long blocks;
  const long* origin;
  const Tile* arguments;
}} Task;

)",
                            program.target().ub_size, program.target().l0c_size);
  std::set<std::string_view> written;
  std::string tasks;
  for (const Task& task : program.tasks()) {
    if (!runs_on_cores(task.kernel->kind))
      throw Error(ErrorKind::unsupported, task.fallback_reason, task.name);
    if (written.insert(task.kernel->signature).second) text += KernelWriter(*task.kernel).text();
    tasks += task_entry(task);
  }
  return text +
         format(R"(static const Task tasks[] = {{
{}  {{0}}}};

// One core takes the blocks in turn. On a real chip, each would go to the next free one.
void run_task(long index, char* const* addresses) {{
  FOR(block, tasks[index].blocks) tasks[index].kernel(&tasks[index], addresses, block);
}}

)",
                tasks) +
         main_function(program);
}

void write_file(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  if (!file.flush()) throw Error(ErrorKind::bad_file, "cannot write " + path.string());
}

void write_project(const Program& program, const std::filesystem::path& folder) {
  const std::string source = generate_c(program);
  std::filesystem::create_directories(folder);
  write_file(folder / "model.c", std::as_bytes(std::span(source)));
  write_file(folder / "weights.bin", weight_region(program).bytes());
}

}  // namespace mica
