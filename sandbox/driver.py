"""The few calls to NVIDIA's driver that torch does not offer."""

import ctypes
import functools
import uuid


class DriverError(RuntimeError):
    pass


@functools.cache
def _library() -> ctypes.PyDLL:
    # PyDLL keeps the interpreter's lock, so no Python thread runs in the middle of a timing.
    return ctypes.PyDLL("libcuda.so.1")


def offers(name: str) -> bool:
    return hasattr(_library(), name)


def call(name: str, *arguments: object) -> None:
    if code := getattr(_library(), name)(*arguments):
        text = ctypes.c_char_p()
        _library().cuGetErrorString(code, ctypes.byref(text))
        raise DriverError(f"CUDA error: {(text.value or b'unknown').decode()} (in {name})")


def device_count() -> int:
    """Zero where there is no working driver."""
    count = ctypes.c_int()
    try:
        call("cuInit", 0)
        call("cuDeviceGetCount", ctypes.byref(count))
    except (OSError, DriverError):
        return 0
    return count.value


def device_uuids() -> list[str]:
    """Of the visible devices in CUDA's order, as nvidia-smi spells them."""
    found = []
    for index in range(device_count()):
        device, raw = ctypes.c_int(), ctypes.create_string_buffer(16)
        call("cuDeviceGet", ctypes.byref(device), index)
        call("cuDeviceGetUuid", raw, device)
        found.append(f"GPU-{uuid.UUID(bytes=raw.raw)}")
    return found
