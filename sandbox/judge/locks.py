"""Locks that hold across threads, processes and users, and that a holder's death frees."""

import fcntl
import itertools
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sandbox.errors import MachineError


class _Lock(ABC):
    def __init__(self, path: Path) -> None:
        self._path, self._gate = path, path.with_suffix(".gate")
        self._held = threading.local()

    @contextmanager
    def given_up(self) -> Iterator[None]:
        """For a while, by a thread that holds it."""
        claim = self._held.claim
        self._give_up()
        try:
            yield
        finally:
            self._take(claim)

    @contextmanager
    def _holding(self, claim: int) -> Iterator[None]:
        try:
            self._take(claim)
            yield
        finally:
            self._give_up()

    def _take(self, claim: int) -> None:
        self._held.fds = []
        self._wait_for(claim, self._held.fds)
        self._held.claim, self._held.since = claim, time.monotonic()

    def _give_up(self) -> None:
        self._held.claim = None
        while self._held.fds:
            os.close(self._held.fds.pop())

    @abstractmethod
    def _wait_for(self, claim: int, fds: list[int]) -> None: ...


class Turns(_Lock):
    """Held alone, or shared.

    Whoever wants it alone holds the gate shut, so the two kinds go in batches: the sharers
    finish, all who waited have their turns, and then the next sharers come in together.
    """

    _PATIENCE_S = 4

    def hold(self, *, alone: bool) -> AbstractContextManager[None]:
        return self._holding(fcntl.LOCK_EX if alone else fcntl.LOCK_SH)

    def make_way(self) -> None:
        """A sharer calls this between its steps, so that a long job holds nobody up for long."""
        is_sharing = getattr(self._held, "claim", None) == fcntl.LOCK_SH
        if is_sharing and time.monotonic() - self._held.since > self._PATIENCE_S:
            self._give_up()
            self._take(fcntl.LOCK_SH)

    def _wait_for(self, claim: int, fds: list[int]) -> None:
        fds += [_open(self._path), _open(self._gate)]
        fcntl.flock(fds[1], fcntl.LOCK_SH if claim == fcntl.LOCK_EX else fcntl.LOCK_EX)
        fcntl.flock(fds[0], claim)
        if claim == fcntl.LOCK_SH:
            os.close(fds.pop())


class Shares(_Lock):
    """Something that is divided among those who hold it."""

    _COUNT = 32

    def hold(self, fraction: float) -> AbstractContextManager[None]:
        return self._holding(min(int(fraction * self._COUNT) + 1, self._COUNT))

    def _wait_for(self, claim: int, fds: list[int]) -> None:
        # One gathers at a time, so that small claims cannot starve a large one.
        fds.append(_open(self._gate))
        fcntl.flock(fds[0], fcntl.LOCK_EX)
        for i in itertools.cycle(range(self._COUNT)):
            if (fd := _try(self._path.with_suffix(f".{i}"))) is not None:
                fds.append(fd)
            if len(fds) > claim:
                break
            if i == self._COUNT - 1:
                time.sleep(0.02)
        os.close(fds.pop(0))


def _try(path: Path) -> int | None:
    fd = _open(path)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(fd)
        return None
    return fd


def _open(path: Path) -> int:
    """Read-only, which is enough to lock a file that another user made."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        try:
            fd = os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o644)
        except FileExistsError:
            return os.open(path, flags)
        os.fchmod(fd, 0o644)  # whatever the umask
    except OSError as error:
        raise MachineError(
            f"Cannot open the lock {path}: {error.strerror}. Set AGENT_LOCKS to another folder."
        ) from error
    return fd
