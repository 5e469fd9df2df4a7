"""Times how soon a model is ready: compiled, from the cache, and as ONNX Runtime's session.

Each time is taken inside a fresh process, from opening the model's file. The three take turns.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

PEER = """
import sys, time, onnxruntime
start = time.perf_counter()
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
print((time.perf_counter() - start) * 1000)
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fusile", type=Path, help="the command")
    parser.add_argument("model", type=Path)
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="such as --dim batch=1")
    arguments = parser.parse_args()

    def ready_ms(outcome: str, *flags: str) -> float:
        command = [arguments.fusile, "compile", arguments.model, "--json", *arguments.flags]
        report = json.loads(output_of(*command, *flags))
        if report["cache"] != outcome:
            sys.exit(f"the cache was to be {outcome}, and is {report['cache']}")
        return float(report["ready_ms"])

    with tempfile.TemporaryDirectory() as folder:
        print(f"{'cache miss':14}{ready_ms('miss', '--cache-dir', folder):7.1f} ms, once")
        rounds = [
            (
                ready_ms("hit", "--cache-dir", folder),
                ready_ms("off"),
                float(output_of(sys.executable, "-c", PEER, arguments.model)),
            )
            for _ in range(9)
        ]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, median in zip(["cache hit", "no cache", "ONNX Runtime"], medians, strict=True):
        print(f"{name:14}{median:7.1f} ms, {median / medians[0]:.1f} times a hit")


if __name__ == "__main__":
    main()
