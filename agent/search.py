"""What to ask next, and when to stop: pure functions of the stored attempts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice, takewhile, zip_longest
from typing import NamedTuple

from agent.plural import counted
from agent.ranking import contenders, ranked
from agent.store.records import Attempt, Run, Transcript

NEAR_FLOOR = 1.15
PLATEAU_GAIN = 1.03
PLATEAU_ROUNDS = 2
FRUITLESS_ROUNDS = 5
MOST_ROUNDS = 10

LEADERS = 3
LEADER_SHARE = 0.5
"""Of the best speedup. Anything slower is left."""
MOST_REPAIRS = 2
MOST_REVIEWED = 8

IMPROVEMENTS = ("tune", "rethink", "fuse_more")
REPAIRS = ("repair", "simplify")


class Move(NamedTuple):
    parent: int | None
    strategy: str | None


def reason_to_stop(transcript: Transcript) -> str | None:
    run, done = transcript.run, transcript.last_round
    if run.kind != "solve" or run.author is None:
        return "every candidate is judged"
    if rounds := run.search.rounds or (1 if run.search.independent else None):
        return f"{counted(rounds, 'round')} done" if done >= rounds else None
    if done == 0:
        return None
    best = _best_speedup(transcript, done)
    if not best:
        return f"nothing right in {done} rounds" if done >= FRUITLESS_ROUNDS else None
    if run.brief and run.brief.baseline_ms / best <= NEAR_FLOOR * run.brief.floor_ms:
        return "near the floor"
    if best < PLATEAU_GAIN * _best_speedup(transcript, done - PLATEAU_ROUNDS):
        return f"no gain in {PLATEAU_ROUNDS} rounds"
    return f"{done} rounds done" if done >= MOST_ROUNDS else None


def next_moves(transcript: Transcript) -> list[Move]:
    """One for each sample of the next round."""
    search = transcript.run.search
    given: list[int | None] = [each.number for each in transcript.attempts if each.origin == "file"]
    if search.independent:
        return [Move(given[0] if given else None, None)] * search.samples
    starts: Sequence[int | None] = given or [None]
    parents = _worth_following(transcript) if transcript.last_round else starts
    tried = Counter(each.parent for each in transcript.attempts if each.origin == "model")
    moves = []
    for parent in islice(cycle(parents), search.samples):
        strategies = _strategies(transcript, transcript.attempt(parent))
        moves.append(Move(parent, strategies[tried[parent] % len(strategies)]))
        tried[parent] += 1
    return moves


def up_for_review(transcript: Transcript, round_: int | None) -> list[Attempt]:
    """The judged attempts of a round, or of the whole run; of too many, the best and the worst."""
    judged = [each for each in ranked(transcript) if each.verdict and round_ in (None, each.round)]
    if len(judged) > MOST_REVIEWED:
        judged = judged[: MOST_REVIEWED - 2] + judged[-2:]
    return sorted(judged, key=lambda each: each.number)


def opening_strategies(run: Run) -> list[str]:
    """Those that suit the problem and the settings, the most promising first."""
    multiplies = bool(run.brief and run.brief.flops)
    precision = run.settings.precision
    suits = {
        "algebra": True,
        "fuse_all": multiplies,
        "epilogue": multiplies,
        "tensor_cores": multiplies and run.settings.on_gpu and precision != "fp32",
        "mixed_precision": precision in ("fp16", "bf16"),
        "bandwidth": True,
    }
    return [name for name, suited in suits.items() if suited]


def _strategies(transcript: Transcript, parent: Attempt | None) -> Sequence[str]:
    if parent is None:
        return opening_strategies(transcript.run)
    if parent not in contenders(transcript):
        # After a repair that failed, something simpler comes first.
        return REPAIRS[::-1] if _failures_in_a_row(transcript, parent) > 1 else REPAIRS
    if parent.origin == "draft" or _mostly_library(parent):
        return ("rethink", "fuse_more", "tune")
    return IMPROVEMENTS


def _mostly_library(attempt: Attempt) -> bool:
    """Tuning its own kernels cannot gain much."""
    kernels = attempt.verdict.kernels if attempt.verdict else ()
    return sum(each.time_ms if each.own else -each.time_ms for each in kernels) < 0


def _worth_following(transcript: Transcript) -> list[int | None]:
    """Failures to repair and leaders to improve, in turn; then the best again, and a new start."""
    failures, leaders = list(_repairable(transcript)), _leaders(transcript)
    in_turn = [each for each in chain(*zip_longest(failures, leaders)) if each]
    return [*(each.number for each in in_turn + leaders[:1]), None]


def _repairable(transcript: Transcript) -> Iterator[Attempt]:
    """The last round's failures, those that came nearest to a right answer first."""
    contending = contenders(transcript)
    latest = [each for each in transcript.attempts if each.round == transcript.last_round]
    for attempt in sorted(latest, key=lambda each: -_trials_passed(each)):
        # Where a change brought no code, its parent is the better place to go on from.
        has_substance = attempt.code is not None or attempt.parent is None
        is_dead_end = (
            attempt.duplicate_of is not None
            or _failures_in_a_row(transcript, attempt) > MOST_REPAIRS
        )
        if attempt not in contending and has_substance and not is_dead_end:
            yield attempt


def _leaders(transcript: Transcript) -> list[Attempt]:
    """The fastest of each family, unless it is far behind or every change to it has been tried."""
    contending = contenders(transcript)
    children = Counter(each.parent for each in transcript.attempts)
    families: dict[int, Attempt] = {}
    for attempt in contending:
        root = transcript.lineage(attempt)[0]
        families.setdefault(0 if root.origin == "draft" else root.number, attempt)
    leaders = [
        each
        for each in families.values()
        if each.speedup >= LEADER_SHARE * contending[0].speedup
        and (each is contending[0] or children[each.number] < len(IMPROVEMENTS))
    ]
    return leaders[:LEADERS]


def _failures_in_a_row(transcript: Transcript, attempt: Attempt) -> int:
    contending = contenders(transcript)
    backwards = reversed(transcript.lineage(attempt))
    return len(list(takewhile(lambda each: each not in contending, backwards)))


def _trials_passed(attempt: Attempt) -> int:
    if attempt.code is None or attempt.verdict is None:
        return -1
    return sum(trial.outcome == "passed" for trial in attempt.verdict.trials)


def _best_speedup(transcript: Transcript, round_: int) -> float:
    """Of the model's own attempts up to a round, so that a good draft does not cut it short."""
    own = [each.speedup for each in contenders(transcript) if 0 < each.round <= round_]
    return max(own, default=0.0)
