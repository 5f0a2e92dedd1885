import json
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from agent.cli import cli
from agent.doctor.model import check_model
from agent.doctor.storage import check_storage
from agent.store.store import Store
from tests.scripted_server import Failure, Raw, ScriptedServer

LISTING = Raw({"data": [{"id": "gpt-5"}, {"id": "qwen:latest"}]})


def doctor(*arguments):
    return CliRunner().invoke(cli, ["doctor", *arguments], catch_exceptions=False)


def storage(database):
    return {check.name: check for check in check_storage(database)}


def test_a_working_machine_passes_and_nothing_is_created(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AGENT_CACHE", str(tmp_path / "cache"))
    result = doctor("--json")
    states = {line["name"]: line["state"] for line in map(json.loads, result.stdout.splitlines())}
    assert result.exit_code == 0, result.output
    assert {states[name] for name in ("python", "c++", "isolation", "torch", "database")} == {"ok"}
    assert {"gpu", "nvcc", "triton", "ncu", "compute-sanitizer", "cache", "model"} <= set(states)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("compiler", "remedy"),
    [
        (None, "set CXX to one"),
        ('[ "$1" = --version ] && echo old || { echo "error: no omp.h" >&2; exit 1; }', "no omp.h"),
    ],
)
def test_each_fault_is_shown_with_its_remedy(tmp_path, monkeypatch, compiler, remedy):
    (tmp_path / "torch.py").write_text("raise ImportError('libtorch.so is [red]missing')")
    if compiler:
        (tmp_path / "cxx").write_text(f"#!/bin/sh\n{compiler}\n")
        (tmp_path / "cxx").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("CXX", str(tmp_path / "cxx"))
    result = doctor()
    assert result.exit_code == 3
    assert remedy in result.stdout
    assert "libtorch.so is [red]missing). Run `pip install" in result.stdout


def test_a_database_is_ours_or_is_left_alone(tmp_path):
    with Store(tmp_path / "ours.db", create=True):
        assert "runs: 0" in storage(tmp_path / "ours.db")["database"].text
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE cats (name)")
    before = (tmp_path / "other.db").read_bytes()
    assert storage(tmp_path / "other.db")["database"].state == "failed"
    assert (tmp_path / "other.db").read_bytes() == before


def test_a_cache_that_cannot_be_made_fails(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AGENT_CACHE", str(tmp_path / "file" / "cache"))
    check = storage(tmp_path / "runs.db")["cache"]
    assert check.state == "failed"
    assert "Set AGENT_CACHE" in check.text


@pytest.mark.parametrize(
    ("model", "listing", "state", "text"),
    [
        ("gpt-5", LISTING, "ok", "$1.25 in"),
        ("qwen", LISTING, "ok", "no listed price"),
        ("gtp-5", LISTING, "note", "Nearest: gpt-5"),
        ("gpt-5", Failure(404), "note", "lists no models"),
        ("gpt-5", Raw("<html>"), "note", "lists no models"),
        ("gpt-5", Failure(401, "not made-up-key"), "failed", "(HTTP 401: not ***)"),
        (None, LISTING, "note", "AGENT_MODEL"),
    ],
)
def test_the_model_is_checked_without_a_completion(monkeypatch, model, listing, state, text):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    with ScriptedServer(["unused"], models=listing) as server:
        check = check_model(model, server.url)
    assert check.state == state
    assert text in check.text
    assert not server.bodies
