"""The standby against the stand-in, on a virtual clock."""

import math
from contextlib import suppress
from itertools import pairwise

import pytest
from pymavlink.dialects.v20 import all as mavlink

from flightrt.control.route_config import FigureEight, RouteConfig
from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.firmware_interface.mavlink import ardupilot, messages, px4
from flightrt.firmware_interface.mavlink.telemetry import Telemetry
from flightrt.flight.offboard_options import Role
from flightrt.sim_bridge.scenario import Wind
from flightrt.vehicle.geometry import Vec3
from tests.rehearsing import Killed

PILOTED = {"px4": px4.POSITION, "ardupilot": ardupilot.LOITER}


def hear_setpoints(rig):
    """When each arrives."""
    times_ns, takes = [], rig.autopilot.takes
    rig.autopilot.takes = lambda setpoint: times_ns.append(rig.autopilot.now_ns) or takes(setpoint)
    return times_ns


def longest_gap_ns(times_ns):
    return max(later - earlier for earlier, later in pairwise(times_ns))


@pytest.mark.parametrize(
    ("medium", "key"), [("udp", None), ("pty,921600", bytes(range(32)))], ids=["udp", "signed pty"]
)
def test_after_kill_9_it_keeps_the_setpoints_going_and_hands_over(bench, sac, medium, key):
    rig, places = bench(medium, key=key).prepare().take_off(), []
    times_ns = hear_setpoints(rig)
    rig.in_flight(lambda: places.append(Vec3.of(rig.body.state.translation.position_w)), 1).then(0, rig.kill)
    with pytest.raises(Killed):
        rig.fly(sac, Role.ENGAGE, key=key)
    assert rig.standby.watch.hand_over.words.startswith("handed over") and longest_gap_ns(times_ns) < 10 * MILLISECOND
    assert rig.modes == [rig.profile.hold, rig.profile.ours, rig.profile.hold]
    assert (Vec3.of(rig.body.state.translation.position_w) - places[0]).norm() < 1
    rig.assert_holding(2)


def test_a_flight_that_would_have_landed_is_left_holding(bench, sac):
    rig = bench(wind=Wind.NONE).prepare()
    with pytest.raises(Killed):
        rig.in_flight(rig.kill, 0.1).fly(sac)
    rig.assert_holding(2)


def test_a_death_during_the_take_off_is_covered_too(bench, sac):
    rig = bench(wind=Wind.NONE).prepare()
    with pytest.raises(Killed):
        rig.when(lambda: rig.body.height_m > 1.8, rig.kill).fly(sac)
    assert rig.autopilot.setpoints == 0
    rig.assert_holding(2)


def test_a_death_at_speed_comes_to_rest_first(bench, sac):
    rig = bench(wind=Wind.NONE).prepare().take_off()
    with pytest.raises(Killed):
        rig.in_flight(rig.kill, 5).fly(sac, Role.ENGAGE, 20, route=RouteConfig(figure=FigureEight(3, 6)))
    assert Vec3.of(rig.body.state.translation.velocity_w).norm() < 0.4 and rig.body.vehicle.max_tilt_deg < 45


def test_it_holds_the_place_and_the_heading_that_it_finds(bench, sac):
    rig, found = bench(wind=Wind.NONE).prepare().take_off(), []
    state = rig.body.state

    def pose():
        return [*Vec3.of(state.translation.position_w), state.rotation.attitude.z]

    rig.in_flight(lambda: found.extend(pose()), 5).then(0, rig.kill)
    with pytest.raises(Killed):
        rig.fly(sac, Role.ENGAGE, 20, route=RouteConfig((1, 0, 1.5)))
    assert pose() == pytest.approx(found, abs=0.02)


