"""Known bytes around a tensor. A write just out of bounds seldom crashes, but shows here."""

import torch

_BAND_BYTES, _MARK = 4096, 0xA5


class Guards:
    def __init__(self) -> None:
        self._guarded: list[tuple[torch.Tensor, str]] = []

    def around(self, tensor: torch.Tensor) -> torch.Tensor:
        """An equal tensor, with a band on each side."""
        storage = tensor.untyped_storage()
        if not storage.nbytes():
            return tensor
        whole = tensor.new_full((storage.nbytes() + 2 * _BAND_BYTES,), _MARK, dtype=torch.uint8)
        inner = whole.untyped_storage()[_BAND_BYTES : _BAND_BYTES + storage.nbytes()]
        inner.copy_(storage)
        self._guarded.append((whole, f"a tensor of shape {list(tensor.shape)}"))
        return tensor.new_empty(0).set_(inner, 0, tensor.shape, tensor.stride())

    def breach(self) -> str | None:
        """Where one was written to, since the last time that this was asked."""
        guarded, self._guarded = self._guarded, []
        for whole, name in guarded:
            if (whole[-_BAND_BYTES:] != _MARK).any():
                return f"past the end of {name}"
            if (whole[:_BAND_BYTES] != _MARK).any():
                return f"before the start of {name}"
        return None
