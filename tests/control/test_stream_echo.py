"""Set-points whose velocity is the vehicle's own, and true ones that look like them."""

import math

import numpy as np
import pytest

from flightrt import Setpoint
from flightrt.control.stream_request import StreamFault
from flightrt.sim_bridge.mismatch import REAL_VEHICLES
from flightrt.sim_bridge.scenario import Scenario, Wind
from tests.streams import HOME_W, Flown, Ideal, circle, lengths, sent_at

TIMINGS = pytest.mark.parametrize(("rate_hz", "late_s"), [(250, 0), (50, 0.02), (10, 0.1), (5, 0.25)])


def echoed(ideal, place_from, rate_hz=50, late_s=0.0, noise_m_s=0.0, acceleration_w=None, misread=lambda own_w: own_w):
    """Sends the vehicle's velocity as it was `late_s` ago, with a place that is made from where it was then."""
    seen, start_s, random = [], ideal.ticks * ideal.dt_s, np.random.default_rng(0)

    def setpoint_at(_):
        place_w, velocity_w = seen[max(len(seen) - 1 - round(late_s / ideal.dt_s), 0)]
        return Setpoint(place_from(place_w), misread(velocity_w) + random.normal(0, noise_m_s, 3), acceleration_w)

    send = sent_at(rate_hz, setpoint_at)

    def source(time_s):
        reference = ideal.law.reference
        seen.append([np.frombuffer(part, np.float32).copy() for part in (reference.position_w, reference.velocity_w)])
        return send(time_s - start_s)

    return source


def speeding_up(m_s2, top_m_s):
    """Position, velocity and acceleration along x, from rest at the origin."""

    def motion(time_s):
        rising_s = min(time_s, top_m_s / m_s2)
        along = m_s2 * rising_s**2 / 2 + top_m_s * (time_s - rising_s), m_s2 * rising_s, m_s2 * (rising_s == time_s)
        return [np.array([part, 0, 0]) for part in along]

    return motion


@TIMINGS
@pytest.mark.parametrize(
    ("options", "most_m_s"), [({}, 2.3), ({"noise_m_s": 0.1}, 3), ({"acceleration_w": [0, 0, 0]}, 2.3)]
)
@pytest.mark.parametrize("ahead_w", [(2, 0, 0), (-1, 1, 1)])
def test_a_place_ahead_is_gone_to_at_the_pace_of_a_go_to_and_it_says_why(ahead_w, options, most_m_s, rate_hz, late_s):
    ideal = Ideal()
    rows = ideal.run(12, echoed(ideal, lambda own_w: own_w + ahead_w, rate_hz, late_s, **options))
    speeds = lengths(rows.velocity_w)
    assert speeds.max() < most_m_s and lengths(rows.velocity_w[-1000:].mean(axis=0)) == pytest.approx(0.8, abs=0.03)
    assert StreamFault.ECHOED in rows.fault[-1000:]


@TIMINGS
@pytest.mark.parametrize("ahead_m", [0.02, 0.1, 0.5])
def test_a_place_just_ahead_cannot_gather_speed_slowly(ahead_m, rate_hz, late_s):
    ideal = Ideal()
    rows = ideal.run(30, echoed(ideal, lambda own_w: np.add(own_w, [ahead_m, 0, 0]), rate_hz, late_s))
    assert lengths(rows.velocity_w).max() < 2.3


@TIMINGS
@pytest.mark.parametrize(("goal_m", "noise_m", "most_m_s"), [(0.3, 0, 0.85), (5, 0, 0.85), (5, 0.01, 2.5)])
def test_a_fixed_goal_is_not_overshot(goal_m, noise_m, most_m_s, rate_hz, late_s):
    ideal, random = Ideal(), np.random.default_rng(1)
    rows = ideal.run(12, echoed(ideal, lambda _: random.normal([goal_m, 0, 0], noise_m), rate_hz, late_s))
    assert lengths(rows.velocity_w).max() < most_m_s and rows.position_w[:, 0].max() < goal_m + 0.15
    np.testing.assert_allclose(rows.position_w[-500:, 0], goal_m, atol=0.03)


def two_ahead(own_w):
    return np.add(own_w, [2, 0, 0])


def assert_it_is_caught(rows):
    assert lengths(rows.velocity_w).max() < 2.5 and lengths(rows.velocity_w[-500:]).max() < 1
    assert StreamFault.ECHOED in rows.fault[-500:]


@pytest.mark.parametrize(("scale", "bias_m_s"), [(1.1, 0), (1, 0.2)])
def test_an_echo_that_reads_high_is_caught(scale, bias_m_s):
    ideal = Ideal()
    assert_it_is_caught(ideal.run(12, echoed(ideal, two_ahead, misread=lambda own_w: own_w * scale + [bias_m_s, 0, 0])))


