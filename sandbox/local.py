"""Judging on this machine: a process for each problem, forked from one warm parent."""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

from sandbox.brief import Brief
from sandbox.confine.child import Child
from sandbox.confine.detect import detect
from sandbox.confine.nursery import Nursery
from sandbox.confine.policy import Policy
from sandbox.devices import BLIND, seeing, visible_id
from sandbox.errors import MachineError, ProblemError
from sandbox.link import requests
from sandbox.link.channel import Channel
from sandbox.problem import Problem
from sandbox.record import Record
from sandbox.settings import Settings
from sandbox.verdict import Finding, Instrument, Rematch, Status, Variation, Verdict

R = TypeVar("R", bound=Record)

MAX_CODE_BYTES = 1 << 20
_MOST_JUDGES = 16
"""Each holds a CUDA context and its truths. Beyond this, the longest idle are let go."""
_GRACE_S = 30
"""A judge that has been idle for less is probably between two requests of one round."""
_PRELOAD = ("sandbox.runner.serve", "sandbox.judge.serve")


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("AGENT_CACHE") or Path(home) / "fuseloop").absolute()


class LocalJudges:
    """Implements `Judges`. Nothing starts until it is first asked."""

    def __init__(self, isolate: bool = True, allow_read: Sequence[str] = ()) -> None:
        self._isolate = isolate
        self._readable = tuple(str(Path(path).resolve()) for path in allow_read)
        self._lock = threading.Lock()
        self._judges: dict[tuple[str, Settings], _Judge] = {}
        self._nursery: Nursery | None = None
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends every judge at once. Calls that are waiting on one raise `MachineError`."""
        with self._lock:
            self._is_closed = True
            for judge in self._judges.values():
                judge.close()
            self._judges.clear()
            if self._nursery:
                self._nursery.close()

    def brief(self, problem: Problem, settings: Settings) -> Brief:
        with self._judge_of(problem, settings) as judge:
            return judge.brief()

    def judge(
        self, problem: Problem, settings: Settings, code: str, *, stock_build: bool = False
    ) -> Verdict:
        data = code.encode(errors="replace")
        if len(data) > MAX_CODE_BYTES:
            summary = f"The code is longer than the limit of {MAX_CODE_BYTES >> 20} MiB."
            return Verdict(status=Status.VIOLATION, summary=summary)
        request = requests.JudgeRequest(code=data.decode(), stock_build=stock_build)
        return self._ask(problem, settings, request, Verdict)

    def rematch(
        self, problem: Problem, settings: Settings, champion: str, challenger: str
    ) -> Rematch:
        request = requests.RematchRequest(champion=champion, challenger=challenger)
        return self._ask(problem, settings, request, Rematch)

    def vary(self, problem: Problem, settings: Settings, code: str) -> tuple[Variation, ...]:
        request = requests.VaryRequest(code=code)
        return self._ask(problem, settings, request, requests.Variations).variations

    def examine(
        self, problem: Problem, settings: Settings, code: str, instrument: Instrument
    ) -> tuple[Finding, ...]:
        request = requests.ExamineRequest(code=code, instrument=instrument)
        return self._ask(problem, settings, request, requests.Findings).findings

    def release(self, problem: Problem, settings: Settings) -> None:
        with self._lock:
            judge = self._judges.get((problem.digest, settings))
            if judge and not judge.users:
                self._judges.pop((problem.digest, settings)).close()

    def _ask(self, problem: Problem, settings: Settings, request: Record, kind: type[R]) -> R:
        with self._judge_of(problem, settings) as judge:
            return judge.ask(request, kind)

    @contextmanager
    def _judge_of(self, problem: Problem, settings: Settings) -> Iterator["_Judge"]:
        key = (problem.digest, settings)
        with self._lock:
            if self._is_closed:
                raise MachineError("The judges have been stopped.")
            judge = self._judges.pop(key, None) or self._appoint(problem, settings)
            self._judges[key] = judge  # the most recently used comes last
            judge.users += 1
        try:
            yield judge
        except BaseException:
            judge.is_suspect = True
            raise
        finally:
            with self._lock:
                judge.users -= 1
                judge.last_used = time.monotonic()
                self._let_go_of_idle()

    def _let_go_of_idle(self) -> None:
        for key, judge in list(self._judges.items()):
            is_stale = time.monotonic() - judge.last_used > _GRACE_S
            is_spare = is_stale and len(self._judges) > _MOST_JUDGES
            if not judge.users and (judge.is_suspect or is_spare):
                self._judges.pop(key).close()

    def _appoint(self, problem: Problem, settings: Settings) -> "_Judge":
        if settings.backend != "cpp" and not settings.on_gpu:
            raise MachineError(f"The {settings.backend} backend needs a GPU. Use --backend cpp.")
        if capture := problem.capture:
            found = capture.model_copy(update={"path": str(capture.find())})
            problem = problem.model_copy(update={"capture": found})
        self._nursery = self._nursery or Nursery(_PRELOAD, BLIND)
        appointment = requests.Appointment(
            problem=problem,
            settings=settings,
            policy=self._policy,
            cache=str(cache_folder()),
            locks=str(Path(os.environ.get("AGENT_LOCKS") or "/tmp").absolute()),
        )
        return _Judge(self._nursery, appointment, visible_id(settings.device))

    @cached_property
    def _policy(self) -> Policy:
        return Policy(isolation=detect() if self._isolate else "none", readable=self._readable)


class _Judge:
    def __init__(self, nursery: Nursery, appointment: requests.Appointment, device_id: str) -> None:
        self._nursery, self._appointment, self._device_id = nursery, appointment, device_id
        self._lock = threading.Lock()
        self._prepared: Brief | Exception | None = None
        self._process: tuple[Child, Channel] | None = None
        self.users = 0
        self.last_used = time.monotonic()
        self.is_suspect = False
        """It has failed once, so the next request gets a new one."""

    def brief(self) -> Brief:
        with self._lock:
            if self._prepared is None:
                try:
                    self._prepared = self._prepare()
                except (ProblemError, MachineError) as error:
                    self._prepared = error
            if isinstance(self._prepared, Exception):
                raise self._prepared
            return self._prepared

    def ask(self, request: Record, kind: type[R]) -> R:
        self.brief()
        assert self._process
        kinds: list[type[Record]] = [kind, requests.Trouble]
        ours, theirs = socket.socketpair()
        try:
            with Channel(ours) as channel:
                with self._lock, theirs:
                    self._process[1].send(requests.Connect(), [theirs.fileno()])
                channel.send(request)
                return _unless_trouble(channel.receive(kinds), kind)
        except (EOFError, OSError):
            raise MachineError(f"The judge stopped: {self._last_words()}") from None

    def close(self) -> None:
        if self._process:
            self._process[0].kill()

    def _prepare(self) -> Brief:
        kinds: list[type[Record]] = [Brief, requests.Trouble]
        while True:
            control = self._start()
            try:
                control.send(self._appointment)
                reply = control.receive(kinds)
            except EOFError:
                name = self._appointment.problem.name
                raise ProblemError(f"{name} ended its judge: {self._last_words()}") from None
            if not (isinstance(reply, requests.Trouble) and reply.cause == "spoiled"):
                return _unless_trouble(reply, Brief)
            avoid = (*self._appointment.avoid, reply.text)
            self._appointment = self._appointment.model_copy(update={"avoid": avoid})

    def _start(self) -> Channel:
        self.close()
        ours, theirs = socket.socketpair()
        nursery_fd = self._nursery.share()
        try:
            fds, env = [theirs.fileno(), nursery_fd], seeing(self._device_id)
            child = self._nursery.spawn("sandbox.judge.serve:serve", None, fds, env)
        finally:
            theirs.close()
            os.close(nursery_fd)
        self._process = child, Channel(ours)
        return self._process[1]

    def _last_words(self) -> str:
        ending = self._process[0].wait(5) if self._process else None
        if ending is None or ending.code == -signal.SIGKILL:
            raise MachineError("The judge was killed. Has the machine run out of memory?")
        how = signal.strsignal(-ending.code) if ending.code < 0 else f"exit status {ending.code}"
        return f"{how}. {ending.output.strip().rpartition(chr(10))[2][-500:]}".strip()


def _unless_trouble(reply: Record, kind: type[R]) -> R:
    if isinstance(reply, requests.Trouble):
        raise (ProblemError if reply.cause == "problem" else MachineError)(reply.text)
    assert isinstance(reply, kind)
    return reply
