import re
import subprocess
import sys
from pathlib import Path

import pytest

from agent.cli import COMMANDS, cli
from tests.agent.scripted_agent import ROOT
from tests.agent.scripted_judges import kernel


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve nowhere.py", "does not exist"),
        ("solve p.py --set size", "NAME=VALUE"),
        ("solve p.py --device gpu", "cpu, cuda or cuda:N"),
        ("solve p.py --device cuda:0,", "a list such as cuda:0,2"),
        ("solve p.py --shard 0/2", "from 1 to N"),
        ("solve p.py --shard 3/2", "from 1 to N"),
        ("solve p.py q.py --shard 1/2 -o best.py", "Name a folder"),
        ("solve p.py --ray local", "HOST:PORT"),
        ("solve p.py --backend cuda", "runs on --device cuda"),
        ("solve p.py --batch b", "needs --model"),
        ("solve p.py --no-draft", "Give --model"),
        ("solve p.py --protocol kernelbench", "Give --model"),
        ("solve p.py --rounds 0", "--rounds"),
        ("solve p.py --timeout nan", "finite"),
        ("solve p.py --extra-body [1]", "JSON object"),
        ("solve p.py --model m --base-url localhost", "not an HTTP URL"),
        ("solve p.py q.py -o best.py", "Name a folder"),
        ("solve p.py q.py --from p.py", "one problem"),
        ("solve p.py -o runs/runs.db", "is the database"),
        ("solve p.py -o p.py", "is a problem"),
        ("solve p.py --prompts .", "replaces no template"),
        ("solve p.py --db p.py", "not a fuseloop database"),
        ("solve p.py --db .", "is a folder"),
        ("eval p.py nowhere.py", "nowhere.py"),
        ("show last", "no database"),
        ("replay p.py", "not a whole transcript"),
        ("replay nothing", "no transcript file"),
    ],
)
def test_bad_input_gets_a_message_and_status_2_before_any_work(agent, judges, command, message):
    result = agent(*command.split(), status=2)
    assert message in result.stderr
    assert (result.stdout, judges.calls) == ("", [])


def test_a_garbled_key_is_found_before_any_work(agent, judges, serve, monkeypatch):
    server = serve(["Hello."])
    monkeypatch.setenv("OPENAI_API_KEY", "sk-\u201cquoted\u201d")
    assert "OPENAI_API_KEY" in agent("solve", "p.py", status=3).stderr
    assert (judges.calls, server.bodies) == ([], [])


def test_a_bug_is_one_line_until_agent_debug_asks_for_more(agent, judges, monkeypatch):
    judges.failures["p"] = KeyError("oops")
    assert agent("inspect", "p.py", status=3).stderr.endswith("AGENT_DEBUG=1 shows where.\n")
    monkeypatch.setenv("AGENT_DEBUG", "1")
    with pytest.raises(KeyError):
        agent("inspect", "p.py")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(agent, command):
    assert f"{command} [OPTIONS]" in agent(command, "--help").stdout


@pytest.mark.parametrize("command", ["--help", "runs", "show last"])
def test_reading_imports_nothing_heavy(agent, folder, command):
    Path("a.py").write_text(kernel())
    agent("eval", "p.py", "a.py")
    database = [] if command == "--help" else ["--db", folder / "runs/runs.db"]
    launch = [sys.executable, "-X", "importtime", "-m", "agent", *command.split(), *database]
    log = subprocess.run(launch, cwd=ROOT, capture_output=True, text=True, check=True).stderr
    imported = {line.split()[-1] for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "openai", "numpy", "sqlite_utils", "jinja2"}


@pytest.mark.parametrize(
    "name", ["solve", "resume", "eval", "inspect", "runs", "show", "replay", "analyze"]
)
def test_the_docs_name_every_option(name):
    documented = set(re.findall(r"--[a-z-]+", (ROOT / "docs/commands.md").read_text()))
    options = {flag for each in cli.get_command(None, name).params for flag in each.opts}
    assert {flag for flag in options if flag.startswith("--")} <= documented
