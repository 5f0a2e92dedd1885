"""Which kernels `agent export` takes, and what it says of them."""

import json
from pathlib import Path

import pytest

from agent.transcript import read_transcripts
from sandbox.brief import Flaw
from sandbox.errors import MachineError
from sandbox.settings import Settings
from sandbox.verdict import Rematch, TrialResult, Variation
from tests.agent.scripted_judges import brief_on, kernel, verdict_of
from tests.agent.stored_runs import DATABASE, draft, finished, save, timed
from tests.agent.stories import tried

CONSTANT = (Flaw(kind="constant", text="It gives zeros."),)
LENIENT = Settings(device="cuda", backend="cuda", protocol="kernelbench")
LEVEL2 = "KernelBench/level2"


@pytest.fixture
def exported(agent):
    def rows(*arguments, column=None):
        lines = agent("export", *arguments).stdout.splitlines()
        return [json.loads(line)[column] if column else json.loads(line) for line in lines]

    return rows


def test_a_row_says_what_was_measured_and_checked(exported):
    trials = (
        TrialResult(name="given", outcome="passed", max_error=1e-5, l2_error=1e-6),
        TrialResult(name="signed", outcome="passed", max_error=3e-5, l2_error=1e-7),
        TrialResult(name="large", outcome="skipped"),
    )
    winner = timed(1, 2.0, review="Tidy.", confirmation=verdict_of("ok"))
    winner = winner.but(
        verdict=winner.verdict.model_copy(update={"trials": trials, "build": "fast"}),
        variations=(Variation(name="odd_sizes", outcome="wrong"),),
    )
    run = save(finished(timed(1, 4.0), winner, name="7_Conv", suite=LEVEL2)).run
    [row] = exported()
    expected = {
        "suite": LEVEL2,
        "suite_id": "7",
        "problem_hash": run.problem.digest,
        "problem_source": run.problem.source,
        "code": kernel(2.0),
        "model": "m",
        "hardware": "Card A",
        "versions": [{"name": "torch", "version": "2.14"}],
        "speedup": 5.0,
        "speedups": {"default": None, "eager": 6.0, "compile": 5.0, "max_autotune": None},
        "floor_ms": 0.1,
        "max_error": 3e-5,
        "trials_passed": ["given", "signed"],
        "stock_build": "confirmed",
        "odd_sizes": "wrong",
        "other_batch": "not_tried",
        "review": "Tidy.",
    }
    assert {name: row[name] for name in expected} == expected


def test_each_problem_device_and_precision_gets_its_best(exported):
    half = Settings(device="cuda", backend="cuda", precision="fp16")
    save(
        finished(timed(1, 5.0)),
        finished(timed(1, 2.0), timed(1, 4.0)),
        finished(timed(1, 8.0), card="Card B"),
        finished(timed(1, 1.0), settings=half),
        finished(timed(1, 9.0), name="q"),
    )
    assert sorted(exported(column="time_ms")) == [1, 2, 8, 9]
    assert exported("--hardware", "card b", column="time_ms") == [8]
    assert exported("--precision", "fp16", column="time_ms") == [1]
    assert exported("--run", "q", column="time_ms") == [9]
    assert sorted(exported("--min-speedup", 5, "--top", 9, column="time_ms")) == [1, 2]


def test_a_weaker_baseline_does_not_make_a_kernel_the_best(exported):
    flattered = verdict_of("ok", 2.2, speedup=12 / 2.2, baselines_ms={"eager": 12.0})
    eager_only = Settings(device="cuda", backend="cuda", baseline="eager")
    save(finished(timed(1, 2.0)), finished(tried(1, 2.2, verdict=flattered), settings=eager_only))
    assert exported(column="time_ms") == [2]


def test_the_same_code_is_exported_once(exported):
    save(
        finished(timed(1, 2.0), timed(1, 2.0, duplicate_of=1), timed(1, 3.0)),
        finished(timed(1, 2.1, code=f"# Another comment.\n{kernel(2.0)}")),
    )
    assert exported("--top", 5, column="time_ms") == [2, 3]


def test_nothing_that_ever_failed_is_passed_as_good(exported):
    broke = Rematch(champion_ms=None, challenger_ms=5, challenger_wins=True, text="")
    original = finished(
        timed(1, 1.0, confirmation=verdict_of("mismatch")),
        tried(1, "no_kernel"),
        timed(1, 3.0),
        timed(1, 4.0),
        timed(2, 5.0, rival=4, rematch=broke),
        tried(2, "mismatch"),
    )
    replayed = finished(
        *[tried(1, "timeout")] * 2, tried(1, "mismatch"), run={"source": original.run.id}
    )
    save(original, replayed)
    assert exported("--top", 9, column="time_ms") == [5]


def test_the_winner_comes_before_one_that_lost_its_rematch(exported):
    lost = Rematch(champion_ms=2, challenger_ms=2.1, challenger_wins=False, text="")
    save(finished(timed(1, 2.0), timed(2, 1.9, rival=1, rematch=lost)))
    assert exported("--top", 2, column="attempt") == [1, 2]


