"""Where and how an output is wrong, in words that point at the bug."""

import numpy as np
import torch

from sandbox.check.compare import Scale, beyond

_SAMPLE = 1 << 16
_MOST_RANGES = 6


def describe_mismatch(got: torch.Tensor, truth: torch.Tensor, scale: Scale, limit: float) -> str:
    wrong = beyond(got, truth, scale, limit)
    if not wrong.any():
        return "No one element is beyond the limit, but together they are: precision is too low."
    count, total = int(wrong.count_nonzero()), wrong.numel()
    sample = _first_positions(wrong)
    mine, right = (_pick(tensor, sample) for tensor in (got, truth))
    worst = int((mine - right).abs().nan_to_num(torch.inf).argmax())
    index = [int(i) for i in np.unravel_index(int(sample[worst]), truth.shape)]
    values = f"has {mine[worst].item():.7g}, and the reference {right[worst].item():.7g}."
    if total == 1:
        return f"It {values}"
    sentences = [
        f"{count:,} of {total:,} elements {'is' if count == 1 else 'are'} wrong.",
        f"At {index} it {values}",
        _values(mine, right),
        _places(wrong, count, int(sample[0])),
    ]
    return " ".join(filter(None, sentences))


def _first_positions(wrong: torch.Tensor) -> torch.Tensor:
    flat = wrong.view(-1)
    starts = range(0, len(flat), 1 << 24)
    start = next(start for start in starts if flat[start : start + (1 << 24)].any())
    return flat[start : start + (1 << 24)].nonzero()[:_SAMPLE, 0] + start


def _pick(tensor: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    picked = tensor.reshape(-1)[positions]
    return (picked.abs() if picked.is_complex() else picked).double()


def _values(mine: torch.Tensor, right: torch.Tensor) -> str:
    if mine.isnan().any():
        return (
            "Some are NaN: an overflow, 0/0, or memory that was never written "
            "(in this check, `empty` tensors start as NaN)."
        )
    if mine.isinf().any():
        return "Some are infinite."
    if not mine.any():
        return "The wrong ones are zero."
    if len(mine) < 8:
        return ""
    ratio, offset = mine / right, mine - right
    if ratio.std() < 0.01 * (ratio.mean() - 1).abs():
        return f"The wrong ones are {ratio.mean().item():.4g} times the right value."
    if offset.std() < 0.01 * offset.mean().abs():
        return f"The wrong ones are all off by {offset.mean().item():.4g}."
    if (right < 0).all():
        return "The right value is negative at each of them."
    return ""


def _places(wrong: torch.Tensor, count: int, first: int) -> str:
    if count == wrong.numel():
        return ""
    if first > wrong.numel() // 2 and count >= 0.9 * (wrong.numel() - first):
        return f"Only the tail is wrong, from flat index {first:,} on."
    if count == 1:
        return ""
    if _only_border(wrong):
        return "Only the border of the spatial dimensions is wrong."
    limits = []
    for dim, size in enumerate(wrong.shape):
        others = [other for other in range(wrong.dim()) if other != dim]
        hit = (wrong.any(others) if others else wrong).nonzero()[:_SAMPLE, 0].tolist()
        if len(hit) <= min(0.75 * size, _SAMPLE - 1) and (indices := _indices(hit)):
            limits.append(f"dimension {dim} (size {size}) at {indices}")
    return f"They lie only in {'; '.join(limits)}." if limits else "They are spread throughout."


def _only_border(wrong: torch.Tensor) -> bool:
    spatial = wrong.shape[2:]
    if not spatial or min(spatial) < 5 or wrong.any((0, 1)).count_nonzero() < 2:
        return False
    inside = (slice(None), slice(None), *(slice(1, -1) for _ in spatial))
    return not wrong[inside].any()


def _indices(hit: list[int]) -> str:
    """Empty where they follow no pattern."""
    steps = set(np.diff(hit).tolist())
    if len(hit) > 3 and len(steps) == 1 and steps != {1}:
        return f"{hit[0]}, {hit[1]}, ... {hit[-1]}"
    runs = np.split(hit, np.flatnonzero(np.diff(hit) != 1) + 1)
    if len(runs) > _MOST_RANGES:
        return ""
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
