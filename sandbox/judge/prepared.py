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
from sandbox.judge.briefing import write_brief
from sandbox.judge.device import Device
from sandbox.judge.exam import Exam, SpoiledDevice
from sandbox.judge.reference import Reference
from sandbox.judge.venue import Venue
from sandbox.judge.vetting import Habits
from sandbox.link.requests import Appointment

_CONTEXTS_BYTES = 1 << 30


@dataclass(frozen=True)
class Prepared:
    venue: Venue
    exam: Exam
    brief: Brief
    overhead_ms: float
    """What the harness adds to an honest call, by the judge's clock."""
    needed_bytes: int
    """About as much memory as one attempt takes."""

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
        return Prepared(venue, exam, *write_brief(venue, exam), needed)

    builder_is_ready = ThreadPoolExecutor(1).submit(prepare_builder)
    reference, habits = device.with_room(vet, device.total_bytes // 10)
    if builder_is_ready.done():
        builder_is_ready.result()  # a missing compiler is known by now
    policy = appointment.policy.model_copy(update={"gpu": device.on_gpu})
    venue = Venue(problem, reference, nursery, policy, builder)
    needed = _CONTEXTS_BYTES + 2 * habits.input_bytes + 3 * habits.output_bytes
    needed += 4 * reference.largest_bytes + 4 * reference.weight_bytes
    needed *= 3 if settings.backward else 1
    prepared = device.with_room(measure, needed)
    builder_is_ready.result()
    return prepared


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
