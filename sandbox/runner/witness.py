"""Sees whether anything but PyTorch wrote data that reaches the output.

Every ATen operation passes through here, those called from C++ too. Memory that has changed since
ATen last touched it was written by the candidate's own code, and so is all that is made from it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from sandbox.link.values import checksum
from sandbox.runner.guards import Guards

_FACTORIES = ("empty", "zeros", "full", "ones")
_OVERWRITES = ("copy_", "fill_", "zero_")


class Witness(TorchDispatchMode):
    """It needs two calls: the first shows it the weights and workspaces that are already there."""

    def __init__(self) -> None:
        super().__init__()
        self._sums: dict[int, int] = {}
        self._own: set[int] = set()
        self._own_scalar = False
        self.guards = Guards()

    def begin(self, inputs: Iterable[torch.Tensor]) -> None:
        self._own.clear()
        self._own_scalar = False
        for tensor in inputs:
            self._note(tensor)

    def saw_own_work(self, outputs: Iterable[torch.Tensor]) -> bool:
        return any([self._own_scalar, *map(self._is_own, outputs)])

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        given = _tensors((args, kwargs))
        if func.namespace not in ("aten", "prims", "profiler") and given:
            with self:  # an operator of the candidate's: look inside it
                key = torch._C.DispatchKey.CUDA if given[0].is_cuda else torch._C.DispatchKey.CPU
                return func._op_dk(key, *args, **kwargs)
        if func.is_view and name != "lift_fresh":
            return func(*args, **kwargs)
        read = _read_by(name, given)
        own = sum(map(self._is_own, read)) > 0  # every one must be looked at
        result = func(*args, **kwargs)
        if name.removeprefix("new_").startswith(_FACTORIES) and not func._schema.is_mutable:
            result = self.guards.around(result)
        made = _tensors(result)
        for tensor in made:
            if "empty" in name:  # or a kernel that wrote what was left there would go unseen
                _bytes(tensor).fill_(0xFF)
            (self._own.add if own else self._own.discard)(_address(tensor))
        for tensor in read + made:  # batch norm, for one, writes to what it is given
            self._note(tensor)
        self._own_scalar |= own and name == "_local_scalar_dense"
        return result

    def _is_own(self, tensor: torch.Tensor) -> bool:
        before = self._sums.get(_address(tensor))
        if self._note(tensor) != before and tensor.numel():
            self._own.add(_address(tensor))
        return _address(tensor) in self._own

    def _note(self, tensor: torch.Tensor) -> int:
        if tensor.is_cuda:
            torch.cuda.synchronize()
        self._sums[_address(tensor)] = checksum(_bytes(tensor))
        return self._sums[_address(tensor)]


def _read_by(name: str, given: list[torch.Tensor]) -> list[torch.Tensor]:
    if name == "lift_fresh" or name.endswith("_like") or name.startswith("new_"):
        return []
    if name in _OVERWRITES and given[0].nbytes == given[0].untyped_storage().nbytes():
        return given[1:]
    return given


def _tensors(tree: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
