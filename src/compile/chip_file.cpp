#include <cmath>
#include <limits>
#include <memory>
#include <mutex>
#include <range/v3/algorithm/count.hpp>
#include <range/v3/algorithm/find.hpp>
#include <range/v3/algorithm/find_if.hpp>

#include "../support/file.hpp"
#include "../support/typed_text.hpp"
#include "chip_json.hpp"
#include "fusile/compile/detail/spelling.hpp"
#include "fusile/program/detail/target_members.hpp"

namespace fusile {
namespace detail {
namespace {

using Spellings = std::vector<std::string_view>;

/// As many as have a name.
template <std::size_t Count = 0>
consteval std::size_t named_dtypes() {
  if constexpr (requires { typename std::bool_constant<to_string(DType{Count}).empty()>; }) {
    return named_dtypes<Count + 1>();
  }
  return Count;
}

/// The names of an enumeration's values, in order.
Spellings spellings(Memory /*of*/) { return {"ub", "l1", "l0c", "weight_buffer", "global"}; }
Spellings spellings(Requantization::Scale /*of*/) { return {"exact", "float32", "fixed_point"}; }
Spellings spellings(Requantization::Saturation /*of*/) { return {"full", "symmetric"}; }
Spellings spellings(Requantization::Rounding /*of*/) {
  return {"half_even", "half_away", "half_up", "down", "toward_zero", "twice"};
}
Spellings spellings(DType /*of*/) {
  Spellings names;
  for (std::size_t code = 0; code < named_dtypes(); ++code)
    names.push_back(to_string(static_cast<DType>(code)));
  return names;
}

/// The command has always listed these two so.
std::string_view key_of(std::string_view member) {
  return member == "ub_size" ? "ub_bytes" : member == "l2_size" ? "l2_bytes" : member;
}

template <class T>
concept TraitList = std::same_as<T, std::span<const typename T::value_type>>;

Json trait_json(const DTypeSet& set) {
  if (set == DTypeSet::all()) return "all";
  Json::Array listed;
  for (std::size_t code = 0; code < named_dtypes(); ++code) {
    if (const auto dtype = static_cast<DType>(code); set.contains(dtype))
      listed.emplace_back(to_string(dtype));
  }
  return listed;
}

template <class T>
Json trait_json(const T& value) {
  if constexpr (HasMembers<T>) {
    Json::Object members;
    for_each_member(value, [&](std::string_view name, const auto& member) {
      members.emplace_back(key_of(name), trait_json(member));
    });
    return members;
  } else if constexpr (TraitList<T>) {
    Json::Array items;
    for (const auto& item : value) items.push_back(trait_json(item));
    return items;
  } else if constexpr (std::is_same_v<T, Transfers>) {
    if (value == Transfers::all()) return "all";
    Json::Array routes;
    constexpr std::size_t places = core_memory_count + 1;
    for (std::size_t pair = 0; pair < places * places; ++pair) {
      const Transfers::Route route{static_cast<Memory>(pair / places),
                                   static_cast<Memory>(pair % places)};
      if (value.has(route.from, route.to)) routes.push_back(trait_json(route));
    }
    return routes;
  } else if constexpr (std::is_enum_v<T>) {
    return spellings(value)[static_cast<std::size_t>(value)];
  } else if constexpr (std::signed_integral<T>) {
    // Many readers of JSON would round these.
    using Limits = std::numeric_limits<T>;
    return value == Limits::max() || value == Limits::min() ? Json("any") : Json(value);
  } else {
    return value;
  }
}

/// Targets only view their names and lists, and programs copy targets freely.
template <class T>
const T& kept_for_good(T value) {
  static std::mutex mutex;
  static std::vector<std::unique_ptr<const T>> kept;
  const std::lock_guard lock(mutex);
  return *kept.emplace_back(std::make_unique<const T>(std::move(value)));
}

/// Reads one piece of JSON into a member. A struct keeps the members that are left out.
class TraitReader {
 public:
  TraitReader(const Json& json, std::string path) : json_(json), path_(std::move(path)) {}

  void read(bool& flag) const { flag = as<bool>("true or false"); }

  void read(std::string_view& text) const {
    text = kept_for_good(as<std::string>("text"));
    if (printable(text) != text) refuse("text that can be shown");
  }

  void read(double& number) const {
    const auto* whole = std::get_if<std::int64_t>(&json_.value);
    number = whole != nullptr ? static_cast<double>(*whole) : as<double>("a number");
    if (number != 0 && (number < 1e-9 || number > 1e15)) refuse("0, or a number from 1e-9 to 1e15");
  }

