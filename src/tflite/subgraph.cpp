#include "subgraph.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace fusile::detail::tflite {
namespace {

// The numbers of the fields that are read, from TensorFlow Lite's schema.fbs.
namespace field {
enum Model : std::uint8_t { version, operator_codes, subgraphs, buffers = 4 };
enum Graph : std::uint8_t { tensors, graph_inputs, graph_outputs, operators };
enum Tensor : std::uint8_t {
  shape,
  type,
  buffer,
  name,
  quantization,
  is_variable,
  sparsity,
  signature,
  external_buffer = 10
};
enum Quantization : std::uint8_t { scale = 2, zero_point, details_type, dimension = 6 };
enum Operator : std::uint8_t { opcode, inputs, outputs, options = 4 };
enum Code : std::uint8_t { small_code, custom_code, code = 3 };
enum Buffer : std::uint8_t { data, offset, size };
}  // namespace field

constexpr std::size_t most_tensor_axes = 64;

/// In the order of their codes.
constexpr std::string_view operator_names =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE "
    "EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D "
    "LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 "
    "RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS "
    "SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
    "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT "
    "LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG "
    "PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE "
    "EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD "
    "REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV "
    "REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU "
    "SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE "
    "RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE "
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D "
    "IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL "
    "CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
    "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE "
    "RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT ";

std::string name_of_operator(const Table& code) {
  const int number = std::max<int>(code.number<std::int8_t>(field::small_code),
                                   code.number<std::int32_t>(field::code));
  std::string_view rest = operator_names;
  for (int before = 0; before < number && !rest.empty(); ++before)
    rest.remove_prefix(rest.find(' ') + 1);
  if (number < 0 || rest.empty()) return join_text("operator code ", number);
  const std::string name(rest.substr(0, rest.find(' ')));
  constexpr std::size_t longest = 80;
  return name == "CUSTOM" ? "custom " + printable(code.bytes(field::custom_code).substr(0, longest))
                          : name;
}

DType dtype_of_tensor(int code) {
  using enum DType;
  constexpr std::array types{float32, float16, int32,  uint8,   int64,   none,   boolean,
                             int16,   none,    int8,   float64, none,    uint64, none,
                             none,    uint32,  uint16, none,    bfloat16};
  return code >= 0 && code < std::ssize(types) ? types[code] : none;
}

class TensorParser {
 public:
  TensorParser(const InputFile& file, const Table& model, std::set<std::string>& lacking)
      : file_(&file), buffers_(model.tables(field::buffers)), lacking_(&lacking) {}

  TensorRecord parse(const Table& table) {
    const int code = table.number<std::int8_t>(field::type);  // NOLINT(bugprone-signed-char-misuse)
    const Numbers shape = table.numbers<std::int32_t>(field::shape);
    TensorRecord tensor{table.text(field::name),
                        dtype_of_tensor(code),
                        {shape.begin(), shape.end()},
                        table.numbers<std::int32_t>(field::signature)};
    name_ = tensor.name;
    const auto lacks = [&](bool is_so, const auto&... what) {
      if (is_so) lacking_->insert(join_text(what...));
      return is_so;
    };
    if (lacks(tensor.dtype == DType::none, "tensors of type code ", code) ||
        lacks(table.flag(field::is_variable), "variable tensors") ||
        lacks(table.has(field::sparsity), "sparse tensors") ||
        lacks(table.number<std::uint32_t>(field::external_buffer) != 0, "weights in other files") ||
        lacks(table.table(field::quantization).flag(field::details_type),
              "custom or blockwise quantisation"))
      return tensor;
    require(shape.size() <= most_tensor_axes, "has too many axes");
    require(tensor.signature.empty() || tensor.signature.size() == shape.size(), "has two ranks");
    Bytes size = size_of(tensor.dtype);
    Bytes padded = size;
    for (const std::int64_t extent : shape) {
      require(extent >= 0 &&
                  !__builtin_mul_overflow(padded, std::max<std::int64_t>(extent, 1), &padded),
              "has a negative or overflowing shape");
      size *= extent;
    }
    read_grid(table.table(field::quantization), tensor);
    read_elements(table, size, tensor);
    return tensor;
  }

 private:
  void require(bool holds, std::string_view flaw) const {
    if (!holds) fail_file(file_->path(), "tensor ", printable(name_), ' ', flaw);
  }

