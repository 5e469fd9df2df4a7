"""The arrays that DLPack and the buffer protocol cannot hand over as they are."""

from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ._errors import BadArgument

# By fusile's names for them.
EXTRA_TYPES: dict[str, np.dtype[Any]] = {
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float8e4m3fn": np.dtype(ml_dtypes.float8_e4m3fn),
    "float8e4m3fnuz": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "float8e5m2": np.dtype(ml_dtypes.float8_e5m2),
    "float8e5m2fnuz": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "float8e8m0": np.dtype(ml_dtypes.float8_e8m0fnu),
    "float4e2m1": np.dtype(ml_dtypes.float4_e2m1fn),
    "int4": np.dtype(ml_dtypes.int4),
    "uint4": np.dtype(ml_dtypes.uint4),
    "int2": np.dtype(ml_dtypes.int2),
    "uint2": np.dtype(ml_dtypes.uint2),
}


def as_dict(inputs: object) -> dict[object, object]:
    if not isinstance(inputs, Mapping):
        raise BadArgument(f"the inputs must be a dict of arrays, not {type(inputs).__name__}")
    return dict(inputs)


def as_plain(name: str, value: object) -> tuple[NDArray[Any], str]:
    """A dense array of one of NumPy's own types, and the type that its bits have."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadArgument(f"input {name} is not an array: {error}") from error
    for called, dtype in EXTRA_TYPES.items():
        if array.dtype == dtype:
            return array.view(f"u{dtype.itemsize}"), called
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise BadArgument(f"input {name} has elements of type {array.dtype}, which no model takes")
    return np.array(array, array.dtype.newbyteorder("="), order="C"), array.dtype.name


def as_typed(bits: NDArray[Any], called: str) -> NDArray[Any]:
    return bits.view(EXTRA_TYPES[called])
