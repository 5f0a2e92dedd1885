import subprocess
import sys

import pytest

from agent import api
from examples.reward import reward, rewards
from tests.agent.commands.test_end_to_end import PROBLEM, RIGHT, WRONG
from tests.agent.scripted_agent import ROOT
from tests.agent.scripted_judges import ScriptedJudges, reply, verdict_of
from tests.sandbox.judge.bodies import candidate
from tests.scripted_server import Failure, ScriptedServer

RELU = api.Problem(name="relu", source=PROBLEM)
ON_CPU = api.Settings(device="cpu", baseline="eager")


def test_the_real_judge_takes_code_and_replies_and_rewards_only_a_right_kernel():
    all_pytorch = candidate("return torch.relu(x * 2 - 1)")
    answers = [RIGHT, WRONG, all_pytorch, "I give up."]
    with api.Judge(ON_CPU) as judge:
        assert "torch.relu(x * 2 - 1)" in judge.prompt(RELU)
        verdicts = judge.judge_many((RELU, each) for each in answers)
        right, nothing = rewards(judge, RELU, [RIGHT, "No."])
        with pytest.raises(api.ProblemError):
            judge.judge(api.Problem(name="broken", source="raise ValueError"), RIGHT)
        with pytest.raises(api.ProblemError):
            judge.judge(api.Problem(name="no Python", source="def ("), RIGHT)
    assert [each.status for each in verdicts] == ["ok", "mismatch", "no_kernel", "no_code"]
    assert [reward(each) for each in verdicts[1:]] == [0, 0, 0]
    assert right > 0.3 > nothing
    with pytest.raises(api.MachineError):
        judge.judge(RELU, RIGHT)


@pytest.mark.parametrize("line", ["CAPTURED = {'mode': 'other'}", "CAPTURED = {"])
def test_a_broken_declaration_is_the_problems_fault(line):
    with api.Judge(ON_CPU) as judge, pytest.raises(api.ProblemError, match="CAPTURED is broken"):
        judge.brief(api.Problem(name="block", source=f"{PROBLEM}\n{line}"))


def test_the_reward_grows_with_speed_within_its_bounds():
    slow, level, fast = (reward(verdict_of("ok", ms)) for ms in (1000, 10, 0.01))
    assert 0.3 < slow < level == 0.65 < fast < 1


def test_solve_goes_on_where_it_stopped_and_stores_no_password(tmp_path, monkeypatch):
    monkeypatch.setattr("agent.commands.working.local_judges", lambda flags: ScriptedJudges())
    search, db = api.Search(samples=1, rounds=2, draft=False), tmp_path / "runs.db"
    with ScriptedServer([reply(2.0), Failure(402), reply(1.0)]) as server:
        model = api.ModelOptions(model="m", base_url=server.url.replace("//", "//me:hunter2@"))
        [stopped] = api.solve([RELU], model, settings=ON_CPU, search=search, db=db)
        [finished] = api.solve([RELU], model, settings=ON_CPU, search=search, db=db)
    assert (stopped.run.state, finished.run.state) == ("stopped", "finished")
    assert (finished.run.id, finished.best.speedup, len(server.bodies)) == (stopped.run.id, 10, 3)
    assert b"hunter2" not in db.read_bytes()


def test_importing_the_api_loads_neither_torch_nor_ray():
    check = "import sys, agent.api; sys.exit(bool({'torch', 'ray'} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=True)
