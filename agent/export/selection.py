"""Which kernels go into a dataset. It ranks on the figures alone, and reads code as needed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from agent.duplicates import fingerprint
from agent.errors import InputError
from agent.ranking import is_verified
from agent.store.records import Attempt, Run
from agent.store.rows import Row
from agent.store.store import Store
from sandbox.settings import Backend, Precision, Protocol

RUNS = """SELECT id, problem, digest, suite, suite_id, flawed, best, backend, precision,
    json_extract(settings, '$.mode') AS mode,
    coalesce(json_extract(settings, '$.backward'), 0) AS backward,
    json_extract(settings, '$.protocol') AS protocol,
    json_extract(settings, '$.baseline') AS baseline
    FROM runs ORDER BY suite, CAST(suite_id AS INTEGER), problem, created_at, id"""
PASSED = """SELECT number, speedup, hardware,
    json_extract(verdict, '$.baselines_ms.eager') / time_ms AS over_eager
    FROM attempts WHERE run = ? AND status = 'ok' AND duplicate_of IS NULL"""
FAILED_A_REMATCH = """SELECT run, rival AS number FROM attempts
    WHERE rival IS NOT NULL AND json_extract(rematch, '$.champion_ms') IS NULL"""
FAILED_A_REPLAY = """SELECT old.id AS run, number FROM runs AS new
    JOIN runs AS old ON old.id = new.source AND old.digest = new.digest
    JOIN attempts ON attempts.run = new.id
    WHERE status IN ('mismatch', 'violation', 'no_kernel')"""
SETTINGS = ("backend", "precision", "protocol")


class Ref(NamedTuple):
    run: str
    number: int


Pick = tuple[Ref, ...]
"""The attempts that one row is made of, the good one first."""


class Kernel(NamedTuple):
    run: Run
    attempt: Attempt


@dataclass(frozen=True)
class Filters:
    """An empty one lets everything through."""

    runs: Sequence[str] = ()
    suites: Sequence[str] = ()
    excluded_suites: Sequence[str] = ()
    hardware: str = ""
    backend: Backend | None = None
    precision: Precision | None = None
    protocol: Protocol | None = None
    min_speedup: float = 0
    top: int = 1
    drafts: bool = True


class Selection:
    def __init__(
        self, store: Store, filters: Filters, *, dialogues: bool = False, benchmark: bool = False
    ) -> None:
        """`dialogues` need a prompt. For a `benchmark`, KernelBench's own rule is good enough."""
        self.store, self.filters = store, filters
        self._dialogues, self._benchmark = dialogues, benchmark
        self._run = lru_cache(maxsize=16)(store.run)
        self.refuted = {
            Ref(**row) for sql in (FAILED_A_REMATCH, FAILED_A_REPLAY) for row in store.query(sql)
        }
        """Attempts that passed once, and failed when they ran again."""
        wanted = wanted_runs(store, filters)
        self.runs = {run["id"]: run for run in wanted if not self._objection(run)}
        self.left_out = Counter(filter(None, map(self._objection, wanted)))
        """How many runs, by a reason that the user did not choose."""
        self.judged_again: dict[Ref, tuple[Store, str]] = {}
        """The run that holds an attempt's newer verdict."""

    def load(self, ref: Ref) -> Kernel:
        attempt = self.store.attempt(*ref)
        if ref not in self.judged_again:
            return Kernel(self._run(ref.run), attempt)
        store, run_id = self.judged_again[ref]
        fresh = store.attempt(run_id, ref.number)
        attempt = attempt.but(
            verdict=fresh.verdict,
            confirmation=fresh.confirmation or attempt.confirmation,
            variations=fresh.variations or attempt.variations,
        )
        return Kernel(store.run(run_id).but(id=ref.run), attempt)

    def best(self) -> list[Pick]:
        """The top kernels of each problem, device, precision, mode and kind of pass."""
        groups = defaultdict(list)
        for run in self.runs.values():
            groups[run["digest"], run["precision"], run["mode"], run["backward"]].append(run)
        picks: list[Pick] = []
        for runs in groups.values():
            seen: set[tuple[str, str]] = set()
            for ranking in self._rankings(runs):
                picks += ((ref,) for ref in islice(self._unseen(ranking, seen), self.filters.top))
        return picks

    def admits(self, attempt: Attempt) -> bool:
        """It is good enough to learn from."""
        return (
            is_verified(attempt)
            and Ref(attempt.run, attempt.number) not in self.refuted
            and attempt.speedup >= self.filters.min_speedup
            and self.filters.hardware.casefold() in hardware_of(attempt).casefold()
            and self.takes_kind_of(attempt)
        )

    def takes_kind_of(self, attempt: Attempt) -> bool:
        if attempt.origin == "draft":
            return self.filters.drafts
        return bool(attempt.messages) or not self._dialogues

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

    def _unseen(self, refs: list[Ref], seen: set[tuple[str, str]]) -> Iterator[Ref]:
        """The same code on another device is another measurement, but not another dialogue."""
        for ref in refs:
            attempt = self.load(ref).attempt
            if self.admits(attempt):
                hardware = "" if self._dialogues else hardware_of(attempt)
                if (key := (hardware, fingerprint(attempt.code or ""))) not in seen:
                    seen.add(key)
                    yield ref

    def _objection(self, run: Row) -> str | None:
        is_lenient = run["protocol"] == "kernelbench"
        if run["flawed"] and not (is_lenient and self._benchmark):
            return "on a flawed problem, whose reference is constant, random or not finite"
        if is_lenient and not (self._benchmark or self.filters.protocol):
            return "checked by KernelBench's rule alone (--protocol kernelbench takes those)"
        return None


def wanted_runs(store: Store, filters: Filters) -> list[Row]:
    """In an order that does not depend on how the database was put together."""
    runs, named = store.query(RUNS), set(filters.runs)
    # A copy of a benchmark's problem is still that problem, wherever it was saved.
    excluded = {run["digest"] for run in runs if _is_in(run["suite"], filters.excluded_suites)}
    return [
        run
        for run in runs
        if run["digest"] not in excluded
        and (not named or run["id"] in named)
        and (not filters.suites or _is_in(run["suite"], filters.suites))
        and all(getattr(filters, name) in (None, run[name]) for name in SETTINGS)
    ]


def check_suites(store: Store, names: Iterable[str]) -> None:
    """A misspelt name must not let a benchmark into training data in silence."""
    suites = [row["suite"] for row in store.query("SELECT DISTINCT suite FROM runs ORDER BY 1")]
    known = [*filter(None, suites), "KernelBench", "fuseloop"]
    for name in names:
        if not _is_in(name, ["KernelBench"]) and not any(_is_in(each, [name]) for each in known):
            raise InputError(f"There is no suite {name!r}. Known: {', '.join(sorted(set(known)))}.")


def hardware_of(attempt: Attempt) -> str:
    environment = attempt.verdict.environment if attempt.verdict else None
    return environment.device if environment else ""


def _is_in(suite: str | None, names: Iterable[str]) -> bool:
    """`KernelBench` holds `KernelBench/level2`."""
    prefixes = tuple(f"{name.rstrip('/')}/".casefold() for name in names)
    return suite is not None and f"{suite}/".casefold().startswith(prefixes)
