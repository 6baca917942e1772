"""Going somewhere through an autopilot, on the stand-in."""

import math

import numpy as np
import pytest

from flightrt.control.route_config import FigureEight, RouteConfig
from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink.receiver import StateReceiver
from flightrt.firmware_interface.transport import Address
from flightrt.flight.config import FlightConfig
from flightrt.flight.offboard_options import OffboardOptions, Role
from flightrt.runtime.injection import Injection
from flightrt.runtime.loop import Ending
from flightrt.sim_bridge.scenario import Wind
from flightrt.vehicle.geometry import Quat
from tests.firmware_interface.mavlink.test_receiver import give
from tests.rehearsing import X500, Killed

pytestmark = pytest.mark.heavy

FIGURE = RouteConfig(figure=FigureEight(4, 8))


def place(rig):
    return np.frombuffer(rig.body.state.translation.position_w, np.float32).copy()


def speed(rig):
    return np.linalg.norm(np.frombuffer(rig.body.state.translation.velocity_w, np.float32))


def misreport(rig, message, change):
    """From now on the stand-in sends `change(*values)` for the values after that message's stamp."""
    mav, name = rig.autopilot.mav, f"{message}_send"
    send = getattr(type(mav), name)
    setattr(mav, name, lambda stamp, *values: send(mav, stamp, *change(*values)))


def misreport_heading(rig, error_rad):
    turn = Quat(math.cos(error_rad / 2), 0.0, 0.0, math.sin(error_rad / 2))
    misreport(rig, "attitude_quaternion", lambda *values: (*(turn * Quat(*values[:4])), *values[4:]))


def test_goto_is_east_north_and_up_from_the_take_over(bench, sac):
    rig = bench().prepare().take_off(4)
    start = []
    rig.in_flight(lambda: start.append(place(rig)), 0.002)
    outcome = rig.fly(sac, Role.ENGAGE, 8, route=RouteConfig((2, -1, -1)))
    assert outcome.completed and outcome.tracking.rmse_m < 0.08 and outcome.tracking.remaining_m < 0.3
    np.testing.assert_allclose(place(rig) - start[0], (2, -1, -1), atol=0.3)
    rig.assert_holding(2)


def test_a_figure_survives_a_lost_actor_and_ends_at_rest_before_the_landing(bench, sac):
    rig, speeds = bench(wind=Wind.NONE).prepare(), []
    for flown_s in (5, 6.99):
        rig.in_flight(lambda: speeds.append(speed(rig)), flown_s)
    outcome = rig.fly(sac, duration_s=7, injections=(Injection.parse("crash@4"),), route=FIGURE)
    assert outcome.completed and outcome.statistics.fallback_ticks == 1500 and outcome.tracking.max_error_m < 0.08
    assert speeds[0] > 2 and speeds[1] < 0.15
    rig.assert_landed()


def test_ctrl_c_at_full_speed_comes_to_rest_before_it_hands_over(bench, sac):
    rig = bench(wind=Wind.NONE).prepare().take_off()
    rig.in_flight(lambda: rig.offboard.stop(), 5)
    outcome = rig.fly(sac, Role.ENGAGE, 20, route=FIGURE)
    assert outcome.ending is Ending.STOPPED and rig.report.hand_over.acknowledged and speed(rig) < 0.35
    assert rig.offboard.flight.law.settings.route.halted
    rig.assert_holding(3)


@pytest.mark.parametrize("kind", ["px4"])
def test_a_heading_reset_on_the_way_neither_bends_the_route_nor_turns_the_vehicle(bench, sac):
    rig = bench(wind=Wind.NONE).prepare().take_off()
    start, attitude = place(rig), rig.body.state.rotation.attitude
    facing = attitude.z
    misreport_heading(rig, 0.5)
    outcome = rig.in_flight(lambda: misreport_heading(rig, 0), 1).fly(sac, Role.ENGAGE, 7, route=RouteConfig((2, 0, 0)))
    assert outcome.completed and (rig.report.estimator_jumps, outcome.statistics.fallback_ticks) == (1, 0)
    np.testing.assert_allclose([*place(rig) - start, attitude.z], (2, 0, 0, facing), atol=0.05)


