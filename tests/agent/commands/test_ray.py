import importlib.util
import sys

import pytest

from tests import unshared

PATIENCE_S = 900


def verdicts(job):
    """All but the times, and the errors on inputs that are drawn afresh."""
    return [
        (run["problem"], each["status"], each["isolation"], each["diagnostics"], trials(each))
        for run in job["runs"]
        for each in run["attempts"]
    ]


def trials(attempt):
    return [(each["name"], each["outcome"]) for each in attempt["trials"]]


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the ray extra")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_cluster_that_loses_a_node_gives_the_verdicts_of_a_local_run(tmp_path, device):
    jobs = unshared.play("tests.agent.commands.two_nodes", tmp_path, PATIENCE_S, device)
    local, cluster, stopped = jobs["local"], jobs["cluster"], jobs["stopped"]
    assert [each[1] for each in verdicts(local)] == ["mismatch", "ok", "compile_error"] * 2
    assert (cluster["status"], cluster["asked"]) == (0, 6), cluster["log"]
    assert cluster["log"].count("The Ray worker was lost") == 1, cluster["log"]
    assert verdicts(cluster) == verdicts(local)

    assert jobs["no head"]["status"] == 3
    assert "ray start --head" in jobs["no head"]["log"]
    assert jobs["wrong token"]["status"] == 3
    assert "token" in jobs["wrong token"]["log"]

    assert stopped["status"] == 130, stopped["log"]
    assert "`agent resume --ray 127.0.0.1:6379` goes on" in stopped["log"]
    assert [(len(run["attempts"]), run["pending"]) for run in stopped["runs"]] == [(1, 1)] * 2


def test_without_ray_the_message_names_the_extra(agent, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "sandbox.pool.cluster", raising=False)
    assert "fuseloop[ray]" in agent("inspect", "p.py", "--ray", "auto", status=3).stderr
