"""All that is worked out once for a problem."""

import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from sandbox.brief import Brief
from sandbox.build.builder import Builder
from sandbox.check.modules import PROBLEM_FILE, is_out_of_memory, own_traceback
from sandbox.confine.nursery import Nursery
from sandbox.errors import MachineError, ProblemError, SandboxError
from sandbox.judge.briefing import Baselines, write_brief
from sandbox.judge.contestant import Venue
from sandbox.judge.device import Device
from sandbox.judge.exam import Exam, SpoiledDevice
from sandbox.judge.reference import Reference
from sandbox.judge.vetting import Habits
from sandbox.link.requests import Appointment


@dataclass(frozen=True)
class Prepared:
    venue: Venue
    exam: Exam
    brief: Brief
    overhead_ms: float
    """What the harness adds to an honest call, by the judge's clock."""
    is_heavy: bool
    """An attempt needs so much of the device's memory that it should have all of it."""

    @property
    def reference(self) -> Reference:
        return self.venue.reference


def prepare(appointment: Appointment, nursery: Nursery) -> Prepared:
    problem, settings = appointment.problem, appointment.settings
    if settings.on_gpu and not torch.cuda.is_available():
        raise MachineError("torch cannot use the GPU. `agent doctor` says why.")
    device = Device(settings.on_gpu, Path(appointment.locks))
    arch = "{}.{}".format(*torch.cuda.get_device_capability()) if settings.on_gpu else None
    builder = Builder(Path(appointment.cache), arch, appointment.policy)

    def prepare_builder() -> None:
        with device.host.hold(alone=False):
            builder.prepare(settings.backend)

    def vet() -> tuple[Reference, Habits]:
        limit_s = max(settings.timeout_s, 120)
        with device.work.hold(alone=False), _blaming(problem.name), _deadline(limit_s):
            reference = Reference(problem, settings, device)
            return reference, Habits(reference)

    def measure() -> Prepared:
        with device.work.hold(alone=False), _blaming(problem.name):
            exam = Exam(reference, habits, appointment.avoid)
            torch.cuda.empty_cache()
        builder_is_ready.result()
        readable = (*appointment.policy.readable, *builder.readable)
        policy = appointment.policy.model_copy(update={"readable": readable, "gpu": device.on_gpu})
        venue = Venue(problem, reference, nursery, policy, builder)
        baselines = Baselines(venue, exam)
        brief = write_brief(reference, exam, baselines)
        return Prepared(venue, exam, brief, baselines.overhead_ms, is_heavy)

    builder_is_ready = ThreadPoolExecutor(1).submit(prepare_builder)
    reference, habits = device.with_room(vet)
    needed = 3 * habits.input_bytes + 5 * habits.output_bytes + 4 * reference.largest_bytes
    is_heavy = needed > device.free_and_total_bytes()[1] / 3
    return device.with_room(measure, alone=is_heavy)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """What goes wrong while the reference runs is the problem's fault."""
    try:
        yield
    except (SandboxError, SpoiledDevice):
        raise
    except (Exception, SystemExit) as error:
        if is_out_of_memory(error):
            raise
        story = "; ".join(own_traceback(error, PROBLEM_FILE).splitlines()[-4:])
        advice = "Mend the problem file."
        if isinstance(error, ModuleNotFoundError):
            advice = "Install that module, or put its file beside the problem."
        raise ProblemError(f"{name} does not run: {story.rstrip('.')}. {advice}") from error


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """A reference that never returns cannot be interrupted, so the judge ends, and says why."""

    def give_up() -> None:
        print(f"\nIt was still running after {seconds:g} s; raise --timeout.", file=sys.stderr)
        os._exit(1)

    timer = threading.Timer(seconds, give_up)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
