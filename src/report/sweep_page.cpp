// A sweep as a table and as charts. The page has no script.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <range/v3/algorithm/sort.hpp>

#include "fusile/compile/sweep.hpp"

namespace fusile {
namespace {

using detail::join_text;
using SweepTable = std::vector<std::vector<std::string>>;

std::string as_markup(std::string_view text) {
  std::string markup;
  for (const char letter : detail::printable(text))
    markup += letter == '<' ? "&lt;" : letter == '&' ? "&amp;" : std::string(1, letter);
  return markup;
}

std::string four_digits(double number) {
  std::array<char, 32> digits{};
  char* const first = digits.data();
  return {first, std::to_chars(first, first + digits.size(), number,
                               number < 1e4 ? std::chars_format::general : std::chars_format::fixed,
                               number < 1e4 ? 4 : 0)
                     .ptr};
}

struct Measure {
  std::string_view name;
  double (*of)(const SweepPoint&);
};

constexpr Measure sram_measure{"SRAM, KiB", [](const SweepPoint& point) {
                                 return static_cast<double>(point.sram_bytes) / 1_KiB;
                               }};
constexpr Measure traffic_measure{"traffic, MiB", [](const SweepPoint& point) {
                                    return static_cast<double>(point.plan->dram_bytes) / 1_MiB;
                                  }};
constexpr Measure time_measure{"time, ms",
                               [](const SweepPoint& point) { return point.seconds * 1e3; }};

/// From 0 to a round number that is beyond every point.
class ChartAxis {
 public:
  ChartAxis(const Measure& measure, std::span<const SweepPoint* const> points, double start,
            double length)
      : measure_(measure), start_(start), length_(length) {
    double most = 1e-6;
    for (const SweepPoint* point : points) most = std::max(most, measure.of(*point));
    step_ = std::pow(10, std::floor(std::log10(most / 5)));
    for (const double factor : {2.0, 2.5, 2.0}) step_ *= most > 6 * step_ ? factor : 1;
    steps_ = static_cast<int>(most / step_) + 1;
  }

  [[nodiscard]] long at(double value) const {
    return std::lround(start_ + (length_ * value / (step_ * steps_)));
  }
  [[nodiscard]] long at(const SweepPoint& point) const { return at(measure_.of(point)); }

  void for_each_tick(const auto& draw) const {
    for (int tick = 0; tick <= steps_; ++tick) draw(at(tick * step_), four_digits(tick * step_));
  }

 private:
  Measure measure_;
  double start_;
  double length_;
  double step_ = 1;
  int steps_ = 1;
};

std::string pareto_chart(const Sweep& sweep, const Measure& across, const Measure& up) {
  std::vector<const SweepPoint*> points;
  for (const SweepPoint& point : sweep.points) {
    if (point.plan) points.push_back(&point);
  }
  ranges::sort(points, {},
               [&](auto* point) { return std::pair(across.of(*point), up.of(*point)); });
  const ChartAxis x(across, points, 60, 340);
  const ChartAxis y(up, points, 270, -240);
  std::string svg = join_text("<svg viewBox='0 0 430 315' role='img'><text x='10' y='15'>", up.name,
                              "</text><text x='230' y='308' class='x'>", across.name, "</text>");
  x.for_each_tick([&](long at, const std::string& label) {
    svg += join_text("<path d='M", at, " 30V270'/><text class='x' y='286' x='", at, "'>", label,
                     "</text>");
  });
  y.for_each_tick([&](long at, const std::string& label) {
    svg += join_text("<path d='M60 ", at, "H400'/><text class='y' x='54' y='", at + 4, "'>", label,
                     "</text>");
  });
  std::string front;
  std::string dots;
  double lowest = HUGE_VAL;
  for (const SweepPoint* point : points) {
    if (point->pareto && up.of(*point) < lowest) {
      lowest = up.of(*point);
      front += join_text(front.empty() ? "M" : "H", x.at(*point), front.empty() ? " " : "V",
                         y.at(*point));
    }
    dots += join_text("<circle r='4' class='", point->pareto ? "best" : "other", "' cx='",
                      x.at(*point), "' cy='", y.at(*point), "'><title>");
    for (auto value = point->values.begin(); const std::string& trait : sweep.traits)
      dots += as_markup(join_text(trait, " = ", *value++)) + '\n';
    dots += "</title></circle>";
  }
  return join_text(svg, "<path class='front' d='", front, "'/>", dots, "</svg>\n");
}

constexpr std::string_view sweep_head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>fusile sweep</title>
<style>
body { margin: 16px; color: #1c2430; font: 13px/1.45 system-ui, sans-serif; }
h1 { font-size: 18px; overflow-wrap: anywhere; }
svg { width: 430px; max-width: 100%; }
text { fill: #5d6879; font-size: 11px; }
.x { text-anchor: middle; }
.y { text-anchor: end; }
path { fill: none; stroke: #dde2ea; }
.front { stroke: #1f5fd0; stroke-width: 1.5; }
.best { fill: #1f5fd0; }
.other { fill: #fff; fill-opacity: 0.3; stroke: #5d6879; }
table { border-collapse: collapse; }
td, th { padding: 3px 12px; border-bottom: 1px solid #dde2ea; text-align: right; }
tr > :last-child { text-align: left; }
</style>
)";

}  // namespace

SweepTable detail::table_of(const Sweep& sweep) {
  SweepTable rows{sweep.traits};
  constexpr std::array measures{sram_measure, traffic_measure, time_measure};
  for (const Measure& measure : measures) rows[0].emplace_back(measure.name);
  rows[0].insert(rows[0].end(), {"on the host", ""});
  for (const SweepPoint& point : sweep.points) {
    std::vector<std::string>& row = rows.emplace_back(point.values);
    for (const Measure& measure : measures)
      row.push_back(point.plan ? four_digits(measure.of(point)) : "");
    row.push_back(point.plan ? join_text(point.plan->host_kernels) : "");
    row.push_back(point.pareto ? "Pareto" : point.failure);
  }
  return rows;
}

std::string to_html(const Sweep& sweep, std::string_view title) {
  std::string page = join_text(
      sweep_head, "<h1>", as_markup(title), "</h1>\n",
      "<p>No other chip beats a filled point in one of SRAM, off-chip traffic, estimated time and "
      "host kernels without losing in another. Point at one for its traits.</p>\n",
      pareto_chart(sweep, sram_measure, time_measure),
      pareto_chart(sweep, sram_measure, traffic_measure),
      pareto_chart(sweep, traffic_measure, time_measure), "<table>\n");
  for (std::string_view cell = "<th>"; const auto& row : detail::table_of(sweep)) {
    page += "<tr>";
    for (const std::string& text : row) page += join_text(cell, as_markup(text));
    page += '\n';
    cell = "<td>";
  }
  return page + "</table>\n";
}

}  // namespace fusile
