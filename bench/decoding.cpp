// Greedy decoding on one thread, with the cache carried in the session and with it passed back by
// hand. The arguments are a case's folder, whose first data set is a prompt with an empty cache,
// and a count of tokens. The model names its cache as Optimum does.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "fusile/compile/generic_session.hpp"
#include "fusile/onnx/load.hpp"
#include "fusile/onnx/tensor_file.hpp"

namespace {

using namespace fusile;
using Tokens = std::vector<std::int64_t>;
using Clock = std::chrono::steady_clock;

Tensor row_of(const Tokens& values) { return {DType::int64, {1, std::ssize(values)}, values}; }

std::string past_of(const std::string& present) {
  return "past_key_values" + present.substr(present.find('.'));
}

std::int64_t likeliest(const Tensor& logits) {
  const std::vector<float> scores = logits.values<float>();
  const auto last_row = scores.end() - logits.extents().back();
  return std::max_element(last_row, scores.end()) - last_row;
}

Tokens decode(const Graph& graph, std::vector<NamedTensor> inputs, int count, bool carried) {
  ShapeRanges ranges;
  for (std::size_t index = 1; carried && index < graph.output_count(); ++index)
    ranges.carry.emplace_back(graph.output_name(index), past_of(graph.output_name(index)));
  const GenericProgram program = compile_generic("cpu", graph, ranges, {.cores = 1});
  GenericSession session(program);
  const bool takes_positions = find_tensor(inputs, "position_ids") != nullptr;
  std::int64_t length = find_tensor(inputs, "input_ids")->size();
  Tokens tokens;
  Clock::time_point start;
  for (; std::ssize(tokens) < count; ++length) {
    // The first two steps pack the weights, and plan for one token.
    if (tokens.size() == 2) start = Clock::now();
    const std::vector<NamedTensor> outputs = session.run(inputs);
    tokens.push_back(likeliest(outputs.front().tensor));
    inputs = {{"input_ids", row_of({tokens.back()})},
              {"attention_mask", row_of(Tokens(length + 1, 1))}};
    if (takes_positions) inputs.push_back({"position_ids", row_of({length})});
    for (const auto& [name, tensor] : std::span(outputs).subspan(1))
      inputs.push_back({past_of(name), tensor});
  }
  const std::chrono::duration<double> spent = Clock::now() - start;
  const bool in_place = carried && program.program().flow()->variables.at(0).axis;
  std::printf("%-22s %.1f tokens a second, up to %lld\n",
              in_place  ? "carried, in place"
              : carried ? "carried, and copied"
                        : "passed back",
              (count - 2) / spent.count(), static_cast<long long>(length));
  return tokens;
}

}  // namespace

int main(int count, char** words) try {
  if (count != 3 || std::stoi(words[2]) < 3) {
    std::fputs("usage: bench_decoding CASE TOKENS, with 3 tokens or more\n", stderr);
    return 2;
  }
  const std::filesystem::path folder = words[1];
  const onnx::Model model(folder / "model.onnx");
  const Graph graph = model.graph();
  const auto prompt = model.name_inputs(onnx::load_tensors(folder / "test_data_set_0", "input"));
  const Tokens carried = decode(graph, prompt, std::stoi(words[2]), true);
  const bool agree = carried == decode(graph, prompt, std::stoi(words[2]), false);
  std::puts(agree ? "both chose the same tokens" : "the tokens differ");
  return agree ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