  template <std::signed_integral T>
  void read(T& number) const {
    constexpr bool is_size = sizeof(T) == sizeof(Bytes);
    const bool is_least = path_.ends_with("min_stride");
    if (says("any") &&
        (is_least || path_.ends_with("rank") || path_.find("max_") != std::string::npos)) {
      number = is_least ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
      return;
    }
    std::optional<Bytes> found;
    if (const auto* whole = std::get_if<std::int64_t>(&json_.value)) found = *whole;
    if (const auto* text = std::get_if<std::string>(&json_.value)) found = parse_size(*text);
    if (const auto* real = std::get_if<double>(&json_.value);
        real != nullptr && std::abs(*real) < 1e15 && *real == std::floor(*real))
      found = static_cast<Bytes>(*real);
    const bool is_count = !is_size || path_.starts_with("matrix_block");
    const Bytes most = is_count ? 64_KiB : 1024_GiB;
    if (!found || *found < -most || *found > most)
      refuse(is_count ? "a whole number up to 65536"
                      : "a size up to 1024GiB, such as 4096 or \"48KiB\"");
    number = static_cast<T>(*found);
  }

  template <class T>
    requires std::is_enum_v<T>
  void read(T& value) const {
    value = static_cast<T>(place_among(as<std::string>("a name"), spellings(value), "value"));
  }

  void read(DTypeSet& set) const {
    set = says("all") ? DTypeSet::all() : DTypeSet{};
    if (says("all")) return;
    for (const DType dtype : items<DType>()) set.add(dtype);
  }

  void read(Transfers& transfers) const {
    transfers = says("all") ? Transfers::all() : Transfers{};
    if (says("all")) return;
    for (const auto& [from, to] : items<Transfers::Route>()) transfers.add(from, to);
  }

  /// An object whose keys are numbers changes those items.
  template <class Item>
  void read(std::span<const Item>& list) const {
    const auto* changes = std::get_if<Json::Object>(&json_.value);
    if (changes == nullptr) {
      list = kept_for_good(items<Item>());
      return;
    }
    std::vector<Item> changed(list.begin(), list.end());
    for (const auto& [key, change] : *changes) {
      const std::optional<std::int64_t> place = parse_count(key);
      if (!place || *place >= std::ssize(list))
        fail(ErrorKind::bad_argument, path_, " has no item ", quoted_value(key));
      inner(change, key).read(changed[*place]);
    }
    list = kept_for_good(std::move(changed));
  }

  template <HasMembers Struct>
  void read(Struct& value) const {
    if constexpr (std::is_same_v<Struct, SupportedOperator>) {
      if (std::holds_alternative<std::string>(json_.value)) return read(value.name);
    }
    Spellings names;
    for_each_member(value, [&](std::string_view name, auto& /*member*/) { names.push_back(name); });
    std::vector<const Json*> given(names.size());
    for (const auto& [key, member] : as<Json::Object>("an object")) {
      const auto alias = ranges::find(names, key, key_of);
      const std::size_t place =
          alias != names.end() ? alias - names.begin() : place_among(key, names, "trait");
      if (std::exchange(given[place], &member) != nullptr)
        fail(ErrorKind::bad_argument, inner(member, names[place]).path_, " is given twice");
    }
    auto json = given.begin();
    for_each_member(value, [&](std::string_view name, auto& member) {
      if (const Json* stated = *json++) inner(*stated, name).read(member);
    });
    if constexpr (std::is_same_v<Struct, Transfers::Route>) {
      if (ranges::count(given, nullptr) != 0) refuse("both from and to");
    }
  }

 private:
  [[noreturn]] void refuse(std::string_view wanted) const {
    fail(ErrorKind::bad_argument, path_.empty() ? "a chip" : path_, " takes ", wanted, ", not ",
         quoted_value(to_text(json_)));
  }

  template <class T>
  [[nodiscard]] const T& as(std::string_view wanted) const {
    const T* found = std::get_if<T>(&json_.value);
    if (found == nullptr) refuse(wanted);
    return *found;
  }

  [[nodiscard]] bool says(std::string_view word) const {
    const auto* text = std::get_if<std::string>(&json_.value);
    return text != nullptr && *text == word;
  }

  [[nodiscard]] TraitReader inner(const Json& json, std::string_view name) const {
    return {json, join_text(path_, path_.empty() ? "" : ".", name)};
  }

  [[nodiscard]] std::size_t place_among(std::string_view word, const Spellings& known,
                                        std::string_view kind) const {
    const std::string_view nearest = nearest_name(word.substr(0, 100), known);
    if (folded_name(nearest) != folded_name(word)) {
      fail(ErrorKind::bad_argument, "there is no ", kind, ' ', quoted_value(word),
           path_.empty() ? "" : " of ", path_, "; the nearest is ", nearest);
    }
    return ranges::find(known, nearest) - known.begin();
  }

