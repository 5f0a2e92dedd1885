"""The problem's own model, run on any inputs, with any weights, in any arithmetic."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import torch
from torch import nn

from sandbox.check import arithmetic, modules
from sandbox.check.arithmetic import HALF_TYPES, Rounding, cast_floats
from sandbox.check.draws import Draw, Inputs, InputSource
from sandbox.check.step import Backward, step_of
from sandbox.check.weights import Weights, change, inventory, tensors_of
from sandbox.judge import rows
from sandbox.judge.captured import CapturedData
from sandbox.judge.device import Device
from sandbox.judge.gradients import output_gradients, plan_backward
from sandbox.link.values import Spec, flatten
from sandbox.problem import Problem
from sandbox.settings import Mode, Settings


@dataclass(frozen=True)
class Call:
    """Names one forward pass."""

    draw: Draw
    weights: Weights = "default"
    mode: Mode | None = None
    """None is the run's."""
    history: tuple[Draw, ...] = ()
    """The calls before it on the same instance, where the reference remembers them."""


@dataclass(frozen=True)
class Arithmetic:
    """With nothing set: the problem's own types, and no TF32."""

    dtype: torch.dtype | None = None
    operands: Rounding | None = None
    inputs: Rounding | None = None


@dataclass(frozen=True)
class Result:
    structure: Any
    outputs: list[torch.Tensor]
    changed_inputs: list[torch.Tensor]
    """Those at `Reference.mutated`, as the call left them."""

    @property
    def tensors(self) -> list[torch.Tensor]:
        return self.outputs + self.changed_inputs


