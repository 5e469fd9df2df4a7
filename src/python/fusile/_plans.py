"""Compiling, and looking at what comes of it."""

from __future__ import annotations

import html
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack

from . import _native
from ._errors import BadArgument
from ._job import Model, Path, Settings, as_json, items, make_job


@dataclass(frozen=True)
class Port:
    """An input or an output. An extent that is a text is symbolic."""

    name: str
    type: str
    shape: list[int | str]


def ports_in(described: str, role: str) -> list[Port]:
    return [Port(**port) for port in json.loads(described)[role]]


@dataclass(frozen=True)
class Task:
    """One launch of a kernel."""

    name: str
    kind: str
    pattern: str
    nodes: list[str]
    """The model's nodes whose work it does."""
    dram_bytes: int
    estimated_cycles: float
    fallback_reason: str
    kernel: str = field(repr=False)
    slice: int = field(repr=False)
    slices: int = field(repr=False)
    blocks: int = field(repr=False)
    stream: int = field(repr=False)
    waits: list[int] = field(repr=False)
    signal: int | None = field(repr=False)
    arguments: list[dict[str, Any]] = field(repr=False)
    listing: str = field(repr=False)
    """The kernel's tile program."""


class Program:
    """A plan, which `Session` runs. `str` lists it."""

    def __init__(self, native: _native.Program) -> None:
        self._native = native
        self.inputs = ports_in(native.ports(), "inputs")
        self.outputs = ports_in(native.ports(), "outputs")
        self.summary: dict[str, Any] = json.loads(native.figures()) | {"cache": native.cache()}
        """What `fusile compile --json` prints."""

    @cached_property
    def tasks(self) -> list[Task]:
        """In running order. With branches, loops or ranges, each region's in turn."""
        return [Task(**task) for task in json.loads(self._native.tasks())]

    def save(self, path: Path) -> None:
        self._native.save(path)

    def trace(self) -> str:
        """The tasks over time, for Perfetto."""
        return self._native.trace()

    def __str__(self) -> str:
        return str(json.loads(self._native.listing()))

    def __repr__(self) -> str:
        return "<fusile.Program for {target}: {nodes} nodes, {tasks} tasks>".format(**self.summary)


class Page:
    """It shows in a notebook, and needs nothing else."""

    html: str

    def save(self, path: Path) -> None:
        _native.write_text(path, self.html)

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
        )


class Report(Page):
    def __init__(self, native: _native.Report, title: str) -> None:
        self._native = native
        self.program = Program(native.program())
        self.html = native.html(title)

    def dot(self, *, before: bool = False) -> str:
        """For Graphviz: the kernels, or `before` them the model's nodes."""
        return self._native.dot(before)


class Sweep(Page):
    def __init__(self, points: str, page: str) -> None:
        self.points: list[dict[str, Any]] = json.loads(points)
        """What `fusile sweep --json` prints."""
        self.html = page


def compile(model: Model, **settings: Unpack[Settings]) -> Program:
    """Plans a model for bound shapes or for `ranges`, or opens a program's file."""
    return Program(make_job(model, settings).compile())


def report(model: Model, **settings: Unpack[Settings]) -> Report:
    """The plan as a page: its graphs, tiles, memories and timeline."""
    job = make_job(model, settings)
    return Report(job.report(), job.title())


def explain(
    model: Model,
    pattern: str | None = None,
    *,
    node: str | None = None,
    **settings: Unpack[Settings],
) -> dict[str, Any]:
    """Where a pattern applied and why it missed, or without one, why the plan is as it is."""
    return dict(json.loads(make_job(model, settings).explain(pattern, node)))


def sweep(
    model: Model, vary: Mapping[str, Iterable[object]], **settings: Unpack[Settings]
) -> Sweep:
    """Plans for each combination of the traits' values."""
    varied: list[tuple[str, Sequence[str]]] = []
    for trait, values in items("vary", vary):
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise BadArgument(f"the values of {trait} must be a list, not {values!r}")
        varied.append((trait, [as_json(value) for value in values]))
    return Sweep(*make_job(model, settings).sweep(varied))


def survey(model: Model, **settings: Unpack[Settings]) -> list[dict[str, str]]:
    """For each node, whether it `runs` on the `device`, on the `host` or `nowhere`, and why."""
    return list(json.loads(make_job(model, settings).placements()))


def targets(**settings: Unpack[Settings]) -> dict[str, dict[str, Any]]:
    """Each chip's traits, as `target` takes them. Those of `plugins` come last."""
    return {chip["name"]: chip for chip in json.loads(make_job(None, settings).targets())}
