"""Whether a run may ask for more."""

import time

from agent.answerers.exchange import Usage
from agent.answerers.prices import price_of
from agent.loop.work import Ending, Work


def over_budget(work: Work) -> Ending | None:
    reason = _exhausted(work)
    return Ending("stopped", reason) if reason else None


def _exhausted(work: Work) -> str | None:
    budget, transcript = work.run.budget, work.transcript
    if budget.max_time_s is not None and time.monotonic() - work.job.started >= budget.max_time_s:
        return "--max-time has passed"
    if budget.max_cost_usd is None and budget.max_tokens is None:
        return None
    tokens, dollars = work.job.store.spent(work.run.job)
    usages = [a.reply.usage for a in transcript.attempts if a.origin == "model" and a.reply]
    if budget.max_tokens is not None and tokens >= budget.max_tokens:
        return f"--token-budget is spent ({tokens:,} tokens)"
    if budget.max_cost_usd is not None and dollars >= budget.max_cost_usd:
        return f"--max-cost is spent (${dollars:.2f})"
    if usages and all(usage.output_tokens is None and usage.cost_usd is None for usage in usages):
        return "the budget cannot be kept, since the server counts no tokens"
    if usages and budget.max_cost_usd is not None and not _is_priced(work, usages):
        return "--max-cost cannot be kept without --input-price and --output-price"
    return None


def _is_priced(work: Work, usages: list[Usage]) -> bool:
    listed = work.run.author is not None and price_of(work.run.author) is not None
    return listed or any(usage.cost_usd is not None for usage in usages)
