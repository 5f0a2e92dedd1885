"""One extension, with the same expectations of both builds."""

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

NAMES = "doubled facts made computed dispatched converted swapped fails threads without_tf32"
X = torch.arange(1.0, 7.0).view(2, 3)


@pytest.fixture(scope="module", params=["fast", pytest.param("stock", marks=pytest.mark.slow)])
def module(request, load, sources):
    module, result = load(
        stock=request.param == "stock",
        name=f"everything_{request.param}",
        cpp_sources=sources["everything.cpp"],
        functions=NAMES.split(),
        extra_cflags=["-O1 -fopenmp"],
        extra_ldflags=[""],
    )
    assert (result.method, result.fallback) == (request.param, None)
    return module


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, check_stride=True)


def test_loops_run_over_the_tensors_memory(module):
    assert_same(module.doubled(X.t()), 2 * X.t().contiguous())
    assert module.threads() >= 1


def test_a_tensor_describes_itself(module):
    assert module.facts(X.clone()) == [
        *(1, 0, 2, 1, 0, 4, 4, 24, -1, 1, 0, 1, 1, 1, 0, 0, 2, 3, 3, 3),
        *(1, 0, 1, 1, 1, 1, 1, 4, 1, 0, -1, 0, 1, 1, 0, 1, 1, 1, 1, 1),
    ]


def test_tf32_can_be_turned_off(module):
    assert module.without_tf32()


def test_factories_follow_their_options(module):
    found = module.made(X)
    assert [tensor.requires_grad for tensor in found] == [i == 5 for i in range(15)]
    assert_same(
        found,
        [
            *(torch.zeros(2), torch.ones(3).int(), torch.zeros(2, 3).half(), torch.tensor([7])),
            *[torch.ones(1)] * 2,
            *[torch.zeros(1)] * 3,
            torch.zeros(2, 3),
            torch.zeros(1, 2, 3, 4).to(memory_format=torch.channels_last),
            *[torch.arange(3)] * 3,
            torch.tensor([0.5, 1.5]),
        ],
    )


def test_operators_compute_what_python_does(module):
    image = X.view(1, 1, 2, 3)
    assert_same(
        module.computed(X),
        [
            *(torch.stack([torch.full((3,), 5.0), X[0]]), X - 1 / X, X > 2, X.sum(0, True)),
            *(X.mean(1), X.var(1), X.std(1), X[0, 1:], X @ X.t(), torch.cat([X, X], 1), X.int()),
            *(X.argmax(1), functional.conv2d(image, image, padding=1)),
            *(functional.gelu(X, approximate="tanh"), torch.tensor(27.0)),
        ],
    )


def test_operators_go_through_the_dispatcher(module):
    seen = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    with Watch():
        module.computed(X)
    assert {torch.ops.aten.mm.default, torch.ops.aten.convolution.default} <= set(seen)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_dispatch_picks_the_element_type(module, dtype):
    x = X[0].to(dtype)
    assert_same(module.dispatched(x), x.exp() + dtype.itemsize)


def test_dispatch_refuses_other_types(module):
    with pytest.raises(NotImplementedError, match=r"""^"dispatched" not implemented for 'Long'$"""):
        module.dispatched(torch.arange(3))


def test_arguments_are_converted(module):
    assert module.converted(1, True, 2, 0.5, 1, (1, 2), X.shape, None, "=") == "=8.500000"
    assert module.converted(0, 0, 0, 0, False, [], [4], X, "") == "10.000000"


def test_tensors_keep_their_identity_and_their_count(module):
    parameter = torch.nn.Parameter(X.clone())
    count = parameter._use_count()
    assert [id(it) for it in module.swapped(X, parameter)] == [id(parameter), id(X)]
    assert parameter._use_count() == count


@pytest.mark.parametrize(
    ("args", "kwargs", "shown"),
    [
        ((1.5,), {}, "1.5"),
        ((2**31,), {}, "2147483648"),
        ((), {}, ""),
        ((1, None), {}, "1, None"),
        ((1,), {"how": "x"}, "1; kwargs: how='x'"),
    ],
)
def test_wrong_arguments_are_refused_with_the_signature(module, args, kwargs, shown):
    with pytest.raises(TypeError) as refusal:
        module.fails(*args, **kwargs)
    headline, signature, _, invoked = str(refusal.value).split("\n")
    assert headline.startswith("fails(): incompatible function arguments. The following")
    assert signature.startswith("    1. (arg0: typing.SupportsInt") and signature.endswith("> None")
    assert invoked == f"Invoked with: {shown}"


@pytest.mark.parametrize(
    ("how", "kind", "message"),
    [
        (0, RuntimeError, r"Expected how != 0 to be true, but got false\.  \(Could this error"),
        (1, ValueError, r"value 1\.5 1 Half cpu$"),
        (2, RuntimeError, r"error 2$"),
        (3, RuntimeError, r"argument$"),
        (4, IndexError, r"Dimension out of range"),
        (5, RuntimeError, r"expected scalar type Int but found Float$"),
    ],
)
def test_errors_keep_their_type_and_message(module, how, kind, message):
    with pytest.raises(kind, match=f"^{message}"):
        module.fails(how)


def test_a_check_prints_torchs_types(module):
    with pytest.raises(RuntimeError, match=r"^expected 2D, got 1: \[3\] float$"):
        module.doubled(X[0])
