"""Autopilots whose inner loops are not what the airframe file says."""

from collections import deque
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from flightrt import Trajectory
from flightrt.control.path_plan import plan_path
from flightrt.control.pid import Gains
from flightrt.control.route_config import RouteConfig
from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.flight.config import FlightConfig
from flightrt.flight.offboard_options import Role, path_limits
from flightrt.sim_bridge.plant import Gusts, Plant
from flightrt.sim_bridge.scenario import Wind
from flightrt.sim_bridge.standin.vehicle import STEP_NS
from flightrt.vehicle.airframe import RateLoop
from flightrt.vehicle.frames import swap_world
from flightrt.vehicle.geometry import Vec3
from tests.rehearsing import X500


def with_loop(**loop):
    return X500.model_copy(update={"rate_loop": RateLoop(**loop)})


@pytest.mark.parametrize("kind", ["px4"])
@pytest.mark.parametrize("gain_per_s", [20, 7])
def test_watching_measures_the_real_rate_loop(bench, sac, gain_per_s):
    real = with_loop(gain_per_s=gain_per_s)
    rig = bench(airframe=real).take_off()
    rig.fly(sac, Role.WATCH, 2)
    response = rig.report.response
    assert [response.roll_s, response.pitch_s] == pytest.approx([real.rate_half_rise_s] * 2, rel=0.2)


@pytest.mark.parametrize("kind", ["px4"])
def test_a_quiet_hover_is_no_measurement(bench, sac):
    rig = bench(wind=Wind.NONE).take_off()
    rig.fly(sac, Role.WATCH, 1)
    assert str(rig.report.response) == "roll not measured, pitch not measured, yaw not measured"


