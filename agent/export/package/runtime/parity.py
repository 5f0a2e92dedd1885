"""Checks on this machine that the kernel runs, and agrees with the reference.

Run it with `python -m PACKAGE.parity`, or `pytest --pyargs PACKAGE.parity`.
"""

import copy
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from . import problem
from .calls import flatten
from .modules import counts, why_not, wrap
from .record import BACKWARD, HOME, RECORD, verified_sizes

DATA = HOME / "data.pt"
ALLOWED = 2 * RECORD["l2_allowed"]
"""The judge's allowance is against float64. Here the reference has an error of its own."""


def test_parity() -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    for size in verified_sizes():
        for case, error in _errors(size.number):
            label = RECORD["sizes"][size.number]["size"] or "the verified size"
            print(f"{label}, {case}: error {error:.2g}, allowed {ALLOWED:.2g}")
            assert error <= ALLOWED, f"The kernel is wrong at {label}, with {case}."


def _errors(number: int) -> Iterator[tuple[str, float]]:
    """One instance takes them all, so weights that it packed earlier would show."""
    device = problem.best_device()
    reference = problem.construct(problem.problem_at(number).Model, number, device)
    fused, args = wrap(copy.deepcopy(reference)), problem.inputs(number, device)
    yield "initial weights", _error(fused, reference, args)
    _shake(reference)
    fused.load_state_dict(reference.state_dict())
    yield "loaded weights", _error(fused, reference, args)
    for model in (fused, reference):
        _shake(model)
    yield "weights changed in place", _error(fused, reference, args)
    if DATA.exists():
        data = torch.load(DATA, map_location="cpu", weights_only=True)
        for model in (fused, reference):
            model.load_state_dict(data["weights"])
        call = getattr(problem.problem_at(number), "call", 0)
        yield "captured data", _error(fused, reference, problem.moved(data["inputs"][call], device))


def _shake(model: nn.Module) -> None:
    with problem.seeded():
        for each in model.parameters():
            if each.is_floating_point():
                each.mul_(torch.empty(each.shape).uniform_(0.5, 1.5).to(each))


def _error(fused: nn.Module, reference: nn.Module, args: list[Any]) -> float:
    before = counts(fused)["kernel"]
    ours, theirs = _results(fused, args), _results(reference, args)
    with torch.set_grad_enabled(BACKWARD):
        assert counts(fused)["kernel"] > before, f"No kernel ran: {why_not(fused, *args)}."
    errors = [_distance(*pair) for pair in zip(ours[0], theirs[0], strict=True)]
    # As one, since a gradient that should be zero is all rounding error.
    errors += [_distance(torch.cat(ours[1]), torch.cat(theirs[1]))] if theirs[1] else []
    return max(errors, default=0.0)


def _results(model: nn.Module, args: list[Any]) -> tuple[list[Any], list[Any]]:
    """Outputs and buffers; and gradients, if those were verified."""
    args, given, outputs = copy.deepcopy(args), list[Any](), list[Any]()
    flatten(args, given)
    floats = [each for each in given if torch.is_tensor(each) and each.is_floating_point()]
    sources = [each.requires_grad_(BACKWARD) for each in floats]
    sources += [each for each in model.parameters() if each.requires_grad]
    with torch.set_grad_enabled(BACKWARD):
        flatten(model(*args), outputs)
    outputs = [torch.as_tensor(each) for each in outputs if not isinstance(each, str | None)]
    gradients: Any = ()
    if BACKWARD and (ends := [each for each in outputs if each.requires_grad]):
        with problem.seeded():
            seeds = [torch.randn(each.shape).to(each) for each in ends]
        gradients = torch.autograd.grad(ends, sources, seeds, materialize_grads=True)
    return [*outputs, *model.buffers()], [each.flatten().float() for each in gradients]


def _distance(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """In the L2 norm, relative to the reference's. What is not finite must be the same."""
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return float("inf")
    wide = torch.promote_types(theirs.dtype, torch.float32)
    ours, theirs = ours.detach().to(wide), theirs.detach().to(wide)
    same = (ours == theirs) | (ours.isnan() & theirs.isnan())
    gap = (ours - theirs).masked_fill_(same, 0).norm()
    scale = theirs.nan_to_num(0, 0, 0).norm().clamp_min(1e-30)
    return float((gap / scale).nan_to_num(float("inf")))


if __name__ == "__main__":
    try:
        test_parity()
    except AssertionError as failure:
        sys.exit(str(failure))
    print("The kernel agrees with the reference.")
