"""The files that every confined child may use: the system's, Python's and the toolchain's."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]

_SYSTEM = """
    /etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/localtime
    /etc/group /etc/nsswitch.conf /etc/os-release /etc/passwd /etc/python3*
    /usr/share/locale /usr/share/zoneinfo /usr/local/cuda* /opt/cuda /nix/store
    /sys/devices/system/cpu /sys/devices/system/node /sys/kernel/mm/transparent_hugepage
"""
_GPU = """
    /etc/nvidia /usr/local/nvidia /usr/share/nvidia /run/opengl-driver
    /sys/bus /sys/class /sys/dev /sys/devices /sys/module
"""
_DEVICES = "/dev/full /dev/null /dev/random /dev/urandom /dev/zero"
_GPU_DEVICES = "/dev/nvidia* /dev/nvidia-caps/* /dev/dxg"

# A prefix is never shown whole: projects live in /usr/src, and some are their own venv.
_IN_A_PREFIX = "bin sbin include lib lib32 lib64 libexec nvvm targets *-linux-gnu pyvenv.cfg"
_PROGRAMS = ("cc", "c++", "gcc", "g++", "ld", "nvcc", "ninja")
_PROGRAM_VARIABLES = ("CC", "CXX", "NVCC_CCBIN", "TRITON_PTXAS_PATH")
_FOLDER_VARIABLES = (
    *("CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "TRITON_LIBCUDA_PATH"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"),
)


def readable(env: Mapping[str, str], gpu: bool) -> list[str]:
    """Paths that exist, for a child whose environment is `env`."""
    paths = _installed(
        search_path=env.get("PATH", os.defpath),
        programs=tuple(env[name] for name in _PROGRAM_VARIABLES if env.get(name)),
        folders=":".join(env.get(name, "") for name in _FOLDER_VARIABLES),
    )
    return [*paths, *map(str, _matching(_GPU if gpu else ""))]


def devices(gpu: bool) -> list[str]:
    paths = _matching(f"{_DEVICES} {_GPU_DEVICES}" if gpu else _DEVICES)
    return [str(path) for path in paths if path.is_char_device()]


@lru_cache(maxsize=16)
def _installed(search_path: str, programs: tuple[str, ...], folders: str) -> list[str]:
    prefixes = {Path(name) for name in ("/", "/usr", "/usr/local", sys.prefix, sys.base_prefix)}
    found = [Path(name) for name in folders.split(":")] + list(_linker_folders())
    for program in (*_PROGRAMS, *programs):
        if location := shutil.which(program, path=search_path):
            found.append(Path(location))
            prefixes |= {Path(location).parent.parent, Path(location).resolve().parent.parent}
    for prefix in filter(Path.is_absolute, prefixes):
        found += _matching(_IN_A_PREFIX, prefix)
    paths = [*_matching(_SYSTEM), *filter(_is_for_tools, found), *_package_folders()]
    return sorted({str(path) for path in (*paths, Path(sys.executable), PACKAGE)})


def _matching(patterns: str, folder: Path = Path("/")) -> Iterator[Path]:
    for pattern in patterns.split():
        path = folder / pattern
        with suppress(OSError):
            matches = path.parent.glob(path.name) if "*" in pattern else [path]
            yield from filter(Path.exists, matches)


def _linker_folders() -> Iterator[Path]:
    for file in _matching("/etc/ld.so.conf /etc/ld.so.conf.d/*.conf"):
        with suppress(OSError):
            lines = file.read_text().splitlines()
            yield from (Path(line.strip()) for line in lines if line.startswith("/"))


def _package_folders() -> Iterator[Path]:
    """Where packages are installed. That leaves out the repository of an editable install."""
    for folder in filter(Path.is_absolute, map(Path, sys.path)):
        if _holds_packages(folder) and not _holds_user_files(folder):
            yield folder


def _holds_packages(folder: Path) -> bool:
    return any(_matching("*.dist-info", folder))


def _is_for_tools(path: Path) -> bool:
    return path.is_absolute() and os.access(path, os.R_OK) and not _holds_user_files(path)


def _holds_user_files(path: Path) -> bool:
    """A careless `LD_LIBRARY_PATH=$PWD` must not lay open the home or the working folder."""
    real = path.resolve()
    if PACKAGE.parent.is_relative_to(real) and not _holds_packages(PACKAGE.parent):
        return True
    own = (os.environ.get("HOME", "/"), "/proc/self/cwd")
    return any(Path(folder).resolve().is_relative_to(real) for folder in own)
