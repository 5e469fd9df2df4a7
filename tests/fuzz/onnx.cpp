#include "fusile/backend/reference/run.hpp"
#include "fusile/graph/fold.hpp"
#include "fusile/graph/verify.hpp"
#include "fusile/onnx/load.hpp"
#include "fusile/onnx/save.hpp"
#include "fusile/tflite/load.hpp"
#include "readers.hpp"

namespace fusile::fuzz {
namespace {

/// More would only slow the search down.
constexpr double worth_running = 0x1p16;

void write_and_read_back(const Graph& graph) {
  const std::filesystem::path path = scratch_folder() / "written.onnx";
  onnx::save(path, graph);
  const Graph again = surely([&] { return onnx::load(path); });
  std::filesystem::remove(path);
  expect(again.output_count() == graph.output_count());
}

/// Ones for each input, with 2 for each symbol.
Bindings small_inputs(const Graph& graph) {
  Bindings bindings;
  for (const ValueId input : graph.inputs()) {
    if (graph.fallback(input) != nullptr) continue;
    Extents extents;
    for (const Dim& dim : graph.type(input).shape)
      extents.push_back(dim.is_static() ? dim.value() : 2);
    const std::string name(graph.name(input));
    if (detail::padded_size(to_shape(extents)) > worth_running) {
      bindings.shapes.emplace_back(name, extents);
      continue;
    }
    const std::vector<double> ones(element_count(extents), 1);
    bindings.inputs.push_back({name, Tensor(graph.type(input).dtype, extents, ones)});
  }
  return bindings;
}

void put_to_use(const Graph& graph) {
  surely([&] { verify(graph); });

  Bindings bindings = small_inputs(graph);
  const Graph folded = fold_constants(bind_inputs(graph, bindings));
  std::erase_if(bindings.inputs, [&](const NamedTensor& given) {
    return !folded.is_input(find_input(graph, given.name));
  });
  try {
    // Folding can reach any operator's arithmetic, and running is the shortest way there.
    const detail::WorkLimit limit(worth_running);
    (void)reference::run(folded, bindings.inputs);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;  // Such as passing that limit.
  }
  write_and_read_back(graph);
}

}  // namespace

void read_onnx(std::string_view bytes) { put_to_use(onnx::load(as_file(bytes))); }

void read_tflite(std::string_view bytes) { put_to_use(tflite::load(as_file(bytes))); }

}  // namespace fusile::fuzz
