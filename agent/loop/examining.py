"""NVIDIA's tools take seconds, so they are kept for the attempts where they tell the most."""

from agent.loop.work import Work
from agent.store.records import Attempt
from sandbox.verdict import Instrument


def examined(work: Work, attempt: Attempt, instrument: Instrument) -> Attempt:
    """With the tool's findings added. They never change its status."""
    run, verdict = work.run, attempt.verdict
    if not (run.search.examine and run.settings.on_gpu and verdict and attempt.code):
        return attempt
    if any(finding.kind == instrument for finding in verdict.findings):
        return attempt
    work.doing(f"examining attempt {attempt.number}: {instrument}")
    found = work.judges.examine(run.problem, run.settings, attempt.code, instrument)
    findings = (*verdict.findings, *found)
    return attempt.but(verdict=verdict.model_copy(update={"findings": findings}))


def crashed_on_device(attempt: Attempt) -> bool:
    verdict = attempt.verdict
    return bool(verdict and verdict.status == "runtime_error" and "CUDA error" in verdict.summary)
