#include "engine.hpp"

#include <utility>

#include "fusile/backend/reference/run.hpp"

namespace fusile::cli {
namespace {

class ReferenceEngine final : public Engine {
 public:
  explicit ReferenceEngine(Graph graph) : graph_(std::move(graph)) {}

  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs) override {
    return reference::run(graph_, inputs);
  }

 private:
  Graph graph_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(const Arguments& arguments, Graph graph) {
  if (arguments.target != "reference") {
    detail::fail(ErrorKind::bad_argument, "there is no target ", arguments.target,
                 "; the targets are reference");
  }
  return std::make_unique<ReferenceEngine>(std::move(graph));
}

}  // namespace fusile::cli
