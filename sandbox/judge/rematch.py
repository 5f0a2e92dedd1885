"""Two right candidates, timed afresh and in turn, so that neither had the luckier minute."""

import statistics
from contextlib import ExitStack

from sandbox.judge.contestant import Contestant
from sandbox.judge.prepared import Prepared
from sandbox.judge.refusal import Refusal
from sandbox.judge.statistics import median_interval
from sandbox.judge.timing import Entrant, Race
from sandbox.judge.trials import Sitting
from sandbox.verdict import Rematch


def rematch(prepared: Prepared, champion: str, challenger: str) -> Rematch:
    reference, exam = prepared.reference, prepared.exam

    def race() -> list[Entrant]:
        with ExitStack() as runners:
            with reference.device.work.hold(alone=False):
                entrants = [_enter(prepared, code, runners) for code in (champion, challenger)]
                if any(entrant.refusal for entrant in entrants):
                    return entrants
                contest = Race(reference, exam, entrants)
            with reference.device.work.hold(alone=True):
                contest.run()
        return entrants

    old, new = reference.device.with_room(race, 3 * prepared.needed_bytes // 2)
    if failure := new.refusal or old.refusal:
        text = f"The {'challenger' if new.refusal else 'champion'} failed: {failure.summary}"
        wins = not new.refusal and not failure.out_of_memory
        return Rematch(champion_ms=None, challenger_ms=None, challenger_wins=wins, text=text)
    for entrant in (old, new):
        entrant.bound_by_judges_clock(prepared.overhead_ms, reference.device.on_gpu)
    ratios = [a / b for a, b in zip(old.times_ms, new.times_ms, strict=True)]
    low, high = median_interval(ratios)
    return Rematch(
        champion_ms=old.time_ms(exam),
        challenger_ms=new.time_ms(exam),
        gain_ci=(low, high),
        challenger_wins=low > 1,
        text=f"Call by call, the challenger is {statistics.median(ratios):.3f}x as fast "
        f"(95%: {low:.3f} to {high:.3f}).",
    )


def _enter(prepared: Prepared, code: str, runners: ExitStack) -> Entrant:
    reference, exam = prepared.reference, prepared.exam
    runner = runners.enter_context(Contestant(prepared.venue, code, reference.settings.timeout_s))
    entrant = Entrant(runner, "timed", Sitting(reference, exam, runner))
    try:
        runner.load()
        runner.reserve("out", exam.benchmark.nbytes)
        runner.construct_with(entrant.instance, exam.usual.weights)
    except Refusal as refusal:
        entrant.refusal = refusal
    return entrant
