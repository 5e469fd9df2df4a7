#include "inputs.hpp"

#include <algorithm>
#include <cmath>
#include <range/v3/algorithm/all_of.hpp>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "../support/file.hpp"
#include "console.hpp"
#include "fusile/onnx/tensor_file.hpp"

namespace fusile::cli {
namespace {

/// Floats lie in [0, 1), as variances must. Wider integers are 0 or 1, which suits token ids,
/// segment ids and masks alike; each row starts with 1, so that a mask never hides all of it.
Tensor seeded_tensor(Random& random, const TensorType& type) {
  const Extents extents = to_extents(type.shape);
  Tensor tensor = Tensor::uninitialized(type.dtype, extents);
  const bool is_byte = type.dtype == DType::int8 || type.dtype == DType::uint8;
  const std::int64_t row = extents.empty() ? 1 : extents.back();
  std::vector<float> values(tensor.size());
  for (std::int64_t index = 0; index < tensor.size(); ++index) {
    values[index] =
        static_cast<float>(is_float(type.dtype) ? random.real(0, 1)
                           : is_byte            ? double(random.integer(0, 127))
                                     : double(index % row == 0 ? 1 : random.integer(0, 1)));
  }
  write(tensor.mutable_view(), values);
  return tensor;
}

using Inputs = std::vector<onnx::Model::Input>;

std::vector<std::string> required_names(const Inputs& inputs) {
  std::vector<std::string> names;
  for (const auto& input : inputs) {
    if (!input.has_initializer) names.push_back(input.name);
  }
  return names;
}

std::string only_input(const Inputs& inputs) {
  const std::vector<std::string> names = required_names(inputs);
  if (names.size() == 1) return names.front();
  detail::fail(ErrorKind::bad_argument, "--shape takes INPUT=1x3x224x224, since the inputs are ",
               names);
}

/// NumPy makes float64 and int64 unless it is told otherwise. Floats may be rounded, and nothing
/// else may change.
Tensor from_numpys_type(const NamedTensor& given, DType wanted) {
  const Tensor& array = given.tensor;
  if (array.dtype() == wanted || (array.dtype() != DType::float64 && array.dtype() != DType::int64))
    return array;
  const auto convert_all = [&](const auto& values) {
    Tensor converted(wanted, array.extents(), values);
    const auto back = converted.values<std::decay_t<decltype(values.front())>>();
    const bool rounds = is_float(array.dtype()) && is_float(wanted);
    for (std::size_t index = 0; index < values.size(); ++index) {
      const bool wraps = wanted == DType::uint64 && values[index] < 0;
      if (rounds ? std::isinf(back[index]) == std::isinf(values[index])
                 : back[index] == values[index] && !wraps)
        continue;
      detail::fail(ErrorKind::bad_argument, "input ", given.name, " must be ", wanted,
                   ", which cannot hold its ", array.dtype(), " value ", values[index],
                   "; to convert it anyway, save array.astype('", wanted, "')");
    }
    return converted;
  };
  return is_float(array.dtype()) ? convert_all(array.values<double>())
                                 : convert_all(array.values<std::int64_t>());
}

/// `name` says which of the `known` inputs each tensor of a folder feeds.
std::vector<NamedTensor> read_input_files(const Arguments& arguments, const Inputs& known,
                                          const auto& name) {
  std::vector<NamedTensor> inputs;
  if (const std::string& folder = arguments.inputs_folder; !folder.empty()) {
    inputs = name(onnx::load_tensors(folder, "input"));
    if (inputs.empty() && !required_names(known).empty())
      detail::fail(ErrorKind::bad_argument, folder, " holds no input_0.pb");
  }
  std::unordered_map<std::string_view, DType> types;
  for (const auto& input : known) types.emplace(input.name, input.dtype);
  std::unordered_set<std::string_view> overridden;
  for (const auto& [input, path] : arguments.input_files) overridden.insert(input);
  std::erase_if(inputs, [&](const NamedTensor& old) { return overridden.contains(old.name); });
  for (const auto& [input, path] : arguments.input_files) {
    NamedTensor& given = inputs.emplace_back(NamedTensor{input, onnx::load_tensor(path).tensor});
    const auto type = types.find(input);
    if (path.ends_with(".npy") && type != types.end() && type->second != DType::none)
      given.tensor = from_numpys_type(given, type->second);
  }
  return inputs;
}

/// By its own name, or else by position.
std::vector<NamedTensor> name_for_program(std::vector<NamedTensor> tensors, const Inputs& inputs) {
  const std::vector<std::string> names = required_names(inputs);
  const std::unordered_set<std::string_view> known(names.begin(), names.end());
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    NamedTensor& given = tensors[index];
    if (given.tensor.dtype() == DType::none || known.contains(given.name)) continue;
    if (index >= names.size()) {
      detail::fail(ErrorKind::bad_argument, "there is an input_", index,
                   ".pb, but the program has ", counted(names.size(), "input"));
    }
    given.name = names[index];
  }
  std::erase_if(tensors,
                [](const NamedTensor& given) { return given.tensor.dtype() == DType::none; });
  return tensors;
}

}  // namespace

