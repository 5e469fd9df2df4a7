"""Tabulates how the time and memory of `fusile` grow with a model's size."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from resource import struct_rusage
from typing import Any

TARGETS = ["cpu", "ascend910"]
CHAINS = ["relu", "sigmoid", "alternating", "shuffled", "shared-constant", "fresh-constants"]
CHAINS += ["softmax", "matmul", "views"]
WIDE = ["outputs", "concat", "running-sum", "inputs"]
# For each kind, the smaller size and the verb. `{}` stands for a scratch folder.
GROWTH = [
    ("decoder", 1000, "compile"),
    ("weight-files", 2000, "compile"),
    ("fresh-inputs", 5000, "run"),
    ("split", 6000, "compile"),
    ("attributes", 1200, "compile"),
    ("branches", 3000, "compile"),
    ("branches", 3000, "explain elemwise"),
    ("rnn", 1000, "report -o {}/page.html"),
    ("optimiser", 1000, "report -o {}/page.html"),
    ("symbols", 2000, "fuse -o {}/fused.onnx"),
]
NETWORKS = [
    f"{network}-{way}"
    for network in ("resnet50", "transformer")
    for way in ("in-sequence", "side-by-side")
]


@dataclass
class Cost:
    kernels: int
    plan_ms: float
    ready_ms: float
    seconds: float  # Of the processor, for the whole process.
    mib: float


class Bench:
    def __init__(self, fusile: Path, folder: Path, flags: list[str]) -> None:
        self.fusile = fusile
        self.folder = folder
        self.flags = flags

    def model(self, kind: str, size: int) -> Path:
        # In another process, since a child's peak memory is never less than its parent's.
        path = self.folder / f"{size}.onnx"
        maker = Path(__file__).with_name("scale_models.py")
        subprocess.run([sys.executable, maker, kind, str(size), path], check=True)
        return path

    def measure(self, verb: str, model: Path, *flags: str) -> tuple[Any, struct_rusage]:
        command = [str(self.fusile), verb, str(model), "--json", *flags]
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(command, stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode != 0:
                sys.exit(f"{' '.join(command)} ended with status {process.returncode}")
            output.seek(0)
            return json.load(output), usage

    def cost(self, model: Path, target: str, *flags: str) -> Cost:
        summary, usage = self.measure("compile", model, "--target", target, *flags, *self.flags)
        return Cost(
            summary["kernels"],
            summary["plan_ms"],
            summary["ready_ms"],
            usage.ru_utime + usage.ru_stime,
            usage.ru_maxrss / 1024,
        )


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_head(*columns: str) -> None:
    print()
    print_row(*columns)
    print_row("---", *["--:"] * (len(columns) - 1))


def tabulate_graphs(bench: Bench, kinds: list[str], size: int) -> None:
    print_head(f"Size {size:,}", "Kernels on `cpu`", *(f"`{target}`" for target in TARGETS))
    for kind in kinds:
        model = bench.model(kind, size)
        costs = [bench.cost(model, target) for target in TARGETS]
        cells = [f"{cost.seconds:.1f} s, {cost.mib:,.0f} MiB" for cost in costs]
        print_row(f"`{kind}`", f"{costs[0].kernels:,}", *cells)


def tabulate_networks(bench: Bench, kinds: list[str], rounds: int) -> None:
    print_head("Ten copies against one", "Target", "Batch", "Plan", "Ready", "Processor", "Memory")
    for kind in kinds:
        models = [bench.model(kind, copies) for copies in (1, 10)]
        for target in TARGETS:
            for batch in 1, 32:
                turns = [
                    [bench.cost(model, target, "--dim", f"batch={batch}") for model in models]
                    for _ in range(rounds)
                ]
                cells = []
                for figure in "plan_ms", "ready_ms", "seconds", "mib":
                    one, ten = (min(getattr(turn[i], figure) for turn in turns) for i in (0, 1))
                    cells.append(f"{ten / one:.1f}")
                print_row(f"`{kind}`", f"`{target}`", str(batch), *cells)


def tabulate_growth(bench: Bench, rounds: int) -> None:
    print_head("Kind and verb", "n", "Seconds at n", "At ten times n", "Ratio")
    for kind, size, words in GROWTH:
        verb, *flags = (word.format(bench.folder) for word in words.split())
        seconds = []
        for model in (bench.model(kind, count) for count in (size, 10 * size)):
            usages = [bench.measure(verb, model, *flags)[1] for _ in range(rounds)]
            seconds.append(min(usage.ru_utime + usage.ru_stime for usage in usages))
        one, ten = seconds
        print_row(f"`{kind}`, {verb}", f"{size:,}", f"{one:.2f}", f"{ten:.2f}", f"{ten / one:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other flags go to `fusile compile`.", allow_abbrev=False
    )
    parser.add_argument("--fusile", type=Path, default=Path("build/fusile"))
    parser.add_argument(
        "--only", nargs="+", choices=CHAINS + WIDE + NETWORKS, metavar="KIND", help="%(choices)s"
    )
    parser.add_argument("--size", type=int, default=100_000, help="of the chains and wide graphs")
    parser.add_argument("--rounds", type=int, default=7, help="of a ratio, whose best counts")
    parser.add_argument("--growth", action="store_true", help="only the verbs on awkward shapes")
    arguments, flags = parser.parse_known_args()
    kinds = arguments.only or CHAINS + WIDE + NETWORKS
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.fusile.absolute(), Path(folder), flags)
        if arguments.growth:
            tabulate_growth(bench, arguments.rounds)
            return
        if not arguments.only:
            tabulate_graphs(bench, ["alternating", "softmax"], 1_000_000)
        if graphs := [kind for kind in kinds if kind not in NETWORKS]:
            tabulate_graphs(bench, graphs, arguments.size)
        if networks := [kind for kind in kinds if kind in NETWORKS]:
            tabulate_networks(bench, networks, arguments.rounds)


if __name__ == "__main__":
    main()
