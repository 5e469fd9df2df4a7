"""A module of your own, for a library that `FUSILE_EXPORT` has made."""

import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any

from . import _plans, _session
from ._errors import BadArgument, Error


def define_module(name: str, library: str | Path) -> None:
    """Gives the module `name` what `fusile` has, with the library's chip, patterns and backend.

    A relative `library` lies beside the module's file.
    """
    module = sys.modules[name]
    path = Path(module.__file__ or "").resolve().parent / library
    chips = _plans.targets(plugins=[path])
    if chips == _plans.targets():
        raise BadArgument(f"{path} brings no chip")
    target = list(chips)[-1]

    def own(settings: dict[str, Any]) -> dict[str, Any]:
        return {"target": target, **settings, "plugins": [path, *settings.get("plugins", ())]}

    def call(function: Callable[..., Any], *arguments: Any, **settings: Any) -> Any:
        return function(*arguments, **own(settings))

    class Session(_session.Session):
        __doc__, __module__, __qualname__ = _session.Session.__doc__, name, "Session"

        def __init__(self, model: Any, **settings: Any) -> None:
            super().__init__(model, **own(settings))

    def torch_backend(graph: Any, examples: Any, options: Any = None, mode: Any = None) -> Any:
        """For `torch.compile(model, backend=...)`."""
        from ._torch import backend

        return backend(graph, examples, own(options or {}), mode)

    vars(module).update(
        Error=Error,
        Session=Session,
        torch_backend=torch_backend,
        onnxruntime_library=lambda: str(path),
    )
    for each in ("compile", "explain", "report", "survey", "sweep", "targets"):
        function = getattr(_plans, each)
        setattr(module, each, update_wrapper(partial(call, function), function))
