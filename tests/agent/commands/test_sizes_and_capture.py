"""How `--shapes`, `--backward` and a captured problem get from the command line to the store."""

import json
from pathlib import Path

import pytest

from agent import api
from agent.problems.load import load_problem
from tests.agent.scripted_judges import PROBLEM, kernel

CAPTURED = {"data": "block.pt", "mode": "eval", "precision": "bf16", "calls": 2}


@pytest.fixture(autouse=True)
def files(folder):
    Path("k.py").write_text(kernel(2.0, verdict={"time_ci_ms": (1.9, 2.1)}))
    Path("block.py").write_text(f"CAPTURED = {CAPTURED}\ncall = 0\n{PROBLEM}")
    Path("block.pt").write_text("private weights")


def test_shapes_multiply_and_the_last_is_the_source():
    Path("wide.py").write_text(f"kernel, depth = (3, 3), 1\n{PROBLEM}")
    problem = load_problem("wide.py", {"depth": "5"}, {"size": "8,8,16", "kernel": "(1,1),(5,5)"})
    assert list(problem.sizes) == [
        f"size={size}, kernel={kernel}" for size in (8, 16) for kernel in ((1, 1), (5, 5))
    ]
    assert "kernel, depth = (5, 5), 5" in problem.source
    assert "size = 16" in problem.source


def test_one_shape_is_the_same_problem_as_set():
    assert load_problem("p.py", shapes={"size": "8"}) == load_problem("p.py", {"size": "8"})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--shapes", "size"], "give NAME=VALUE"),
        (["--shapes", "size="], "Python literals"),
        (["--shapes", "size=1,open('x')"], "Python literals"),
        (["--shapes", "sise=1,2"], "Known: size"),
        (["--shapes", "size=" + ",".join(map(str, range(13)))], "the limit is 12"),
        (["--backward", "--protocol", "kernelbench"], "no backward pass"),
    ],
)
def test_bad_options_are_refused(agent, judges, options, words):
    assert words in agent("eval", "p.py", "k.py", *options, status=2).stderr
    assert not judges.calls


def test_sizes_are_stored_shown_and_reported(agent):
    agent("eval", "p.py", "k.py", "--shapes", "size=8,64")
    assert agent.stored().run.problem == load_problem("p.py", shapes={"size": "8,64"})
    assert "At size=8: 2 ms, 5x" in agent("show", "last").stdout
    [row] = map(json.loads, agent("export").stdout.splitlines())
    assert [each["size"] for each in row["sizes"]] == ["size=8", "size=64"]


def test_the_prompt_has_each_size_and_the_rules_for_gradients(agent):
    [told] = agent.json("inspect", "p.py", "--shapes", "size=8,64", "--backward")
    for words in ("| `size=8` |", "| `size=64` |", "autograd.Function", "must be updated"):
        assert words in told["prompt"]
    assert "keep the result" not in told["prompt"]


def test_runs_with_gradients_are_scored_apart(agent):
    agent("eval", "p.py", "k.py")
    agent("eval", "p.py", "k.py", "--backward")
    assert len(agent.json("report")) == 2
    assert "with gradients" in agent("report").stdout


def test_a_captured_problem_brings_its_calls_mode_and_precision(agent):
    agent("eval", "block.py", "k.py")
    run = agent.stored().run
    assert list(run.problem.sizes) == ["call=0", "call=1"]
    assert (run.settings.mode, run.settings.precision) == ("eval", "bf16")
    assert run.problem.capture.find() == Path("block.pt").resolve()


def test_the_user_overrules_what_was_captured(agent):
    agent("eval", "block.py", "k.py", "--mode", "train", "--set", "call=1")
    run = agent.stored().run
    assert (run.settings.mode, run.settings.precision, run.problem.sizes) == ("train", "bf16", {})


def test_the_library_follows_what_was_captured_too(judges):
    with api.Judge(api.Settings(device="cpu")) as judge:
        assert "eval mode" in judge.prompt(load_problem("block.py"))
        assert "training mode" in judge.prompt(load_problem("p.py"))


def test_captured_data_stays_out_of_the_database_and_its_path_out_of_transcripts(agent, folder):
    agent("eval", "block.py", "k.py")
    agent("export", "--format", "transcript", "-o", "run.jsonl")
    assert b"private weights" not in Path("runs/runs.db").read_bytes()
    assert str(folder) not in Path("run.jsonl").read_text()


def test_missing_captured_data_is_named(agent):
    Path("block.pt").unlink()
    assert "block.pt" in agent("eval", "block.py", "k.py", status=2).stderr
