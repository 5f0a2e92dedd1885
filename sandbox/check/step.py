"""One call of a model, made the same way on both sides: a forward pass, and perhaps a backward."""

import torch
from torch import nn

from sandbox.check.arithmetic import InHalf
from sandbox.check.draws import Inputs
from sandbox.link.values import flatten, unflatten
from sandbox.record import Record

GRADIENT = "gradient of "


class Backward(Record):
    """What a backward pass starts from and must give. Numbers count tensors, as `flatten` does."""

    outputs: tuple[int, ...]
    """Their gradients are given, as the last of the inputs' tensors."""
    inputs: tuple[int, ...]
    parameters: dict[str, str]
    statistics: dict[str, str]
    """Both from the reference's name to the model's own."""


class Step:
    """Only `run` is timed."""

    def __init__(self, model: nn.Module, inputs: Inputs) -> None:
        self._model, self._arguments = model, inputs.arguments

    def run(self) -> object:
        return self._model(*self._arguments)

    def finish(self, result: object) -> object:
        return result


class TrainingStep(Step):
    """Its result is the output, and a dict of the gradients and the running statistics."""

    def __init__(self, model: nn.Module, inputs: Inputs, plan: Backward) -> None:
        self._model, self._plan = model, plan
        tensors = list(inputs.tensors)
        for i in plan.inputs:
            tensors[i] = tensors[i].detach().requires_grad_()
        self._arguments = list(unflatten(inputs.structure, tensors))
        self._given = tensors[len(tensors) - len(plan.outputs) :]
        parameters = self._named(plan.parameters)
        self._leaves = {f"input {i}": tensors[i] for i in plan.inputs} | parameters
        self._before = {name: t.clone() for name, t in self._named(plan.statistics).items()}
        # As after an optimiser's step, so that packed weights cannot be kept for free.
        torch.autograd.graph.increment_version(list(parameters.values()))
        model.zero_grad()

    def run(self) -> object:
        output = self.forward()
        return output, self.backward(output)

    def forward(self) -> object:
        with torch.enable_grad():
            return super().run()

    def backward(self, output: object) -> dict[str, torch.Tensor | None]:
        tensors = dict(enumerate(flatten(output)[1]))
        pairs = [
            (tensors[i], given)
            for i, given in zip(self._plan.outputs, self._given, strict=True)
            if i in tensors and tensors[i].requires_grad and tensors[i].shape == given.shape
        ]
        if pairs:
            outputs, gradients = zip(*pairs, strict=True)
            # On this thread, where the judge's observers are.
            with torch.autograd.set_multithreading_enabled(False):
                torch.autograd.backward(outputs, gradients)
        return {GRADIENT + name: leaf.grad for name, leaf in self._leaves.items()}

    def finish(self, result: object) -> object:
        """Puts the statistics back, so that no call depends on those before it."""
        if not isinstance(result, tuple):
            return result
        output, named = result
        for name, tensor in self._named(self._plan.statistics).items():
            named[f"new {name}"] = tensor.clone()
            tensor.copy_(self._before[name])
        self._model.zero_grad()
        return output, named

    def _named(self, names: dict[str, str]) -> dict[str, torch.Tensor]:
        model = self._model.model if isinstance(self._model, InHalf) else self._model
        state = model.state_dict(keep_vars=True)
        return {name: state[own] for name, own in names.items() if own in state}


def named_tensors(structure: object) -> dict[int, str]:
    """The gradients and statistics in a training step's result, by their numbers."""
    named = {}
    match structure:  # a runner's, and so anything at all
        case ["tuple", [_, ["dict", list(items)]]]:
            for item in items:
                match item:
                    case [str(name), ["tensor", int(index)]]:
                        named[index] = name
    return named


def step_of(model: nn.Module, inputs: Inputs, plan: Backward | None) -> Step:
    return TrainingStep(model, inputs, plan) if plan else Step(model, inputs)
