// Errors, contexts and options.
#include <algorithm>
#include <cstdio>
#include <new>

#include "fusile/compile/detail/spelling.hpp"
#include "handles.hpp"

namespace fusile::c {
namespace {

/// Of a fixed size, so that reporting a lack of memory needs none.
thread_local std::array<char, 4096> last_error{};

fusile_status report(fusile_status status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

fusile_status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::bad_argument: return FUSILE_BAD_ARGUMENT;
    case ErrorKind::bad_file: return FUSILE_BAD_FILE;
    case ErrorKind::bad_graph: return FUSILE_BAD_GRAPH;
    case ErrorKind::bad_rule: return FUSILE_BAD_RULE;
    case ErrorKind::unsupported: return FUSILE_UNSUPPORTED;
    case ErrorKind::does_not_fit: return FUSILE_DOES_NOT_FIT;
    case ErrorKind::fault: return FUSILE_FAULT;
  }
  return FUSILE_OTHER_ERROR;
}

int count_from(std::string_view name, std::string_view value) {
  const std::optional<std::int64_t> count = detail::parse_count(value);
  if (!count || *count > INT32_MAX)
    detail::fail(ErrorKind::bad_argument, name, " must be a count, not ", detail::printable(value));
  return static_cast<int>(*count);
}

/// Puts `value` under `name`, in place of any that was there.
template <class Entry>
void assign_named(std::vector<Entry>& entries, const std::string& name, auto value) {
  std::erase_if(entries, [&](const Entry& entry) {
    const auto& [known, old] = entry;
    return known == name;
  });
  entries.push_back({name, std::move(value)});
}

}  // namespace

fusile_status status_of_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(status_of(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return report(FUSILE_DOES_NOT_FIT, "there is not enough memory");
  } catch (const std::exception& error) {
    return report(FUSILE_OTHER_ERROR, error.what());
  } catch (...) {
    return report(FUSILE_OTHER_ERROR, "something other than a standard exception was thrown");
  }
}

void refuse_null(std::string_view name) { detail::fail(ErrorKind::bad_argument, name, " is null"); }

InputRef ref_of(const fusile_tensor& tensor) {
  constexpr std::size_t highest_rank = 64;
  if (tensor.dtype == FUSILE_ABSENT) return {};
  if (tensor.rank > highest_rank)
    detail::fail(ErrorKind::bad_argument, "a tensor cannot have rank ", tensor.rank);
  return {tensor.data, dtype_from_onnx_code(tensor.dtype),
          array(tensor.extents, tensor.rank, "a tensor's extents")};
}

Tensor tensor_of(const fusile_tensor& tensor) {
  const auto [data, dtype, list] = ref_of(tensor);
  const Extents extents(list.begin(), list.end());
  if (dtype == DType::none) detail::fail(ErrorKind::bad_argument, "a tensor has no element type");
  if (detail::dense_size(dtype, extents) != 0 && data == nullptr) refuse_null("a tensor's data");
  return Tensor(
      TensorView{static_cast<const std::byte*>(data), dtype, extents, dense_strides(extents)});
}

void set_range(ShapeRanges& ranges, const char* dim, std::int64_t least, std::int64_t most) {
  const DimRange range{text(dim, "dim"), least, most};
  if (least < 0 || most < least) {
    detail::fail(ErrorKind::bad_argument, "dimension ", detail::printable(range.name),
                 " cannot range from ", least, " to ", most);
  }
  std::erase_if(ranges.dims, [&](const DimRange& known) { return known.name == range.name; });
  ranges.dims.push_back(range);
}

fusile_options settled(const fusile_context& context, const fusile_options* options) {
  fusile_options all = options != nullptr ? *options : fusile_options();
  all.compile.tilers = context.extensions.tilers;
  all.compile.on_warning = context.on_warning;
  // A plug-in's tilers are known by its code.
  if (!all.compile.tilers.empty()) all.compile.cache_tag += " plug-ins";
  if (all.target == "cpu" && all.executor.threads != 0 && !all.compile.cores)
    all.compile.cores = all.executor.threads;
  all.ranges.remembered = all.remembered.value_or(all.ranges.remembered);
  if (all.chip) all.executor.kernels = driver::backend_for(*all.chip, context.extensions.backends);
  return all;
}

