import itertools
import math
import os
import pty
import random
import signal
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from sandbox.errors import MachineError
from tests import unshared
from tests.agent import scripted_agent
from tests.agent.scripted_judges import reply
from tests.scripted_server import Failure, Hang, ScriptedServer

TWO_ROUNDS = ("solve", "p.py", "--samples", 1, "--rounds", 2)
PATIENCE_S = 120


@pytest.fixture
def stuck(agent, serve):
    """A process that has judged one attempt, and waits for the reply of its second."""
    server = serve([reply(2.0), Hang(), reply(1.0)])
    with scripted_agent.start(*TWO_ROUNDS) as process:
        try:
            assert server.hanging.wait(PATIENCE_S)
            yield process, server
        finally:
            process.kill()


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_cleanly_with_the_best_so_far(agent, stuck, sign):
    process, _ = stuck
    process.send_signal(sign)
    out, err = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 130
    assert "`agent resume` goes on" in err
    assert "Traceback" not in err
    assert "Best kernel for p" in out
    assert agent.stored().run.state == "stopped"


def test_a_live_run_is_left_alone_and_a_killed_one_resumes_at_once(agent, stuck):
    process, server = stuck
    assert "Another process is working on run" in agent("resume", status=1).stderr
    assert len(server.bodies) == 2
    process.kill()
    process.wait()
    [run] = agent.json("resume")
    assert (run["state"], run["best"]["number"]) == ("finished", 2)
    assert server.bodies[2:] == [server.bodies[1]]


def test_a_reply_is_kept_when_judging_it_fails(agent, serve, judges):
    server = serve([reply()])

    def full_disk(code):
        raise MachineError("The disk is full.")

    judges.on_judge = full_disk
    agent("solve", "p.py", "--samples", 1, "--rounds", 1, status=3)
    assert agent.stored().attempts[0].verdict is None
    judges.on_judge = lambda code: None
    agent("resume")
    assert len(server.bodies) == 1


def test_a_full_disk_stops_the_asking_and_resume_finishes_the_job(tmp_path):
    full, resumed = unshared.play("tests.agent.commands.full_disk", tmp_path, PATIENCE_S)
    assert full["status"] == 3
    assert "disk is full" in full["log"]
    assert "Traceback" not in full["log"]
    # The reply that met the full disk is the only one to be paid for twice.
    assert (full["asked"], len(full["replies"])) == (4, 3)
    assert (resumed["status"], resumed["asked"], resumed["judged"]) == (0, 19, 18)
    assert all(each in resumed["replies"] for each in full["replies"])


def test_the_same_command_goes_on_with_its_job_and_then_starts_afresh(agent, serve):
    server = serve([reply(), Failure(402, "Out of credit"), reply()])
    command = ("solve", "p.py", "q.py", "--samples", 1, "--rounds", 1, "--jobs", 1)
    first = agent.json(*command, status=3)
    second = agent.json(*command)
    assert [run["run"] for run in second] == [run["run"] for run in first]
    assert len(server.bodies) == 3
    agent(*command)
    assert len(agent.json("runs")) == 4


def test_a_variable_does_not_change_a_stored_run(agent, serve, monkeypatch):
    server = serve([Failure(402), reply()])
    agent(*TWO_ROUNDS, status=3)
    monkeypatch.setenv("AGENT_MODEL", "another")
    monkeypatch.setenv("AGENT_ROUNDS", "5")
    monkeypatch.delenv("AGENT_BASE_URL")
    agent("resume")
    assert [body["model"] for body in server.bodies] == ["scripted"] * 3


def test_a_server_named_by_openai_base_url_may_move(agent, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", serve([Failure(402)]).url)
    monkeypatch.delenv("AGENT_BASE_URL")
    agent(*TWO_ROUNDS, status=3)
    with ScriptedServer([reply()]) as moved:
        monkeypatch.setenv("OPENAI_BASE_URL", moved.url)
        agent("resume")
    assert len(moved.bodies) == 2


def test_a_terminal_gets_a_live_table(agent, serve):
    serve([reply()])
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with scripted_agent.start(*TWO_ROUNDS, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as stream:
            while chunk := stream.read(4096):
                shown += chunk
        assert "\x1b" not in process.stdout.read()
    assert b"0 of 1 done" in shown
    assert b"attempt 1 (algebra): ok" in shown


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_kills_at_seeded_moments_lose_nothing_and_repeat_nothing(agent, serve, monkeypatch, kills):
    times, moments, kept, allowed = itertools.count(1000, -1), random.Random(0), set(), 0
    # However late a kill comes, the job has not finished.
    server = serve(lambda _: reply(next(times) / 1000) if len(server.bodies) < allowed else Hang())
    command = ("solve", "p.py", "q.py", "--samples", 2, "--rounds", 2 * kills)
    for _ in range(kills):
        cue, allowed = len(server.bodies) + moments.randint(1, 4), len(server.bodies) + 8
        with scripted_agent.start(*command) as process:
            while len(server.bodies) < cue and process.poll() is None:
                time.sleep(0.002)
            time.sleep(moments.uniform(0, 0.05))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        assert kept <= stored_replies()
        kept = stored_replies()
    # By a key, since a request of the last process may still be on its way to the server.
    allowed = math.inf
    monkeypatch.setenv("OPENAI_API_KEY", "resumed")
    runs = agent.json("resume")
    asked = sum("resumed" in each.headers.get("authorization", "") for each in server.received)
    assert asked == 8 * kills - len(kept)
    assert [len(run["attempts"]) for run in runs] == [4 * kills] * 2
    assert kept <= stored_replies()
    assert len({text for _, _, text in stored_replies()}) == 8 * kills


def stored_replies():
    with closing(sqlite3.connect(Path("runs/runs.db"))) as db:
        return set(db.execute("SELECT run, number, reply FROM attempts WHERE reply IS NOT NULL"))
