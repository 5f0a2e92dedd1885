from pathlib import Path

from tests.agent.scripted_judges import PROBLEM, reply
from tests.scripted_server import Failure

JOB = ("solve", "p.py", "q.py", "r.py", "--samples", 1, "--rounds", 1)


def test_shards_split_the_problems_and_the_budget_and_merge_again(agent, serve):
    Path("r.py").write_text(f"# r\n{PROBLEM}")
    serve([reply()])
    options = ("--token-budget", 9000, "-o", "best")
    shards = [agent.json(*JOB, *options, "--shard", shard) for shard in ("1/2", "2/2")]
    assert [[run["problem"] for run in shard] for shard in shards] == [["p", "r"], ["q"]]
    assert not Path("runs/runs.db").exists()
    assert agent.stored(db="runs/shards/runs-2-of-2.db").run.budget.max_tokens == 4500
    assert len(list(Path("best").iterdir())) == 3
    agent("import", "runs/shards")
    assert sorted(run["problem"] for run in agent.json("runs")) == ["p", "q", "r"]


def test_a_finished_shard_is_not_paid_for_again(agent, serve):
    server = serve([reply()])
    first = agent.json(*JOB, "--shard", "2/3")
    assert agent.json(*JOB, "--shard", "2/3") == first
    assert len(server.bodies) == 1


def test_resume_finds_a_shards_database(agent, serve):
    serve([Failure(402), reply()])
    agent(*JOB, "--shard", "2/3", status=3)
    [run] = agent.json("resume", "--shard", "2/3")
    assert (run["problem"], run["state"]) == ("q", "finished")


def test_each_shard_has_its_own_batch_folder(agent, serve):
    for shard in ("1/2", "2/2"):
        agent("solve", "p.py", "q.py", "--model", "m", "--batch", "b", "--shard", shard, status=4)
    written = sorted(map(str, Path("b").glob("*/*.jsonl")))
    assert written == ["b/1-of-2/requests-001.jsonl", "b/2-of-2/requests-001.jsonl"]


def test_a_shard_with_no_problem_succeeds(agent):
    assert "has none" in agent("solve", "p.py", "--shard", "2/2").stderr
