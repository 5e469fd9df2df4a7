"""Times fusile beside ONNX Runtime and OpenVINO on cases in ONNX's test layout.

Prints Markdown tables, and exits with 1 if one of fusile's outputs is wrong. With --write, it puts
them in docs/performance.md, which explains the method, and draws the chart beside it.
Needs Linux, numpy, onnx and onnxruntime; uses openvino if it is installed.
"""

import argparse
import importlib.util
import json
import math
import os
import platform
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import chart
import numpy as np
import onnxruntime
from numpy.typing import NDArray

import onnx

FUSILE = "fusile"
ORT = "onnxruntime"
OPENVINO = "openvino"
ABLATIONS = ("--no-fusion", "--no-l2")
PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
BEGIN, END = "<!-- bench/compare.py writes from here -->", "<!-- to here -->"


class RunError(Exception):
    """A runtime stopped, or could not load a case."""


class Paced:
    """A runtime in its own process, which is suspended between its turns.

    Idle thread pools spin for a while, and would otherwise take a core from the next runtime.
    """

    def __init__(self, command: Sequence[str]) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        self.times: list[float] = []

    def start(self) -> list[str]:
        """Waits until it is ready, and returns what it said after that word."""
        words = self._answer().split()[1:]
        self._run()
        self.process.send_signal(signal.SIGSTOP)
        return words

    def take_turn(self) -> None:
        """Runs for 50 ms or once. A short first run only warms the caches and wakes the threads."""
        self.process.send_signal(signal.SIGCONT)
        times = [self._run()]
        while sum(times) < 50:
            times.append(self._run())
        self.times += times[1:] or times
        self.process.send_signal(signal.SIGSTOP)

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()

    def _run(self) -> float:
        print(file=self.process.stdin, flush=True)
        return float(self._answer())

    def _answer(self) -> str:
        line = self.process.stdout.readline() if self.process.stdout else ""
        if not line:
            raise RunError(f"it stopped with status {self.process.wait()}")
        return line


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


@dataclass
class Figures:
    """One runtime on one case. What it could not do is NaN."""

    median_ms: float = math.nan
    ready_ms: float = math.nan
    peak_mib: float = math.nan
    right: bool = True


@dataclass
class Row:
    case: Case
    operations: float
    weight_bytes: float
    host_kernels: int = 0
    by_threads: dict[int, dict[str, Figures]] = field(default_factory=dict)

    @property
    def is_float_inference(self) -> bool:
        return not self.case.quantized and not self.case.training

    def lead(self, threads: int, figure: str = "median_ms", runtime: str = FUSILE) -> float:
        """ONNX Runtime's figure over that runtime's."""
        figures = self.by_threads[threads]
        return float(getattr(figures[ORT], figure) / getattr(figures[runtime], figure))


def measure(row: Row, threads: int, options: argparse.Namespace, scratch: Path) -> None:
    case = row.case
    flags = [str(case.model), "--inputs", str(case.data), "--threads", str(threads)]
    flags += ["--training"] * case.training
    np.savez(scratch / "inputs.npz", allow_pickle=False, **case.inputs)
    figures = row.by_threads[threads] = {}
    paced: dict[str, Paced] = {}
    with ExitStack() as stack:

        def launch(name: str, command: list[str]) -> list[str]:
            process = Paced(command)
            stack.callback(process.close)
            words = process.start()
            paced[name] = process
            return words

        outputs = scratch / f"outputs-{threads}"
        command = [options.fusile, "run", *flags, "--outputs", str(outputs), "--json"]
        report = json.loads(subprocess.check_output(command))
        row.host_kernels = report["host_kernels"]
        made = [onnx.numpy_helper.to_array(t) for t in read_tensors(outputs, "output")]
        figures[FUSILE] = Figures(ready_ms=report["ready_ms"], right=case.matches(made))
        launch(FUSILE, [options.fusile, "bench", *flags, "--paced"])
        for flag in ABLATIONS if threads == options.threads[0] and not options.quick else ():
            figures[flag] = Figures()
            launch(flag, [options.fusile, "bench", *flags, flag, "--paced"])
        for peer in options.peers:
            figures[peer] = Figures()
            files = [str(scratch / "inputs.npz"), str(scratch / "outputs.npz")]
            script = str(Path(__file__).with_name("peer.py"))
            try:
                words = launch(
                    peer, [sys.executable, script, peer, str(case.model), str(threads), *files]
                )
            except RunError as error:
                print(f"{peer} cannot run {case.name}: {error}", file=sys.stderr)
                continue
            figures[peer].ready_ms = float(words[0])
            figures[peer].right = case.matches(list(np.load(files[1]).values()))

        order = list(paced.values())
        end = time.monotonic() + options.seconds
        rounds = 0
        while rounds < 3 or time.monotonic() < end:
            for process in order:
                process.take_turn()
            order.append(order.pop(0))
            rounds += 1
        for name, process in paced.items():
            figures[name].median_ms = statistics.median(process.times)
            figures[name].peak_mib = process.peak_mib()