@pytest.mark.parametrize("kind", ["px4"])
@pytest.mark.parametrize("yaw_gain_per_s", [8, 2])
def test_the_hold_on_heading_is_fitted_to_the_yaw_loop_that_was_seen(bench, sac, yaw_gain_per_s):
    rig = bench(wind=Wind.NONE, airframe=with_loop(gain_per_s=20, yaw_gain_per_s=yaw_gain_per_s)).prepare().take_off()
    ends_ns = rig.now_ns + 3 * SECOND

    def hold_with_the_pilot_yawing(height_m, go=rig.body.go):
        go(height_m)
        stick = (-0.5, 0.5)[rig.now_ns // (SECOND * 3 // 4) % 2]
        rig.body.vehicle.plant.command.rates_b.z = stick * (rig.now_ns < ends_ns)

    rig.body.go = hold_with_the_pilot_yawing
    assert rig.fly(sac, Role.ENGAGE, 0.1).completed
    half_rise_s = 0.7 / yaw_gain_per_s + 0.02
    assert rig.report.response.yaw_s == pytest.approx(half_rise_s, rel=0.3)
    assert rig.offboard.flight.law.settings.vehicle.heading_per_s == pytest.approx(0.35 / half_rise_s, rel=0.35)


@pytest.mark.parametrize("kind", ["px4"])
def test_a_vehicle_much_slower_than_its_file_is_flown_on_what_was_measured(bench, sac):
    rig = bench(airframe=with_loop(gain_per_s=7)).prepare().take_off()
    assert rig.fly(sac, Role.ENGAGE, 8).completed and rig.body.vehicle.max_tilt_deg < 70
    assert rig.offboard.flight.law.settings.vehicle.rate_half_rise_s > 0.11


@pytest.mark.parametrize("kind", ["ardupilot"])
def test_stock_arducopter_s_ringing_yaw_loop_stays_calm(bench, sac):
    rig, rates = bench().prepare().take_off(), []
    rig.when(lambda: rates.append(abs(rig.body.state.rotation.rates_b.z)), None)
    assert rig.fly(sac, Role.ENGAGE, 15).completed and max(rates) < 0.15


@pytest.mark.parametrize("kind", ["ardupilot"])
def test_arducopter_s_hold_on_attitude_does_not_ring_with_slow_rotors(bench):
    slow = with_loop(gain_per_s=14).model_copy(update={"rotors": X500.rotors.model_copy(update={"lag_s": 0.06})})
    outcome = bench(airframe=slow).prepare().take_off().fly(None, Role.ENGAGE, 10, slow)
    assert outcome.completed and outcome.score.rmse_m < 0.15


@pytest.mark.parametrize("kind", ["ardupilot"])
def test_an_oscillation_that_grows_in_yaw_is_handed_over(bench, sac):
    rig = bench().prepare().take_off()
    outcome = rig.in_flight(lambda: setattr(rig.autopilot.yaw, "filter_s", 1.5), 0.1).fly(sac, Role.ENGAGE, 30)
    assert "oscillating in yaw" in outcome.failure and rig.body.vehicle.max_tilt_deg < 60
    rig.assert_holding(2)


@pytest.mark.parametrize("kind", ["px4"])
def test_one_that_grows_in_roll_is_handed_over_too(bench, sac):
    rig, late = bench(wind=Wind.NONE).prepare().take_off(6), [Vec3(0.3, 0.0, 0.0)] * 110

    def delay(rates_b):
        late.append(rates_b)
        return late.pop(0) if rig.autopilot.mode == rig.profile.ours else rates_b

    outcome = rig.in_flight(lambda: setattr(rig.body, "shape", delay), 0.2).fly(sac, Role.ENGAGE, 30)
    assert outcome.failure and rig.body.vehicle.max_tilt_deg < 90
    rig.assert_holding(3)


@pytest.mark.parametrize("kind", ["px4"])
def test_a_wild_first_reading_of_the_rate_loop_does_not_stay_in_the_law(bench, sac, monkeypatch):
    reset = Plant.reset

    def with_a_weak_rotor(plant, airframe, mismatch, *others, **options):
        reset(plant, airframe, replace(mismatch, rotor_factors=(0.97, 1, 1, 1)), *others, **options)

    monkeypatch.setattr(Plant, "reset", with_a_weak_rotor)
    times_s = np.arange(0, 12.6, 0.1)
    circle = Trajectory(times_s, 1.5 * np.c_[np.sin(times_s / 2), 1 - np.cos(times_s / 2), 0 * times_s])
    route = RouteConfig.along(plan_path(circle, X500, path_limits(X500), waits=True))
    rig = bench(wind=Wind.NONE).prepare().take_off()
    rig.in_flight(lambda: rig.offboard.stop(), 2.5)
    outcome = rig.fly(sac, Role.ENGAGE, 22, route=route)
    assert not outcome.failure and outcome.tracking.max_error_m < 0.1
    assert rig.offboard.flight.law.settings.vehicle.rate_half_rise_s < 0.1


@pytest.mark.parametrize("kind", ["px4"])
def test_the_pid_s_swings_die_away_though_the_velocity_lags_the_attitude(bench, monkeypatch):
    rig, rates = bench(wind=Wind.NONE).prepare().take_off(), []
    state, send = rig.body.state, rig.autopilot.mav.local_position_ned_send
    velocities_w = deque([Vec3()], maxlen=1 + 16 * MILLISECOND // STEP_NS)

    def blow(*_):
        velocities_w.append(Vec3.of(state.translation.velocity_w))
        if rig.offboard and rig.offboard.flight.statistics.flown_ns > SECOND:
            rig.body.vehicle.plant.blow(0.3, 0.0)
            rates.append(Vec3.of(state.rotation.rates_b).horizontal().norm())

    monkeypatch.setattr(Gusts, "blow", blow)
    rig.autopilot.mav.local_position_ned_send = lambda *fields: send(*fields[:4], *swap_world(velocities_w[0]))
    assert rig.fly(None, Role.ENGAGE, 3).completed
    first, second = np.reshape(rates[: 2 * SECOND // STEP_NS], (2, -1)).max(axis=1)
    assert first > 1 and second < 0.1 * first


@pytest.mark.parametrize("kind", ["px4"])
def test_a_gain_that_the_user_has_set_is_kept(bench, monkeypatch):
    monkeypatch.setattr("tests.rehearsing.FlightConfig", partial(FlightConfig, gains=Gains(attitude_per_s=7)))
    rig = bench(wind=Wind.NONE).prepare().take_off()
    rig.fly(None, Role.WATCH, 0.1)
    gains = rig.offboard.flight.law.settings.gains
    assert (gains.velocity_per_s, gains.attitude_per_s) == pytest.approx((5.2, 7))
