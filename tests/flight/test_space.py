"""Rooms, and the ground."""

import pytest

from flightrt.control.route_config import RouteConfig
from flightrt.control.timing import SECOND
from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink import px4
from flightrt.flight.offboard_options import Role
from flightrt.sim_bridge.scenario import Wind
from flightrt.vehicle.geometry import Vec3
from tests.rehearsing import Killed


@pytest.fixture
def room(bench):
    return bench(wind=Wind.NONE, indoors=True)


px4_only = pytest.mark.parametrize("kind", ["px4"])


@px4_only
def test_with_a_local_position_only_it_takes_off_flies_and_lands(room, sac):
    heights_m = []
    outcome = room.in_flight(lambda: heights_m.append(room.body.height_m)).fly(sac, duration_s=3, set_parameters=True)
    assert outcome.completed and heights_m == [pytest.approx(1.2, abs=0.15)] and room.report.landed
    assert room.modes == [px4.OFFBOARD, px4.LAND] and room.autopilot.parameters["COM_OBL_RC_ACT"] == 0
    room.assert_landed()


@px4_only
@pytest.mark.parametrize("height_m", [0.8, 4])
def test_it_engages_from_position_and_hands_back_to_it(room, sac, height_m):
    assert room.prepare().take_off(height_m).fly(sac, Role.ENGAGE, 1).completed
    assert room.modes == [px4.POSITION, px4.OFFBOARD, px4.POSITION]
    rules = room.offboard.flight.law.settings.rules
    assert rules.actor.height_m < rules.outer.height_m <= min(height_m - 0.15, 0.81) and rules.outer.distance_m <= 1.5


@px4_only
def test_the_standby_lands_one_that_we_armed_since_position_would_obey_the_throttle(room, sac):
    room.autopilot.radio_us = [1000] * 8
    with pytest.raises(Killed):
        room.prepare().in_flight(room.kill, 0.5).fly(sac)
    room.run(6)
    room.assert_landed()


@px4_only
def test_a_failsafe_that_needs_a_global_position_is_refused(room, sac):
    room.prepare().autopilot.parameters["COM_OBL_RC_ACT"] = 5
    assert room.fly(sac).failure and room.failed_checks().keys() == {"COM_OBL_RC_ACT"}


@px4_only
def test_a_room_too_has_a_least_height(room, sac):
    assert "under 0.7 m" in room.prepare().take_off(0.5).fly(sac, Role.ENGAGE).failure


def test_a_low_take_off_has_to_be_called_indoors(bench, sac):
    rig = bench(wind=Wind.NONE).prepare()
    with pytest.raises(InputError, match="--indoors"):
        rig.fly(sac, height_m=1.2)
    assert rig.fly(sac, duration_s=0.2, height_m=1.2, indoors=True).completed


def test_no_envelope_reaches_the_ground_at_a_route_s_lowest_point(bench, sac):
    rig = bench(wind=Wind.NONE).prepare().take_off(3)
    rig.in_flight(lambda: rig.offboard.stop(), 0.1).fly(sac, Role.ENGAGE, 20, route=RouteConfig((0, 0, -1.2)))
    assert rig.offboard.flight.law.settings.rules.outer.height_m == pytest.approx(1.3, abs=0.1)


def weaken(rig, share):
    """From now on the rotors give only this share of their thrust."""
    obey = rig.body.obey
    rig.body.obey = lambda signal, rates_b: obey(min(signal, share), rates_b)


def test_a_vehicle_that_we_cannot_hold_up_is_handed_over_above_the_ground(bench, sac):
    rig, lowest = bench(wind=Wind.NONE).prepare().take_off(1.8), []
    rig.in_flight(lambda: weaken(rig, 0.72), 0.2)
    rig.when(lambda: rig.autopilot.mode != rig.profile.ours, lambda: lowest.append(rig.body.height_m))
    assert "outer envelope" in rig.fly(sac, Role.ENGAGE).failure and lowest[0] > 0.4


def test_a_vehicle_that_is_down_is_not_commanded_to_fly_and_the_flight_fails(bench, sac):
    rig, counts = bench(wind=Wind.NONE).prepare().take_off(), []

    def report_landed():
        rig.autopilot.senders[245] = lambda: rig.autopilot.mav.extended_sys_state_send(0, 1)

    rig.in_flight(report_landed, 0.5)
    rig.when(lambda: rig.offboard.session.vehicle.is_down, lambda: counts.append(rig.autopilot.setpoints))
    outcome = rig.fly(sac, Role.ENGAGE)
    assert "the vehicle is down" in outcome.failure and outcome.statistics.flown_ns < SECOND
    assert rig.modes[-1] == rig.profile.land and rig.autopilot.setpoints - counts[0] <= 12


def test_a_crash_in_the_landing_fails_the_flight(bench, sac):
    rig = bench(wind=Wind.NONE).prepare()

    def tumble():
        rig.autopilot.land = lambda: (
            rig.body.obey(0.3, Vec3(6.0, 0.0, 0.0)),
            setattr(rig.autopilot, "armed", rig.body.height_m > 0.3),
        )

    outcome = rig.when(lambda: rig.autopilot.mode == rig.profile.land, tumble).fly(sac, duration_s=0.2)
    assert outcome.failure == "the vehicle crashed"
