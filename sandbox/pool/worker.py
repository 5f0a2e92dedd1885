"""What runs on a cluster's node: the same judges as on one machine, for one device."""

import time
from collections.abc import Sequence
from typing import Any

from sandbox.errors import SandboxError
from sandbox.local import LocalJudges
from sandbox.pool.machine import LocalStation
from sandbox.problem import Problem
from sandbox.settings import Settings
from sandbox.verdict import Status, Verdict

_DOUBT_S = 0.5


class Worker:
    def __init__(self, device: str, isolate: bool, allow_read: Sequence[str]) -> None:
        self._station = LocalStation(LocalJudges(isolate, allow_read), device)

    def greet(self) -> None:
        """Returns once Ray has started the worker."""

    def call(
        self, method: str, problem: Problem, settings: Settings, *args: object, **options: object
    ) -> Any:
        """Our own errors are returned, since Ray would wrap their messages in a traceback."""
        try:
            result = self._station.call(method, problem, settings, *args, **options)
        except SandboxError as error:
            return error
        if isinstance(result, Verdict) and result.status is Status.RUNTIME_ERROR:
            # On a node that is going down, the candidate may be killed a moment before we are.
            time.sleep(_DOUBT_S)
        return result