@pytest.mark.parametrize("stall_s", [0.05, 0.2])
def test_a_short_freeze_is_flown_through_and_the_flight_goes_on(bench, sac, stall_s):
    rig = bench().prepare().take_off()
    times_ns = hear_setpoints(rig)
    outcome = rig.in_flight(lambda: rig.freeze(stall_s), 1).fly(sac, Role.ENGAGE, 3)
    assert (outcome.completed, rig.report.bridged_stalls) == (True, 1) and longest_gap_ns(times_ns) < 40 * MILLISECOND
    assert outcome.score.whole_max_error_m < 0.3 and rig.modes.count(rig.profile.ours) == 1


def test_so_is_one_in_the_middle_of_a_tick(bench, sac):
    rig = bench(wind=Wind.NONE).prepare().take_off()
    times_ns = hear_setpoints(rig)

    def freeze_in_the_actor():
        runner = rig.offboard.flight.runner

        def act(*arguments, act=runner.act):
            runner.act = act
            rig.freeze(0.15)
            return act(*arguments)

        runner.act = act

    outcome = rig.in_flight(freeze_in_the_actor, 0.5).fly(sac, Role.ENGAGE, 1.5)
    assert (outcome.completed, rig.report.bridged_stalls) == (True, 1) and longest_gap_ns(times_ns) < 40 * MILLISECOND


@pytest.mark.parametrize("kind", ["px4"])
@pytest.mark.parametrize("stall_s", [0.2, 0.4, math.inf])
def test_a_take_off_indoors_is_never_left_to_the_failsafe(bench, sac, stall_s):
    rig, failsafes = bench(wind=Wind.NONE, indoors=True).prepare(), []
    rig.autopilot.radio_us = [1500] * 8

    def stall():
        rig.when(lambda: failsafes.append(rig.autopilot.in_failsafe), None)
        rig.kill() if math.isinf(stall_s) else rig.freeze(stall_s)

    with suppress(Killed):
        assert rig.when(lambda: rig.body.height_m > 0.6, stall).fly(sac, duration_s=0.2).completed == (stall_s == 0.2)
    assert rig.modes == [px4.OFFBOARD, px4.LAND] and failsafes and not any(failsafes)


@pytest.mark.parametrize("kind", ["px4"])
def test_no_setpoint_follows_a_stall_of_the_whole_host_in_a_take_off_indoors(bench, sac):
    rig = bench(wind=Wind.NONE, indoors=True).prepare()
    outcome = rig.when(lambda: rig.body.height_m > 0.6, lambda: rig.run(0.25)).fly(sac)
    assert outcome.failure and rig.modes == [px4.OFFBOARD, px4.LAND]


def test_an_armed_heartbeat_that_was_overtaken_is_not_taken_for_a_disarm():
    vehicle = Telemetry()
    vehicle.system = vehicle.component = 1
    vehicle.take((messages.CURRENT_MODE.id, 1, 1, 11, messages.CURRENT_MODE.encode(custom_mode=px4.OFFBOARD)), 0)
    vehicle.take((messages.HEARTBEAT.id, 1, 1, 10, messages.HEARTBEAT.encode(base_mode=128)), MILLISECOND)
    assert not vehicle.is_down


@pytest.mark.parametrize("stall_s", [0.3, 8])
def test_after_a_long_freeze_the_control_process_commands_nothing_more(bench, sac, stall_s):
    rig, counts = bench().prepare().take_off(), []

    def freeze():
        rig.freeze(stall_s)
        rig.run(0.01)
        counts.append((rig.autopilot.setpoints, len(rig.autopilot.orders)))

    outcome = rig.in_flight(freeze, 1).fly(sac, Role.ENGAGE)
    assert "the control process froze" in outcome.failure and rig.report.hand_over.words.endswith("standby process")
    assert counts == [(rig.autopilot.setpoints, len(rig.autopilot.orders))]
    rig.assert_holding(2)


def test_a_stall_of_the_whole_host_is_no_silence(bench, sac):
    rig = bench(wind=Wind.NONE).prepare().take_off()

    def stall():
        rig.standby.watch.look()
        rig.run(0.08)
        rig.freeze(0.01)  # the standby happens to wake first

    assert rig.in_flight(stall, 1).fly(sac, Role.ENGAGE, 2).completed and rig.standby.shared.turns.count == 0


