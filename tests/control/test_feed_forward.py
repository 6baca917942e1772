"""The path's own commands, the frame that rides on it, and the drag that is learnt along it."""

import math
import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import flightrt
from flightrt.control.drag import Drag
from flightrt.control.estimator import Estimate, Present
from flightrt.control.feed_forward import FeedForward, estimate_in_frame, feed_forward
from flightrt.control.observation import quantities
from flightrt.control.path_limits import LinkLimits
from flightrt.control.path_plan import plan_path
from flightrt.control.rate_loop import Response
from flightrt.control.reference import AHEAD_S, Reference
from flightrt.control.route_config import RouteConfig
from flightrt.control.setpoint import Setpoint, take_reference
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight
from flightrt.policies.bundled import find_policy
from flightrt.policies.contract import Contract, pid_contract
from flightrt.policies.terms import Term
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.log_reader import read_log
from flightrt.sim_bridge.mismatch import REAL_VEHICLES, REALISTIC_NOISE, ModelMismatch
from flightrt.sim_bridge.scenario import TARGET_W, Scenario, Wind
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3, leaning
from flightrt.vehicle.state import Command
from tests.fast_eight import FastEight

RACER = find_airframe("racer")
HEADING = Quat(math.cos(0.4), 0.0, 0.0, math.sin(0.4))


def weaving(time_s):
    """A set-point of over 1 g, in three dimensions."""
    reach_m, rad_s = np.array([3.0, 1.0, 0.5]), np.array([2.0, 3.0, 2.5])
    place, velocity, *rest = (Vec3(*reach_m * rad_s**n * np.sin(rad_s * time_s + n * math.pi / 2)) for n in range(5))
    return Setpoint(place, velocity, acceleration_w=rest[0], jerk_w=rest[1], snap_w=rest[2])


def flat_attitude(time_s, drag_per_s=0.4):
    setpoint = weaving(time_s)
    return leaning(setpoint.acceleration_w + setpoint.velocity_w * drag_per_s + UP * GRAVITY) * HEADING


def flat_rates_b(time_s):
    return (flat_attitude(time_s - 1e-5).inverse() * flat_attitude(time_s + 1e-5)).vector() / 1e-5


@pytest.mark.parametrize("time_s", [0.3, 0.9, 1.4, 2.2])
def test_a_vehicle_that_is_on_the_path_hovers_in_its_frame_and_is_asked_for_its_rates_early(time_s):
    setpoint, fed, vehicle = weaving(time_s), FeedForward(), RACER.vehicle()
    on_it = Present(setpoint.position_w, setpoint.velocity_w, flat_attitude(time_s), flat_rates_b(time_s))
    estimate = Estimate(now=on_it)
    feed_forward(fed, vehicle, estimate, setpoint, Drag(per_s=0.4), 0.02, 0.002)
    seen = estimate_in_frame(fed, vehicle, estimate, setpoint).now
    assert [*seen.attitude, *seen.rates_b] == pytest.approx([*HEADING, 0, 0, 0], abs=1e-6)
    later_b = flat_rates_b(time_s + 0.94 * 0.02)
    assert (fed.early_rates_b - later_b).norm() < 0.1 * (fed.rates_b - later_b).norm()


def test_an_actor_that_is_told_of_the_path_sees_the_real_vehicle_and_the_points_ahead():
    terms = Term(quantity="ahead", frame="world"), Term(quantity="up")
    contract = Contract(**dict(pid_contract()) | {"format": 2, "observation": terms})
    at, setpoint, ahead_w = weaving(1.0), Setpoint(), [weaving(1.0 + time_s).position_w for time_s in AHEAD_S]
    take_reference(
        setpoint,
        Reference(at.position_w, at.velocity_w, at.acceleration_w, ahead_w=ahead_w),
        Estimate(),
        RACER.vehicle(),
        0.0,
    )
    estimate = Estimate(seen=Present(Vec3(1.0, 2.0, 3.0)))
    seen = quantities(contract, RACER.vehicle(), estimate, Response(), setpoint, FeedForward(), Command(), [])
    assert not contract.is_fed_forward and pid_contract().is_fed_forward
    assert seen["ahead", "world"] == pytest.approx([part for point in ahead_w for part in point - Vec3(1, 2, 3)])
    assert [*seen["up", None]] == [0, 0, 0]


