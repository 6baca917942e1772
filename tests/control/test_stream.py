"""The reference that a stream of set-points makes."""

import math

import numpy as np
import pytest

from flightrt import Setpoint
from flightrt.control.path_limits import LinkLimits, tightest
from flightrt.control.stream_request import StreamFault, pack_request
from flightrt.control.stream_shaping import Fence
from flightrt.control.stream_target import TIMEOUT_S
from flightrt.vehicle.airframe import find_airframe
from tests.streams import Ideal, circle, lengths, sent_at

AUTOPILOT = LinkLimits(3.0, 1.5, 0.3)


def round_the_circle(time_s):
    return Setpoint(circle(time_s)[0])


@pytest.mark.parametrize(
    ("parts", "rate_hz", "jitter_s", "most_m"),
    [(2, 50, 0.005, 0.015), (2, 500, 0.002, 0.01), (2, 10, 0.01, 0.015), (3, 10, 0, 0.003)],
)
def test_a_circle_at_two_metres_a_second_is_followed(parts, rate_hz, jitter_s, most_m):
    source = sent_at(rate_hz, lambda time_s: Setpoint(*circle(time_s)[:parts]), jitter_s)
    rows = Ideal(dt_s=0.002).run(7, source)[2500:]
    truth_w = circle(rows.time_s)[0]
    assert np.sqrt(np.mean(lengths(rows.position_w - truth_w) ** 2)) < most_m and not rows.fault.any()
    assert lengths(rows.goal_w - truth_w).max() < 0.06


@pytest.mark.parametrize(("rate_hz", "jitter_s"), [(10, 0.01), (50, 0.005), (500, 0.002)])
def test_positions_alone_are_trailed_smoothly_along_their_own_path(rate_hz, jitter_s):
    ideal = Ideal(dt_s=0.002)
    rows = ideal.run(7, sent_at(rate_hz, lambda time_s: Setpoint(circle(time_s, 1)[0]), jitter_s))[2500:]
    behind_w = circle(rows.time_s - 4 / ideal.limits.pace_per_s, 1)[0]
    assert lengths(rows.position_w - behind_w).max() < 0.05 and lengths(rows.jerk_w).max() < 2
    assert lengths(rows.goal_w - circle(rows.time_s, 1)[0]).max() < 0.03 and not rows.fault.any()


def from_the_vehicle(ideal, offset_at, rate_hz, late_s):
    """Sends the vehicle's own x and heading, as they were `late_s` ago, each with an offset."""
    seen, start_s = [], ideal.ticks * ideal.dt_s

    def setpoint_at(time_s):
        x_m, heading_rad = seen[max(len(seen) - 1 - round(late_s / ideal.dt_s), 0)]
        return Setpoint([x_m + offset_at(time_s), 0, 0], heading_rad=heading_rad + offset_at(time_s) / 10)

    send = sent_at(rate_hz, setpoint_at)

    def source(time_s):
        reference = ideal.law.reference
        seen.append((reference.position_w.x, 2 * math.atan2(reference.heading.z, reference.heading.w)))
        return send(time_s - start_s)

    return source


TIMINGS = pytest.mark.parametrize(("rate_hz", "late_s"), [(250, 0), (50, 0), (10, 0.1), (5, 0.25)])


@TIMINGS
@pytest.mark.parametrize(
    "offset_at",
    [lambda _: 0.02, lambda _: 0.5, lambda _: 2.0, lambda t: max(0.5 - abs(t - 3) / 4, 0), lambda t: math.sin(t) ** 2],
)
def test_an_offset_from_the_vehicle_s_own_pose_bounds_its_speed(offset_at, rate_hz, late_s):
    ideal = Ideal()
    rows = ideal.run(8, from_the_vehicle(ideal, offset_at, rate_hz, late_s))
    most_m = max(map(offset_at, rows.time_s))
    assert 0.5 * most_m < lengths(rows.velocity_w).max() < 2.1 * most_m
    assert abs(np.gradient(np.unwrap(rows.heading_rad), ideal.dt_s)).max() < 3.3 * most_m / 10


