"""Where our verdicts differ from those that came with the attempts."""

from collections import Counter
from collections.abc import Iterable, Iterator

from rich.console import RenderableType

from agent.display.attempts import status_cell
from agent.display.tables import table
from agent.store.records import Transcript
from agent.text import one_line
from sandbox.verdict import Status

COLUMNS = ("problem", "run", ">#", "was", "is", "why")


def disagreements(transcripts: Iterable[Transcript]) -> Iterator[RenderableType]:
    rows = []
    counts: Counter[tuple[bool | None, str]] = Counter()
    for transcript in transcripts:
        run = transcript.run
        for attempt in transcript.attempts:
            claim, verdict = attempt.claim, attempt.verdict
            if verdict is None:
                continue
            status = verdict.status
            counts[claim.right if claim else None, status if status.is_right else "wrong"] += 1
            if claim and claim.right != (status is Status.OK) and claim.status != status:
                was, why = claim.status, one_line(verdict.summary, 120)
                rows.append(
                    (run.problem.name, run.id, attempt.number, was, status_cell(attempt), why)
                )
    if rows:
        yield table(COLUMNS, rows)
    for said, words in ((True, "as right"), (False, "as wrong"), (None, "with no verdict")):
        ok, idle, wrong = (counts[said, each] for each in (Status.OK, Status.NO_KERNEL, "wrong"))
        if total := ok + idle + wrong:
            yield (
                f"Recorded {words}: {total}."
                f" Here: {ok} ok, {idle} right with no kernel of their own, {wrong} failed."
            )
