#!/usr/bin/env python3
"""Checks `fusile fuse` against ONNX's checker and ONNX Runtime.

    tools/check_fused.py --fusile build/fusile CASE_DIR...

The fused model must pass the full check, keep the original's interface and metadata, and give the
original's results, both in ONNX Runtime with its optimiser off and on fusile's reference target.
What the original itself does not pass is not held against it. Needs onnx and onnxruntime.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnxruntime

import onnx

Result = TypeVar("Result")
UNSUPPORTED = 3


def unless_it_raises(work: Callable[[], Result]) -> Result | None:
    try:
        return work()
    except Exception:  # The two libraries' exceptions share no narrower base.
        return None


def passes_checker(model: Path) -> bool:
    onnx.checker.check_model(model, full_check=True)
    return True


def interface(path: Path) -> dict[str, object]:
    """All that callers of the model can see, but for dimensions that have no name."""
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    initialized = {tensor.name for tensor in graph.initializer}
    inputs = [i for i in graph.input if model.ir_version >= 4 or i.name not in initialized]
    return {
        "inputs": [(i.name, i.type.tensor_type.elem_type, i.name in initialized) for i in inputs],
        "outputs": [(o.name, o.type.tensor_type.elem_type) for o in graph.output],
        "metadata": {entry.key: entry.value for entry in model.metadata_props},
        "description": (graph.name, model.doc_string, model.model_version, model.producer_name),
    }


def symbols(path: Path) -> set[tuple[str, int, str]]:
    graph = onnx.load(path, load_external_data=False).graph
    return {
        (value.name, axis, dim.dim_param)
        for value in [*graph.input, *graph.output]
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        if dim.dim_param
    }


def opsets(path: Path) -> set[int]:
    model = onnx.load(path, load_external_data=False)
    imports = [*model.opset_import, *(i for f in model.functions for i in f.opset_import)]
    return {entry.version for entry in imports if entry.domain in ("", "ai.onnx")}


def run_in_onnxruntime(model: Path, data_sets: list[Path]) -> list[Any]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options)
    results: list[Any] = []
    for data_set in data_sets:
        feeds = {}
        for path in data_set.glob("input_*.pb"):
            tensor = onnx.load_tensor(path)
            name = tensor.name or session.get_inputs()[int(path.stem.split("_")[1])].name
            feeds[name] = onnx.numpy_helper.to_array(tensor)
        results += session.run(None, feeds)
    return results


def require_close(actual: Any, expected: Any, tolerance: float) -> None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise AssertionError(
            f"got {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
        )
    wide = expected.astype(np.float64)
    largest = float(np.abs(wide[np.isfinite(wide)]).max(initial=0))
    np.testing.assert_allclose(actual.astype(np.float64), wide, rtol=0, atol=tolerance * largest)


def check_case(case: Path, scratch: Path, arguments: argparse.Namespace) -> str:
    """Returns how far the case could be checked, and raises if the fused model is at fault."""

    def fusile(*words: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [arguments.fusile, *words], capture_output=True, text=True, check=False
        )

    original, fused = case / "model.onnx", scratch / "model.onnx"
    fusing = fusile("fuse", original, "-o", fused)
    if fusing.returncode == UNSUPPORTED:
        return "unsupported"
    if fusing.returncode != 0:
        raise AssertionError(f"fuse exited with {fusing.returncode}: {fusing.stderr}")
    if unless_it_raises(lambda: passes_checker(original)):
        passes_checker(fused)
    if interface(fused) != interface(original):
        raise AssertionError(f"it has {interface(fused)}, not {interface(original)}")
    if lost := symbols(original) - symbols(fused):
        raise AssertionError(f"it lost the dimensions {sorted(lost)}")
    if opsets(fused) != {max(opsets(original))}:
        raise AssertionError(f"it uses opsets {opsets(fused)}, not {opsets(original)}")

    data_sets = sorted(case.resolve().glob("test_data_set_*"))
    if not arguments.no_reference:
        for data_set in data_sets:
            (scratch / data_set.name).symlink_to(data_set)
        again = fusile("check", "--target", "reference", scratch)
        if again.returncode != 0 and fusile("check", "--target", "reference", case).returncode == 0:
            raise AssertionError(again.stderr)
    expected = unless_it_raises(lambda: run_in_onnxruntime(original, data_sets))
    if expected is None:
        return "passed, but ONNX Runtime cannot run the original"
    for actual, wanted in zip(run_in_onnxruntime(fused, data_sets), expected, strict=True):
        require_close(actual, wanted, arguments.tolerance)
    return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description="Checks `fusile fuse` on cases in ONNX's layout.")
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--fusile", default="build/fusile", help="the executable")
    parser.add_argument("--tolerance", type=float, default=1e-3, help="of the largest value")
    parser.add_argument("--no-reference", action="store_true", help="skip the slow reference run")
    arguments = parser.parse_args()
    outcomes: Counter[str] = Counter()
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                outcomes[check_case(case, Path(scratch), arguments)] += 1
            except Exception as error:
                outcomes["failed"] += 1
                print(f"{case}: {' '.join(str(error).split())[:400]}", flush=True)
    for outcome, count in outcomes.most_common():
        print(f"{count} {outcome}")
    return 1 if outcomes["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