@TIMINGS
def test_asking_for_where_it_is_brings_it_to_rest(rate_hz, late_s):
    ideal = Ideal()
    ideal.run(2, lambda _: Setpoint(velocity_w=[2, 0, 0], heading_rate_rad_s=0.5))
    rows = ideal.run(4, from_the_vehicle(ideal, lambda _: 0, rate_hz, late_s))
    assert lengths(rows.velocity_w[-250:]).max() < 0.02 and np.ptp(rows.position_w[:, 0]) < 1
    assert np.ptp(rows.heading_rad[-250:]) < 0.01


@pytest.mark.parametrize("rate_hz", [10, 50, 250])
@pytest.mark.parametrize(
    "velocity_from", [lambda own: own + 0.2 * (1.5 - own), lambda own: own + np.clip(1.5 - own, -0.3, 0.3)]
)
def test_a_plan_from_the_vehicle_s_own_motion_gains_no_speed_from_an_inferred_acceleration(velocity_from, rate_hz):
    def speeds(acceleration_w):
        ideal = Ideal()
        own = ideal.law.reference

        def setpoint_at(_):
            return Setpoint([own.position_w.x, 0, 0], [velocity_from(own.velocity_w.x), 0, 0], acceleration_w)

        return lengths(ideal.run(8, sent_at(rate_hz, setpoint_at)).velocity_w)

    inferred = speeds(None)
    assert inferred.max() < speeds([0, 0, 0]).max() + 0.05 < 1.75 and inferred[-500:].min() > 1.3


@pytest.mark.parametrize(("parts", "most_m"), [(2, 0.1), (3, 0.01)])
def test_a_place_that_goes_to_and_fro_is_kept_up_with_best_if_its_acceleration_is_given(parts, most_m):
    source = sent_at(50, lambda time_s: Setpoint(*(part * [1, 0, 0] for part in circle(time_s, 1.5)[:parts])))
    rows = Ideal().run(12, source)[1250:]
    assert np.sqrt(np.mean((rows.position_w[:, 0] - np.sin(1.5 * rows.time_s)) ** 2)) < most_m


@pytest.mark.parametrize("rate_hz", [10, 50])
@pytest.mark.parametrize("wobble", ["noise", "sideways"])
def test_a_far_place_that_wobbles_is_gone_to_at_the_pace_of_a_still_one(wobble, rate_hz):
    random = np.random.default_rng(0)

    def setpoint_at(time_s):
        off_w = random.normal(0, 0.05, 3) if wobble == "noise" else [0, 0.3 * math.sin(2 * time_s), 0]
        return Setpoint(np.add([10, 0, 0], off_w))

    rows = Ideal().run(8, sent_at(rate_hz, setpoint_at))
    assert lengths(rows.velocity_w).max() < 0.95 and not rows.fault.any()


def test_positions_alone_are_followed_at_five_metres_a_second_at_most():
    ideal = Ideal()
    own = ideal.law.reference
    rows = ideal.run(8, sent_at(50, lambda _: Setpoint([own.position_w.x + 10, own.position_w.y + 10, 0])))
    assert 4.9 < lengths(rows.velocity_w).max() < 5.1 and rows.fault[-1] == StreamFault.LAGGING


def test_a_slow_vehicle_that_keeps_pace_is_not_said_to_lag():
    ideal = Ideal("heavy")
    assert not ideal.run(8, from_the_vehicle(ideal, lambda _: 2.0, 10, 0.1)).fault.any()
    assert (
        not Ideal("heavy").run(12, sent_at(20, lambda t: Setpoint([0, 0, 0], heading_rad=0.4 * t))).fault[-500:].any()
    )


def test_a_slow_vehicle_that_cannot_keep_pace_is_said_to_lag():
    rows = Ideal("heavy").run(14, sent_at(10, lambda time_s: Setpoint([3 * math.sin(time_s), 0, 0])))
    assert StreamFault.LAGGING in rows.fault


