"""One small model for each family of operators, at any size of a [batch, channels, h, w] tensor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx.parser
from numpy.typing import NDArray

import onnx

Array = NDArray[Any]
SIZES = {"small": (1, 8, 6, 6), "odd": (2, 19, 23, 29), "large": (1, 64, 128, 128)}


@dataclass
class Example:
    model: onnx.ModelProto
    inputs: dict[str, Array]


class Tensors:
    """Makes the operands that a family's text names. Those in capitals are constants."""

    def __init__(self, shape: tuple[int, int, int, int]) -> None:
        self.shape = shape
        self.random = np.random.default_rng(0)

    def floats(self, *shape: int, low: float = -2, high: float = 2) -> Array:
        return self.random.uniform(low, high, shape or self.shape).astype(np.float32)

    def indices(self, limit: int, *shape: int) -> Array:
        return self.random.integers(0, limit, shape or self.shape)

    def makers(self) -> dict[str, Callable[[], Any]]:
        n, c, h, w = self.shape

        def weights(*shape: int) -> Callable[[], Array]:
            return lambda: self.floats(*shape, low=-0.1, high=0.1)

        return {
            "x": self.floats,
            "z": self.floats,
            "positive": lambda: self.floats(low=0.5, high=1.5),
            "mask": lambda: self.floats() > 0,
            "numbers": lambda: self.indices(1000),
            "divisors": lambda: self.indices(9) + 1,
            "places": lambda: self.indices(w),
            "channels": lambda: self.indices(c, c),
            "lines": lambda: np.argwhere(self.floats(n, c, h) > -9)[::2],
            "updates": lambda: self.floats((n * c * h + 1) // 2, w),
            "grid": lambda: self.floats(n, h, w, 2, low=-1.1, high=1.1),
            "boxes": lambda: np.sort(self.floats(c, 4, low=0, high=min(h, w))),
            "samples": lambda: self.indices(n, c),
            "labels": lambda: self.indices(c, n, h, w),
            "even": lambda: self.floats(n, 4 * (c // 4), 2 * (h // 2), 2 * (w // 2)),
            "sound": lambda: self.floats(n, c, h * w // 4),
            "frames": lambda: self.floats(n * c, h * w // 4, 1),
            "steps": lambda: self.floats(h, n, 2 * w),
            "rows": lambda: self.floats(n * c, h * w // 16),
            "FIRST": lambda: [1],
            "LAST": lambda: [3],
            "AXIS": lambda: 3,
            "IMAGE": lambda: [2, 3],
            "FIVE": lambda: [5],
            "PADS": lambda: [0, 0, 1, 2, 0, 0, 2, 1],
            "REPEATS": lambda: [1, 2, 1, 1],
            "STARTS": lambda: [1, 1],
            "ENDS": lambda: [h, w],
            "STRIDES": lambda: [2, 2],
            "TWICE": lambda: np.array([1, 1, 2, 2], np.float32),
            "POWER": lambda: np.float32(1.5),
            "ROW": weights(w),
            "CHANNEL": weights(c),
            "MATRIX": weights(w, w),
            "SQUARE": weights(h * w // 16, h * w // 16),
            "POINT": weights(c, c, 1, 1),
            "FILTERS": weights(c, c, 3, 3),
            "DEPTHWISE": weights(c, 1, 3, 3),
            "TAPS": weights(c, c, 7),
            "GATES1": weights(1, 2 * w, 2 * w),
            "GATES3": weights(1, 6 * w, 2 * w),
            "GATES4": weights(1, 8 * w, 2 * w),
        }


SAME = "pads=[1,1,1,1]"
UNARY = "Relu Sigmoid Tanh Gelu Elu Softplus Mish Exp Erf Sin Cos Tan Atan Sinh Floor Round Sign"
REDUCTIONS = "Sum Mean Max Min L1 L2 SumSquare LogSumExp"
FAMILIES = {
    **{name: f"y = {name}(x)" for name in UNARY.split()},
    **{name: f"y = {name}(positive)" for name in ("Log", "Sqrt")},
    "Add": "y = Add(x, z)",
    "Mul by a row": "y = Mul(x, ROW)",
    "Sum of three": "y = Sum(x, z, positive)",
    "Pow": "y = Pow(positive, POWER)",
    "Less": "y = Less(x, z)",
    "IsNaN": "y = IsNaN(x)",
    "Where": "y = Where(mask, x, z)",
    "Cast": "y = Cast<to=1>(numbers)",
    "Add of integers": "y = Add(numbers, divisors)",
    "Div of integers": "y = Div(numbers, divisors)",
    **{f"Reduce{name} of rows": f"y = Reduce{name}(x, LAST)" for name in REDUCTIONS.split()},
    **{f"Reduce{name} of channels": f"y = Reduce{name}(x, FIRST)" for name in ("Sum", "Max")},
    "ReduceProd of channels": "y = ReduceProd(positive, FIRST)",
    "ReduceSum of all": "y = ReduceSum(positive)",
    "ReduceSum of integers": "y = ReduceSum(numbers, LAST)",
    "ArgMax of rows": "y = ArgMax<axis=3>(x)",
    "ArgMax of channels": "y = ArgMax<axis=1>(x)",
    "TopK of rows": "y, at = TopK(x, FIVE)",
    "TopK of channels": "y, at = TopK<axis=1>(x, FIVE)",
    "CumSum": "y = CumSum(x, AXIS)",
    "Hardmax": "y = Hardmax(x)",
    "Softmax of rows": "y = Softmax(x)",
    "Softmax of channels": "y = Softmax<axis=1>(x)",
    "SoftmaxCrossEntropyLoss": "y = SoftmaxCrossEntropyLoss(x, labels)",
    "LayerNormalization": "y = LayerNormalization(x, ROW, ROW)",
    "InstanceNormalization": "y = InstanceNormalization(x, CHANNEL, CHANNEL)",
    "GroupNormalization": "y = GroupNormalization<num_groups=1>(x, CHANNEL, CHANNEL)",
    "LpNormalization": "y = LpNormalization(x)",
    "LRN": "y = LRN<size=5>(x)",
    "Transpose": "y = Transpose<perm=[0,2,3,1]>(x)",
    "Concat": "y = Concat<axis=3>(x, z)",
    "Slice": "y = Slice(x, STARTS, ENDS, IMAGE, STRIDES)",
    "Pad": "y = Pad(x, PADS)",
    "Pad by reflection": 'y = Pad<mode="reflect">(x, PADS)',
    "Tile": "y = Tile(x, REPEATS)",
    "Trilu": "y = Trilu(x)",
    "DepthToSpace": 'y = DepthToSpace<blocksize=2, mode="CRD">(even)',
    "SpaceToDepth": "y = SpaceToDepth<blocksize=2>(even)",
    "Gather": "y = Gather<axis=1>(x, channels)",
    "GatherElements": "y = GatherElements<axis=3>(x, places)",
    "GatherND": "y = GatherND(x, lines)",
    "ScatterElements": 'y = ScatterElements<axis=3, reduction="add">(x, places, z)',
    "ScatterND": "y = ScatterND(x, lines, updates)",
    "NonZero": "y = NonZero(mask)",
    "Resize, nearest": "y = Resize(x, , TWICE)",
    "Resize, linear": 'y = Resize<mode="linear">(x, , TWICE)',
    "GridSample": "y = GridSample(x, grid)",
    "RoiAlign": "y = RoiAlign<output_height=7, output_width=7>(x, boxes, samples)",
    "MaxPool": f"y = MaxPool<kernel_shape=[3,3], strides=[2,2], {SAME}>(x)",
    "AveragePool": f"y = AveragePool<kernel_shape=[3,3], {SAME}>(x)",
    "GlobalAveragePool": "y = GlobalAveragePool(x)",
    "GlobalMaxPool": "y = GlobalMaxPool(x)",
    "MatMul by weights": "y = MatMul(rows, SQUARE)",
    "MatMul by a vector": "y = MatMul(x, ROW)",
    "Einsum": 'y = Einsum<equation="nchw,ncgw->nchg">(x, z)',
    "Conv, 1x1": "y = Conv(x, POINT)",
    "Conv, 3x3": f"y = Conv<{SAME}>(x, FILTERS)",
    "Conv, depthwise": f"y = Conv<group={{channels}}, {SAME}>(x, DEPTHWISE)",
    "Conv of sound": "y = Conv<pads=[9,9], dilations=[3]>(sound, TAPS)",
    "ConvTranspose": "y = ConvTranspose<strides=[2,2]>(x, FILTERS)",
    "ConvTranspose, depthwise": "y = ConvTranspose<group={channels}, strides=[2,2]>(x, DEPTHWISE)",
    "RNN": "y = RNN<hidden_size={hidden}>(steps, GATES1, GATES1)",
    "GRU": "y = GRU<hidden_size={hidden}>(steps, GATES3, GATES3)",
    "LSTM": "y = LSTM<hidden_size={hidden}>(steps, GATES4, GATES4)",
    "DFT": "y = DFT(frames)",
}


def example(text: str, shape: tuple[int, int, int, int]) -> Example:
    node = onnx.parser.parse_node(text.format(channels=shape[1], hidden=2 * shape[3]))
    makers = Tensors(shape).makers()
    arrays = {name: np.asarray(makers[name]()) for name in dict.fromkeys(node.input) if name}
    inputs = {name: array for name, array in arrays.items() if name.islower()}

    def declared() -> Iterator[onnx.ValueInfoProto]:
        for name, array in inputs.items():
            dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            yield onnx.helper.make_tensor_value_info(name, dtype, array.shape)

    graph = onnx.helper.make_graph(
        [node],
        "family",
        list(declared()),
        [onnx.helper.make_empty_tensor_value_info(name) for name in node.output],
        [onnx.numpy_helper.from_array(arrays[name], name) for name in arrays.keys() - inputs],
    )
    model = onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 21)], ir_version=10
    )
    return Example(onnx.shape_inference.infer_shapes(model), inputs)
