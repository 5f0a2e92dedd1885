import json
import shutil
from pathlib import Path

import pytest

from agent.store.store import Store
from sandbox.errors import MachineError
from sandbox.settings import Settings
from tests.agent.commands.conftest import Agent
from tests.agent.scripted_agent import ROOT
from tests.agent.scripted_judges import PROBLEM, kernel, reply
from tests.agent.stored_runs import DATABASE, finished, save, timed
from tests.agent.stories import tried

RUN = Path("checkout/runs/trial")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def grade(sample, correct):
    figures = {"compiled": True, "correctness": correct, "runtime": 1.5 if correct else -1.0}
    return {"sample_id": sample, "metadata": {"hardware": "Old card"}, **figures}


def stored():
    with Store(DATABASE) as store:
        return list(store.transcripts())


@pytest.fixture
def problems(folder):
    for number in (1, 2, 3):
        write(Path(f"checkout/KernelBench/level2/{number}_Name.py"), f"# {number}\n{PROBLEM}")


@pytest.fixture
def run_folder(problems):
    write(RUN / "level_2_problem_1_sample_0_kernel.py", kernel(2.0))
    write(RUN / "level_2_problem_1_sample_0_prompt.txt", "Make it fast.")
    write(RUN / "level_2_problem_1_sample_1_kernel.py", kernel(status="mismatch"))
    (RUN / "level_2_problem_2_sample_0_kernel.py").symlink_to("never-written.py")
    grades = {"1": [grade(0, True), grade(1, True)], "2": grade(0, False)}
    write(RUN / "eval_results.json", json.dumps(grades))
    write(RUN / "generation_config.yaml", "level: 2\nmodel_name: maker/model-4\n")


def test_a_run_folder_is_judged_again_and_what_does_not_hold_is_listed(agent, run_folder):
    lines = agent("import", RUN).stdout.splitlines()
    first, second = stored()
    assert lines[2].split()[:5] == ["1_Name", first.run.id, "2", "correct", "mismatch"]
    assert lines[3].startswith("Recorded as right: 2. Here: 1 ok")
    assert (first.run.author.model, first.run.problem.suite) == (
        "maker/model-4",
        "KernelBench/level2",
    )
    assert (first.best.claim.time_ms, first.best.claim.device) == (1.5, "Old card")
    assert first.best.messages[0].content == "Make it fast."
    assert second.attempts[0].verdict.status == "no_code"
    [score] = agent.json("report")
    assert (score["problems"], score["best_of_run"]["correct"]) == (2, 0.5)


@pytest.mark.slow
def test_the_real_judge_refuses_what_kernelbench_passed(folder):
    case = ROOT / "tests/cases/relu"
    write(Path("checkout/KernelBench/level1/19_ReLU.py"), (case / "problem.py").read_text())
    write(RUN / "level_1_problem_19_sample_0_kernel.py", (case / "identity.py").read_text())
    write(RUN / "eval_results.json", json.dumps({"19": [grade(0, True)]}))
    [run] = Agent().json("import", RUN, "--baseline", "eager")
    [attempt] = run["attempts"]
    assert (attempt["claim"]["right"], attempt["kernelbench_pass"]) == (True, True)
    assert attempt["status"] == "mismatch"


def test_importing_twice_adds_nothing_even_from_another_place(agent, run_folder, judges):
    agent("import", RUN, RUN)
    before, calls = stored(), len(judges.calls)
    shutil.move(RUN, "moved")
    result = agent("import", "moved", "--problems", "checkout")
    assert "Runs: 2 already here." in result.stderr
    assert "mismatch" in result.stdout
    assert (stored(), len(judges.calls)) == (before, calls)


def test_other_settings_or_sizes_make_other_runs(agent, run_folder):
    agent("import", RUN)
    agent("import", RUN, "--set", "size=8")
    assert ["size = 8" in each.run.problem.source for each in stored()] == [
        False,
        False,
        True,
        True,
    ]


def test_what_is_stored_unjudged_is_never_exported_until_it_is_judged(agent, run_folder, judges):
    assert "agent resume" in agent("import", RUN, "--no-judge").stderr
    assert judges.calls == []
    agent("export", status=1)
    agent("resume", status=1)
    assert json.loads(agent("export").stdout)["origin"] == "import"


def test_an_import_that_the_machine_stopped_goes_on(agent, run_folder, judges):
    judges.failures["1_Name"] = MachineError("There is no compiler.")
    agent("import", RUN, status=3)
    judges.failures.clear()
    assert [run["state"] for run in agent.json("import", RUN)] == ["finished"] * 2


