"""Memory that the judge shares with one runner, and that holds nothing else.

It does not come from torch's allocator, whose IPC handles expose the whole segment around a tensor.
"""

import fcntl
import mmap
import os
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Self

import torch

from sandbox.link import device_memory
from sandbox.link.values import Spec, dtype_name

ALIGNMENT = 512
"""As torch's CUDA allocator aligns a tensor."""
_GRANULE = 2 << 20
"""The driver maps memory in whole pages of this size."""


class Slot(Spec):
    """Where one tensor lies."""

    stride: tuple[int, ...]
    offset: int
    nbytes: int


def lay_out(tensors: Sequence[torch.Tensor], start: int = 0, *, strided: bool) -> tuple[Slot, ...]:
    """`strided` keeps each tensor's own layout, so that a transposed input stays transposed."""
    slots = []
    for tensor in tensors:
        shape, stride = tuple(tensor.shape), tensor.stride()
        if not strided or 0 in stride:
            stride = torch.empty(shape, device="meta").stride()
        last = sum((size - 1) * step for size, step in zip(shape, stride, strict=True))
        nbytes = (last + 1) * tensor.element_size() if tensor.numel() else 0
        dtype = dtype_name(tensor.dtype)
        slots.append(Slot(shape=shape, dtype=dtype, stride=stride, offset=start, nbytes=nbytes))
        start += -(-nbytes // ALIGNMENT) * ALIGNMENT
    return tuple(slots)


def extent(slots: Sequence[Slot]) -> int:
    return max((slot.offset + slot.nbytes for slot in slots), default=0)


class Mailbox:
    def __init__(self, fd: int, nbytes: int, device: torch.device) -> None:
        self.fd, self.nbytes, self._device = fd, nbytes, device
        self._map = mmap.mmap(fd, nbytes) if device.type == "cpu" else None
        self._pointer = 0 if self._map else device_memory.attach(fd, nbytes)

    @classmethod
    def create(cls, nbytes: int, device: torch.device) -> Self:
        nbytes = (nbytes // _GRANULE + 1) * _GRANULE
        if device.type == "cpu":
            fd = os.memfd_create("mailbox", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
            os.ftruncate(fd, nbytes)
            # A runner that shrank the file would crash the judge on its next read.
            fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
            return cls(fd, nbytes, device)
        box = cls(device_memory.allocate(nbytes), nbytes, device)
        box._bytes(0, nbytes).zero_()  # it may have held an expected output a moment ago
        torch.cuda.synchronize()
        return box

    def view(self, slot: Slot) -> torch.Tensor:
        """A tensor with a storage of its own, like one that a caller would pass."""
        if slot.offset + slot.nbytes > self.nbytes:
            raise ValueError("a tensor lies outside its mailbox")
        tensor = torch.empty(0, dtype=getattr(torch, slot.dtype), device=self._device)
        if not slot.nbytes:
            return tensor.new_empty(slot.shape)
        storage = self._bytes(slot.offset, slot.nbytes).untyped_storage()
        return tensor.set_(storage, 0, slot.shape, slot.stride)

    def _bytes(self, offset: int, count: int) -> torch.Tensor:
        if self._map:
            return torch.frombuffer(self._map, dtype=torch.uint8, count=count, offset=offset)
        where = (self._pointer + offset, False)
        array = {"shape": (count,), "typestr": "|u1", "data": where, "version": 2}
        return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=array), device="cuda")

    def close(self) -> None:
        """On the CPU, the mapping goes with its last view."""
        if self._pointer:
            device_memory.detach(self._pointer, self.nbytes)
        os.close(self.fd)
