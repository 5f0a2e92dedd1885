"""Takes each attempt from where it is to a verdict."""

import threading

from agent.duplicates import fingerprint
from agent.extract import extract
from agent.loop.asking import ask
from agent.loop.examining import crashed_on_device, examined
from agent.loop.threads import gather
from agent.loop.work import Ending, Work
from agent.store.records import Attempt
from sandbox.verdict import Finding, Status, Verdict


def settle(work: Work) -> Ending | None:
    """Asks for and judges all that is pending, at once. An ending says why some still is."""
    pending = [each for each in work.transcript.attempts if each.verdict is None]
    if not pending:
        return None
    if work.run.kind == "eval":
        work.job.judges.spread(work.run.problem, work.run.settings, len(pending))
    originals = _Originals(work)

    def complete(attempt: Attempt) -> Ending | None:
        answered = ask(work, attempt) if attempt.awaits_reply else attempt
        if isinstance(answered, Ending):
            return answered
        _judge(work, answered, originals)
        return None

    endings = gather(complete, pending, work.job.jobs + work.job.judging_slots)
    return next(filter(None, endings), None)


class _Originals:
    """The first attempt with each piece of code. Its copies wait for its verdict."""

    def __init__(self, work: Work) -> None:
        self._turns: dict[str, threading.Lock] = {}
        self.judged = {
            fingerprint(each.code): each
            for each in work.transcript.attempts
            if each.code and each.verdict and each.duplicate_of is None
        }

    def turn(self, key: str) -> threading.Lock:
        return self._turns.setdefault(key, threading.Lock())


def _judge(work: Work, attempt: Attempt, originals: _Originals) -> None:
    code, reason = _code_of(attempt)
    if code is None:
        _record(work, attempt.but(verdict=Verdict(status=Status.NO_CODE, summary=reason)))
        return
    attempt = attempt.but(code=code)
    key = fingerprint(code)
    with originals.turn(key):
        if original := originals.judged.get(key):
            _record(work, _as_copy(attempt, original))
            return
        judges = work.judges
        with work.job.judging:
            work.doing(f"judging attempt {attempt.number}")
            verdict = judges.judge(work.run.problem, work.run.settings, code)
        attempt = attempt.but(verdict=verdict)
        if crashed_on_device(attempt):
            attempt = examined(work, attempt, "sanitizer")
        originals.judged[key] = _record(work, attempt)


def _code_of(attempt: Attempt) -> tuple[str | None, str]:
    """The code, or else why there is none."""
    if attempt.code is None and attempt.reply:
        found = extract(attempt.reply.content, attempt.reply.finish_reason)
        return found.code, found.reason or ""
    has_model = attempt.code is not None and "ModelNew" in attempt.code
    return (attempt.code, "") if has_model else (None, "the file defines no ModelNew")


def _as_copy(attempt: Attempt, original: Attempt) -> Attempt:
    assert original.verdict is not None
    finding = Finding(
        kind="duplicate",
        text=f"The same code as attempt {original.number}, but for comments and layout:"
        " it was not judged again.",
    )
    findings = (finding, *original.verdict.findings)
    verdict = original.verdict.model_copy(update={"findings": findings})
    return attempt.but(verdict=verdict, duplicate_of=original.number)


def _record(work: Work, attempt: Attempt) -> Attempt:
    work.save_measured(attempt)
    work.job.progress.judged(work.transcript, attempt)
    return attempt
