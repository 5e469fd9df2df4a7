"""Running models."""

from typing import Unpack

from . import _native
from ._job import Model, Settings, make_job
from ._plans import Port, Program, ports_in


class Session(_native.Session):
    """Runs a model, a `Program` or a program's file, at any shapes within its `ranges`.

    `run` reads dense arrays in place, from NumPy or through DLPack, and releases the GIL. Threads
    that share a session take turns.
    """

    def __init__(self, model: Model | Program, **settings: Unpack[Settings]) -> None:
        super().__init__(make_job(model._native if isinstance(model, Program) else model, settings))

    @property
    def inputs(self) -> list[Port]:
        """Empty, as the outputs are, if the model states too little to tell before it runs."""
        return ports_in(self._ports(), "inputs")

    @property
    def outputs(self) -> list[Port]:
        return ports_in(self._ports(), "outputs")

    @property
    def cache(self) -> str:
        """How the latest compilation fared in `cache_dir`: "off", "miss" or "hit"."""
        return self._cache()