def number(value: float, unit: str = "") -> str:
    digits = 0 if value >= 100 else 1 if value >= 10 else 2
    return "n/a" if math.isnan(value) else f"{value:.{digits}f}{unit}"


def on_threads(threads: int) -> str:
    return f"on {threads} thread{'s' * (threads > 1)}"


def markdown(title: str, rows: Sequence[dict[str, str]]) -> str:
    heads = list(rows[0])
    lines = [
        f"### {title}",
        "",
        f"| {' | '.join(heads)} |",
        f"| --- |{' --: |' * (len(heads) - 1)}",
    ]
    lines += [f"| {' | '.join(row.get(head, '') for head in heads)} |" for row in rows]
    return "\n".join(lines)


def mean(ratios: Iterable[float]) -> str:
    known = [ratio for ratio in ratios if not math.isnan(ratio)]
    return number(statistics.geometric_mean(known) if known else math.nan, "x")


def summary_table(rows: Sequence[Row], thread_counts: Sequence[int]) -> str:
    def least(threads: int, figure: str) -> str:
        known = [(row.lead(threads, figure), row.case.name) for row in rows]
        lead, name = min(
            (pair for pair in known if not math.isnan(pair[0])), default=(math.nan, "")
        )
        return f"{number(lead, 'x')} ({name})"

    measures: dict[str, Callable[[int], str]] = {
        "Time, geometric mean of float inference": lambda threads: mean(
            row.lead(threads) for row in rows if row.is_float_inference
        ),
        "Time, the worst of all models": lambda threads: least(threads, "median_ms"),
        "Time to be ready, geometric mean": lambda threads: mean(
            row.lead(threads, "ready_ms") for row in rows
        ),
        "Peak memory, the worst of all models": lambda threads: least(threads, "peak_mib"),
    }
    table = [
        {"Measure": name, **{on_threads(n).capitalize(): cell(n) for n in thread_counts}}
        for name, cell in measures.items()
    ]
    return markdown("ONNX Runtime's figures over fusile's", table)


def times_table(rows: Sequence[Row], threads: int, machine: Sequence[float]) -> str:
    table = []
    ratios: dict[str, list[float]] = {}
    for row in rows:
        figures = row.by_threads[threads]
        ours = figures[FUSILE].median_ms
        cells = {"Model": row.case.name}
        for name, theirs in figures.items():
            cells[f"{name}, ms"] = number(theirs.median_ms) + ("" if theirs.right else " (wrong)")
            if name in (ORT, OPENVINO):
                cells[f"{name} / fusile"] = number(theirs.median_ms / ours, "x")
                if row.is_float_inference:
                    ratios.setdefault(f"{name} / fusile", []).append(theirs.median_ms / ours)
        peak, bandwidth = (rate * 1e6 * threads for rate in machine)
        cells["Of FMA peak"] = f"{row.operations / peak / ours:.0%}"
        bound = max(row.operations / peak, row.weight_bytes / bandwidth)
        cells["Of roofline"] = f"{bound / ours:.0%}"
        table.append(cells)
    means = {head: mean(values) for head, values in ratios.items()}
    table.append({"Model": "Geometric mean, float inference", **means})
    return markdown(f"One inference {on_threads(threads)}", table)


