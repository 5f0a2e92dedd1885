"""Runs commands side by side in one confined process, each with a log of its own."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from sandbox.build.workshop import Workshop
from sandbox.confine.policy import Exit


@dataclass(frozen=True)
class Step:
    name: str
    script: str
    after: tuple[str, ...] = ()


def command(*words: object) -> str:
    return shlex.join(map(str, words))


def run_steps(steps: Sequence[Step], shop: Workshop, jobs: int) -> Exit:
    """Step `a` leaves what it printed in `a.log`."""
    lines = ["rule step", "  command = sh -e $out.sh >$out.log 2>&1"]
    for step in steps:
        shop.write(f"{step.name}.sh", f"{step.script}\n")
        lines.append(f"build {step.name}: step {' '.join(step.after)}")
    shop.write("build.ninja", "\n".join((*lines, "")))
    return shop.run(shop.host.ninja, f"-j{jobs}")