def test_flawed_problems_and_lenient_verdicts_stay_out(agent, exported):
    save(
        finished(timed(1, 1.0), name="zeros", flaws=CONSTANT),
        finished(timed(1, 1.0), name="lenient", settings=LENIENT),
        finished(timed(1, 1.0)),
    )
    assert exported(column="problem") == ["p"]
    assert "Left out 1 run on a flawed problem" in agent("export").stderr
    assert exported("--protocol", "kernelbench", column="problem") == ["lenient"]


def test_drafts_are_marked(exported):
    save(finished(draft(1.0), timed(1, 2.0)))
    assert [(row["origin"], row["model"]) for row in exported()] == [("draft", "")]
    assert exported("--no-drafts", column="origin") == ["model"]


def test_an_excluded_suite_takes_copies_of_its_problems_with_it(agent, exported):
    save(
        finished(timed(1, 2.0), name="7_Conv", suite=LEVEL2),
        finished(timed(1, 1.0), name="7_Conv"),
        finished(timed(1, 1.0)),
    )
    assert exported("--exclude-suite", "kernelbench", column="problem") == ["p"]
    assert len(exported("--exclude-suite", "KernelBench/level1")) == 2
    assert "no suite" in agent("export", "--exclude-suite", "KernalBench", status=2).stderr


def test_variables_meant_for_solve_filter_nothing(exported, monkeypatch):
    save(finished(timed(1, 2.0)))
    monkeypatch.setenv("AGENT_BACKEND", "triton")
    assert len(exported()) == 1


def test_verify_replaces_a_kernel_that_no_longer_holds(agent, judges):
    on_cpu = Settings()
    stale = timed(1, 1.0, code=kernel(status="mismatch"))
    save(finished(stale, timed(1, 2.0, code=kernel(2.5)), timed(1, 3.0), settings=on_cpu))
    before = DATABASE.read_bytes()
    result = agent("export", "--verify")
    row = json.loads(result.stdout)
    assert (row["attempt"], row["time_ms"], row["stock_build"]) == (2, 2.5, "confirmed")
    assert "Left out attempt 1 of p" in result.stderr
    assert judges.count("judge") == 2
    assert DATABASE.read_bytes() == before


def test_verify_leaves_out_a_problem_that_it_finds_flawed(agent, judges):
    save(finished(timed(1, 1.0), settings=Settings()))
    judges.measured = brief_on(flaws=CONSTANT)
    assert agent("export", "--verify", status=1).stdout == ""


def test_verify_writes_nothing_on_a_machine_that_cannot_judge(agent, judges):
    save(finished(timed(1, 1.0), settings=Settings()))
    judges.failures["p"] = MachineError("There is no compiler.")
    assert "no compiler" in agent("export", "--verify", "-o", "k.jsonl", status=3).stderr
    assert not Path("k.jsonl").exists()


def test_a_run_folder_is_laid_out_for_kernelbench_to_grade(agent):
    save(
        finished(timed(1, 4.0), timed(1, 2.0), name="7_Conv", suite=LEVEL2),
        finished(timed(1, 1.0), name="23_Zeros", suite=LEVEL2, flaws=CONSTANT, settings=LENIENT),
        finished(timed(1, 1.0), name="mine"),
    )
    agent("export", "--format", "kernelbench", "--top", 2, "-o", "run")
    assert Path("run/level_2_problem_7_sample_1_kernel.py").read_text() == kernel(4.0)
    agent("export", "--format", "kernelbench", "-o", "run")
    assert sorted(path.name for path in Path("run").iterdir()) == [
        "fuseloop.jsonl",
        "level_2_problem_23_sample_0_kernel.py",
        "level_2_problem_7_sample_0_kernel.py",
    ]
    assert Path("run/level_2_problem_7_sample_0_kernel.py").read_text() == kernel(2.0)


def test_a_run_folder_never_mixes_devices_or_takes_old_grades(agent):
    save(*(finished(timed(1, 2.0), name="7_C", suite=LEVEL2, card=card) for card in "AB"))
    command = ("export", "--format", "kernelbench", "-o", "run")
    assert "--hardware" in agent(*command, status=2).stderr
    assert not Path("run").exists()
    agent(*command, "--hardware", "B")
    Path("run/eval_results.json").write_text("{}")
    assert "their grades" in agent(*command, "--hardware", "A", status=2).stderr


def test_transcripts_read_back_as_they_were_stored(agent):
    first, second = finished(timed(1, 2.0), tried(1, "mismatch")), finished(name="../q")
    save(first, second)
    agent("export", "--format", "transcript", "--run", "p", "-o", "p.jsonl")
    [read] = read_transcripts(Path("p.jsonl"))
    assert read.attempts == first.attempts
    agent("export", "--format", "transcript", "-o", "all")
    names = {f"p-{first.run.id}.jsonl", f"___q-{second.run.id}.jsonl"}
    assert {path.name for path in Path("all").iterdir()} == names