def test_a_level_velocity_with_a_far_height_is_no_fault():
    rows = Ideal().run(7, sent_at(20, lambda _: pack_request((None, None, 4, None), (1, 0, None, None))))
    assert not rows.fault.any() and rows.position_w[-1, 2] == pytest.approx(4, abs=0.02)


def test_a_forward_velocity_with_no_sideways_one_goes_the_way_that_the_vehicle_faces():
    ideal, forward = Ideal(), pack_request(velocity=(1, None, None, None), is_offset=True, is_turned=True)
    attitude = ideal.state.rotation.attitude
    attitude.w, attitude.z = math.cos(0.5), math.sin(0.5)
    rows = ideal.run(3, sent_at(20, lambda _: forward))
    np.testing.assert_allclose(rows.velocity_w[-1], [math.cos(1), math.sin(1), 0], atol=0.01)


@pytest.mark.parametrize("rate_hz", [5, 10, 50, 250])
def test_positions_alone_that_turn_back_at_speed_have_not_jumped(rate_hz):
    rows = Ideal().run(6, sent_at(rate_hz, lambda time_s: Setpoint([4 * min(time_s, 8 - time_s), 0, 0])))
    assert StreamFault.JUMPED not in rows.fault


def test_positions_alone_that_stop_dead_are_overshot_little():
    rows = Ideal().run(9, sent_at(20, lambda time_s: Setpoint([2 * min(time_s, 4), 0, 0])))
    assert rows.position_w[:, 0].max() < 8.15 and rows.position_w[-1, 0] == pytest.approx(8, abs=0.001)


def test_a_slow_source_that_is_repeated_on_every_step_is_followed_as_it_would_be_alone():
    repeated = Ideal().run(3, lambda time_s: round_the_circle(math.floor(time_s * 10 + 1e-6) / 10))
    np.testing.assert_allclose(repeated.position_w, Ideal().run(3, sent_at(10, round_the_circle)).position_w, atol=1e-3)


def test_the_reference_agrees_with_its_own_derivatives_and_points_ahead():
    ideal = Ideal()
    rows = ideal.run(6, sent_at(50, lambda time_s: Setpoint(*circle(time_s)[:2])))
    names = "position_w", "velocity_w", "acceleration_w", "jerk_w"
    for lower, higher, slack in zip(names, names[1:], (0.001, 0.002, 0.002), strict=False):
        np.testing.assert_allclose(
            np.diff(rows[lower], axis=0) / 0.004, (rows[higher][1:] + rows[higher][:-1]) / 2, atol=slack
        )
    ahead_w = np.frombuffer(ideal.law.reference.ahead_w, np.float32).reshape(4, 3)
    assert lengths(ahead_w - circle(rows.time_s[-1] + np.array([0.1, 0.2, 0.3, 0.4]))[0]).max() < 0.04


def test_a_far_place_is_eased_to_and_held_and_error_is_measured_from_it():
    rows = Ideal().run(8, lambda time_s: Setpoint([3, 0, 2]) if time_s == 0 else None)
    assert lengths(rows.velocity_w).max() < 0.85 and lengths(rows.acceleration_w).max() < 1.6
    assert (rows.goal_w == (3, 0, 2)).all() and not rows.fault.any() and rows.position_w[:, 0].max() < 3.005
    np.testing.assert_allclose(rows.position_w[-1], (3, 0, 2), atol=0.001)


@pytest.mark.parametrize(
    "setpoint_at", [lambda time_s: Setpoint(*circle(time_s)[:2]), lambda _: Setpoint(velocity_w=[2, 0, 0])]
)
def test_a_stream_that_stops_comes_to_rest_says_so_and_may_go_on(setpoint_at):
    ideal = Ideal()
    last_w = ideal.run(4, sent_at(20, setpoint_at)).position_w[-1]
    rows = ideal.run(2)
    assert rows.fault[130:].tolist() == [StreamFault.SILENT] * 370
    assert lengths(rows.velocity_w[-100:]).max() < 0.01
    assert lengths(rows.position_w - last_w).max() < 2 * TIMEOUT_S + 0.8  # at 2 m/s, and then its braking distance
    rows = ideal.run(1, sent_at(20, lambda _: Setpoint(velocity_w=[0, 1, 0])))
    assert rows.fault[-1] == 0 and rows.velocity_w[-1, 1] == pytest.approx(1, abs=0.02)


