// Runs the snippets of the manual, in a folder of their own.
#include <filesystem>
#include <iostream>

#include "manual/manual.hpp"

int main(int argc, char** argv) {
  namespace fs = std::filesystem;
  if (argc != 2) {
    std::cerr << "usage: example_manual PLUGIN.so\n";
    return 2;
  }
  const fs::path plugin = fs::absolute(argv[1]);
  const fs::path folder = fs::absolute(argv[0]).concat(".files");
  fs::remove_all(folder);
  fs::create_directory(folder);
  fs::current_path(folder);

  using namespace manual;
  write_model();
  for (const auto page : {patterns_page, rules_page, operators_page, hardware_page, tiling_page,
                          programs_page, backends_page, options_page, report_page, packing_page,
                          files_page, cpu_page, shapes_page, deploying_page}) {
    page();
  }
  operator_compiler_page(plugin.c_str());
}
