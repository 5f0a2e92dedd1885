"""The runner's life: it carries out the judge's orders until the judge hangs up."""

import socket
import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch._dynamo.callback import callback_handler
from torch._inductor import config as inductor
from torch.utils import cpp_extension

from sandbox.build import hook
from sandbox.build.records import BuildRequest, BuildResult
from sandbox.check import modules
from sandbox.check.arithmetic import HALF_TYPES, InHalf, allow_tf32
from sandbox.check.weights import inventory
from sandbox.link.channel import Channel
from sandbox.link.mailbox import Mailbox
from sandbox.record import Record
from sandbox.runner.caller import Caller
from sandbox.runner.clock import ClockReplaced, Tripwire
from sandbox.runner.orders import (
    Compiling,
    Construct,
    Done,
    Failed,
    Forward,
    Inspect,
    Inventory,
    Load,
    Mount,
    Rest,
    SetWeights,
)
from sandbox.settings import COMPILED_BASELINES
from sandbox.verdict import Diagnostic

_ORDERS: tuple[type[Record], ...] = (Mount, Construct, SetWeights, Inspect, Forward, Rest)


def serve(fd: int) -> None:
    channel = Channel(socket.socket(fileno=fd), takes_fds=True)
    order: Record = channel.receive([Load])
    assert isinstance(order, Load)
    runner = Runner(channel, order)
    while True:
        reply = runner.carry_out(order)
        sys.stdout.flush()
        try:
            channel.send(reply)
            order = channel.receive(_ORDERS)
        except EOFError:
            return


class Runner:
    def __init__(self, channel: Channel, load: Load) -> None:
        self._channel, self._settings = channel, load.settings
        self._device = torch.device("cuda" if load.settings.on_gpu else "cpu")
        self._caller = Caller(self._device)
        self._tripwire = Tripwire()
        self._instances: dict[str, nn.Module] = {}

    def carry_out(self, order: Record) -> Record:
        try:
            with torch.no_grad():
                reply = self._dispatch(order)
            self._tripwire.check()
        except BaseException as error:  # a candidate may call sys.exit
            return _failure(error)
        return reply

    def _dispatch(self, order: Record) -> Record:
        match order:
            case Load():
                return self._load(order)
            case Mount():
                box = Mailbox(self._channel.fds[0], order.nbytes, self._device)
                self._caller.mount(order.box, box)
            case Construct():
                self._instances[order.instance] = self._construct(order)
                return Inventory(entries=inventory(self._instances[order.instance]))
            case SetWeights():
                state = {name: self._caller.view("in", slot) for name, slot in order.slots.items()}
                self._instances[order.instance].load_state_dict(state, strict=False)
                if self._settings.on_gpu:
                    torch.cuda.synchronize()
            case Inspect():
                return Inventory(entries=inventory(self._instances[order.instance]))
            case Forward():
                return self._caller.call(self._instances[order.instance], order)
            case Rest():
                torch.cuda.empty_cache()
        return Done()

    def _load(self, order: Load) -> Record:
        modules.switch_off_dropout()
        if self._settings.on_gpu:
            torch.set_num_threads(1)
        if self._settings.protocol == "fuseloop":
            fast = self._settings.precision != "fp32"
            allow_tf32(products=fast, convolutions=fast)
        try:
            self._problem = modules.load_problem(order.problem, self._device, self._settings.seed)
        except Exception as error:
            return Failed(cause="problem", text=modules.own_traceback(error, modules.PROBLEM_FILE))
        if order.code is None:
            self._class = self._problem.Model
            self._report_compiling()
            return Done()
        # A kernel's file must work by itself, so it gets no reference to import.
        Path(modules.PROBLEM_FILE).unlink()
        del sys.modules[self._problem.__name__]
        self._take_over_builds()
        self._class = getattr(modules.execute(order.code, modules.CANDIDATE_FILE), "ModelNew", None)
        return Done() if callable(self._class) else Failed(cause="no_model", text="")

    def _construct(self, order: Construct) -> nn.Module:
        settings = self._settings
        model = modules.construct(
            self._class, self._problem, self._device, settings.seed, order.mode
        )
        if half := HALF_TYPES.get(settings.precision):
            if settings.protocol == "kernelbench":
                model.to(half)
            elif order.in_half:
                model = InHalf(model, half)
        if order.baseline in COMPILED_BASELINES:
            mode = "default" if order.baseline == "compile" else order.baseline
            model.compile(mode=mode, dynamic=False)
        return model

    def _take_over_builds(self) -> None:
        def send(request: BuildRequest) -> tuple[BuildResult, int | None]:
            self._channel.send(request)
            return self._channel.receive([BuildResult]), next(iter(self._channel.fds), None)

        hook.install(send)
        load_inline = cpp_extension.load_inline

        def load_and_note(*args: Any, **kwargs: Any) -> Any:
            module = load_inline(*args, **kwargs)
            self._caller.own_functions.update(map(id, getattr(module, "__dict__", {}).values()))
            return module

        cpp_extension.load_inline = load_and_note

    def _report_compiling(self) -> None:
        """So that a baseline's half minute of compiling keeps nobody from the device."""

        def report(started: bool, event: Any) -> None:
            if event.callback_trigger.name == "DYNAMO":
                self._channel.send(Compiling(started=started))
                self._channel.receive([Done])

        inductor.compile_threads = 1  # a pool would import torch again, for a few small kernels
        callback_handler.register_start_callback(lambda event: report(True, event))
        callback_handler.register_end_callback(lambda event: report(False, event))


def _failure(error: BaseException) -> Failed:
    text = modules.own_traceback(error, modules.CANDIDATE_FILE)
    if isinstance(error, ClockReplaced):
        return Failed(cause="clock", text=str(error))
    if isinstance(error, hook.BuildFailed):
        return Failed(cause="build", text=error.result.log, diagnostics=error.result.diagnostics)
    if isinstance(error, SyntaxError) and str(error.filename).endswith(modules.CANDIDATE_FILE):
        wrong = Diagnostic(message=error.msg, line=error.lineno, source=(error.text or "").strip())
        return Failed(cause="build", text=text, diagnostics=(wrong,))
    if any(kind.__name__ == "CompilationError" for kind in type(error).__mro__):
        return Failed(cause="build", text=f"{text}\n{error.__cause__ or ''}".strip())  # Triton's
    return Failed(cause="memory" if modules.is_out_of_memory(error) else "error", text=text)
