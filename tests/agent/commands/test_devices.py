"""Several GPUs, played by a scripted driver and a scripted nvidia-smi."""

import os
import threading
from collections import defaultdict
from pathlib import Path

import pytest

from sandbox import driver
from sandbox.errors import MachineError
from tests.agent.scripted_judges import PROBLEM, kernel, reply
from tests.scripted_server import Failure

ONE_ROUND = ("--rounds", 1, "--samples", 2)
PATIENCE_S = 60


@pytest.fixture
def gpus(folder, monkeypatch):
    """Sets how many MiB are in use on each. nvidia-smi lists them in another order than CUDA."""
    monkeypatch.setenv("AGENT_DEVICE", "cuda")
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    def fit(*used):
        uuids = [f"GPU-{index}" for index in range(len(used))]
        monkeypatch.setattr(driver, "device_count", lambda: len(used))
        monkeypatch.setattr(driver, "device_uuids", lambda: uuids)
        lines = [f"echo '{uuid}, {mib}'" for uuid, mib in zip(uuids, used, strict=True)]
        Path("nvidia-smi").write_text("\n".join(["#!/bin/sh", *reversed(lines)]))
        Path("nvidia-smi").chmod(0o755)

    return fit


@pytest.fixture
def used(judges, monkeypatch):
    """The devices that each problem was measured or judged on."""
    devices = defaultdict(set)

    def watch(method):
        def watched(problem, settings, *arguments, **options):
            devices[problem.name].add(settings.device)
            return method(problem, settings, *arguments, **options)

        return watched

    for name in ("brief", "judge", "rematch", "vary"):
        monkeypatch.setattr(judges, name, watch(getattr(judges, name)))
    return devices


def serve_in_step(serve, count):
    """No problem gets its reply until all are being worked on."""
    together = threading.Barrier(count, timeout=PATIENCE_S)

    def script(body):
        together.wait()
        return reply()

    serve(script)


def problems(count):
    for number in range(count):
        Path(f"p{number}.py").write_text(f"# {number}\n{PROBLEM}")
    return [f"p{number}.py" for number in range(count)]


def test_every_gpu_gets_a_problem_and_keeps_it(agent, serve, gpus, used):
    gpus(0, 0, 0, 0, 0, 0)
    serve_in_step(serve, 6)
    agent("solve", *problems(6), "--rounds", 2, "--samples", 1)
    assert sorted(map(list, used.values())) == [[f"cuda:{index}"] for index in range(6)]


@pytest.mark.parametrize("listed", ["cuda:3,1", "cuda:1,cuda:3"])
def test_a_list_names_the_gpus(agent, serve, gpus, used, listed):
    gpus(0, 0, 0, 0)
    serve_in_step(serve, 2)
    agent("solve", "p.py", "q.py", "--rounds", 1, "--samples", 1, "--device", listed)
    assert used["p"] | used["q"] == {"cuda:1", "cuda:3"}


def test_a_gpu_in_use_is_left_alone(agent, serve, gpus, used):
    gpus(30_000, 4, 600, "[N/A]")
    serve_in_step(serve, 4)
    agent("solve", *problems(4), "--rounds", 1, "--samples", 1)
    assert set().union(*used.values()) == {"cuda:1", "cuda:3"}


def test_our_own_memory_does_not_drive_us_off_a_gpu(agent, serve, gpus, judges, used):
    gpus(900, 0)
    serve([reply()])
    judges.on_judge = lambda code: gpus(900, 900)
    agent("solve", *problems(4), "--rounds", 1, "--samples", 1, "--jobs", 1)
    assert set().union(*used.values()) == {"cuda:1"}


def test_with_every_gpu_in_use_nothing_is_asked_until_one_is_named(agent, serve, gpus, used):
    gpus(900, 900)
    server = serve([reply()])
    assert "Other programs are using" in agent("solve", "p.py", *ONE_ROUND, status=3).stderr
    assert not server.bodies
    agent("solve", "p.py", *ONE_ROUND, "--device", "cuda:1")
    assert used == {"p": {"cuda:1"}}
    assert len(agent.json("runs")) == 1


def test_eval_finds_the_free_gpu(agent, gpus, used):
    gpus(900, 0)
    Path("k.py").write_text(kernel())
    agent("eval", "p.py", "k.py")
    assert used == {"p": {"cuda:1"}}


@pytest.mark.parametrize(("candidates", "devices"), [(7, 1), (8, 2), (16, 3)])
def test_eval_deals_many_candidates_to_the_free_gpus(
    agent, gpus, judges, used, candidates, devices
):
    gpus(0, 0, 0, 900)
    names = [f"k{number}.py" for number in range(candidates)]
    for number, name in enumerate(names):
        Path(name).write_text(kernel(1.0 + number))
    assert [each["candidate"] for each in agent.json("eval", "p.py", *names)] == names
    assert used == {"p": {f"cuda:{index}" for index in range(devices)}}
    assert judges.count("release") >= devices


def test_a_run_resumes_on_a_machine_with_fewer_gpus(agent, serve, gpus, used):
    gpus(0, 900, 0, 0)
    serve([Failure(402), reply()])
    agent("solve", "p.py", "--rounds", 1, "--samples", 1, "--device", "cuda:3,1", status=3)
    assert used.pop("p") == {"cuda:3"}
    gpus(0, 0)
    agent("resume")
    assert used == {"p": {"cuda:1"}}


def test_a_problem_leaves_a_gpu_that_fails_and_no_candidate_is_blamed(
    agent, serve, gpus, judges, monkeypatch
):
    gpus(0, 0)
    serve([reply(1.0), reply(2.0)])
    judge = judges.judge

    def failing_on_the_first(problem, settings, code, **options):
        if settings.device == "cuda:0":
            raise MachineError("It has fallen off the bus.")
        return judge(problem, settings, code, **options)

    monkeypatch.setattr(judges, "judge", failing_on_the_first)
    assert "moved from cuda:0 to cuda:1" in agent("solve", "p.py", *ONE_ROUND).stderr
    assert [each.verdict.status for each in agent.stored().attempts] == ["ok", "ok"]


def test_a_request_that_brings_down_its_judge_is_tried_three_times(agent, serve, gpus, judges):
    gpus(0, 0, 0, 0, 0)
    serve([reply()])

    def killed(code):
        raise MachineError("The judge was killed.")

    judges.on_judge = killed
    agent("solve", "p.py", "--rounds", 1, "--samples", 1, status=3)
    assert judges.count("judge") == 3
    assert agent.stored().attempts[0].verdict is None
