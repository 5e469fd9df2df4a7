"""A case in ONNX's test layout: its inputs, its expected outputs and the work in it."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import onnx

PRODUCTS = ("Conv", "ConvTranspose", "MatMul", "MatMulInteger", "MatMulNBits", "Gemm", "Attention")
QUANTIZED = ("QuantizeLinear", "DynamicQuantizeLinear", "MatMulNBits")


def largest(values: NDArray[Any]) -> float:
    return float(np.abs(values.astype(np.float64)).max(initial=0))


def read_tensors(folder: Path, stem: str) -> list[onnx.TensorProto]:
    count = len(list(folder.glob(f"{stem}_*.pb")))
    return [onnx.load_tensor(str(folder / f"{stem}_{index}.pb")) for index in range(count)]


class Case:
    def __init__(self, folder: Path) -> None:
        """Takes a case's folder, for its first data set, or the folder of another."""
        folder = folder.resolve()
        self.data = folder / "test_data_set_0"
        self.name = folder.name
        if number := re.fullmatch(r"test_data_set_(\d+)", folder.name):
            self.data, folder = folder, folder.parent
            self.name = f"{folder.name}:{number[1]}"
        self.model = folder / "model.onnx"
        if not self.model.is_file() or not self.data.is_dir():
            raise FileNotFoundError(f"{folder} needs a model.onnx and a {self.data.name}")
        graph = onnx.load(str(self.model), load_external_data=False).graph
        self.inputs = {
            tensor.name or declared.name: onnx.numpy_helper.to_array(tensor)
            for tensor, declared in zip(read_tensors(self.data, "input"), graph.input, strict=False)
        }
        self.expected = [onnx.numpy_helper.to_array(t) for t in read_tensors(self.data, "output")]
        self.quantized = any(node.op_type in QUANTIZED for node in graph.node)
        own = folder / "tolerance"
        usual = 2e-2 if any(node.op_type == "QuantizeLinear" for node in graph.node) else 1e-3
        self.tolerance = float(own.read_text()) if own.exists() else usual
        self.training = any(
            output.name.removeprefix("new_") in self.inputs for output in graph.output
        )

    def matches(self, outputs: Sequence[NDArray[Any]]) -> bool:
        """Whether each is within the tolerance, as a share of its largest expected number."""
        return len(outputs) == len(self.expected) and all(
            got.shape == wanted.shape
            and np.allclose(got, wanted, rtol=0, atol=self.tolerance * largest(wanted))
            for got, wanted in zip(outputs, self.expected, strict=True)
        )

    def work(self, scratch: Path) -> tuple[float, float]:
        """The operations of its products, done directly, and the bytes of their weights."""
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.enable_profiling = True
        options.profile_file_prefix = str(scratch / "profile")
        session = onnxruntime.InferenceSession(str(self.model), options, ["CPUExecutionProvider"])
        session.run(None, self.inputs)
        operations = weights = 0
        for event in json.loads(Path(session.end_profiling()).read_text()):
            node = event.get("args", {})
            if node.get("op_name") in PRODUCTS:
                operations += 2 * multiply_adds(node)
                weights += int(node["parameter_size"])
        return operations, weights


def multiply_adds(node: dict[str, Any]) -> int:
    shapes: list[list[int]] = [next(iter(entry.values())) for entry in node["input_type_shape"]]
    result: list[int] = next(iter(node["output_type_shape"][0].values()))
    first, second = shapes[:2]
    match node["op_name"]:
        case "Conv":
            return math.prod(result) * math.prod(second[1:])
        case "ConvTranspose":
            return math.prod(first) * math.prod(second[1:])
        case "Gemm":
            return math.prod(first) * result[-1]
        case "Attention" if len(second) > 2:
            return (math.prod(first) + math.prod(result)) * second[-2]
        case "Attention":  # ONNX Runtime's own, which projects its input first.
            return math.prod(first) * second[-1] + 2 * math.prod(result) * first[-2]
    return math.prod(result) * first[-1]