def test_an_echo_through_a_slow_filter_is_caught():
    ideal, filtered_w = Ideal(), np.zeros(3)

    def misread(own_w):
        filtered_w[:] += (own_w - filtered_w) / 50
        return filtered_w

    assert_it_is_caught(ideal.run(12, echoed(ideal, two_ahead, misread=misread)))


def test_an_axis_that_is_no_echo_hides_no_other():
    ideal = Ideal()
    source = echoed(ideal, lambda own_w: np.add(own_w, [2, 0, 1]), misread=lambda own_w: own_w * [1, 1, 0])
    assert_it_is_caught(ideal.run(12, source))


@pytest.mark.parametrize("pause_s", [0.15, 0.3])
def test_pauses_hide_no_echo(pause_s):
    ideal = Ideal()
    source = echoed(ideal, two_ahead)

    def pausing(time_s):
        setpoint = source(time_s)
        return setpoint if time_s % 1 < 1 - pause_s else None

    assert_it_is_caught(ideal.run(12, pausing))


def test_a_stream_that_has_come_to_rest_starts_with_a_clean_record():
    ideal = Ideal()
    assert ideal.run(8, echoed(ideal, two_ahead)).fault[-1] == StreamFault.ECHOED
    start_m = ideal.run(2).position_w[-1, 0] - 0.1 * 10
    rows = ideal.run(4, sent_at(50, lambda time_s: Setpoint([start_m + 0.1 * time_s, 0, 0], [0.1, 0, 0])))
    assert abs(rows.position_w - rows.goal_w)[-250:].max() < 0.005 and not rows.fault[-250:].any()


@pytest.mark.parametrize("most_m_s2", [0.5, 2])
def test_a_planner_that_starts_from_the_vehicle_s_own_motion_keeps_going(most_m_s2):
    ideal = Ideal()
    own = ideal.law.reference

    def first_step(_):
        speed_m_s = own.velocity_w.x
        m_s2 = np.clip(3 * (4 - speed_m_s), -most_m_s2, most_m_s2)
        return Setpoint([own.position_w.x + speed_m_s / 50, 0, 0], [speed_m_s + m_s2 / 50, 0, 0], [m_s2, 0, 0])

    rows = ideal.run(20, sent_at(50, first_step))
    assert 3.9 < rows.velocity_w[-1000:, 0].min() < rows.velocity_w[:, 0].max() < 4.6 and not rows.fault.any()


@pytest.mark.parametrize("noise_m", [0, 0.01])
@pytest.mark.parametrize("falls_m_s2", [0, 0.2])
def test_a_velocity_does_not_lead_far_from_a_place_that_stands_still(falls_m_s2, noise_m):
    random = np.random.default_rng(0)
    source = sent_at(50, lambda time_s: Setpoint(random.normal(0, noise_m, 3), [2 - falls_m_s2 * time_s, 0, 0]))
    assert lengths(Ideal().run(10, source).position_w).max() < 2.5


def test_a_true_stream_may_turn_into_an_echo_and_back():
    ideal = Ideal()
    ideal.run(4, sent_at(50, lambda time_s: Setpoint([2 * time_s, 0, 0], [2, 0, 0])))
    rows = ideal.run(12, echoed(ideal, lambda own_w: np.add(own_w, [0.2, 0, 0])))
    assert lengths(rows.velocity_w).max() < 2 + 2.3 and rows.fault[-1] == StreamFault.ECHOED
    start_m = rows.goal_w[-1, 0] - 1.5 * 16
    rows = ideal.run(5, sent_at(50, lambda time_s: Setpoint([start_m + 1.5 * time_s, 0, 0], [1.5, 0, 0])))
    assert rows.position_w[-1, 0] == pytest.approx(start_m + 1.5 * 21, abs=0.02) and not rows.fault[-500:].any()


@pytest.mark.parametrize("top_m_s", [1.9, 2.0, 2.2, 5])
@pytest.mark.parametrize(
    ("m_s2", "parts", "most_m"), [(0.3, 2, 0.35), (1, 2, 0.35), (2.5, 2, 0.7), (0.3, 3, 0.02), (2.5, 3, 0.1)]
)
def test_a_target_that_really_speeds_up_is_caught_and_is_no_fault(m_s2, parts, most_m, top_m_s):
    motion = speeding_up(m_s2, top_m_s)
    rows = Ideal().run(top_m_s / m_s2 + 5, sent_at(50, lambda time_s: Setpoint(*motion(time_s)[:parts])))
    errors_m = lengths(rows.position_w - [motion(time_s)[0] for time_s in rows.time_s])
    assert errors_m.max() < most_m and errors_m[-1] < 0.005 and not rows.fault.any()