Compilation compilation_of(const fusile_context& context, const fusile_options& all) {
  const pattern::PatternList<Graph> patterns =
      detail::default_patterns(all.compile) + context.extensions.patterns;
  return all.chip ? Compilation(*all.chip, patterns, all.compile)
                  : detail::builtin_compilation(all.target, patterns, all.compile);
}

onnx::Model model_in_memory(const void* bytes, std::size_t size) {
  return onnx::Model(driver::copied_file(
      "the model in memory", array(static_cast<const std::byte*>(bytes), size, "bytes")));
}

}  // namespace fusile::c

using namespace fusile;
using namespace fusile::c;

const char* fusile_version() { return version; }
int32_t fusile_api_level() { return FUSILE_API_LEVEL; }
const char* fusile_last_error() { return last_error.data(); }

fusile_status fusile_context_create(fusile_context** context) {
  return create(context, [] { return fusile_context(); });
}

void fusile_context_destroy(fusile_context* context) { delete context; }

fusile_status fusile_context_load_plugin(fusile_context* context, const char* path) {
  return guarded([&] { load_plugin(text(path, "path"), given(context, "context").extensions); });
}

fusile_status fusile_context_on_warning(fusile_context* context, fusile_warning_handler handler,
                                        void* user_data) {
  return guarded([&] {
    given(context, "context").on_warning = [=](std::string_view message) {
      if (handler != nullptr) handler(std::string(message).c_str(), user_data);
    };
  });
}

fusile_status fusile_options_create(fusile_options** options) {
  return create(options, [] { return fusile_options(); });
}

void fusile_options_destroy(fusile_options* options) { delete options; }

fusile_status fusile_options_set(fusile_options* options, const char* name, const char* value) {
  return guarded([&] {
    fusile_options& all = given(options, "options");
    const std::string folded = detail::folded_name(text(name, "name"));
    const std::string setting = text(value, "value");
    if (folded == "target") {
      (void)detail::builtin_compilation(setting, {});
      all.target = setting;
      all.chip.reset();
    } else if (folded == "threads") {
      all.executor.threads = count_from(folded, setting);
    } else if (folded == "isa") {
      all.executor.instruction_set = setting;
    } else if (folded == "remembered") {
      all.remembered = count_from(folded, setting);
    } else {
      set_option(all.compile, name, setting);
    }
  });
}

fusile_status fusile_options_set_chip(fusile_options* options, const fusile_context* context,
                                      const char* chip) {
  return guarded([&] {
    fusile_options& all = given(options, "options");
    all.chip = driver::find_target(text(chip, "chip"),
                                   driver::chips_with(given(context, "context").extensions));
    all.target = all.chip->name;
  });
}

fusile_status fusile_options_get(fusile_options* options, const char* name, const char** value) {
  return guarded([&] {
    fusile_options& all = given(options, "options");
    const std::string folded = detail::folded_name(text(name, "name"));
    all.answer = folded == "target"    ? all.target
                 : folded == "threads" ? detail::join_text(all.executor.threads)
                 : folded == "isa"     ? all.executor.instruction_set
                 : folded == "remembered"
                     ? (all.remembered ? detail::join_text(*all.remembered) : "")
                     : get_option(all.compile, name);
    given(value, "value") = all.answer.c_str();
  });
}

fusile_status fusile_options_bind_dim(fusile_options* options, const char* dim, int64_t size) {
  return guarded([&] {
    assign_named(given(options, "options").compile.bindings.dims, text(dim, "dim"), size);
  });
}

fusile_status fusile_options_bind_input(fusile_options* options, const char* input,
                                        const fusile_tensor* tensor) {
  return guarded([&] {
    Bindings& bindings = given(options, "options").compile.bindings;
    const std::string name = text(input, "input");
    const InputRef ref = ref_of(given(tensor, "tensor"));
    if (ref.dtype == DType::none) detail::fail(ErrorKind::bad_argument, "the tensor has no type");
    if (ref.data != nullptr) assign_named(bindings.inputs, name, tensor_of(*tensor));
    if (ref.data == nullptr)
      std::erase_if(bindings.inputs, [&](const NamedTensor& old) { return old.name == name; });
    assign_named(bindings.shapes, name, Extents(ref.extents.begin(), ref.extents.end()));
  });
}

fusile_status fusile_options_set_range(fusile_options* options, const char* dim, int64_t least,
                                       int64_t most) {
  return guarded([&] { set_range(given(options, "options").ranges, dim, least, most); });
}
