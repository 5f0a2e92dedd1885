import math

import pytest
import torch

from agent.capturing.stand_ins import argument
from agent.capturing.tensors import cloned
from sandbox.check.draws import Draw, InputSource, Spread

CAUSAL = torch.ones(6, 6, dtype=torch.bool).tril()
PADDING = torch.arange(6) < torch.tensor([[6], [3], [4]])
LOWEST = torch.finfo(torch.bfloat16).min


def like(tensor, name="x"):
    return eval(argument(tensor, name))


@pytest.mark.parametrize(
    "tensor",
    [
        torch.randn(3, 4, dtype=torch.bfloat16, requires_grad=True),
        torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last) * 9,
        torch.randn(4, 6).T,
        torch.randn(4, 12)[:, 4:8],
        torch.randn(1, 4).expand(3, 4) + 5,
        (torch.randn(1, 4) * 3).expand(3, 4),
        torch.tensor(0.3),
        torch.tensor(True),
        torch.tensor([True]),
        torch.zeros(0, 3),
        torch.randn(3, dtype=torch.complex64),
        torch.randint(256, (9, 9), dtype=torch.uint8),
        PADDING[:, None, None].expand(3, 1, 6, 6),
    ],
)
def test_shape_type_and_strides_are_kept(tensor):
    def form(t):
        return t.shape, t.dtype, t.stride(), t.requires_grad

    assert form(like(tensor)) == form(cloned(tensor)) == form(tensor)
    assert torch.equal(cloned(tensor), tensor)


def test_scale_and_sign_are_roughly_kept():
    assert 20 < like(torch.randn(999) * 31.4).std() < 40
    assert like(torch.rand(999) + 5).min() > 4
    assert 0 <= (probabilities := like(torch.rand(999))).min() <= probabilities.max() <= 1


def test_indices_stay_valid():
    ids = like(torch.randint(3, 30522, (40, 40)))
    assert ids.min() >= 3 and ids.max() < 30522
    assert like(torch.tensor([-100, 3, 7, -100] * 9)).min() >= 0
    assert torch.equal(like(torch.arange(2, 8).repeat(3, 1)), torch.arange(2, 8).repeat(3, 1))
    offsets = like(torch.tensor([0, 3, 3, 10, 25]))
    assert (offsets[0], offsets[-1]) == (0, 25) and (offsets.diff() >= 0).all()
    assert like(torch.tensor([2, 0, 3, 1])).sort().values.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("mask", "kept", "hidden"),
    [
        (PADDING, 1, 0),
        (~PADDING, 0, 1),
        (PADDING.long(), 1, 0),
        (torch.ones(3, 6), 1, 0),
        (torch.zeros(3, 1, 1, 6, dtype=torch.bfloat16), 0, LOWEST),
        (torch.where(CAUSAL & PADDING[:, None, None], 0, -math.inf), 0, -math.inf),
        (torch.where(CAUSAL, 0, -1e9), 0, -1e9),
        (CAUSAL.triu(-2) | CAUSAL.T | (torch.arange(6) == 0), 1, 0),
    ],
)
def test_a_mask_stays_one_under_the_judges_draws(mask, kept, hidden):
    source = InputSource(lambda: [torch.randn(2), like(mask, "mask")], torch.device("cpu"))
    drawn = torch.stack([source.make(Draw(n, Spread(True, 100))).tensors[1] for n in range(8)])
    assert drawn.shape[1:] == mask.shape and drawn.dtype == mask.dtype
    assert set(drawn.unique().tolist()) == {kept, hidden} and (drawn[..., 0] == kept).all()
    if mask.shape[-2:] == CAUSAL.shape and (mask[..., ~CAUSAL] == hidden).all():
        assert (drawn[..., ~CAUSAL] == hidden).all()
