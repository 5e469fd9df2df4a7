"""Notices when weights that have been compiled in are no longer the model's."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

SAMPLES = 32
INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def can_watch(value: object) -> bool:
    """Whether it is a module's parameter or buffer, and one whose changes PyTorch counts."""
    if not isinstance(value, torch.Tensor) or value.is_inference():
        return False
    is_state = isinstance(value, torch.nn.Parameter) or hasattr(value, "_dynamo_static_input_type")
    is_dense = value.is_contiguous() or value.is_contiguous(memory_format=torch.channels_last)
    return is_state and is_dense and value.element_size() in INTEGERS


def samples_of(tensor: torch.Tensor) -> Any:
    """A view of elements from all over it."""
    step = tensor.numel() // SAMPLES | 1
    spread = tensor.detach().as_strided((-(-tensor.numel() // step),), (step,))
    return spread.view(INTEGERS[tensor.element_size()]).numpy()


class Watch:
    """A write through `.data` is not counted, so it also compares samples of each tensor."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self._tensors = [weakref.ref(tensor) for tensor in tensors]
        self._marks = self._marks_of(tensors)
        self._views = [np.zeros(0, np.int8), *map(samples_of, tensors)]
        self._samples = np.concatenate(self._views)

    @staticmethod
    def _marks_of(tensors: Sequence[torch.Tensor]) -> list[tuple[int, int]]:
        return [(tensor.data_ptr(), tensor._version) for tensor in tensors]

    def is_alive(self) -> bool:
        return all(tensor() is not None for tensor in self._tensors)

    def finds_unchanged(self, tensors: Sequence[torch.Tensor]) -> bool:
        return self._marks_of(tensors) == self._marks and np.array_equal(
            np.concatenate(self._views), self._samples
        )
