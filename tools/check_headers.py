"""Checks that every header under include/ compiles alone, with Clang's warnings as errors.

Each header is precompiled on top of the largest header that it includes. So it sees just what it
would see alone, and little is parsed twice. tidy.py reuses the results.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = ROOT / "include"
# A precompiled header serves only the version of Clang that made it.
CLANG_VERSION = 22
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
WARNINGS += ["-Wno-sign-conversion", "-Wno-missing-field-initializers"]
# The macros of doctest and Google Benchmark use __COUNTER__.
CLANG_FLAGS = ["-std=c++20", *WARNINGS, "-Wno-c2y-extensions"]
# About what one of the system's headers costs to parse, in bytes of ours.
SYSTEM_HEADER_WEIGHT = 20_000


@cache
def includes(file: Path) -> list[Path | str]:
    """Our files as paths and the system's as names, up to the first conditional."""
    text = file.read_text(encoding="utf-8").split("\n#if")[0]
    return [
        next(
            (path.resolve() for path in (file.parent / name, INCLUDE / name) if path.is_file()),
            name,
        )
        for name in re.findall(r'^#include [<"]([^>"]+)[>"]', text, re.MULTILINE)
    ]


@cache
def reach(file: Path) -> set[Path | str]:
    """The file, and all that it includes, directly or not."""
    found: set[Path | str] = {file}
    pending = [file]
    while pending:
        fresh = set(includes(pending.pop())) - found
        found |= fresh
        pending += [path for path in fresh if isinstance(path, Path)]
    return found


@cache
def weight(header: Path) -> int:
    return sum(
        part.stat().st_size if isinstance(part, Path) else SYSTEM_HEADER_WEIGHT
        for part in reach(header)
    )


def largest_header_in(files: list[Path]) -> Path | None:
    """Of the public headers that the files include, and that do not include them in turn."""
    headers = {
        part
        for file in files
        for part in reach(file)
        if isinstance(part, Path) and part.is_relative_to(INCLUDE / "fusile")
        if file not in reach(part)
    }
    return max(sorted(headers), key=weight, default=None)


def precompiled(build: Path, header: Path) -> Path:
    return build / "headers" / header.relative_to(INCLUDE).with_suffix(".pch")


def compiles(name: Path, command: list[str]) -> bool:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(f"{name.relative_to(ROOT)} does not compile alone:\n{done.stderr}", flush=True)
    return done.returncode == 0


def precompile(build: Path, header: Path, started: dict[Path, Future[bool]]) -> bool:
    output = precompiled(build, header)
    output.parent.mkdir(parents=True, exist_ok=True)
    source = output.with_suffix(".hpp")
    source.write_text(f'#include "{header}"\n', encoding="utf-8")
    command = [f"clang++-{CLANG_VERSION}", *CLANG_FLAGS, f"-I{INCLUDE}"]
    if base := largest_header_in([header]):
        if not started[base].result():
            return False
        command += ["-include-pch", str(precompiled(build, base))]
    return compiles(
        header, [*command, "-fpch-instantiate-templates", str(source), "-o", str(output)]
    )


def check_headers(build: Path) -> bool:
    shutil.rmtree(build / "headers", ignore_errors=True)
    started: dict[Path, Future[bool]] = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        # A header outweighs its base, which has therefore started before it.
        for header in sorted(INCLUDE.rglob("*.hpp"), key=weight):
            started[header] = pool.submit(precompile, build, header, started)
    passed = [future.result() for future in started.values()]
    for header in INCLUDE.rglob("*.h"):
        for language in (["-xc", "-std=c99"], ["-xc++", "-std=c++20"]):
            command = [f"clang-{CLANG_VERSION}", *language, *WARNINGS, "-fsyntax-only", str(header)]
            passed.append(compiles(header, command))
    return all(passed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder to keep precompiled headers in")
    sys.exit(0 if check_headers(parser.parse_args().build.resolve()) else 1)
