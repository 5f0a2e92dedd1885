"""Finished runs in the default database, for the commands that read it."""

from pathlib import Path

from agent.answerers.exchange import Message, Reply
from agent.ranking import standing
from agent.store.store import Store
from sandbox.problem import Problem
from tests.agent.scripted_judges import BASELINE_MS, PROBLEM, brief_on, verdict_of
from tests.agent.stories import story, tried

DATABASE = Path("runs/runs.db")


def finished(*attempts, name="p", suite=None, card="Card A", flaws=(), run=None, **more):
    """Its problem's source depends on its name. `run` holds further changes to the run."""
    brief = brief_on(card, flaws=flaws)
    measured = {"environment": brief.environment}
    attempts = [
        each.but(verdict=each.verdict and each.verdict.model_copy(update=measured))
        for each in attempts
    ]
    told = story(*attempts, brief=brief, **more)
    number = name.partition("_")[0] if suite else None
    problem = Problem(name=name, source=f"# {name}\n{PROBLEM}", suite=suite, suite_id=number)
    champion, challenger = standing(told)
    best = max(filter(None, [champion, challenger]), key=lambda each: each.speedup, default=None)
    changes = {"problem": problem, "state": "finished", "best": best and best.number}
    return told.but(run=told.run.but(**changes | (run or {})))


def save(*transcripts, db=DATABASE):
    with Store(Path(db), create=True) as store:
        store.save(*(part for each in transcripts for part in each.parts))
    return transcripts[0]


def timed(round_, ms, spread=0.01, parent=None, **more):
    """With a confidence interval and an eager baseline."""
    verdict = verdict_of(
        "ok",
        ms,
        time_ci_ms=(ms - spread, ms + spread),
        baselines_ms={"eager": 12.0, "compile": BASELINE_MS},
    )
    return tried(round_, ms, parent, **{"verdict": verdict, **more})


def draft(ms):
    attempt = timed(0, ms, origin="draft", label="fused", messages=())
    return attempt.but(reply=Reply(content=attempt.reply.content))


def follow_up(feedback):
    turns = (("user", "Go."), ("assistant", "Earlier."), ("user", feedback))
    return tuple(Message(role=role, content=content) for role, content in turns)
