#include <algorithm>
#include <charconv>
#include <cstring>

#include "tensors.hpp"

namespace fusile::detail {
namespace {

/// The Python dictionary that describes an array.
class NpyHeader {
 public:
  explicit NpyHeader(const InputFile& file) : path_(file.path()) {
    const std::string_view contents = file.contents();
    if (contents.size() < 12) fail_file(path_, "truncated: it ends within its header");
    const int version = static_cast<unsigned char>(contents[6]);
    if (version < 1 || version > 3) fail_file(path_, "unknown .npy version ", version);
    const std::size_t start = version == 1 ? 10 : 12;
    std::uint32_t length = 0;
    std::memcpy(&length, contents.data() + 8, start - 8);
    if (length > contents.size() - start) fail_file(path_, "truncated: it ends within its header");
    text_ = contents.substr(start, length);
    elements_ = contents.substr(start + length);
  }

  [[nodiscard]] std::string_view elements() const { return elements_; }
  [[nodiscard]] bool is_fortran_order() const {
    const std::string_view value = after("fortran_order");
    if (!value.starts_with("True") && !value.starts_with("False")) refuse("fortran_order");
    return value.starts_with("True");
  }

  /// Such as `<f4`.
  [[nodiscard]] std::string_view type_code() const {
    const std::string_view value = after("descr");
    if (value.starts_with('[')) {
      fail_file(path_, "holds records, not numbers; save one field as a plain array");
    }
    const std::size_t end = value.find(value.front(), 1);
    if (end == std::string_view::npos || end < 2) refuse("descr");
    return value.substr(1, end - 1);
  }

  [[nodiscard]] Extents shape() const {
    std::string_view rest = after("shape");
    if (!rest.starts_with('(')) refuse("shape");
    rest.remove_prefix(1);
    Extents extents;
    // Python 2 wrote an L after each number.
    while (!(rest = without_leading(rest, " ,L")).starts_with(')')) {
      const auto [end, error] =
          std::from_chars(rest.data(), rest.data() + rest.size(), extents.emplace_back());
      if (error != std::errc()) refuse("shape");
      rest.remove_prefix(end - rest.data());
    }
    return extents;
  }

 private:
  static std::string_view without_leading(std::string_view text, std::string_view letters) {
    return text.substr(std::min(text.find_first_not_of(letters), text.size()));
  }

  [[noreturn]] void refuse(std::string_view key) const {
    fail_file(path_, "its .npy header has no valid ", key);
  }

  /// The header from the value of `key` on; never empty.
  [[nodiscard]] std::string_view after(std::string_view key) const {
    const std::size_t colon = text_.find(':', text_.find(key));
    if (colon == std::string_view::npos) refuse(key);
    const std::string_view value = without_leading(text_.substr(colon + 1), " ");
    if (value.empty()) refuse(key);
    return value;
  }

  std::filesystem::path path_;
  std::string_view text_;
  std::string_view elements_;
};

DType npy_dtype(const InputFile& file, std::string_view code) {
  const std::string_view kind = code.substr(code.find_first_of("<>|=") == 0 ? 1 : 0);
  if (kind == "b1") return DType::boolean;
  for (auto dtype = DType::float32; dtype != DType::boolean;
       dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
    if (kind == join_text(to_string(dtype).front(), size_of(dtype)) && dtype != DType::bfloat16) {
      return dtype;
    }
  }
  fail_file(file.path(), "holds elements of NumPy type ", printable(code),
            "; save floats, integers or booleans");
}

}  // namespace

Tensor read_npy(const InputFile& file) {
  const NpyHeader header(file);
  const DType dtype = npy_dtype(file, header.type_code());
  const Extents extents = header.shape();
  const Bytes size = declared_size(file.path(), "the array", dtype, extents);
  if (std::ssize(header.elements()) < size) {
    fail_file(file.path(), "truncated: ", dtype, extents, " needs ", size, " bytes, but it has ",
              header.elements().size());
  }
  Tensor tensor = tensor_in_place(dtype, extents, file.share(header.elements()));
  if (header.is_fortran_order()) {
    TensorView view = tensor.view();
    view.strides = dense_strides({extents.rbegin(), extents.rend()});
    std::reverse(view.strides.begin(), view.strides.end());
    tensor = Tensor(view);
  }
  if (header.type_code().starts_with('>')) {
    std::byte* bytes = tensor.mutable_view().data;
    for (Bytes at = 0; at < size; at += size_of(dtype)) {
      std::reverse(bytes + at, bytes + at + size_of(dtype));
    }
  }
  return tensor;
}

}  // namespace fusile::detail
