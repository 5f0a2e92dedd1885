"""The constructor call that gives one of torch.nn's own layers."""

import inspect
from contextlib import suppress
from operator import attrgetter
from typing import Any

import torch
from torch import nn

from agent.capturing.origins import origin_of

_BOOKKEEPING = {*vars(nn.Module()), "_compiled_call_impl", "_flat_weights", "_flat_weight_refs"}
# Where a layer keeps the arguments that it does not store under their own names.
_ELSEWHERE = {
    "bias": ("in_proj_bias", "linear1.bias"),
    "add_bias_kv": ("bias_k",),
    "d_model": ("self_attn.embed_dim",),
    "nhead": ("self_attn.num_heads",),
    "dim_feedforward": ("linear1.out_features",),
    "dropout": ("dropout.p",),
    "batch_first": ("self_attn.batch_first",),
    "layer_norm_eps": ("norm1.eps",),
}


def layer_of(kind: type) -> type[nn.Module]:
    """Its nearest base in PyTorch itself."""
    return next(b for b in kind.__mro__ if issubclass(b, nn.Module) and origin_of(b) == "stock")


def members(module: nn.Module) -> dict[str, Any]:
    plain = {name: value for name, value in vars(module).items() if name not in _BOOKKEEPING}
    return {**plain, **module._parameters, **module._buffers, **module._modules}


def recover(
    module: nn.Module, layer: type[nn.Module]
) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The arguments that are not defaults, and the members that `layer` makes from them."""
    described = nn.RNNBase if issubclass(layer, nn.RNNBase) else layer
    arguments: dict[str, Any] = {}
    for name, parameter in list(inspect.signature(described.__init__).parameters.items())[1:]:
        if name == "dtype":
            tensors = [*module.parameters(), *module.buffers()]
            dtype = next((t.dtype for t in tensors if t.is_floating_point()), torch.float32)
            arguments |= {name: dtype} if dtype != torch.float32 else {}
        elif name not in ("args", "kwargs", "device") and (name != "mode" or described is layer):
            value = _argument(module, name, parameter.default)
            if not same(value, parameter.default):
                arguments[name] = value
    if any(isinstance(value, nn.Module | torch.Tensor) for value in arguments.values()):
        return None
    with suppress(Exception), torch.device("meta"):
        made = members(layer(**arguments))
        if made.keys() <= members(module).keys():
            return arguments, made
    return None


def same(one: Any, other: Any) -> bool:
    """In all but the values of weights."""
    if type(one) is not type(other):
        return False
    if isinstance(one, torch.Tensor):
        return (one.shape, one.dtype) == (other.shape, other.dtype)
    if isinstance(one, nn.Module):
        own, made = members(one), members(other)
        has_same_weights = one.state_dict().keys() == other.state_dict().keys()
        return has_same_weights and all(k in own and same(own[k], v) for k, v in made.items())
    return (one == other) is True


def _argument(module: nn.Module, name: str, default: object) -> object:
    for path in (*_ELSEWHERE.get(name, ()), name):
        with suppress(AttributeError):
            value = attrgetter(path)(module)
            if isinstance(default, bool) and (value is None or torch.is_tensor(value)):
                return value is not None
            if isinstance(default, int) and isinstance(value, tuple) and set(value) == {default}:
                return default
            return value
    return default
