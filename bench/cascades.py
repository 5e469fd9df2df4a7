"""Tabulates the least SRAM of networks, their traffic, and whether more SRAM is ever worse."""

import argparse
import json
from pathlib import Path
from typing import Any

from plans import compile_case

KIB = 1024
COLUMNS = ["Network", "Least SRAM", "Traffic there", "Vela", "SRAM given", "Traffic there"]
COLUMNS += ["Worst rise", "`plan_ms`"]


def over_floor(plan: dict[str, Any]) -> str:
    return f"{plan['dram_bytes'] / plan['dram_floor_bytes']:.2f}"


def kib(size: int | None) -> str:
    return "" if size is None else f"{size / KIB:.1f}"


def row(fusile: Path, case: Path, steps: int) -> list[str]:
    goal_file = case / "goal.json"
    goal = json.loads(goal_file.read_text(encoding="utf-8")) if goal_file.exists() else {}
    flags = goal.get("flags", ["--target", "ethos-u65"])

    def plan(size: int, *more: str) -> dict[str, Any]:
        return compile_case(fusile, case, [*flags, "--l2", str(size), *more])

    lean = plan(64 * KIB * KIB, "--objective", "sram")
    size = goal.get("sram_bytes", 384 * KIB)
    given = plan(size)
    sweep = [plan(int(16 * KIB * 2 ** (step / steps))) for step in range(9 * steps + 1)]
    traffic = [one["dram_bytes"] for one in sweep]
    rise = max(moved / min(traffic[: index + 1]) for index, moved in enumerate(traffic)) - 1
    return [
        case.name,
        kib(lean.get("least_l2_bytes")),
        over_floor(lean),
        kib(goal.get("vela_plain_sram_bytes", goal.get("vela_sram_bytes"))),
        f"{size // KIB}",
        over_floor(given),
        f"{rise:.1%}",
        f"{max(one['plan_ms'] for one in (lean, given, *sweep)):.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="A case's goal.json may give flags, sram_bytes, vela_sram_bytes and "
        "vela_plain_sram_bytes. plan_ms is the slowest of all its plans.",
    )
    parser.add_argument("cases", nargs="+", type=Path, help="folders that hold a model.onnx")
    parser.add_argument("--fusile", type=Path, default=Path("build/fusile"))
    parser.add_argument("--steps", type=int, default=4, help="sizes for each doubling of SRAM")
    arguments = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|")
    print("| --- |" + " --: |" * (len(COLUMNS) - 1))
    for case in arguments.cases:
        print("|", " | ".join(row(arguments.fusile, case, arguments.steps)), "|", flush=True)


if __name__ == "__main__":
    main()
