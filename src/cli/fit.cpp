#include "fusile/compile/fit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "../memory/csv.hpp"
#include "../support/file.hpp"
#include "fusile/compile/chip_file.hpp"
#include "fusile/compile/detail/spelling.hpp"
#include "inputs.hpp"
#include "verbs.hpp"

namespace fusile::cli {
namespace {

std::size_t column_named(const detail::CsvRow& header, std::string_view name) {
  return std::ranges::find(
             header.fields, name,
             [](const detail::CsvField& field) { return detail::folded_name(field.value); }) -
         header.fields.begin();
}

/// The rows below the first that has the headings `task` and `cycles`.
std::vector<MeasuredTask> measurements_in(std::string_view text) {
  for (const char delimiter : {',', ';', '\t'}) {
    detail::CsvReader reader(text, delimiter);
    for (detail::CsvRow row; reader.read(row);) {
      const std::size_t task = column_named(row, "task");
      const std::size_t cycles = column_named(row, "cycles");
      const std::size_t width = row.fields.size();
      if (std::max(task, cycles) >= width) continue;
      std::vector<MeasuredTask> measured;
      while (reader.read(row)) {
        if ((row[task].empty() && row[cycles].empty()) || row[0].starts_with("# ")) continue;
        if (!row[width].empty()) row.refuse("it has more columns than the header");
        const std::int64_t index = whole_number(row, task, "task", delimiter);
        if (index < 0) row.refuse("tasks are counted from 0");
        measured.push_back({static_cast<std::size_t>(index),
                            static_cast<double>(whole_number(row, cycles, "cycles", delimiter))});
      }
      return measured;
    }
  }
  detail::fail(ErrorKind::bad_file, "has no header; start it with the line task,cycles");
}

}  // namespace

Exit fit_verb(const Arguments& arguments) {
  const Settings settings(arguments);
  const std::string text = detail::read_settings(arguments.measured, "a table");
  std::vector<MeasuredTask> measured;
  try {
    measured = measurements_in(text);
  } catch (const Error& error) {
    detail::fail_file(arguments.measured, error.what());
  }
  const LoadedModel model = load_model(arguments, settings);
  require_bound_inputs(model.graph);
  const auto [target, before, after] =
      fit_rates(detail::plan(model.graph, compilation_for(settings, model)), measured);
  detail::OutputFile chip(arguments.output);
  chip.write(to_json(target, settings.chips));
  chip.commit();
  if (arguments.json) {
    print(to_text(Json::Object{
        {"measurements", measured.size()}, {"error_before", before}, {"error_after", after}}));
  } else {
    print(fmt::format(
        "over {}, estimates were typically off by {:.0f}%, and now by {:.0f}%; wrote {}",
        counted(measured.size(), "measurement"), 100 * std::expm1(before), 100 * std::expm1(after),
        arguments.output));
  }
  return Exit::done;
}

}  // namespace fusile::cli
