"""Small models, in ONNX's text form."""

from typing import Any

import numpy as np
import onnx.parser
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

import onnx
from onnx import numpy_helper

Array = NDArray[Any]


def floats(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def model_of(text: str, **weights: Array) -> onnx.ModelProto:
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "ai.onnx.ml": 3]>'
    model = onnx.parser.parse_model(f"{header} model {text}")
    model.graph.initializer.extend(numpy_helper.from_array(it, at) for at, it in weights.items())
    return model


def layer() -> onnx.ModelProto:
    return model_of(
        """(float[batch, 3, 8, 8] x) => (float[batch, 4, 8, 8] y, float[batch, 4, 1, 1] mean) {
            [conv] c = Conv <pads = [1, 1, 1, 1]> (x, w)
            [relu] y = Relu(c)
            [pool] mean = GlobalAveragePool(y)
        }""",
        w=floats(4, 3, 3, 3),
    )


def assert_right(model: onnx.ModelProto, inputs: dict[str, Array], outputs: Any) -> None:
    expected: Any = ReferenceEvaluator(model).run(None, inputs)
    for got, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4, strict=True)


def chip(*operators: str) -> dict[str, Any]:
    return {"name": "npu", "cores": 2, "ub_size": 16384, "l2_size": 0, "operators": operators}
