"""Records as rows, and back. Columns that repeat part of a JSON column are there for SQL."""

import json
from typing import Any

from agent.answerers.exchange import Reply
from agent.store.records import Attempt, Review, Run
from sandbox.record import Record

Row = dict[str, Any]

JSON_COLUMNS = frozenset(
    {"settings", "search", "author", "reviewer", "budget", "batch", "brief", "companions"}
    | {"messages", "reply", "verdict", "rematch", "confirmation", "variations", "claim"}
    | {"sizes", "capture"}
)


def problem_row(run: Run) -> Row:
    row = _encode(run.problem)
    texts = {name: row[name] for name in ("source", "companions", "sizes")}
    return {"digest": run.problem.digest, **texts}


def run_row(run: Run) -> Row:
    return _encode(run) | {
        "problem": run.problem.name,
        "digest": run.problem.digest,
        "capture": run.problem.capture and run.problem.capture.model_dump_json(),
        "suite": run.problem.suite,
        "suite_id": run.problem.suite_id,
        "flawed": bool(run.brief and run.brief.flaws),
        "model": run.author and run.author.model,
        "device": run.settings.device,
        "backend": run.settings.backend,
        "precision": run.settings.precision,
    }


def attempt_row(attempt: Attempt) -> Row:
    verdict = attempt.verdict
    figures = {
        "status": verdict and verdict.status.value,
        "speedup": verdict and verdict.speedup,
        "time_ms": verdict and verdict.time_ms,
        "hardware": verdict and verdict.environment and verdict.environment.device,
    }
    return _encode(attempt) | figures | _usage(attempt.reply)


def review_row(review: Review) -> Row:
    return _encode(review) | _usage(review.reply)


def run_from(row: Row) -> Run:
    """From a row of `runs`, joined with its problem's `problem_source` and other texts."""
    fields = decode(row)
    problem = fields | {"name": row["problem"], "source": row["problem_source"]}
    return Run.model_validate(fields | {"problem": problem})


def decode(row: Row) -> Row:
    return {
        name: json.loads(value) if name in JSON_COLUMNS and value is not None else value
        for name, value in row.items()
    }


def _encode(record: Record) -> Row:
    return {
        name: json.dumps(value, ensure_ascii=False)
        if name in JSON_COLUMNS and value is not None
        else value
        for name, value in json.loads(record.model_dump_json()).items()
    }


def _usage(reply: Reply | None) -> Row:
    return {
        "model": reply and reply.model,
        "input_tokens": reply and reply.usage.input_tokens,
        "output_tokens": reply and reply.usage.output_tokens,
        "cost_usd": reply and reply.usage.cost_usd,
    }
