import pytest

from agent.drafter.draft import Draft
from tests.agent.scripted_judges import reply


@pytest.fixture
def drafter(monkeypatch):
    drafts = (Draft(label="wide", reply=reply(4.0)), Draft(label="tall", reply=reply(2.0)))
    monkeypatch.setattr("agent.loop.drafting.draft", lambda *_: drafts)


@pytest.fixture
def server(serve, monkeypatch):
    started = serve([reply(3.0)])
    monkeypatch.delenv("AGENT_NO_DRAFT")
    return started


def test_with_no_model_the_drafter_answers_and_measurement_picks(agent, drafter):
    result = agent("solve", "p.py")
    assert "No model is set, so the built-in drafter answers" in result.stderr
    assert "#2 of 2 (draft)" in result.stdout
    assert agent.stored().best.label == "tall"


def test_where_it_cannot_draft_it_says_why_and_exits_with_1(agent):
    assert "the problem cannot be traced" in agent("solve", "p.py", status=1).stderr


def test_the_models_first_round_does_not_see_the_draft(agent, drafter, server):
    [run] = agent.json("solve", "p.py", "--samples", 1, "--rounds", 2)
    assert [each["origin"] for each in run["attempts"]] == ["draft", "draft", "model", "model"]
    first, second = (str(body["messages"]) for body in server.bodies)
    assert "code generator" not in first
    assert "code generator" in second


def test_a_model_can_take_up_a_run_that_the_drafter_finished(agent, drafter, serve):
    agent("solve", "p.py")
    serve([reply(0.1)])
    [run] = agent.json("resume", "last", "--model", "scripted")
    assert (run["best"]["origin"], run["reason"]) == ("model", "near the floor")


def test_the_kernelbench_protocol_has_no_drafts(agent, drafter, server):
    [run] = agent.json("solve", "p.py", "--rounds", 1, "--protocol", "kernelbench")
    assert {each["origin"] for each in run["attempts"]} == {"model"}


def test_a_fault_of_the_drafter_does_not_stop_the_model(agent, server, monkeypatch):
    monkeypatch.setattr("agent.loop.drafting.draft", lambda *_: 1 / 0)
    assert "the drafter failed" in agent("solve", "p.py", "--rounds", 1).stderr
