import re

import numpy as np
import pytest

from flightrt import InputError, Trajectory
from flightrt.control.follower import KNOT_S
from flightrt.control.path_limits import LinkLimits
from flightrt.control.path_plan import plan_path
from flightrt.trajectories.curves import CURVES, named_curve
from flightrt.vehicle.airframe import find_airframe

X500 = find_airframe("x500")
TIMES_S = np.arange(601) * 0.01
ANY_LINK = LinkLimits()


def plan(trajectory, speed=1.0, link=ANY_LINK, waits=True, airframe=X500):
    return plan_path(trajectory, airframe, link, speed, waits=waits)


def distances(points, corners):
    """From each point to the broken line."""
    starts, legs = corners[:-1], np.diff(corners, axis=0)
    along = np.einsum("pij,ij->pi", points[:, None] - starts, legs) / ((legs * legs).sum(axis=1) + 1e-12)
    return np.linalg.norm(points[:, None] - starts - along.clip(0, 1)[..., None] * legs, axis=2).min(axis=1)


def test_a_smooth_path_that_starts_in_motion_is_caught_up_with_and_never_left():
    times_s, positions = named_curve("eight-fast")
    table = plan(Trajectory(times_s, positions), waits=False).table
    np.testing.assert_allclose(table[250:800, :3], positions[500:1600:2], atol=2e-4)
    assert distances(table[:300, :3], positions[:360]).max() < 0.01 and abs(table[0, 3:6]).max() < 0.1


def test_a_path_at_the_vehicle_s_limit_is_caught_up_with_too():
    table = plan(Trajectory(*named_curve("eight-fast")), airframe=find_airframe("crazyflie"), waits=False).table
    assert np.linalg.norm(table[600:800, 12:15], axis=1).max() < 0.001


def test_a_corner_is_rounded_but_error_is_still_measured_from_it():
    times_s, positions = named_curve("pentagram")
    table = plan(Trajectory(times_s, positions), waits=False).table[150:800]
    np.testing.assert_allclose(table[:, :3] + table[:, 12:15], positions[300:1600:2], atol=1e-5)
    assert 0.02 < np.linalg.norm(table[:, 12:15], axis=1).max() < 0.1


def test_a_path_that_ends_in_a_descent_does_not_go_on_past_its_end():
    path = plan(Trajectory([0, 2], [[0, 0, 3], [0, 0, 0.5]]))
    assert path.positions_w[:, 2].min() > 0.495 and path.positions_w[-1].tolist() == [0, 0, 0.5]


def test_a_pause_between_sparse_points_stays_still():
    path = plan(Trajectory([0, 1, 2, 12, 13, 14], [[0, 0, z] for z in (4, 3, 2, 2, 3, 4)]))
    assert abs(path.positions_w[round(3 / KNOT_S) : round(11 / KNOT_S)] - [0, 0, 2]).max() < 0.005
    assert path.positions_w[:, 2].min() > 1.99


@pytest.mark.parametrize("seed", range(8))
def test_waypoints_are_passed_through_and_their_legs_kept_to(seed):
    random = np.random.default_rng(seed)
    waypoints = np.cumsum(random.normal(size=(8, 3)) * 10 ** random.uniform(-2, 1, (8, 1)), axis=0)
    waypoints = waypoints.repeat([1, 2, 1, 1, 1, 1, 1, 1], axis=0)
    path = plan(Trajectory(None, waypoints), link=LinkLimits(speed_m_s=3))
    assert distances(waypoints, path.positions_w).max() < 0.01 and path.top_speed_m_s <= 3
    assert distances(path.positions_w, waypoints).max() < 0.2


@pytest.mark.parametrize("airframe", ["crazyflie", "heavy"])
@pytest.mark.parametrize("name", CURVES)
def test_the_speed_that_a_refusal_advises_is_accepted(airframe, name):
    curve, airframe = Trajectory(*named_curve(name)), find_airframe(airframe)
    with pytest.raises(InputError, match=r"near point \d+, at \(.*the limit") as refusal:
        plan(curve, 10, airframe=airframe)
    speed = float(re.search(r"--speed ([\d.]+)", refusal.value.remedy)[1])
    assert plan(curve, speed, airframe=airframe).duration_s > 18 / speed


@pytest.mark.parametrize(
    ("x", "z", "heading", "link", "words"),
    [
        (0, np.sin(2.5 * TIMES_S), 0, ANY_LINK, "downward acceleration"),
        (0, 0, 7 * TIMES_S, ANY_LINK, "rate of heading"),
        (4 * TIMES_S, 0, 0, LinkLimits(speed_m_s=3), "speed reaches 4.* and the limit through an autopilot"),
        (3 * np.sin(2.2 * TIMES_S), 0, 0, ANY_LINK, "drag included"),
        (TIMES_S > 3, 0, 0, ANY_LINK, r"near point 30[0-2], .* corner's cut"),
    ],
)
def test_a_refusal_names_the_limit(x, z, heading, link, words):
    zeros = 0 * TIMES_S
    with pytest.raises(InputError, match=words):
        plan(Trajectory(TIMES_S, np.column_stack([zeros + x, zeros, zeros + z]), zeros + heading), link=link)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([0, 1], [[0, 0], [1, 1]]), "shape"),
        (([0, 1, 2], [[0, 0, 0], [1, 1, 1]]), "one number for each position"),
        (([0, 0.01], [[0, 0, 0], [1, 0, 0]]), "time to start and to stop"),
        (([0], [[0, 0, 0]]), "from 2 to"),
        (("soon", [[0, 0, 0], [1, 1, 1]]), "not an array of numbers"),
        ((None, [[1, 1, 1], [1, 1, 1]]), "all one"),
        ((None, np.zeros((100_001, 3))), "from 2 to 100,000"),
    ],
)
def test_what_is_no_path_is_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        plan(Trajectory(*arguments))
