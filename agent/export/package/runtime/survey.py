"""At install: what a verified call looks like and does, found by running the reference."""

from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from . import problem
from .calls import Binder, flatten, is_tensor, spec_of
from .record import Size
from .watch import Watch

META = torch.device("meta")
_STATISTICS = ("_mean", "_var")


class Refused(Exception):
    """Why no package could be right."""


def survey(number: int, kernel: nn.Module) -> Size:
    """On the meta device if the reference allows, which takes no time and no memory."""
    reference = problem.construct(problem.problem_at(number).Model, number)
    pairs = _pairs(problem.weights_of(reference), problem.weights_of(kernel))
    try:
        return _survey(number, pairs, META)
    except Exception:
        return _survey(number, pairs, problem.best_device())


def _survey(number: int, pairs: dict[str, str], device: torch.device) -> Size:
    model = problem.construct(problem.problem_at(number).Model, number, device)
    weights = problem.weights_of(model)
    args = problem.inputs(number, device)
    leaves: list[Any] = []
    forward = type(model).forward
    form = flatten(Binder(forward, forward).bind(args, {}), leaves)
    specs = [spec_of(leaf) for leaf in leaves]
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]

    before = {id(each): each._version for each in (*weights.values(), *tensors)}
    watch, results = Watch(model), list[Any]()
    with problem.Relocate(device), _NoDropout():
        output_form = flatten(model(*args), results)
    steps = {name: each._version - before[id(each)] for name, each in weights.items()}
    counters = {name: n for name, n in steps.items() if n and name.endswith("num_batches_tracked")}
    # A batch norm changes its statistics without a trace in their versions.
    updated = [
        name
        for name, each in weights.items()
        if name not in counters and (steps[name] or _is_live_statistic(model, each))
    ]
    if not watch.same_objects(model):
        _check_stateless(model, weights, number, device, results)
    if missing := [name for name in updated if name not in pairs]:
        raise Refused(f"the kernel has no {missing[0]} to update. Solve again, with --mode eval")
    changes = updated or counters or any(each._version != before[id(each)] for each in tensors)
    outputs = [spec_of(each) for each in results]
    is_steady = device == META and all(is_tensor(s) or s[1] is None for s in outputs)
    return Size(
        number=number,
        given=len(args),
        form=form,
        inputs=specs,
        output_form=output_form,
        outputs=[spec if is_tensor(spec) else spec_of(None) for spec in outputs],
        dtypes=list({each.dtype for each in watch.tensors}),
        updated=updated,
        counters=counters,
        is_pure=bool(tensors) and is_steady and not changes,
        pairs=pairs,
    )


def _is_live_statistic(model: nn.Module, tensor: torch.Tensor) -> bool:
    return any(
        each is tensor and layer.training and name.endswith(_STATISTICS)
        for layer in model.modules()
        for name, each in layer._buffers.items()
    )


def _check_stateless(
    model: nn.Module, weights: dict[str, Any], number: int, device: torch.device, first: list[Any]
) -> None:
    """It has set an attribute. A cache does no harm, but state would part it from the kernel."""
    again: list[Any] = []
    flatten(model(*problem.inputs(number, device)), again)
    is_same = all(
        torch.allclose(one, other, rtol=1e-3, atol=1e-5, equal_nan=True)
        for one, other in zip(first, again, strict=True)
        if isinstance(one, torch.Tensor)
    )
    if not is_same or any(each is not weights[k] for k, each in problem.weights_of(model).items()):
        raise Refused("the reference keeps state in attributes, which the kernel cannot share")


def _pairs(reference: dict[str, torch.Tensor], kernel: dict[str, torch.Tensor]) -> dict[str, str]:
    """As the judge had them: by name, else by initial value, and the better evidence first."""
    pairs = {n: n for n, each in reference.items() if n in kernel and kernel[n].shape == each.shape}
    for needed in (2, 1, 0):
        for name, weight in reference.items():
            for other, each in kernel.items():
                if name in pairs or other in pairs.values():
                    continue
                likeness = isinstance(weight, nn.Parameter) == isinstance(each, nn.Parameter)
                same_ending = name.rpartition(".")[2] == other.rpartition(".")[2]
                is_twin = each.dtype == weight.dtype and each.flatten().equal(weight.flatten())
                if is_twin and likeness + same_ending >= needed:
                    pairs[name] = other
    return pairs


class _NoDropout(TorchDispatchMode):
    """The judge switched off `F.dropout` too, which no user of the package can."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        given = dict(zip((each.name for each in func._schema.arguments), args, strict=False))
        if name in ("bernoulli_", "native_dropout") or (given | kwargs).get("dropout_p"):
            raise Refused(
                "the reference applies dropout, and the kernel was verified without. "
                "Solve again, with --mode eval or a rate of 0"
            )
        return func(*args, **kwargs)
