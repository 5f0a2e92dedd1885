"""Which kernels go into a dataset. It ranks on the figures alone, and reads code as needed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from agent.duplicates import fingerprint
from agent.ranking import is_verified
from agent.store.records import Attempt, Run
from agent.store.rows import Row
from agent.store.store import Store
from sandbox.settings import Backend, Precision, Protocol

PASSED = """SELECT number, origin, speedup, hardware,
    json_extract(verdict, '$.baselines_ms.eager') / time_ms AS over_eager
    FROM attempts WHERE run = ? AND status = 'ok' AND duplicate_of IS NULL"""
FAILED_A_REMATCH = """SELECT run, rival AS number FROM attempts
    WHERE rival IS NOT NULL AND json_extract(rematch, '$.champion_ms') IS NULL"""
FAILED_A_REPLAY = """SELECT old.id AS run, number FROM runs AS new
    JOIN runs AS old ON old.id = new.source AND old.digest = new.digest
    JOIN attempts ON attempts.run = new.id
    WHERE status IN ('mismatch', 'violation', 'no_kernel')"""


class Ref(NamedTuple):
    run: str
    number: int


class Kernel(NamedTuple):
    run: Run
    attempt: Attempt


@dataclass(frozen=True)
class Filters:
    runs: tuple[str, ...] = ()
    """Their ids. None means all."""
    backend: Backend | None = None
    precision: Precision | None = None
    protocol: Protocol | None = None
    excluded_suites: tuple[str, ...] = ()
    min_speedup: float = 0
    top: int = 1
    drafts: bool = True
    flawed: bool = False
    dialogue: bool = False
    """Only answers to a prompt that is stored."""


@dataclass
class Selection:
    store: Store
    filters: Filters
    refuted: set[Ref] = field(default_factory=set)
    """Attempts that passed once, and failed when they ran again."""
    left_out: Counter[str] = field(default_factory=Counter)
    """How many runs, by a reason that the user did not choose."""

    def __post_init__(self) -> None:
        self._run = lru_cache(maxsize=16)(self.store.run)
        for sql in (FAILED_A_REMATCH, FAILED_A_REPLAY):
            self.refuted.update(Ref(**row) for row in self.store.query(sql))

    def load(self, ref: Ref) -> Kernel:
        return Kernel(self._run(ref.run), self.store.attempt(*ref))

    def runs(self) -> list[Row]:
        """In an order that does not depend on how the database was put together."""
        found = self.store.query(
            """SELECT id, digest, suite, suite_id, flawed, best, backend, precision,
                json_extract(settings, '$.mode') AS mode,
                json_extract(settings, '$.protocol') AS protocol,
                json_extract(settings, '$.baseline') AS baseline
            FROM runs ORDER BY suite, CAST(suite_id AS INTEGER), problem, created_at, id"""
        )
        # A copy of a benchmark's problem is still that problem, wherever it was saved.
        excluded = {run["digest"] for run in found if self._is_excluded(run["suite"])}
        wanted = [run for run in found if run["digest"] not in excluded and self._is_wanted(run)]
        self.left_out = Counter(filter(None, map(self._objection, wanted)))
        return [run for run in wanted if not self._objection(run)]

    def best(self, by: tuple[str, ...] = ("digest", "precision", "mode")) -> list[Ref]:
        """The top kernels of each device, among the runs that agree in those columns."""
        groups = defaultdict(list)
        for run in self.runs():
            groups[tuple(run[column] for column in by)].append(run)
        return [
            ref
            for runs in groups.values()
            for ranking in self._rankings(runs)
            for ref in islice(self._distinct(ranking), self.filters.top)
        ]

    def admits(self, attempt: Attempt) -> bool:
        filters = self.filters
        return (
            is_verified(attempt)
            and Ref(attempt.run, attempt.number) not in self.refuted
            and attempt.speedup >= filters.min_speedup
            and (filters.drafts or attempt.origin != "draft")
            and (not filters.dialogue or attempt.origin == "draft" or is_dialogue(attempt))
        )

    def _rankings(self, runs: list[Row]) -> Iterable[list[Ref]]:
        """One for each device. Nothing outranks the winner of its run, which won the rematches."""
        same_baselines = len({(run["baseline"], run["protocol"]) for run in runs}) == 1
        measure = "speedup" if same_baselines else "over_eager"
        by_device = defaultdict(list)
        for order, run in enumerate(runs):
            passed = self.store.query(PASSED, [run["id"]])
            scores = {row["number"]: row[measure] or row["speedup"] for row in passed}
            for row in passed:
                score = scores[row["number"]]
                capped = min(score, scores.get(run["best"], score))
                rank = (-capped, row["number"] != run["best"], -score, order)
                by_device[row["hardware"] or ""].append((rank, Ref(run["id"], row["number"])))
        return ([ref for _, ref in sorted(by_device[name])] for name in sorted(by_device))

    def _distinct(self, refs: list[Ref]) -> Iterator[Ref]:
        seen = set()
        for ref in refs:
            attempt = self.store.attempt(*ref)
            if self.admits(attempt) and (key := fingerprint(attempt.code or "")) not in seen:
                seen.add(key)
                yield ref

    def _is_excluded(self, suite: str | None) -> bool:
        path = f"{suite}/".casefold()
        names = self.filters.excluded_suites if suite else ()
        return any(path.startswith(f"{name.rstrip('/')}/".casefold()) for name in names)

    def _is_wanted(self, run: Row) -> bool:
        filters = self.filters
        return (
            (not filters.runs or run["id"] in filters.runs)
            and filters.backend in (None, run["backend"])
            and filters.precision in (None, run["precision"])
            and (filters.protocol != "kernelbench" or run["protocol"] == "kernelbench")
        )

    def _objection(self, run: Row) -> str | None:
        if run["flawed"] and not self.filters.flawed:
            return "of a flawed problem, whose reference is constant, random or not finite"
        if self.filters.protocol not in (None, run["protocol"]):
            return "checked by KernelBench's rule alone (--protocol kernelbench takes those)"
        return None


def is_dialogue(attempt: Attempt) -> bool:
    return bool(attempt.messages and attempt.reply)
