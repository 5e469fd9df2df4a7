"""A case in ONNX's test layout: its inputs, its expected outputs and the work in it."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import onnx


def read_tensors(folder: Path, stem: str) -> list[onnx.TensorProto]:
    count = len(list(folder.glob(f"{stem}_*.pb")))
    return [onnx.load_tensor(str(folder / f"{stem}_{index}.pb")) for index in range(count)]


class Case:
    def __init__(self, folder: Path) -> None:
        self.name = folder.resolve().name
        self.model = folder / "model.onnx"
        self.data = folder / "test_data_set_0"
        graph = onnx.load(str(self.model), load_external_data=False).graph
        self.inputs = {
            tensor.name or declared.name: onnx.numpy_helper.to_array(tensor)
            for tensor, declared in zip(read_tensors(self.data, "input"), graph.input, strict=False)
        }
        self.expected = [onnx.numpy_helper.to_array(t) for t in read_tensors(self.data, "output")]
        self.quantized = any(node.op_type == "QuantizeLinear" for node in graph.node)
        self.training = any(
            output.name.removeprefix("new_") in self.inputs for output in graph.output
        )

    def matches(self, outputs: Sequence[NDArray[Any]]) -> bool:
        share = 2e-2 if self.quantized else 1e-3
        return len(outputs) == len(self.expected) and all(
            got.shape == wanted.shape
            and np.allclose(got, wanted, rtol=0, atol=share * float(np.abs(wanted).max()))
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
            if node.get("op_name") in ("Conv", "ConvTranspose", "MatMul", "Gemm", "Attention"):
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
        case "Attention":
            return (math.prod(first) + math.prod(result)) * second[-2]
    return math.prod(result) * first[-1]
