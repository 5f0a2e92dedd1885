import pytest
import torch
from torch import nn

from sandbox.check.arithmetic import (
    InDouble,
    round_to_tf32,
    rounded_operands,
    tf32_for,
    truncate_to_tf32,
)


def test_tf32_keeps_ten_bits():
    x = torch.tensor([1 + 2**-10, 1 + 3 * 2**-12, -1 - 3 * 2**-12, 1 + 2**-12])
    assert round_to_tf32(x).tolist() == [1 + 2**-10, 1 + 2**-10, -1 - 2**-10, 1]
    assert truncate_to_tf32(x).tolist() == [1 + 2**-10, 1, -1, 1]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("make", "forward"),
    [
        (lambda: nn.Conv1d(8, 8, 3), lambda model, x: model(x)),
        (lambda: nn.LSTM(8, 8), lambda model, x: model(x)[0]),
        (lambda: nn.MultiheadAttention(8, 2, batch_first=True).eval(), lambda m, x: m(x, x, x)[0]),
        (nn.Identity, lambda _, x: nn.functional.scaled_dot_product_attention(*[x[None]] * 3)),
    ],
)
@torch.no_grad()
def test_rounding_reaches_the_products_inside_fused_operations(make, forward, device):
    torch.manual_seed(0)
    model, x = make().to(device), torch.randn(8, 8, 8, device=device)
    with tf32_for("fp32"):
        exact = forward(model, x)
    with tf32_for("fp32"), rounded_operands(model, round_to_tf32):
        error = (forward(model, x) - exact).norm() / exact.norm()
    assert 5e-5 < error < 2e-3


def test_what_a_model_makes_or_casts_for_itself_is_float64():
    x = torch.full((2,), 1 + 2**-40, dtype=torch.float64)
    with InDouble():
        y = torch.zeros(2)
        y += x.float() @ torch.eye(2)
    assert torch.equal(y, x)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("layer", [nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d])
@torch.no_grad()
def test_a_transposed_convolution_is_exact_and_leaves_cudnn_on(layer, device):
    model = layer(4, 6, 3, stride=2, padding=1, output_padding=1).to(device)
    x = torch.randn(2, 4, *[5] * len(model.stride), device=device)
    with InDouble():
        y = model(x)
    assert torch.backends.cudnn.enabled
    torch.testing.assert_close(y, model.double()(x.double()), rtol=1e-12, atol=1e-12)


def test_random_draws_are_those_of_float32():
    torch.manual_seed(0)
    expected = torch.randn(40)
    torch.manual_seed(0)
    with InDouble():
        assert torch.equal(torch.randn_like(expected.double()), expected.double())
