// Streams and single operators.
#include <algorithm>

#include "handles.hpp"

using namespace fusile;
using namespace fusile::c;

struct fusile_stream {
  Stream stream;
};

struct fusile_node {
  OperatorDescription description;
};

struct fusile_compiler {
  OperatorCompiler compiler;
};

struct fusile_operator {
  CompiledOperator compiled;
};

namespace {

/// A caller's array of tensors, as the C++ calls take it.
template <class Ref>
class Refs {
 public:
  Refs(const fusile_tensor* tensors, std::size_t count, std::string_view name) {
    for (const fusile_tensor& tensor : array(tensors, count, name)) {
      const InputRef ref = ref_of(tensor);
      refs_.push_back({tensor.data, ref.dtype, ref.extents});
    }
  }

  operator std::span<const Ref>() const { return {refs_.data(), refs_.size()}; }

 private:
  SmallVector<Ref, 6> refs_;
};

fusile_status set_attribute(fusile_node* node, const char* attribute, const auto& value) {
  return guarded([&] {
    given(node, "node").description.attributes.set(text(attribute, "attribute"), value());
  });
}

void describe_result(const std::vector<TensorType>& types, std::size_t index,
                     std::span<std::int64_t> room, fusile_tensor& type) {
  if (index >= types.size()) detail::fail(ErrorKind::bad_argument, "there is no output ", index);
  const Extents extents = to_extents(types[index].shape);
  if (extents.size() > room.size()) {
    detail::fail(ErrorKind::bad_argument, "output ", index, " has ", extents.size(),
                 " extents, and there is room for ", room.size());
  }
  std::copy(extents.begin(), extents.end(), room.begin());
  type.dtype = static_cast<fusile_dtype>(onnx_code(types[index].dtype));
  type.rank = extents.size();
  type.extents = room.data();
}

}  // namespace

fusile_status fusile_stream_create(fusile_stream** stream) {
  return create(stream, [] { return fusile_stream(); });
}

void fusile_stream_destroy(fusile_stream* stream) {
  guarded([&] { delete stream; });
}

fusile_status fusile_stream_wait(fusile_stream* stream) {
  return guarded([&] { given(stream, "stream").stream.wait(); });
}

fusile_status fusile_node_create(const char* op, fusile_node** node) {
  return create(node, [&] { return fusile_node{{text(op, "op")}}; });
}

void fusile_node_destroy(fusile_node* node) { delete node; }

fusile_status fusile_node_add_input(fusile_node* node, const fusile_tensor* type,
                                    const char* const* dims) {
  return guarded([&] {
    const auto [data, dtype, extents] = ref_of(given(type, "type"));
    Shape shape(extents.begin(), extents.end());
    for (std::size_t axis = 0; dims != nullptr && axis < shape.size(); ++axis) {
      if (dims[axis] != nullptr) shape[axis] = Dim::symbol(dims[axis]);
    }
    given(node, "node").description.operands.emplace_back(dtype, std::move(shape));
  });
}

fusile_status fusile_node_add_constant(fusile_node* node, const fusile_tensor* tensor) {
  return guarded([&] {
    given(node, "node").description.operands.emplace_back(tensor_of(given(tensor, "tensor")));
  });
}

fusile_status fusile_node_set_range(fusile_node* node, const char* dim, int64_t least,
                                    int64_t most) {
  return guarded([&] { set_range(given(node, "node").description.ranges, dim, least, most); });
}

fusile_status fusile_node_set_output_count(fusile_node* node, size_t count) {
  return guarded([&] { given(node, "node").description.result_count = count; });
}

fusile_status fusile_node_set_engine(fusile_node* node, fusile_engine engine) {
  return guarded([&] {
    constexpr std::array engines{Engine::automatic, Engine::device, Engine::host};
    if (engine < 0 || engine >= std::ssize(engines))
      detail::fail(ErrorKind::bad_argument, "there is no engine ", engine);
    given(node, "node").description.engine = engines[engine];
  });
}

fusile_status fusile_node_set_integer(fusile_node* node, const char* attribute, int64_t value) {
  return set_attribute(node, attribute, [&] { return value; });
}

fusile_status fusile_node_set_real(fusile_node* node, const char* attribute, double value) {
  return set_attribute(node, attribute, [&] { return value; });
}

