"""The reference and the kernel, imported and constructed as they were for the judge."""

import functools
import importlib
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from .record import DEVICE, PACKAGE, RECORD, TRAINING

CPU = torch.device("cpu")


def best_device() -> torch.device:
    return torch.device(DEVICE) if DEVICE == "cuda" and torch.cuda.is_available() else CPU


@functools.cache
def load(name: str) -> ModuleType:
    try:
        with seeded(), CPU, Relocate(best_device()):
            return importlib.import_module(f"{PACKAGE}.{name}")
    except ModuleNotFoundError as error:
        error.add_note(f"{PACKAGE} needs {error.name}: install that first.")
        raise


def problem_at(number: int) -> ModuleType:
    return load(RECORD["sizes"][number]["module"])


def init_inputs(number: int, device: torch.device = CPU) -> list[Any]:
    problem = problem_at(number)
    with seeded(), CPU, Relocate(device):
        return list(problem.get_init_inputs() or ())


def inputs(number: int, device: torch.device) -> list[Any]:
    problem, place = problem_at(number), device if device.type == "meta" else CPU
    with seeded(), place, Relocate(place):
        made = problem.get_inputs()
    return list(moved([made] if isinstance(made, torch.Tensor) else list(made), device))


def moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(moved(each, device) for each in value)
    if isinstance(value, dict):
        return {key: moved(each, device) for key, each in value.items()}
    if not isinstance(value, torch.Tensor):
        return value
    # `to` alone would close the gaps in a slice, and fill out what was expanded.
    shape, strides = value.shape, value.stride()
    last = sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    memory = value.detach().as_strided([last + 1 if value.numel() else 0], [1])
    return memory.to(device, copy=True).as_strided(shape, strides).detach()


def construct(kind: Any, number: int, device: torch.device = CPU) -> nn.Module:
    """With that size's arguments, in the verified mode, and with no dropout."""
    arguments = init_inputs(number, device)
    with seeded(), CPU, Relocate(device):
        model: nn.Module = kind(*arguments)
    model.to(device)
    if not TRAINING:
        model.eval()
    for module in model.modules():
        if rate := dropout_rate(module):
            setattr(module, rate, 0.0)
    return model


def dropout_rate(module: nn.Module) -> str | None:
    """The attribute that holds it."""
    if isinstance(module, nn.modules.dropout._DropoutNd):
        return "p"
    return "dropout" if isinstance(module, (nn.RNNBase, nn.MultiheadAttention)) else None


def drops_out(model: nn.Module) -> bool:
    for module in model.modules():
        rate = dropout_rate(module)
        if rate is not None and module.training and getattr(module, rate) > 0:
            return True
    return False


def weights_of(model: nn.Module) -> dict[str, torch.Tensor]:
    state = model.state_dict(keep_vars=True)
    return {name: each for name, each in state.items() if isinstance(each, torch.Tensor)}


@contextmanager
def seeded() -> Iterator[None]:
    """The caller's random numbers go on afterwards as if nothing had been drawn."""
    others = [random, *filter(None, [sys.modules.get("numpy.random")])]
    states = [random.getstate(), *(each.get_state() for each in others[1:])]
    cards = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(cards), torch.inference_mode(False), torch.no_grad():
        torch.default_generator.manual_seed(RECORD["seed"])
        for each in others:
            each.seed(RECORD["seed"] % 2**32)
        try:
            yield
        finally:
            for each, state in zip(others, states, strict=True):
                (random.setstate if each is random else each.set_state)(state)


class Relocate(TorchFunctionMode):
    """Reads every mention of a GPU as this device, so that `.cuda()` works where there is none."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func is torch.Tensor.cuda:
            return args[0].to(self._device)
        if func is torch.Tensor.to or func is torch._C._nn._parse_to:
            args = [self._moved(argument) for argument in args]
        if "device" in kwargs:
            kwargs["device"] = self._moved(kwargs["device"])
        return func(*args, **kwargs)

    def _moved(self, place: object) -> object:
        is_gpu = isinstance(place, str | torch.device) and str(place).startswith("cuda")
        return self._device if is_gpu else place
