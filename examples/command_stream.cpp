// A whole backend for the Ethos-U65: it prints the commands for a quantised model.
#include <iostream>

#include "fusile/compile/compile.hpp"
#include "fusile/emit/emit.hpp"
#include "fusile/hardware/ethos.hpp"
#include "fusile/onnx/load.hpp"

using namespace fusile;

struct Printer {
  void begin_task(const Task& task) { std::cout << "# " << task.kernel->signature << '\n'; }

  void transfer(const Transfer& dma) { std::cout << "dma " << to_string(dma) << '\n'; }

  void wait(const Wait& wait) { std::cout << "wait " << to_string(wait.queue) << '\n'; }

  void step(op::QLinearConv /*op*/, const StepCall& call) { command("conv", call); }
  void step(op::QLinearGemm /*op*/, const StepCall& call) { command("gemm", call); }
  void step(op::QLinearAdd /*op*/, const StepCall& call) { command("add", call); }
  void step(op::MaxPool /*op*/, const StepCall& call) { command("max", call); }
  void step(op::QLinearGlobalAveragePool /*op*/, const StepCall& call) { command("mean", call); }

  void run_whole(const StepCall& call) { command("host", call); }

  static void command(std::string_view opcode, const StepCall& call) {
    std::cout << opcode << ' ' << to_string(call) << '\n';
  }
};

struct MyEthos : hardware::EthosU65 {
  static constexpr auto operators = operators_of<Printer>;
};

int main(int argc, char** argv) try {
  if (argc != 2) throw Error(ErrorKind::bad_argument, "usage: command_stream MODEL.onnx");
  emit<MyEthos>(compile<MyEthos>(onnx::load(argv[1])), Printer{});
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
