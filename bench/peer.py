"""Runs a test case on another runtime, speaking the protocol of `fusile bench --paced`.

Usage: peer.py RUNTIME MODEL THREADS PRECISION INPUTS.npz OUTPUTS.npz

It prints "ready" and the milliseconds that loading took; then, for each line that it reads, the
milliseconds of one run. It imports no more than a user would, since its memory is measured.
PRECISION is one of fusile's modes. OpenVINO takes its type as a hint, and ONNX Runtime has none.
"""

import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Runner = Callable[[dict[str, NDArray[Any]]], list[NDArray[Any]]]


def onnxruntime_session(model: str, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def onnxruntime_loader() -> Callable[[str, int], Runner]:
    importlib.import_module("onnxruntime")  # Before the clock starts.

    def load(model: str, threads: int) -> Runner:
        session = onnxruntime_session(model, threads)
        return lambda inputs: list(session.run(None, inputs))

    return load


def openvino_loader(shapes: dict[str, list[int]], precision: str) -> Callable[[str, int], Runner]:
    import openvino

    hint = "f32" if precision == "keep" else "bf16" if precision.endswith("bf16") else "f16"

    def load(model: str, threads: int) -> Runner:
        core = openvino.Core()
        network = core.read_model(model)
        network.reshape({name: openvino.PartialShape(shape) for name, shape in shapes.items()})
        settings = {
            "INFERENCE_PRECISION_HINT": hint,
            "INFERENCE_NUM_THREADS": threads,
            "PERFORMANCE_HINT": "LATENCY",
        }
        request = core.compile_model(network, "CPU", settings).create_infer_request()
        return lambda inputs: list(
            request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
        )

    return load


def main() -> None:
    runtime, model, threads, precision, inputs_file, outputs_file = sys.argv[1:]
    inputs = dict(np.load(inputs_file))
    shapes = {name: list(value.shape) for name, value in inputs.items()}
    load = onnxruntime_loader() if runtime == "onnxruntime" else openvino_loader(shapes, precision)
    start = time.perf_counter()
    run = load(model, int(threads))
    ready = time.perf_counter() - start
    np.savez(outputs_file, *run(inputs))
    print("ready", ready * 1000, flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        run(inputs)
        print((time.perf_counter() - start) * 1000, flush=True)


if __name__ == "__main__":
    main()
