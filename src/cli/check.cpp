#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <set>

#include "engine.hpp"
#include "fusile/backend/reference/compare.hpp"
#include "fusile/onnx/tensor_file.hpp"
#include "inputs.hpp"
#include "verbs.hpp"

namespace fusile::cli {
namespace {

namespace fs = std::filesystem;

struct Verdict {
  Exit exit = Exit::done;
  std::size_t data_sets = 0;
  double error = 0;  ///< The largest difference of any element.
  double share = 0;  ///< The same, over the largest expected value of its output.
  std::string cause;
};

double largest_magnitude(const Tensor& tensor) {
  double largest = 0;
  for (const double value : tensor.values<double>()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

/// A wrong result is graver than a bad file, and that than a lack.
bool is_graver(Exit a, Exit b) { return a != Exit::done && (b == Exit::done || a < b); }

std::string_view status_of(Exit exit) {
  constexpr std::array<std::string_view, 4> words{"passed", "failed", "invalid", "unsupported"};
  return words[static_cast<std::size_t>(exit)];
}

std::set<fs::path> data_sets_of(const fs::path& folder) {
  std::set<fs::path> found;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const bool named = entry.path().filename().native().starts_with("test_data_set");
    if (named && entry.is_directory(error)) found.insert(entry.path());
  }
  if (found.empty()) detail::fail(ErrorKind::bad_file, "it has no folder test_data_set_0");
  return found;
}

/// One for each output of the graph: the tensor of its name, or else the one at its position.
std::vector<Tensor> expected_outputs(const Graph& graph, const fs::path& data_set) {
  const std::vector<NamedTensor> files = onnx::load_tensors(data_set, "output");
  if (files.size() > graph.output_count()) {
    detail::fail(ErrorKind::bad_file, "it expects ", counted(files.size(), "output"),
                 ", but the model has ", graph.output_count());
  }
  const detail::TensorsByName by_name(files);
  std::vector<Tensor> expected;
  for (std::size_t index = 0; index < graph.output_count(); ++index) {
    const Tensor* tensor = by_name.find(graph.output_name(index));
    if (tensor == nullptr && index < files.size()) tensor = &files[index].tensor;
    if (tensor == nullptr || tensor->dtype() == DType::none) {
      detail::fail(ErrorKind::bad_file, "it has no output_", index, ".pb for output ",
                   graph.output_name(index));
    }
    expected.push_back(*tensor);
  }
  return expected;
}

/// Integers are often indices, of which a near one is no better than any other.
reference::Tolerance tolerance_for(DType dtype, const Arguments& arguments) {
  if (arguments.rtol || arguments.atol)
    return reference::Tolerance::per_element(arguments.rtol.value_or(0),
                                             arguments.atol.value_or(0));
  return is_float(dtype) ? reference::Tolerance{} : reference::Tolerance::exact();
}

bool draws_numbers(const Graph& graph) {
  const std::vector<NodeId> nodes = graph.sorted_nodes();
  return std::any_of(nodes.begin(), nodes.end(),
                     [&](NodeId node) { return graph.attributes(node).contains("stream"); });
}

/// With `--range`, `engine` serves all of a case's data sets.
void check_data_set(const Arguments& arguments, const Settings& settings, const onnx::Model& model,
                    const fs::path& data_set, std::optional<Engine>& engine, Verdict& verdict) {
  const Bindings bindings{.inputs = model.name_inputs(onnx::load_tensors(data_set, "input"))};
  const bool generic = !settings.ranges.empty();
  const LoadedModel loaded{
      generic ? model.graph(settings.ops) : model.graph(bindings, settings.ops), bindings};
  if (!generic) require_all_inputs(loaded.graph, bindings.inputs);
  const std::vector<Tensor> expected = expected_outputs(loaded.graph, data_set);
  if (!generic || !engine) engine.emplace(settings, loaded, true);
  const std::vector<NamedTensor> outputs = engine->run(bindings.inputs);
  for (std::size_t index = 0; index < expected.size(); ++index) {
    const auto comparison = reference::compare(outputs[index].tensor, expected[index],
                                               tolerance_for(expected[index].dtype(), arguments));
    verdict.error = std::max(verdict.error, comparison.error);
    if (comparison.error > 0)
      verdict.share =
          std::max(verdict.share, comparison.error / largest_magnitude(expected[index]));
    if (comparison.matches || verdict.exit != Exit::done) continue;
    verdict.exit = Exit::failed;
    verdict.cause = join_text(data_set.filename().native(), ": output ", outputs[index].name, ": ",
                              comparison.description, engine->first_mistake(bindings.inputs));
    if (!draws_numbers(loaded.graph)) continue;
    verdict.exit = Exit::unsupported;
    verdict.cause += "; the model draws random numbers, which differ between runtimes";
  }
  ++verdict.data_sets;
}

Verdict check_case(const Arguments& arguments, const Settings& settings, const fs::path& folder) {
  Verdict verdict;
  std::string place;
  try {
    if (!settings.carry.empty())
      detail::fail(ErrorKind::bad_argument, "a case expects every output, so none can be carried");
    if (std::error_code error; !is_directory(folder, error)) {
      detail::fail(ErrorKind::bad_file, exists(folder, error) ? "not a" : "no such",
                   " folder; a case is one with model.onnx and test_data_set_0");
    }
    std::error_code unseen;
    const bool is_tflite =
        !exists(folder / "model.onnx", unseen) && exists(folder / "model.tflite", unseen);
    const onnx::Model model =
        open_model(folder / (is_tflite ? "model.tflite" : "model.onnx"), settings.ops);
    std::optional<Engine> engine;
    for (const fs::path& data_set : data_sets_of(folder)) {
      place = data_set.filename().native() + ": ";
      show_progress(join_text("checking ", data_set.native()));
      check_data_set(arguments, settings, model, data_set, engine, verdict);
    }
  } catch (const std::exception& error) {
    if (is_graver(exit_for(error), verdict.exit)) {
      verdict.exit = exit_for(error);
      verdict.cause = place + cause_of(error);
    }
  }
  return verdict;
}

}  // namespace

Exit check_verb(const Arguments& arguments) {
  const Settings settings(arguments);
  Exit gravest = Exit::done;
  std::string gravest_cause;
  std::array<std::size_t, 4> counts{};
  Json::Array cases;
  for (const std::string& folder : arguments.cases) {
    const Verdict verdict = check_case(arguments, settings, folder);
    ++counts[static_cast<std::size_t>(verdict.exit)];
    if (is_graver(verdict.exit, gravest)) {
      gravest = verdict.exit;
      gravest_cause = join_text(folder, ": ", verdict.cause);
    }
    Json::Object entry{{"case", folder}, {"status", status_of(verdict.exit)}};
    if (verdict.data_sets > 0)
      entry.insert(entry.end(),
                   {{"largest_difference", verdict.error}, {"relative_difference", verdict.share}});
    if (verdict.exit != Exit::done) entry.emplace_back("cause", verdict.cause);
    cases.emplace_back(std::move(entry));
    if (arguments.json) continue;
    print(fmt::format("{:<12}{}: ", status_of(verdict.exit), folder),
          verdict.exit != Exit::done
              ? verdict.cause
              : fmt::format("{}, largest difference {:.2g}", counted(verdict.data_sets, "data set"),
                            verdict.error));
  }
  Json::Object report{{"cases", std::move(cases)}};
  std::string tally;
  for (const Exit exit : {Exit::done, Exit::failed, Exit::bad_input, Exit::unsupported}) {
    const std::size_t count = counts[static_cast<std::size_t>(exit)];
    report.emplace_back(status_of(exit), count);
    if (count > 0) tally += join_text(tally.empty() ? "" : ", ", count, ' ', status_of(exit));
  }
  if (arguments.json) print(to_text(report));
  if (gravest != Exit::done) {
    print_message(arguments.cases.size() == 1 ? gravest_cause
                                              : join_text(tally, "; ", gravest_cause));
  }
  return gravest;
}

}  // namespace fusile::cli
