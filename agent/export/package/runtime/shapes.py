"""Other shapes than the verified ones, for a kernel that was required to hold at any."""

import copy
import functools

import torch

from .calls import Spec, filled, is_tensor
from .likeness import pattern
from .record import MAIN, RECORD, Size, verified_sizes


def is_smaller(size: Size, specs: list[Spec]) -> bool:
    """Only along dimensions that the judge shrank, and together where it shrank them together."""
    if not RECORD["other_shapes"] or size.number != MAIN or len(specs) != len(size.inputs):
        return False
    shapes = []
    for spec, known in zip(specs, size.inputs, strict=True):
        if is_tensor(spec) and is_tensor(known):
            if (spec[1], len(spec[2]), spec[3]) != (known[1], len(known[2]), None):
                return False
            shapes.append(spec[2])
        elif spec != known:
            return False
    return _allows(tuple(shapes))


@functools.lru_cache(maxsize=4096)
def _allows(shapes: tuple[tuple[int, ...], ...]) -> bool:
    size = verified_sizes()[-1]
    known = [spec for spec in size.inputs if is_tensor(spec)]
    full = [n for spec in known for n in spec[2]]
    tried = [[n for shape in each for n in shape] for each in RECORD["other_shapes"]]
    if any(len(each) != len(full) for each in tried):
        return False
    chosen: dict[tuple[int, ...], int] = {}
    for n, *history in zip((n for shape in shapes for n in shape), full, *tried, strict=True):
        least = 1 if min(history) < history[0] else history[0]
        if not least <= n <= history[0] or chosen.setdefault(tuple(history), n) != n:
            return False
    # A kernel need not notice a shape that the reference would refuse.
    pairs = zip(shapes, known, strict=True)
    blanks = [torch.empty(shape, dtype=spec[1], device="meta") for shape, spec in pairs]
    try:
        with torch.no_grad():
            model = copy.deepcopy(pattern(MAIN)).to("meta")
            model(*filled(size.form, size.inputs, blanks)[: size.given])
    except Exception:
        return False
    return True
