#include "arguments.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>
#include <cmath>
#include <functional>
#include <string_view>

#include "fusile/support/bytes.hpp"
#include "fusile/support/error.hpp"

namespace fusile::cli {
namespace {

constexpr int most_cores = 4096;

/// A flag's value, with the means to read it.
struct Word {
  std::string_view flag;
  std::string_view form;
  std::string text;

  [[noreturn]] void refuse(std::string_view wanted) const {
    detail::fail(ErrorKind::bad_argument, flag, " takes ", wanted, ", not '", text, "'");
  }

  template <class Number>
  [[nodiscard]] std::optional<Number> number(std::string_view digits) const {
    Number value{};
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    const bool whole = error == std::errc() && end == digits.data() + digits.size();
    if (!whole || !std::isfinite(value) || value < 0) return {};
    return value;
  }

  [[nodiscard]] int count(int most) const {
    const auto value = number<int>(text);
    if (!value || *value < 1 || *value > most) refuse(detail::join_text("1 to ", most));
    return *value;
  }

  [[nodiscard]] double tolerance() const {
    const auto value = number<double>(text);
    if (!value) refuse("a number that is not negative");
    return *value;
  }

  [[nodiscard]] std::int64_t extent(std::string_view digits) const {
    const auto value = number<std::int64_t>(digits);
    if (!value) refuse(form);
    return *value;
  }

  [[nodiscard]] std::vector<std::int64_t> extents(std::string_view rest) const {
    std::vector<std::int64_t> found;
    for (bool more = !rest.empty(); more;) {
      const std::size_t end = rest.find_first_of("x,");
      found.push_back(extent(rest.substr(0, end)));
      more = end != std::string_view::npos;
      rest.remove_prefix(end + 1);
    }
    return found;
  }

  [[nodiscard]] Bytes size() const {
    const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
    const std::string unit =
        text.substr(std::min(text.find_first_not_of(' ', digits), text.size()));
    const Bytes scale = unit == "KiB"                 ? 1_KiB
                        : unit == "MiB"               ? 1_MiB
                        : unit == "GiB"               ? 1_GiB
                        : unit.empty() || unit == "B" ? 1
                                                      : 0;
    const double bytes = number<double>(text.substr(0, digits)).value_or(-1) * double(scale);
    if (scale == 0 || bytes < 0 || bytes > double(1024_GiB)) {
      refuse("a size such as 192KiB, 8MiB or 4096");
    }
    return static_cast<Bytes>(bytes);
  }

  /// Splits NAME=VALUE at `equals`, and refuses a name that `earlier` has.
  [[nodiscard]] std::pair<std::string, std::string> split(std::size_t equals,
                                                          const auto& earlier) const {
    if (equals == 0 || equals == std::string::npos) refuse(form);
    std::string name = text.substr(0, equals);
    for (const auto& entry : earlier) {
      if (entry.first == name)
        detail::fail(ErrorKind::bad_argument, flag, " gives ", name, " twice");
    }
    return {std::move(name), text.substr(equals + 1)};
  }
};

/// Declares one verb's flags.
class Verb {
 public:
  Verb(CLI::App& app, Arguments& arguments, const char* name, const char* help)
      : app_(app.add_subcommand(name, help)), arguments_(arguments) {
    flag("--json", &Arguments::json, "Print one JSON object, and nothing else");
  }

  Verb& flag(const char* name, bool Arguments::* member, const char* help) {
    app_->add_flag(name, arguments_.*member, help);
    return *this;
  }

  using Store = void (*)(Arguments&, const Word&);

  Verb& option(const char* name, const char* form, const char* help, Store store) {
    declare(name, form, help, store);
    return *this;
  }
  Verb& repeated(const char* name, const char* form, const char* help, Store store) {
    declare(name, form, help, store)->take_all();
    return *this;
  }
  Verb& required(const char* name, const char* form, const char* help, Store store) {
    declare(name, form, help, store)->required();
    return *this;
  }

  Verb& cases() {
    app_->add_option("CASE_DIR", arguments_.cases, "Holds model.onnx and test_data_set_*")
        ->type_name("")
        ->required();
    return *this;
  }

  Verb& model() {
    required("MODEL", "", "An ONNX file", [](Arguments& a, const Word& w) { a.model = w.text; });
    repeated("--dim", "NAME=N", "Bind a symbolic dimension", [](Arguments& a, const Word& w) {
      const auto [name, value] = w.split(w.text.rfind('='), a.dims);
      a.dims.emplace_back(name, w.extent(value));
    });
    return repeated("--shape", "INPUT=1x3x224x224", "Give an input's shape",
                    [](Arguments& a, const Word& w) {
                      const auto [name, value] = w.split(w.text.rfind('='), a.shapes);
                      a.shapes.emplace_back(name, w.extents(value));
                    });
  }

  Verb& inputs() {
    option("--inputs", "DIR", "Read input_0.pb, input_1.pb and so on",
           [](Arguments& a, const Word& w) { a.inputs_folder = w.text; });
    return repeated("--input", "NAME=FILE", "Read one input from a .pb or .npy file",
                    [](Arguments& a, const Word& w) {
                      a.input_files.push_back(w.split(w.text.find('='), a.input_files));
                    });
  }

