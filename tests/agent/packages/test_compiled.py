"""An exported module inside a model under `torch.compile`."""

import copy

import pytest
import torch
from torch import nn

X = torch.rand(4, 16)


class Outer(nn.Module):
    def __init__(self, block):
        super().__init__()
        self.block = block

    def forward(self, x):
        return self.block(x.sin(), scale=2.0).relu() + x


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.fixture(params=["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def backend(request):
    return request.param


@torch.no_grad()
def test_one_whole_graph_holds_the_kernel_and_sees_new_weights(installed, backend):
    package = installed()
    own = Outer(package.reference.Model(16)).eval()
    model = Outer(package.wrap(own.block)).eval()
    compiled = torch.compile(model, backend=backend, fullgraph=True)
    for x in (X, torch.rand(5, 16), torch.rand(6, 16), X):
        torch.testing.assert_close(compiled(x), own(x))
        own.block.linear.weight.mul_(1.5)
    assert package.counts(model.block)["kernel"] == 2
    own.block.norm.register_forward_hook(lambda *a: a[2] + 1)
    torch.testing.assert_close(compiled(X), own(X))
    with torch.enable_grad():
        assert compiled(X).requires_grad


@torch.no_grad()
def test_instances_share_a_graph_and_not_their_weights(installed, backend):
    package = installed()
    blocks = [package.Model().eval() for _ in range(3)]
    with torch._dynamo.config.patch(error_on_recompile=True):
        for block in blocks:
            block.compile(backend=backend, fullgraph=True)
            torch.testing.assert_close(block(X, 2.0), block.reference_forward(X, 2.0))
            assert package.counts(block)["kernel"] == 1


@torch.no_grad()
def test_other_weights_and_exported_programs_get_the_reference(installed, backend):
    package = installed()
    model, other = (Outer(package.Model()).eval() for _ in range(2))
    call = torch.compile(torch.func.functional_call, backend=backend)
    torch.testing.assert_close(call(model, other.state_dict(), X), other(X))
    for strict in (False, True):
        assert package.__name__ not in str(torch.export.export(model, (X,), strict=strict).graph)


def test_a_training_kernel_runs_between_graphs(installed, backend):
    package = installed(mode="train", backward=True)
    own = Outer(package.reference.Model(16))
    model = Outer(package.wrap(copy.deepcopy(own.block)))
    for each in (own, torch.compile(model, backend=backend)):
        each(X).square().sum().backward()
    gradients = [each.block.linear.weight.grad for each in (own, model)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(own.state_dict(), model.state_dict())
    assert package.counts(model.block)["kernel"] == 1
