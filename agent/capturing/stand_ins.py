"""Python that draws a tensor like a real one, and gives away no more than its kind and scale.

The judge replaces float draws with signed, small and large ones. Masks and indices must stay
valid under that, so they are made from integer draws alone.
"""

import torch

from agent.capturing.layout import bracketed, listed, literal
from agent.capturing.tensors import unexpanded

_MASK_FILL = -1e4 * 0.99  # bfloat16 rounds -10000 towards zero


def argument(value: object, name: str) -> str:
    match value:
        case torch.Tensor():
            return _laid_out(value, name) + ".requires_grad_()" * value.requires_grad
        case tuple() | list():
            return bracketed(type(value), [argument(item, name) for item in value])
        case dict():
            return bracketed(dict, [f"{k!r}: {argument(v, str(k))}" for k, v in value.items()])
    return literal(value)


def weight(tensor: torch.Tensor) -> str:
    tensor = tensor.detach().cpu()
    if not tensor.is_floating_point():
        return _like(tensor, "")
    values = tensor[tensor.isfinite()].double()
    if not len(values) or values.min() == values.max():
        return filled(tensor, _rounded(float(values.sum()) / max(len(values), 1)))
    return _floats(tensor)


def pattern(tensor: torch.Tensor) -> str | None:
    """Exactly the tensor, if it is a count, or a triangle of the values that masks are made of."""
    if tensor.dim() == 0 or tensor.shape[-1] < 2 or not tensor.numel() or tensor.is_complex():
        return None
    size, start = tensor.shape[-1], float(tensor.flatten()[0])
    if start.is_integer() and (tensor.double() == start + torch.arange(size)).all():
        bounds = [str(int(start))] * bool(start) + [str(int(start) + size)]
        dtype = [f"dtype={tensor.dtype}"] * (tensor.dtype != torch.int64)
        if tensor.dtype != torch.bool:
            return _spread(listed("torch.arange(", bounds + dtype), (size,), tensor)
    if _is_mask(tensor) and (causal := _causal(tensor)):
        seen, kept, hidden = causal
        if (tensor[..., seen] == kept).all():
            return _mask(_spread(_tril(seen), seen.shape, tensor), kept, hidden, tensor.dtype)
    return None


def filled(tensor: torch.Tensor, value: complex) -> str:
    if value in (0, 1):
        return _made("ones" if value else "zeros", tensor)
    return f"torch.full({tuple(tensor.shape)}, {literal(value)}, dtype={tensor.dtype})"


def _laid_out(tensor: torch.Tensor, name: str) -> str:
    core = tensor.detach() if tensor.is_contiguous() else unexpanded(tensor.detach())
    text = _like(core.cpu(), name)
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    if not core.is_contiguous():
        if core.dim() in formats and core.is_contiguous(memory_format=formats[core.dim()]):
            text = f"{_atom(text)}.contiguous(memory_format={formats[core.dim()]})"
        else:
            layout = f"{tuple(core.shape)}, {core.stride()}, dtype={core.dtype}"
            text = f"torch.empty_strided({layout}).copy_({text})"
    if core.shape != tensor.shape:
        text = f"{_atom(text)}.expand{tuple(tensor.shape)}"
    return _atom(text) if tensor.requires_grad else text


def _like(tensor: torch.Tensor, name: str) -> str:
    if not tensor.numel():
        return _made("zeros", tensor)
    if tensor.is_complex():
        return _made("randn", tensor)
    is_named_mask = "mask" in name.lower()
    # A mask that hides nothing today may tomorrow, so a kernel must not get by without it.
    is_mask = _is_mask(tensor) and (is_named_mask or tensor.min() != tensor.max())
    if tensor.dim() and (is_mask or tensor.dtype == torch.bool):
        return _random_mask(tensor)
    if tensor.is_floating_point():
        return _floats(tensor)
    return pattern(tensor) or _integers(tensor)


def _floats(tensor: torch.Tensor) -> str:
    values = tensor[tensor.isfinite()].double()
    if not values.any():
        return _made("randn", tensor)
    if values.min() >= 0:
        low, high = float(values.min()), float(values.max())
        shift = _rounded(low) if high > low > high / 100 else 0
        draw, scale = "rand", _rounded(high - shift) or _rounded(high)
        if high <= 1 < scale + shift or scale < 0:  # Probabilities stay probabilities.
            scale, shift = _rounded(high), 0
    else:
        mean, deviation = float(values.mean()), float(values.std(correction=0))
        draw, scale = "randn", _rounded(deviation or -mean)
        shift = _rounded(mean) if abs(mean) > scale / 2 else 0
    return _made(draw, tensor) + f" * {scale:g}" * (scale != 1) + f" + {shift:g}" * bool(shift)