  Verb& planning() {
    option("--target", "NAME", "cpu (default), or another that `fusile targets` lists",
           [](Arguments& a, const Word& w) { a.target = w.text; });
    option("--cores", "N", "Plan as if the target had N cores",
           [](Arguments& a, const Word& w) { a.cores = w.count(most_cores); });
    option("--ub", "SIZE", "Plan for this much UB in each core: 192KiB, 8MiB, or bytes",
           [](Arguments& a, const Word& w) { a.ub_size = w.size(); });
    option("--l2", "SIZE", "Plan for this much L2",
           [](Arguments& a, const Word& w) { a.l2_size = w.size(); });
    flag("--no-fusion", &Arguments::no_fusion, "Turn off graph and buffer fusion");
    repeated("--disable", "PATTERN", "Turn off one pattern",
             [](Arguments& a, const Word& w) { a.disabled.push_back(w.text); });
    return flag("--training", &Arguments::training,
                "Use the training rules, and update each input X with an output new_X in place");
  }

  Verb& scheduling() {
    planning();
    flag("--no-l2", &Arguments::no_l2, "Do not plan to keep tensors in L2");
    return option("--threads", "N", "Use at most N threads of this machine",
                  [](Arguments& a, const Word& w) { a.threads = w.count(most_cores); });
  }

  Verb& executing() {
    return scheduling().option("--isa", "NAME",
                               "On cpu, use this instruction set rather than the best",
                               [](Arguments& a, const Word& w) { a.isa = w.text; });
  }

 private:
  CLI::Option* declare(const char* name, const char* form, const char* help, Store store) {
    const auto store_all = [=, &arguments = arguments_](const CLI::results_t& texts) {
      for (const std::string& text : texts) {
        const Word word{name, form, text};
        if (text.empty()) word.refuse(*form == '\0' ? "a name" : form);
        store(arguments, word);
      }
      return true;
    };
    return app_->add_option(name, CLI::callback_t(store_all), help)->type_name(form);
  }

  CLI::App* app_;
  Arguments& arguments_;
};

void declare_verbs(CLI::App& app, Arguments& arguments) {
  const auto verb = [&](const char* name, const char* help) {
    return Verb(app, arguments, name, help);
  };
  verb("run", "Compile a model and execute it, on seeded inputs unless some are given")
      .model()
      .inputs()
      .option("--outputs", "DIR", "Write output_0.pb, output_1.pb and so on",
              [](Arguments& a, const Word& w) { a.output = w.text; })
      .executing();
  verb("check", "Run cases in ONNX's test layout, and compare with their expected outputs")
      .cases()
      .option("--rtol", "X", "Allow X times each expected value, not 1e-3 of the largest",
              [](Arguments& a, const Word& w) { a.rtol = w.tolerance(); })
      .option("--atol", "X", "Allow X more for each element, not 1e-3 of the largest",
              [](Arguments& a, const Word& w) { a.atol = w.tolerance(); })
      .executing();
  verb("bench", "Time warm runs of a model")
      .model()
      .inputs()
      .option("--runs", "N", "Time N runs, not as many as take two seconds",
              [](Arguments& a, const Word& w) { a.runs = w.count(100'000'000); })
      .flag("--profile", &Arguments::profile, "List the kernels by their time")
      .flag("--paced", &Arguments::paced,
            "Run once for each line of standard input, and print its time")
      .executing();
  verb("compile", "Plan a model, and print a summary of the plan")
      .model()
      .inputs()
      .flag("--listing", &Arguments::listing, "Print each task and its tile program too")
      .scheduling();
  verb("explain", "Say where a pattern applied, and why it missed elsewhere")
      .model()
      .required("PATTERN", "", "One that `fusile patterns` lists",
                [](Arguments& a, const Word& w) { a.pattern = w.text; })
      .option("--node", "NAME", "Speak only of this node",
              [](Arguments& a, const Word& w) { a.node = w.text; })
      .inputs()
      .scheduling();
  verb("fuse", "Write the fused graph as ONNX that any runtime can run")
      .model()
      .required("-o,--output", "OUT.onnx", "Large weights go to OUT.onnx.data",
                [](Arguments& a, const Word& w) { a.output = w.text; })
      .planning();
  verb("allocate", "Give buffers offsets, so that those live together never overlap")
      .required("BUFFERS.csv", "", "Rows of id,lower,upper,size",
                [](Arguments& a, const Word& w) { a.buffers = w.text; })
      .option("--capacity", "SIZE", "Fit within SIZE; without it, as small as is quickly found",
              [](Arguments& a, const Word& w) { a.capacity = w.size(); })
      .option("--steps", "N", "Search for N steps at most; with --capacity, 500000000",
              [](Arguments& a, const Word& w) { a.steps = w.extent(w.text); })
      .required("-o,--output", "OUT.csv", "The same rows, with an offset column",
                [](Arguments& a, const Word& w) { a.output = w.text; });
  verb("targets", "List the targets");
  verb("patterns", "List the patterns");
  verb("ops", "List the operators");
}

}  // namespace

std::optional<Arguments> parse_arguments(int count, const char* const* words) {
  Arguments arguments;
  CLI::App app("Fuses, tiles and runs neural networks.", "fusile");
  app.set_version_flag("--version", "fusile " FUSILE_VERSION);
  app.require_subcommand(1);
  app.get_formatter()->column_width(28);
  declare_verbs(app, arguments);
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) {
      detail::fail(ErrorKind::bad_argument, error.what(), "; see `fusile ",
                   app.get_subcommands().front()->get_name(), " --help`");
    }
    std::string verbs;
    for (const CLI::App* known : app.get_subcommands({})) {
      verbs += (verbs.empty() ? "" : ", ") + known->get_name();
    }
    detail::fail(
        ErrorKind::bad_argument,
        count > 1 ? detail::join_text("there is no command ", words[1]) : "no command given",
        "; the commands are ", verbs);
  }
  arguments.verb = app.get_subcommands().front()->get_name();
  return arguments;
}

}  // namespace fusile::cli
