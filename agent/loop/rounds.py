"""The loop. It starts from whatever is stored, so solving, resuming and batches are one."""

from agent.loop.asking import add_round
from agent.loop.budget import over_budget
from agent.loop.drafting import add_drafts
from agent.loop.examining import examined
from agent.loop.judging import settle
from agent.loop.reviewing import review_last_round
from agent.loop.winner import crown, vouch
from agent.loop.work import Ending, Work
from agent.search import next_moves, reason_to_stop


def advance(work: Work) -> Ending:
    """Takes a run as far as it can go."""
    if work.job.failure:
        raise work.job.failure
    if work.run.brief is None and (ending := over_budget(work)):
        return ending
    # Before any token is spent. Between batches, a machine with no device can write the next.
    if work.run.brief is None or not work.run.batch:
        work.prepare()
    if why_no_draft := add_drafts(work):
        if work.run.author is None and not work.transcript.attempts:
            return Ending("finished", why_no_draft)
        work.note(why_no_draft)

    ending = search(work)
    if ending.state != "waiting":
        vouch(work)
    # Nothing waits on the last review, so it is not worth a batch of its own.
    if ending.state == "finished" and not work.run.batch:
        review_last_round(work)
    return ending


def search(work: Work) -> Ending:
    while True:
        unsettled = settle(work)
        leader = crown(work)
        if unsettled:
            return unsettled
        if reason := reason_to_stop(work.transcript):
            return Ending("finished", reason)
        if leader and work.is_prepared:
            work.save_measured(examined(work, leader, "counters"))
        if ending := review_last_round(work) or over_budget(work):
            return ending
        add_round(work, next_moves(work.transcript))
