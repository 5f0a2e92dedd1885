"""Loading a problem or a candidate, and constructing its model the same way on both sides."""

import functools
import random
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.overrides import TorchFunctionMode

from sandbox.problem import Problem
from sandbox.settings import Mode

PROBLEM_FILE = "fuseloop_problem.py"
CANDIDATE_FILE = "candidate.py"
_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d")
_ALPHA_DROPOUTS = ("alpha_dropout", "feature_alpha_dropout")


def execute(source: str, filename: str) -> ModuleType:
    """Runs `source` from a real file in the working folder, which `@triton.jit` needs."""
    path = Path(filename).absolute()
    path.write_text(source, encoding="utf-8")
    module = sys.modules[path.stem] = ModuleType(path.stem)
    module.__file__ = str(path)
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def load_problem(problem: Problem, device: torch.device, seed: int) -> ModuleType:
    for name, text in problem.companions.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    sys.path.insert(0, str(Path.cwd()))
    seed_everything(seed)
    with Relocate(device):
        return execute(problem.source, PROBLEM_FILE)


def load_size(source: str, device: torch.device, seed: int) -> ModuleType:
    """The loaded problem, at another of its sizes."""
    seed_everything(seed)
    with Relocate(device):
        return execute(source, f"size_{len(sys.modules)}_{PROBLEM_FILE}")


def construct(
    model_class: Any, problem: ModuleType, device: torch.device, seed: int, mode: Mode
) -> nn.Module:
    """As a user would: on the CPU, and then moved."""

    def make(placement: TorchFunctionMode) -> Any:
        with placement:
            seed_everything(seed)
            arguments = problem.get_init_inputs() or ()
            seed_everything(seed)
            return model_class(*arguments)

    shortcut = _HugeOnDevice(device)
    try:
        model = make(shortcut)
    except Exception:
        if not shortcut.was_taken:
            raise
        model = make(Relocate(device))
    if not isinstance(model, nn.Module):
        raise TypeError(f"{model_class.__name__} must be a subclass of torch.nn.Module")
    model.to(device)
    if mode == "eval":
        model.eval()
    for module in model.modules():
        if isinstance(module, nn.modules.dropout._DropoutNd):
            module.p = 0.0
        elif isinstance(module, nn.RNNBase | nn.MultiheadAttention):
            module.dropout = 0.0
    return model


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    torch.cuda.manual_seed(seed)


def switch_off_dropout() -> None:
    """For this whole process. `construct` sees to the modules that hold a rate."""
    attention: Any = F.scaled_dot_product_attention

    def keep_all(input: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        return input

    @functools.wraps(attention)
    def attend_to_all(*args: Any, **kwargs: Any) -> Any:
        if len(args) > 4:
            return attention(*args[:4], 0.0, *args[5:], **kwargs)
        return attention(*args, **{**kwargs, "dropout_p": 0.0})

    for name in _DROPOUTS + _ALPHA_DROPOUTS:
        setattr(F, name, keep_all)
    F.scaled_dot_product_attention = attend_to_all


class Relocate(TorchFunctionMode):
    """Reads every mention of a GPU as the run's device, so that `.cuda()` works on the CPU."""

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


class _HugeOnDevice(Relocate):
    """One thread takes seconds to initialise a huge layer, and a GPU a millisecond."""

    was_taken = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_function__(func, types, args, kwargs)
        is_huge = func is torch.empty and result.is_cpu and result.numel() >= 1 << 26
        if is_huge and self._device.type == "cuda":
            self.was_taken = True
            return torch.empty_like(result, device=self._device, requires_grad=result.requires_grad)
        return result


def own_traceback(error: BaseException, filename: str) -> str:
    """The frames in that file, and the error."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [
        f"line {frame.lineno}, in {frame.name}: {frame.line}"
        for frame in frames
        if Path(frame.filename).name == filename
    ]
    text = "\n".join([*lines[-8:], f"{type(error).__name__}: {error}"[:4000]])
    return text.encode(errors="replace").decode()


def is_out_of_memory(error: BaseException) -> bool:
    text = str(error)
    marks = ("out of memory", "ALLOC_FAILED", "can't allocate memory")
    return isinstance(error, MemoryError) or any(mark in text for mark in marks)
