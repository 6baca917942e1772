import numpy as np
import pytest

from flightrt.evaluation.statistics import Moments, could_show, holm, share_interval, signed_ranks


def test_ten_pairs_all_one_way_give_the_least_p_there_is():
    test = signed_ranks(-np.arange(1, 11))
    assert (test.p, test.least_p, test.effect) == (pytest.approx(0.00195, abs=5e-6), 2 / 1024, -1)


def test_darwin_s_plants_give_the_textbook_result():
    test = signed_ranks([6, 8, 14, 16, 23, 24, 28, 29, 41, -48, 49, 56, 60, -67, 75])
    assert (test.p, test.effect) == pytest.approx((0.04126, (96 - 24) / 120), abs=1e-5)


def test_tied_pairs_are_not_evidence():
    assert signed_ranks([0, 1e-9, 1, 2, 3], tie=1e-6) == signed_ranks([1, 2, 3])
    assert (signed_ranks([0, 0]).p, signed_ranks([]).p) == (1, 1)


def test_chance_alone_passes_one_test_in_twenty():
    random = np.random.default_rng(0)
    assert 0.02 < np.mean([signed_ranks(random.normal(size=60)).p <= 0.05 for _ in range(300)]) < 0.08


def test_holm_s_correction_steps_down_and_never_falls():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert (holm([0.6, 0.7]), holm([])) == ([1, 1], [])


@pytest.mark.parametrize(("pairs", "tests", "could"), [(5, 1, False), (6, 1, True), (6, 2, False), (10, 12, True)])
def test_a_test_knows_when_its_pairs_are_too_few(pairs, tests, could):
    assert could_show([signed_ranks(np.arange(1, pairs + 1) * (-1) ** np.arange(pairs))] * tests, 0) == could


def test_moments_are_exact_in_any_order():
    values = [1e9 + 0.1, 1e9 + 0.2, None, 1e9 + 0.3]
    moments = Moments.of(values)
    assert moments == Moments.of(values[::-1])
    assert (moments.count, moments.standard_error) == (3, pytest.approx(0.1 / 3**0.5, rel=1e-5))
    assert (Moments().mean, Moments.of([2]).standard_error) == (None, None)


def test_a_share_s_interval_is_clopper_and_pearson_s():
    assert share_interval(100, 100) == pytest.approx((0.025**0.01, 1))
    assert share_interval(0, 100) == pytest.approx((0, 1 - 0.025**0.01))
    assert share_interval(5, 10) == pytest.approx((0.1871, 0.8129), abs=1e-4)
