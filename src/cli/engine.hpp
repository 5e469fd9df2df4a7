#pragma once

#include <memory>
#include <span>
#include <vector>

#include "arguments.hpp"
#include "fusile/graph/bind.hpp"
#include "json.hpp"

namespace fusile::cli {

/// A graph, made ready to run on the target that the arguments name.
class Engine {
 public:
  virtual ~Engine() = default;
  virtual std::vector<NamedTensor> run(std::span<const NamedTensor> inputs) = 0;
};

std::unique_ptr<Engine> make_engine(const Arguments& arguments, Graph graph);

}  // namespace fusile::cli
