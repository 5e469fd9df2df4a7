"""Checks that a folder of include/fusile or src includes only itself and the folders before it.

The matcher's folders may otherwise include only the standard library, Boost and range-v3.
"""

import re
import sys
from pathlib import Path

LAYERS = [
    "support",
    "graph",
    "pattern",
    "ops",
    "program",
    "backend",
    "runtime",
    "hardware",
    "rules",
    "legalize",
    "tiling",
    "fusion",
    "memory",
    "emit",
    "onnx",
    "compile",
    "testing",
]
# These cost seconds in each file that sees them.
PRIVATE_LIBRARIES = ("CLI/", "nlohmann/", "protozero/", "hwy/", "fmt/")
MATCHER = LAYERS[: LAYERS.index("pattern") + 1]
MATCHER_NEEDS = re.compile(r"[a-z_]+|(fusile|boost|range/v3)/.+")
INCLUDE = re.compile(r'^ *# *include *[<"]([^>"]+)[>"]', re.MULTILINE)


def problems(headers: Path) -> list[str]:
    found = []
    for header in sorted(headers.glob("*/**/*.hpp")):
        name = header.relative_to(headers)
        if name.parts[0] not in LAYERS:
            found.append(f"{name}: its folder is not listed in {Path(__file__).name}")
            continue
        allowed = LAYERS[: LAYERS.index(name.parts[0]) + 1]
        for included in INCLUDE.findall(header.read_text(encoding="utf-8")):
            upwards = included.startswith("fusile/") and included.split("/")[1] not in allowed
            foreign = name.parts[0] in MATCHER and not MATCHER_NEEDS.fullmatch(included)
            if upwards or foreign or ".." in included or included.startswith(PRIVATE_LIBRARIES):
                found.append(f"{name}: it may not include {included}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(__file__).parent.parent / "include" / "fusile")) or None)
