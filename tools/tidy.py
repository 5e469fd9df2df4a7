"""Runs clang-tidy, with Clang's warnings as errors, on every source file and header.

Most of clang-tidy's time goes into the headers that all files share, so the files of a folder are
joined and checked as one. Names in their anonymous namespaces must therefore differ. Each unit
starts from the largest of its headers, which check_headers.py must have precompiled.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from check_headers import CLANG_FLAGS, CLANG_VERSION, ROOT, largest_header_in, precompiled

FETCHED = (ROOT / "subprojects", ROOT / ".venv")
STANDS_ALONE = re.compile(r"\bint main\(|_MAIN\b|foreach_target\.h")


@dataclass
class Unit:
    files: list[Path] = field(default_factory=list)
    flags: dict[tuple[str, ...], None] = field(default_factory=dict)


def preprocessor_flags(command: str) -> list[tuple[str, ...]]:
    words = shlex.split(command)
    return [
        (word, words[index + 1]) if word == "-isystem" else (word,)
        for index, word in enumerate(words)
        if word.startswith(("-I", "-isystem", "-D"))
    ]


def sources_of(compiled: Path) -> list[Path]:
    """The file itself, or those that Meson joined into it."""
    if "-unity" not in compiled.name:
        return [compiled]
    names = re.findall(r"#include\s*<(.+)>", compiled.read_text(encoding="utf-8"))
    return [Path(name).resolve() for name in names]


def find_units(build: Path) -> dict[str, Unit]:
    units: dict[str, Unit] = defaultdict(Unit)
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        for source in sources_of((build / entry["file"]).resolve()):
            if not source.is_relative_to(ROOT) or any(map(source.is_relative_to, FETCHED)):
                continue
            if source.suffix == ".c":
                continue
            alone = STANDS_ALONE.search(source.read_text(encoding="utf-8"))
            unit = units[str((source if alone else source.parent).relative_to(ROOT))]
            if source not in unit.files:
                unit.files.append(source)
            unit.flags.update(dict.fromkeys(preprocessor_flags(entry["command"])))
    units["include"] = Unit(
        sorted(ROOT.glob("include/fusile/**/*.hpp")), {(f"-I{ROOT}/include",): None}
    )
    units["include"].files.sort(key=lambda header: "detail" in header.parts)
    return units


def check(build: Path, name: str, unit: Unit) -> bool:
    source = unit.files[0]
    if len(unit.files) > 1:
        source = build / "tidy" / f"{name.replace('/', '_')}.cpp"
        source.parent.mkdir(exist_ok=True)
        source.write_text("".join(f'#include "{file}"\n' for file in unit.files), encoding="utf-8")
    flags = [word for flag in unit.flags for word in flag]
    # The checks of macros and includes see only what is parsed afresh.
    if name != "include" and (base := largest_header_in(unit.files)):
        flags += ["-include-pch", str(precompiled(build, base))]
    config = f"--config-file={ROOT / '.clang-tidy'}"
    command = [f"clang-tidy-{CLANG_VERSION}", "--quiet", config, str(source)]
    start = time.monotonic()
    done = subprocess.run(
        [*command, "--", *CLANG_FLAGS, *flags],
        cwd=build,
        capture_output=True,
        text=True,
        check=False,
    )
    print(f"clang-tidy {name}: {time.monotonic() - start:.0f} s", flush=True)
    if done.returncode != 0:
        print(done.stdout, done.stderr, sep="", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("folders", nargs="*", help="check only these, such as src/tiling")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    prefixes = tuple(folder.rstrip("/") for folder in arguments.folders) or ("",)
    units = {name: unit for name, unit in find_units(build).items() if name.startswith(prefixes)}
    if not units:
        parser.error(f"nothing is compiled from {', '.join(prefixes)}")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(lambda name: check(build, name, units[name]), units))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
