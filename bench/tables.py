"""The Markdown tables of compare.py."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence

from measuring import ABLATIONS, FUSILE, OPENVINO, ORT, Row


def number(value: float, unit: str = "") -> str:
    digits = 0 if value >= 100 else 1 if value >= 10 else 2
    return "n/a" if math.isnan(value) else f"{value:.{digits}f}{unit}"


def on_threads(threads: int) -> str:
    return f"on {threads} thread{'s' * (threads > 1)}"


def markdown(title: str, rows: Sequence[dict[str, str]]) -> str:
    heads = list(rows[0])
    lines = [
        f"### {title}",
        "",
        f"| {' | '.join(heads)} |",
        f"| --- |{' --: |' * (len(heads) - 1)}",
    ]
    lines += [f"| {' | '.join(row.get(head, '') for head in heads)} |" for row in rows]
    return "\n".join(lines)


def mean(ratios: Iterable[float]) -> str:
    known = [ratio for ratio in ratios if not math.isnan(ratio)]
    return number(statistics.geometric_mean(known) if known else math.nan, "x")


def summary_table(rows: Sequence[Row], thread_counts: Sequence[int]) -> str:
    def least(threads: int, figure: str) -> str:
        known = [(row.lead_over_best(threads, figure), row.case.name) for row in rows]
        lead, name = min(
            (pair for pair in known if not math.isnan(pair[0])), default=(math.nan, "")
        )
        return f"{number(lead, 'x')} ({name})"

    measures: dict[str, Callable[[int], str]] = {
        "Time, geometric mean of float inference": lambda threads: mean(
            row.lead_over_best(threads) for row in rows if row.is_float_inference
        ),
        "Time, the worst of all models": lambda threads: least(threads, "median_ms"),
        "Time to be ready, geometric mean": lambda threads: mean(
            row.lead_over_best(threads, "ready_ms") for row in rows
        ),
        "Peak memory, the worst of all models": lambda threads: least(threads, "peak_mib"),
    }
    table = [
        {"Measure": name, **{on_threads(n).capitalize(): cell(n) for n in thread_counts}}
        for name, cell in measures.items()
    ]
    return markdown("The better peer's figures over fusile's", table)


def times_table(rows: Sequence[Row], threads: int, machine: Sequence[float]) -> str:
    table = []
    ratios: dict[str, list[float]] = {}
    for row in rows:
        figures = row.by_threads[threads]
        ours = figures[FUSILE].median_ms
        cells = {"Model": row.case.name}
        for name, theirs in figures.items():
            cells[f"{name}, ms"] = number(theirs.median_ms) + ("" if theirs.right else " (wrong)")
            if name in (ORT, OPENVINO):
                cells[f"{name} / fusile"] = number(theirs.median_ms / ours, "x")
                if row.is_float_inference:
                    ratios.setdefault(f"{name} / fusile", []).append(theirs.median_ms / ours)
        if OPENVINO in figures:
            cells["Faster peer / fusile"] = number(row.lead_over_best(threads), "x")
            if row.is_float_inference:
                ratios.setdefault("Faster peer / fusile", []).append(row.lead_over_best(threads))
        peak, bandwidth = (rate * 1e6 * threads for rate in machine)
        bound = max(row.operations / peak, row.weight_bytes / bandwidth)
        cells["Of roofline"] = f"{bound / ours:.0%}"
        table.append(cells)
    means = {head: mean(values) for head, values in ratios.items()}
    table.append({"Model": "Geometric mean, float inference", **means})
    return markdown(f"One inference {on_threads(threads)}", table)


def start_table(rows: Sequence[Row], threads: int) -> str:
    table = []
    ratios = []
    for row in rows:
        figures = {n: f for n, f in row.by_threads[threads].items() if n not in ABLATIONS}
        ratios.append(row.lead(threads, "ready_ms"))
        table.append(
            {
                "Model": row.case.name,
                **{f"{name}, ms": number(each.ready_ms) for name, each in figures.items()},
                f"{ORT} / fusile": number(ratios[-1], "x"),
                **{f"{name}, MiB": number(each.peak_mib) for name, each in figures.items()},
                "Host kernels": str(row.host_kernels),
            }
        )
    table.append({"Model": "Geometric mean", f"{ORT} / fusile": mean(ratios)})
    return markdown(f"Time to be ready, and peak memory, {on_threads(threads)}", table)
