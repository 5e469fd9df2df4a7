"""What `fusile::Error` and the library's warnings become."""

import sys
import warnings
from types import FrameType


class Error(Exception):
    """The base of all that fusile raises. `node` names the node at fault, if one is."""

    node: str | None = None


class BadArgument(Error, ValueError):
    """A call, an option or an input is wrong."""


class BadFile(Error, OSError):
    """A file is missing, damaged or not what it should be."""


class BadGraph(Error, ValueError):
    """A graph breaks the rules of its operators."""


class BadRule(Error, RuntimeError):
    """A rule set loops, or a rule builds something invalid."""


class Unsupported(Error, NotImplementedError):
    """A valid graph needs something that fusile or the target lacks."""


class DoesNotFit(Error, RuntimeError):
    """No plan fits the target's memories."""


class Fault(Error, RuntimeError):
    """A program broke the rules of the machine that ran it."""


class FusileWarning(UserWarning):
    """Trouble that does not stop the work."""


# In the order of `fusile::ErrorKind`.
KINDS = (BadArgument, BadFile, BadGraph, BadRule, Unsupported, DoesNotFit, Fault)


def of_kind(kind: int, message: str, node: str) -> Error:
    error = KINDS[kind](message)
    error.node = node or None
    return error


def warn(message: str) -> None:
    """Blames the first caller outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FusileWarning, stacklevel=level)
