import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.check import compare
from sandbox.check.allowance import Allowance
from sandbox.check.compare import error_of, scale_of

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@st.composite
def truths(draw):
    shape = draw(st.lists(st.integers(1, 9), min_size=1, max_size=4))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**31)))
    return torch.randn(shape, generator=generator) * 10.0 ** draw(st.integers(-25, 25))


class Reruns:
    def __init__(self, truncated=(), otherwise=(), noisy=()):
        self.truncated = lambda: truncated
        self.rounded_otherwise = lambda: otherwise
        self.noisy = lambda: noisy


def passes(got, truth, own=None, **reruns):
    allowance = Allowance(truth, truth if own is None else own, Reruns(**reruns))
    assert allowance.usable
    return allowance.judge(got, truth, Reruns(**reruns))[0]


def with_element(tensor, position, value):
    changed = tensor.clone()
    changed.view(-1)[position % tensor.numel()] = value
    return changed


@seeded
@given(truths())
def test_rounding_passes_at_any_magnitude(truth):
    assert passes(truth * (1 + 3e-5), truth)


@seeded
@given(truths(), st.sampled_from([0.0, 0.999, -1.0]))
def test_a_wrong_factor_fails_at_any_magnitude(truth, factor):
    assert not passes(truth * factor, truth)


@seeded
@given(truths(), st.integers(0), st.sampled_from([math.nan, math.inf, -math.inf]))
def test_one_non_finite_element_fails(truth, position, value):
    assert not passes(with_element(truth, position, value), truth)


@seeded
@given(truths(), st.integers(0))
def test_one_wrong_element_fails_wherever_it_is(truth, position):
    wrong = truth.view(-1)[position % truth.numel()] + truth.abs().max() * 1e-3
    assert not passes(with_element(truth, position, wrong), truth)


@seeded
@given(truths(), st.integers(1, 40))
def test_chunks_give_the_error_of_the_whole(truth, chunk):
    got = truth * torch.linspace(0.9, 1.1, truth.numel()).view(truth.shape)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compare, "_CHUNK", chunk)
        error = error_of(got, truth, scale_of(truth))
    difference = (got - truth).double()
    assert error.worst == pytest.approx(float(difference.abs().max() / truth.abs().max()), rel=1e-4)
    assert error.l2 == pytest.approx(float(difference.norm() / truth.double().norm()), rel=1e-4)


@seeded
@given(st.floats(1e-4, 4e-3), st.floats(0, 8))
def test_the_allowance_is_four_times_the_references_own_error(own_error, times):
    truth = torch.linspace(1, 2, 50)
    if abs(times - 4) > 0.05:
        got, own = truth * (1 + times * own_error), truth * (1 + own_error)
        assert passes(got, truth, own) == (times < 4)


@pytest.mark.parametrize("fill", [-math.inf, -1e9, -3e38])
def test_a_masks_fill_must_match_and_does_not_set_the_scale(fill):
    truth = with_element(torch.linspace(1, 2, 50), 3, fill)
    assert passes(truth.clone(), truth)
    assert not passes(with_element(truth, 7, 5.0), truth)
    assert not passes(with_element(truth, 3, 0.0), truth)


def test_truncation_gets_a_second_chance():
    truth = torch.linspace(1, 2, 50)
    assert not passes(truth * 0.999, truth)
    assert passes(truth * 0.999, truth, truncated=[truth * 0.9992])
    assert not passes(truth * 0.998, truth, truncated=[truth * 0.9992])


def test_only_a_small_output_gets_the_worst_of_several_roundings():
    for count, expected in ((8, True), (8000, False)):
        truth = torch.linspace(1, 2, count)
        assert passes(truth * 1.001, truth, otherwise=[truth * 1.0003]) == expected


def test_an_element_that_jumps_under_noise_is_left_out_but_no_other():
    truth = torch.arange(40)
    noisy = [with_element(truth, 5, 0)]
    assert passes(with_element(truth, 5, 33), truth, noisy=noisy)
    assert not passes(with_element(truth, 6, 7), truth, noisy=noisy)


def test_an_element_that_is_left_out_may_not_be_nan():
    truth = torch.linspace(1, 2, 50)
    own = with_element(truth, 5, 0.0)
    assert passes(with_element(truth, 5, 9.0), truth, own)
    assert not passes(with_element(truth, 5, math.nan), truth, own)


def test_a_mismatch_is_described_without_the_elements_that_are_left_out():
    truth = torch.linspace(1, 2, 50)
    allowance = Allowance(truth, with_element(truth, 5, 0.0), Reruns())
    got = with_element(with_element(truth, 5, 9.0), 7, 9.0)
    assert torch.equal(allowance.without_jumps(got, truth), with_element(truth, 7, 9.0))


@pytest.mark.parametrize("rerun", ["truncated", "otherwise"])
def test_jumps_in_new_places_count_as_the_references_own_error(rerun):
    truth = torch.ones(5000)
    own, got = with_element(truth, 5, 0.0), with_element(truth, 9, 1.1)
    assert not passes(got, truth, own, **{rerun: [with_element(truth, 7, 1.015)]})
    assert passes(got, truth, own, **{rerun: [with_element(truth, 7, 1.03)]})
    assert not Allowance(truth, own, Reruns(**{rerun: [with_element(truth, 7, 1.2)]})).usable


def test_a_result_lost_in_rounding_is_compared_by_allclose():
    truth, own = torch.full((9,), 1e-17), torch.full((9,), 3e-8)
    assert passes(torch.zeros(9), truth, own)
    assert not passes(torch.full((9,), 1e-3), truth, own)


def test_an_ill_conditioned_result_verifies_nothing():
    truth = torch.linspace(1, 2, 50)
    assert not Allowance(truth, truth.flip(0), Reruns()).usable