  void read_grid(const Table& table, TensorRecord& tensor) const {
    Grid grid{table.numbers<float, double>(field::scale),
              table.numbers<std::int64_t>(field::zero_point),
              table.number<std::int32_t>(field::dimension)};
    if (grid.scales.empty() || !is_integer(tensor.dtype)) return;
    if (grid.zeros.size() <= 1)
      grid.zeros.resize(grid.scales.size(), grid.zeros.empty() ? 0 : grid.zeros[0]);
    // Old converters gave a bias the axis of its weights.
    if (grid.scales.size() == 1 || tensor.extents.size() == 1) grid.axis = 0;
    require(
        grid.zeros.size() == grid.scales.size() &&
            (grid.scales.size() == 1 || (grid.axis >= 0 && grid.axis < std::ssize(tensor.extents) &&
                                         tensor.extents[grid.axis] == std::ssize(grid.scales))),
        "has scales and zero points that do not suit its shape");
    require(std::all_of(grid.scales.begin(), grid.scales.end(),
                        [](double scale) { return scale >= 0 && std::isfinite(scale); }),
            "has a scale that is negative or not finite");
    require(Tensor(tensor.dtype, {std::ssize(grid.zeros)}, grid.zeros).values<std::int64_t>() ==
                grid.zeros,
            "has a zero point outside its type");
    tensor.grid = std::move(grid);
  }

  void read_elements(const Table& table, Bytes size, TensorRecord& tensor) const {
    const auto index = table.number<std::uint32_t>(field::buffer);
    if (index == 0) return;
    require(index < buffers_.size(), "names a buffer that is not there");
    const Table& buffer = buffers_[index];
    std::string_view bytes = buffer.bytes(field::data);
    // Large models keep their weights after the FlatBuffer.
    if (const auto offset = buffer.number<std::uint64_t>(field::offset); offset > 1) {
      require(offset <= file_->contents().size(), "lies beyond the end of the file");
      bytes = file_->contents().substr(offset, buffer.number<std::uint64_t>(field::size));
    }
    if (bytes.empty()) return;
    require(std::ssize(bytes) == size, "has more or fewer bytes than its shape takes");
    if (tensor.dtype == DType::boolean) {
      const std::string_view flags = table.copied(bytes);
      tensor.elements = Tensor(tensor.dtype, tensor.extents, Numbers(flags.begin(), flags.end()));
    } else if (reinterpret_cast<std::uintptr_t>(bytes.data()) % size_of(tensor.dtype) == 0) {
      tensor.elements = Tensor::borrow(tensor.dtype, tensor.extents, file_->share(bytes));
    } else {
      tensor.elements = Tensor::uninitialized(tensor.dtype, tensor.extents);
      std::memcpy(tensor.elements->mutable_view().data, table.copied(bytes).data(), bytes.size());
    }
  }

  const InputFile* file_;
  std::vector<Table> buffers_;
  std::set<std::string>* lacking_;
  std::string name_;
};

}  // namespace

Subgraph::Subgraph(const InputFile& file) {
  const Table model = Table::root_of(file);
  constexpr std::uint32_t schema_version = 3;
  if (const auto version = model.number<std::uint32_t>(field::version); version != schema_version)
    fail(ErrorKind::unsupported, "version ", version,
         " of TensorFlow Lite's schema is not read, only 3");
  const std::vector<Table> graphs = model.tables(field::subgraphs);
  if (graphs.empty()) fail_file(file.path(), "it has no graph");
  const Table& graph = graphs.front();
  TensorParser parser(file, model, lacking);
  for (const Table& tensor : graph.tables(field::tensors)) tensors.push_back(parser.parse(tensor));

  const auto indices = [&](const Table& table, int list, std::int64_t least) {
    Numbers all = table.numbers<std::int32_t>(list);
    for (const std::int64_t index : all) {
      if (index < least || index >= std::ssize(tensors))
        fail_file(file.path(), "there is no tensor ", index);
    }
    return all;
  };
  inputs = indices(graph, field::graph_inputs, 0);
  outputs = indices(graph, field::graph_outputs, 0);
  if (outputs.empty()) fail_file(file.path(), "its graph has no outputs");
  std::vector<std::string> codes;
  for (const Table& code : model.tables(field::operator_codes))
    codes.push_back(name_of_operator(code));
  for (const Table& op : graph.tables(field::operators)) {
    const auto code = op.number<std::uint32_t>(field::opcode);
    if (code >= codes.size()) fail_file(file.path(), "there is no operator code ", code);
    operators.push_back({codes[code], indices(op, field::inputs, -1),
                         indices(op, field::outputs, 0), op.table(field::options)});
  }
}

}  // namespace fusile::detail::tflite
