"""Fits the `cuda` target's costs of products to timed tilings, and prints them as C++.

    fit_gpu_costs.py TILINGS.jsonl

Each line has a `layer`, such as "product M=128 N=768 C=768 RH=1 RW=1 ...", and under `us` the
microseconds of each tiling, named as in "wgmma 64x96 split 2 stages 4 grid 96". The terms are
those of `terms_of` in src/backend/cuda/product_plan.cpp. It needs numpy.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MULTIPROCESSORS, SHARED = 132, 228 << 10
Floats = NDArray[np.float64]


@dataclass
class Timing:
    layer: int
    unit: str
    terms: list[float]
    microseconds: float


def ceil(a: int, b: int) -> int:
    return -(-a // b)


def terms_of(shape: dict[str, int], name: str) -> list[float]:
    words = name.split()
    rows, columns = map(int, words[1].split("x"))
    split, stages, grid = int(words[3]), int(words[5]), int(words[7])
    steps = shape["RH"] * shape["RW"] * ceil(shape["C"], 64) // split
    rounds = ceil(ceil(shape["M"], rows) * ceil(shape["N"], columns) * split, MULTIPROCESSORS)
    edge, area = (rows + columns) / 128, rows * columns / 4096
    room = SHARED // (min(stages, steps * rounds) * (rows + columns) * 128 + 1280)
    resident = max(1, min(4, room, ceil(grid, MULTIPROCESSORS)))
    waves, splits = ceil(rounds, resident), split > 1
    moved = shape["M"] * (shape["C"] + shape["N"]) / 1e6
    return [
        1,
        rounds * steps * edge,
        rounds * steps * area,
        waves * steps,
        waves * steps / stages,
        waves,
        waves * area,
        rounds * area,
        splits,
        splits * area,
        splits * rounds * split,
        moved,
    ]


def read(path: Path) -> list[Timing]:
    timings = []
    for layer, line in enumerate(map(json.loads, path.read_text().splitlines())):
        kind, *fields = line["layer"].split()
        shape = {name: int(value) for name, value in (field.split("=") for field in fields)}
        if kind == "product":
            timings += [
                Timing(layer, name.split()[0], terms_of(shape, name), microseconds)
                for name, microseconds in line["us"].items()
            ]
    return timings


def fit(timings: list[Timing]) -> dict[str, Floats]:
    """Least squares of the relative error, dropping terms until no weight is negative."""
    weights = {}
    for unit in ("mma", "wgmma"):
        terms = np.array([np.array(t.terms) / t.microseconds for t in timings if t.unit == unit])
        while (found := np.linalg.lstsq(terms, np.ones(len(terms)), rcond=None)[0]).min() < -1e-9:
            terms[:, found.argmin()] = 0
        weights[unit] = found.clip(0)
    return weights


def main() -> None:
    timings = read(Path(sys.argv[1]))
    for unit, weights in fit(timings).items():
        print(f"constexpr Terms {unit}_costs{{{', '.join(f'{w:.4f}' for w in weights)}}};")
    losses = []
    for layer in sorted({t.layer for t in timings}):
        others = fit([t for t in timings if t.layer != layer])
        own = [t for t in timings if t.layer == layer]
        costs = [float(others[t.unit] @ t.terms) for t in own]
        losses.append(own[int(np.argmin(costs))].microseconds / min(t.microseconds for t in own))
    print(
        f"// Fitted without it, the choice for each of {len(losses)} products takes "
        f"{np.exp(np.log(losses).mean()):.3f} times as long as its best of {len(timings)} "
        f"tilings in all (geometric mean), and {max(losses):.2f} times at worst."
    )


if __name__ == "__main__":
    main()
