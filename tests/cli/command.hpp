#pragma once

#include <doctest/doctest.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "onnx/files.hpp"

namespace fusile::test {

struct Outcome {
  int exit = -1;  ///< Stays so if a signal ended the command.
  std::string out;
  std::string err;
};

/// Runs the real executable, and `meanwhile(process)` before waiting for it.
inline Outcome command(std::vector<std::string> words, std::string_view input = {},
                       const std::function<void(pid_t)>& meanwhile = {}) {
  const Folder streams;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const std::string in = streams.write("in", input);
  const std::string out = streams / "out";
  const std::string err = streams / "err";
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, in.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), O_WRONLY | O_CREAT, 0600);
  words.insert(words.begin(), FUSILE_COMMAND);
  std::vector<char*> pointers(words.size() + 1);
  std::transform(words.begin(), words.end(), pointers.begin(), [](auto& w) { return w.data(); });
  pid_t process = 0;
  const int failure =
      posix_spawn(&process, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  REQUIRE(failure == 0);
  if (meanwhile) meanwhile(process);
  REQUIRE(waitpid(process, &status, 0) == process);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, streams.read("out"), streams.read("err")};
}

/// The command must succeed, silently but for one JSON object.
inline nlohmann::json json_of(std::vector<std::string> words) {
  words.emplace_back("--json");
  const Outcome outcome = command(words);
  CAPTURE(outcome.err);
  REQUIRE(outcome.exit == 0);
  CHECK(outcome.err.empty());
  return nlohmann::json::parse(outcome.out);
}

/// The command must exit with `exit`, print no result, and give `cause` on one line.
inline void check_refusal(const std::vector<std::string>& words, int exit,
                          const std::string& cause) {
  const Outcome outcome = command(words);
  CAPTURE(cause);
  CAPTURE(outcome.err);
  CHECK(outcome.exit == exit);
  CHECK(outcome.out.empty());
  CHECK(has(outcome.err, cause));
  CHECK(std::count(outcome.err.begin(), outcome.err.end(), '\n') == 1);
}

}  // namespace fusile::test
