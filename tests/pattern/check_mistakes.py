#!/usr/bin/env python3
"""Compiles each case in a file, by default mistakes.txt, and checks the first error line.

Usage: check_mistakes.py COMPILER [CASES]

The file starts with a prelude, which is precompiled once. Each case starts with `=== `, and then
what that line must say.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECK_ONLY = ["-fsyntax-only", "-Wfatal-errors"]


def first_error(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    errors = [line for line in result.stderr.splitlines() if "error: " in line]
    if result.returncode == 0:
        return "no error"
    return errors[0] if errors else result.stderr


def main() -> int:
    compiler = [sys.argv[1], "-std=c++20", f"-I{HERE}", f"-I{HERE.parents[1] / 'include'}"]
    version = subprocess.run([sys.argv[1], "--version"], capture_output=True, check=True)
    is_clang = b"clang" in version.stdout
    listing = Path(sys.argv[2]) if len(sys.argv) > 2 else HERE / "mistakes.txt"
    prelude, *cases = listing.read_text().split("\n=== ")
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        header = Path(folder, "prelude.hpp")
        header.write_text(prelude)
        precompiled = f"{header}.pch" if is_clang else f"{header}.gch"
        extra = ["-fpch-instantiate-templates"] if is_clang else []
        subprocess.run([*compiler, *extra, str(header), "-o", precompiled], check=True)
        source = Path(folder, "case.cpp")
        for case in cases:
            wanted, code = case.split("\n", 1)
            source.write_text(code)
            line = first_error([*compiler, *CHECK_ONLY, "-include", str(header), str(source)])
            if line != wanted and wanted not in line.partition("fusile: ")[2]:
                failures += 1
                print(f"{code.strip()}\n  wanted: {wanted}\n  got:    {line}\n")
    print(f"{len(cases) - failures} of {len(cases)} cases give the error that they should")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
