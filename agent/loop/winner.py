"""What it takes to become the best attempt, and to stay so."""

from agent.loop.examining import examined
from agent.loop.work import Work
from agent.ranking import standing
from agent.store.records import Attempt


def crown(work: Work) -> Attempt | None:
    """Holds the rematches that are due, and records the best attempt."""
    while True:
        champion, challenger = standing(work.transcript)
        best = champion.number if champion else None
        if best != work.run.best:
            work.save(work.run.but(best=best))
        if champion is None or challenger is None:
            return champion
        _rematch(work, champion, challenger)


def vouch(work: Work) -> None:
    """Confirms the winner with the stock build, or the next best if it fails; then varies it."""
    search = work.run.search
    while (winner := crown(work)) and search.confirm and _is_unconfirmed(winner):
        _confirm(work, winner)
    if winner and search.vary and winner.variations is None:
        _vary(work, winner)


def _is_unconfirmed(attempt: Attempt) -> bool:
    built_fast = attempt.verdict is not None and attempt.verdict.build == "fast"
    return built_fast and attempt.confirmation is None


def _rematch(work: Work, champion: Attempt, challenger: Attempt) -> None:
    assert champion.code and challenger.code
    judges, run = work.judges, work.run
    work.doing(f"timing attempt {challenger.number} against {champion.number}")
    rematch = judges.rematch(run.problem, run.settings, champion.code, challenger.code)
    met = [challenger.but(rival=champion.number, rematch=rematch)]
    if rematch.champion_ms is None and rematch.challenger_wins:
        # Its failure goes on its own record, since the challenger's is replaced at its next match.
        sides = {"champion_ms": rematch.challenger_ms, "challenger_ms": None}
        lost = rematch.model_copy(update={**sides, "challenger_wins": False})
        met.append(champion.but(rival=challenger.number, rematch=lost))
    work.save_measured(*met)
    outcome = "beats" if rematch.challenger_wins else "does not beat"
    work.note(f"attempt {challenger.number} {outcome} {champion.number}: {rematch.text}")


def _confirm(work: Work, winner: Attempt) -> None:
    assert winner.code
    judges, run = work.judges, work.run
    work.doing(f"confirming attempt {winner.number} with the stock build")
    with work.job.judging:
        verdict = judges.judge(run.problem, run.settings, winner.code, stock_build=True)
    work.save_measured(winner.but(confirmation=verdict))
    work.note(f"attempt {winner.number} with the stock build: {verdict.status}: {verdict.summary}")


def _vary(work: Work, winner: Attempt) -> None:
    assert winner.code
    judges, run = work.judges, work.run
    work.doing(f"trying attempt {winner.number} at other sizes")
    variations = judges.vary(run.problem, run.settings, winner.code)
    work.save_measured(examined(work, winner, "sanitizer").but(variations=variations))
