"""What `pip install` runs: it has every library compiled, and surveys the verified calls."""

import ast
import inspect
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from types import SimpleNamespace
from unittest import mock

import torch
from torch import nn

from . import libraries, problem
from .record import BUILT, DEVICE, PACKAGE, RECORD, SURVEY
from .survey import Refused, survey
from .toolchain import Missing, capability


def install() -> None:
    BUILT.mkdir()
    libraries.installing = True
    numbers = [n for n, size in enumerate(RECORD["sizes"]) if not size["falls_back"]]
    sizes = [survey(number, _kernel_at(number)) for number in numbers]
    if libraries.failures and not RECORD["survives_failed_build"]:
        raise libraries.failures[0]
    with SURVEY.open("wb") as file:
        pickle.dump(str(torch.__version__) if any(BUILT.glob("*/*.so")) else None, file)
        pickle.dump(sizes, file)


def _kernel_at(number: int) -> nn.Module:
    """It may build as it is imported, as it is constructed, or on its first call."""
    device = problem.best_device()
    can_run = device.type == DEVICE and (
        DEVICE == "cpu" or torch.cuda.get_device_capability() == capability()
    )
    with nullcontext() if can_run else _as_if_on_the_card():
        kind = problem.load("kernel").ModelNew
        if builders := _builders():
            if can_run:
                problem.construct(kind, number, device)(*problem.inputs(number, device))
            else:
                _call_each(builders, problem.construct(kind, number))
        return problem.construct(kind, number)


def _builders() -> list[str]:
    """The functions, other than constructors, that mention `load_inline`."""
    return [
        node.name
        for node in ast.walk(ast.parse(inspect.getsource(problem.load("kernel"))))
        if isinstance(node, ast.FunctionDef)
        and node.name != "__init__"
        and "load_inline(" in ast.unparse(node)
    ]


def _call_each(names: list[str], model: nn.Module) -> None:
    """With no GPU for a first call, those that take no arguments are called one by one."""
    for owner in (problem.load("kernel"), *model.modules()):
        for name in names:
            with suppress(Exception):  # `libraries.failures` has those that matter.
                getattr(owner, name)()


@contextmanager
def _as_if_on_the_card() -> Iterator[None]:
    """Kernels ask about the GPU to choose their flags."""
    major, minor = capability()
    card = SimpleNamespace(
        name=RECORD["hardware"], major=major, minor=minor, multi_processor_count=RECORD["cores"]
    )
    with (
        mock.patch.object(problem, "best_device", return_value=problem.CPU),
        mock.patch.multiple(
            torch.cuda,
            is_available=lambda: True,
            current_device=lambda: 0,
            get_device_capability=lambda device=None: (major, minor),
            get_device_name=lambda device=None: card.name,
            get_device_properties=lambda device=None: card,
        ),
    ):
        yield


if __name__ == "__main__":
    try:
        with torch.no_grad():
            install()
    except Refused as refusal:
        sys.exit(f"{PACKAGE} would never be able to use its kernel: {refusal}.")
    except Missing as missing:
        sys.exit(str(missing))
