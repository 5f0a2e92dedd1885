"""System calls that Python does not wrap. Each raises OSError, naming the call."""

import ctypes
import os
import struct
from contextlib import suppress
from functools import cache

Argument = int | bytes | str | None

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
_PR_CAPBSET_DROP = 24
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.syscall.restype = ctypes.c_long
    return libc


def call(function: str, *args: Argument, name: str = "") -> int:
    result: int = getattr(_libc(), function)(*map(_for_c, args))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name or function}: {os.strerror(code)}")
    return result


def _for_c(arg: Argument) -> ctypes.c_long | bytes | None:
    if isinstance(arg, int):
        return ctypes.c_long(arg)
    return os.fsencode(arg) if isinstance(arg, str) else arg


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def drop_privileges() -> None:
    """Gives up every capability for good, so that root is left an owner of files and no more."""
    prctl(_PR_SET_NO_NEW_PRIVS, 1)
    with suppress(OSError):  # past the last capability, or with none to drop
        for capability in range(64):
            prctl(_PR_CAPBSET_DROP, capability)
    call("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))


def close_all_but(*kept: int) -> None:
    for fd in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
        if fd not in kept:
            with suppress(OSError):  # the listing's own
                os.close(fd)
