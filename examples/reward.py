"""A reward for training a model on the judge's verdicts.

python examples/reward.py PROBLEM REPLY...
"""

import math
import sys
from collections.abc import Sequence
from pathlib import Path

from agent.api import Judge, Problem, Status, Verdict, load_problem


def reward(verdict: Verdict) -> float:
    """0 for a failure, and from 0.3 to 1 for a right kernel: 0.65 at the baseline's speed.

    An answer that leaves the work to PyTorch gets nothing, or it would be the easiest to learn.
    The reward is bounded, so that one problem with a shortcut does not outweigh the rest.
    """
    if verdict.status is not Status.OK or verdict.speedup is None:
        return 0.0
    return 0.65 + 0.35 * math.tanh(math.log2(verdict.speedup) / 2)


def rewards(judge: Judge, problem: Problem, replies: Sequence[str]) -> list[float]:
    """For one group of samples. A flawed problem, such as a constant one, teaches nothing."""
    if judge.brief(problem).flaws:
        return [0.0] * len(replies)
    return [reward(each) for each in judge.judge_many((problem, reply) for reply in replies)]


def main(name: str, *paths: str) -> None:
    with Judge() as judge:
        scores = rewards(judge, load_problem(name), [Path(path).read_text() for path in paths])
    for path, score in zip(paths, scores, strict=True):
        print(f"{score:.3f}  {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