def test_positions_alone_that_stop_coming_end_at_the_last_one_and_say_so():
    ideal = Ideal()
    ideal.run(4, sent_at(20, round_the_circle))
    rows, last_w = ideal.run(3), circle(3.95)[0]
    assert (rows.fault[130:] == StreamFault.SILENT).all() and lengths(rows.position_w - last_w)[130:].max() < 0.25
    np.testing.assert_allclose(rows.position_w[-1], last_w, atol=0.002)


def test_a_slow_stream_that_stops_is_held_at_its_last_place():
    ideal = Ideal()
    ideal.run(3, sent_at(20, lambda time_s: Setpoint([0.2 * time_s, 0, 0])))
    np.testing.assert_allclose(ideal.run(3).position_w[-1], [0.59, 0, 0], atol=0.002)


@pytest.mark.parametrize(
    "bad",
    [
        Setpoint([math.nan, 0, 0]),
        Setpoint([0, 0, 1e300]),
        Setpoint([0, 0, 0], [math.inf, 0, 0]),
        Setpoint(velocity_w=[1e4, 0, 0]),
        Setpoint([0, 0, 0], None, [0, 1e5, 0]),
        Setpoint([0, 0, 0], heading_rad=math.nan),
    ],
)
def test_one_bad_set_point_brings_it_to_rest_before_it_goes_on(bad):
    ideal, onward = Ideal(), Setpoint(velocity_w=[2, 0, 0])
    ideal.run(1, lambda _: onward)
    assert ideal.run(0.004, lambda _: bad).fault == StreamFault.INVALID
    rows = ideal.run(3, lambda _: onward)
    assert lengths(rows.velocity_w).min() < 0.05 and rows.fault[100] == StreamFault.INVALID
    assert rows.velocity_w[-1, 0] == pytest.approx(2, abs=0.02) and rows.fault[-1] == 0


def test_a_jump_is_not_taken_for_speed():
    ideal = Ideal()
    ideal.run(4, sent_at(50, round_the_circle))
    rows = ideal.run(3, lambda _: Setpoint([30, 0, 0]))
    resting = np.argmax(lengths(rows.velocity_w) < 0.05)
    assert rows.fault[0] == StreamFault.JUMPED and 0 < resting < 300 and lengths(rows.velocity_w[resting:]).max() < 0.85


@pytest.mark.parametrize("far_m", [0, 30])
@pytest.mark.parametrize(("rate_hz", "apart_m"), [(4, 1.2), (5, 0.9), (5, 0.4), (10, 0.45)])
def test_two_sources_that_take_turns_keep_it_at_rest_and_it_says_so(rate_hz, apart_m, far_m):
    rows = Ideal().run(
        5, sent_at(rate_hz, lambda time_s: Setpoint([far_m + apart_m * (round(time_s * rate_hz) % 2), 0, 0]))
    )
    late = len(rows.fault) // 2
    assert lengths(rows.velocity_w[late:]).max() < 0.05 and (rows.fault[late:] == StreamFault.JUMPED).all()


def test_places_at_random_move_it_nowhere():
    random = np.random.default_rng(0)
    rows = Ideal().run(5, sent_at(20, lambda _: Setpoint(random.uniform(-20, 20, 3))))
    assert lengths(rows.position_w).max() < 0.15 and (rows.fault[15:] == StreamFault.JUMPED).all()


