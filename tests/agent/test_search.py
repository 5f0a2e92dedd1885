import pytest

from agent.ranking import ranked, standing
from agent.search import Move, next_moves, reason_to_stop
from sandbox.settings import Settings
from sandbox.verdict import KernelTime, Rematch
from tests.agent.scripted_judges import brief_on, verdict_of
from tests.agent.stories import story, tried


def strategies(transcript):
    return [move.strategy for move in next_moves(transcript)]


def parents(transcript):
    return [move.parent for move in next_moves(transcript)]


def met(rival, champion_ms, challenger_ms):
    wins = challenger_ms is not None and challenger_ms < champion_ms
    times = {"champion_ms": champion_ms, "challenger_ms": challenger_ms}
    return {"rival": rival, "rematch": Rematch(**times, challenger_wins=wins, text="")}


def test_each_sample_opens_with_a_strategy_that_the_settings_allow():
    half = Settings(device="cuda", backend="cuda", precision="fp16")
    usual = ["algebra", "fuse_all", "epilogue", "tensor_cores"]
    assert strategies(story(samples=5, settings=half)) == [*usual, "mixed_precision"]
    assert strategies(story(samples=5)) == [*usual, "bandwidth"]
    assert "tensor_cores" not in strategies(story(samples=9, settings=Settings()))
    assert strategies(story(brief=brief_on(flops=0))) == ["algebra", "bandwidth"]


def test_the_first_round_does_not_start_from_the_draft_but_a_later_one_may():
    draft = tried(0, 1.0, origin="draft")
    assert parents(story(draft)) == [None, None]
    assert next_moves(story(draft, tried(1, 5.0)))[0] == Move(1, "rethink")


def test_a_failure_is_repaired_while_the_best_is_improved():
    moves = next_moves(story(tried(1, 2.0), tried(1, "compile_error")))
    assert moves == [Move(2, "repair"), Move(1, "tune")]


def test_close_leaders_are_all_improved_and_a_far_one_is_left():
    assert parents(story(tried(1, 1.5), tried(1, 1.0), tried(1, 9.0), samples=4)) == [2, 1, 2, None]


def test_an_attempt_gives_way_to_its_faster_child():
    assert next_moves(story(tried(1, 1.5), tried(2, 1.0, 1))) == [
        Move(2, "tune"),
        Move(2, "rethink"),
    ]


def test_a_change_that_gained_nothing_is_followed_by_another_kind():
    assert next_moves(story(tried(1, 1.0), tried(2, 1.2, 1), samples=1)) == [Move(1, "rethink")]


def test_time_spent_in_a_library_calls_for_a_new_design():
    kernels = [
        KernelTime(name="cudnn", time_ms=0.9, launches=1, own=False),
        KernelTime(name="epilogue", time_ms=0.1, launches=1, own=True),
    ]
    attempt = tried(1, 1.0, verdict=verdict_of("ok", kernels=kernels))
    assert strategies(story(attempt, samples=1)) == ["rethink"]


def test_a_line_of_failures_is_simplified_and_then_left():
    failures = [tried(1, "mismatch"), tried(2, "mismatch", 1), tried(3, "timeout", 2)]
    assert next_moves(story(*failures[:2], samples=1)) == [Move(2, "simplify")]
    assert next_moves(story(*failures, samples=1)) == [Move(None, "fuse_all")]


def test_a_change_with_no_code_is_not_built_on():
    assert parents(story(tried(1, 1.0), tried(2, "no_code", 1), samples=1)) == [1]


@pytest.mark.parametrize(
    ("results", "reason"),
    [
        ([], None),
        ([0.11], "near the floor"),
        ([2.0, 1.99], None),
        ([2.0, 1.99, "mismatch"], "no gain in 2 rounds"),
        ([2.0, 2.0, 1.0], None),
        (["mismatch"] * 4, None),
        (["mismatch"] * 5, "nothing right in 5 rounds"),
        ([20 - n for n in range(10)], "10 rounds done"),
    ],
)
def test_unless_told_it_stops_near_the_floor_or_on_a_plateau(results, reason):
    attempts = [tried(round_, result) for round_, result in enumerate(results, 1)]
    assert reason_to_stop(story(*attempts)) == reason


def test_told_how_many_rounds_it_runs_them_all():
    assert reason_to_stop(story(tried(1, 0.1), rounds=2)) is None
    assert reason_to_stop(story(tried(1, 0.1), tried(2, 0.1), rounds=2)) == "2 rounds done"


def test_a_faster_attempt_is_a_challenger_until_it_has_met_the_champion():
    champion, challenger = standing(story(tried(1, 3.0), tried(1, 2.0), tried(2, 1.0)))
    assert (champion.number, challenger.number) == (2, 3)
    assert standing(story(tried(1, 2.0), tried(2, 1.0, **met(1, 2.0, 1.0)))).champion.number == 2


def test_a_loser_meets_the_next_champion_when_the_first_is_disqualified():
    fallen = tried(2, 2.0, confirmation=verdict_of("mismatch"), **met(1, 3.0, 2.0))
    champion, challenger = standing(story(tried(1, 3.0), fallen, tried(3, 1.9, **met(2, 2.0, 2.1))))
    assert (champion.number, challenger.number) == (1, 3)


def test_a_challenger_that_fails_in_its_rematch_is_out():
    told = story(tried(1, 2.0), tried(2, 1.0, **met(1, 2.0, None)))
    assert [each.number for each in ranked(told)] == [1, 2]
    assert standing(told) == (told.attempt(1), None)
