#pragma once

#include <protozero/types.hpp>

// Field numbers, from onnx.proto.
namespace fusile::detail::field {

using Number = protozero::pbf_tag_type;

namespace model {
inline constexpr Number ir_version = 1, producer_name = 2, producer_version = 3, domain = 4,
                        model_version = 5, doc_string = 6, graph = 7, opset_import = 8,
                        metadata_props = 14, functions = 25;
}
namespace opset {
inline constexpr Number domain = 1, version = 2;
}
namespace entry {
inline constexpr Number key = 1, value = 2;
}
namespace graph {
inline constexpr Number node = 1, name = 2, initializer = 5, doc_string = 10, input = 11,
                        output = 12, value_info = 13, sparse_initializer = 15, metadata_props = 16;
}
namespace function {
inline constexpr Number name = 1, input = 4, output = 5, node = 7, opset_import = 9, domain = 10,
                        attribute_proto = 11, overload = 13;
}
namespace node {
inline constexpr Number input = 1, output = 2, name = 3, op_type = 4, attribute = 5, doc_string = 6,
                        domain = 7, overload = 8, metadata_props = 9;
}
namespace attribute {
inline constexpr Number name = 1, f = 2, i = 3, s = 4, t = 5, g = 6, floats = 7, ints = 8,
                        strings = 9, doc_string = 13, type = 20, ref_attr_name = 21;
}
namespace tensor {
inline constexpr Number dims = 1, data_type = 2, float_data = 4, int32_data = 5, int64_data = 7,
                        name = 8, raw_data = 9, double_data = 10, uint64_data = 11, doc_string = 12,
                        external_data = 13, data_location = 14, metadata_props = 16;
}
namespace value_info {
inline constexpr Number name = 1, type = 2, doc_string = 3, metadata_props = 4;
}
namespace type {
inline constexpr Number tensor_type = 1, sequence_type = 4, map_type = 5, opaque_type = 7,
                        sparse_tensor_type = 8, optional_type = 9;
}
namespace tensor_type {
inline constexpr Number elem_type = 1, shape = 2;
}
namespace shape {
inline constexpr Number dim = 1, dim_value = 1, dim_param = 2;
}

}  // namespace fusile::detail::field
