"""The built-in drafter's answers, as attempts like any other."""

import os

from agent.answerers.exchange import Reply
from agent.drafter.draft import CannotDraft, draft
from agent.errors import explain
from agent.loop.work import Work
from agent.store.records import Attempt


def add_drafts(work: Work) -> str | None:
    """Stores them, if they are due. Says why, if there are none."""
    run, attempts = work.run, work.transcript.attempts
    if not run.search.draft or any(each.origin != "file" for each in attempts):
        return None
    brief = work.prepare()
    try:
        drafts = draft(run.problem, run.settings, brief)
    except CannotDraft as why:
        return f"the drafter has nothing to offer: {why}"
    except Exception as error:
        # A model can still solve the problem.
        if run.author is None or os.environ.get("AGENT_DEBUG"):
            raise
        return f"the drafter failed: {explain(error)[1]}"
    work.save(
        *(
            Attempt(
                run=run.id,
                number=number,
                round=0,
                origin="draft",
                label=each.label,
                reply=Reply(content=each.reply),
            )
            for number, each in enumerate(drafts, len(attempts) + 1)
        )
    )
    return None
