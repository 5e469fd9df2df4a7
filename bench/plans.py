"""Tabulates plans: kernels, off-chip traffic against its floor, the arena and planning time."""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

COLUMNS = ["Model", "Kernels on `cpu`", "On the chip", "Unfused", "UB fusion", "With L2"]
COLUMNS += ["Arena / bound", "`plan_ms`"]


def compile_case(fusile: Path, case: Path, flags: list[str]) -> dict[str, Any]:
    command = [str(fusile), "compile", str(case / "model.onnx"), "--json", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{case.name}: {done.stderr.strip()}")
    summary: dict[str, Any] = json.loads(done.stdout)
    return summary


def row(fusile: Path, case: Path, target: str, flags: list[str]) -> list[str]:
    if not any(flag.startswith(("--dim", "--shape")) for flag in flags):
        flags = [*flags, "--inputs", str(case / "test_data_set_0")]
    chip = [*flags, "--target", target]
    # Each in a fresh process, as a user would meet it.
    runs = sorted(
        (compile_case(fusile, case, chip) for _ in range(9)), key=lambda run: run["plan_ms"]
    )
    full = runs[len(runs) // 2]
    unfused = compile_case(fusile, case, [*chip, "--no-fusion", "--no-l2"])
    fused = compile_case(fusile, case, [*chip, "--no-l2"])
    return [
        case.name,
        str(compile_case(fusile, case, flags)["kernels"]),
        str(full["kernels"]),
        *(
            f"{plan['dram_bytes'] / full['dram_floor_bytes']:.2f}"
            for plan in (unfused, fused, full)
        ),
        f"{full['arena_bytes'] / max(full['arena_bound_bytes'], 1):.3f}",
        f"{full['plan_ms']:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other flags go to `fusile compile`."
    )
    parser.add_argument("cases", nargs="+", type=Path, help="folders in ONNX's test layout")
    parser.add_argument("--fusile", type=Path, default=Path("build/fusile"))
    parser.add_argument("--target", default="ascend910")
    arguments, flags = parser.parse_known_args()
    print("|", " | ".join(COLUMNS), "|")
    print("| --- |" + " --: |" * (len(COLUMNS) - 1))
    for case in arguments.cases:
        print(
            "|", " | ".join(row(arguments.fusile, case, arguments.target, flags)), "|", flush=True
        )


if __name__ == "__main__":
    main()
