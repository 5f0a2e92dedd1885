"""What this device is, and what it can do at best."""

import contextlib
import os
import platform
import re
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import torch

from sandbox.brief import Environment
from sandbox.check.arithmetic import HALF_TYPES
from sandbox.judge.device import Device
from sandbox.settings import Precision

_VECTOR_EXTENSIONS = ("avx", "avx2", "fma", "avx512f", "avx512_bf16", "amx_tile", "asimd", "sve")


def describe_environment(device: Device) -> Environment:
    versions = {"python": platform.python_version(), "torch": str(torch.__version__)}
    for package in ("fuseloop", "triton") if device.on_gpu else ("fuseloop",):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    if device.on_gpu:
        card = torch.cuda.get_device_properties(0)
        versions |= {"cuda": str(torch.version.cuda), "cudnn": str(torch.backends.cudnn.version())}
        if targets := os.environ.get("TORCH_CUDA_ARCH_LIST"):
            versions["TORCH_CUDA_ARCH_LIST"] = targets  # a kernel may not build without it
        return Environment(
            device=card.name,
            arch=f"sm_{card.major}{card.minor}",
            cores=card.multi_processor_count,
            memory_bytes=device.total_bytes,
            versions=versions,
        )
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    flags = (facts.get("flags") or facts.get("Features", "")).split()
    return Environment(
        device=facts.get("model name", platform.machine()),
        arch=platform.machine(),
        cores=torch.get_num_threads(),
        memory_bytes=device.total_bytes,
        features=tuple(flag for flag in _VECTOR_EXTENSIONS if flag in flags),
        versions=versions,
    )


def seconds_of(work: Callable[[], object], device: Device) -> float:
    if not device.on_gpu:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3


def bandwidth_gb_s(device: Device) -> float:
    source = torch.ones(1 << (28 if device.on_gpu else 24), device=device.torch)
    target = torch.empty_like(source)
    best = min(seconds_of(lambda: torch.neg(source, out=target), device) for _ in range(4))
    return 2 * source.nbytes / best / 1e9


def peak_tflop_s(device: Device, precision: Precision) -> float:
    size = 4096 if device.on_gpu else 768
    dtype = HALF_TYPES.get(precision) if device.on_gpu else None
    matrix = torch.rand(size, size, device=device.torch, dtype=dtype)
    return 2 * size**3 / min(seconds_of(lambda: matrix @ matrix, device) for _ in range(5)) / 1e12
