"""Fresh inputs, and other kinds of input, all from the problem's own `get_inputs`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from sandbox.check.modules import Relocate, seed_everything
from sandbox.link.values import flatten, unflatten

_DRAWS = (
    *(torch.rand, torch.randn, torch.rand_like, torch.randn_like, torch.normal),
    *(torch.Tensor.uniform_, torch.Tensor.normal_),
)


@dataclass(frozen=True)
class Spread:
    """What takes the place of the problem's random draws."""

    signed: bool = False
    scale: float = 1.0


@dataclass(frozen=True)
class Draw:
    """Names one set of inputs, which can be made again at any time."""

    seed: int
    spread: Spread | None = Spread()
    """None is `get_inputs` untouched."""
    shapes: tuple[tuple[int, ...], ...] | None = None
    """Each tensor is cut down to these."""
    size: str | None = None
    """Another of the problem's sizes."""
    is_captured: bool = False


@dataclass(frozen=True)
class Inputs:
    structure: Any
    tensors: list[torch.Tensor]

    @property
    def arguments(self) -> list[Any]:
        return list(unflatten(self.structure, self.tensors))


class _Respread(Relocate):
    """Changes the draws and not the results, so that what was triangular stays triangular."""

    def __init__(self, device: torch.device, spread: Spread, seed: int) -> None:
        super().__init__(device)
        self._spread, self._seed = spread, seed

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_function__(func, types, args, kwargs)
        if func in _DRAWS and self._spread.signed:
            self._seed += 1
            generator = torch.Generator(result.device).manual_seed(self._seed)
            result.detach().normal_(generator=generator)
        if func in _DRAWS and self._spread.scale != 1:
            result.detach().mul_(self._spread.scale)
        return result


class InputSource:
    def __init__(self, get_inputs: Callable[[], Any], device: torch.device) -> None:
        self._get_inputs, self._device = get_inputs, device
        self._made_on = device
        try:
            first = self._call(0, Spread())
        except (RuntimeError, TypeError):  # numpy or a CPU generator, which need the CPU
            self._made_on = torch.device("cpu")
            first = self._call(0, Spread())
        floats = [i for i, tensor in enumerate(first.tensors) if _varies(tensor)]
        self.wanting_gradients = [i for i in floats if self._requires_grad[i]] or floats
        """Those that the problem marks with `requires_grad`, or else all that can have one."""
        self._has_exact = any(not _varies(tensor) for tensor in first.tensors)
        first_sums = _sums(first)
        del first
        # Constants, a file, or a seed of its own: there are no fresh draws to change.
        self._is_fixed = first_sums == _sums(self._call(1, Spread()))
        self._ignores_spread = first_sums == _sums(self._call(0, Spread(scale=0.5)))

    def make(self, draw: Draw) -> Inputs:
        spread = draw.spread or Spread()
        inputs = self._call(draw.seed, spread)
        tensors = inputs.tensors
        if draw.spread and (self._is_fixed or self._ignores_spread):
            generator = torch.Generator(self._device).manual_seed(draw.seed)
            rest = spread if self._ignores_spread else Spread()
            tensors = [_shaken(t, rest, generator) if _varies(t) else t for t in tensors]
        if self._has_exact and spread != Spread():
            # Labels and masks may be made from float draws, and must stay in range.
            plain = self._call(draw.seed, Spread()).tensors
            tensors = [t if _varies(t) else p for t, p in zip(tensors, plain, strict=True)]
        if draw.shapes:
            pairs = zip(tensors, draw.shapes, strict=True)
            tensors = [t[tuple(map(slice, shape))].contiguous() for t, shape in pairs]
        return Inputs(inputs.structure, tensors)

    def _call(self, seed: int, spread: Spread) -> Inputs:
        seed_everything(seed + 1)  # the weights have the run's own seed, and are not to be repeated
        with self._made_on, _Respread(self._device, spread, seed * 1000):
            made = self._get_inputs()
        structure, tensors = flatten([made] if isinstance(made, torch.Tensor) else list(made))
        self._requires_grad = [tensor.requires_grad for tensor in tensors]
        return Inputs(structure, [tensor.detach().to(self._device) for tensor in tensors])


def _varies(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _sums(inputs: Inputs) -> list[str]:
    # As text, so that NaN equals NaN. A few rows tell as much as all of them.
    rows = (tensor.reshape(-1)[: 1 << 20] for tensor in inputs.tensors if _varies(tensor))
    return [repr((row.sum().item(), row.abs().sum().item())) for row in rows]


def _shaken(tensor: torch.Tensor, spread: Spread, generator: torch.Generator) -> torch.Tensor:
    """Multiplies, so that zeros stay zeros."""
    factor = torch.empty(tensor.shape, device=tensor.device)
    if spread.signed:
        factor.normal_(generator=generator)
    else:
        factor.uniform_(0.8, 1.0, generator=generator)
    return (tensor * factor.mul_(spread.scale)).to(tensor.dtype)
