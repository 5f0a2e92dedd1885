"""NVIDIA's tools with no GPU: the real ones over a stub of the driver, and ones that fail."""

import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from sandbox.confine import namespaces
from sandbox.confine.detect import obstacle
from sandbox.confine.nursery import Nursery
from sandbox.confine.policy import Policy
from sandbox.judge import instruments
from sandbox.judge.refusal import Refusal
from sandbox.judge.venue import Launcher, Venue
from sandbox.tools import find_cuda_tool
from sandbox.verdict import Status

TARGET = """
import ctypes, os, time
os.write(0, b"?")
os.read(0, 1)
ctypes.CDLL("libcuda.so.1").start_up()
time.sleep(3)  # over the stub, the target does not always wait for the profiler
"""


@pytest.fixture(scope="module")
def nursery():
    with Nursery(["sandbox.runner.launch"]) as it:
        yield it


@pytest.fixture
def prepared_in(nursery, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(instruments, "_given_up", set())

    def prepare(isolation):
        if isolation != "none" and (reason := obstacle(isolation)):
            pytest.skip(f"no {isolation}: {reason}")
        if isolation == "namespaces" and not namespaces.can_have_own_pids():
            pytest.skip("no PID namespace")
        prepared = MagicMock()
        prepared.reference.settings.timeout_s = 60
        prepared.reference.device.with_room = lambda action, _: action()
        policy = Policy(isolation=isolation, gpu=True)
        prepared.venue = Venue(None, prepared.reference, nursery, policy, MagicMock(readable=[]))
        return prepared

    return prepare


@pytest.mark.parametrize("isolation", ["none", "namespaces"])
@pytest.mark.parametrize(
    ("instrument", "words"), [("counters", "Connected to process"), ("sanitizer", "ERROR SUMMARY")]
)
def test_a_tool_connects_to_its_target(prepared_in, tmp_path, isolation, instrument, words):
    if not (program := find_cuda_tool(instruments._PROGRAMS[instrument])):
        pytest.skip(f"needs {instruments._PROGRAMS[instrument]}")
    source, stub = Path(__file__).with_name("stub_driver.c"), tmp_path / "libcuda.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", stub, source], check=True)
    (tmp_path / "libcuda.so").symlink_to(stub)
    # The runner's own command follows, as arguments that this target ignores.
    arguments = [*instruments._ARGUMENTS[instrument], sys.executable, "-c", TARGET]
    environment = {**instruments._ENVIRONMENT, "LD_LIBRARY_PATH": str(tmp_path)}
    launcher, venue = Launcher(program, arguments, environment), prepared_in(isolation).venue
    ours, theirs = socket.socketpair()
    with ours, theirs, venue.spawn(theirs.fileno(), launcher, is_trusted=False) as child:
        theirs.close()
        ours.settimeout(60)
        assert ours.recv(1) == b"?"
        for _ in range(5):
            child.pause()
            child.resume()
            time.sleep(0.02)
        ours.send(b"!")
        ended = child.wait(30)
    assert ended
    assert words in ended.output
    for complaint in ("section files", "returned an error", "didn't terminate"):
        assert complaint not in ended.output


@pytest.mark.parametrize(
    ("isolation", "script"), [("none", "sleep 600"), ("none", "exit 1"), ("landlock", "sleep 600")]
)
def test_a_tool_that_cannot_start_is_tried_once(
    prepared_in, monkeypatch, tmp_path, isolation, script
):
    tool = tmp_path / "tool"
    tool.write_text(f"#!/bin/sh\n{script}\n")
    tool.chmod(0o755)
    monkeypatch.setattr(instruments, "find_cuda_tool", lambda _: tool)
    monkeypatch.setattr(instruments, "_START_S", 1 if isolation == "none" else 600)
    prepared = prepared_in(isolation)
    assert instruments.examine(prepared, "", "counters") == ()
    prepared.venue = None
    assert instruments.examine(prepared, "", "counters") == ()


@pytest.mark.parametrize(
    ("status", "output", "runs"),
    [
        (Status.TIMEOUT, "", 1),
        (Status.RUNTIME_ERROR, "========= Error: Device not supported.", 1),
        (Status.RUNTIME_ERROR, "========= Error: process didn't terminate successfully", 2),
    ],
)
def test_a_candidates_own_failure_is_not_held_against_the_tool(monkeypatch, status, output, runs):
    runner, prepared = MagicMock(output=output), MagicMock()
    runner.__enter__.return_value = runner
    runner.load.side_effect = Refusal(status, "")
    prepared.reference.settings.timeout_s = 60
    prepared.reference.device.with_room = lambda action, _: action()
    monkeypatch.setattr(instruments, "_given_up", set())
    monkeypatch.setattr(instruments, "Contestant", lambda *_, **__: runner)
    monkeypatch.setattr(instruments, "find_cuda_tool", Path)
    for _ in range(2):
        assert instruments.examine(prepared, "", "sanitizer") == ()
    assert runner.load.call_count == runs
