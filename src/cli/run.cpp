#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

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
  if (is_float(tensor.dtype()) || is_compact(tensor.dtype())) {
    append(read<double>(head), "{:.6g} ");
  } else if (tensor.dtype() == DType::uint64) {
    append(read<std::uint64_t>(head), "{} ");
  } else {
    append(read<std::int64_t>(head), "{} ");
  }
  return tensor.size() > most ? text + "..." : text;
}

/// They are named rather than removed, since they may be all that is left of an earlier run.
void warn_of_stale_outputs(const std::string& folder, std::size_t written,
                           const CompileOptions& options) {
  std::map<std::int64_t, std::string> stale;
  std::error_code error;
  for (const auto& [number, path] : detail::numbered_tensor_files(folder, "output", error)) {
    if (static_cast<std::size_t>(number) >= written) stale[number] = path.filename();
  }
  std::vector<std::string> names;
  names.reserve(stale.size());
  for (const auto& [index, name] : stale) names.push_back(name);
  if (!names.empty())
    detail::warn(options, folder, " also holds ", with_commas(names), ", of an earlier run");
}

}  // namespace

Exit run_verb(const Arguments& arguments) {
  const Settings settings(arguments);
  auto [engine, inputs, seeded, sizes] = open_job(arguments, settings, true);
  show_progress("running");
  const std::vector<NamedTensor> outputs = engine.run(inputs);
  if (!arguments.output.empty()) {
    onnx::save_tensors(arguments.output, "output", outputs);
    warn_of_stale_outputs(arguments.output, outputs.size(), settings.options);
  }
  // With --json alone, no element is shown or kept.
  if (seeded && (!arguments.output.empty() || !arguments.json)) {
    detail::warn(
        settings.options,
        "no inputs are given, so the outputs are those of made-up ones; give --inputs or --input");
  }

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
    if (engine.runner() != nullptr) {
      if (const auto counted = engine.runner()->counted_dram_bytes())
        report.emplace_back("counted_dram_bytes", *counted);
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