  template <class Item>
  [[nodiscard]] std::vector<Item> items() const {
    std::vector<Item> found;
    for (const Json& item : as<Json::Array>("a list"))
      inner(item, join_text(found.size())).read(*found.insert(found.end(), Item{}));
    return found;
  }

  const Json& json_;
  std::string path_;
};

/// Removes the member of that name, and gives it.
std::optional<Json> take_member(Json::Object& members, std::string_view name) {
  const auto found = ranges::find(members, name, &Json::Object::value_type::first);
  if (found == members.end()) return std::nullopt;
  std::optional<Json> taken = std::move(found->second);
  members.erase(found);
  return taken;
}

void read_traits_into(Target& target, Json::Object members) {
  const std::optional<Json> levels = take_member(members, "levels");
  const Levels before = target.levels();
  TraitReader(members, "").read(target);
  if (!levels) return;
  const auto sizes = [](const Levels& all) {
    std::vector<Bytes> found;
    for (const Level& level : all) found.push_back(level.size);
    return found;
  };
  if (sizes(before) != sizes(target.levels()))
    fail(ErrorKind::bad_argument,
         "levels states every memory, so the other sizes would be ignored");
  std::span<const Level> list(before.begin(), before.end());
  TraitReader(*levels, "levels").read(list);
  target.set_levels(list);
}

Target chip_from(Json json, std::span<const Target> known) {
  auto* members = std::get_if<Json::Object>(&json.value);
  if (members == nullptr) fail(ErrorKind::bad_file, "the JSON must be an object");
  if (std::optional<Json> listed = take_member(*members, "targets")) {
    auto* all = std::get_if<Json::Array>(&listed->value);
    if (all == nullptr || all->size() != 1 || !members->empty())
      fail(ErrorKind::bad_file, "it must hold one target; see `fusile targets NAME --json`");
    return chip_from(std::move(all->front()), known);
  }
  take_member(*members, "simulated");  // It follows from the traits.
  Target target;
  if (const std::optional<Json> like = take_member(*members, "like")) {
    std::string_view name;
    TraitReader(*like, "like").read(name);
    const auto base = ranges::find(known, name, &Target::name);
    if (base == known.end())
      fail(ErrorKind::bad_file, "it is like ", quoted_value(name), ", which is no target");
    target = *base;
  }
  read_traits_into(target, std::move(*members));
  if (target.name.empty()) fail(ErrorKind::bad_file, "a chip needs a name");
  name_streams(target);
  check_target(target);
  return target;
}

}  // namespace

Target parse_chip(std::string_view text, std::span<const Target> known) {
  return chip_from(parse_json(text), known);
}

Json::Object traits_of(const Target& target, std::span<const Target> known) {
  auto traits = std::get<Json::Object>(trait_json(target).value);
  const auto functions = [](const Target& chip) {
    return std::tuple(chip.supports, chip.accepts_scope, chip.estimate_cycles, chip.add_tilers,
                      chip.runner, chip.precise_tilers);
  };
  const Target plain{.add_tilers = tilers_in(target).empty() ? target.add_tilers : nullptr};
  const auto base = ranges::find(known, functions(target), functions);
  if (functions(target) != functions(plain) && base != known.end())
    traits.emplace(traits.begin() + 1, "like", base->name);
  return traits;
}

}  // namespace detail

Target load_chip(const std::filesystem::path& path, std::span<const Target> known) {
  const std::string text = detail::read_settings(path, "a chip's traits");
  try {
    return detail::parse_chip(text, known);
  } catch (const Error& error) {
    detail::fail_file(path, error.what());
  }
}

std::string to_json(const Target& target, std::span<const Target> known) {
  return to_text(detail::Json(detail::traits_of(target, known)), 2) + '\n';
}

void set_trait(Target& target, std::string_view name, std::string_view value) {
  using detail::Json;
  const std::vector<std::string> path = detail::split_list(name, ".");
  if (path.empty() || path.size() > 8)
    detail::fail(ErrorKind::bad_argument, "there is no trait ", detail::quoted_value(name));
  Json json = detail::stripped(value);
  try {
    json = detail::parse_json(value);
  } catch (const Error& error) {
    // Anything else is a bare word.
    if (detail::stripped(value).find_first_of("[{") == 0)
      detail::fail(ErrorKind::bad_argument, detail::printable(name), ": ", error.what());
  }
  for (auto key = path.rbegin(); key != path.rend(); ++key) json = Json::Object{{*key, json}};
  Target changed = target;
  detail::read_traits_into(changed, std::get<Json::Object>(json.value));
  target = changed;
}

}  // namespace fusile
