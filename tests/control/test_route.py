"""The set-point alone, in the compiled law, under a vehicle that never moves."""

import math

import numpy as np
import pytest

from flightrt.control.compiled import CompiledLaw
from flightrt.control.law import Settings
from flightrt.control.route import MAX_ACCELERATION_M_S2, MAX_SPEED_M_S, RAMP_S, Route
from flightrt.control.route_config import FigureEight, RouteConfig
from flightrt.policies.contract import pid_contract
from flightrt.tracing.records import allocate, store
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Command, State

EIGHT = Route(True, 2.0, 8.0)


class Law:
    """Its vehicle is wherever the set-point was, unless it `is_stuck`."""

    def __init__(self, route, target=(0.0, 0.0, 0.0), dt_s=0.01, is_stuck=False):
        self.state, self.is_stuck = allocate(State()), is_stuck
        settings = Settings(pid_contract().airframe.vehicle(), Vec3(*target), dt_s, route=route)
        self.law, self.dt_s = CompiledLaw(pid_contract(), settings, self.state, allocate(Command())), dt_s

    def run(self, seconds, *names):
        setpoint = self.law.memory.setpoint
        views, rows = [np.frombuffer(getattr(setpoint, name), np.float32) for name in names], []
        for _ in range(round(seconds / self.dt_s)):
            self.law.fly_standby(self.dt_s)
            if not self.is_stuck:
                self.state.translation.position_w = setpoint.position_w
                self.state.translation.velocity_w = setpoint.velocity_w
            rows.append(np.array(views, float))
        return np.moveaxis(rows, 1, 0)


def off_the_eight(places):
    angles = np.linspace(0, math.tau, 4000)
    curve = np.c_[np.sin(angles), np.sin(2 * angles) / 2, 0 * angles]
    return max(np.linalg.norm(curve - place, axis=1).min() for place in places[::10])


def test_a_plain_hover_has_its_target_as_goal_and_feeds_nothing_forward():
    goals, leads = Law(Route(), (1.0, 2.0, 0.5)).run(1, "goal_w", "acceleration_w")
    assert (goals == (1, 2, 0.5)).all() and not leads.any()


@pytest.mark.parametrize("distance_m", [0.3, 3.0, 45.0])
def test_the_way_there_is_straight_within_the_limits_and_takes_no_longer_than_promised(distance_m):
    route = RouteConfig(tuple(distance_m * np.array([2, -2, 1]) / 3))
    goals, velocities = Law(route.record, route.goto).run(route.arriving_s(), "goal_w", "velocity_w")
    assert np.linalg.norm(velocities, axis=1).max() <= MAX_SPEED_M_S * 1.001
    assert np.linalg.norm(np.diff(velocities, axis=0), axis=1).max() <= MAX_ACCELERATION_M_S2 * 0.01001
    assert np.abs(np.cross(goals, route.goto) / distance_m).max() < 1e-3
    assert np.linalg.norm(goals[-1] - route.goto) < 0.02


@pytest.mark.parametrize("dt_s", [0.02, 0.002])
def test_the_figure_has_its_size_period_and_speed_and_is_smooth_from_rest(dt_s):
    law = Law(EIGHT, dt_s=dt_s)
    goals, velocities, leads = law.run(RAMP_S + 9, "goal_w", "velocity_w", "acceleration_w")
    second, lap = round(1 / dt_s), round(8 / dt_s)
    assert off_the_eight(goals) < 0.002
    np.testing.assert_allclose(np.ptp(goals, axis=0), (2, 1, 0), atol=0.003)
    np.testing.assert_allclose(goals[-second:], goals[-second - lap : -lap], atol=0.002)
    np.testing.assert_allclose(np.gradient(goals, dt_s, axis=0)[1:-1], velocities[1:-1], atol=0.002)
    assert np.linalg.norm(velocities, axis=1).max() == pytest.approx(FigureEight().top_speed_m_s, rel=0.002)
    assert np.abs(np.diff(leads, axis=0)).max() / dt_s < 4


def test_the_figure_neither_grows_nor_shrinks_in_ten_minutes():
    law = Law(EIGHT, dt_s=0.02)
    for _ in range(30_000):
        law.law.fly_standby(0.02)
    assert off_the_eight(law.run(8, "goal_w")[0]) < 0.002


