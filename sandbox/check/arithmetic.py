"""The reference in other arithmetic: more exact for the truth, less exact for the allowance."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from sandbox.settings import Precision

Rounding = Callable[[torch.Tensor], torch.Tensor]

HALF_TYPES: dict[Precision, torch.dtype] = {"fp16": torch.float16, "bf16": torch.bfloat16}
# For float32 it stands for sums taken in another order, which cost a few bits.
UNIT_ROUNDOFF: dict[Precision, float] = {
    "fp32": 2**-21,
    "tf32": 2**-11,
    "fp16": 2**-11,
    "bf16": 2**-8,
}

_MOST_COLUMNS = 1 << 28
_FUSED_RNN = ("_cudnn_rnn", "_cudnn_rnn_backward")
_OPERANDS = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "convolution", "_convolution"), (0, 1)),
    **dict.fromkeys(("addmm", "addbmm", "baddbmm", "addmv", "_addmm_activation"), (1, 2)),
    **dict.fromkeys(("_trilinear", "convolution_backward"), (0, 1, 2)),
    **dict.fromkeys(_FUSED_RNN, (0, 1, 3, 4)),  # the input, the weights twice, the first state
}


def allow_tf32(*, products: bool, convolutions: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = products
    torch.backends.cudnn.allow_tf32 = convolutions


@contextmanager
def _flags(*, products: bool, convolutions: bool) -> Iterator[None]:
    cudnn: Any = torch.backends.cudnn
    before = torch.backends.cuda.matmul.fp32_precision, cudnn.conv.fp32_precision
    allow_tf32(products=products, convolutions=convolutions)
    try:
        yield
    finally:
        allow_tf32(products=before[0] == "tf32", convolutions=before[1] == "tf32")


def default_flags() -> AbstractContextManager[None]:
    """As PyTorch starts: TF32 in cuDNN alone."""
    return _flags(products=False, convolutions=True)


def tf32_for(precision: Precision) -> AbstractContextManager[None]:
    return _flags(products=precision != "fp32", convolutions=precision != "fp32")


def cast_floats(tree: Any, dtype: torch.dtype) -> Any:
    return tree_map_only(torch.Tensor, lambda t: t.to(dtype) if t.is_floating_point() else t, tree)


class InHalf(nn.Module):
    """A model in a 16-bit type, which still takes and gives float32."""

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.dtype = model.to(dtype), dtype

    def forward(self, *inputs: Any) -> Any:
        return cast_floats(self.model(*cast_floats(inputs, self.dtype)), torch.float32)


class InDouble(TorchDispatchMode):
    """Keeps in float64 what a float64 model makes or casts for itself in a narrower type."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = dict(kwargs or {}), func.overloadpacket.__name__
        # Random numbers depend on their type, and must be those that the candidate draws.
        if name in ("normal_", "uniform_"):
            return args[0].copy_(func(args[0].float(), *args[1:], **kwargs))
        if name in ("rand", "randn", "rand_like", "randn_like", "normal", "bernoulli"):
            return cast_floats(func(*cast_floats(args, torch.float32), **kwargs), torch.float64)
        if func.is_view or func._schema.is_mutable:
            return func(*args, **kwargs)
        if kwargs.get("dtype") and kwargs["dtype"].is_floating_point:
            kwargs["dtype"] = torch.float64
        with _without("cudnn") if name == "convolution" and _suits_gemm(*args) else nullcontext():
            return cast_floats(func(*cast_floats(args, torch.float64), **kwargs), torch.float64)


def _suits_gemm(input: torch.Tensor, weight: torch.Tensor, *options: Any) -> bool:
    """cuDNN is slow at a transposed convolution in float64. PyTorch's own way needs a buffer."""
    *_, is_transposed, _, groups = options
    columns = input.shape[2:].numel() * weight.shape[1:].numel()
    return is_transposed and groups == 1 and columns <= _MOST_COLUMNS


@contextmanager
def _without(name: str) -> Iterator[None]:
    library = getattr(torch.backends, name)
    before, library.enabled = library.enabled, False
    try:
        yield
    finally:
        library.enabled = before


class _RoundedOperands(TorchDispatchMode):
    def __init__(self, rounding: Rounding) -> None:
        super().__init__()
        self._rounding = rounding

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, args = func.overloadpacket.__name__, list(args)
        for i in _OPERANDS.get(name, ()):
            args[i] = tree_map_only(torch.Tensor, self._round, args[i])
        # cuDNN rounds the later states itself. Taken step by step, a long sequence costs seconds.
        with default_flags() if name in _FUSED_RNN else nullcontext():
            return func(*args, **(kwargs or {}))

    def _round(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._rounding(tensor) if tensor.is_floating_point() else tensor


@contextmanager
def rounded_operands(model: nn.Module, rounding: Rounding) -> Iterator[None]:
    """Rounds what goes into each convolution and product, in attention and RNNs too."""
    has_rnn = any(isinstance(module, nn.RNNBase) for module in model.modules())
    # Each of these fused paths would hide its products inside one operation.
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with (
            _without("mkldnn") if has_rnn else nullcontext(),
            sdpa_kernel(SDPBackend.MATH),
            _RoundedOperands(rounding),
        ):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(True)


def round_to_tf32(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype != torch.float32:
        return tensor
    return (tensor.view(torch.int32) + 0x1000).bitwise_and_(~0x1FFF).view(torch.float32)


def truncate_to_tf32(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype != torch.float32:
        return tensor
    return (tensor.view(torch.int32) & ~0x1FFF).view(torch.float32)


def dither(size: float, generator: torch.Generator) -> Rounding:
    """A relative error of up to `size`, new each time: another rounding, in effect."""

    def rounding(tensor: torch.Tensor) -> torch.Tensor:
        noise = torch.empty(tensor.shape, device=tensor.device)
        noise.uniform_(-size, size, generator=generator)
        # Whole numbers are exact in every type, and may be indices.
        noise.masked_fill_(tensor.frac() == 0, 0)
        noisy = torch.addcmul(tensor, tensor, noise).to(tensor.dtype)
        return noisy.where(tensor.isfinite(), tensor)

    return rounding
