"""Times warm runs from C++, from `fusile.Session` and through ONNX Runtime's provider.

The three take turns, in blocks of runs on one thread. Beside each case it times a tiny model, on
which nearly all the time is the call's own.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fusile
import numpy as np
import onnx.parser
import onnxruntime

import onnx

TINY = """<ir_version: 10, opset_import: ["": 21]>
tiny (float[batch, 4] x) => (float[batch, 4] y) { y = Relu(x) }"""


def write_tiny_case(folder: Path) -> Path:
    (folder / "tiny/test_data_set_0").mkdir(parents=True)
    onnx.save(onnx.parser.parse_model(TINY), folder / "tiny/model.onnx")
    x = onnx.numpy_helper.from_array(np.ones((1, 4), np.float32), "x")
    onnx.save_tensor(x, folder / "tiny/test_data_set_0/input_0.pb")
    return folder / "tiny"


def median_seconds(run: Callable[[], object], count: int) -> float:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def provider_session(model: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    devices = [it for it in onnxruntime.get_ep_devices() if it.ep_name.startswith("Fusile")]
    options.add_provider_for_devices(devices, {"threads": "1"})
    return onnxruntime.InferenceSession(model, options)


def measure(command: Path, case: Path, rounds: int) -> list[float]:
    model, data = case / "model.onnx", case / "test_data_set_0"
    tensors = [onnx.load_tensor(path) for path in data.glob("input_*.pb")]
    inputs = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}
    session, provider = fusile.Session(model, threads=1), provider_session(model)
    count = min(max(int(0.2 / median_seconds(lambda: session.run(inputs), 3)), 5), 20_000)
    words = [command, "bench", model, "--inputs", data, "--threads=1", f"--runs={count}", "--json"]
    times = [
        (
            json.loads(subprocess.check_output(list(map(str, words))))["median_ms"] / 1e3,
            median_seconds(lambda: session.run(inputs), count),
            median_seconds(lambda: provider.run(None, inputs), count),
        )
        for _ in range(rounds)
    ]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=Path, help="folders in ONNX's test layout")
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()
    onnxruntime.register_execution_provider_library("fusile", fusile.onnxruntime_library())
    print("| Microseconds | C++ | `Session` | The provider |\n| --- | --: | --: | --: |")
    with tempfile.TemporaryDirectory() as folder:
        for case in [write_tiny_case(Path(folder)), *arguments.cases]:
            times = measure(arguments.build / "fusile", case, arguments.rounds)
            print(f"| {case.name} |", " | ".join(f"{it * 1e6:,.1f}" for it in times), "|")


if __name__ == "__main__":
    main()