@pytest.mark.parametrize("after_s", [0.7, 3.0, 5.0, 6.3])
def test_a_halt_comes_to_rest_on_the_figure(after_s):
    law = Law(EIGHT)
    law.run(after_s, "goal_w")
    law.law.settings.route.halted = True
    goals, velocities = law.run(RAMP_S, "goal_w", "velocity_w")
    assert off_the_eight(goals) < 0.005 and np.linalg.norm(velocities[-1]) < 0.005


def test_a_halted_figure_resumes_where_it_stopped():
    law = Law(EIGHT)
    for halted, seconds in ((False, 2), (True, 3)):
        law.law.settings.route.halted = halted
        law.run(seconds, "goal_w")
    law.law.settings.route.halted = False
    (goals,) = law.run(10, "goal_w")
    assert off_the_eight(goals) < 0.005 and np.ptp(goals[:, 0]) > 1.99


def test_a_figure_whose_target_is_not_finite_comes_to_rest_on_it():
    law = Law(EIGHT)
    law.run(4, "goal_w")
    law.law.settings.target_w.x = math.nan
    goals, velocities = law.run(RAMP_S + 2, "goal_w", "velocity_w")
    assert off_the_eight(goals) < 0.005 and np.linalg.norm(velocities[-1]) < 0.005


def test_a_stall_does_not_make_the_goal_jump():
    law = Law(EIGHT)
    before = law.run(5, "goal_w")[0][-1]
    law.dt_s = 1.0
    assert np.linalg.norm(law.run(1, "goal_w")[0][-1] - before) < 0.025


@pytest.mark.parametrize(("size_m", "period_s"), [(math.nan, 8), (2, math.nan), (2, 0), (-2, 8), (1e30, 8), (50, 2)])
def test_a_figure_that_turns_to_nonsense_in_flight_is_left_gently_for_the_target(size_m, period_s):
    law = Law(EIGHT)
    law.run(5, "goal_w")
    store(law.law.settings.route, Route(True, size_m, period_s))
    goals, velocities = law.run(8, "goal_w", "velocity_w")
    assert np.linalg.norm(np.diff(velocities, axis=0), axis=1).max() <= MAX_ACCELERATION_M_S2 * 0.01001
    assert np.linalg.norm(goals[-1]) < 0.01


def test_error_is_measured_from_a_target_that_moves():
    law = Law(Route(True))
    for step in range(300):
        target = law.law.settings.target_w
        target.x, target.y = math.sin(step / 100), 1 - math.cos(step / 100)
        goals, places = law.run(0.01, "goal_w", "position_w")
    assert goals[-1].tolist() == [target.x, target.y, 0] and np.linalg.norm(goals - places) > 0.5


def test_a_figure_waits_for_a_vehicle_that_does_not_keep_up():
    (places,) = Law(EIGHT, is_stuck=True).run(8, "position_w")
    assert 0.5 < np.linalg.norm(places[-1]) < 1 and np.ptp(places[-100:], axis=0).max() < 0.001


def test_a_set_point_that_is_left_at_speed_is_braked_and_then_steered_to_the_target():
    law = Law(Route())
    law.run(0.1)
    law.law.memory.setpoint.velocity_w.x = 5.0
    places, velocities = law.run(15, "position_w", "velocity_w")
    assert places[:, 0].max() < 6  # as on any stale reference; steering alone would take 12.5 m
    assert abs(np.diff(velocities[:, 0])).max() < 0.1 and abs(places[-1]).max() < 0.01


@pytest.mark.parametrize("speed_m_s", [0, 4])
def test_a_jump_of_the_estimator_s_heading_turns_the_set_point_even_while_it_brakes(speed_m_s):
    law = Law(Route(True))
    law.run(0.1, "heading")
    setpoint, jump = law.law.memory.setpoint, Quat(math.cos(0.25), 0.0, 0.0, math.sin(0.25))
    setpoint.velocity_w.x = speed_m_s
    store(law.law.progress.turn, jump)
    (headings,) = law.run(0.1, "heading")
    assert setpoint.held == bool(speed_m_s)
    np.testing.assert_allclose(headings, [[*jump]] * 10, atol=1e-6)
