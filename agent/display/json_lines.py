"""What `--json` prints. The names are a contract."""

import json
from pathlib import Path
from typing import Any

import click

from agent.store.records import Attempt, Transcript


def print_json(value: dict[str, Any]) -> None:
    click.echo(json.dumps(value))


def attempt_json(attempt: Attempt, *, whole: bool = False) -> dict[str, Any]:
    """The verdict's fields at the top, beside the attempt's own. `whole` adds the long texts."""
    long_texts = set() if whole else {"messages", "strategy_line", "reply", "code"}
    fields = json.loads(attempt.model_dump_json(exclude=long_texts))
    verdict = fields.pop("verdict") or {"status": None}
    candidate = attempt.label if attempt.origin == "file" else f"{attempt.run}/{attempt.number}"
    return {
        "candidate": candidate,
        **verdict,
        **fields,
        "variations": fields["variations"] or verdict.get("variations", []),
        "usage": attempt.reply and attempt.reply.usage.model_dump(),
    }


def run_json(transcript: Transcript, kernel: Path | None = None) -> dict[str, Any]:
    run, best = transcript.run, transcript.best
    tokens, dollars = transcript.spent
    judged = [attempt_json(each) for each in transcript.attempts if each.verdict]
    return {
        "run": run.id,
        "problem": run.problem.name,
        "state": run.state,
        "reason": run.reason,
        "attempts": judged,
        "pending": len(transcript.attempts) - len(judged),
        "best": best and attempt_json(best),
        "kernel": kernel and str(kernel),
        "flaws": [flaw.model_dump() for flaw in run.brief.flaws] if run.brief else [],
        "tokens": tokens,
        "cost_usd": dollars or None,
    }
