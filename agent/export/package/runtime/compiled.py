"""Under `torch.compile`: a verified call is one opaque operator, and the rest is traced as ever."""

from typing import Any

import torch
from torch.nn.utils.stateless import _reparametrize_module

from .calls import filled, flatten, is_tensor, leaves_of, spec_of
from .dispatch import MODULES, Dispatcher, learns
from .problem import drops_out
from .record import BACKWARD, DEVICE, PACKAGE, RECORD, TRAINING, Size, verified_sizes
from .watch import addresses

# The compiler's caches know an operator by its name alone.
_NAME = f"forward_{RECORD['digest']}"
_LIBRARY = torch.library.Library(PACKAGE, "FRAGMENT")
_LIBRARY.define(
    f"{_NAME}(Tensor[] inputs, Tensor[] weights, Tensor handle, int number) -> Tensor[]",
    # A replayed CUDA graph would not notice new weights.
    tags=(torch.Tag.cudagraph_unsafe, torch.Tag.needs_exact_strides),
)
_OPERATOR = getattr(getattr(torch.ops, PACKAGE), _NAME).default


def traced(model: Any, dispatcher: Dispatcher, args: Any, kwargs: dict[str, Any]) -> Any:
    leaves: list[Any] = []
    form = flatten(dispatcher.binder.bind(args, kwargs), leaves)
    specs = [spec_of(leaf) for leaf in leaves]
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    weights = [*model.parameters(), *model.buffers()]
    needs_gradients = learns(tensors + weights)
    for size in dispatcher.sizes if BACKWARD or not needs_gradients else []:
        if size.form == form and size.inputs == specs and _suits(model, size, tensors, weights):
            if needs_gradients or not size.is_pure:
                return _between_graphs(model, dispatcher, args, kwargs)
            outputs = _OPERATOR(tensors, weights, dispatcher.handle, size.number)
            return filled(size.output_form, size.outputs, outputs)
    return model.reference_forward(*args, **kwargs)


def _suits(model: Any, size: Size, tensors: list[Any], weights: list[Any]) -> bool:
    """As far as the compiler's guards can tell. The operator checks the rest on each call."""
    in_mode = model.training if TRAINING else not any(each.training for each in model.modules())
    # In torch 2.11, `is_exporting()` is true under `torch.compile` too.
    is_exporting = torch.compiler._is_exporting_flag
    return (
        in_mode
        and not (torch.is_autocast_enabled(DEVICE) or is_exporting)
        and not drops_out(model)
        and all(each.device.type == DEVICE for each in tensors + weights)
        and all(each.dtype in size.dtypes for each in weights)
    )


@torch.compiler.disable(  # type: ignore[untyped-decorator]
    reason="A kernel that gives gradients or changes its arguments or buffers runs between graphs."
)
def _between_graphs(model: Any, dispatcher: Dispatcher, args: Any, kwargs: dict[str, Any]) -> Any:
    return dispatcher.run(model, args, kwargs)


def _size(number: int) -> Size:
    return next(size for size in verified_sizes() if size.number == number)


def _forward(inputs: list[Any], weights: list[Any], handle: Any, number: int) -> list[Any]:
    model, size = MODULES[handle.item()], _size(number)
    dispatcher = model._dispatcher
    args, kwargs = dispatcher.binder.unbind(filled(size.form, size.inputs, inputs))
    with torch.no_grad():
        if addresses(weights) == dispatcher.current(model).watch.addresses:
            output = dispatcher.run(model, args, kwargs)
        else:  # Inside `functional_call`, or the graph has changed a weight.
            names = [name for name, _ in (*model.named_parameters(), *model.named_buffers())]
            with _reparametrize_module(model, dict(zip(names, weights, strict=True)), True):
                output = model.reference_forward(*args, **kwargs)
    taken = {each.untyped_storage().data_ptr() for each in inputs + weights}
    leaves = leaves_of(size.output_form, output)
    return [_of_its_own(each, taken) for each in leaves if isinstance(each, torch.Tensor)]


def _of_its_own(tensor: torch.Tensor, taken: set[int]) -> torch.Tensor:
    """The compiler takes each result to be contiguous, and its own to overwrite."""
    address = tensor.untyped_storage().data_ptr()
    if address in taken or tensor.storage_offset() or not tensor.is_contiguous():
        return tensor.clone(memory_format=torch.contiguous_format)
    taken.add(address)
    return tensor


def _blanks(inputs: list[Any], weights: list[Any], handle: Any, number: int) -> list[Any]:
    device = next((each.device for each in inputs + weights), DEVICE)
    specs = filter(is_tensor, _size(number).outputs)
    return [torch.empty(shape, dtype=dtype, device=device) for _, dtype, shape, _ in specs]


_LIBRARY.impl(_NAME, _forward, "CompositeExplicitAutograd")
torch.library.register_fake(_OPERATOR, _blanks, lib=_LIBRARY)