@pytest.mark.parametrize("way_w", [(0.97, 0.24, 0), (0.71, 0.71, 0), (0.8, -0.5, 0.33)])
@pytest.mark.parametrize("m_s2", [1, 2])
def test_a_target_that_speeds_up_across_the_axes_is_caught(m_s2, way_w):
    def motion(time_s):
        return [part[0] * np.array(way_w) for part in speeding_up(m_s2, 6)(time_s)[:2]]

    rows = Ideal().run(6 / m_s2 + 6, sent_at(50, lambda time_s: Setpoint(*motion(time_s))))
    errors_m = lengths(rows.position_w - [motion(time_s)[0] for time_s in rows.time_s])
    assert errors_m.max() < 1.5 and errors_m[-1] < 0.005 and StreamFault.ECHOED not in rows.fault


def test_a_level_target_that_comes_from_behind_and_below_is_not_dived_under():
    rows = Ideal().run(10, sent_at(50, lambda time_s: Setpoint([4 * time_s - 4, 0, -1], [4, 0, 0])))
    assert rows.position_w[:, 2].min() > -1.02 and lengths(rows.position_w - rows.goal_w)[-1] < 0.1


def test_a_fast_circle_is_joined_from_rest():
    def setpoint_at(time_s):
        place_w, velocity_w, _ = circle(time_s, 0.6)
        return Setpoint(10 * place_w, 10 * velocity_w)

    rows = Ideal().run(30, sent_at(50, setpoint_at))
    assert lengths(rows.position_w - rows.goal_w)[-1000:].max() < 0.1


@pytest.mark.parametrize("seed", range(8))
def test_a_random_curve_is_not_taken_for_an_echo(seed):
    random = np.random.default_rng(seed)
    rad_s, sizes_m = random.uniform(0.1, 0.9, (3, 3)), random.uniform(-1.5, 1.5, (3, 3)) * [1, 1, 0.3]

    def setpoint_at(time_s):
        return Setpoint(
            (sizes_m * (1 - np.cos(rad_s * time_s))).sum(0), (sizes_m * rad_s * np.sin(rad_s * time_s)).sum(0)
        )

    rows = Ideal(dt_s=0.01).run(60, sent_at(20, setpoint_at, 0.005))
    assert not rows.fault.any() and lengths(rows.position_w - rows.goal_w).max() < 0.5


@pytest.mark.heavy
@pytest.mark.parametrize("policy", ["sac.onnx", "pid"])
@pytest.mark.parametrize("airframe", REAL_VEHICLES)
class TestFlawedVehiclesInWind:
    @pytest.fixture
    def flown(self, airframe, policy):
        flown = Flown(policy, airframe, Scenario(Wind.COMPOSITE, 0, 0.0, realistic=True))
        flown.run(1)
        return flown

    def test_an_echo_does_not_run_away(self, flown):
        def setpoint_at(_):
            state = flown.link.read()
            return Setpoint([state.position_w[0] + 2, 0, 1.5], state.velocity_w)

        _, places, commands = flown.run(10, sent_at(50, setpoint_at))
        speeds = lengths(np.diff(places[::100], axis=0)) * 5
        assert speeds.max() < 2.5 and speeds[-15:].mean() < 1 and abs(places[:, 1:]).max() < 0.4
        assert "vehicle's own" in commands[-1].setpoint_fault

    def test_a_fixed_goal_with_an_echo_is_held(self, flown):
        places = flown.run(8, sent_at(50, lambda _: Setpoint([2, 0, 1.5], flown.link.read().velocity_w)))[1]
        assert places[:, 0].max() < 2.3 and lengths(places[-1500:] - [2, 0, 0]).max() < 0.3

    def test_a_place_ahead_with_no_velocity_does_not_run_away(self, flown):
        places = flown.run(8, sent_at(50, lambda _: Setpoint([flown.link.read().position_w[0] + 0.5, 0, 1.5])))[1]
        assert lengths(np.diff(places[::100], axis=0)).max() * 5 < 1.5 and places[-1, 0] > 2

    def test_a_true_velocity_is_kept_up_with(self, flown):
        motion = speeding_up(0.5, 2.5)
        source = sent_at(50, lambda time_s: Setpoint(HOME_W + motion(time_s)[0], motion(time_s)[1]))
        times_s, places, commands = flown.run(11, lambda time_s: source(time_s - 1))
        errors_m = lengths(places - [motion(time_s - 1)[0] for time_s in times_s])
        assert errors_m.max() < 0.8 and math.sqrt(np.mean(errors_m[-1000:] ** 2)) < 0.15
        assert not any("vehicle's own" in (command.setpoint_fault or "") for command in commands)
