"""Confinement by namespaces: a root folder that holds only what is allowed, and nothing else."""

import os
import re
import signal
import stat
from collections.abc import Container, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from sandbox.confine import linux, syscalls

_NEW_MOUNTS, _NEW_IPC, _NEW_USERS = 0x20000, 0x8000000, 0x10000000
_NEW_PIDS, _NEW_NETWORK = 0x20000000, 0x40000000

_READ_ONLY, _NO_SUID, _NO_DEV, _NO_EXEC = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x20, 0x1000, 0x4000, 0x40000
_DETACH = 2

_HOST = "/.host"
_MAX_LINKS = 40
_STANDARD_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
}


@cache
def can_have_own_pids() -> bool:
    """Whether a fresh /proc can be mounted: not in a container that masks parts of its own.

    Without one, a PID namespace would break CUDA, which looks its threads up there by number.
    """
    if (pid := os.fork()) == 0:
        try:
            _enter_user_namespace(_NEW_PIDS | _NEW_MOUNTS)
            if os.fork() == 0:
                _mount(None, "/", None, _RECURSIVE | _PRIVATE)
                _mount_fresh_proc()
                os._exit(0)
            os._exit(os.wait()[1] != 0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def prepare() -> int | None:
    """In the warden, whose next child will `enter`. Returns the PID namespace's first process."""
    if not can_have_own_pids():
        _enter_user_namespace(0)
        return None
    _enter_user_namespace(_NEW_PIDS)
    # The inmate cannot be first itself: that process is deaf to its own signals, abort() included.
    lifeline, _held_until_the_warden_dies = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            linux.close_all_but(lifeline)
            linux.prctl(linux.PR_SET_DUMPABLE, 0)
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # reaps orphans
            os.read(lifeline, 1)
        finally:
            os._exit(0)  # and the kernel kills all that is left in the namespace
    return pid


def enter(readable: Iterable[str], writable: Iterable[str], from_proc: Container[str]) -> None:
    links = dict(_STANDARD_LINKS)
    to_read = _outermost(_resolve(path, links) for path in readable)
    to_write = _outermost(_resolve(path, links) for path in writable)

    linux.call("unshare", _NEW_MOUNTS | _NEW_NETWORK | _NEW_IPC)
    _move_to_empty_root()
    Path("/dev/shm").mkdir(parents=True)
    _mount("tmpfs", "/dev/shm", "tmpfs", _NO_SUID | _NO_DEV, "size=256m,nr_inodes=4096")
    for path in to_read:
        _bind(path)
    _make_trees_read_only(to_read)
    for path in to_write:
        _bind(path)
    for path, target in links.items():
        if not os.path.lexists(path):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).symlink_to(target)
    _add_proc(from_proc)
    linux.call("umount2", _HOST, _DETACH)
    Path(_HOST).rmdir()
    _make_read_only("/")


def _enter_user_namespace(others: int) -> None:
    user, group = os.geteuid(), os.getegid()
    linux.call("unshare", _NEW_USERS | others)
    with suppress(FileNotFoundError, PermissionError):  # user-space kernels do without it
        Path("/proc/self/setgroups").write_bytes(b"deny")
    Path("/proc/self/uid_map").write_bytes(b"%d %d 1" % (user, user))
    Path("/proc/self/gid_map").write_bytes(b"%d %d 1" % (group, group))


def _resolve(path: str, links: dict[str, str]) -> str:
    """The real path. Adds to `links` each link on the way, since the child must find them too."""
    real, rest, followed = "", path.split("/"), 0
    while rest:
        name = rest.pop(0)
        if name == "..":
            real = real.rpartition("/")[0]
        elif name not in ("", "."):
            step = f"{real}/{name}"
            if followed < _MAX_LINKS and stat.S_ISLNK(os.lstat(step).st_mode):
                links[step] = target = os.readlink(step)  # noqa: PTH115
                real = "" if target.startswith("/") else real
                rest[:0] = target.split("/")
                followed += 1
            else:
                real = step
    return real


def _outermost(paths: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted({f"{path}/" for path in paths}):
        if not kept or not path.startswith(kept[-1]):
            kept.append(path)
    return [path[:-1] for path in kept]


def _move_to_empty_root() -> None:
    """The host's files stay within reach, under `_HOST`."""
    _mount(None, "/", None, _RECURSIVE | _PRIVATE)
    _mount("tmpfs", "/tmp", "tmpfs", _NO_SUID | _NO_DEV, "mode=755")
    Path(f"/tmp{_HOST}").mkdir()
    number = syscalls.for_this_machine()[1]["pivot_root"]
    linux.call("syscall", number, "/tmp", f"/tmp{_HOST}", name="pivot_root")
    os.chdir("/")


def _bind(path: str) -> None:
    source, target = Path(_HOST + path), Path(path)
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
    elif not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()
    _mount(str(source), path, None, _BIND | _RECURSIVE)


def _make_trees_read_only(paths: list[str]) -> None:
    """The mounts inside them too: a container's driver files are each one of their own."""
    folders = tuple(f"{path}/" for path in paths)
    lines = Path(f"{_HOST}/proc/self/mountinfo").read_bytes().splitlines()
    points = (os.fsdecode(_unescape(line.split()[4])) for line in lines)
    inside = [point for point in points if point.startswith(folders) and os.access(point, os.F_OK)]
    for path in (*paths, *inside):
        _make_read_only(path)


def _unescape(field: bytes) -> bytes:
    return re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field)


def _make_read_only(path: str) -> None:
    flags = os.statvfs(path).f_flag
    # The kernel refuses a remount that would lift what the host has set.
    kept = flags & (_NO_SUID | _NO_DEV | _NO_EXEC)
    if not flags & _READ_ONLY:
        _mount(None, path, None, _REMOUNT | _BIND | _READ_ONLY | kept)


def _add_proc(wanted: Container[str]) -> None:
    if can_have_own_pids():
        Path("/proc").mkdir(exist_ok=True)
        _mount_fresh_proc()
    else:
        _bind("/proc")
    with os.scandir("/proc") as entries:
        shared = [it for it in entries if not it.name.isdigit() and not it.is_symlink()]
    for entry in shared:
        if entry.name in wanted:
            _mount(entry.path, entry.path, None, _BIND | _RECURSIVE)
        elif entry.is_dir():
            _mount("tmpfs", entry.path, "tmpfs", _READ_ONLY)
        else:
            _mount("/dev/null", entry.path, None, _BIND)
    # Root owns /proc/sys and its like, and needs no capability to write there.
    _make_trees_read_only([entry.path for entry in shared if entry.name in wanted])


def _mount_fresh_proc() -> None:
    _mount("proc", "/proc", "proc", _NO_SUID | _NO_DEV | _NO_EXEC)


def _mount(
    source: str | None, target: str, kind: str | None, flags: int, options: str | None = None
) -> None:
    linux.call("mount", source, target, kind, flags, options, name=f"mount {target}")