def _integers(tensor: torch.Tensor) -> str:
    values, shape, dtype = tensor.flatten().long(), tuple(tensor.shape), tensor.dtype
    low, high = int(values.min()), int(values.max())
    if low == high:
        return filled(tensor, low)
    if tensor.dim() == 1 and torch.equal(values.sort().values, torch.arange(len(values))):
        return f"torch.randperm({len(values)}, dtype={dtype})"
    if tensor.dim() == 1 and low == 0 and len(values) > 2 and (values.diff() >= 0).all():
        # Offsets, which start at zero and end at the total.
        inner = f"torch.randint({high + 1}, ({len(values) - 2},)).sort().values"
        return f"torch.cat([torch.tensor([0]), {inner}, torch.tensor([{high}])]).to({dtype})"
    if low < 0 <= high and len(values[values < 0].unique()) == 1:  # such as a label to ignore
        low = 0
    # Inwards, so that every draw is a valid index.
    step = 10 ** max(len(str(high - low)) - 2, 0)
    low, high = -(-low // step) * step, (high + 1) // step * step
    return f"torch.randint({low}, {high}, {shape}{f', dtype={dtype}' * (dtype != torch.int64)})"


def _is_mask(tensor: torch.Tensor) -> bool:
    values = tensor.double()
    additive = tensor.is_floating_point() and ((values == 0) | (values <= _MASK_FILL)).all()
    return bool(additive or ((values == 0) | (values == 1)).all())


def _random_mask(tensor: torch.Tensor) -> str:
    """Every row keeps its first element, since a softmax over nothing is NaN."""
    values, size = tensor.double(), tensor.shape[-1]
    lowest = float(values.min())
    if tensor.is_floating_point() and float(values.max()) <= 0:
        kept, hidden = 0.0, lowest or torch.finfo(tensor.dtype).min
    else:
        kept = float(values[..., 0].mean() >= 0.5)
        hidden = 1 - kept
    batch = (*tensor.shape[: tensor.dim() > 1], *[1] * max(tensor.dim() - 1, 1))
    padding = f"torch.arange({size}) < torch.randint(1, {size + 1}, {batch})"
    is_kept = (values == kept).reshape(len(values) if tensor.dim() > 1 else 1, -1, size)
    if (tensor.dim() > 2 or pattern(tensor)) and (causal := _causal(tensor)):
        seen, kept, hidden = causal
        keep, shape = _tril(seen), tuple(seen.shape)
        if tensor.dim() > 2:
            keep, shape = f"{keep} & ({padding})", (*batch[:-2], *shape)
    elif (is_kept == is_kept[:, :1]).all() and (is_kept.int().diff() <= 0).all() and size > 1:
        keep, shape = padding, (*batch[:-1], size)
    else:
        share, shape = (
            min(max(round(float(is_kept.double().mean()) * 10), 1), 9),
            tuple(tensor.shape),
        )
        keep = f"torch.randint(10, {shape}) < {share}"
        keep = f"({keep}) | (torch.arange({size}) == 0)" if size > 1 else keep
    return _mask(_spread(keep, shape, tensor), kept, hidden, tensor.dtype)


def _causal(tensor: torch.Tensor) -> tuple[torch.Tensor, float, float] | None:
    """What a query may see, and the values of the kept and the hidden, if all else is hidden."""
    if tensor.dim() < 2 or not 1 < tensor.shape[-2] <= tensor.shape[-1]:
        return None
    rows, columns = tensor.shape[-2:]
    seen = torch.ones(rows, columns, dtype=torch.bool).tril(columns - rows)
    hidden, kept = tensor[..., ~seen].unique(), tensor[..., seen].unique()
    kept = kept[kept != hidden[0]]
    return (seen, float(kept), float(hidden)) if len(hidden) == len(kept) == 1 else None


def _tril(seen: torch.Tensor) -> str:
    rows, columns = seen.shape
    return f"torch.ones({rows}, {columns}, dtype=torch.bool).tril({columns - rows or ''})"


def _mask(keep: str, kept: float, hidden: float, dtype: torch.dtype) -> str:
    if {kept, hidden} == {0, 1}:
        text = keep if kept else f"~{_atom(keep)}"
        return text if dtype == torch.bool else f"({text}).to({dtype})"
    fills = [
        f"torch.finfo({dtype}).min" if value == torch.finfo(dtype).min else literal(value)
        for value in (kept, hidden)
    ]
    return listed("torch.where(", [keep, fills[0], f"torch.tensor({fills[1]}, dtype={dtype})"])


def _spread(text: str, shape: tuple[int, ...], tensor: torch.Tensor) -> str:
    if tuple(shape) == tensor.shape:
        return text
    return f"{_atom(text)}.expand({', '.join(map(str, tensor.shape))}).contiguous()"


def _atom(text: str) -> str:
    has_operator = text.startswith("~") or any(f" {sign} " in text for sign in "*+<&|")
    return f"({text})" if has_operator else text


def _made(function: str, tensor: torch.Tensor) -> str:
    sizes = [*map(str, tensor.shape)] or ["()"]
    dtype = [f"dtype={tensor.dtype}"] * (tensor.dtype != torch.float32)
    return f"torch.{function}({', '.join(sizes + dtype)})"


def _rounded(number: float) -> float:
    return float(f"{number:.0e}")
