// Which nodes a target runs.
#include "../driver/placements.hpp"
#include "handles.hpp"

using namespace fusile;
using namespace fusile::c;

struct fusile_survey {
  std::vector<driver::PlacedNode> nodes;
};

namespace {

fusile_survey survey_of(const fusile_context* context, const fusile_options* options,
                        const onnx::Model& model) {
  const fusile_options all = settled(given(context, "context"), options);
  return {driver::place_nodes(model, compilation_of(*context, all), context->extensions.ops)};
}

fusile_placement placement_code(driver::Placement placement) {
  switch (placement) {
    case driver::Placement::device: return FUSILE_ON_DEVICE;
    case driver::Placement::host: return FUSILE_ON_HOST;
    case driver::Placement::nowhere: return FUSILE_NOWHERE;
    case driver::Placement::unknown: break;
  }
  return FUSILE_UNDECIDED;
}

}  // namespace

fusile_status fusile_survey_file(const fusile_context* context, const fusile_options* options,
                                 const char* onnx_path, fusile_survey** survey) {
  return create(survey, [&] {
    return survey_of(context, options, onnx::Model(text(onnx_path, "onnx_path")));
  });
}

fusile_status fusile_survey_memory(const fusile_context* context, const fusile_options* options,
                                   const void* bytes, size_t size, fusile_survey** survey) {
  return create(survey, [&] { return survey_of(context, options, model_in_memory(bytes, size)); });
}

void fusile_survey_destroy(fusile_survey* survey) { delete survey; }

fusile_status fusile_survey_node_count(const fusile_survey* survey, size_t* count) {
  return guarded([&] { given(count, "count") = given(survey, "survey").nodes.size(); });
}

fusile_status fusile_survey_node(const fusile_survey* survey, size_t index, const char** name,
                                 fusile_placement* placement, const char** reason) {
  return guarded([&] {
    const driver::PlacedNode& node = element(given(survey, "survey").nodes, index);
    given(name, "name") = node.name.c_str();
    given(placement, "placement") = placement_code(node.placement);
    given(reason, "reason") = node.reason.c_str();
  });
}
