"""GPU memory that is passed between processes as a file descriptor."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import torch

from sandbox import driver

_PINNED = _POSIX_FD = _ON_DEVICE = 1
_READ_WRITE = 3
_NO_FLAGS = c_uint64(0)


class _Properties(ctypes.Structure):
    _fields_ = [
        *((name, c_int) for name in ("kind", "handle_kind", "location", "device")),
        ("windows_only", c_void_p),
        ("flags", c_uint64),
    ]


def allocate(nbytes: int) -> int:
    """The memory lives as long as a descriptor or a mapping of it does."""
    if torch.cuda.mem_get_info()[0] < 2 * nbytes:
        torch.cuda.empty_cache()
    handle, fd = c_uint64(), c_int()
    properties = _Properties(_PINNED, _POSIX_FD, _ON_DEVICE, 0)
    driver.call("cuMemCreate", byref(handle), c_size_t(nbytes), byref(properties), _NO_FLAGS)
    driver.call("cuMemExportToShareableHandle", byref(fd), handle, _POSIX_FD, _NO_FLAGS)
    driver.call("cuMemRelease", handle)
    return fd.value


def attach(fd: int, nbytes: int) -> int:
    torch.cuda.synchronize()  # binds this thread to the context
    handle, pointer, size = c_uint64(), c_uint64(), c_size_t(nbytes)
    driver.call("cuMemImportFromShareableHandle", byref(handle), c_void_p(fd), _POSIX_FD)
    driver.call("cuMemAddressReserve", byref(pointer), size, c_size_t(0), c_uint64(0), _NO_FLAGS)
    driver.call("cuMemMap", pointer, size, c_size_t(0), handle, _NO_FLAGS)
    driver.call("cuMemRelease", handle)
    access = (c_int * 3)(_ON_DEVICE, 0, _READ_WRITE)
    driver.call("cuMemSetAccess", pointer, size, access, c_size_t(1))
    return pointer.value


def detach(pointer: int, nbytes: int) -> None:
    torch.cuda.synchronize()
    driver.call("cuMemUnmap", c_uint64(pointer), c_size_t(nbytes))
    driver.call("cuMemAddressFree", c_uint64(pointer), c_size_t(nbytes))
