#!/usr/bin/env python3
"""Measures the CPU time and peak memory that it takes to compile a file of patterns.

Usage: build_cost.py COMPILER [FLAG...], for example `build_cost.py g++ -O2`.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent

PRELUDE = '#include "rules.hpp"\nusing namespace fusile;\nusing namespace fusile::bench;\n'
ONE = "struct One : PatternSet<MulAdd> {};\n"
FILES = {
    "the graph's headers alone": '#include "fusile/graph/builder.hpp"\n',
    "1 rule, as a list": PRELUDE + ONE + "PatternList<Graph> list() { return One{}; }\n",
    "1 rule, and the driver": '#include "fusile/pattern/rewrite.hpp"\n'
    + PRELUDE
    + ONE
    + "void run(Graph& graph) { rewrite(graph, One{}); }\n",
    "256 rules, as a list": PRELUDE + "PatternList<Graph> list() { return Rules<256>{}; }\n",
}


def main() -> int:
    flags = ["-std=c++20", f"-I{HERE}", f"-I{HERE.parents[1] / 'include'}", "-c"]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "patterns.cpp")
        for name, text in FILES.items():
            source.write_text(text)
            compiler = subprocess.Popen([*sys.argv[1:], *flags, str(source)], cwd=folder)
            _, status, usage = os.wait4(compiler.pid, 0)
            if status != 0:
                return 1
            seconds = usage.ru_utime + usage.ru_stime
            print(f"{name:28}{seconds:6.1f} s{usage.ru_maxrss / 1024:7.0f} MiB", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
