#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fusile/graph/bind.hpp"
#include "fusile/graph/op_set.hpp"
#include "fusile/ops/builtin.hpp"

namespace fusile {
namespace detail {
struct ModelFile;
}

namespace onnx {

/// The versions of ONNX's own operator set that are read and written.
inline constexpr int oldest_opset = 6;
inline constexpr int newest_opset = 29;

/// Reads an ONNX model. Its large weights are read only when they are needed, from files that the
/// graph holds open. If one of those has been written into by then, that read throws `bad_file`.
///
/// Operators take the newest opset's form, model-local functions are inlined, shape arithmetic is
/// folded, and every node gets a name of its own. `Graph::metadata` holds `nodes`, the count in the
/// file, `opset`, and the other facts that docs/files.md lists.
///
/// Throws `bad_file` or `bad_graph`, or `unsupported` with a list of all that is lacking.
[[nodiscard]] Graph load(const std::filesystem::path& path, const OpSet& ops = builtin_ops());

/// Bytes that stand for a file. They must not change while a model, graph or program holds them.
struct MemoryFile {
  std::string name;
  std::shared_ptr<const std::byte> bytes;
  Bytes size = 0;
};

/// An open model, for a caller who knows the inputs before making a graph of it. That also reads
/// models whose ranks depend on their inputs' shapes. It opens a TensorFlow Lite file too.
class Model {
 public:
  explicit Model(const std::filesystem::path& path);
  /// Its external data is in `data`, by location. It reads no file.
  explicit Model(const MemoryFile& model, std::span<const MemoryFile> data = {});

  /// Throws `unsupported` with a list of all that is lacking, as `graph` would.
  void require_supported(const OpSet& ops = builtin_ops()) const;

  /// The model's own file, and then those of its external data.
  [[nodiscard]] std::span<const std::filesystem::path> files() const;

  struct Input {
    std::string name;
    DType dtype = DType::none;
    bool has_initializer = false;
  };
  /// Those with initializers come last.
  [[nodiscard]] std::vector<Input> inputs() const;

  /// Whether an input has a symbolic extent, or declares no shape.
  [[nodiscard]] bool has_open_shapes() const;

  struct Node {
    std::string name;
    std::string op;
    std::string refusal;  ///< What `require_supported` has against it; mostly empty.
  };
  /// Those of an ONNX file's main graph, in the file's order.
  [[nodiscard]] std::vector<Node> nodes(const OpSet& ops = builtin_ops()) const;
  /// The model without the marked nodes, whose results become inputs. It also leaves out, and
  /// marks, each node that reads a value whose rank neither the file nor `bindings` states. The
  /// names of the rest, and of all that comes of them, start with `#` and their position.
  [[nodiscard]] Model without(std::vector<bool>& left_out, const Bindings& bindings = {}) const;

  /// Names each of `tensors` after the input that it feeds: the one of its own name, or else the
  /// one at its position. Inputs with initializers count last, and absent tensors are dropped.
  [[nodiscard]] std::vector<NamedTensor> name_inputs(std::vector<NamedTensor> tensors) const;

  /// What `load` gives.
  [[nodiscard]] Graph graph(const OpSet& ops = builtin_ops()) const;
  /// The same with the inputs' shapes bound, and with those initializers as constants that
  /// `bindings` does not override. Every input that it gives remains an input.
  [[nodiscard]] Graph graph(const Bindings& bindings, const OpSet& ops = builtin_ops()) const;
  /// As `load`, but it does not trust axes of one name to be equal, which runtimes never check. So
  /// what is saved of it is right wherever the model is. Each further axis of the name `n` gets a
  /// symbol `n_2`, `n_3` and so on, unless `equal` maps that to another; `save` restores the names.
  [[nodiscard]] Graph graph_with_axes_apart(
      const OpSet& ops = builtin_ops(), const std::map<std::string, std::string>& equal = {}) const;

 private:
  explicit Model(detail::ModelFile file);

  std::shared_ptr<const detail::ModelFile> file_;
};

}  // namespace onnx
}  // namespace fusile
