"""Times fusile beside ONNX Runtime and OpenVINO on cases in ONNX's test layout.

Prints Markdown tables, and exits with 1 if one of fusile's outputs is wrong. With --write, it puts
all but the last in docs/performance.md, and draws the chart beside it.
Needs Linux, numpy, onnx and onnxruntime; uses openvino if it is installed.

The runtimes take turns of 50 ms or one run, in rotating order, for at least three rounds. Between
its turns a process is suspended, so that its idle threads cannot spin on another's core. OpenVINO
has static shapes and the latency hint. The time to be ready is that of creating a session in a
fresh process, with the files in the page cache, and without Python's start and imports. Memory is
the peak resident size of the whole process. bench_machine measures the roofline's two rates.
"""

import argparse
import importlib.util
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import chart
from cases import Case
from measuring import FUSILE, OPENVINO, ORT, Row, RunError, measure
from tables import on_threads, start_table, summary_table, times_table

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
BEGIN, END = "<!-- bench/compare.py writes from here -->", "<!-- to here -->"
NARROW_TOLERANCE = 5e-2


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
    parser.add_argument(
        "cases", nargs="+", type=Path, help="folders with a model.onnx, or their test_data_set_N"
    )
    parser.add_argument("--build", type=Path, default=Path("build"), help="Meson's folder")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=4, help="for each case and thread count")
    parser.add_argument("--precision", default="keep", help="fusile's mode, and OpenVINO's hint")
    parser.add_argument("--quick", action="store_true", help="only fusile and ONNX Runtime")
    parser.add_argument("--ablations", action="store_true", help="also --no-fusion and --no-l2")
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
    try:
        cases = [Case(folder) for folder in options.cases]
    except FileNotFoundError as error:
        parser.error(str(error))
    has_openvino = not options.quick and importlib.util.find_spec(OPENVINO) is not None
    options.peers = [ORT] + [OPENVINO] * has_openvino

    machine = [float(word) for word in subprocess.check_output([probe]).split()]
    rows = []
    for case in cases:
        print(case.name, file=sys.stderr)
        if options.precision != "keep":
            case.tolerance = max(case.tolerance, NARROW_TOLERANCE)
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
        write_page(page, parts[:-1], rows, options)
    return int(not all(each[FUSILE].right for row in rows for each in row.by_threads.values()))


if __name__ == "__main__":
    sys.exit(main())
