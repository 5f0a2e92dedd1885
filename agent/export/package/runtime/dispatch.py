"""Sends each call of one module to the kernel if that is verified for it."""

import itertools
import weakref
from typing import Any

import torch
from torch import nn

from .calls import Binder, Form, Spec, described, flatten, leaves_of, spec_of, unflatten
from .likeness import conditions, differences
from .problem import drops_out
from .record import BACKWARD, DEVICE, RECORD, Size, verified_sizes
from .shapes import is_smaller
from .twin import ALIGNMENT, Twin, Unfit
from .watch import Watch

MODULES: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
"""By the number in their dispatcher's `handle`."""
_NUMBERS = itertools.count()


class State:
    """All that holds only while the module stays as it is."""

    def __init__(self, model: nn.Module, owner: object) -> None:
        self.watch = Watch(model, owner)
        self.twins: dict[tuple[int, torch.device, bool], Twin | str] = {}
        """By size, device and inference mode; or why there can be none."""


class Dispatcher:
    def __init__(self, model: nn.Module, binder: Binder, numbers: list[int]) -> None:
        self.binder, self.numbers = binder, numbers
        self.sizes = [size for size in verified_sizes() if size.number in numbers]
        self.counts = {"kernel": 0, "reference": 0}
        self.state: State | None = None
        self.is_learning = False
        """A call needed gradients. An optimizer may follow, and a fused one leaves no trace."""
        MODULES[number := next(_NUMBERS)] = model
        # A tensor, so that one compiled graph serves every instance.
        self.handle = torch.tensor([number], device="cpu")

    def run(self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        choice = self.choose(model, args, kwargs)
        if isinstance(choice, str):
            self.counts["reference"] += 1
            self.is_learning |= learns(model.parameters())
            return model.reference_forward(*args, **kwargs)
        self.counts["kernel"] += 1
        twin, size, values, device = choice
        state = self.state
        with torch.cuda.device(device.index if device.type == "cuda" else -1):
            if torch.is_grad_enabled() and not BACKWARD:
                with torch.no_grad():
                    output = twin(*values)
            else:
                output = twin(*values)
        if state and not size.is_pure:
            state.watch.note_values()
        self.is_learning = bool(BACKWARD and state and learns(state.watch.tensors))
        # The judge takes a plain tuple for a named one, and a dictionary in any order.
        form = size.output_form
        return output if form is None else unflatten(form, iter(leaves_of(form, output)))

    def choose(
        self, model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Twin, Size, list[Any], torch.device] | str:
        """What to call, and with what; or why the reference must answer."""
        if not self.sizes:
            return "it was not constructed with the verified arguments"
        if torch._C._get_tracing_state() or torch._C._are_functorch_transforms_active():
            return "it is being traced or transformed"
        if torch.is_autocast_enabled(DEVICE):
            return "autocast is on"
        if (values := self.binder.bind(args, kwargs)) is None:
            return f"the keywords {', '.join(kwargs)} were not verified"
        leaves: list[Any] = []
        form, specs = flatten(values, leaves), [spec_of(leaf) for leaf in leaves]
        if not (sizes := self._sizes_for(form, specs)):
            known = " or ".join(described(size.inputs) for size in self.sizes)
            return f"the arguments are {described(specs)}, and not {known}"
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        device = tensors[0].device if tensors else torch.empty(0, device=DEVICE).device
        if device.type != DEVICE or any(each.device != device for each in tensors):
            return f"the arguments are not all on one {DEVICE} device"
        if any(each.data_ptr() % ALIGNMENT for each in tensors):
            return f"an argument does not start at a multiple of {ALIGNMENT} bytes"
        state = self.current(model)
        if not BACKWARD and (learns(tensors) or learns(state.watch.tensors)):
            return "gradients are needed, and the kernel gives none: use torch.no_grad()"
        self._forget_old_weights(state)
        for size in sizes:
            key = size.number, device, torch.is_inference_mode_enabled()
            if (twin := state.twins.get(key)) is None:
                twin = state.twins[key] = _twin(model, size, device)
            if isinstance(twin, Twin):
                return twin, size, values[: size.given], device
        return str(twin)

    def current(self, model: nn.Module) -> State:
        state = self.state
        if state is None or not state.watch.same_objects(model):
            state = self.state = State(model, self)
        return state

    def _sizes_for(self, form: Form, specs: list[Spec]) -> list[Size]:
        exact = [size for size in self.sizes if size.form == form and size.inputs == specs]
        return exact or [
            size for size in self.sizes if size.form == form and is_smaller(size, specs)
        ]

    def _forget_old_weights(self, state: State) -> None:
        trains = BACKWARD and (self.is_learning or learns(state.watch.tensors))
        if not (trains or self.is_learning) and state.watch.same_values():
            return
        if trains:
            for twin in state.twins.values():
                if isinstance(twin, Twin):
                    twin.rewind()
        else:
            state.twins.clear()
        state.watch.note_values()
        self.is_learning = False


def learns(tensors: Any) -> bool:
    return torch.is_grad_enabled() and any(each.requires_grad for each in tensors)


def _twin(model: nn.Module, size: Size, device: torch.device) -> Twin | str:
    reasons = itertools.chain(differences(model, size.number), conditions(model, size.number))
    if reason := next(reasons, None):
        return reason
    if drops_out(model):
        return "dropout is on"
    if any(each.device != device for each in (*model.parameters(), *model.buffers())):
        return f"its weights are not all on {device}"
    if device.type == "cuda":
        arch = "sm_{}{}".format(*torch.cuda.get_device_capability(device))
        if arch != RECORD["arch"]:
            return f"this GPU is {arch}, and not {RECORD['arch']}"
    try:
        return Twin(model, size, device)
    except Unfit as error:
        return str(error)
