#pragma once

#include <string>
#include <vector>

namespace fusile::test {

/// What the stand-in for libcuda.so.1 is told, and what it has seen. It runs no kernel.
struct MockDriver {
  struct Launch {
    unsigned cluster = 1;
    bool dependent = false;
  };

  int capability = 90;
  /// The call of this number, from 1, among those that can fail, gives `status`.
  int failing_call = 0;
  int status = 2;

  int calls = 0;
  int live = 0;  ///< Contexts, allocations, streams, modules and graphs that are still to be freed.
  int maps = 0;
  int graphs = 0;
  void* last_stream = nullptr;  ///< That a graph was launched on.
  std::vector<Launch> launches;
  std::vector<std::string> complaints;  ///< Breaches of what cuda.h requires.
};

}  // namespace fusile::test

extern "C" fusile::test::MockDriver* fusile_mock_driver();
