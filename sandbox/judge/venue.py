"""What every runner of one problem is started with."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sandbox.build.builder import Builder
from sandbox.confine.child import Child
from sandbox.confine.nursery import Nursery
from sandbox.confine.policy import Policy
from sandbox.devices import seeing
from sandbox.judge.reference import Reference
from sandbox.problem import Problem
from sandbox.runner.launch import COMMAND_VARIABLE
from sandbox.tools import folders_of


@dataclass(frozen=True)
class Launcher:
    """A tool for a runner to run under."""

    program: Path
    arguments: Sequence[str]
    environment: Mapping[str, str]


@dataclass(frozen=True)
class Venue:
    problem: Problem
    reference: Reference
    nursery: Nursery
    policy: Policy
    builder: Builder

    def spawn(self, fd: int, launcher: Launcher | None, *, is_trusted: bool) -> Child:
        entry, env = "sandbox.runner.serve:serve", seeing(os.environ["CUDA_VISIBLE_DEVICES"])
        readable = [*self.policy.readable, *self.builder.readable]
        if launcher:
            entry = "sandbox.runner.launch:launch"
            command = json.dumps([str(launcher.program), *launcher.arguments])
            env |= {**launcher.environment, COMMAND_VARIABLE: command}
            readable += map(str, folders_of(launcher.program))
        # A tool connects to its target, which waits for that as soon as it touches CUDA.
        changes = {"readable": tuple(readable), "own_sockets": launcher is not None}
        policy = self.policy.model_copy(update=changes)
        return self.nursery.spawn(entry, None if is_trusted else policy, [fd], env)
