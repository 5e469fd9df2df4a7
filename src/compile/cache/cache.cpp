#include "fusile/compile/cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <mutex>
#include <tuple>

#include "../../runtime/cache_entry.hpp"
#include "../../support/file.hpp"
#include "fusile/runtime/session.hpp"
#include "key.hpp"

namespace fusile {
namespace detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view entry_extension = ".fusile";

bool is_entry_name(const fs::path& path) {
  const std::string stem = path.stem();
  // A GPU's runner keeps its kernels here too.
  return (path.extension() == entry_extension || path.extension() == ".cubin") &&
         stem.size() == CacheKey::length &&
         stem.find_first_not_of("0123456789abcdef") == std::string::npos;
}

/// Removes the entries that were used longest ago, until the rest fit.
void evict(const fs::path& folder, Bytes limit) {
  std::vector<std::tuple<fs::file_time_type, fs::path, Bytes>> entries;
  Bytes total = 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    if (!is_entry_name(entry->path())) continue;
    std::error_code gone;
    const auto size = static_cast<Bytes>(entry->file_size(gone));
    if (gone) continue;
    entries.emplace_back(entry->last_write_time(gone), entry->path(), size);
    total += size;
  }
  std::sort(entries.begin(), entries.end());
  for (const auto& [used, path, size] : entries) {
    if (total <= limit) break;
    fs::remove(path, error);
    if (!error) total -= size;
  }
}

/// What the entry's weights will take, which is nearly all of it.
Bytes expected_size(const CacheEntry& entry) {
  // Regions may share their weights, so those of a flow are counted only once they are written.
  Bytes size = entry.prepared.empty() ? entry.program.weight_size() : 0;
  for (const cpu::PreparedWeight& prepared : entry.prepared) size += prepared.size;
  return size;
}

/// `plan` would warn that it keeps nothing in the folder. Tuning does keep its winners there.
Program plan_for_cache(const Graph& graph, Compilation compilation,
                       std::function<void(std::string_view)> on_warning,
                       const ShapeRanges* ranges = nullptr) {
  if (!compilation.options.auto_tune) compilation.options.cache_dir.clear();
  compilation.options.on_warning = std::move(on_warning);
  return ranges != nullptr ? plan_ranges(graph, *ranges, compilation) : plan(graph, compilation);
}

/// An entry holds large weights only as they are packed. Whoever wants them plain after all, to
/// save the program or to pack them another way, gets them from the graph.
std::function<Tensor(std::size_t)> weights_from(const Graph& graph,
                                                const Compilation& compilation) {
  struct Source {
    Source(Graph given, Compilation how) : graph(std::move(given)), compilation(std::move(how)) {}
    Graph graph;
    Compilation compilation;
    std::mutex mutex;
    std::optional<Program> program;
  };
  const auto source = std::make_shared<Source>(graph, compilation);
  return [source](std::size_t tensor) {
    {
      const std::lock_guard lock(source->mutex);
      if (!source->program)
        source->program = plan_for_cache(source->graph, source->compilation, {});
    }
    for (const Weight& weight : source->program->weights()) {
      if (weight.tensor == tensor) return weight.constant.evaluate();
    }
    fail(ErrorKind::bad_file, "the cached program has a weight that the graph lacks");
  };
}

/// One compilation's dealings with its entry.
class CacheVisit {
 public:
  CacheVisit(const Graph& graph, const Compilation& compilation, CacheKey key,
             cpu::ExecutorOptions executor)
      : graph_(graph),
        compilation_(compilation),
        options_(compilation.options),
        key_(std::move(key)),
        path_(options_.cache_dir / join_text(key_.digits, entry_extension)),
        executor_(std::move(executor)) {
    if (executor_.weights == nullptr && runner_for(compilation.target).prepares_weights)
      executor_.weights = std::make_shared<cpu::WeightStore>();
  }

