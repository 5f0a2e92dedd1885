"""The judge's end of one runner."""

import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal, Self, TypeVar

import torch

from sandbox.build.records import BuildRequest, BuildResult
from sandbox.check.draws import Draw
from sandbox.check.step import Backward
from sandbox.check.weights import Entry, Weights, pair
from sandbox.judge.refusal import Refusal, refusal_for_exit, refusal_for_failure
from sandbox.judge.venue import Launcher, Venue
from sandbox.link.channel import Channel
from sandbox.link.mailbox import ALIGNMENT, Mailbox, Slot, extent, lay_out
from sandbox.link.values import Spec
from sandbox.record import Record
from sandbox.runner import orders
from sandbox.settings import COMPILED_BASELINES, Baseline, Mode
from sandbox.verdict import Status

R = TypeVar("R", bound=Record)
Box = Literal["in", "out"]

_REPORT_S = 15
_MOST_BUILDS = 64
"""A build does not count against the timeout, so something else must end a stream of them."""


@dataclass(frozen=True)
class Outcome:
    """Its views hold until the next call."""

    returned: orders.Returned
    given: list[torch.Tensor]
    inputs_after: list[torch.Tensor]
    round_trip_ms: float
    """By the judge's own clock."""


class Contestant:
    """The runner is frozen except while it carries out an order, under the device's lock."""

    def __init__(
        self,
        venue: Venue,
        code: str | None,
        budget_s: float,
        *,
        stock_build: bool = False,
        launcher: Launcher | None = None,
    ) -> None:
        """With no `code` it runs the reference, and is not confined."""
        self._venue, self._reference, self.code = venue, venue.reference, code
        self._stock_build, self._budget_s = stock_build, budget_s
        self.seconds_left = budget_s
        self.builds: list[BuildResult] = []
        self.build_s = 0.0
        self.pairs: dict[str, Entry] = {}
        self.keeps_device_while_compiling = False
        self._boxes: dict[Box, Mailbox] = {}
        self._all_boxes: list[Mailbox] = []
        ours, theirs = socket.socketpair()
        with theirs:
            self._child = venue.spawn(theirs.fileno(), launcher, is_trusted=code is None)
        self._channel = Channel(ours)
        self.output = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        ending = self._child.wait()
        self.output = ending.output if ending else ""
        self._child.close()
        self._channel.close()
        for box in self._all_boxes:
            box.close()

    def has_started(self, within_s: float) -> bool:
        """Waits for the greeting under a launcher, which takes seconds and needs no device."""
        try:
            self._channel.receive([orders.Done], within_s)
        except (EOFError, TimeoutError, ValueError):
            return False
        return True

    def dismiss(self) -> None:
        """Lets it end by itself, so that a launcher can write its report."""
        self._channel.close()
        self._child.resume()
        self._child.wait(_REPORT_S)

    def load(self) -> None:
        problem = self._venue.problem.model_copy(update={"capture": None})
        order = orders.Load(problem=problem, settings=self._reference.settings, code=self.code)
        try:
            self._ask(order, orders.Done)
        finally:
            self.build_s += self._budget_s - self.seconds_left

    def construct(
        self, instance: str, mode: Mode | None = None, baseline: Baseline | None = None
    ) -> bool:
        """Says whether the same seed gave it the reference's own weights."""
        mode = mode or self._reference.settings.mode
        in_half = bool(baseline and self._reference.half)
        order = orders.Construct(instance=instance, mode=mode, baseline=baseline, in_half=in_half)
        self.pairs = pair(self._reference.entries, self._ask(order, orders.Inventory).entries)
        paired = (entry for entry in self._reference.entries if entry.name in self.pairs)
        return all(self.pairs[entry.name].checksum == entry.checksum for entry in paired)

    def construct_with(self, instance: str, weights: Weights, mode: Mode | None = None) -> None:
        if not self.construct(instance, mode) or weights != "default":
            self.set_weights(instance, weights)

    def set_weights(self, instance: str, weights: Weights) -> None:
        state = self._reference.state(weights)
        tensors = [state[name].reshape(entry.shape) for name, entry in self.pairs.items()]
        slots = lay_out(tensors, strided=False)
        self._post(slots, tensors)
        names = (entry.name for entry in self.pairs.values())
        order = orders.SetWeights(instance=instance, slots=dict(zip(names, slots, strict=True)))
        self._ask(order, orders.Done)

    def inventory(self, instance: str) -> dict[str, Entry]:
        entries = self._ask(orders.Inspect(instance=instance), orders.Inventory).entries
        return {entry.name: entry for entry in entries}

    def call(
        self, instance: str, draw: Draw, purpose: orders.Purpose, *, default_flags: bool = False
    ) -> Outcome:
        with _one_thread() if purpose == "time" else nullcontext():
            inputs = self._reference.inputs(draw)
            # Moved, so that a pointer kept from the first call finds the old values or none.
            slots = lay_out(inputs.tensors, ALIGNMENT * (purpose == "second"), strided=True)
            views = self._post(slots, inputs.tensors)
        order = orders.Forward(
            instance=instance,
            structure=inputs.structure,
            slots=slots,
            seed=draw.seed,
            purpose=purpose,
            backward=self._backward(),
            default_flags=default_flags,
            is_compiled=self.code is None and instance in COMPILED_BASELINES,
        )
        before = self.seconds_left
        returned = self._ask(order, orders.Returned)
        return Outcome(returned, inputs.tensors, views, (before - self.seconds_left) * 1e3)

    def outputs(self, specs: Sequence[Spec]) -> list[torch.Tensor]:
        """Placed by the judge's own reckoning, not the runner's."""
        like = [torch.empty(s.shape, dtype=getattr(torch, s.dtype), device="meta") for s in specs]
        return [self._boxes["out"].view(slot) for slot in lay_out(like, strided=False)]

    def reserve(self, box: Box, nbytes: int) -> None:
        if box not in self._boxes or self._boxes[box].nbytes < nbytes:
            mailbox = Mailbox.create(nbytes + ALIGNMENT, self._reference.device.torch)
            self._boxes[box] = mailbox
            self._all_boxes.append(mailbox)
            self._ask(orders.Mount(box=box, nbytes=mailbox.nbytes), orders.Done, [mailbox.fd])

    def rest(self) -> None:
        self._ask(orders.Rest(), orders.Done)

    def _backward(self) -> Backward | None:
        """With the runner's own names for the weights."""
        plan = self._reference.backward
        if plan is None or self.code is None:
            return plan

        def own(names: dict[str, str]) -> dict[str, str]:
            return {name: self.pairs[name].name for name in names if name in self.pairs}

        renamed = {"parameters": own(plan.parameters), "statistics": own(plan.statistics)}
        return plan.model_copy(update=renamed)

    def _post(self, slots: Sequence[Slot], tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        self.reserve("in", extent(slots))
        views = [self._boxes["in"].view(slot) for slot in slots]
        for view, tensor in zip(views, tensors, strict=True):
            view.copy_(tensor)
        self._reference.device.synchronize()
        return views

    def _ask(self, order: Record, kind: type[R], fds: Sequence[int] = ()) -> R:
        self._reference.device.between_steps()
        reply = self._exchange(order, kind, fds)
        while isinstance(reply, BuildRequest | orders.Compiling):
            if isinstance(reply, BuildRequest):
                reply = self._build(reply, kind)
            else:
                reply = self._wait_for_compiler(kind)
        if isinstance(reply, orders.Failed):
            raise refusal_for_failure(reply)
        assert isinstance(reply, kind)
        return reply

    def _build(self, request: BuildRequest, kind: type[Record]) -> Record:
        if len(self.builds) >= _MOST_BUILDS:
            self._child.kill()
            raise Refusal(Status.VIOLATION, f"It asks for over {_MOST_BUILDS} builds.", fatal=True)
        with self._reference.device.compiling(holds_memory=bool(self._boxes)):
            started = time.perf_counter()
            result = self._venue.builder.build(request, self.code or "", stock=self._stock_build)
            self.build_s += time.perf_counter() - started
            self.builds.append(result)
            fds = [os.open(result.library, os.O_RDONLY)] if result.library else []
        try:
            return self._exchange(result, kind, fds)
        finally:
            for fd in fds:
                os.close(fd)

    def _wait_for_compiler(self, kind: type[Record]) -> Record:
        device, stays = self._reference.device, self.keeps_device_while_compiling
        with nullcontext() if stays else device.compiling(holds_memory=True):
            reply = self._exchange(orders.Done(), kind)
        return self._exchange(orders.Done(), kind) if isinstance(reply, orders.Compiling) else reply

    def _exchange(self, message: Record, kind: type[Record], fds: Sequence[int] = ()) -> Record:
        pause: type[Record] = orders.Compiling if self.code is None else BuildRequest
        kinds: list[type[Record]] = [kind, orders.Failed, pause]
        started = time.perf_counter()
        try:
            if self.seconds_left <= 0:
                raise TimeoutError
            self._child.resume()
            self._channel.send(message, fds, self.seconds_left)
            reply = self._channel.receive(kinds, self.seconds_left)
        except TimeoutError:
            self._child.kill()
            summary = f"It was still running after {self._budget_s:g} s."
            raise Refusal(Status.TIMEOUT, summary, fatal=True) from None
        except EOFError:
            ending = self._child.wait(5)
            self._child.kill()
            raise refusal_for_exit(ending) from None
        except ValueError:
            self._child.kill()
            summary = "It wrote into the judge's connection."
            raise Refusal(Status.VIOLATION, summary, fatal=True) from None
        finally:
            self.seconds_left -= time.perf_counter() - started
        self._child.pause()
        return reply


@contextmanager
def _one_thread() -> Iterator[None]:
    """OpenMP's threads spin for a while after their work, on the cores that are being timed."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
