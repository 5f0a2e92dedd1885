import math
from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.drafter.indexing import Index, Var, dense_strides, dot, reshaped

FACTORS = st.lists(st.sampled_from([1, 2, 3, 4, 5]), min_size=1, max_size=5)


def variables(shape):
    return tuple(Index.of(Var(name, size)) for name, size in zip("ncdhw", shape, strict=False))


@st.composite
def shape_of(draw, factors):
    shuffled = draw(st.permutations(factors))
    cuts = [0, *sorted(draw(st.sets(st.integers(1, len(factors)), max_size=3))), len(factors)]
    return [math.prod(shuffled[a:b]) for a, b in pairwise(cuts)]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.data(), FACTORS)
def test_an_offset_through_two_reshapes_is_numpys(data, factors):
    outer, middle, inner = (data.draw(shape_of(factors)) for _ in range(3))
    order = data.draw(st.permutations(range(len(inner))))
    point = reshaped(reshaped(variables(outer), outer, middle), middle, inner)
    offset = str(dot(point, dense_strides(inner, order))).replace("/", "//")
    memory = np.arange(math.prod(factors)).reshape([inner[d] for d in order])
    expected = memory.transpose(np.argsort(order)).reshape(outer)
    assert (eval(offset, dict(zip("ncdhw", np.indices(outer), strict=False))) == expected).all()


def test_flattening_costs_no_division():
    point = reshaped(variables([2, 3, 35]), [2, 3, 35], [2, 3, 5, 7])
    assert str(dot(point, dense_strides([2, 3, 5, 7], [0, 2, 3, 1]))) == "n * 105 + d * 3 + c"


def test_a_channels_group_does_not_depend_on_the_position():
    point = reshaped(variables([2, 12, 7]), [2, 12, 7], [2, 3, 4, 7])
    assert [str(index) for index in point] == ["n", "(c / 4)", "(c % 4)", "d"]
