// The one table behind the options' names, their flags and their part of the cache's key.
#include "fusile/compile/options.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "fusile/compile/detail/spelling.hpp"
#include "fusile/compile/planner.hpp"

namespace fusile {
namespace {

using detail::folded_name;
using detail::join_text;
using detail::printable;

/// An option's value as text, under the name that the caller used.
struct Given {
  std::string_view name;
  std::string_view text;

  [[noreturn]] void refuse(std::string_view wanted, std::string_view advice = {}) const {
    detail::fail(ErrorKind::bad_argument, printable(name), " takes ", wanted, ", not '",
                 printable(text), '\'', advice);
  }

  [[nodiscard]] int count(int least, int most) const {
    const auto value = detail::parse_count(detail::stripped(text));
    if (!value || *value < least || *value > most) refuse(join_text(least, " to ", most));
    return static_cast<int>(*value);
  }

  [[nodiscard]] Bytes size() const {
    const auto value = detail::parse_size(detail::stripped(text));
    if (!value) refuse("a size such as 192KiB, 1.5M or 4096, with nothing between thousands");
    return *value;
  }
};

/// The first word for a value is ours; any others are Ascend's, or common.
template <class T>
using Word = std::pair<std::string_view, T>;

template <class T>
constexpr std::array<Word<T>, 0> words_for{};

template <>
constexpr auto words_for<bool> = std::to_array<Word<bool>>({{"on", true},
                                                            {"off", false},
                                                            {"true", true},
                                                            {"false", false},
                                                            {"yes", true},
                                                            {"no", false},
                                                            {"1", true},
                                                            {"0", false},
                                                            {"enable", true},
                                                            {"disable", false}});

template <>
constexpr auto words_for<Precision> =
    std::to_array<Word<Precision>>({{"keep", Precision::keep},
                                    {"force_fp16", Precision::force_fp16},
                                    {"allow_fp32_to_fp16", Precision::allow_fp32_to_fp16},
                                    {"allow_fp32_to_bf16", Precision::allow_fp32_to_bf16},
                                    {"mixed_fp16", Precision::mixed_fp16},
                                    {"mixed_bf16", Precision::mixed_bf16},
                                    {"fp16", Precision::force_fp16},
                                    {"origin", Precision::keep},
                                    {"must_keep_origin_dtype", Precision::keep},
                                    {"allow_mix_precision", Precision::mixed_fp16},
                                    {"allow_mix_precision_fp16", Precision::mixed_fp16},
                                    {"allow_mix_precision_bf16", Precision::mixed_bf16},
                                    {"mixed_float16", Precision::mixed_fp16},
                                    {"mixed_bfloat16", Precision::mixed_bf16}});

template <>
constexpr auto words_for<Implementation> = std::to_array<Word<Implementation>>(
    {{"high_performance", Implementation::high_performance},
     {"high_precision", Implementation::high_precision},
     {"high_performance_for_all", Implementation::high_performance},
     {"high_precision_for_all", Implementation::high_precision}});

template <>
constexpr auto words_for<Planning> =
    std::to_array<Word<Planning>>({{"thorough", Planning::thorough},
                                   {"quick", Planning::quick},
                                   {"high", Planning::thorough},
                                   {"normal", Planning::quick}});

template <>
constexpr auto words_for<Objective> = std::to_array<Word<Objective>>(
    {{"traffic", Objective::traffic}, {"time", Objective::time}, {"sram", Objective::sram}});

template <>
constexpr auto words_for<CacheMode> = std::to_array<Word<CacheMode>>({{"off", CacheMode::off},
                                                                      {"on", CacheMode::on},
                                                                      {"force", CacheMode::force},
                                                                      {"disable", CacheMode::off},
                                                                      {"enable", CacheMode::on}});

template <class T>
concept Choice = std::is_enum_v<T> || std::is_same_v<T, bool>;

template <Choice T>
std::string option_text(T value) {
  for (const auto& [word, meaning] : words_for<T>) {
    if (meaning == value) return std::string(word);
  }
  detail::fail(ErrorKind::bad_argument, "an option has the unknown value ",
               static_cast<int>(value));
}

std::string option_text(int value) { return join_text(value); }
std::string option_text(Bytes value) { return join_text(value); }
std::string option_text(const std::string& text) { return text; }
std::string option_text(const std::filesystem::path& path) { return path.string(); }

std::string option_text(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ",") + name;
  return text;
}

template <class T>
std::string option_text(const std::optional<T>& value) {
  return value ? option_text(*value) : "";
}

template <Choice T>
void read_option(const Given& given, T& value) {
  std::vector<std::string_view> known;
  std::string ours;
  for (const auto& [word, meaning] : words_for<T>) {
    if (folded_name(word) == folded_name(given.text) && !given.text.starts_with('-')) {
      value = meaning;
      return;
    }
    known.push_back(word);
    if (option_text(meaning) == word) ours += join_text(ours.empty() ? "" : ", ", word);
  }
  given.refuse("one of " + ours,
               join_text("; the nearest is ", detail::nearest_name(given.text, known)));
}

void read_option(const Given& given, Bytes& size) { size = given.size(); }
void read_option(const Given& given, std::string& text) { text = given.text; }
void read_option(const Given& given, std::filesystem::path& path) { path = given.text; }

void read_option(const Given& given, std::vector<std::string>& names) {
  names = detail::split_list(given.text);
}

void read_option(const Given& given, std::optional<Bytes>& size) {
  size = given.text.empty() ? std::optional<Bytes>() : given.size();
}

template <auto Member>
void read_member(CompileOptions& options, const Given& given) {
  read_option(given, options.*Member);
}

void read_cores(CompileOptions& options, const Given& given) {
  constexpr int most = 4096;
  options.cores = given.text.empty() ? std::optional<int>() : given.count(1, most);
}

/// Ascend's highest level is 4.
void read_debug_level(CompileOptions& options, const Given& given) {
  options.debug_level = std::min(given.count(0, 4), 3);
}

/// Ascend names its searches, genetic and learnt, where we have only one.
void read_auto_tune(CompileOptions& options, const Given& given) {
  const std::vector<std::string> searches = detail::split_list(folded_name(given.text));
  const auto is_search = [](const std::string& name) { return name == "ga" || name == "rl"; };
  const bool named = !searches.empty() && std::all_of(searches.begin(), searches.end(), is_search);
  read_option({given.name, named ? "on" : given.text}, options.auto_tune);
}

void read_implementation(CompileOptions& options, const Given& given) {
  read_option(given, options.implementation);
  if (folded_name(given.text).ends_with("forall")) options.implementation_operators.clear();
}

struct OptionRow {
  OptionInfo info;
  bool in_key;  ///< It changes the plan, and neither the target nor the patterns tell of it.
  void (*read)(CompileOptions&, const Given&);
  std::string (*text)(const CompileOptions&);
};

template <auto Member>
constexpr OptionRow option_row(OptionInfo info, bool in_key,
                               void (*read)(CompileOptions&, const Given&)) {
  return {info, in_key, read,
          [](const CompileOptions& options) { return option_text(options.*Member); }};
}

template <auto Member>
constexpr OptionRow option_row(OptionInfo info, bool in_key) {
  return option_row<Member>(info, in_key, read_member<Member>);
}

using enum OptionInfo::Kind;
using Options = CompileOptions;

constexpr std::array option_rows{
    option_row<&Options::fusion>(
        {"fusion", "--no-fusion", toggle, "", "Turn off graph and buffer fusion"}, true),
    option_row<&Options::l2>({"l2", "--no-l2", toggle, "", "Do not plan to keep tensors in L2"},
                             true),
    option_row<&Options::training>(
        {"training", "--training", toggle, "",
         "Use the training rules, and update each input X with an output new_X in place"},
        true),
    option_row<&Options::disabled>({"disabled", "--disable", list, "PATTERN", "Turn off a pattern"},
                                   true),
    option_row<&Options::fusion_switch_file>(
        {"fusion_switch_file", "--fusion-switch-file", value, "FILE",
         "Turn patterns off as FILE says: NAME:off lines, or Ascend's JSON"},
        false),
    option_row<&Options::cores>(
        {"cores", "--cores", value, "N", "Plan as if the target had N cores", "AICORE_NUM"}, false,
        read_cores),
    option_row<&Options::ub_size>({"ub_size", "--ub", value, "SIZE",
                                   "Plan for this much UB in each core: 192KiB, 8MiB, or bytes"},
                                  false),
    option_row<&Options::l2_size>({"l2_size", "--l2", value, "SIZE", "Plan for this much L2"},
                                  false),
    option_row<&Options::precision>({"precision", "--precision", value, "MODE",
                                     "keep (default), force_fp16, allow_fp32_to_fp16, "
                                     "allow_fp32_to_bf16, mixed_fp16 or mixed_bf16",
                                     "PRECISION_MODE"},
                                    true),
    option_row<&Options::wide_operators>(
        {"wide_operators", "--wide-operators", list, "TYPES",
         "Keep these operator types in float32, whatever the precision"},
        true),
    option_row<&Options::implementation>(
        {"implementation", "--implementation", value, "MODE",
         "high_performance (default) or high_precision", "OP_SELECT_IMPL_MODE"},
        true, read_implementation),
    option_row<&Options::implementation_operators>(
        {"implementation_operators", "--implementation-operators", list, "TYPES",
         "Apply --implementation to these operator types alone", "OPTYPELIST_FOR_IMPLMODE"},
        true),
    option_row<&Options::planning>({"planning", "--planning", value, "MODE",
                                    "thorough (default) or quick", "OP_PERFORMANCE_MODE"},
                                   true),
    option_row<&Options::objective>({"objective", "--objective", value, "GOAL",
                                     "Plan for the least traffic (default), time or sram"},
                                    true),
    option_row<&Options::auto_tune>(
        {"auto_tune", "--auto-tune", toggle, "",
         "Search for better tilings, and keep them in the cache folder", "AUTO_TUNE_MODE"},
        true, read_auto_tune),
    option_row<&Options::debug_level>(
        {"debug_level", "--debug-level", value, "N",
         "1 writes pattern counts and tasks, 2 tilings too, 3 each stage's graph",
         "OP_DEBUG_LEVEL"},
        false, read_debug_level),
    option_row<&Options::debug_dir>({"debug_dir", "--debug-dir", value, "DIR",
                                     "Write those to DIR, not to fusile_debug", "DEBUG_DIR"},
                                    false),
    option_row<&Options::cache_mode>(
        {"cache_mode", "--cache-mode", value, "MODE",
         "on (default), off, or force, which compiles anew", "OP_COMPILER_CACHE_MODE"},
        false),
    option_row<&Options::cache_dir>({"cache_dir", "--cache-dir", value, "DIR",
                                     "Keep compiled programs in DIR", "OP_COMPILER_CACHE_DIR"},
                                    false),
    option_row<&Options::cache_size>(
        {"cache_size", "--cache-size", value, "SIZE", "Keep the cache within SIZE, not 4GiB"},
        false),
    option_row<&Options::cache_tag>(
        {"cache_tag", "--cache-tag", value, "TEXT",
         "Share cached programs only with those who give the same TEXT"},
        true),
};

const OptionRow& find_option(std::string_view name) {
  // A flag comes first, because --l2 is not the option l2.
  for (const OptionRow& row : option_rows) {
    if (row.info.flag == name && row.info.kind != toggle) return row;
  }
  std::string wanted = folded_name(name);
  if (wanted.starts_with("acl")) wanted.erase(0, 3);
  std::vector<std::string_view> known;
  for (const OptionRow& row : option_rows) {
    for (const std::string_view spelling : {row.info.name, row.info.ascend_name}) {
      if (spelling.empty()) continue;
      if (folded_name(spelling) == wanted) return row;
      known.push_back(spelling);
    }
  }
  detail::fail(ErrorKind::bad_argument, "there is no option ", printable(name), "; the nearest is ",
               detail::nearest_name(wanted, known));
}

}  // namespace

std::span<const OptionInfo> option_table() {
  static constexpr auto table = [] {
    std::array<OptionInfo, option_rows.size()> infos;
    for (std::size_t index = 0; index < infos.size(); ++index)
      infos[index] = option_rows[index].info;
    return infos;
  }();
  return table;
}

void set_option(CompileOptions& options, std::string_view name, std::string_view value) {
  find_option(name).read(options, {name, value});
}

std::string get_option(const CompileOptions& options, std::string_view name) {
  return find_option(name).text(options);
}

std::string detail::canonical_text(const Compilation& compilation) {
  std::string text;
  for (const OptionRow& row : option_rows) {
    if (row.in_key)
      text += join_text(row.info.name, '=', printable(row.text(compilation.options)), '\n');
  }
  text += "patterns=";
  for (const pattern::PatternInfo& info : compilation.patterns.patterns()) {
    if (info.enabled) text += join_text(info.name, ':', info.priority, ',');
  }
  return text + '\n';
}

}  // namespace fusile
