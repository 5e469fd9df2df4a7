#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "../driver/model.hpp"
#include "fusile.h"
#include "fusile/compile/operator_compiler.hpp"
#include "fusile/compile/plugin.hpp"
#include "fusile/onnx/load.hpp"
#include "fusile/ops/dtype_codes.hpp"

struct fusile_context {
  fusile::Extensions extensions;
  std::function<void(std::string_view)> on_warning;
};

struct fusile_options {
  std::string target = "cpu";
  std::optional<fusile::Target>
      chip;  ///< From `fusile_options_set_chip`, which also sets `target`.
  fusile::CompileOptions compile;
  fusile::cpu::ExecutorOptions executor;
  fusile::ShapeRanges ranges;
  std::optional<std::size_t> remembered;
  std::string answer;  ///< Of the last `fusile_options_get`.
};

// What the C functions share: turning exceptions into statuses, and checking pointers.
namespace fusile::c {

/// Keeps the message of the exception that is being handled.
fusile_status status_of_exception() noexcept;

fusile_status guarded(const auto& work) noexcept {
  try {
    work();
    return FUSILE_OK;
  } catch (...) {
    return status_of_exception();
  }
}

[[noreturn]] void refuse_null(std::string_view name);

template <class T>
T& given(T* pointer, std::string_view name) {
  if (pointer == nullptr) refuse_null(name);
  return *pointer;
}

inline std::string text(const char* pointer, std::string_view name) {
  return &given(pointer, name);
}

template <class T>
std::span<T> array(T* pointer, std::size_t count, std::string_view name) {
  if (pointer == nullptr && count != 0) refuse_null(name);
  return {pointer, count};
}

/// Sets `*handle` to what `make` gives, or to null if that throws.
template <class Handle>
fusile_status create(Handle** handle, const auto& make) noexcept {
  return guarded([&] {
    given(handle, "the pointer for the new handle") = nullptr;
    *handle = new Handle(make());  // NOLINT(*-exception-at-new): `guarded` catches it.
  });
}

[[nodiscard]] InputRef ref_of(const fusile_tensor& tensor);
/// A copy.
[[nodiscard]] Tensor tensor_of(const fusile_tensor& tensor);
void set_range(ShapeRanges& ranges, const char* dim, std::int64_t least, std::int64_t most);

template <class T>
const T& element(const std::vector<T>& list, std::size_t index) {
  if (index >= list.size()) {
    detail::fail(ErrorKind::bad_argument, "index ", index, " is not below the count, ",
                 list.size());
  }
  return list[index];
}

/// A copy of the bytes.
[[nodiscard]] onnx::Model model_in_memory(const void* bytes, std::size_t size);

/// The options, or the defaults for null, with the context's tilers, backend and handler.
[[nodiscard]] fusile_options settled(const fusile_context& context, const fusile_options* options);
/// @pre `all` is `settled`
[[nodiscard]] Compilation compilation_of(const fusile_context& context, const fusile_options& all);

}  // namespace fusile::c