class Reference:
    def __init__(self, problem: Problem, settings: Settings, device: Device) -> None:
        self.settings, self.device = settings, device
        self._lock = threading.RLock()
        self._models: dict[tuple[Weights, Mode, torch.dtype | None], nn.Module] = {}
        is_benchmark = settings.protocol == "kernelbench"
        self._all_in = HALF_TYPES.get(settings.precision) if is_benchmark else None
        modules.switch_off_dropout()
        self._module = modules.load_problem(problem, device.torch, settings.seed)
        arithmetic.allow_tf32(products=False, convolutions=False)
        self._sources: dict[str | None, InputSource] = {}
        self._sources[None] = InputSource(self._module.get_inputs, device.torch)
        self.other_sizes = self._load_other_sizes(problem)
        """Those that the same instance must serve too."""
        call = getattr(self._module, "call", 0)
        self.captured = problem.capture and CapturedData.read(problem.capture, call)
        self._output_specs: dict[tuple[torch.Size, ...], list[Spec]] = {}
        self._states: dict[Weights, dict[str, torch.Tensor]] = {}
        # What vetting finds out:
        self.mutated: tuple[int, ...] = ()
        self.is_stateful = False
        self.largest_bytes = 0
        self.backward: Backward | None = None
        self.entries = inventory(self.model())
        self.weight_bytes = sum(tensor.nbytes for tensor in self.state("default").values())
        half = HALF_TYPES.get(settings.precision)
        self.half = None if half and not is_benchmark and self._has_half_tensors() else half
        """The type to run a float32 problem in, at a half precision."""

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Seeds and precision flags are global, so one thread works at a time."""
        with self._lock, torch.no_grad():
            yield

    def init_inputs(self, module: ModuleType | None = None) -> str:
        with self.in_use(), modules.Relocate(self.device.torch):
            modules.seed_everything(self.settings.seed)
            return repr(list((module or self._module).get_init_inputs() or ()))[:2000]

    def _has_half_tensors(self) -> bool:
        inputs = self.arguments(Draw(self.settings.seed)).tensors
        tensors = [*self.state("default").values(), *inputs]
        return any(tensor.dtype in HALF_TYPES.values() for tensor in tensors)

    def _load_other_sizes(self, problem: Problem) -> list[str]:
        others = {size: text for size, text in problem.sizes.items() if text != problem.source}
        for size, source in others.items():
            module = modules.load_size(source, self.device.torch, self.settings.seed)
            if self.init_inputs(module) == self.init_inputs():
                self._sources[size] = InputSource(module.get_inputs, self.device.torch)
        return [size for size in others if size in self._sources]

    def ask_for_gradients(self, statistics: Sequence[str]) -> None:
        """From now on a call is a forward and a backward pass."""
        inputs, wanted = self.arguments(Draw(self.settings.seed)), self._sources[None]
        self.backward = plan_backward(
            self.fresh_model(), inputs, wanted.wanting_gradients, statistics
        )

    def inputs(self, draw: Draw) -> Inputs:
        """The arguments, and after their tensors the output gradients of any backward pass."""
        inputs = self.arguments(draw)
        if self.backward is None:
            return inputs
        shapes = tuple(tensor.shape for tensor in inputs.tensors)
        with self.in_use():
            if shapes not in self._output_specs:
                outputs = flatten(self.fresh_model()(*self.arguments(draw).arguments))[1]
                self._output_specs[shapes] = [Spec.of(outputs[i]) for i in self.backward.outputs]
        given = output_gradients(self._output_specs[shapes], draw.seed, self.device.torch)
        return Inputs(inputs.structure, inputs.tensors + given)

    def arguments(self, draw: Draw) -> Inputs:
        with self.in_use():
            if self.captured and draw.is_captured:
                made = self.captured.inputs(self.device.torch)
            else:
                made = self._sources[draw.size].make(draw)
            tensors = cast_floats(made.tensors, self._all_in) if self._all_in else made.tensors
            return Inputs(made.structure, tensors)

    def fresh_model(self, weights: Weights = "default", mode: Mode | None = None) -> nn.Module:
        seed, mode = self.settings.seed, mode or self.settings.mode
        with self.in_use():
            model = modules.construct(
                self._module.Model, self._module, self.device.torch, seed, mode
            )
            if self.captured and weights == "captured":
                model.load_state_dict(self.captured.weights)
            else:
                change(model, weights, seed)
            return model.to(self._all_in) if self._all_in else model

    def model(
        self,
        weights: Weights = "default",
        mode: Mode | None = None,
        dtype: torch.dtype | None = None,
    ) -> nn.Module:
        """Kept, unless a call would leave a trace on the next."""
        key = (weights, mode or self.settings.mode, dtype)
        with self.in_use():
            if key not in self._models or self.is_stateful or self.backward:
                model = self.fresh_model(weights, mode)
                if dtype is None and weights not in self._states:
                    self._states[weights] = _state_of(model)
                self._models[key] = _converted(model, dtype)
            return self._models[key]

    def state(self, weights: Weights) -> dict[str, torch.Tensor]:
        """As it was before any call moved the running statistics."""
        if weights not in self._states:
            self.model(weights)
        return self._states[weights]

    def takes(self, draw: Draw) -> bool:
        try:
            self.run(Call(draw), Arithmetic())
        except Exception as error:
            if modules.is_out_of_memory(error):
                raise
            return False
        return True

    def run(self, call: Call, how: Arithmetic) -> Result:
        with self.in_use():
            model = self.model(call.weights, call.mode, how.dtype)
            for draw in call.history:
                self._forward(model, self.inputs(draw), draw.seed, how)

            def forward(inputs: Inputs) -> tuple[Any, list[torch.Tensor]]:
                return self._forward(model, inputs, call.draw.seed, how)

            inputs = self.inputs(call.draw)
            count = 1 if call.mode or call.draw.shapes or call.draw.size else self._chunks_for(how)
            if count > 1 and self._row_inputs:
                structure, tensors = rows.in_chunks(forward, inputs, self._row_inputs, count)
            elif count > 12 and how.dtype == torch.float64 and not self.device.on_gpu:
                raise MemoryError  # on the CPU, running out of it cannot be caught
            else:
                structure, tensors = forward(inputs)
            split = len(tensors) - len(self.mutated)
            return Result(structure, tensors[:split], tensors[split:])

    def _forward(
        self, model: nn.Module, inputs: Inputs, seed: int, how: Arithmetic
    ) -> tuple[Any, list[torch.Tensor]]:
        tensors, is_double = inputs.tensors, how.dtype == torch.float64
        if how.inputs:
            tensors = [how.inputs(t) if t.is_floating_point() else t for t in tensors]
        if is_double:
            tensors = cast_floats(tensors, torch.float64)
        modules.seed_everything(seed)
        with ExitStack() as stack:
            if is_double:
                stack.enter_context(arithmetic.InDouble())
            if how.operands:
                stack.enter_context(arithmetic.rounded_operands(model, how.operands))
            step = step_of(model, Inputs(inputs.structure, tensors), self.backward)
            output = step.finish(step.run())
        structure, outputs = flatten(output, floats_are_tensors=True)
        results = [t.detach() for t in outputs] + [tensors[i] for i in self.mutated]
        # Rounding the truth costs 6e-8 of the 1e-4 that is always allowed, and halves its size.
        results = cast_floats(results, torch.float32) if how.dtype else results
        return structure, [t.to(self.device.torch).contiguous() for t in results]

    def _chunks_for(self, how: Arithmetic) -> int:
        needed = self.largest_bytes * (8 if how.dtype == torch.float64 else 4)
        return -(-needed // (self.device.total_bytes // 16))

    @cached_property
    def _row_inputs(self) -> tuple[int, ...]:
        if self.is_stateful:
            return ()
        model, draw = self.model(), Draw(self.settings.seed)
        return rows.independent_inputs(
            lambda inputs: self._forward(model, inputs, draw.seed, Arithmetic()),
            lambda: self.inputs(draw),
        )


def _state_of(model: nn.Module) -> dict[str, torch.Tensor]:
    parameters = dict(model.named_parameters(remove_duplicate=False))
    return {name: t if name in parameters else t.clone() for name, t in tensors_of(model).items()}


def _converted(model: nn.Module, dtype: torch.dtype | None) -> nn.Module:
    if dtype is None:
        return model
    if dtype != torch.float64:
        return arithmetic.InHalf(model, dtype)
    for module in model.modules():  # `to` misses tensors that are plain attributes
        plain = {name: value for name, value in vars(module).items() if torch.is_tensor(value)}
        vars(module).update(cast_floats(plain, dtype))
    return model.double()
