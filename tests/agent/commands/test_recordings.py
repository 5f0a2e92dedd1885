"""The recorded runs that are installed with the package."""

import json
import platform
from pathlib import Path

import pytest

from agent.extract import extract
from agent.resources import bundled
from agent.transcript import read_transcripts
from tests.agent.commands.conftest import Agent

RECORDINGS = sorted(bundled("recorded").glob("*.jsonl"))
HAS_AVX2 = platform.machine() == "x86_64" and "avx2" in Path("/proc/cpuinfo").read_text()


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_each_reply_still_gives_the_code_that_was_judged(path):
    [transcript] = read_transcripts(path)
    assert transcript.best.origin == "model"
    for attempt in transcript.attempts:
        if attempt.origin == "model":
            assert extract(attempt.reply.content, None).code == attempt.code


def test_they_open_and_export_with_no_gpu(agent):
    agent("import", "--trust", bundled("recorded"))
    rows = [json.loads(line) for line in agent("export").stdout.splitlines()]
    assert len(rows) == len(RECORDINGS) == 6


def test_with_no_gpu_a_gpu_recording_leaves_nothing_to_resume(agent, monkeypatch):
    monkeypatch.delenv("AGENT_DEVICE")
    monkeypatch.setattr("agent.commands.replay.default_device", lambda: "cpu")
    names = ("convt2d_scale_global_pools", "cpu_convt3d_batchnorm_avgpools")
    assert "recorded on a GPU" in agent("replay", names[0], status=3).stderr
    assert agent.json("runs") == []
    agent("replay", *names, status=3)
    assert [run["device"] for run in agent.json("runs")] == ["cpu"]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            "cpu_convt3d_batchnorm_avgpools",
            marks=pytest.mark.skipif(not HAS_AVX2, reason="its replies use AVX2"),
        ),
        pytest.param("convt2d_scale_global_pools", marks=[pytest.mark.gpu, pytest.mark.slow]),
    ],
)
def test_a_replay_gives_the_recorded_statuses(folder, monkeypatch, name):
    monkeypatch.delenv("AGENT_DEVICE")
    [run] = Agent().json("replay", name, "--baseline", "eager", "--no-confirm")
    assert {each["status"] for each in run["attempts"]} == {"ok"}
