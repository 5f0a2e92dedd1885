"""Judging stored attempts again, for replays, imports and verified exports."""

from agent.answerers.exchange import Usage
from agent.store.records import Attempt, Claim, Kind, Run, Transcript
from agent.text import figure
from sandbox.problem import Problem
from sandbox.settings import Settings
from sandbox.verdict import Status

NOISE = 0.1


def unjudged_copy(
    transcript: Transcript,
    kind: Kind = "replay",
    settings: Settings | None = None,
    problem: Problem | None = None,
) -> Transcript:
    """A new run with the same tree of answers, whose old verdicts have become claims.

    The loop judges it as it would any run, and asks for nothing more.
    """
    old = transcript.run
    run = Run(
        kind=kind,
        problem=problem or old.problem,
        settings=settings or old.settings,
        search=old.search.but(draft=False, confirm=True, vary=True, examine=False),
        author=old.author,
        source=old.id,
    )
    answered = [each for each in transcript.attempts if not each.awaits_reply]
    return Transcript(run=run, attempts=tuple(_unjudged(each, run) for each in answered))


def change(attempt: Attempt) -> str | None:
    """How the verdict differs from the claim, if it does by more than noise."""
    claim, verdict = attempt.claim, attempt.verdict
    if claim is None or verdict is None:
        return None
    if claim.right != verdict.status.is_right or (
        claim.status in tuple(Status) and claim.status != verdict.status
    ):
        return f"was {claim.status}, is {verdict.status}"
    if not (claim.time_ms and verdict.time_ms):
        return None
    times = f"{figure(claim.time_ms)} ms, is {figure(verdict.time_ms)} ms"
    if claim.device and verdict.environment and claim.device != verdict.environment.device:
        speedup = f" ({figure(claim.speedup)}x on {claim.device})" if claim.speedup else ""
        return f"on another device was {times}{speedup}"
    return f"was {times}" if abs(verdict.time_ms / claim.time_ms - 1) > NOISE else None


def _unjudged(attempt: Attempt, run: Run) -> Attempt:
    verdict, reply = attempt.verdict, attempt.reply
    claim = attempt.claim
    if verdict:
        claim = Claim(
            status=verdict.status,
            right=verdict.status.is_right,
            time_ms=verdict.time_ms,
            speedup=verdict.speedup,
            device=verdict.environment.device if verdict.environment else None,
        )
    if reply and run.kind == "replay":
        # Nothing was paid for it this time.
        reply = reply.model_copy(update={"usage": Usage()})
    measured = ("verdict", "duplicate_of", "rival", "rematch", "confirmation", "variations")
    return attempt.but(run=run.id, reply=reply, claim=claim, **dict.fromkeys(measured))
