"""The module that a user holds: the reference, or their own, with another `forward`."""

import functools
from typing import Any, TypeVar

import torch
from torch import nn

from .calls import Binder
from .compiled import traced
from .dispatch import Dispatcher
from .likeness import built_alike, differences
from .problem import init_inputs, problem_at
from .record import MAIN, PACKAGE, verified_sizes

Reference: Any = problem_at(MAIN).Model
M = TypeVar("M", bound=nn.Module)


class Fused(nn.Module):
    """The kernel's own module is no child of this one, so the `state_dict` is the original's."""

    _dispatcher: Dispatcher | None = None
    _original: Any

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self._dispatcher is None:
            return self.reference_forward(*args, **kwargs)
        if torch.compiler.is_dynamo_compiling():
            return traced(self, self._dispatcher, args, kwargs)
        return self._dispatcher.run(self, args, kwargs)

    def reference_forward(self, *args: Any, **kwargs: Any) -> Any:
        return super().forward(*args, **kwargs)

    def _attach(self, numbers: list[int]) -> None:
        binder = Binder(Reference.forward, self._original.forward)
        self._dispatcher = Dispatcher(self, binder, numbers)

    # A parent calls these two on its children, and not `to` or `load_state_dict`.
    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        refresh(self)
        return super()._apply(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        refresh(self)
        super()._load_from_state_dict(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        numbers = self._dispatcher.numbers if self._dispatcher else []
        return {**super().__getstate__(), "_dispatcher": numbers}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._attach(state["_dispatcher"])


class Model(Fused, Reference):  # type: ignore[misc]
    """It takes the reference's arguments. With none, it takes those that were verified."""

    _original = Reference

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if not args and not kwargs:
            args = tuple(init_inputs(MAIN))
        numbers = [s.number for s in verified_sizes() if built_alike(s.number, args, kwargs)]
        super().__init__(*args, **kwargs)
        self._attach(numbers)


def wrap(module: M) -> M:
    """A stand-in that shares the module's weights and layers, and whose reference is its `forward`.

    Raises `ValueError` if the module is not built as the verified one was.
    """
    if isinstance(module, Fused):
        return module
    if "forward" in vars(module):
        raise ValueError("This module's forward has been replaced. Wrap it before that is done.")
    found = {size.number: list(differences(module, size.number)) for size in verified_sizes()}
    if all(found.values()):
        reasons = "; ".join(min(found.values(), key=len)[:3])
        raise ValueError(f"{PACKAGE} was verified for another module than this: {reasons}.")
    fused = _blank(type(module))
    vars(fused).update(vars(module), _compiled_call_impl=None)
    fused._attach([number for number, reasons in found.items() if not reasons])
    return fused  # type: ignore[return-value]


def why_not(module: nn.Module, /, *args: Any, **kwargs: Any) -> str | None:
    """Why this call would go to the reference. None if it would go to the kernel."""
    choice = _dispatcher_of(module).choose(module, args, kwargs)
    return choice if isinstance(choice, str) else None


def counts(module: nn.Module) -> dict[str, int]:
    """Calls to the `kernel` and to the `reference`, but for those that were compiled away."""
    return dict(_dispatcher_of(module).counts)


def refresh(model: nn.Module) -> None:
    """After a change to weights that PyTorch does not record, such as one through `.data`."""
    for each in model.modules():
        if isinstance(each, Fused) and each._dispatcher:
            each._dispatcher.state = None


def _dispatcher_of(module: nn.Module) -> Dispatcher:
    if not isinstance(module, Fused) or module._dispatcher is None:
        raise TypeError(f"Give a {PACKAGE}.Model, or what {PACKAGE}.wrap returned.")
    return module._dispatcher


def _blank(original: type) -> Fused:
    return object.__new__(_subclass(original))


@functools.cache
def _subclass(original: type) -> type[Fused]:
    def reduce(self: Fused, protocol: int) -> tuple[Any, ...]:
        return _blank, (original,), self.__getstate__()

    members = {"_original": original, "__reduce_ex__": reduce, "__module__": __name__}
    return type(original.__name__, (Fused, original), members)
