"""Memory that the judge shares with one runner, and that holds nothing else.

It does not come from torch's allocator, whose IPC handles expose the whole segment around a tensor.
"""

import ctypes
import fcntl
import mmap
import os
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Self

import torch

from sandbox import driver
from sandbox.link.values import Spec, dtype_name
from sandbox.record import Record

ALIGNMENT = 512
"""As torch's CUDA allocator aligns a tensor."""
_GRANULE = 2 << 20
"""The driver packs smaller allocations together, and would share their neighbours."""


class Address(Record):
    """On the CPU, a file descriptor goes with it."""

    nbytes: int
    ipc_handle: str | None = None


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
    def __init__(self, address: Address, fd: int | None, pointer: int = 0) -> None:
        self.address = address
        self.fds = () if fd is None else (fd,)
        self._pointer = pointer
        self._map = None if fd is None else mmap.mmap(fd, address.nbytes)

    @classmethod
    def create(cls, nbytes: int, device: torch.device) -> Self:
        nbytes = (nbytes // _GRANULE + 1) * _GRANULE
        if device.type == "cpu":
            fd = os.memfd_create("mailbox", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
            os.ftruncate(fd, nbytes)
            # A runner that shrank the file would crash the judge on its next read.
            fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
            return cls(Address(nbytes=nbytes), fd)
        torch.cuda.synchronize()  # binds this thread to the context
        if torch.cuda.mem_get_info()[0] < 2 * nbytes:
            torch.cuda.empty_cache()
        pointer, handle = ctypes.c_uint64(), driver.IpcHandle()
        driver.call("cuMemAlloc_v2", ctypes.byref(pointer), ctypes.c_size_t(nbytes))
        # It may be memory that held an expected output a moment ago.
        driver.call("cuMemsetD8_v2", pointer, 0, ctypes.c_size_t(nbytes))
        driver.call("cuIpcGetMemHandle", ctypes.byref(handle), pointer)
        torch.cuda.synchronize()
        return cls(Address(nbytes=nbytes, ipc_handle=bytes(handle).hex()), None, pointer.value)

    @classmethod
    def open(cls, address: Address, fds: Sequence[int]) -> Self:
        """For the runner, which keeps it until it ends."""
        if address.ipc_handle is None:
            return cls(address, fds[0])
        torch.cuda.synchronize()
        pointer = ctypes.c_uint64()
        handle = driver.IpcHandle.from_buffer_copy(bytes.fromhex(address.ipc_handle))
        driver.call("cuIpcOpenMemHandle_v2", ctypes.byref(pointer), handle, 1)
        return cls(address, None, pointer.value)

    def view(self, slot: Slot) -> torch.Tensor:
        """A tensor with a storage of its own, like one that a caller would pass."""
        if slot.offset + slot.nbytes > self.address.nbytes:
            raise ValueError("a tensor lies outside its mailbox")
        dtype = getattr(torch, slot.dtype)
        if not slot.nbytes:
            return torch.empty(slot.shape, dtype=dtype, device="cpu" if self._map else "cuda")
        if self._map:
            data = torch.frombuffer(
                self._map, dtype=torch.uint8, count=slot.nbytes, offset=slot.offset
            )
        else:
            where = (self._pointer + slot.offset, False)
            array = {"shape": (slot.nbytes,), "typestr": "|u1", "data": where, "version": 2}
            data = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=array), device="cuda")
        return data.new_empty(0, dtype=dtype).set_(
            data.untyped_storage(), 0, slot.shape, slot.stride
        )

    def free(self) -> None:
        """For the judge, once the runner has ended. A mapping goes with its last view."""
        if self._pointer:
            torch.cuda.synchronize()
            driver.call("cuMemFree_v2", ctypes.c_uint64(self._pointer))
        for fd in self.fds:
            os.close(fd)
