"""`eval`, `inspect`, `runs`, `show` and `replay`."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agent.transcript import transcript_lines
from tests.agent.scripted_agent import ROOT
from tests.agent.scripted_judges import brief_on, kernel, reply
from tests.scripted_server import Say

CONTRACT = {"candidate", "status", "summary", "time_ms", "speedup", "baselines_ms", "build_s"}


@pytest.fixture
def solved(agent, serve):
    server = serve([Say(reply(status="mismatch"), reasoning="Let me think."), reply(2.0)])
    [run] = agent.json("solve", "p.py", "--samples", 1, "--rounds", 2)
    server.received.clear()
    yield run
    assert server.bodies == []


def test_eval_prints_a_line_a_candidate_in_order_and_stores_them(agent, judges):
    Path("a b.py").write_text(kernel(status="timeout"))
    Path("b.md").write_text(reply(2.0))
    Path("empty.py").touch()
    lines = agent.json("eval", "p.py", "./a b.py", "b.md", "empty.py")
    assert [(line["candidate"], line["status"]) for line in lines] == [
        ("./a b.py", "timeout"),
        ("b.md", "ok"),
        ("empty.py", "no_code"),
    ]
    assert all(line.keys() >= CONTRACT | {"kernelbench_pass", "findings"} for line in lines)
    assert len(agent.stored().attempts) == 3
    assert judges.count("confirm") == 0


def test_eval_explains_a_failure_and_exits_with_1(agent):
    Path("a.py").write_text(kernel(status="compile_error"))
    assert "line 7: tile is undefined" in agent("eval", "p.py", "a.py", status=1).stdout


def test_judge_flags_beat_variables_and_are_stored(agent, monkeypatch):
    Path("a.py").write_text(kernel())
    monkeypatch.setenv("AGENT_PRECISION", "fp16")
    monkeypatch.setenv("AGENT_TIMEOUT", "7")
    monkeypatch.setenv("AGENT_MODE", "")
    agent("eval", "p.py", "a.py", "--precision", "fp32", "--max-kernels", 1, "--set", "size=8")
    run = agent.stored().run
    settings = run.settings
    assert (settings.precision, settings.timeout_s, settings.mode) == ("fp32", 7, "train")
    assert (settings.backend, settings.max_kernels) == ("cpp", 1)
    assert "size = 8" in run.problem.source


def test_inspect_prints_the_very_prompt_that_is_sent(agent, solved):
    assert agent("inspect", "p.py").stdout.strip() == agent.stored().attempts[0].messages[0].content
    assert agent.json("inspect", "p.py")[0]["floor_ms"] == 0.1


def test_runs_lists_a_short_line_a_run(agent, solved):
    [line] = agent.json("runs")
    assert (line["run"], line["attempts"], line["speedup"]) == (solved["run"], 2, 5.0)
    assert agent("runs").stdout.split()[-3:] == ["2", "5x", "240"]


@pytest.mark.parametrize(("command", "slow"), [("runs", "pydantic"), ("show", "numpy")])
def test_reading_does_not_wait_for_slow_imports(command, slow):
    check = f"import sys, agent.commands.{command}; sys.exit({slow!r} in sys.modules)"
    subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=True)


def test_show_reads_down_to_one_attempt_and_runs_nothing(agent, solved, judges):
    judges.calls.clear()
    assert "The best: attempt 2" in agent("show", solved["run"][:5]).stdout
    whole = agent("show", "p", 1).stdout
    for text in ("as fast as you can", "Let me think.", "My plan.", "scripted mismatch"):
        assert text in whole
    assert agent("show", "last", "--part", "code").stdout == kernel(2.0)
    assert agent.json("show", solved["best"]["candidate"])[0]["reply"]["content"] == reply(2.0)
    assert judges.calls == []


def test_replay_judges_afresh_in_the_stored_tree_and_costs_nothing(agent, solved, judges):
    judges.calls.clear()
    [run] = agent.json("replay", solved["run"])
    assert run["run"] != solved["run"]
    assert [(each["parent"], each["status"]) for each in run["attempts"]] == [
        (None, "mismatch"),
        (1, "ok"),
    ]
    assert (judges.count("judge"), run["tokens"]) == (2, 0)


def test_replay_of_a_file_shows_each_turn_and_what_changed(agent, solved, judges):
    text = "".join(transcript_lines(agent.stored()))
    text = text.replace("'status': 'mismatch'", "'status': 'timeout'").replace(
        "'ms': 2.0", "'ms': 4.0"
    )
    Path("t.jsonl").write_text(text)
    shutil.rmtree("runs")
    shown = agent("replay", "t.jsonl", "--set", "size=8").stdout
    for line in ("reply | My plan.", "was mismatch, is timeout", "was 2 ms, is 4 ms", "2 of 2"):
        assert line in shown
    assert "size = 8" in agent.stored().run.problem.source
    judges.measured = brief_on("Card B")
    assert "(5x on Card A)" in agent("replay", "t.jsonl").stdout
