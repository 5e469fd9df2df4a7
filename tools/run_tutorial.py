"""Follows docs/tutorial.md in an empty folder, and checks that each command prints what it shows.

In what the page shows, `...` stands for anything. Only a command that shows an error may fail.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from check_snippets import BLOCK, TUTORIAL, read, tutorial_file


def is_shown(shown: str, printed: str) -> bool:
    pattern = ".*".join(map(re.escape, re.split(r"\s*\.\.\.\s*", shown.rstrip())))
    return re.fullmatch(pattern, printed.rstrip(), re.DOTALL) is not None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path, help="Python's, with fusile and onnxruntime")
    commands = parser.parse_args().environment.resolve() / "bin"
    environment = {**os.environ, "PATH": f"{commands}:{os.environ['PATH']}"}
    environment.pop("PKG_CONFIG_PATH", None)

    # One shell runs it all, as the reader's does. After each command it prints \0STATUS\0.
    script: list[str] = []
    steps: list[tuple[str, str]] = []
    for block in BLOCK.finditer(read(TUTORIAL)):
        if path := tutorial_file(block):
            script.append(f"cp {shlex.quote(str(path))} .")
        elif block["language"] == "console":
            for step in re.split(r"^\$ ", block["text"], flags=re.MULTILINE)[1:]:
                command, _, shown = step.partition("\n")
                script += [command, r"printf '\0%d\0' $?"]
                steps.append((command, shown))
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.run(
            ["bash", "-c", "\n".join(script)],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            check=False,
        ).stdout.split("\0")

    faults = 0
    for (command, shown), printed, status in zip(steps, output[:-1:2], output[1::2], strict=True):
        if not is_shown(shown, printed) or (status != "0") != ("error" in shown):
            faults += 1
            print(f"$ {command}\nshould print\n{shown}but exits with {status} after\n{printed}")
    print(f"{len(steps) - faults} of {len(steps)} commands do what the tutorial shows")
    return 1 if faults or not steps else 0


if __name__ == "__main__":
    sys.exit(main())