  [[nodiscard]] std::optional<CachedProgram> find(OpSet ops) const {
    std::error_code error;
    if (options_.cache_mode == CacheMode::force || !is_regular_file(path_, error))
      return std::nullopt;
    for (const OpInfo* op : key_.operators) ops.add(*op);
    try {
      const CacheEntry entry = open_entry(path_, ops, weights_from(graph_, compilation_));
      if (entry.key != key_.digits) fail_file(path_, "belongs to another program");
      detail::ProgramParts parts = entry.program.parts();
      parts.target = compilation_.target;  // It is equal, but has its functions.
      const Program program = with_planner(Program(std::move(parts)), compilation_);
      if (executor_.weights != nullptr) executor_.weights->add(program, entry.prepared);
      for (const std::string& warning : entry.warnings) warn(options_, warning);
      utimensat(AT_FDCWD, path_.c_str(), nullptr, 0);
      return CachedProgram{program, executor_.weights, CacheOutcome::hit};
    } catch (const Error& failure) {
      // Another process may just have evicted it, which is no cause for a warning.
      if (exists(path_, error)) warn(options_, "a cache entry is rebuilt: ", failure.what());
      return std::nullopt;
    }
  }

  [[nodiscard]] CachedProgram build(const ShapeRanges* ranges) const {
    std::vector<std::string> warnings;
    const Program program = plan_for_cache(
        graph_, compilation_,
        [&](std::string_view warning) { warn(options_, warnings.emplace_back(warning)); }, ranges);
    CacheEntry entry{key_.digits, program, {}, std::move(warnings)};
    if (runner_for(compilation_.target).prepares_weights && program.flow() == nullptr)
      entry.prepared = Session(program, executor_).runner().prepared_weights();
    try {
      keep(entry);
    } catch (const Error& failure) {
      warn(options_, "the program is not cached: ", failure.what());
    }
    return {entry.program, executor_.weights, CacheOutcome::miss};
  }

 private:
  void keep(const CacheEntry& entry) const {
    const fs::path& folder = options_.cache_dir;
    const Bytes limit = options_.cache_size;
    std::error_code error;
    create_directories(folder, error);
    if (error) fail_file(folder, "cannot be made a folder: ", error.message());
    Bytes size = expected_size(entry);
    if (size <= limit) {
      fs::remove(path_, error);
      evict(folder, limit - size);
      save_entry(path_, entry);
      size = static_cast<Bytes>(file_size(path_, error));
      if (size > limit) fs::remove(path_, error);
    }
    evict(folder, limit);
    if (size > limit) {
      fail(ErrorKind::does_not_fit, "it takes ", size_text(size), ", and the cache is limited to ",
           size_text(limit));
    }
  }

  const Graph& graph_;
  const Compilation& compilation_;
  const CompileOptions& options_;
  CacheKey key_;
  fs::path path_;
  cpu::ExecutorOptions executor_;
};

}  // namespace

CachedProgram plan_cached(const Graph& graph, const Compilation& compilation, ChipCode chip,
                          const cpu::ExecutorOptions& executor, const OpSet& ops,
                          const ShapeRanges* ranges) {
  const CompileOptions& options = compilation.options;
  const auto uncached = [&] {
    return CachedProgram{plan_for_cache(graph, compilation, options.on_warning, ranges),
                         executor.weights};
  };
  // A hit would write none of the debugging files.
  if (options.cache_dir.empty() || options.cache_mode == CacheMode::off || options.debug_level > 0)
    return uncached();
  if (!(options.tilers.empty() && options.passes.empty()) && options.cache_tag.empty()) {
    warn(options,
         "the cache is not used, as it cannot tell what the tilers or passes in the "
         "options will do; name them with cache_tag");
    return uncached();
  }
  const std::vector<std::string_view> known = runner_for(compilation.target).instruction_sets();
  const std::string_view instruction_set = known.empty() ? std::string_view()
                                           : executor.instruction_set.empty()
                                               ? known.front()
                                               : executor.instruction_set;
  std::optional<CacheKey> key = cache_key(graph, compilation, chip, instruction_set, ranges);
  if (!key) {
    warn(options,
         "the cache is not used, as the plan depends on code that is in no "
         "executable or library");
    return uncached();
  }
  OutputFile::sweep(options.cache_dir);
  const CacheVisit visit(graph, compilation, std::move(*key), executor);
  std::optional<CachedProgram> found = visit.find(ops);
  return found ? std::move(*found) : visit.build(ranges);
}

}  // namespace detail

CachedProgram compile_cached(std::string_view target, const Graph& graph,
                             const CompileOptions& options, const cpu::ExecutorOptions& executor,
                             const OpSet& ops) {
  return detail::plan_cached(graph, detail::builtin_compilation(target, options), nullptr, executor,
                             ops);
}

}  // namespace fusile
