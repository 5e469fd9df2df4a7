#pragma once

// The runtime that loads the provider hands over its functions, so nothing links to it.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <exception>

#include "fusile/support/error.hpp"

namespace fusile::provider {

/// Null if `work` throws nothing.
OrtStatus* status_of(const auto& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const Error& error) {
    const OrtErrorCode code = error.kind() == ErrorKind::bad_argument  ? ORT_INVALID_ARGUMENT
                              : error.kind() == ErrorKind::unsupported ? ORT_NOT_IMPLEMENTED
                                                                       : ORT_EP_FAIL;
    return Ort::GetApi().CreateStatus(code, error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  } catch (...) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, "an unknown exception was thrown");
  }
}

/// What the node reads, its bodies included. Absent operands are left out.
inline std::vector<Ort::ConstValueInfo> values_read_by(const Ort::ConstNode& node) {
  std::vector<Ort::ConstValueInfo> values = node.GetInputs();
  for (const Ort::ConstValueInfo& captured : node.GetImplicitInputs()) values.push_back(captured);
  std::erase_if(values, [](const OrtValueInfo* value) { return value == nullptr; });
  return values;
}

inline std::vector<Ort::ConstValueInfo> values_made_by(const Ort::ConstNode& node) {
  std::vector<Ort::ConstValueInfo> values = node.GetOutputs();
  std::erase_if(values, [](const OrtValueInfo* value) { return value == nullptr; });
  return values;
}

/// `ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED` for a sequence, or a value of no known type.
inline ONNXTensorElementDataType element_type_of(const Ort::ConstValueInfo& value) {
  const OrtTypeInfo* info = nullptr;
  const bool is_typed = Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &info)).IsOK();
  if (!is_typed || info == nullptr || value.TypeInfo().GetONNXType() != ONNX_TYPE_TENSOR)
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  return value.TypeInfo().GetTensorTypeAndShapeInfo().GetElementType();
}

}  // namespace fusile::provider
