#include <fmt/core.h>

#include <algorithm>

#include "figures.hpp"
#include "fusile/onnx/tensor_file.hpp"
#include "inputs.hpp"
#include "verbs.hpp"

namespace fusile::cli {
namespace {

std::string first_elements(const Tensor& tensor) {
  constexpr std::int64_t most = 6;
  const TensorView head =
      tensor.reshaped({tensor.size()}).view().part({{0}, {std::min(tensor.size(), most)}});
  std::string text;
  const auto append = [&](const auto& values, const char* format) {
    for (const auto value : values) text += fmt::format(fmt::runtime(format), value);
  };
  if (is_float(tensor.dtype())) {
    append(read<double>(head), "{:.6g} ");
  } else if (tensor.dtype() == DType::uint64) {
    append(read<std::uint64_t>(head), "{} ");
  } else {
    append(read<std::int64_t>(head), "{} ");
  }
  return tensor.size() > most ? text + "..." : text;
}

}  // namespace

Exit run_verb(const Arguments& arguments) {
  auto [engine, inputs] = open_job(arguments, Settings(arguments), true);
  show_progress("running");
  const std::vector<NamedTensor> outputs = engine.run(inputs);
  if (!arguments.output.empty()) onnx::save_tensors(arguments.output, "output", outputs);

  Table table;
  Json::Array described;
  for (const auto& [name, tensor] : outputs) {
    table.push_back({name, to_string(tensor.type()), first_elements(tensor)});
    described.emplace_back(Json::Object{{"name", name},
                                        {"type", to_string(tensor.dtype())},
                                        {"shape", Json::list_of(tensor.extents())}});
  }
  if (arguments.json) {
    Json::Object report = figures_of(engine);
    if (engine.session() != nullptr && engine.session()->simulator() != nullptr) {
      report.emplace_back("counted_dram_bytes",
                          engine.session()->simulator()->counted_dram_bytes());
    }
    report.emplace_back("outputs", std::move(described));
    print(to_text(report));
  } else {
    print_table(table);
    print_fallbacks(engine);
  }
  return Exit::done;
}

}  // namespace fusile::cli
