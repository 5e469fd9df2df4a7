"""Times several runtimes on one case, in turns."""

import argparse
import json
import math
import re
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from cases import Case, read_tensors

import onnx

FUSILE = "fusile"
ORT = "onnxruntime"
OPENVINO = "openvino"
ABLATIONS = ("--no-fusion", "--no-l2")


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

    def wait_until_ready(self) -> list[str]:
        """Returns what it said after that word."""
        words = self._answer().split()[1:]
        self.process.send_signal(signal.SIGSTOP)
        return words

    def start(self) -> list[str]:
        """The same, and runs it once."""
        words = self.wait_until_ready()
        self.take_steps(1)
        return words

    def take_steps(self, count: int) -> list[list[str]]:
        """Gives the words of each answer."""
        self.process.send_signal(signal.SIGCONT)
        answers = [self._ask().split() for _ in range(count)]
        self.process.send_signal(signal.SIGSTOP)
        return answers

    def take_turn(self, milliseconds: float = 50) -> None:
        """Runs that long or once. A short first run only warms the caches and wakes the threads."""
        self.process.send_signal(signal.SIGCONT)
        times = [self._run()]
        while sum(times) < milliseconds:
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
        return float(self._ask())

    def _ask(self) -> str:
        print(file=self.process.stdin, flush=True)
        return self._answer()

    def _answer(self) -> str:
        line = self.process.stdout.readline() if self.process.stdout else ""
        if not line:
            raise RunError(f"it stopped with status {self.process.wait()}")
        return line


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

    def lead_over_best(self, threads: int, figure: str = "median_ms") -> float:
        """The least figure of the peers that ran, over fusile's."""
        figures = self.by_threads[threads]
        theirs = [getattr(figures[peer], figure) for peer in (ORT, OPENVINO) if peer in figures]
        best = min((value for value in theirs if not math.isnan(value)), default=math.nan)
        return float(best / getattr(figures[FUSILE], figure))


def measure(row: Row, threads: int, options: argparse.Namespace, scratch: Path) -> None:
    case = row.case
    flags = [str(case.model), "--inputs", str(case.data), "--threads", str(threads)]
    flags += ["--precision", options.precision, *["--training"] * case.training]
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
        for flag in ABLATIONS if threads == options.threads[0] and options.ablations else ():
            figures[flag] = Figures()
            launch(flag, [options.fusile, "bench", *flags, flag, "--paced"])
        for peer in options.peers:
            figures[peer] = Figures()
            files = [str(scratch / "inputs.npz"), str(scratch / "outputs.npz")]
            script = str(Path(__file__).with_name("peer.py"))
            try:
                settings = [str(case.model), str(threads), options.precision]
                words = launch(peer, [sys.executable, script, peer, *settings, *files])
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
