"""Notices when weights that have been compiled in are no longer the model's."""

from collections.abc import Sequence

import torch
import xxhash


def can_watch(value: torch.Tensor) -> bool:
    """Whether it is a module's parameter or buffer, and lies in one run of memory."""
    is_state = isinstance(value, torch.nn.Parameter) or hasattr(value, "_dynamo_static_input_type")
    is_dense = value.is_contiguous() or value.is_contiguous(memory_format=torch.channels_last)
    return is_state and is_dense


class Watch:
    """It hashes the elements, since PyTorch counts no write through `.data` or through NumPy."""

    def __init__(self, tensors: Sequence[torch.Tensor], *, trusting: bool) -> None:
        self._places = [tensor.data_ptr() for tensor in tensors]
        self._bytes = [
            tensor.detach().as_strided((tensor.numel(),), (1,)).view(torch.uint8).numpy()
            for tensor in ([] if trusting else tensors)
        ]
        self._digests = self._digests_now()

    def _digests_now(self) -> list[bytes]:
        return [xxhash.xxh3_128_digest(elements) for elements in self._bytes]

    def finds_unchanged(self, tensors: Sequence[torch.Tensor]) -> bool:
        places = [tensor.data_ptr() for tensor in tensors]
        return places == self._places and self._digests_now() == self._digests
