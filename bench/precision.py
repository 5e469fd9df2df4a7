"""Tabulates each precision mode's error, and its share of the off-chip traffic of `keep`."""

import argparse
import json
import subprocess
from pathlib import Path

from plans import compile_case

MODES = ["allow_fp32_to_fp16", "mixed_fp16", "force_fp16", "allow_fp32_to_bf16", "mixed_bf16"]


def error_of(fusile: Path, case: Path, flags: list[str]) -> str:
    # A case that misses the usual tolerance still reports by how much.
    command = [str(fusile), "check", str(case), "--json", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        raise SystemExit(done.stderr.strip())
    share = json.loads(done.stdout)["cases"][0]["relative_difference"]
    return "not finite" if share is None else f"{100 * share:.2g}%"


def row(fusile: Path, case: Path, target: str) -> list[str]:
    def traffic(flags: list[str]) -> int:
        inputs = ["--inputs", str(case / "test_data_set_0")]
        return int(compile_case(fusile, case, [*flags, *inputs])["dram_bytes"])

    wide = traffic(["--target", target])
    cells = [case.name]
    for mode in MODES:
        flags = ["--target", target, "--precision", mode]
        cells.append(f"{error_of(fusile, case, flags)} ({traffic(flags) / wide:.2f})")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="folders in ONNX's test layout")
    parser.add_argument("--fusile", type=Path, default=Path("build/fusile"))
    parser.add_argument("--target", default="ascend910")
    arguments = parser.parse_args()
    print("| Model |", " | ".join(f"`{mode}`" for mode in MODES), "|")
    print("| --- |" + " --: |" * len(MODES))
    for case in arguments.cases:
        print("|", " | ".join(row(arguments.fusile, case, arguments.target)), "|", flush=True)


if __name__ == "__main__":
    main()
