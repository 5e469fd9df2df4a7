#include "fusile/onnx/tensor_file.hpp"

#include "models.hpp"

namespace fusile::test {
namespace {

using namespace proto;

Tensor tensor_from(const std::string& bytes) {
  return onnx::load_tensor(Folder().write("t", bytes)).tensor;
}

TEST_CASE("a tensor of each type survives its file") {
  const Folder folder;
  Random random(3);
  for (int code = 1; code <= static_cast<int>(DType::boolean); ++code) {
    for (const Extents& extents : {Extents{}, Extents{0, 2}, Extents{2, 3}}) {
      const Tensor tensor = random_tensor(random, static_cast<DType>(code), extents, 0, 100);
      onnx::save_tensor(folder / "t.pb", {"a/b", tensor});
      const NamedTensor again = onnx::load_tensor(folder / "t.pb");
      CHECK(again.name == "a/b");
      CHECK((again.tensor == tensor));
    }
  }
}

TEST_CASE("NumPy arrays may be in either byte order and either axis order") {
  const Tensor expected(DType::int16, {2, 3}, Numbers{1, 2, 3, 4, 5, 6});
  using Shorts = std::vector<std::int16_t>;
  CHECK((tensor_from(npy("<i2", "(2, 3)", raw(Shorts{1, 2, 3, 4, 5, 6}))) == expected));
  CHECK((tensor_from(npy("<i2", "(2L, 3L)", raw(Shorts{1, 4, 2, 5, 3, 6}), true)) == expected));
  const std::string swapped = raw(Shorts{0x100, 0x400, 0x200, 0x500, 0x300, 0x600});
  CHECK((tensor_from(npy(">i2", "(2, 3)", swapped, true)) == expected));
  CHECK((tensor_from(npy("<f4", "()", raw(Floats{2.5}))) == float_tensor({}, {2.5})));
  CHECK(tensor_from(npy("|b1", "(1,)", "\x01")).dtype() == DType::boolean);
  CHECK(tensor_from(npy("|u1", "(1,)", "\x01")).dtype() == DType::uint8);
  CHECK(tensor_from(npy("<f2", "(0,)", "")).dtype() == DType::float16);
}

TEST_CASE("a bad tensor file is refused with the cause") {
  const auto cause = [](const std::string& bytes) {
    return failure(ErrorKind::bad_file, [&] { return tensor_from(bytes); });
  };
  CHECK(has(cause(npy("|O", "(1,)", "")), "NumPy type |O"));
  CHECK(has(cause(npy("<f4", "(-1,)", "")), "negative extent"));
  CHECK(has(cause(npy("<f4", "(4294967296, 4294967296)", "")), "overflows"));
  CHECK(has(cause(npy("<f4", "(two,)", "")), "no valid shape"));
  CHECK(has(cause("PK\x03\x04 arr_0.npy"), "a zip archive"));
  const std::string whole = npy("<f4", "(2,)", raw(Floats{1, 2}));
  for (std::size_t size = 6; size < whole.size(); ++size) {
    CHECK(has(cause(whole.substr(0, size)), "truncated"));
  }
}

TEST_CASE("a folder's tensors are read by their numbers, and written all or none") {
  const Folder folder;
  folder.write("in/input_10.pb", floats("ten", {}, {10}));
  folder.write("in/input_2.pb", floats("two", {}, {2}));
  folder.write("in/input_notes.pb", "notes");
  const std::vector<NamedTensor> tensors = onnx::load_tensors(folder / "in", "input");
  REQUIRE(tensors.size() == 11);
  CHECK(tensors[10].name == "ten");
  CHECK(tensors[0].tensor.dtype() == DType::none);

  folder.write("out/output_0.pb", "old");
  folder.write("out/output_1.pb/in the way", "");
  const std::vector both{tensors[2], tensors[10]};
  CHECK(
      has(failure(ErrorKind::bad_file, [&] { onnx::save_tensors(folder / "out", "output", both); }),
          "is a folder"));
  CHECK(folder.listing("out") == "output_0.pb output_1.pb ");
  CHECK(folder.read("out/output_0.pb") == "old");
}

}  // namespace
}  // namespace fusile::test
