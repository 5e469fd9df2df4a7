"""What the package carries beside its code."""

from pathlib import Path

PACKAGE = Path(__file__).parent


def onnxruntime_library() -> str:
    """The provider, for `onnxruntime.register_execution_provider_library`."""
    return str(PACKAGE / "libfusile_provider.so")


def get_include() -> str:
    """The folder of the C++ and C headers."""
    return str(PACKAGE / "include")


def pkg_config_path() -> str:
    """The folder of `fusile.pc`, with which C++ builds on this package's library."""
    return str(PACKAGE)
