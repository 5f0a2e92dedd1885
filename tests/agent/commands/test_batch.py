import json
import shutil
from pathlib import Path

import pytest

from tests.agent.scripted_judges import brief_on, reply
from tests.scripted_server import Failure, batch_result

BATCH = ("--model", "m", "--batch", "work/batch", "--no-draft", "--samples", 1)


def requests(number, folder="work/batch"):
    lines = Path(folder, f"requests-{number:03}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def answer(asked, steps, path="work/batch/results.jsonl"):
    lines = [batch_result(each["custom_id"], step) for each, step in zip(asked, steps, strict=True)]
    Path(path).write_text("".join(json.dumps(line) + "\n" for line in reversed(lines)))


def test_a_round_of_all_problems_goes_out_in_one_file_and_comes_back(agent):
    runs = agent.json("solve", "p.py", "q.py", *BATCH, "--rounds", 1, status=4)
    assert [(run["state"], run["pending"]) for run in runs] == [("waiting", 1)] * 2
    asked = requests(1)
    assert [each["body"]["model"] for each in asked] == ["m", "m"]
    answer(asked, [reply(2.0), reply(2.0)])
    runs = agent.json("resume")
    assert [(run["state"], run["best"]["speedup"]) for run in runs] == [("finished", 5.0)] * 2


def test_failed_and_missing_lines_are_asked_again_and_no_others(agent):
    agent("solve", "p.py", *BATCH, "--rounds", 1, "--samples", 3, status=4)
    asked = requests(1)
    answer(asked[:2], [reply(), Failure(500)], "elsewhere.jsonl")
    [run] = agent.json("resume", "--results", "elsewhere.jsonl", status=4)
    assert len(run["attempts"]) == 1
    assert requests(2) == asked[1:]


def test_resuming_with_no_results_adds_no_file_and_needs_no_device(agent, judges):
    agent("solve", "p.py", *BATCH, status=4)
    judges.calls.clear()
    agent("resume", status=4)
    agent("solve", "p.py", *BATCH, status=4)
    assert [path.name for path in Path("work/batch").iterdir()] == ["requests-001.jsonl"]
    assert judges.calls == []


def test_a_review_goes_through_the_batch_and_feeds_the_next_round(agent):
    agent("solve", "p.py", *BATCH, "--rounds", 2, "--review-model", "critic", status=4)
    answer(requests(1), [reply(2.0)], "work/batch/1.jsonl")
    agent("resume", status=4)
    assert requests(2)[0]["body"]["model"] == "critic"
    answer(requests(2), ["## Attempt 1\nBank conflicts.\n## Next\nPad it."], "work/batch/2.jsonl")
    agent("resume", status=4)
    feedback = requests(3)[0]["body"]["messages"][-1]["content"]
    assert "Bank conflicts." in feedback
    assert "Pad it." in feedback
    answer(requests(3), [reply(1.0)], "work/batch/3.jsonl")
    [run] = agent.json("resume")
    assert run["best"]["number"] == 2


@pytest.mark.parametrize(
    ("database", "batch"), [("far/runs/runs.db", "far/work/batch"), ("far/x.db", "far/batch")]
)
def test_it_resumes_at_another_path_on_another_device(agent, judges, database, batch):
    agent("solve", "p.py", *BATCH, "--rounds", 2, "--no-review", status=4)
    answer(requests(1), [reply(2.0)])
    agent("resume", status=4)
    Path(database).parent.mkdir(parents=True)
    shutil.move("runs/runs.db", database)
    shutil.move("work/batch", batch)
    Path("p.py").unlink()
    judges.measured = brief_on("Card B")
    answer(requests(2, batch), [reply(1.0)], f"{batch}/more.jsonl")
    result = agent("resume", "--db", database)
    assert "was on Card A and is now on Card B: times are not comparable" in result.stderr
    assert "compare speedups, not times" in agent("show", "last", "--db", database).stdout
    assert agent.stored(db=database).run.best == 2


def test_an_overflow_shortens_the_prompt_once(agent):
    agent("solve", "p.py", *BATCH, "--rounds", 2, "--no-review", status=4)
    answer(requests(1), [reply(2.0)])
    agent("resume", status=4)
    answer(requests(2), [Failure(400, "too long", code="context_length_exceeded")])
    agent("resume", status=4)
    agent("resume", status=4)
    assert len(str(requests(3))) < len(str(requests(2)))
    assert not Path("work/batch/requests-004.jsonl").exists()


def test_analyze_asks_through_a_batch(agent):
    Path("answer.md").write_text(reply())
    agent("eval", "p.py", "answer.md")
    command = ("analyze", "last", "--model", "m", "--batch", "work/batch")
    agent(*command, status=4)
    answer(requests(1), ["## Attempt 1\nIt reads the input once."])
    assert "It reads the input once." in agent(*command).stdout
    assert agent.stored().run.author is None
