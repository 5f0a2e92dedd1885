"""Where the reference's time goes, operation by operation."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from sandbox.brief import Operation
from sandbox.check.step import TrainingStep
from sandbox.judge.device import Device
from sandbox.judge.hardware import seconds_of

Shapes = tuple[tuple[int, ...], ...]
Step = tuple[str, Shapes, Shapes]
Meter = Callable[[Callable[[], None]], float]


def count_flops(forward: Callable[[], object]) -> dict[Step, int]:
    counter = FlopCounterMode(display=False)

    def flops_of(work: Callable[[], None]) -> float:
        before = counter.get_total_flops()
        work()
        return counter.get_total_flops() - before

    with counter, _Steps(flops_of) as flops:
        forward()
    return {step: int(sum(counts)) for step, counts in flops.readings.items()}


def time_operations(
    forward: Callable[[], object], flops: dict[Step, int], device: Device
) -> tuple[Operation, ...]:
    forward()  # so that the allocator has the memory
    with _Steps(lambda work: seconds_of(work, device)) as seconds:
        forward()
    return tuple(
        Operation(
            name=step[0],
            inputs=step[1],
            outputs=step[2],
            time_ms=sum(times) * 1e3,
            flops=flops.get(step, 0),
            calls=len(times),
        )
        for step, times in seconds.readings.items()
    )


def time_backward(new_step: Callable[[], TrainingStep], device: Device) -> Operation:
    """As one operation, since autograd's calls are not the model's."""

    def seconds() -> float:
        step = new_step()
        output = step.forward()
        return seconds_of(lambda: step.backward(output), device)

    step = new_step()
    output = step.forward()
    with FlopCounterMode(display=False) as counter:
        step.backward(output)
    time_ms, flops = min(seconds(), seconds()) * 1e3, counter.get_total_flops()
    return Operation(name="the backward pass", inputs=(), outputs=(), time_ms=time_ms, flops=flops)


class _Steps(TorchFunctionMode):
    """Sees the functions that the model calls, and not those that they call in turn."""

    def __init__(self, meter: Meter) -> None:
        super().__init__()
        self._meter = meter
        self.readings: dict[Step, list[float]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given, results = _tensors((args, kwargs)), []
        versions = [tensor._version for tensor in given]
        reading = self._meter(lambda: results.append(func(*args, **(kwargs or {}))))
        made = _tensors(results)
        wrote = versions != [tensor._version for tensor in given]
        is_view = bool(made) and all(any(_aliased(a, b) for b in given) for a in made)
        is_counter = all(not tensor.dim() for tensor in given + made)
        if (wrote or (made and not is_view)) and not is_counter:
            step = (func.__name__.strip("_"), _shapes(given[:4]), _shapes(made[:4]))
            self.readings.setdefault(step, []).append(reading)
        return results[0]


def _tensors(tree: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _aliased(one: torch.Tensor, other: torch.Tensor) -> bool:
    return bool(torch._C._is_alias_of(one, other))  # type: ignore[attr-defined]


def _shapes(tensors: list[torch.Tensor]) -> Shapes:
    return tuple(tuple(tensor.shape) for tensor in tensors)
