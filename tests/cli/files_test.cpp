// What the command does to the files around it.
#include <sys/stat.h>

#include <chrono>
#include <csignal>
#include <thread>

#include "command.hpp"

namespace fusile::test {
namespace {

using namespace proto;
namespace fs = std::filesystem;

struct WithData {
  Folder folder;
  std::string weights = raw(std::vector<float>(300'000, 1));
  std::string data = folder.write("model.onnx.data", weights);
  std::string unused = folder.write("unused.bin", "1234");
  std::string path = folder.write(
      "original.onnx",
      model(graph({value("x", {"1"})}, {node("Add", {"x", "w"}, {"y"})}, {"y"},
                  {tensor("w", float32, {300'000}) + external("model.onnx.data", "0")})) +
          function("Uncalled", {},
                   {node("Constant", {}, {"c"}) +
                    attribute("value", 4,
                              field(5, tensor("", float32, {}) + external("unused.bin", "0")))},
                   {"c"}));
};

TEST_CASE_FIXTURE(WithData, "nothing that a verb reads is written over, by any name") {
  const std::string switches = folder.write("debug/tasks.txt", "silu:off");
  const std::string input = folder.write("out/output_0.pb", floats("x", {1}, {1}));
  const std::string table = folder.write("table.csv", "lower,upper,size\n0,1,2\n");
  fs::create_symlink(data, folder / "soft");
  fs::create_hard_link(data, folder / "hard");
  fs::create_directory_symlink(folder / "", folder / "here");
  for (const std::string& output : {path, data, unused, switches, folder / "soft", folder / "hard",
                                    folder / "here/out/../model.onnx.data"}) {
    for (const char* verb : {"compile", "fuse", "report"})
      check_refusal({verb, path, "--fusion-switch-file", switches, "-o", output}, 2,
                    "would replace");
  }
  check_refusal(
      {"compile", path, "--fusion-switch-file", switches, "--debug-dir", folder / "debug"}, 2,
      "would replace");
  check_refusal({"run", path, "--input", "x=" + input, "--outputs", folder / "out"}, 2,
                "would replace");
  check_refusal({"allocate", table, "-o", table}, 2, "would replace");

  json_of({"fuse", path, "-o", folder / "model.onnx"});
  CHECK(fs::equivalent(data, folder / "hard"));
  CHECK(command({"run", folder / "model.onnx"}).out == command({"run", path}).out);
  CHECK((folder.read("model.onnx.data") == weights));
  CHECK(folder.read("debug/tasks.txt") == "silu:off");
  CHECK(folder.read("out/output_0.pb") == floats("x", {1}, {1}));
}

TEST_CASE_FIXTURE(WithData, "outputs are as private as their model, or as the files they replace") {
  const mode_t usual = umask(022);
  const auto mode_of = [&](const char* name) {
    return static_cast<int>(fs::status(folder / name).permissions());
  };
  chmod(path.c_str(), 0644);
  chmod(data.c_str(), 0644);
  chmod(unused.c_str(), 0644);
  chmod(folder.write("old.onnx", "").c_str(), 0640);
  json_of({"compile", path, "-o", folder / "public"});
  json_of({"fuse", path, "-o", folder / "old.onnx"});
  chmod(data.c_str(), 0600);
  json_of({"compile", path, "-o", folder / "private"});
  umask(usual);
  CHECK(mode_of("public") == 0644);
  CHECK(mode_of("old.onnx") == 0640);
  CHECK(mode_of("old.onnx.data") == 0640);
  CHECK(mode_of("private") == 0600);
}

TEST_CASE_FIXTURE(
    WithData, "a signal leaves nothing unfinished, and the next writer clears up after a kill") {
  // With the page written, the command waits for a reader of the pipe.
  const std::string page = folder.write("out/page", "old");
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  const auto interrupt = [&](int signal) {
    const auto send = [&](pid_t process) {
      siginfo_t ended{};
      while (waitid(P_PID, process, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
             ended.si_pid == 0) {
        if (folder.listing("out") != "page ") kill(process, signal);
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
      }
      CHECK(ended.si_status == signal);
    };
    CHECK(command({"report", path, "-o", page, "--dot", folder / "pipe"}, {}, send).exit == -1);
    CHECK(folder.read("out/page") == "old");
  };
  interrupt(SIGTERM);
  CHECK(folder.listing("out") == "page ");
  interrupt(SIGKILL);
  CHECK(folder.listing("out") != "page ");
  json_of({"report", path, "-o", page});
  CHECK(folder.listing("out") == "page ");
}

}  // namespace
}  // namespace fusile::test
