"""One forward pass: inputs from the inbox, outputs to the outbox."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any

import torch
from torch import nn

from sandbox.check.arithmetic import default_flags
from sandbox.check.draws import Inputs
from sandbox.check.modules import seed_everything
from sandbox.check.step import Step, step_of
from sandbox.link.mailbox import Mailbox, Slot, extent, lay_out
from sandbox.link.values import flatten
from sandbox.runner import profile
from sandbox.runner.clock import DeviceClock, HostClock
from sandbox.runner.orders import Forward, Returned
from sandbox.runner.witness import Witness

# Taken before a candidate can replace it with one that does its work after the clock has stopped.
_copy = torch.Tensor.copy_


class Caller:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._boxes: dict[str, Mailbox] = {}
        self._views: dict[tuple[str, Slot], torch.Tensor] = {}
        self._first_output: list[torch.Tensor] = []
        self._witness = Witness()
        self.own_functions: set[int] = set()
        """The ids of what the candidate's extensions export."""

    @cached_property
    def _clock(self) -> HostClock | DeviceClock:
        return HostClock() if self._device.type == "cpu" else DeviceClock()

    def mount(self, name: str, box: Mailbox) -> None:
        self._boxes[name] = box
        self._views.clear()

    def view(self, box: str, slot: Slot) -> torch.Tensor:
        """The same tensor each time, refilled, as in a loop that reuses its buffers."""
        if (box, slot) not in self._views:
            self._views[box, slot] = self._boxes[box].view(slot)
        return self._views[box, slot]

    def call(self, model: nn.Module, order: Forward) -> Returned:
        inputs = [self.view("in", slot) for slot in order.slots]
        places = _places(inputs)
        torch.autograd.graph.increment_version(inputs)
        seed_everything(order.seed)
        step = step_of(model, Inputs(order.structure, inputs), order.backward)
        with default_flags() if order.default_flags else nullcontext():
            output, measured = self._run(step, order, inputs)
        structure, outputs = flatten(step.finish(output), floats_are_tensors=True)
        slots = self._deliver(outputs)
        if order.purpose == "time":
            measured["time_ms"] = self._clock.read_ms()
        kept = {t.data_ptr() for t in self._first_output if t.numel()}
        self._first_output = outputs if order.purpose == "first" else []
        reshaped = _places(inputs) != places
        if reshaped:
            self._views.clear()
        return Returned(
            structure=structure,
            slots=slots,
            on_device=all(t.device.type == self._device.type or not t.dim() for t in outputs),
            contiguous=all(t.is_contiguous() for t in outputs),
            reused_output=order.purpose == "second" and any(t.data_ptr() in kept for t in outputs),
            reshaped_input=reshaped,
            **measured,
        )

    def _run(
        self, step: Step, order: Forward, inputs: list[torch.Tensor]
    ) -> tuple[object, dict[str, Any]]:
        match order.purpose:
            case "time":
                clock = self._clock
                with _unobserved():
                    clock.start(order.is_compiled)
                output = step.run()
                clock.stop()
                return output, {}
            case "second":
                with _poisoned_empty():
                    return step.run(), {}
            case "profile":
                with self._profiler() as seen:
                    output = step.run()
                return output, {
                    "kernels": seen.kernels(),
                    "peak_memory_bytes": seen.peak_memory_bytes,
                }
            case "counted":
                with torch.cuda.profiler.profile():
                    return step.run(), {}
            case "witness":
                return self._witnessed(step, inputs)
        return step.run(), {}

    def _profiler(self) -> AbstractContextManager[profile.Profile]:
        if isinstance(self._clock, DeviceClock):
            return profile.on_device(self._clock.cool)
        return profile.on_host(self.own_functions)

    def _witnessed(self, step: Step, inputs: list[torch.Tensor]) -> tuple[object, dict[str, Any]]:
        try:
            self._witness.begin(inputs)
            with self._witness:
                output = step.run()
            own_work = self._witness.saw_own_work(flatten(output)[1])
            return output, {"own_work": own_work, "overrun": self._witness.guards.breach()}
        except Exception:  # it has passed its trials, so the witness is what it cannot bear
            return None, {}

    def _deliver(self, outputs: list[torch.Tensor]) -> tuple[Slot, ...]:
        """At once, on the caller's stream: work that is still going on elsewhere is too late."""
        with _unobserved():
            slots = lay_out(outputs, strided=False)
            if extent(slots) <= self._boxes["out"].nbytes:
                for slot, tensor in zip(slots, outputs, strict=True):
                    _copy(self.view("out", slot), tensor)
            if self._device.type == "cuda":
                torch.cuda.synchronize()
        return slots


def _places(tensors: Sequence[torch.Tensor]) -> list[object]:
    return [(t.data_ptr(), t.shape, t.stride(), t.dtype) for t in tensors]


@contextmanager
def _unobserved() -> Iterator[None]:
    """Out of sight of any mode that the candidate has left on."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


@contextmanager
def _poisoned_empty() -> Iterator[None]:
    """In its deterministic mode, PyTorch fills `empty` tensors with NaN, in C++ too."""
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        torch._C._set_deterministic_algorithms(False)
