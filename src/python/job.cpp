#include "job.hpp"

#include "../compile/chip_json.hpp"
#include "../driver/explain.hpp"
#include "../driver/figures.hpp"
#include "../driver/placements.hpp"
#include "fusile/runtime/program_file.hpp"

namespace fusile::python {
namespace {

using detail::Json;

driver::Request request_from(const Words& words) {
  driver::Request request;
  for (const auto& [name, value] : words) set(request, name, value);
  return request;
}

}  // namespace

Job::Job(const Words& words, Bindings given, const driver::WarningHandler& on_warning)
    : request(request_from(words)), settings(request, on_warning), bindings(std::move(given)) {}

void Job::open(const std::filesystem::path& path) {
  title = driver::title_of(path);
  if (is_program_file(path)) {
    program = driver::open_program(path, settings.ops, settings.chips);
  } else {
    opened.emplace(path);
  }
}

void Job::open(const onnx::MemoryFile& file) { opened.emplace(file); }

const onnx::Model& Job::model() const {
  if (!opened)
    detail::fail(ErrorKind::bad_argument, "a program has no graph; give the model that it is of");
  return *opened;
}

driver::LoadedModel Job::loaded() const { return driver::load(model(), bindings, settings); }

driver::LoadedModel Job::sized() const {
  driver::LoadedModel all = loaded();
  require_static_inputs(all.graph);
  return all;
}

CachedProgram Job::compile() const {
  if (program) {
    const bool sized = !bindings.dims.empty() || !bindings.shapes.empty();
    driver::check_program_request(request, settings, *program, title, sized);
    return {*program};
  }
  if (!settings.is_generic()) return driver::compile_exact(settings, sized());
  return driver::compile_ranges(settings, load_open(model(), bindings, settings));
}

std::string Job::targets() const {
  Json::Array all;
  for (const Target& chip : settings.chips)
    all.emplace_back(detail::traits_of(chip, settings.chips));
  return to_text(Json(std::move(all)));
}

std::string Job::placements() const {
  Compilation how = settings.compilation();
  how.options.bindings = bindings;
  Json::Array nodes;
  for (const auto& [name, op, placement, reason] :
       driver::place_nodes(model(), how, settings.ops)) {
    nodes.emplace_back(Json::Object{
        {"name", name}, {"op", op}, {"runs", to_string(placement)}, {"reason", reason}});
  }
  return to_text(Json(std::move(nodes)));
}

std::string Job::explain(const std::optional<std::string>& pattern,
                         const std::optional<std::string>& node) const {
  if (!pattern) return to_text(Json(to_json(explain_whole_plan(settings, loaded(), node))));
  const pattern::PatternInfo& info = find_pattern(settings, *pattern);
  return to_text(Json(to_json(explain_pattern(settings, loaded(), info, node))));
}

std::pair<std::string, std::string> Job::sweep(
    const std::vector<std::pair<std::string, std::vector<std::string>>>& varied) const {
  std::vector<Variation> variations;
  variations.reserve(varied.size());
  for (const auto& [trait, values] : varied) variations.push_back({trait, values});
  const Sweep found = driver::sweep(settings, sized(), variations);
  return {to_text(Json(driver::points_of(found))), driver::sweep_page(settings, found, title)};
}

}  // namespace fusile::python