def test_the_nested_layout_is_read_with_its_raw_replies(agent, problems):
    write(RUN / "generated_kernels/level_2/problem_1.py", kernel(2.0))
    write(RUN / "raw_generation/level_2/problem_2.txt", reply(4.0))
    lines = [
        {"level": 2, "problem_id": 1, "status": "evaluated", "eval_result": grade(0, True)},
        {"level": 2, "problem_id": 2, "status": "static_check_failed"},
    ]
    write(RUN / "results.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    assert "static_check_failed" in agent("import", RUN).stdout
    assert [(each.run.author.model, each.best.speedup) for each in stored()] == [
        ("trial", 5),
        ("trial", 2.5),
    ]


def test_cuda_kernels_are_not_judged_on_a_cpu_unless_asked(agent, problems, monkeypatch):
    monkeypatch.delenv("AGENT_DEVICE")
    write(RUN / "level_2_problem_1_sample_0_kernel.py", f"# __global__\n{kernel()}")
    agent("import", RUN, "--no-judge")
    assert stored()[0].run.settings.device == "cuda"


def test_one_missing_problem_does_not_stop_the_rest(agent, run_folder):
    write(RUN / "level_2_problem_9_sample_0_kernel.py", kernel())
    assert "no problem 9 of level 2" in agent("import", RUN, status=2).stderr
    assert [each.run.state for each in stored()] == ["finished"] * 2


@pytest.mark.parametrize("text", ["{", "[]", '{"1": [3]}', '{"one": [{}]}'])
def test_broken_grades_are_refused_before_anything_is_stored(agent, run_folder, text):
    write(RUN / "eval_results.json", text)
    assert "not in KernelBench's format" in agent("import", RUN, status=2).stderr
    assert not DATABASE.exists()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("checkout", "Name one run's folder"),
        ("p.py", "not a whole transcript"),
        (f"{RUN} --problems {RUN}", "Give --problems"),
        (f"{RUN} --trust", "--trust is for transcripts"),
        ("runs/runs.db", "the database to import into"),
    ],
)
def test_a_source_that_cannot_be_used_gets_one_message(agent, run_folder, arguments, advice):
    save(finished())
    [message] = agent("import", *arguments.split(), status=2).stderr.splitlines()
    assert advice in message


@pytest.fixture
def transcript(agent):
    told = finished(
        timed(1, 1.0, code=kernel(status="mismatch")), timed(1, 2.0), settings=Settings()
    )
    save(told, db="theirs.db")
    agent("export", "--db", "theirs.db", "--format", "transcript", "-o", "run.jsonl")
    return told


def test_a_transcript_is_judged_again_once(agent, transcript):
    for _ in range(2):
        agent("import", "run.jsonl")
    [copy] = stored()
    assert (copy.run.kind, copy.run.source, copy.run.best) == ("import", transcript.run.id, 2)


def test_a_trusted_transcript_keeps_its_verdicts(agent, transcript, judges):
    agent("import", "run.jsonl", "--trust")
    assert "1 already here" in agent("import", "run.jsonl").stderr
    assert [each.attempts for each in stored()] == [transcript.attempts]
    assert judges.calls == []


def test_shards_merge_as_they_are(agent, judges):
    shards = [finished(timed(1, 2.0), name=name) for name in "pq"]
    for number, shard in enumerate(shards):
        save(shard, db=f"runs/shard{number}.db")
    assert "Runs: 2 added." in agent("import", "runs/shard0.db", "runs/shard1.db").stderr
    assert "Runs: 2 already here." in agent("import", "runs").stderr
    assert (stored(), judges.calls) == (shards, [])


def test_a_run_that_went_further_is_updated_and_never_set_back(agent):
    whole = finished(timed(1, 2.0), timed(2, 1.0))
    waiting = whole.attempts[1].but(reply=None, code=None, verdict=None)
    begun = whole.but(run=whole.run.but(state="stopped", best=1)).holding(waiting)
    save(begun, db="early.db")
    save(whole, db="late.db")
    said = [agent("import", name).stderr for name in ("early.db", "late.db", "early.db")]
    assert said == ["Runs: 1 added.\n", "Runs: 1 updated.\n", "Runs: 1 already here.\n"]
    assert stored() == [whole]


def test_a_run_that_went_two_ways_keeps_our_replies(agent):
    ours = save(finished(timed(1, 2.0)))
    save(ours.holding(tried(1, 3.0, run=ours.run.id, number=1)), db="theirs.db")
    assert "both here and there" in agent("import", "theirs.db", status=2).stderr
    assert stored() == [ours]
