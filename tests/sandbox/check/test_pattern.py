import pytest
import torch

from sandbox.check.compare import scale_of
from sandbox.check.pattern import describe_mismatch

TRUTH = torch.rand(4, 8, 10, 10, generator=torch.Generator().manual_seed(0)) + 1


def border(y):
    y[..., 0, :] += y[..., 1, :]
    y[..., -1] -= y[..., 1]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (border, "Only the border"),
        (lambda y: y[:, 3].zero_(), "only in dimension 1 (size 8) at 3."),
        (lambda y: y[:, 3].zero_(), "The wrong ones are zero"),
        (lambda y: y[..., 1::2].neg_(), "dimension 3 (size 10) at 1, 3, ... 9"),
        (lambda y: y.view(-1)[-70:].zero_(), "Only the tail is wrong, from flat index 3,130"),
        (lambda y: y.mul_(0.25), "0.25 times the right value"),
        (lambda y: y.add_(0.5), "all off by 0.5"),
        (lambda y: y[1, 2, 3, 4].fill_(torch.nan), "At [1, 2, 3, 4] it has nan"),
        (lambda y: y.mul_(1.00005), "precision is too low"),
    ],
)
def test_the_words_point_at_the_bug(spoil, words):
    got = TRUTH.clone()
    spoil(got)
    assert words in describe_mismatch(got, TRUTH, scale_of(TRUTH), 1e-4)
