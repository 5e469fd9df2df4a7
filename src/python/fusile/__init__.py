"""Fuses, tiles and runs neural networks.

    session = fusile.Session("model.onnx")
    outputs = session.run({"x": x})

All that takes a model also takes the keywords of `Settings`.
"""

from . import _native
from ._errors import (
    BadArgument,
    BadFile,
    BadGraph,
    BadRule,
    DoesNotFit,
    Error,
    Fault,
    FusileWarning,
    Unsupported,
)
from ._files import get_include, onnxruntime_library, pkg_config_path
from ._job import Settings
from ._plans import (
    Port,
    Program,
    Report,
    Sweep,
    Task,
    compile,
    explain,
    report,
    survey,
    sweep,
    targets,
)
from ._session import Session
from ._toolchain import define_module

__version__: str = _native.version

__all__ = [
    "BadArgument",
    "BadFile",
    "BadGraph",
    "BadRule",
    "DoesNotFit",
    "Error",
    "Fault",
    "FusileWarning",
    "Port",
    "Program",
    "Report",
    "Session",
    "Settings",
    "Sweep",
    "Task",
    "Unsupported",
    "compile",
    "define_module",
    "explain",
    "get_include",
    "onnxruntime_library",
    "pkg_config_path",
    "report",
    "survey",
    "sweep",
    "targets",
]
