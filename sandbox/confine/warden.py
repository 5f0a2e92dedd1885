"""Stays outside one child's confinement: starts it, watches it, and clears up after it.

It is a process of its own so that it can do the last of these when its owner has been killed.
"""

import math
import os
import select
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from sandbox.confine import processes, scratch, switchboard, usage
from sandbox.confine.output import Output
from sandbox.confine.plan import PAUSE, Limit, Plan, receive, send
from sandbox.confine.tree import Tree

_TRUSTED_OUTPUT_BYTES = 64 << 10
_SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S = 0.1, 1.0
_CPU_SHARE = 0.002


def main(
    control_fd: int, ending_fd: int, fds: Sequence[int] = (), server: int | None = None
) -> None:
    """Takes a plan and orders from `control_fd`, and reports once to `ending_fd`, at the end.

    `server` is a pipe, on which a nursery's server asks its wardens to finish.
    """
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # whoever else gets it, we must clear up
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    control, ending = socket.socket(fileno=control_fd), socket.socket(fileno=ending_fd)
    with suppress(EOFError, ConnectionError):  # the owner has gone
        plan = Plan(*receive(control))
        try:
            with control:
                report = _guard(plan, control, fds, server)
        except OSError as error:
            report = {"error": str(error)}
        send(ending, report)


def _guard(
    plan: Plan, control: socket.socket, fds: Sequence[int], server: int | None
) -> dict[str, object]:
    with ExitStack() as cleanup:
        folder = plan.scratch or scratch.create()
        if plan.scratch is None:
            cleanup.callback(_remove, folder)
        # The writing end stays open here too, so that the pipe never reads as closed.
        reader, writer = os.pipe()
        most_bytes = plan.limits["output_bytes"] if plan.limits else _TRUSTED_OUTPUT_BYTES
        output = Output(reader, most_bytes)
        tree = Tree(plan, folder, fds, writer)
        try:
            send(control, {"pid": tree.pid, "scratch": folder})
            limit = _Watch(plan, folder, tree, output, control, server).until_the_end()
        finally:
            code = tree.end()
        while output.read():
            pass
        if plan.limits and not limit:
            limit = usage.exceeded([], folder, plan.limits)
        return {"code": code, "limit": limit, "output": output.text()}


def _remove(folder: str) -> None:
    with suppress(FileNotFoundError):  # an unconfined child can remove it itself
        scratch.remove(folder)


class _Watch:
    def __init__(
        self,
        plan: Plan,
        folder: str,
        tree: Tree,
        output: Output,
        control: socket.socket,
        server: int | None,
    ) -> None:
        self._plan, self._folder, self._tree = plan, folder, tree
        self._output, self._control, self._server = output, control, server
        now = time.monotonic()
        self._deadline = math.inf if plan.timeout_s is None else now + plan.timeout_s
        self._next_look = now + _SHORTEST_INTERVAL_S
        self._paused = False

    def until_the_end(self) -> Limit | None:
        """Returns when the child has ended, or is to be ended."""
        events = select.poll()
        calls = self._tree.calls
        for fd in (self._tree.changes, self._output.pipe, self._control, self._server, calls):
            if fd is not None:
                events.register(fd, select.POLLIN)
        while not self._tree.has_ended():
            wait_s = min(self._deadline, self._next_look) - time.monotonic()
            ready = dict(events.poll(max(0, wait_s) * 1000))
            if self._output.pipe in ready:
                self._output.read()
            if calls in ready and ready[calls] & select.POLLIN:
                switchboard.answer(calls)
            if self._server in ready:
                if not ready[self._server] & select.POLLIN:
                    raise OSError("the fork server was killed")
                return None
            if self._control.fileno() in ready and not self._obey():
                return None
            if time.monotonic() >= self._deadline:
                return "time"
            if time.monotonic() >= self._next_look:
                # A fork of the owner can keep the socket open after the owner's death.
                if not processes.is_alive(self._plan.owner):
                    return None
                if limit := self._look():
                    return limit
        return None

    def _obey(self) -> bool:
        """Carries out the owner's next order. False if the owner has hung up."""
        order = self._control.recv(1)
        if not order:
            return False
        pause = order == PAUSE
        if pause:
            self._tree.pause()
        else:
            self._tree.resume()
        if pause != self._paused:
            # A paused child is looked at rarely, since another is being timed meanwhile.
            self._next_look += _LONGEST_INTERVAL_S if pause else -_LONGEST_INTERVAL_S
            self._paused = pause
        with suppress(ConnectionError):
            self._control.send(order)
        return True

    def _look(self) -> Limit | None:
        """Checks the limits, and spaces the checks so that they take a fixed share of a core."""
        limit, interval_s = None, _LONGEST_INTERVAL_S
        if self._plan.limits:
            started = time.process_time()
            limit = usage.exceeded(self._tree.members(), self._folder, self._plan.limits)
            interval_s = (time.process_time() - started) / _CPU_SHARE
        interval_s = min(max(interval_s, _SHORTEST_INTERVAL_S), _LONGEST_INTERVAL_S)
        self._next_look = time.monotonic() + interval_s + self._paused * _LONGEST_INTERVAL_S
        return limit
