"""The process that confines itself, and then runs the child's code."""

import importlib
import os
import resource
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from sandbox.confine import environment, landlock, linux, namespaces, seccomp
from sandbox.confine.plan import Plan

_SPARE_TASKS = 4096
_FROM_PROC = (
    *("cpuinfo", "filesystems", "loadavg", "meminfo", "stat", "sys", "uptime", "version"),
    *("bus", "devices", "driver", "misc", "modules"),  # where CUDA looks for its driver
)


def main(plan: Plan, scratch: str, fds: Sequence[int], output: int, complaints: int) -> NoReturn:
    """Closes `complaints` once it is confined, or writes there why it could not be."""
    code = 1
    try:
        try:
            _detach(output, keep=[*fds, complaints])
            _settle(plan, scratch, complaints)
            if not isinstance(plan.command, str):
                _execute(plan.command)
        except Exception as error:
            os.write(complaints, os.fsencode(str(error) or repr(error)))
        else:
            os.close(complaints)
            code = _call(plan.command, fds)
    finally:
        os._exit(code)


def _detach(output: int, keep: list[int]) -> None:
    os.setsid()
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(output, 1)
    os.dup2(output, 2)
    linux.close_all_but(0, 1, 2, *keep)


def _settle(plan: Plan, scratch: str, warden: int) -> None:
    if plan.limits is not None:
        os.environ.update(environment.private(scratch))
        _set_hard_limits(plan.limits)
    os.environ.update(plan.env)
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = None  # it remembers the server's TMPDIR
    if plan.isolation != "none" and (calls := _confine(plan, scratch)) is not None:
        with socket.socket(fileno=os.dup(warden)) as line:
            socket.send_fds(line, [b"c"], [calls])
        os.close(calls)  # or it could answer its own calls
    os.chdir(scratch)


def _set_hard_limits(limits: dict[str, int]) -> None:
    """These hold between the warden's looks, which are what enforces the policy."""
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_FSIZE, limits["disk_bytes"] + 1)
    with suppress(OSError):
        # This one counts all the user's threads, so it must leave room for those outside.
        tasks = int(Path("/proc/loadavg").read_bytes().split()[3].partition(b"/")[2])
        _lower(resource.RLIMIT_NPROC, tasks + limits["processes"] + _SPARE_TASKS)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_bytes(b"1000")


def _lower(kind: int, most: int) -> None:
    current = resource.getrlimit(kind)[0]
    if current != resource.RLIM_INFINITY:
        most = min(most, current)
    resource.setrlimit(kind, (most, most))


def _confine(plan: Plan, scratch: str) -> int | None:
    """Returns what `seccomp.install` does."""
    writable = [scratch, *plan.devices]
    in_namespaces = plan.isolation == "namespaces"
    own_pids = in_namespaces and namespaces.can_have_own_pids()
    if plan.own_sockets and not own_pids:
        raise OSError("its processes can connect to each other only in a PID namespace")
    if in_namespaces:
        namespaces.enter(plan.readable, writable, _FROM_PROC)
        writable.append("/dev/shm")
    linux.drop_privileges()
    # Inside namespaces, Landlock is a second wall where the kernel has it.
    has_landlock = not in_namespaces or landlock.version() >= landlock.OLDEST
    if has_landlock and own_pids:
        landlock.enter(["/"], [*writable, "/proc"])
    elif has_landlock:
        # Not all of /proc, where others' command lines are. CUDA must write its threads' names.
        from_proc = filter(os.path.exists, (f"/proc/{name}" for name in _FROM_PROC))
        landlock.enter([*plan.readable, *from_proc], [*writable, "/proc/self"])
    abi = landlock.version() if has_landlock else 0
    _keep_to_readable_programs(plan.readable)
    return seccomp.install(
        own_sockets=plan.own_sockets,
        gpu=plan.gpu,
        own_pids=own_pids,
        own_ipc=in_namespaces,
        signals_guarded=own_pids or abi >= landlock.GUARDS_SIGNALS,
        files_guarded=in_namespaces or abi >= landlock.GUARDS_TRUNCATION,
    )


def _keep_to_readable_programs(readable: list[str]) -> None:
    """Under Landlock, a search of PATH would otherwise find programs that refuse to run."""
    folders = os.environ.get("PATH", os.defpath).split(":")
    allowed = tuple(f"{path}/" for path in readable)
    os.environ["PATH"] = ":".join(it for it in folders if f"{it}/".startswith(allowed))


def _execute(argv: list[str]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        raise OSError(f"cannot run {argv[0]}: {error.strerror}") from None


def _call(entry: str, fds: Sequence[int]) -> int:
    module, _, function = entry.partition(":")
    try:
        getattr(importlib.import_module(module), function)(*fds)
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return (stop.code or 0) & 0xFF
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        sys.__excepthook__(type(error), error, error.__traceback__)
        return 1
    return 0