def test_no_setpoint_follows_if_the_host_stalled_past_the_time_out_and_we_then_died(bench, sac):
    rig, counts = bench(wind=Wind.NONE).prepare().take_off(), []

    def stall_and_die():
        rig.run(0.3)
        counts.append(rig.autopilot.setpoints)
        rig.kill()

    with pytest.raises(Killed):
        rig.in_flight(stall_and_die, 1).fly(sac, Role.ENGAGE)
    assert rig.autopilot.setpoints == counts[0] and rig.modes.count(rig.profile.ours) == 1


@pytest.mark.parametrize("after_s", [-0.004, 0.1, 0.28])
def test_it_never_overrules_a_pilot(bench, sac, kind, after_s):
    rig = bench().prepare().take_off()
    rig.autopilot.radio_us = [1500] * 8

    def die():
        if after_s < 0:  # and the report of that is lost with the control process
            rig.switch_to(PILOTED[kind])
            rig.run(-after_s)
            list(iter(rig.transport.receive, b""))
        else:
            rig.then(after_s, lambda: rig.switch_to(PILOTED[kind]))
        rig.kill()

    with pytest.raises(Killed):
        rig.in_flight(die, 1).fly(sac, Role.ENGAGE)
    rig.run(3)
    assert rig.modes[2:] == [PILOTED[kind]] and rig.autopilot.orders.count(mavlink.MAV_CMD_DO_SET_MODE) == 1


def test_a_flight_whose_standby_has_stopped_hands_over(bench, sac):
    rig = bench().prepare().take_off()
    outcome = rig.in_flight(lambda: setattr(rig.standby, "is_alive", False), 1).fly(sac, Role.ENGAGE)
    assert "standby process stopped" in outcome.failure and outcome.statistics.flown_ns < 2.1 * SECOND
    rig.assert_holding(2)


def test_a_standby_that_stops_while_it_has_the_link_does_not_keep_it(bench, sac):
    rig = bench().prepare().take_off()

    def stop_with_the_link():
        rig.standby.is_alive = False
        rig.standby.shared.turns.count += 1

    rig.in_flight(stop_with_the_link, 1).fly(sac, Role.ENGAGE)
    assert rig.report.hand_over.words.startswith("handed over")
    rig.assert_holding(2)


@pytest.mark.parametrize("kind", ["ardupilot"])
def test_it_stays_while_our_silence_would_disarm_a_pilot_in_stabilize(bench, sac):
    rig = bench(wind=Wind.NONE).prepare().take_off()
    rig.autopilot.radio_us, rig.autopilot.is_throttle_zero = [1500] * 8, True

    def die():
        rig.then(0.1, lambda: rig.switch_to(ardupilot.STABILIZE)).then(4, lambda: rig.switch_to(ardupilot.LOITER))
        rig.kill()

    with pytest.raises(Killed):
        rig.in_flight(die, 0.5).fly(sac, Role.ENGAGE, math.inf)
    rig.run(3)
    assert rig.autopilot.armed and rig.modes[-2:] == [ardupilot.STABILIZE, ardupilot.LOITER]


@pytest.mark.parametrize("kind", ["ardupilot"])
def test_one_that_dies_while_we_stay_for_a_pilot_is_replaced(bench, sac):
    rig = bench(wind=Wind.NONE).prepare().take_off()
    rig.autopilot.radio_us = [1500] * 8

    def die():
        rig.standby.is_alive, rig.standby.start = False, lambda: setattr(rig.standby, "is_alive", True)

    rig.in_flight(lambda: rig.switch_to(ardupilot.STABILIZE), 0.2).then(0.2, die)
    rig.then(1.3, lambda: rig.offboard.stop()).fly(sac, Role.ENGAGE)
    assert rig.standby.is_alive and rig.autopilot.mode == ardupilot.STABILIZE