@pytest.mark.parametrize("kind", ["px4"])
def test_nor_does_one_while_the_standby_flies(bench, sac):
    rig = bench(wind=Wind.NONE).prepare().take_off()
    facing = (attitude := rig.body.state.rotation.attitude).z
    misreport_heading(rig, 0.2)
    rig.in_flight(rig.kill, 4).then(0.1, lambda: misreport_heading(rig, 0))
    with pytest.raises(Killed):
        rig.fly(sac, Role.ENGAGE, 20, route=FIGURE)
    assert attitude.z == pytest.approx(facing, abs=0.02)


def refuse_hand_over(rig):
    """Gives what ends the refusal."""
    rig.autopilot.set_mode = lambda *_: rig.autopilot.REFUSED
    return lambda: delattr(rig.autopilot, "set_mode")


@pytest.mark.parametrize(("kind", "message"), [("px4", "attitude_quaternion"), ("ardupilot", "local_position_ned")])
def test_a_slow_hand_over_is_not_flown_on_old_state_while_useless_samples_arrive(bench, sac, message):
    rig, sent, relents = bench(wind=Wind.NONE).prepare().take_off(), [], []

    def break_down():
        misreport(rig, message, lambda *values: [math.nan] * len(values))
        relents.append(refuse_hand_over(rig))

    rig.in_flight(break_down, 1.5).then(0.3, lambda: sent.append(rig.autopilot.setpoint)).then(0, lambda: relents[0]())
    assert "stale" in rig.fly(sac, Role.ENGAGE, route=FIGURE).failure and rig.report.hand_over.acknowledged
    assert (sent[0].body_roll_rate, sent[0].body_pitch_rate, sent[0].body_yaw_rate) == (0, 0, 0)


@pytest.mark.parametrize("kind", ["px4"])
def test_setpoints_that_cannot_be_sent_in_a_hand_over_do_not_hurry_the_route(bench, sac):
    rig, ramps, relents = bench(wind=Wind.NONE).prepare().take_off(), [], []

    def clog():
        relents.append(refuse_hand_over(rig))
        rig.transport.send = lambda _: False
        rig.offboard.stop()

    def clear():
        ramps.append(rig.offboard.flight.law.progress.lap.ramp)
        del rig.transport.send
        relents[0]()

    rig.in_flight(clog, 2.1).then(0.1, clear).fly(sac, Role.ENGAGE, route=FIGURE)
    assert ramps == [pytest.approx(0.95, abs=0.01)]


def test_a_descent_from_too_low_is_refused_and_the_vehicle_left_alone(bench, sac):
    rig = bench().prepare().take_off(3)
    outcome = rig.fly(sac, Role.ENGAGE, 10, route=RouteConfig((0, 0, -2)))
    assert "the route would take it under 1.5 m" in outcome.failure
    assert (outcome.statistics.ticks, rig.modes) == (0, [rig.profile.hold])


@pytest.mark.parametrize(
    ("role", "route", "words"),
    [
        (Role.WATCH, FIGURE, "only watching"),
        (Role.ENGAGE, RouteConfig((40, 40, 0)), "limit is 50 m"),
        (Role.ENGAGE, RouteConfig((0, 0, 488)), "limit is 50 m"),
        (Role.ENGAGE, RouteConfig((49, 0, 0), FigureEight(4, 8)), "limit is 50 m"),
        (Role.ARM, RouteConfig((0, 0, -1.5)), "to under 2 m"),
        (Role.ARM, RouteConfig(figure=FigureEight(20, 12)), "speed reaches 7.4 m/s.*--period 12.7 or more"),
        (Role.ARM, RouteConfig(figure=FigureEight(20, 3)), "--period 12.7 or more"),
        (Role.ARM, RouteConfig((20, 0, 0)), "--duration 30 or more"),
    ],
)
def test_an_unsafe_route_is_refused_before_the_link_is_opened(role, route, words):
    with pytest.raises(InputError, match=words):
        OffboardOptions(Address.parse("udpin:127.0.0.1:14540"), role).check(FlightConfig(None, X500, route=route))


def test_a_heading_reset_before_the_take_over_does_not_turn_east():
    receiver = StateReceiver()
    give(receiver, 4, position=(10, 20, -3), yaw=0.3)
    give(receiver, 8, position=(10, 20, -3), yaw=1.5)
    receiver.centre()
    state = give(receiver, 12, position=(10, 20.05, -3), velocity=(0, 1, 0), yaw=1.5)
    np.testing.assert_allclose([*state.translation.position_w], (0.05, 0, 0), atol=1e-5)
