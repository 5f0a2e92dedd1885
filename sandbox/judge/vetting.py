"""What kind of reference this is, found out before any candidate is judged against it."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from sandbox.brief import Flaw
from sandbox.check.compare import beyond, has_nan, identical, scale_of
from sandbox.check.draws import Draw
from sandbox.check.modules import seed_everything
from sandbox.check.weights import inventory
from sandbox.errors import ProblemError
from sandbox.judge.reference import Reference
from sandbox.link.values import Spec, describe, flatten

_PRODUCT = re.compile("mm|linear|attention|transformer|dist|rnn|lstm|gru|linalg")
_NOISE = 1e-6
"""What float32 leaves of a result that is exactly zero on paper."""


class Habits:
    """Runs the reference a few times, and tells `reference` what it must know to run it again."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._draw = Draw(reference.settings.seed, spread=None)
        model, inputs = reference.model(), reference.inputs(self._draw)
        self.inputs = [Spec.of(tensor) for tensor in inputs.tensors]
        self.input_bytes = sum(tensor.nbytes for tensor in inputs.tensors)
        strides = [(tensor.shape, tensor.stride()) for tensor in inputs.tensors]
        seed_everything(self._draw.seed)
        with _Survey() as survey:
            structure, first = flatten(model(*inputs.arguments), floats_are_tensors=True)
        self.outputs = [Spec.of(tensor) for tensor in first]
        self.output_bytes = sum(tensor.nbytes for tensor in first)
        if not first or "no plain dense" in describe(structure, self.outputs):
            raise ProblemError(
                f"Model.forward returns {describe(structure, self.outputs)}. It must return "
                "tensors, by themselves or in tuples, lists and dicts."
            )
        self.contiguous = all(tensor.is_contiguous() for tensor in first)
        self.reshapes_input = strides != [(t.shape, t.stride()) for t in inputs.tensors]
        pairs = enumerate(zip(inputs.tensors, reference.inputs(self._draw).tensors, strict=True))
        reference.mutated = tuple(
            i for i, (a, b) in pairs if a.shape == b.shape and not identical(a, b)
        )
        reference.largest_bytes = max(survey.largest_bytes, self.input_bytes)
        self.has_products = survey.has_products
        before = {entry.name: entry.checksum for entry in reference.entries}
        self.updated = [e.name for e in inventory(model) if e.checksum != before.get(e.name)]
        """What a call changes in the `state_dict`: running statistics."""
        del inputs, pairs
        self.flaws = self._flaws(model, first)
        if reference.settings.backward:
            reference.ask_for_gradients(self.updated)

    def _flaws(self, model: torch.nn.Module, first: list[torch.Tensor]) -> list[Flaw]:
        if any(has_nan(t) or (t.numel() and t.isinf().all()) for t in first):
            self.reuses_output = False
            text = "The reference gives NaN or only infinities on the problem's own inputs."
            return [Flaw(kind="non_finite", text=text)]
        addresses = {tensor.data_ptr() for tensor in first if tensor.numel()}
        saved = [t.clone() if t.nbytes < 1e8 else t for t in first]
        again = self._outputs(model, self._draw.seed)
        self.reuses_output = any(tensor.data_ptr() in addresses for tensor in again)
        self._reference.is_stateful = _differ(again, saved)
        del again
        if _differ(self._outputs(self._reference.model(), self._draw.seed + 1), saved):
            return [Flaw(kind="random", text="The reference's output depends on random draws.")]
        return []

    def _outputs(self, model: torch.nn.Module, seed: int) -> list[torch.Tensor]:
        arguments = self._reference.inputs(self._draw).arguments
        seed_everything(seed)
        return flatten(model(*arguments), floats_are_tensors=True)[1]


def _differ(
    ones: Sequence[torch.Tensor], others: Sequence[torch.Tensor], noise: float = _NOISE
) -> bool:
    """By more than a sum's order could explain."""
    for one, other in zip(ones, others, strict=True):
        if one.shape != other.shape:
            return True
        scale = scale_of(other)
        if scale.peak > noise and beyond(one, other, scale, 1e-4).any():
            return True
        if scale.peak <= noise < scale_of(one).peak / 10:
            return True
    return False


def is_constant(sketches: Sequence[Sequence[torch.Tensor]], in_float64: bool) -> bool:
    """Whether the outputs for several very different inputs are all the same."""
    noise = _NOISE**2 if in_float64 else _NOISE
    return len(sketches) > 1 and not any(_differ(s, sketches[0], noise) for s in sketches[1:])


class _Survey(TorchDispatchMode):
    largest_bytes = 0
    has_products = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for leaf in () if func.is_view else tree_leaves(result):
            if isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided:
                self.largest_bytes = max(self.largest_bytes, leaf.nbytes)
        self.has_products |= bool(_PRODUCT.search(func.overloadpacket.__name__))
        return result