def start_table(rows: Sequence[Row], threads: int) -> str:
    table = []
    ratios = []
    for row in rows:
        figures = {n: f for n, f in row.by_threads[threads].items() if n not in ABLATIONS}
        ratios.append(row.lead(threads, "ready_ms"))
        table.append(
            {
                "Model": row.case.name,
                **{f"{name}, ms": number(each.ready_ms) for name, each in figures.items()},
                f"{ORT} / fusile": number(ratios[-1], "x"),
                **{f"{name}, MiB": number(each.peak_mib) for name, each in figures.items()},
                "Host kernels": str(row.host_kernels),
            }
        )
    table.append({"Model": "Geometric mean", f"{ORT} / fusile": mean(ratios)})
    return markdown(f"Time to be ready, and peak memory, {on_threads(threads)}", table)


def describe_setup(machine: Sequence[float], peers: Sequence[str]) -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {names[0] if names else platform.machine()}. "
        f"One peaks at {machine[0]} GFLOP/s and reads {machine[1]} GB/s.\n"
        f"Peers: {', '.join(f'{peer} {version(peer)}' for peer in peers)}."
    )


def write_page(
    page: Path, parts: list[str], rows: Sequence[Row], options: argparse.Namespace
) -> None:
    rows = sorted(rows, key=lambda row: -row.lead(options.threads[0]))
    runtimes = {FUSILE: "fusile"} | ({OPENVINO: "OpenVINO"} if OPENVINO in options.peers else {})
    panels = {
        on_threads(threads).capitalize(): {
            label: [row.lead(threads, runtime=runtime) for row in rows]
            for runtime, label in runtimes.items()
        }
        for threads in options.threads
    }
    title = "Speed of one inference, where ONNX Runtime's is 1"
    picture = page.with_suffix(".svg")
    picture.write_text(chart.bars(title, [row.case.name for row in rows], panels))
    before, _, rest = page.read_text().partition(BEGIN)
    body = "\n\n".join([BEGIN, parts[0], f"![{title}]({picture.name})", *parts[1:], END])
    page.write_text(before + body + rest.partition(END)[2])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="folders with a model.onnx")
    parser.add_argument("--build", type=Path, default=Path("build"), help="Meson's folder")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=4, help="for each case and thread count")
    parser.add_argument("--quick", action="store_true", help="only fusile and ONNX Runtime")
    parser.add_argument(
        "--write", type=Path, nargs="?", const=PAGE, metavar="PAGE", help="update the manual's page"
    )
    options = parser.parse_args()
    page = options.write
    if page and not (page.is_file() and END in page.read_text().partition(BEGIN)[2]):
        parser.error(f"{page} needs the lines {BEGIN} and {END}")
    options.fusile = str(options.build.resolve() / "fusile")
    probe = options.build.resolve() / "bench" / "bench_machine"
    if not probe.exists() or not Path(options.fusile).exists():
        parser.error(f"first run: meson compile -C {options.build} fusile bench_machine")
    for folder in options.cases:
        if not (folder / "model.onnx").exists() or not (folder / "test_data_set_0").is_dir():
            parser.error(f"{folder} needs a model.onnx and a test_data_set_0")
    has_openvino = not options.quick and importlib.util.find_spec(OPENVINO) is not None
    options.peers = [ORT] + [OPENVINO] * has_openvino

    machine = [float(word) for word in subprocess.check_output([probe]).split()]
    rows = []
    for folder in options.cases:
        print(folder, file=sys.stderr)
        case = Case(folder)
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(Row(case, *case.work(Path(scratch))))
            try:
                for threads in options.threads:
                    measure(rows[-1], threads, options, Path(scratch))
            except (RunError, subprocess.CalledProcessError) as error:
                print(f"{case.name} failed: {error}", file=sys.stderr)
                return 1
    parts = [describe_setup(machine, options.peers), summary_table(rows, options.threads)]
    parts += [times_table(rows, threads, machine) for threads in options.threads]
    parts.append(start_table(rows, options.threads[-1]))
    print("\n\n".join(parts))
    if page:
        write_page(page, parts, rows, options)
    return int(not all(each[FUSILE].right for row in rows for each in row.by_threads.values()))


if __name__ == "__main__":
    sys.exit(main())
