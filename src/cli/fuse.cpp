#include "fusile/graph/fold.hpp"
#include "fusile/onnx/save.hpp"
#include "inputs.hpp"
#include "json.hpp"
#include "verbs.hpp"

namespace fusile::cli {

Exit fuse_verb(const Arguments& arguments) {
  const Graph graph = fold_constants(open_model(arguments.model).graph());
  const onnx::Saved saved = onnx::save(graph, arguments.output);
  print(saved.nodes, ' ', saved.functions, ' ', saved.opset);
  return Exit::done;
}

}  // namespace fusile::cli
