import numpy as np
import pytest

from flightrt.trajectories.curves import STEP_S, named_curve


def peaks(name, seed=0):
    """Of speed and acceleration."""
    positions = named_curve(name, seed)[1]
    return [np.linalg.norm(np.diff(positions, n, axis=0), axis=1).max() / STEP_S**n for n in (1, 2)]


def test_the_fast_eight_has_the_published_peaks():
    assert peaks("eight-fast") == pytest.approx([2.54, 6.85], abs=0.01)


@pytest.mark.parametrize(("name", "speed_m_s"), [("pentagram-slow", 0.5), ("pentagram", 1.0)])
def test_a_pentagram_reaches_its_first_corner_in_a_second_and_keeps_its_speed(name, speed_m_s):
    positions = named_curve(name)[1]
    assert positions[100] == pytest.approx([0.7, 0, 0])
    assert np.median(np.linalg.norm(np.diff(positions[100:], axis=0), axis=1)) == pytest.approx(speed_m_s * STEP_S)


@pytest.mark.parametrize("name", ["polynomial", "zigzag"])
def test_a_random_curve_starts_at_the_origin_and_follows_its_seed(name):
    first, again, other = (named_curve(name, seed)[1] for seed in (0, 0, 1))
    assert not first[0].any() and (first == again).all() and (first != other).any() and abs(first).max() < 1.5
