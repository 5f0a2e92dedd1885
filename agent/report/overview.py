"""What the top of the page says of all the runs together."""

from collections import Counter
from collections.abc import Sequence
from statistics import geometric_mean
from typing import Any

from agent.report.charts import Rounds, Scale, mean_curve
from agent.report.digest import Digest
from agent.report.scores import caveats, scores
from agent.report.table import COLUMNS, LEGEND
from sandbox.verdict import Status


def overview(digests: Sequence[Digest]) -> dict[str, Any]:
    """The template's context."""
    scored = [each for each in digests if each.counts and each.showings]
    # Its fastest run stands for a problem. The scores say how each model did.
    slowest_first = sorted(scored, key=lambda each: each.speedup)
    bests = {(each.problem_hash, each.conditions): each.speedup for each in slowest_first}
    solved = [each for each in bests.values() if each]
    showings = [showing for each in digests for showing in each.showings]
    statuses = sum((each.statuses for each in digests), Counter[Status]())
    trials = sum((each.failed_trials for each in digests), Counter[str]())
    curves = [each.by_round for each in scored]
    mean = mean_curve(curves)
    return {
        "runs": sorted(digests, key=lambda each: (not each.counts, -each.speedup)),
        "scored": scored,
        "conditions": sorted({each.conditions for each in digests}),
        "days": sorted({each.created_at[:10] for each in (digests[0], digests[-1])}),
        "problems": len(bests),
        "solved": len(solved),
        "faster": sum(each > 1 for each in solved),
        "geomean": geometric_mean(solved) if solved else None,
        "fastest": slowest_first[-1] if solved else None,
        "tokens": sum(each.tokens for each in showings),
        "cost_usd": sum(each.cost_usd for each in showings),
        "scale": Scale.around(
            x for d in digests if d.counts for x in (d.speedup, *d.marks.values())
        ),
        "rounds": Rounds.of(curves, mean),
        "mean": mean,
        "statuses": statuses,
        "kinds": list(Status),
        "failed_trials": [(name, count) for name, count in trials.most_common() if name],
        "columns": COLUMNS,
        "scores": scores(digests),
        "legend": LEGEND,
        "caveats": list(caveats(digests)),
    }
