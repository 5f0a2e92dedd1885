from typing import get_args

import pytest

from agent.answerers.exchange import Reply
from agent.errors import InputError
from agent.prompts import Prompts, read_templates
from agent.search import IMPROVEMENTS, REPAIRS, opening_strategies
from sandbox.settings import Backend, Precision, Settings
from sandbox.verdict import Finding, KernelTime, Status, TrialResult
from tests.agent.scripted_judges import PROBLEM, brief_on, kernel, verdict_of
from tests.agent.stories import story, tried


def opening(told):
    [message] = Prompts(told.run).request(told, 1, None)
    return message.content


def following(told):
    return Prompts(told.run).request(told, told.last_round + 1, told.attempts[-1])


def test_the_task_gives_the_source_the_measurements_and_the_rewrites():
    text = opening(story(brief=brief_on(rewrites=("The pools merge.",))))
    facts = ("Card A (sm_90, 132 SMs", "| mm | [64, 64], [64, 64] |", "torch.compile 10 ms")
    for fact in (PROBLEM, *facts, "Floor: **0.1 ms**", "The pools merge.", "code=sm_90a"):
        assert fact in text


@pytest.mark.parametrize("backend", get_args(Backend))
@pytest.mark.parametrize("precision", get_args(Precision))
def test_the_rules_follow_the_backend_and_the_precision(backend, precision):
    device = "cpu" if backend == "cpp" else "cuda"
    text = opening(story(settings=Settings(device=device, backend=backend, precision=precision)))
    assert ("@triton.jit" in text) == (backend == "triton")
    assert ("Use tensor cores" in text) == (device == "cuda" and precision != "fp32")
    assert (f"{precision.upper()}-level error" in text) == (precision != "fp32")


@pytest.mark.parametrize(
    ("change", "said", "unsaid"),
    [
        ({"any_shape": True}, "odd sizes", "may specialise"),
        ({"mode": "eval"}, "eval mode", "training mode"),
        ({"protocol": "kernelbench"}, "torch.allclose", "float64"),
        ({"max_kernels": 1}, "at most 1 kernel,", "at most 1 kernels"),
    ],
)
def test_the_rules_follow_the_other_settings(change, said, unsaid):
    text = opening(story(settings=Settings(**change)))
    assert said in text
    assert unsaid not in text


def test_every_strategy_has_its_own_line():
    run = story(settings=Settings(device="cuda", precision="bf16")).run
    names = [*opening_strategies(run), *IMPROVEMENTS, *REPAIRS]
    lines = {Prompts(run).strategy_line(run, name) for name in names}
    assert len(lines - {""}) == len(names)


@pytest.mark.parametrize("status", Status)
def test_feedback_names_the_verdict(status):
    assert f"Verdict: `{status}`" in following(story(tried(1, status.value)))[-1].content


def test_feedback_on_a_mismatch_gives_the_trial_the_allowance_and_the_pattern():
    trial = TrialResult(name="signed", outcome="failed", max_error=0.5, max_allowed=1e-3)
    verdict = verdict_of("mismatch", trials=(trial,), detail="Only the last column.")
    text = following(story(tried(1, "mismatch", verdict=verdict)))[-1].content
    assert "`signed` failed, worst element 5.0e-01 (allowed 1.0e-03)" in text
    assert "Only the last column." in text


def test_feedback_on_a_right_answer_gives_its_kernels_and_findings():
    kernels = (KernelTime(name="pool", time_ms=0.25, launches=2, own=True),)
    findings = (Finding(kind="spills", text="It spills 64 bytes."),)
    verdict = verdict_of("ok", kernels=kernels, findings=findings)
    text = following(story(tried(1, 1.0, verdict=verdict)))[-1].content
    for fact in ("| pool | yours | 2 | 0.25 |", "It spills 64 bytes.", "10 times the floor"):
        assert fact in text


def test_reasoning_is_never_sent_back():
    content = f"<think>Private.</think>The plan.\n```python\n{kernel()}```"
    told = story(tried(1, 1.0, reply=Reply(content=content, reasoning="Private too.")))
    assert following(told)[1].content == f"The plan.\n\n```python\n{kernel()}```"


def test_a_prompt_does_not_grow_with_the_run_or_with_what_was_printed():
    noisy = verdict_of("runtime_error", summary="x" * 10**5, detail="y" * 10**5, output="z" * 10**5)
    attempts = [tried(n, "runtime_error", n - 1 or None, verdict=noisy) for n in range(1, 200)]
    assert sum(len(message.content) for message in following(story(*attempts))) < 12_000


def test_a_users_template_replaces_ours_and_the_rest_stay(tmp_path):
    (tmp_path / "ways.j2").write_text("Use {{ settings.backend }} wisely.")
    text = opening(story(templates=read_templates(tmp_path)))
    assert "Use cuda wisely." in text
    assert "## Rules" in text
    assert "Touch memory once" not in text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{% if %}", "ways.j2, line 1"),
        ("{{ speed }}", "'speed' is undefined"),
        ("{{ brief.flops / 0 }}", "division by zero"),
        ("{{ brief.__class__ }}", "unsafe"),
    ],
)
def test_a_broken_template_says_what_is_wrong(tmp_path, source, message):
    (tmp_path / "ways.j2").write_text(source)
    with pytest.raises(InputError, match=message):
        opening(story(templates=read_templates(tmp_path)))
