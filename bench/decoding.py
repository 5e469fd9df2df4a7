"""Times greedy decoding beside ONNX Runtime, which take turns of a few tokens each.

A case's first data set is a prompt with an empty cache, and its model names the cache as Optimum
does. The rate is of the median step after the prompt, and the first token is timed from opening
the model. Needs Linux, numpy, onnx and onnxruntime.
"""

import argparse
import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from cases import Case
from measuring import FUSILE, ORT, Paced, RunError
from tables import markdown, number

import onnx

TURN = 8


def write_prompt(case: Case, length: int | None, folder: Path) -> int:
    """Repeats or cuts the case's prompt to that length, and gives the length."""
    inputs = dict(case.inputs)
    length = length or inputs["input_ids"].size
    rows = {
        "input_ids": np.resize(inputs["input_ids"], length),
        "attention_mask": np.ones(length, np.int64),
        "position_ids": np.arange(length),
    }
    inputs |= {name: row[None] for name, row in rows.items() if name in inputs}
    np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
    for index, (name, array) in enumerate(inputs.items()):
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"input_{index}.pb")
    return length


def decode(case: Case, threads: int, options: argparse.Namespace, folder: Path) -> dict[str, str]:
    length = write_prompt(case, options.prompt, folder)
    graph = onnx.load(str(case.model), load_external_data=False).graph
    shares_buffers = any(node.op_type == "GroupQueryAttention" for node in graph.node)
    room = (length + options.tokens + TURN) * shares_buffers
    peer = [sys.executable, Path(__file__).with_name("decoding_peer.py")]
    commands = {
        FUSILE: [options.build / "bench" / "bench_decoding", case.model, folder, threads],
        ORT: [*peer, case.model, folder / "inputs.npz", threads, room],
    }
    steps: dict[str, list[list[str]]] = {name: [] for name in commands}
    paced: dict[str, Paced] = {}
    ready: dict[str, float] = {}
    with ExitStack() as stack:
        for name, words in commands.items():
            paced[name] = Paced([str(word) for word in words])
            stack.callback(paced[name].close)
            ready[name] = float(paced[name].wait_until_ready()[0])
        while len(steps[ORT]) <= options.tokens:
            for name, process in paced.items():
                steps[name] += process.take_steps(TURN)
        peaks = {name: process.peak_mib() for name, process in paced.items()}
    rates = {
        name: 1000 / statistics.median(float(step[0]) for step in taken[1:])
        for name, taken in steps.items()
    }
    same = [ours[1] == theirs[1] for ours, theirs in zip(steps[FUSILE], steps[ORT], strict=True)]
    return {
        "Model": case.name,
        "Threads": str(threads),
        "Prompt": str(length),
        **{f"{name}, tokens/s": number(rate) for name, rate in rates.items()},
        "Ratio": number(rates[FUSILE] / rates[ORT], "x"),
        **{
            f"{name}, first token, ms": number(ready[name] + float(steps[name][0][0]))
            for name in steps
        },
        **{f"{name}, MiB": number(peak) for name, peak in peaks.items()},
        "The same tokens": "all" if all(same) else f"the first {same.index(False)}",
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="folders with a model.onnx")
    parser.add_argument("--build", type=Path, default=Path("build"), help="Meson's folder")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--tokens", type=int, default=63, help="after the first")
    parser.add_argument("--prompt", type=int, help="its length, if not the case's own")
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            rows = [
                decode(Case(folder), threads, options, Path(tempfile.mkdtemp(dir=scratch)))
                for folder in options.cases
                for threads in options.threads
            ]
    except (FileNotFoundError, RunError) as error:
        print(error, file=sys.stderr)
        return 1
    print(markdown("Greedy decoding", rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())