@pytest.mark.parametrize("name", ["acceleration_w", "jerk_w", "snap_w"])
@pytest.mark.parametrize("value", [math.nan, 1e9])
def test_a_reference_with_an_unreal_derivative_is_not_used(name, value):
    take_reference(setpoint := Setpoint(), Reference(**{name: Vec3(value)}), Estimate(), RACER.vehicle(), 0.002)
    assert setpoint.held and getattr(setpoint, name) == Vec3()


def learnt_drag(route, wind):
    scenario = Scenario(wind, 3, 0.0, ModelMismatch(REALISTIC_NOISE, drag_per_s=0.4), realistic=False)
    config = FlightConfig(None, RACER, scenario, duration_s=14, route=route)
    with closing(Flight(config, VirtualClock())) as flight:
        assert flight.fly().completed
        return flight.law.memory.drag.per_s


def test_drag_is_learnt_along_a_path_in_gusts_and_a_hover_learns_none():
    route = RouteConfig.along(plan_path(FastEight(6, 9).trajectory(TARGET_W), RACER, LinkLimits(), waits=True))
    assert learnt_drag(route, Wind.NONE) == pytest.approx(0.4, abs=0.04)
    assert learnt_drag(route, Wind.COMPOSITE) == pytest.approx(0.4, abs=0.12)
    assert learnt_drag(None, Wind.COMPOSITE) == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("policy", ["sac.onnx", "sac-rotors.onnx", "pid", "0.1.0"])
def test_every_kind_of_pilot_tracks_a_climbing_turning_path(policy):
    policy = find_policy("sac.onnx").parent / "0.1.0" / "sac.onnx" if policy == "0.1.0" else policy
    times_s = np.arange(800) / 100
    waves = (1 - np.cos(np.outer(times_s, [1.6, 2.4, 2.0, 1.2]))) * [1.0, 0.5, 0.4, 1.0]
    path = flightrt.Trajectory(times_s, waves[:, :3] + np.array([*TARGET_W]), waves[:, 3])
    summary = flightrt.fly(policy, airframe="crazyflie", trajectory=path, spawn=0, lockstep=True, duration=7)
    assert summary.completed and summary.rmse_m < 0.015 and (policy == "pid" or summary.pilot == "actor")


def test_at_12_m_s_and_2_g_the_pid_takes_over_without_a_bump_and_gives_back(tmp_path):
    race = replace(FastEight(12, 2 * GRAVITY), laps=2).trajectory((0, 0, 1.5), facing=True)
    options = {"realistic": True, "lockstep": True, "spawn": 0, "duration": 12, "log": tmp_path / "a"}
    summary = flightrt.fly(airframe="racer", trajectory=race, inject="nan@9.3", **options)
    ticks = read_log(tmp_path / "a").ticks
    at = np.flatnonzero(ticks["cause"])[0]
    assert summary.takeovers == {"not_finite": 1} and not ticks["cause"][-1] and summary.max_tilt_deg > 63
    assert np.linalg.norm(ticks["velocity_w"][at]) > 5 and summary.route.max_error_m < 0.2
    assert abs(np.diff(ticks["command_rates_b"][at - 1 : at + 1], axis=0)).max() < 0.5


def test_a_fast_reference_that_goes_missing_is_carried_on_and_brought_to_rest():
    setpoint, vehicle, rows = replace(weaving(0.3), placed=True), RACER.vehicle(), []
    for _ in range(2500):
        rows.append([*setpoint.velocity_w, *setpoint.acceleration_w])
        take_reference(setpoint, Reference(age_s=1.0), Estimate(), vehicle, 0.002)
    assert abs(np.diff(rows, axis=0)).max() < 0.05 and abs(np.array(rows[-1])).max() < 1e-3


@pytest.mark.parametrize("airframe", REAL_VEHICLES)
def test_the_fastest_small_figure_that_is_advised_is_flown_with_real_flaws(airframe):
    options = {"airframe": airframe, "figure_eight": True, "size": 1.2, "realistic": True, "lockstep": True}
    with pytest.raises(flightrt.InputError) as refusal:
        flightrt.fly(period=2, **options)
    period_s = float(re.search(r"period=([\d.]+)", refusal.value.remedy)[1])
    assert flightrt.fly(period=period_s, duration=10, spawn=0, **options).ok
