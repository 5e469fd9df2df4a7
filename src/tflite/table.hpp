#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstring>
#include <memory>
#include <string_view>
#include <vector>

#include "../support/file.hpp"

namespace fusile::detail::tflite {

/// A table of a FlatBuffer, read by field number. The library's verifier passes each part before it
/// is touched. An absent table has only defaults.
class Table {
 public:
  /// @pre the file is smaller than 2 GiB, and longer than an offset
  static Table root_of(const InputFile& file) {
    const auto* start = reinterpret_cast<const std::uint8_t*>(file.contents().data());
    const Table outside(std::make_shared<Source>(file, start), nullptr);
    return outside.table_at(start);
  }

  [[nodiscard]] bool has(int field) const {
    return table_ != nullptr && table_->CheckField(offset_of(field));
  }

  template <class T>
  [[nodiscard]] T number(int field, T fallback = {}) const {
    if (!has(field)) return fallback;
    check(table_->VerifyField<T>(source_->verifier, offset_of(field), sizeof(T)));
    return table_->GetField<T>(offset_of(field), fallback);
  }
  [[nodiscard]] bool flag(int field) const { return number<std::uint8_t>(field) != 0; }

  /// The elements of a vector, where they lie in the file.
  [[nodiscard]] std::string_view bytes(int field, std::size_t element_size = 1) const {
    if (!has(field)) return {};
    check(table_->VerifyOffset(source_->verifier, offset_of(field)));
    const auto* vector =
        table_->GetPointer<const flatbuffers::Vector<std::uint8_t>*>(offset_of(field));
    check(source_->verifier.VerifyVectorOrString(reinterpret_cast<const std::uint8_t*>(vector),
                                                 element_size));
    return {reinterpret_cast<const char*>(vector->Data()), vector->size() * element_size};
  }

  [[nodiscard]] std::string text(int field) const { return std::string(copied(bytes(field))); }

  /// A vector of `T`, widened to `Wide`.
  template <class T, class Wide = std::int64_t>
  [[nodiscard]] std::vector<Wide> numbers(int field) const {
    const std::string_view all = copied(bytes(field, sizeof(T)));
    std::vector<T> elements(all.size() / sizeof(T));
    if (!all.empty()) std::memcpy(elements.data(), all.data(), all.size());
    return {elements.begin(), elements.end()};
  }

  [[nodiscard]] Table table(int field) const {
    return has(field) ? table_at(table_->GetAddressOf(offset_of(field))) : Table(source_, nullptr);
  }

  [[nodiscard]] std::vector<Table> tables(int field) const {
    const std::string_view offsets = copied(bytes(field, sizeof(flatbuffers::uoffset_t)));
    std::vector<Table> all;
    for (std::size_t at = 0; at < offsets.size(); at += sizeof(flatbuffers::uoffset_t))
      all.push_back(table_at(reinterpret_cast<const std::uint8_t*>(offsets.data() + at)));
    return all;
  }

  /// Counts a part of the file that is about to be copied. Many tables may point at one vector, so
  /// a small file could otherwise fill the memory.
  [[nodiscard]] std::string_view copied(std::string_view part) const {
    source_->allowance -= std::ssize(part);
    if (source_->allowance < 0)
      fail_file(source_->file.path(), "its tables repeat far more than it holds");
    return part;
  }

 private:
  struct Source {
    static constexpr flatbuffers::uoffset_t most_tables = 1U << 22U;

    Source(InputFile given, const std::uint8_t* first)
        : file(std::move(given)),
          start(first),
          verifier(first, file.contents().size(), 1, most_tables),
          allowance((16 * file.size()) + 1_MiB) {}

    InputFile file;
    const std::uint8_t* start;
    flatbuffers::Verifier verifier;
    Bytes allowance;
  };

  Table(std::shared_ptr<Source> source, const flatbuffers::Table* table)
      : source_(std::move(source)), table_(table) {}

  static flatbuffers::voffset_t offset_of(int field) {
    return flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(field));
  }

  void check(bool is_sound) const {
    if (!is_sound)
      fail_file(source_->file.path(), "this TensorFlow Lite model is truncated or damaged");
  }

  /// The table that the offset at `place` points to.
  [[nodiscard]] Table table_at(const std::uint8_t* place) const {
    flatbuffers::Verifier& verifier = source_->verifier;
    const flatbuffers::uoffset_t offset = verifier.VerifyOffset(place - source_->start);
    check(offset != 0 && verifier.VerifyTableStart(place + offset) && verifier.EndTable());
    return {source_, reinterpret_cast<const flatbuffers::Table*>(place + offset)};
  }

  std::shared_ptr<Source> source_;
  const flatbuffers::Table* table_;
};

}  // namespace fusile::detail::tflite
