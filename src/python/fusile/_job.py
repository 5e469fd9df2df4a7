"""Turns keywords into the words that the command's settings are made from."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypedDict, runtime_checkable

from . import _native
from ._errors import BadArgument

Path = str | os.PathLike[str]


@runtime_checkable
class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


Model = Path | bytes | bytearray | memoryview | ModelProto


class Settings(TypedDict, total=False):
    """The keywords of all that takes a model."""

    target: Path | Mapping[str, Any]
    """A chip's name, its JSON file, or that JSON as a dict. By default `cpu`."""
    traits: Mapping[str, Any]
    """Changes to the chip, such as `{"rates.dram_bytes": 8}`."""
    plugins: Iterable[Path]
    threads: int | None
    isa: str
    emulate: bool
    dims: Mapping[str, int]
    """Sizes for symbolic dimensions."""
    shapes: Mapping[str, Sequence[int]]
    inputs: Mapping[str, Any]
    """Arrays that give the shapes, and the values that decide a shape."""
    ranges: Mapping[str, tuple[int, int | None]]
    """The least and the most that a dimension may be."""
    carry: Mapping[str, str]
    """Outputs, each with the input that it becomes in the next run."""
    precision: str
    cache_dir: Path | None
    objective: str
    fusion: bool
    training: bool
    disabled: Iterable[str]
    cores: int
    ub_size: int | str
    l2_size: int | str
    options: Mapping[str, Any]
    """Any option of the library, by name. Each may be a keyword too."""


def as_text(value: object) -> str:
    """As `set_option` reads it."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(as_text, value))
    return str(value)


def as_json(value: object) -> str:
    """As `set_trait` reads it, which takes a bare word too."""
    return value if isinstance(value, str) else json.dumps(value, default=as_number)


def as_number(value: Any) -> object:
    if not hasattr(value, "tolist"):
        raise BadArgument(f"a trait cannot be {value!r}")
    return value.tolist()


def range_text(dim: str, limits: Any) -> str:
    if not isinstance(limits, tuple | list) or len(limits) != 2:
        raise BadArgument(f"the range of {dim} must be (least, most), not {limits!r}")
    return f"{dim}={limits[0]}..{'' if limits[1] is None else limits[1]}"


def words_of(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if value is None:
        return
    if name == "target" and isinstance(value, Mapping):
        yield name, as_json(dict(value))
    elif name == "traits":
        yield from ((f"trait.{trait}", as_json(it)) for trait, it in items(name, value))
    elif name == "plugins":
        paths = [value] if isinstance(value, str | os.PathLike) else value
        yield from (("plugin", as_text(path)) for path in paths)
    elif name == "ranges":
        yield from (("range", range_text(dim, it)) for dim, it in items(name, value))
    elif name == "carry":
        yield from (("carry", f"{output}={it}") for output, it in items(name, value))
    elif name == "options":
        for option, it in items(name, value):
            yield from words_of(option, it)
    else:
        yield name, as_text(value)


def items(name: str, value: object) -> list[tuple[Any, Any]]:
    if not isinstance(value, Mapping | None):
        raise BadArgument(f"{name} must be a dict, not {type(value).__name__}")
    return list((value or {}).items())


def make_job(model: Model | _native.Program | None, settings: Mapping[str, Any]) -> _native.Job:
    rest = dict(settings)
    dims, shapes = (items(name, rest.pop(name, None)) for name in ("dims", "shapes"))
    inputs = rest.pop("inputs", None) or {}
    words = [word for name, value in rest.items() for word in words_of(name, value)]
    try:
        job = _native.Job(words, dims, shapes, inputs)
    except TypeError:
        raise BadArgument("dims and shapes must have whole numbers, by name") from None
    if isinstance(model, _native.Program):
        job.open_program(model)
    elif isinstance(model, str | os.PathLike):
        job.open_path(model)
    elif isinstance(model, bytes | bytearray | memoryview):
        job.open_bytes(bytes(model))
    elif isinstance(model, ModelProto):
        job.open_bytes(model.SerializeToString())
    elif model is not None:
        raise BadArgument(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")
    return job