fusile_status fusile_node_set_text(fusile_node* node, const char* attribute, const char* value) {
  return set_attribute(node, attribute, [&] { return text(value, "value"); });
}

fusile_status fusile_node_set_integers(fusile_node* node, const char* attribute,
                                       const int64_t* values, size_t count) {
  return set_attribute(node, attribute, [&] {
    const auto list = array(values, count, "values");
    return Extents(list.begin(), list.end());
  });
}

fusile_status fusile_node_set_reals(fusile_node* node, const char* attribute, const double* values,
                                    size_t count) {
  return set_attribute(node, attribute, [&] {
    const auto list = array(values, count, "values");
    return std::vector<double>(list.begin(), list.end());
  });
}

fusile_status fusile_node_set_tensor(fusile_node* node, const char* attribute,
                                     const fusile_tensor* value) {
  return set_attribute(node, attribute, [&] { return tensor_of(given(value, "value")); });
}

fusile_status fusile_node_dump(const fusile_context* context, const fusile_node* node,
                               const char* path) {
  return guarded([&] {
    dump_operator(text(path, "path"), given(node, "node").description,
                  given(context, "context").extensions.ops);
  });
}

fusile_status fusile_compiler_create(const fusile_context* context, const fusile_options* options,
                                     fusile_compiler** compiler) {
  return create(compiler, [&] {
    const fusile_options all = settled(given(context, "context"), options);
    OperatorOptions chosen{all.compile, all.executor, context->extensions.ops};
    chosen.remembered = all.remembered.value_or(chosen.remembered);
    return fusile_compiler{all.chip ? OperatorCompiler(*all.chip, chosen)
                                    : OperatorCompiler(all.target, chosen)};
  });
}

void fusile_compiler_destroy(fusile_compiler* compiler) { delete compiler; }

fusile_status fusile_compiler_execute(const fusile_compiler* compiler, fusile_stream* stream,
                                      const fusile_node* node, const fusile_tensor* inputs,
                                      size_t input_count, const fusile_tensor* outputs,
                                      size_t output_count) {
  return guarded([&] {
    const OperatorDescription& description = given(node, "node").description;
    given(compiler, "compiler")
        .compiler.execute(given(stream, "stream").stream, description.name,
                          Refs<InputRef>(inputs, input_count, "inputs"),
                          Refs<OutputRef>(outputs, output_count, "outputs"), description.attributes,
                          description.engine);
  });
}

fusile_status fusile_compiler_output_type(const fusile_compiler* compiler, const fusile_node* node,
                                          const fusile_tensor* inputs, size_t input_count,
                                          size_t index, int64_t* extents, size_t capacity,
                                          fusile_tensor* type) {
  return guarded([&] {
    const OperatorDescription& description = given(node, "node").description;
    const std::vector<TensorType> types =
        given(compiler, "compiler")
            .compiler.result_types(description.name, Refs<InputRef>(inputs, input_count, "inputs"),
                                   description.attributes, description.result_count);
    describe_result(types, index, array(extents, capacity, "extents"), given(type, "type"));
  });
}

fusile_status fusile_operator_compile(const fusile_compiler* compiler, const fusile_node* node,
                                      fusile_operator** op) {
  return create(op, [&] {
    return fusile_operator{
        given(compiler, "compiler").compiler.compile(given(node, "node").description)};
  });
}

void fusile_operator_destroy(fusile_operator* op) { delete op; }

fusile_status fusile_operator_launch(const fusile_operator* op, fusile_stream* stream,
                                     const fusile_tensor* inputs, size_t input_count,
                                     const fusile_tensor* outputs, size_t output_count) {
  return guarded([&] {
    given(op, "op").compiled.launch(given(stream, "stream").stream,
                                    Refs<InputRef>(inputs, input_count, "inputs"),
                                    Refs<OutputRef>(outputs, output_count, "outputs"));
  });
}

fusile_status fusile_operator_output_type(const fusile_operator* op, const fusile_tensor* inputs,
                                          size_t input_count, size_t index, int64_t* extents,
                                          size_t capacity, fusile_tensor* type) {
  return guarded([&] {
    describe_result(
        given(op, "op").compiled.result_types(Refs<InputRef>(inputs, input_count, "inputs")), index,
        array(extents, capacity, "extents"), given(type, "type"));
  });
}