onnx::Model open_model(const std::string& path, const OpSet& ops) {
  onnx::Model model(path);
  model.require_supported(ops);
  for (const std::filesystem::path& file : model.files()) detail::keep_outputs_as_private_as(file);
  return model;
}

Bindings read_bindings(const Arguments& arguments, const onnx::Model& model) {
  Bindings bindings{.dims = arguments.dims};
  const Inputs inputs = model.inputs();
  for (const auto& [name, extents] : arguments.shapes) {
    bindings.shapes.emplace_back(name.empty() ? only_input(inputs) : name,
                                 Extents(extents.begin(), extents.end()));
  }
  bindings.inputs = read_input_files(arguments, inputs, [&](std::vector<NamedTensor> tensors) {
    return model.name_inputs(std::move(tensors));
  });
  return bindings;
}

std::vector<NamedTensor> read_inputs(const Arguments& arguments, const Program& program) {
  Inputs inputs;
  for (const Port& port : program.inputs()) inputs.push_back({port.name, port.dtype});
  for (const auto& [name, tensor] : program.parts().fixed_inputs)
    inputs.push_back({name, tensor.dtype()});
  return read_input_files(arguments, inputs, [&](std::vector<NamedTensor> tensors) {
    return name_for_program(std::move(tensors), inputs);
  });
}

void require_bound_inputs(const Graph& graph) {
  std::set<std::string> symbols;
  std::string names;
  std::string flags;
  for (const ValueId input : graph.inputs()) {
    for (const Dim& dim : graph.type(input).shape) {
      for (const std::string& symbol : dim.symbols()) {
        if (!symbols.insert(symbol).second) continue;
        names += join_text(names.empty() ? "" : ", ", symbol, " of input ", graph.name(input));
        flags += join_text(" --dim ", symbol, "=N");
      }
    }
  }
  if (symbols.empty()) return;
  detail::fail(ErrorKind::bad_argument, symbols.size() == 1 ? "dimension " : "dimensions ", names,
               symbols.size() == 1 ? " is" : " are", " not bound; give", flags,
               ", or --shape, or the inputs");
}

void require_all_inputs(const Graph& graph, std::span<const NamedTensor> given) {
  const detail::TensorsByName by_name(given);
  for (const ValueId input : graph.inputs()) {
    if (by_name.find(graph.name(input)) != nullptr) continue;
    detail::fail(ErrorKind::bad_argument, "input ", graph.name(input), " (", graph.type(input),
                 ") is not given");
  }
}

LoadedModel load_model(const Arguments& arguments, const Settings& settings) {
  const Stopwatch opening;
  const onnx::Model model = open_model(arguments.model, settings.ops);
  const double opened = opening.milliseconds();
  Bindings bindings = read_bindings(arguments, model);
  const Stopwatch importing;
  LoadedModel loaded = driver::load(model, std::move(bindings), settings);
  loaded.milliseconds = opened + importing.milliseconds();
  return loaded;
}

void complete_inputs(LoadedModel& model) {
  const Graph& graph = model.graph;
  std::vector<NamedTensor>& given = model.bindings.inputs;
  if (!given.empty()) return require_all_inputs(graph, given);
  require_bound_inputs(graph);
  if (const std::vector<ValueId> deciding = shape_deciding_inputs(graph); !deciding.empty()) {
    detail::fail(ErrorKind::bad_argument, "the values of input ", graph.name(deciding.front()),
                 " decide a shape, so they cannot be made up; give the inputs");
  }
  Random random(0);
  for (const ValueId input : graph.inputs()) {
    given.push_back({std::string(graph.name(input)), seeded_tensor(random, graph.type(input))});
  }
}

std::vector<NamedTensor> seeded_inputs(const Program& program, const Bindings& sizes) {
  const Flow* flow = ranges::all_of(program.inputs(), &Port::is_sized) ? nullptr : program.flow();
  const DimValues known = flow != nullptr ? detail::solve_flow_dims(program, sizes) : DimValues();
  std::vector<NamedTensor> inputs;
  Random random(0);
  for (const Port& port : program.inputs()) {
    Shape shape = flow != nullptr ? flow->input_types[inputs.size()].shape : to_shape(port.extents);
    for (Dim& dim : shape) {
      dim = substitute(dim, known);
      if (dim.is_static()) continue;
      detail::fail(ErrorKind::bad_argument, "dimension ", dim, " of input ", port.name,
                   " is not bound; give --dim ", dim, "=N, or --shape, or the inputs");
    }
    inputs.push_back({port.name, seeded_tensor(random, {port.dtype, std::move(shape)})});
  }
  return inputs;
}

}  // namespace fusile::cli
