"""The database as records. Threads may share a `Store`, and processes its file."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from agent.store import rows
from agent.store.ledger import Ledger
from agent.store.locks import RunLocks
from agent.store.records import UNFINISHED, Asked, Attempt, Review, Run, Transcript
from agent.store.rows import Row

if TYPE_CHECKING:
    from sqlite_utils import Database


class Store(Ledger):
    def __init__(self, path: Path, *, create: bool = False) -> None:
        super().__init__(path, create=create)
        self._locks: RunLocks | None = None

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self._locks:
            self._locks.close()

    def lock(self, name: str) -> bool:
        """Keeps other stores off a run until this one closes. False if one has it."""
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

    def unfinished(self) -> list[str]:
        return self.run_ids("state IN (?, ?, ?)", UNFINISHED)

    def run(self, run_id: str) -> Run:
        [row] = self.query(
            "SELECT runs.*, problems.source AS problem_source, companions, sizes"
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
