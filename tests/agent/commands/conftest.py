import json
from contextlib import ExitStack
from pathlib import Path

import pytest
from click.testing import CliRunner

from agent.cli import cli
from agent.store.store import Store
from tests.agent.scripted_judges import PROBLEM, ScriptedJudges
from tests.scripted_server import ScriptedServer


class Agent:
    """The command line, in this process and in an empty folder."""

    def __call__(self, *arguments, status=0):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments, status=0):
        lines = self(*arguments, "--json", status=status).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def stored(self, name="last", db="runs/runs.db"):
        with Store(Path(db)) as store:
            return store.transcript(store.find(name))


@pytest.fixture
def judges(monkeypatch):
    scripted = ScriptedJudges()
    monkeypatch.setattr("agent.commands.working.local_judges", lambda flags: scripted)
    return scripted


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AGENT_DEVICE", "cpu")
    for name in ("p", "q"):
        Path(f"{name}.py").write_text(f"# {name}\n{PROBLEM}")
    return tmp_path


@pytest.fixture
def agent(folder, judges):
    return Agent()


@pytest.fixture
def serve(monkeypatch):
    """Starts a server, and makes it the one that `solve` asks, with no drafts and no reviews."""
    with ExitStack() as servers:

        def start(script, review=False):
            server = servers.enter_context(ScriptedServer(script))
            monkeypatch.setenv("AGENT_BASE_URL", server.url)
            monkeypatch.setenv("AGENT_MODEL", "scripted")
            monkeypatch.setenv("AGENT_NO_DRAFT", "1")
            monkeypatch.setenv("AGENT_NO_REVIEW", str(not review))
            return server

        yield start
