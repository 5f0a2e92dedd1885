"""This machine's devices, but for the GPUs that another program is using."""

import os
import subprocess
from collections.abc import Sequence
from typing import Any

from sandbox import driver
from sandbox.errors import MachineError
from sandbox.judges import Judges
from sandbox.pool.site import Capacity
from sandbox.problem import Problem
from sandbox.settings import Settings
from sandbox.sizes import AtEachSize

_IDLE_MIB = 100
"""Less than a CUDA context takes."""
_QUERY = ("nvidia-smi", "--query-gpu=uuid,memory.used", "--format=csv,noheader,nounits")
_QUERY_TIMEOUT_S = 30


class LocalStation:
    def __init__(self, judges: Judges, device: str) -> None:
        self._judges = AtEachSize(judges)
        self.name = device
        self.is_ours = False
        """We have put work on it, so memory in use no longer tells of another program."""

    def call(
        self, method: str, problem: Problem, settings: Settings, *args: object, **options: object
    ) -> Any:
        self.is_ours = True
        here = settings.model_copy(update={"device": self.name})
        return getattr(self._judges, method)(problem, here, *args, **options)


class Machine:
    """Implements `Site`."""

    def __init__(self, judges: Judges) -> None:
        self._judges = judges
        self._stations: dict[str, LocalStation] = {}

    def stations(self, settings: Settings) -> Sequence[LocalStation]:
        names = _devices(settings)
        stations = [
            self._stations.setdefault(name, LocalStation(self._judges, name)) for name in names
        ]
        # With no other to choose, it is shared.
        if len(stations) == 1 or all(each.is_ours for each in stations):
            return stations
        occupied = _occupied_gpus()
        if free := [each for each in stations if each.is_ours or each.name not in occupied]:
            return free
        raise MachineError(
            f"Other programs are using {', '.join(names)}."
            " Wait for them, or name one GPU to share with --device cuda:N."
        )

    def capacity(self, settings: Settings) -> Capacity:
        return Capacity(len(_devices(settings)), os.cpu_count() or 1)


def _devices(settings: Settings) -> list[str]:
    """Of a list, those that are here, since a run may have come from a larger machine.

    Where none is, the judges say so.
    """
    if not settings.on_gpu:
        return [settings.device]
    listed, count = settings.device.partition(":")[2], driver.device_count()
    if not listed and count <= 1:
        return [settings.device]
    wanted = list(dict.fromkeys(map(int, listed.split(",")) if listed else range(count)))
    present = [index for index in wanted if index < count]
    return [f"cuda:{index}" for index in present or wanted[:1]]


def _occupied_gpus() -> set[str]:
    """By memory, since a container is not shown the processes of others."""
    try:
        report = subprocess.run(_QUERY, capture_output=True, text=True, timeout=_QUERY_TIMEOUT_S)
        uuids = driver.device_uuids()
    except (OSError, subprocess.TimeoutExpired, driver.DriverError):
        return set()
    rows = (line.partition(", ") for line in report.stdout.splitlines())
    in_use = {uuid for uuid, _, mib in rows if mib.isdecimal() and int(mib) > _IDLE_MIB}
    # By UUID, since CUDA and nvidia-smi may number the cards differently.
    return {f"cuda:{index}" for index, uuid in enumerate(uuids) if uuid in in_use}
