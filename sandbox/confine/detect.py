"""Finds out how this machine can confine a process, by trying it."""

import os
import sys
import tempfile
from pathlib import Path
from typing import cast, get_args

from sandbox.confine.child import CannotStart
from sandbox.confine.policy import Isolation, Policy
from sandbox.confine.run import run
from sandbox.errors import MachineError

MECHANISMS: tuple[Isolation, ...] = ("namespaces", "landlock")
"""Best first."""

_TRIAL = Path(__file__).with_name("trial.py")
_TRIAL_TIMEOUT_S = 60


def detect() -> Isolation:
    """The best mechanism that works, or the one that `AGENT_ISOLATION` names."""
    forced = _forced()
    if forced == "none":
        return forced
    obstacles = []
    for isolation in [forced] if forced else MECHANISMS:
        reason = obstacle(isolation)
        if reason is None:
            return isolation
        obstacles.append(f"{isolation}: {reason}")
    remedy = "Unset AGENT_ISOLATION" if forced else "Allow user namespaces or Landlock"
    raise MachineError(
        f"This machine cannot confine model-written code ({'; '.join(obstacles)}). "
        f"{remedy}, or pass --no-isolation to run such code with all your rights."
    )


def obstacle(isolation: Isolation) -> str | None:
    """Why a mechanism does not work here, or None if it does."""
    with tempfile.TemporaryDirectory(prefix="fuseloop-") as folder:
        scratch, hidden = Path(folder, "scratch"), Path(folder, "hidden")
        scratch.mkdir()
        hidden.touch()
        argv = [sys.executable, "-I", "-S", str(_TRIAL), str(hidden), str(os.getpid())]
        try:
            ended = run(argv, Policy(isolation=isolation), scratch, {}, _TRIAL_TIMEOUT_S)
        except CannotStart as error:
            return error.reason
    if ended.code == 0:
        return None
    return ended.output.strip().rpartition("\n")[2] or f"a trial run ended with {ended.code}"


def _forced() -> Isolation | None:
    name = os.environ.get("AGENT_ISOLATION") or None
    if name is not None and name not in get_args(Isolation):
        choices = ", ".join(get_args(Isolation))
        raise MachineError(f"AGENT_ISOLATION is {name!r}. Unset it, or use one of: {choices}.")
    return cast(Isolation | None, name)
