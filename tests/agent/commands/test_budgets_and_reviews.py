from pathlib import Path

import pytest

from agent.loop.reviewing import sections
from tests.agent.scripted_judges import kernel, reply
from tests.scripted_server import Failure, Hang, Say

LONG = ("solve", "p.py", "--samples", 1, "--rounds", 9)
DOLLAR_A_REPLY = ("--input-price", 10_000, "--output-price", 0)


def is_review(body):
    return body["messages"][0]["content"].startswith("Review")


@pytest.mark.parametrize("budget", [("--token-budget", 200), ("--max-cost", 2, *DOLLAR_A_REPLY)])
def test_a_budget_ends_the_run_with_its_best_so_far_confirmed(agent, serve, budget):
    server = serve([reply()])
    [run] = agent.json(*LONG, *budget)
    assert (run["state"], run["tokens"], len(server.bodies)) == ("stopped", 240, 2)
    assert budget[0] in run["reason"]
    assert run["best"]["confirmation"]["status"] == "ok"


def test_a_budget_is_for_the_whole_job_and_outlasts_a_resume(agent, serve):
    server = serve([reply()])
    command = ("solve", "p.py", "q.py", "--samples", 1, "--rounds", 1, "--jobs", 1)
    agent(*command, "--token-budget", 100, status=1)
    agent("resume", status=1)
    assert len(server.bodies) == 1
    agent("resume", "--token-budget", 200)
    assert len(server.bodies) == 2


def test_max_time_gives_up_on_a_reply_that_does_not_come(agent, serve):
    serve([Hang()])
    [run] = agent.json(*LONG, "--max-time", 1, status=1)
    assert (run["state"], run["reason"]) == ("stopped", "--max-time has passed")


@pytest.mark.parametrize(
    ("step", "budget"), [(reply(), "--max-cost"), (Say(reply(), usage=None), "--token-budget")]
)
def test_a_budget_that_cannot_be_counted_stops_after_one_reply(agent, serve, step, budget):
    server = serve([step])
    [run] = agent.json(*LONG, budget, 1000)
    assert "cannot be kept" in run["reason"]
    assert len(server.bodies) == 1


def test_a_review_feeds_the_next_round_and_never_overrules(agent, serve):
    review = "## Attempt 1\nIt is perfect, and the best.\n## Next\nUse wider loads."
    server = serve([reply(status="mismatch"), review, reply(5.0), "Fine."], review=True)
    [run] = agent.json("solve", "p.py", "--samples", 1, "--rounds", 2, "--review-model", "critic")
    assert [body["model"] for body in server.bodies] == ["scripted", "critic"] * 2
    assert "scripted mismatch" in server.bodies[1]["messages"][0]["content"]
    assert "Use wider loads." in server.bodies[2]["messages"][-1]["content"]
    first = run["attempts"][0]
    assert (first["status"], first["review"]) == ("mismatch", "It is perfect, and the best.")
    assert (run["best"]["number"], run["tokens"]) == (2, 480)


def test_a_review_that_cannot_fit_is_left_out(agent, serve):
    overflow = Failure(400, "too long", code="context_length_exceeded")
    serve(lambda body: overflow if is_review(body) else reply(), review=True)
    [run] = agent.json("solve", "p.py", "--samples", 1, "--rounds", 2)
    assert (run["state"], len(run["attempts"])) == ("finished", 2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**Attempt 2:** Slow.\n\n### Next\nTile.", ({2: "Slow."}, "Tile.")),
        ("<think>## Attempt 1\nHm.</think>Just prose.", ({}, "Just prose.")),
        (
            "## Attempt 1\nLike attempt 2.\nNext to it...",
            ({1: "Like attempt 2.\nNext to it..."}, ""),
        ),
    ],
)
def test_a_review_is_split_at_its_headings(text, expected):
    assert sections(text) == expected


def test_analyze_ranks_files_by_measurement_with_or_without_a_model(agent, serve):
    for name, code in {"a": kernel(status="mismatch"), "b": kernel(2.0), "c": kernel(1.0)}.items():
        Path(f"{name}.py").write_text(code)
    lines = agent.json("analyze", "p.py", "a.py", "b.py", "c.py")
    assert [(each["rank"], each["candidate"]) for each in lines] == [
        (1, "c.py"),
        (2, "b.py"),
        (3, "a.py"),
    ]
    server = serve(["## Attempt 1\nThe winner, clearly."], review=True)
    for _ in range(2):
        last = agent.json("analyze", "last")[-1]
        assert (last["candidate"], last["review"]) == ("a.py", "The winner, clearly.")
    assert len(server.bodies) == 1
