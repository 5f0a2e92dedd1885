"""A private copy of the user's module, and what it does on the example calls."""

import copy
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import CodeType, FrameType
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrize

from agent.capturing import CaptureError
from agent.capturing.check import seed
from agent.capturing.tensors import cloned

_WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel)


def copy_of(module: nn.Module) -> nn.Module:
    if not isinstance(module, nn.Module):
        raise CaptureError(f"capture takes a torch.nn.Module, not a {type(module).__name__}.")
    while (inner := _wrapped(module)) is not None:
        module = inner
    memo: dict[int, object] = {}
    for path, part in module.named_modules():
        if fault := _fault(part, module):
            raise CaptureError(f"{path or 'The module'} ({type(part).__name__}) {fault}.")
        for value in [*vars(part).values(), *part._buffers.values()]:
            if isinstance(value, torch.Tensor):
                memo[id(value)] = value.detach().clone()  # `deepcopy` refuses one with a history
            elif not _can_copy(value):
                memo[id(value)] = value
    try:
        return copy.deepcopy(module, memo)
    except Exception as error:
        raise CaptureError(f"The module cannot be copied with copy.deepcopy: {error}") from error


def device_of(module: nn.Module, tensors: list[torch.Tensor]) -> torch.device:
    weights = [*module.parameters(), *module.buffers()]
    devices = {tensor.device for tensor in weights or tensors[:1]} or {torch.device("cpu")}
    device = devices.pop()
    if devices or device.type not in ("cpu", "cuda"):
        names = " and ".join(sorted(map(str, {device, *devices})))
        raise CaptureError(f"The module is on {names}. Move it to the CPU or to one GPU.")
    if torch.is_autocast_enabled(device.type):
        raise CaptureError(
            "Autocast is on, and a problem runs without it. Capture outside it, with the module "
            "and its inputs converted, as in module.to(torch.bfloat16)."
        )
    return device


@contextmanager
def own_random_state(device: torch.device) -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def run(module: nn.Module, args: Any, kwargs: Any, device: torch.device, ran: set[CodeType]) -> Any:
    """The output of a fresh copy. Adds the Python functions that it called to `ran`."""

    def note(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            ran.add(frame.f_code)

    module, args, kwargs = copy_of(module), cloned(args), cloned(kwargs)
    seed(device)
    profiler = sys.getprofile()
    if profiler is None or callable(profiler):  # One written in C could not be put back.
        sys.setprofile(note)
    try:
        # Asking for a stance imports Dynamo, which takes seconds.
        has_dynamo = "torch._dynamo" in sys.modules
        with torch.compiler.set_stance("force_eager") if has_dynamo else nullcontext():
            return module(*args, **kwargs)
    finally:
        if sys.getprofile() is note:
            sys.setprofile(profiler)


def weights_of(module: nn.Module) -> dict[str, torch.Tensor]:
    state = module.state_dict()
    if odd := [name for name, value in state.items() if not isinstance(value, torch.Tensor)]:
        raise CaptureError(
            f"{odd[0]} in the state_dict is not a tensor. Capture a part without it."
        )
    return {name: tensor.cpu() for name, tensor in state.items()}


def _wrapped(module: nn.Module) -> nn.Module | None:
    return module.module if isinstance(module, _WRAPPERS) else module._modules.get("_orig_mod")


def _fault(part: nn.Module, whole: nn.Module) -> str | None:
    tensors = [*part.parameters(recurse=False), *part.buffers(recurse=False)]
    if _wrapped(part) is not None:
        return "is a torch.compile or DataParallel wrapper. Put the module inside it in its place"
    if isinstance(part, torch.jit.ScriptModule | torch.fx.GraphModule):
        return "is scripted or traced. Capture the module that it was made from"
    if any(map(nn.parameter.is_lazy, tensors)):
        return "is lazy, and has no weights yet. Call it once first"
    if any(
        type(t) not in (torch.Tensor, nn.Parameter) or t.layout != torch.strided for t in tensors
    ):
        return "has sparse, sharded or quantised weights. Capture it with plain ones"
    if parametrize.is_parametrized(part):
        return (
            "is parametrized. Fold that in with torch.nn.utils.parametrize.remove_parametrizations"
        )
    if part._forward_hooks or part._forward_pre_hooks:
        return "has a forward hook, which a problem cannot hold. Remove the hook first"
    if part.training and not whole.training:
        return "is in training mode, in a module that is in eval mode. Call eval() on the whole"
    return None


def _can_copy(value: object) -> bool:
    """A lock or an open file cannot be copied, and is shared."""
    try:
        copy.copy(value)
    except Exception:
        return False
    return True
