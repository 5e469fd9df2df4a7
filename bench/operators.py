"""Times each family of operators beside ONNX Runtime, at a small, an odd and a large size.

Prints a Markdown table, and exits with 1 if a result differs from ONNX Runtime's.
Needs Linux, numpy, onnx and onnxruntime.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from cases import read_tensors
from measuring import Paced
from operator_families import FAMILIES, SIZES, Example, example

import onnx


@dataclass
class Timing:
    fusile_ms: float
    peer_ms: float
    host_kernels: int
    right: bool

    @property
    def lead(self) -> float:
        return self.peer_ms / self.fusile_ms

    def __str__(self) -> str:
        marks = " (host)" * (self.host_kernels > 0) + " (wrong)" * (not self.right)
        return f"{1000 * self.fusile_ms:.0f} | {self.lead:.2f}x{marks}"


def peer_session(model: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Its idle threads would otherwise spin through fusile's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def measure(case: Example, options: argparse.Namespace, scratch: Path) -> Timing:
    model = scratch / "model.onnx"
    onnx.save(case.model, model)
    for index, (name, array) in enumerate(case.inputs.items()):
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), scratch / f"input_{index}.pb")
    flags = [str(model), "--inputs", str(scratch), "--threads", str(options.threads)]
    flags += ["--cache-mode", "off"]
    command = [options.fusile, "run", *flags, "--outputs", str(scratch / "made"), "--json"]
    report = json.loads(subprocess.check_output(command))
    session = peer_session(model, options.threads)
    made = map(onnx.numpy_helper.to_array, read_tensors(scratch / "made", "output"))
    right = all(
        np.allclose(got, wanted, rtol=1e-3, atol=1e-3 * float(np.abs(wanted).max()))
        for got, wanted in zip(made, session.run(None, case.inputs), strict=True)
    )

    peer_times = []
    with closing(Paced([options.fusile, "bench", *flags, "--paced"])) as fusile:
        fusile.start()
        for _ in range(options.rounds):
            fusile.take_turn(options.turn)
            end = time.perf_counter() + options.turn / 1000
            while (start := time.perf_counter()) < end:
                session.run(None, case.inputs)
                peer_times.append(1000 * (time.perf_counter() - start))
    medians = map(statistics.median, (fusile.times, peer_times))
    return Timing(next(medians), next(medians), report["host_kernels"], right)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="?", default="", help="a regular expression")
    parser.add_argument("--fusile", default="build/fusile")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--turn", type=float, default=20, help="in milliseconds")
    options = parser.parse_args()

    print("| Family |", " | ".join(f"{size}, us | Lead" for size in options.sizes), "|")
    print("| --- |" + " --: | --: |" * len(options.sizes))
    rows: dict[str, list[Timing]] = {}
    for name in filter(re.compile(options.families).search, FAMILIES):
        for size in options.sizes:
            with tempfile.TemporaryDirectory() as scratch:
                timing = measure(example(FAMILIES[name], SIZES[size]), options, Path(scratch))
            rows.setdefault(name, []).append(timing)
        print("|", name, "|", " | ".join(map(str, rows[name])), "|", flush=True)
    print("\nThe lead is ONNX Runtime's time over fusile's.")
    for size, column in zip(options.sizes, zip(*rows.values(), strict=True), strict=False):
        least, worst = min(zip((timing.lead for timing in column), rows, strict=True))
        mean = statistics.geometric_mean(timing.lead for timing in column)
        print(f"At the {size} size: geometric mean {mean:.2f}x, least {least:.2f}x ({worst}).")
    return int(not all(timing.right for row in rows.values() for timing in row))


if __name__ == "__main__":
    sys.exit(main())