@pytest.mark.parametrize(
    ("name", "link", "radius_m"), [("x500", AUTOPILOT, 5), ("heavy", LinkLimits(), 10), ("crazyflie", LinkLimits(), 1)]
)
def test_whatever_is_asked_it_keeps_to_the_fence_and_to_the_limits_of_a_path(name, link, radius_m):
    ideal, random, parts = Ideal(name, link, Fence(radius_m, -1.0), dt_s=0.01), np.random.default_rng(1), []
    for _ in range(40):
        place_w, velocity_w, push_w = random.normal(size=(3, 3)) * random.choice([1, 4, 20], (3, 1))
        forms = (
            lambda time_s, p=place_w, v=velocity_w, t=ideal.ticks / 100: Setpoint(p + v * (time_s - t)),
            lambda _, v=velocity_w: Setpoint(None, v, heading_rate_rad_s=v[0]),
            lambda _, v=velocity_w, a=push_w: Setpoint(None, v, a, heading_rad=v[1]),
        )
        parts.append(ideal.run(random.uniform(0.1, 3), random.choice(forms)))
    rows = np.concatenate(parts).view(np.recarray)
    assert radius_m - 0.1 < lengths(rows.position_w[:, :2]).max() < radius_m + 0.03
    assert rows.position_w[:, 2].min() > -1.03 and rows.position_w[:, 2].max() < radius_m + 0.03
    turning = [np.gradient(np.unwrap(rows.heading_rad), 0.01) * 0.999]
    turning += [np.gradient(turning[0], 0.01) * 0.99, 0 * turning[0], 0 * turning[0]]
    names = "velocity_w", "acceleration_w", "jerk_w", "snap_w"
    derivatives = [np.vstack([rows[part].T, turn]) for part, turn in zip(names, turning, strict=True)]
    peak = tightest(derivatives, find_airframe(name), link)
    assert peak.headroom >= 1, str(peak)
    assert StreamFault.FENCED in rows.fault


def test_it_slides_along_the_floor():
    rows = Ideal(fence=Fence(50.0, -0.5)).run(4, lambda _: Setpoint(velocity_w=[1, 0, -2]))
    np.testing.assert_allclose([*rows.velocity_w[-1], rows.position_w[-1, 2]], [1, 0, 0, -0.5], atol=0.01)
    assert rows.fault[-1] == StreamFault.FENCED


def test_a_stream_that_is_too_fast_says_so_and_its_error_shows():
    rows = Ideal(link=AUTOPILOT).run(4, lambda time_s: Setpoint([5 * time_s, 0, 0], [5, 0, 0]))
    assert rows.fault[-1] == StreamFault.LAGGING and rows.goal_w[-1, 0] - rows.position_w[-1, 0] > 8


def test_it_waits_for_a_vehicle_that_cannot_keep_up():
    ideal = Ideal()
    ideal.is_stuck = True
    rows = ideal.run(4, lambda _: Setpoint(velocity_w=[1, 0, 0]))
    assert rows.position_w[:, 0].max() < 1.3 and rows.fault[-1] == StreamFault.LAGGING


@pytest.mark.parametrize(("rad_s", "is_given", "behind_s"), [(1.0, True, 0), (0.45, False, 1 / 3)])
def test_a_heading_is_followed_round_and_round(rad_s, is_given, behind_s):
    def setpoint_at(time_s):
        heading_rad = math.remainder(rad_s * time_s, math.tau)
        return Setpoint([0, 0, 0], heading_rad=heading_rad, heading_rate_rad_s=rad_s if is_given else None)

    rows = Ideal().run(8, sent_at(20, setpoint_at))
    np.testing.assert_allclose(np.unwrap(rows.heading_rad)[1000:], rad_s * (rows.time_s[1000:] - behind_s), atol=0.02)
    assert not rows.fault.any()


def test_a_new_heading_is_turned_to_the_short_way():
    rows = Ideal().run(5, lambda _: Setpoint([0, 0, 0], heading_rad=4.0))
    assert rows.heading_rad.max() <= 0 and rows.heading_rad[-1] == pytest.approx(4 - math.tau, abs=0.01)


def test_an_offset_that_is_sent_again_and_again_does_not_run_away():
    rows = Ideal().run(5, sent_at(20, lambda _: pack_request((1, 0, 0, None), is_offset=True)))
    assert lengths(rows.velocity_w).max() < 0.85 and rows.position_w[-1, 0] > 3
