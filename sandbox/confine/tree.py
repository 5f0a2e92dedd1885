"""An inmate and all that it starts, as its warden sees them."""

import os
import select
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import suppress

from sandbox.confine import inmate, linux, namespaces, processes
from sandbox.confine.plan import Plan

_PAUSE_WITHIN_S = 0.1


class Tree:
    def __init__(self, plan: Plan, scratch: str, fds: Sequence[int], output: int) -> None:
        """Returns once the inmate is confined. Raises OSError if it cannot be."""
        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
        self._init = namespaces.prepare() if plan.isolation == "namespaces" else None
        complaints, their_end = (end.detach() for end in socket.socketpair())
        self.pid = os.fork()
        if self.pid == 0:
            inmate.main(plan, scratch, fds, output, their_end)
        for fd in (their_end, *fds):
            os.close(fd)
        # Landlock's rule for /proc/self lapses if the kernel forgets that folder, so hold it.
        os.open(f"/proc/{self.pid}", os.O_PATH)
        self.changes = _readable_on_sigchld()
        self._others: list[int] = []
        with socket.socket(fileno=complaints) as line:
            complaint, calls, _, _ = socket.recv_fds(line, 4096, 1)
            complaint = line.recv(4096) if calls else complaint
        self.calls = calls[0] if calls else None
        """Readable when a `connect` waits for the switchboard."""
        if complaint:
            self.end()
            raise OSError(complaint.decode(errors="replace"))

    def has_ended(self) -> bool:
        """Whether the inmate has. Reaps the orphans that have fallen to the warden."""
        with suppress(BlockingIOError):
            os.read(self.changes, 4096)
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if ended.si_pid in (self.pid, self._init):
                return True
            os.waitpid(ended.si_pid, 0)
        return False

    def members(self) -> list[processes.Process]:
        members = processes.in_session(self.pid)
        self._others = [process.pid for process in members if process.pid != self.pid]
        return members

    def pause(self) -> None:
        self._signal(signal.SIGSTOP)
        deadline = time.monotonic() + _PAUSE_WITHIN_S
        changes = select.poll()
        changes.register(self.changes, select.POLLIN)
        while not self.has_ended() and time.monotonic() < deadline:
            # The kernel reports a stop only when the last thread has stopped.
            stopped = os.waitid(
                os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT
            )
            if stopped and not any(map(processes.is_running, self._others)):
                return
            changes.poll(1)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def end(self) -> int:
        """Kills all that is left, waits until it has gone, and returns the inmate's exit code."""
        self._signal(signal.SIGKILL)
        if self._init is not None:
            os.kill(self._init, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        if self._init is not None:
            os.waitpid(self._init, 0)
        # With no filter, a process can leave the group. It falls to us when its parent dies.
        with suppress(ChildProcessError):
            while True:
                if os.waitpid(-1, os.WNOHANG)[0] == 0:
                    for pid in processes.children():
                        os.kill(pid, signal.SIGKILL)
                    time.sleep(0.001)
        return code

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)


def _readable_on_sigchld() -> int:
    reader, writer = os.pipe2(os.O_NONBLOCK)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    return reader
