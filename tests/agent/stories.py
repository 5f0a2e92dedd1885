"""Transcripts for tests, told an attempt at a time."""

from agent.answerers.exchange import Message, ModelOptions, Reply, Usage
from agent.store.records import Attempt, Run, Search, Transcript
from sandbox.problem import Problem
from sandbox.settings import Settings
from tests.agent.scripted_judges import PROBLEM, brief_on, kernel, reply, verdict_of


def story(*attempts, settings=None, brief=None, **search):
    run = Run(
        kind="solve",
        problem=Problem(name="p", source=PROBLEM),
        settings=settings or Settings(device="cuda", backend="cuda"),
        search=Search(**search),
        author=ModelOptions(model="m", base_url="http://127.0.0.1:9/v1"),
        brief=brief or brief_on(),
    )
    numbered = (each.but(run=run.id, number=n) for n, each in enumerate(attempts, 1))
    return Transcript(run=run, attempts=tuple(numbered))


def tried(round_, result, parent=None, **more):
    """`result` is a time in ms, or the status of a failure."""
    status, ms = (result, 1.0) if isinstance(result, str) else ("ok", result)
    usage = Usage(input_tokens=100, output_tokens=20, cost_usd=0.5)
    return Attempt(
        run="",
        number=0,
        round=round_,
        origin="model",
        parent=parent,
        messages=(Message(role="user", content="Go."),),
        reply=Reply(content=reply(ms, status), usage=usage, model="m"),
        code=None if status == "no_code" else kernel(ms, status),
        verdict=verdict_of(status, ms),
    ).but(**more)
