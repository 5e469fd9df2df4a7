#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fusile/program/program.hpp"

// Structs to and from Protocol Buffers' encoding. One `fields` function for each struct, in
// schema.hpp, numbers its members for both directions.
namespace fusile::detail::wire {

using Tag = std::uint32_t;

/// A reader that meets an unknown field below this number refuses the file, and skips any other.
inline constexpr Tag first_skippable_tag = 1000;

/// What a file's messages refer to by number, while it is written,
struct Saving {
  /// Stores a tensor's elements, and gives their offset.
  std::function<Bytes(const Constant&)> place;
  /// Whether to leave out the elements of the weight that is this tensor of the program.
  std::function<bool(std::size_t)> omits;
  std::vector<const OpInfo*> operators;
  std::vector<const Kernel*> kernels;
  std::unordered_map<const Kernel*, std::size_t> kernel_numbers;
};

/// and while it is read.
struct Loading {
  std::function<std::shared_ptr<const std::byte>(Bytes offset, Bytes size)> block;
  /// Makes a weight that was left out. Without it, such a file is refused.
  std::function<Tensor(std::size_t)> recover;
  std::vector<const OpInfo*> operators;
  std::vector<std::shared_ptr<const Kernel>> kernels;
  std::vector<std::shared_ptr<const void>> viewed;  ///< What the target's spans refer to.
  std::unordered_map<Bytes, Constant> constants;    ///< By offset.
  /// Gives a program, or a region of one, what no file can hold.
  std::function<void(ProgramParts&)> complete;
  int depth = 0;
};

/// Specialised for a type that is stored as another, its `Record`, with static `save` and `load`.
template <class T>
struct Stored {};

template <class T>
concept StoredAsRecord = requires { typename Stored<T>::Record; };

/// Specialised for each enumeration: an array of its values, each stored as its position.
template <class Enum>
inline constexpr auto codes = nullptr;

template <class T>
concept Text = std::same_as<T, std::string> || std::same_as<T, std::string_view>;

template <class T>
concept List = !Text<T> && requires(T list, T::value_type item) { list.push_back(item); };

template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;

template <class T, class Struct>
concept Is = std::same_as<std::remove_const_t<T>, Struct>;

class Writer {
 public:
  explicit Writer(Saving& saving) : saving_(saving) {}

  template <class T>
  void operator()(Tag tag, const T& value) {
    if constexpr (StoredAsRecord<T>) {
      if constexpr (requires { value.use_count(); }) {
        if (value == nullptr) return;
      }
      (*this)(tag, Stored<T>::save(saving_, value));
    } else if constexpr (std::is_enum_v<T>) {
      std::size_t code = 0;
      while (code < codes<T>.size() && codes<T>[code] != value) ++code;
      if (code == codes<T>.size())
        fail(ErrorKind::unsupported, "a value has no code in the format");
      (*this)(tag, code);
    } else if constexpr (std::is_integral_v<T>) {
      add_integer(tag, static_cast<std::int64_t>(value));
    } else if constexpr (std::is_floating_point_v<T>) {
      add_real(tag, value);
    } else if constexpr (Text<T>) {
      add_bytes(tag, value);
    } else if constexpr (Optional<T>) {
      if (value) (*this)(tag, *value);
    } else if constexpr (List<T>) {
      for (const auto& item : value) (*this)(tag, item);
    } else {
      Writer nested(saving_);
      fields(nested, value);
      add_bytes(tag, nested.bytes());
    }
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  void add_integer(Tag tag, std::int64_t value);
  void add_real(Tag tag, double value);
  void add_bytes(Tag tag, std::string_view value);

  Saving& saving_;
  std::string bytes_;
};

class Reader {
 public:
  Reader(Loading& loading, std::string_view message);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { --loading_.depth; }

  /// Leaves `value` as it is if the message lacks the field.
  template <class T>
  void operator()(Tag tag, T& value) {
    for (Field& field : fields_) {
      if (field.tag != tag) continue;
      field.known = true;
      if constexpr (List<T>) {
        value.push_back(read<typename T::value_type>(field));
      } else if constexpr (Optional<T>) {
        value = read<typename T::value_type>(field);
      } else {
        value = read<T>(field);
      }
    }
  }

  /// Throws if a field that matters has not been asked for.
  void finish() const;

 private:
  struct Field {
    enum class Kind : std::uint8_t { integer, real, bytes, other };

    Tag tag = 0;
    Kind kind = Kind::other;
    bool known = false;
    std::int64_t bits = 0;
    std::string_view bytes;

    [[nodiscard]] const Field& as(Kind expected) const;
    [[nodiscard]] std::int64_t within(std::int64_t least, std::int64_t most) const;
    [[nodiscard]] std::size_t code(std::size_t count) const;
  };

  template <class T>
  T read(const Field& field) {
    if constexpr (StoredAsRecord<T>) {
      return Stored<T>::load(loading_, read<typename Stored<T>::Record>(field));
    } else if constexpr (std::is_enum_v<T>) {
      return codes<T>[field.code(codes<T>.size())];
    } else if constexpr (std::is_integral_v<T> && sizeof(T) == sizeof(std::int64_t)) {
      return static_cast<T>(field.as(Field::Kind::integer).bits);
    } else if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      return static_cast<T>(field.within(Limits::min(), Limits::max()));
    } else if constexpr (std::is_floating_point_v<T>) {
      return std::bit_cast<double>(field.as(Field::Kind::real).bits);
    } else if constexpr (Text<T>) {
      return T(field.as(Field::Kind::bytes).bytes);
    } else {
      T value{};
      Reader nested(loading_, field.as(Field::Kind::bytes).bytes);
      fields(nested, value);
      nested.finish();
      return value;
    }
  }

  Loading& loading_;
  std::vector<Field> fields_;
};

/// The entry of a table that a file refers to.
template <class T>
const T& entry_of(const std::vector<T>& table, std::size_t number, std::string_view what) {
  if (number >= table.size()) fail(ErrorKind::bad_file, "it has no ", what, ' ', number);
  return table[number];
}

}  // namespace fusile::detail::wire
