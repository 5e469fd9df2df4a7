#include "fused_node.hpp"

#include "fusile/ops/dtype_codes.hpp"

namespace fusile::provider {
namespace {

Tensor lent_tensor(const Ort::ConstValue& value) {
  ONNXTensorElementDataType type{};
  const std::int64_t* extents = nullptr;
  std::size_t rank = 0;
  Ort::ThrowOnError(
      Ort::GetApi().GetTensorElementTypeAndShapeDataReference(value, &type, &extents, &rank));
  return Tensor::borrow(
      dtype_from_onnx_code(type), Extents(extents, extents + rank),
      {std::shared_ptr<void>(), static_cast<const std::byte*>(value.GetTensorRawData())});
}

}  // namespace

FusedNode::FusedNode(const Ort::ConstGraph& graph, const Ort::ConstNode& node,
                     const driver::Settings& settings)
    : FusedNode(WrittenGraph(graph, node), settings) {
  for (const Ort::ConstValueInfo& input : node.GetInputs()) input_names_.push_back(input.GetName());
}

FusedNode::FusedNode(const WrittenGraph& graph, const driver::Settings& settings)
    : OrtNodeComputeInfo{}, exact_(settings, graph.model(WrittenGraph::Shapes::open)) {
  const onnx::Model model = graph.model();
  try {
    declared_.emplace(settings, model);
  } catch (const Error&) {
    if (!model.has_open_shapes()) throw;
    is_exact_ = true;
  }
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return status_of([&] { static_cast<FusedNode*>(self)->run(Ort::KernelContext(context)); });
  };
}

void FusedNode::run(Ort::KernelContext context) {
  std::vector<NamedTensor> inputs;
  inputs.reserve(input_names_.size());
  for (const std::string& name : input_names_)
    inputs.push_back({name, lent_tensor(context.GetInput(inputs.size()))});
  const driver::ModelSession::Allocate allocate = [&](std::size_t index, const Extents& extents) {
    return context.GetOutput(index, extents.data(), extents.size()).GetTensorMutableRawData();
  };
  if (is_exact_) return exact_.run_into(inputs, allocate);
  try {
    declared_->run_into(inputs, allocate);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::fault) throw;
    exact_.run_into(inputs, allocate);
    is_exact_ = true;
  }
}

}  // namespace fusile::provider
