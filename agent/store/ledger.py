"""The database as plain rows. A command that needs no records does not wait for pydantic."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from agent.errors import InputError
from agent.store.connection import connect

USAGE = """SELECT run, input_tokens, output_tokens, cost_usd FROM attempts WHERE run {0}
    UNION ALL SELECT run, input_tokens, output_tokens, cost_usd FROM reviews WHERE run {0}"""
TOKENS = "total(input_tokens) + total(output_tokens)"


class Ledger:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        self._connection = connect(path, create=create)
        self._mutex = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._mutex:
            self._connection.close()

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[dict[str, Any]]:
        """Reads to the end at once, since an open cursor would hold up every writer."""
        with self._mutex:
            cursor = self._connection.execute(sql, parameters)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, values, strict=True)) for values in cursor]

    def run_ids(self, where: str = "1", parameters: Sequence[object] = ()) -> list[str]:
        """Oldest first. `where` is SQL over `runs`."""
        found = self.query(f"SELECT id FROM runs WHERE {where} ORDER BY rowid", parameters)
        return [row["id"] for row in found]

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

    def summaries(self, limit: int | None = None) -> list[dict[str, Any]]:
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
