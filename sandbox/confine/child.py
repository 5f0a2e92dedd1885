"""The owner's handle on a confined process."""

import os
import select
import signal
import socket
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from sandbox.confine import scratch
from sandbox.confine.launch import STUCK_AFTER_S
from sandbox.confine.plan import PAUSE, RESUME, Plan, receive, send
from sandbox.confine.policy import Exit
from sandbox.errors import MachineError


class CannotStart(MachineError):
    """The child never ran."""

    def __init__(self, plan: Plan, reason: str) -> None:
        super().__init__(
            f"Cannot start a sandbox (isolation: {plan.isolation}): {reason}. "
            "`agent doctor` shows what this machine can do."
        )
        self.reason = reason


class Child:
    """A process and all that it starts. It is killed if this handle is dropped."""

    pid: int
    scratch: Path

    def __init__(
        self,
        plan: Plan,
        start_warden: Callable[[int, int], object],
        last_words: Callable[[], str],
    ) -> None:
        """`start_warden` takes the far ends of two sockets; `last_words` says why it failed."""
        self._own_scratch = plan.scratch is None
        self._ordering, self._reading = threading.Lock(), threading.Lock()
        self._report: dict[str, Any] | None = None
        try:
            self._connect(start_warden)
        except OSError as error:
            raise CannotStart(plan, last_words() or str(error)) from error
        try:
            send(self._control, plan)
            started = receive(self._control)
        except (EOFError, ConnectionError):
            reason = self._receive_report().get("error") or last_words() or "its warden died"
            self._release()
            raise CannotStart(plan, reason) from None
        self.pid, self.scratch = started["pid"], Path(started["scratch"])

    def fileno(self) -> int:
        """Readable once the child has ended, and has been cleared up."""
        return self._ending.fileno()

    def wait(self, timeout_s: float | None = None) -> Exit | None:
        """None if it is still running. Raises MachineError if its warden failed."""
        report = self._await_report(timeout_s)
        if report is None:
            return None
        if "error" in report:
            raise MachineError(f"The sandbox failed: {report['error']}.")
        return Exit(**report)

    def kill(self) -> None:
        """Returns when the whole tree has gone."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)
        self._await_report(STUCK_AFTER_S)

    def pause(self) -> None:
        """Returns when every thread has stopped, or after a tenth of a second."""
        self._order(PAUSE)

    def resume(self) -> None:
        self._order(RESUME)

    def close(self) -> None:
        """Kills it and frees the handle's descriptors. `wait` still answers."""
        self.kill()
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self, start_warden: Callable[[int, int], object]) -> None:
        self._control, far_control = socket.socketpair()
        self._ending, far_ending = socket.socketpair()
        self._release = weakref.finalize(self, _close, self._control, self._ending)
        for channel in (self._control, self._ending, far_control, far_ending):
            channel.setblocking(True)  # whatever the program's default timeout
        with far_control, far_ending:
            start_warden(far_control.fileno(), far_ending.fileno())

    def _order(self, order: bytes) -> None:
        with self._ordering, suppress(OSError):  # it has ended
            self._control.send(order)
            self._control.recv(1)

    def _await_report(self, timeout_s: float | None) -> dict[str, Any] | None:
        if self._report is None and self._release.alive:
            events = select.poll()
            events.register(self._ending, select.POLLIN)
            if events.poll(None if timeout_s is None else max(0, timeout_s) * 1000):
                with self._reading:
                    self._report = self._report or self._receive_report() or self._clear_up()
                    self._ending.shutdown(socket.SHUT_RD)  # so that it stays readable
        return self._report

    def _receive_report(self) -> dict[str, Any]:
        with suppress(EOFError, ConnectionError):
            return dict(receive(self._ending))
        return {}

    def _clear_up(self) -> dict[str, Any]:
        """Does the work of a warden that died without a word."""
        with suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)
        if self._own_scratch:
            with suppress(OSError):
                scratch.remove(str(self.scratch))
        return {"error": "its warden was killed, perhaps for want of memory"}


def _close(*channels: socket.socket) -> None:
    for channel in channels:
        channel.close()
