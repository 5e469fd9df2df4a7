"""Checks the manual: each C or C++ block is an excerpt of an example that runs, and links resolve.

An excerpt is runs of whole lines from one file, in the file's order and spaced in any way. A blank
line, an #include or a line `// ...` ends a run.
"""

import argparse
import difflib
import json
import re
import sys
import textwrap
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path

from check_headers import ROOT
from tidy import sources_of

EXAMPLES = ROOT / "examples"
TUTORIAL = ROOT / "docs" / "tutorial.md"
BLOCK = re.compile(r"^ *```(?P<language>\S*)\n(?P<text>.*?)^ *```$", re.MULTILINE | re.DOTALL)
OTHER_LANGUAGES = {"cmake", "console", "json", "meson", "python", "sh", "text"}
GAP = re.compile(r"(^(?: *(?:// \.\.\.)?\n)+|^#include .*\n)", re.MULTILINE)


def pages() -> list[Path]:
    return sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *EXAMPLES.rglob("*.md")])


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def tutorial_file(block: re.Match[str]) -> Path | None:
    """The tutorial shows whole files, each with its name on its first line."""
    name = re.match(r"(?://|#) (\w+\.(?:[ch]pp|py))\n", block["text"])
    return EXAMPLES / "tutorial" / name[1] if name else None


def examples_that_run(build: Path) -> dict[Path, str]:
    """The files of examples/ that go into a test, or that run_tutorial.py builds."""
    tests = json.loads(read(build / "meson-info" / "intro-tests.json"))
    tested = {target for test in tests for target in test["depends"]}
    waiting = [
        source
        for target in json.loads(read(build / "meson-info" / "intro-targets.json"))
        if target["id"] in tested
        for part in target["target_sources"]
        for compiled in part.get("sources", []) + part.get("generated_sources", [])
        for source in sources_of(Path(compiled))
    ]
    waiting += filter(None, map(tutorial_file, BLOCK.finditer(read(TUTORIAL))))
    found: dict[Path, str] = {}
    while waiting:
        if (path := waiting.pop().resolve()) not in found and path.is_file():
            found[path] = read(path)
            for name in re.findall(r'^#include "(.+)"', found[path], re.MULTILINE):
                waiting += [path.parent / name, EXAMPLES / name]
    return {path: text for path, text in found.items() if path.is_relative_to(EXAMPLES)}


def squeezed(text: str) -> str:
    return "".join(text.split())


def is_run(part: str) -> bool:
    return squeezed(part).replace("//...", "") != ""


def is_excerpt(snippet: str, source: str) -> bool:
    lines = [squeezed(line) for line in source.splitlines()]
    whole, starts = "".join(lines), {0, *accumulate(map(len, lines))}
    position = 0
    for run in map(squeezed, filter(is_run, GAP.split(snippet))):
        places = [at for at in starts if at >= position and whole.startswith(run, at)]
        ends = starts.intersection(at + len(run) for at in places)
        if not ends:
            return False
        position = min(ends)
    return position > 0


def nearest_run(run: str, source: str) -> str:
    if is_excerpt(run, source):
        return run
    lines, length = source.splitlines(keepends=True), run.count("\n")
    windows = {
        squeezed(window): window
        for size in range(max(length - 2, 1), length + 3)
        for window in ("".join(lines[at : at + size]) for at in range(len(lines)))
    }
    nearest = difflib.get_close_matches(squeezed(run), windows, n=1)
    return textwrap.dedent(windows[nearest[0]]).strip("\n") + "\n" if nearest else run


def nearest_excerpt(snippet: str, examples: dict[Path, str]) -> tuple[Path, str]:
    """What a stale snippet was taken from, as it is now."""
    words = snippet.split()
    pairs = set(pairwise(words))
    path = max(examples, key=lambda at: sum(" ".join(pair) in examples[at] for pair in pairs))
    parts = GAP.split(snippet)
    return path, "".join(nearest_run(it, examples[path]) if is_run(it) else it for it in parts)


def snippet_faults(page: Path, examples: dict[Path, str], fix: bool) -> Iterator[str]:
    text = read(page)
    for block in reversed(list(BLOCK.finditer(text))):
        snippet, line = block["text"], text.count("\n", 0, block.start()) + 1
        if block["language"] in OTHER_LANGUAGES and tutorial_file(block) not in examples:
            continue
        if block["language"] not in ("c", "cpp", "python"):
            yield f"{line}: mark the block as c, cpp, {', '.join(sorted(OTHER_LANGUAGES))}"
            continue
        if (path := tutorial_file(block)) in examples:
            wanted = examples[path]
            if snippet == wanted:
                continue
        elif any(is_excerpt(snippet, source) for source in examples.values()):
            continue
        else:
            path, wanted = nearest_excerpt(snippet, examples)
        if fix and is_excerpt(wanted, examples[path]):
            text = text[: block.start("text")] + wanted + text[block.end("text") :]
            page.write_text(text, encoding="utf-8")
            continue
        changes = difflib.ndiff(snippet.splitlines(), wanted.splitlines())
        yield "\n  ".join(
            [
                f"{line}: no example that runs has this; nearest is {path.relative_to(ROOT)}",
                *(change for change in changes if change[0] in "+-"),
            ]
        )


def links(page: Path) -> Iterator[tuple[Path, str]]:
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", read(page)))
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def link_faults(page: Path) -> Iterator[str]:
    for target, anchor in links(page):
        if not target.exists():
            yield f" it links to {target}, which does not exist"
        elif anchor and anchor not in anchors(target):
            yield f" it links to #{anchor}, which {target.name} lacks"
    if page.parent == ROOT / "docs" and page not in dict(links(ROOT / "README.md")):
        yield " the README does not link to it"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("--fix", action="store_true", help="rewrite stale blocks from the examples")
    arguments = parser.parse_args()
    examples = examples_that_run(arguments.build)
    faults = [
        f"{page.relative_to(ROOT)}:{fault}"
        for page in pages()
        for fault in (*snippet_faults(page, examples, arguments.fix), *link_faults(page))
    ]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
