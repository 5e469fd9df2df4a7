// Greedy decoding with the cache carried in the session, a step for each line of standard input. It
// answers with the step's milliseconds and its token, for decoding.py. The arguments are a model
// that names its cache as Optimum does, a folder with its first inputs, and a count of threads.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <span>
#include <string>
#include <vector>

#include "fusile/compile/generic_session.hpp"
#include "fusile/onnx/load.hpp"
#include "fusile/onnx/tensor_file.hpp"

namespace {

using namespace fusile;
using Tokens = std::vector<std::int64_t>;
using Clock = std::chrono::steady_clock;

Tensor row_of(const Tokens& values) { return {DType::int64, {1, std::ssize(values)}, values}; }

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

std::int64_t likeliest(const Tensor& logits) {
  const Extents& extents = logits.extents();
  const std::vector<float> scores =
      read<float>(logits.view().part({{0, extents[1] - 1, 0}, {1, 1, extents[2]}}));
  return std::max_element(scores.begin(), scores.end()) - scores.begin();
}

void decode(const Graph& graph, std::vector<NamedTensor> inputs, int threads,
            Clock::time_point opened) {
  ShapeRanges ranges;
  for (std::size_t index = 1; index < graph.output_count(); ++index) {
    const std::string& present = graph.output_name(index);
    ranges.carry.emplace_back(present, "past_key_values" + present.substr(present.find('.')));
  }
  GenericSession session(compile_generic("cpu", graph, ranges, {.cores = threads}));
  const bool takes_positions = find_tensor(inputs, "position_ids") != nullptr;
  std::printf("ready %f\n", milliseconds_since(opened));
  for (std::int64_t length = find_tensor(inputs, "input_ids")->size();
       std::fflush(stdout) == 0 && std::getchar() != EOF; ++length) {
    const Clock::time_point start = Clock::now();
    const std::vector<NamedTensor> outputs = session.run(inputs);
    const double spent = milliseconds_since(start);
    const std::int64_t token = likeliest(outputs.front().tensor);
    inputs = {{"input_ids", row_of({token})}, {"attention_mask", row_of(Tokens(length + 1, 1))}};
    if (takes_positions) inputs.push_back({"position_ids", row_of({length})});
    std::printf("%f %lld\n", spent, static_cast<long long>(token));
  }
}

}  // namespace

int main(int count, char** words) try {
  if (count != 4) {
    std::fputs("usage: bench_decoding MODEL INPUTS THREADS\n", stderr);
    return 2;
  }
  const Clock::time_point opened = Clock::now();
  const onnx::Model model(words[1]);
  decode(model.graph(), model.name_inputs(onnx::load_tensors(words[2], "input")),
         std::stoi(words[3]), opened);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
