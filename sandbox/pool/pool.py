"""Gives each problem to one device, and to another if that one fails."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

from sandbox.brief import Brief
from sandbox.errors import MachineError
from sandbox.pool.site import Capacity, Site, Station
from sandbox.problem import Problem
from sandbox.settings import Settings
from sandbox.verdict import Finding, Instrument, Rematch, Variation, Verdict

MOST_TRIES = 3
"""A request that brings down whatever takes it must not go round a whole cluster."""
CANDIDATES_A_DEVICE = 4
"""Fewer are not worth preparing the reference on one more."""


class Pool:
    """Implements `Judges`. A station measures its own baselines, so no verdict mixes devices."""

    def __init__(self, site: Site, note: Callable[[str], None] = lambda _: None) -> None:
        self._site, self._note = site, note
        self._placing = threading.Lock()
        self._homes: dict[tuple[str, Settings, int], Station] = {}
        """By problem and lane. Only a problem that is spread has more than lane 0."""
        self._lanes: dict[tuple[str, Settings], Iterator[int]] = {}
        self._failures: Counter[Station] = Counter()
        """In a row. A broken station is always the emptiest, and would draw every problem."""
        self._is_closed = False

    def close(self) -> None:
        """Before the site ends, so that the calls which then fail are not moved."""
        self._is_closed = True

    def capacity(self, settings: Settings) -> Capacity:
        return self._site.capacity(settings)

    def spread(self, problem: Problem, settings: Settings, candidates: int) -> None:
        """Deals the problem's candidates to several devices, if so many are coming."""
        lanes = min(self.capacity(settings).devices, candidates // CANDIDATES_A_DEVICE)
        if lanes > 1:
            self._lanes[problem.digest, settings] = itertools.cycle(range(lanes))

    def brief(self, problem: Problem, settings: Settings) -> Brief:
        return cast(Brief, self._call("brief", problem, settings))

    def judge(
        self, problem: Problem, settings: Settings, code: str, *, stock_build: bool = False
    ) -> Verdict:
        lanes = self._lanes.get((problem.digest, settings))
        lane = next(lanes) if lanes else 0
        verdict = self._call("judge", problem, settings, code, lane=lane, stock_build=stock_build)
        return cast(Verdict, verdict)

    def rematch(
        self, problem: Problem, settings: Settings, champion: str, challenger: str
    ) -> Rematch:
        return cast(Rematch, self._call("rematch", problem, settings, champion, challenger))

    def vary(self, problem: Problem, settings: Settings, code: str) -> tuple[Variation, ...]:
        return tuple(self._call("vary", problem, settings, code))

    def examine(
        self, problem: Problem, settings: Settings, code: str, instrument: Instrument
    ) -> tuple[Finding, ...]:
        return tuple(self._call("examine", problem, settings, code, instrument))

    def release(self, problem: Problem, settings: Settings) -> None:
        wanted = (problem.digest, settings)
        self._lanes.pop(wanted, None)
        for key in self._homes.copy():
            if key[:2] == wanted and (station := self._homes.pop(key, None)):
                _vacate(station, problem, settings)

    def _call(
        self,
        method: str,
        problem: Problem,
        settings: Settings,
        *args: object,
        lane: int = 0,
        **options: object,
    ) -> Any:
        failed: list[Station] = []
        station = self._home(problem, settings, lane, failed)
        while True:
            assert station is not None
            try:
                result = station.call(method, problem, settings, *args, **options)
            except MachineError as error:
                self._failures[station] += 1
                failed.append(station)
                if self._is_closed or len(failed) == MOST_TRIES:
                    raise
                if (station := self._home(problem, settings, lane, failed)) is None:
                    raise
                move = f"moved from {failed[-1].name} to {station.name}"
                self._note(f"{problem.name}: {move}. {error}")
                _vacate(failed[-1], problem, settings)
            else:
                self._failures.pop(station, None)
                return result

    def _home(
        self, problem: Problem, settings: Settings, lane: int, failed: Sequence[Station]
    ) -> Station | None:
        """None if only those that have failed are left."""
        key = (problem.digest, settings, lane)
        # Finding a station can take a while, and problems that have one need not wait for that.
        if (home := self._homes.get(key)) and home not in failed:
            return home
        with self._placing:
            if (home := self._homes.get(key)) and home not in failed:
                return home
            others = [each for each in self._site.stations(settings) if each not in failed]
            if not others:
                return None
            loads = Counter(self._homes.copy().values())
            home = min(others, key=lambda each: (loads[each] + self._failures[each], loads[each]))
            self._homes[key] = home
            return home


def _vacate(station: Station, problem: Problem, settings: Settings) -> None:
    with suppress(MachineError):  # One that is lost keeps nothing.
        station.call("release", problem, settings)
