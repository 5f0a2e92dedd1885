"""Running a model a few rows at a time, where float64 would not fit otherwise."""

from collections.abc import Callable
from typing import Any

import torch

from sandbox.check.allowance import LEAST
from sandbox.check.compare import error_of, scale_of
from sandbox.check.draws import Inputs

Forward = Callable[[Inputs], tuple[Any, list[torch.Tensor]]]


def independent_inputs(forward: Forward, make_inputs: Callable[[], Inputs]) -> tuple[int, ...]:
    """The inputs to split, if each row of the output depends on its own row of them alone."""
    shapes = [tensor.shape for tensor in make_inputs().tensors]
    if not shapes or not shapes[0] or shapes[0][0] < 3:
        return ()
    batched = tuple(i for i, shape in enumerate(shapes) if shape[:1] == shapes[0][:1])
    choices = dict.fromkeys([batched, (0,)])
    return next((split for split in choices if _is_independent(forward, make_inputs(), split)), ())


def _is_independent(forward: Forward, inputs: Inputs, split: tuple[int, ...]) -> bool:
    count = len(inputs.tensors[0])
    middle = slice(count // 2, min(count // 2 + 2, count - 1))
    try:
        _, alone = forward(_rows(inputs, split, middle))
    except (RuntimeError, ValueError, IndexError, AssertionError):
        return False
    # Random rows are so alike that their statistics are too, so the others are made unlike them.
    for tensor in (inputs.tensors[i] for i in split if inputs.tensors[i].is_floating_point()):
        tensor[: middle.start] *= 0.5
        tensor[middle.stop :] *= 0.5
    return all(
        whole.shape[:1] == (count,)
        and whole[middle].shape == part.shape
        and error_of(whole[middle], part, scale_of(part)).within(LEAST)
        for whole, part in zip(forward(inputs)[1], alone, strict=True)
    )


def in_chunks(
    forward: Forward, inputs: Inputs, split: tuple[int, ...], chunks: int
) -> tuple[Any, list[torch.Tensor]]:
    count = len(inputs.tensors[0])
    step = -(-count // chunks)
    wholes: list[torch.Tensor] = []
    for start in range(0, count, step):
        structure, parts = forward(_rows(inputs, split, slice(start, start + step)))
        wholes = wholes or [part.new_empty(count, *part.shape[1:]) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[start : start + step] = part
    return structure, wholes


def _rows(inputs: Inputs, split: tuple[int, ...], rows: slice) -> Inputs:
    """Copies, since the model may write to them."""
    tensors = [t[rows].clone() if i in split else t.clone() for i, t in enumerate(inputs.tensors)]
    return Inputs(inputs.structure, tensors)
