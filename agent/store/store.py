"""The database. Threads may share a `Store`, and processes its file."""

import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from agent.errors import InputError
from agent.store import rows
from agent.store.connection import connect
from agent.store.locks import RunLocks
from agent.store.records import UNFINISHED, Asked, Attempt, Review, Run, Transcript
from agent.store.rows import Row

if TYPE_CHECKING:
    from sqlite_utils import Database

USAGE = """SELECT run, input_tokens, output_tokens, cost_usd FROM attempts WHERE run {0}
    UNION ALL SELECT run, input_tokens, output_tokens, cost_usd FROM reviews WHERE run {0}"""
TOKENS = "total(input_tokens) + total(output_tokens)"


class Store:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        self._connection = connect(path, create=create)
        self._mutex = threading.Lock()
        self._locks: RunLocks | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._mutex:
            self._connection.close()
            if self._locks:
                self._locks.close()

    def lock(self, name: str) -> bool:
        """Keeps other processes off a run until the store closes. False if one has it."""
        with self._mutex:
            self._locks = self._locks or RunLocks(self.path)
            return self._locks.take(name)

    def save(self, *records: Run | Asked) -> None:
        """Adds or updates them all, or none, and commits."""
        with self._mutex:
            db = self._db
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                for record in records:
                    _upsert(db, record)

    def stop(self, run_ids: Sequence[str], reason: str) -> None:
        """Marks those of the runs that are running as stopped."""
        with self._mutex, self._connection:
            self._connection.executemany(
                "UPDATE runs SET state = 'stopped', reason = ? WHERE id = ? AND state = 'running'",
                [(reason, run_id) for run_id in run_ids],
            )

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        """Reads to the end at once, since an open cursor would hold up every writer."""
        with self._mutex:
            cursor = self._connection.execute(sql, parameters)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, values, strict=True)) for values in cursor]

    def run_ids(self, where: str = "1", parameters: Sequence[object] = ()) -> list[str]:
        """Oldest first. `where` is SQL over `runs`."""
        found = self.query(f"SELECT id FROM runs WHERE {where} ORDER BY rowid", parameters)
        return [row["id"] for row in found]

    def unfinished(self) -> list[str]:
        return self.run_ids("state IN (?, ?, ?)", UNFINISHED)

    def find(self, name: str) -> str:
        """The run meant by an id, the start of one, `last`, or a problem's name (its latest)."""
        if name == "last":
            named = self.run_ids("rowid = (SELECT max(rowid) FROM runs)")
        else:
            named = self.run_ids("id = ?", [name]) or self.run_ids("problem = ?", [name])
        if named:
            return named[-1]
        begun = self.run_ids("id > ?1 AND id < ?1 || '~'", [name]) if name else []
        if len(begun) > 1:
            raise InputError(f"{len(begun)} runs start with {name!r}. Give more of the id.")
        if not begun:
            raise InputError(f"There is no run {name!r} in {self.path}. `agent runs` lists them.")
        return begun[0]

    def run(self, run_id: str) -> Run:
        [row] = self.query(
            "SELECT runs.*, problems.source AS problem_source, companions"
            " FROM runs JOIN problems USING (digest) WHERE id = ?",
            [run_id],
        )
        return rows.run_from(row)

    def attempt(self, run_id: str, number: int) -> Attempt:
        [row] = self.query("SELECT * FROM attempts WHERE run = ? AND number = ?", [run_id, number])
        return Attempt.model_validate(rows.decode(row))

    def transcript(self, run_id: str) -> Transcript:
        def of(table: str) -> list[Row]:
            found = self.query(f"SELECT * FROM {table} WHERE run = ? ORDER BY number", [run_id])
            return [rows.decode(row) for row in found]

        parts = {"run": self.run(run_id), "attempts": of("attempts"), "reviews": of("reviews")}
        return Transcript.model_validate(parts)

    def transcripts(
        self, where: str = "1", parameters: Sequence[object] = ()
    ) -> Iterator[Transcript]:
        """Oldest first, with one run in memory at a time."""
        return map(self.transcript, self.run_ids(where, parameters))

    def summaries(self, limit: int | None = None) -> list[Row]:
        """A short row for each of the latest runs, oldest first."""
        usage = USAGE.format("= runs.id")
        latest = self.query(
            f"""SELECT id AS run, problem, kind, state, runs.model, device, backend, precision,
                (SELECT count(*) FROM attempts WHERE run = runs.id) AS attempts,
                best, winner.speedup, winner.time_ms,
                (SELECT CAST({TOKENS} AS INTEGER) FROM ({usage})) AS tokens,
                (SELECT sum(cost_usd) FROM ({usage})) AS cost_usd, runs.created_at
            FROM runs LEFT JOIN attempts AS winner ON winner.run = id AND winner.number = best
            ORDER BY runs.rowid DESC LIMIT ?""",
            [-1 if limit is None else limit],
        )
        return latest[::-1]

    def spent(self, job: str) -> tuple[int, float]:
        """The tokens and dollars that a job's runs have used."""
        usage = USAGE.format("IN (SELECT id FROM runs WHERE job = ?1)")
        [row] = self.query(
            f"SELECT {TOKENS} AS tokens, total(cost_usd) AS usd FROM ({usage})", [job]
        )
        return int(row["tokens"]), row["usd"]

    @cached_property
    def _db(self) -> "Database":
        # Imported late: sqlite-utils loads numpy and pandas, which reading has no use for.
        from sqlite_utils import Database

        return Database(self._connection, execute_plugins=False)


def _upsert(db: "Database", record: Run | Asked) -> None:
    match record:
        case Run():
            db.table("problems").insert(rows.problem_row(record), ignore=True)
            db.table("runs").upsert(rows.run_row(record), pk="id")
        case Attempt():
            db.table("attempts").upsert(rows.attempt_row(record), pk=("run", "number"))
        case Review():
            db.table("reviews").upsert(rows.review_row(record), pk=("run", "number"))
