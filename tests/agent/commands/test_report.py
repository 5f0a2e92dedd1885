"""The scores that `agent report` prints."""

import pytest

from agent.answerers.exchange import ModelOptions
from sandbox.brief import Flaw
from sandbox.settings import Settings
from tests.agent.scripted_judges import verdict_of
from tests.agent.stored_runs import draft, finished, save, timed
from tests.agent.stories import tried

CONSTANT = (Flaw(kind="constant", text="It gives zeros."),)


def test_failures_are_counted_in_and_the_measures_stand_apart(agent):
    save(
        finished(timed(1, 5.0), tried(1, "mismatch"), timed(2, 1.25), name="a"),
        finished(tried(1, "timeout"), timed(1, 20.0), name="b"),
        finished(
            tried(1, "no_kernel"), timed(1, 1.0, confirmation=verdict_of("mismatch")), name="c"
        ),
        finished(tried(1, "no_code"), tried(1, "mismatch"), timed(2, 5.0), name="d"),
    )
    [score] = agent.json("report")
    best, first = score["best_of_run"], score["first_sample"]
    assert (score["problems"], score["cost_usd"], score["tokens"]) == (4, 5.0, 1200)
    assert (best["correct"], best["fast_p"]["1"], best["fast_p"]["2"]) == (0.75, 0.5, 0.25)
    assert (best["geomean"], best["geomean_all"], best["median"]) == pytest.approx((2, 2, 1.25))
    assert (first["correct"], first["median"]) == (0.25, 0)
    assert {k: each["correct"] for k, each in score["pass_at_k"].items()} == {"1": 0.25, "2": 0.5}
    rows = [line.split() for line in agent("report").stdout.splitlines()]
    assert ["best", "of", "run", "75%", "50%", "25%", "2x", "2x", "1.25x"] in rows


def test_independent_rounds_and_duplicates_are_samples(agent):
    attempts = [timed(1, 2.0), timed(2, 2.0, duplicate_of=1), *[tried(3, "mismatch")] * 4]
    save(finished(*attempts, independent=True))
    [score] = agent.json("report")
    rates = {k: each["correct"] for k, each in score["pass_at_k"].items()}
    assert rates == pytest.approx({"1": 2 / 6, "5": 1, "6": 1})


def test_a_model_gets_no_credit_for_a_draft(agent):
    save(finished(draft(1.0), tried(1, "mismatch"), draft=True), finished(name="q", draft=True))
    correct = {each["model"]: each["best_of_run"]["correct"] for each in agent.json("report")}
    assert correct == {"drafter": 0.5, "m": 0}


def test_suites_models_devices_and_replays_are_scored_apart(agent):
    save(
        finished(timed(1, 1.0)),
        finished(timed(1, 1.0), name="7_C", suite="KernelBench/level2"),
        finished(timed(1, 1.0), run={"author": ModelOptions(model="n")}),
        finished(timed(1, 1.0), run={"kind": "replay"}),
        finished(timed(1, 1.0), card="Card B"),
    )
    assert [(each["hardware"], each["suite"], each["model"]) for each in agent.json("report")] == [
        ("Card A", "KernelBench/level2", "m"),
        ("Card A", "other", "m"),
        ("Card A", "other", "m (replay)"),
        ("Card A", "other", "n"),
        ("Card B", "other", "m"),
    ]
    assert len(agent.json("report", "--suite", "KernelBench")) == 1


def test_a_flawed_problem_is_left_out_and_its_cost_is_not(agent):
    save(finished(timed(1, 0.001), name="zeros", flaws=CONSTANT), finished(timed(1, 5.0)))
    [score] = agent.json("report")
    assert (score["problems"], score["best_of_run"]["median"], score["cost_usd"]) == (1, 2, 1)
    assert "Left out: 1 problem" in agent("report").stderr


def test_kernelbench_counts_every_problem_any_right_answer_and_no_draft(agent):
    rules = Settings(device="cuda", backend="cuda", protocol="kernelbench")
    save(
        finished(timed(1, 5.0), name="zeros", flaws=CONSTANT, settings=rules),
        finished(tried(1, "no_kernel"), name="idle", settings=rules),
        finished(draft(1.0), tried(1, "mismatch"), settings=rules),
    )
    [score] = agent.json("report")
    assert (score["problems"], score["baseline"]) == (3, "eager")
    assert score["best_of_run"]["correct"] == pytest.approx(2 / 3)


def test_a_problem_that_broke_is_a_failure_and_one_that_waits_is_not(agent):
    solved = finished(timed(1, 5.0))
    unmeasured = {"job": solved.run.job, "brief": None}
    save(
        solved,
        finished(name="broken", run={"state": "failed", **unmeasured}),
        finished(name="waiting", run={"state": "waiting", **unmeasured}),
    )
    [score] = agent.json("report")
    assert (score["problems"], score["first_sample"]["correct"]) == (2, 0.5)
    assert "1 unfinished run" in agent("report").stderr


def test_a_retry_cannot_pick_the_best_of_two_runs(agent):
    save(finished(timed(1, 1.0)), finished(timed(1, 5.0)))
    [score] = agent.json("report")
    assert (score["problems"], score["best_of_run"]["median"], score["cost_usd"]) == (1, 2, 1)


def test_names_stay_text_on_the_terminal(agent):
    name = "[red]\x1b]0;title\x07"
    save(finished(timed(1, 1.0), card=name, run={"author": ModelOptions(model=name)}))
    assert agent("report").stdout.count(r"[red]\x1b]0;title\x07") == 2


def test_with_nothing_to_report_or_nowhere_to_write_it_says_so(agent):
    assert "no database" in agent("report", status=2).stderr
    save(finished())
    assert "nothing to report" in agent("report", "--backend", "cpp", status=1).stderr
    assert "is a folder" in agent("report", "-o", ".", status=2).stderr
    assert "is the database" in agent("report", "-o", "runs/runs.db", status=2).stderr
