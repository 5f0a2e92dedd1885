"""Starts Python children in milliseconds, by forking a process that has done their imports."""

import os
import socket
from collections.abc import Mapping, Sequence
from typing import Self

from sandbox.confine.child import Child
from sandbox.confine.launch import Interpreter, draw_up
from sandbox.confine.policy import Policy


class Nursery:
    """A fork server. It is a fresh interpreter, so no secret of this process is in its memory."""

    def __init__(self, preload: Sequence[str], env: Mapping[str, str] = {}) -> None:
        """Returns at once. The first `spawn` waits for the `preload` modules to be imported."""
        self._requests, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._env = dict(env)
        with far_end:
            far_end.setblocking(True)
            self._server: Interpreter | None = Interpreter(
                "server", [far_end.fileno()], preload, env
            )

    @classmethod
    def attach(cls, fd: int) -> Self:
        """The nursery behind a descriptor from `share`, which this takes over."""
        nursery = cls.__new__(cls)
        nursery._requests, nursery._env, nursery._server = socket.socket(fileno=fd), {}, None
        return nursery

    def share(self) -> int:
        """A new descriptor, the caller's to close. Its holder can start unconfined children."""
        return os.dup(self._requests.fileno())

    def spawn(
        self,
        entry: str,
        policy: Policy | None,
        fds: Sequence[int] = (),
        env: Mapping[str, str] = {},
    ) -> Child:
        """Calls `module:function` with copies of `fds`, in a new process and a fresh folder.

        With no policy the child is trusted: it is unconfined, and has the user's home and caches.
        Either way it dies with this process. Raises MachineError if it cannot be confined.
        """

        def start_warden(control: int, ending: int) -> None:
            socket.send_fds(self._requests, [b"s"], [control, ending, *fds])

        return Child(draw_up(entry, policy, self._env | dict(env)), start_warden, self._last_words)

    def close(self) -> None:
        """Ends the server and all its children; an attached nursery only lets go of it."""
        if self._server:
            self._server.close()
        self._requests.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _last_words(self) -> str:
        return self._server.last_words() if self._server else ""
