"""Whole flights against the stand-in, in both dialects."""

import itertools
import math

import pytest
from pymavlink.dialects.v20 import all as mavlink

from flightrt.control.timing import SECOND
from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink import ardupilot, px4
from flightrt.flight.offboard_options import Role
from flightrt.runtime.injection import Injection
from flightrt.runtime.loop import Ending
from flightrt.sim_bridge.scenario import Wind
from flightrt.sim_bridge.standin.wires import Troubles
from flightrt.vehicle.geometry import Vec3
from tests.rehearsing import X500, Killed

MEDIA = pytest.mark.parametrize("medium", ["udp", pytest.param("pty,921600", marks=pytest.mark.heavy)])
PILOTED = {"px4": px4.POSITION, "ardupilot": ardupilot.RTL}


@MEDIA
@pytest.mark.parametrize("troubles", [Troubles(), Troubles(0.05, 0.05, 0.05, 0.05)], ids=["clean", "troubled"])
def test_it_arms_hovers_in_wind_and_lands(bench, sac, medium, troubles):
    rig = bench(medium, troubles=troubles)
    outcome = rig.fly(sac, duration_s=10, set_parameters=True)
    assert outcome.completed and outcome.score.rmse_m < 0.06 and outcome.statistics.fallback_ticks == 0
    assert (rig.report.landed, rig.report.hand_over.mode, rig.report.estimator_jumps) == (True, "Land", 0)
    rig.assert_landed()


@pytest.mark.parametrize("kind", ["ardupilot"])
def test_several_heartbeats_lost_in_a_row_set_off_no_failsafe(bench, sac):
    rig, beats = bench().prepare().take_off(), itertools.count()
    hear = rig.autopilot.hear

    def hear_one_beat_in_eight(message):
        if message.get_type() != "HEARTBEAT" or next(beats) % 8 == 0:
            hear(message)

    rig.autopilot.hear = hear_one_beat_in_eight
    assert rig.fly(sac, Role.ENGAGE, duration_s=3).failure is None


@pytest.mark.parametrize("seed", range(1, 4))
def test_commands_and_parameters_get_through_heavy_loss(bench, sac, seed):
    rig = bench(troubles=Troubles(loss=0.15, duplicates=0.1), seed=seed)
    assert (rig.fly(sac, duration_s=1, set_parameters=True).failure, rig.failed_checks()) == (None, {})
    rig.assert_landed()


@MEDIA
def test_a_hung_actor_costs_no_flight(bench, sac, medium):
    rig = bench(medium).prepare()
    outcome = rig.fly(sac, injections=(Injection.parse("hang@2"),), inject_confirmed=True)
    assert outcome.completed and (outcome.statistics.ticks, outcome.statistics.fallback_ticks) == (3000, 2000)
    assert outcome.score.max_error_m < 0.4
    rig.assert_landed()


def test_engage_takes_over_where_the_vehicle_is_and_hands_it_back(bench, sac):
    rig = bench().prepare().take_off(4)
    assert rig.fly(sac, Role.ENGAGE).completed
    assert rig.modes == [rig.profile.hold, rig.profile.ours, rig.profile.hold]
    assert rig.body.height_m == pytest.approx(4, abs=0.3) and rig.report.landed is None
    rig.assert_holding()


def test_watching_commands_nothing_and_is_never_system_255(bench, sac):
    rig = bench().take_off()
    parameters, heard, hear = dict(rig.autopilot.parameters), [], rig.autopilot.hear
    rig.autopilot.hear = lambda message: (heard.append(message), hear(message))
    outcome = rig.in_flight(lambda: rig.switch_to(rig.profile.land)).fly(sac, Role.WATCH)
    assert outcome.completed and outcome.statistics.fallback_ticks == 0
    assert {message.get_type() for message in heard} == {"HEARTBEAT", "COMMAND_LONG", "TIMESYNC", "PARAM_REQUEST_READ"}
    assert set(rig.autopilot.orders) == {mavlink.MAV_CMD_SET_MESSAGE_INTERVAL}
    assert 255 not in {message.get_srcSystem() for message in heard} and rig.autopilot.parameters == parameters


@MEDIA
def test_a_short_drop_is_flown_through(bench, sac, medium):
    rig = bench(medium).prepare()
    assert rig.in_flight(rig.cut).then(0.06, lambda: rig.cut(False, False)).fly(sac).completed
    rig.assert_landed()


@MEDIA
@pytest.mark.parametrize("down_s", [0.25, 0.8, pytest.param(4, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("cut", [(True, True), (True, False), (False, True)], ids=["both ways", "downlink", "uplink"])
def test_after_a_longer_drop_the_autopilot_has_the_vehicle_and_we_never_fly_again(bench, sac, medium, down_s, cut):
    rig = bench(medium).prepare().take_off()
    outcome = rig.in_flight(lambda: rig.cut(*cut)).then(down_s, lambda: rig.cut(False, False)).fly(sac, Role.ENGAGE)
    assert outcome.failure and rig.report.hand_over.acknowledged
    rig.run(8)
    assert rig.modes.count(rig.profile.ours) == 1 and rig.modes[-1] != rig.profile.ours
    assert rig.body.vehicle.max_tilt_deg < 90 and rig.body.hardest_landing_m_s < 1.2


def test_with_the_link_gone_for_good_it_says_so_and_the_failsafe_acts(bench, sac):
    rig = bench().prepare().take_off()
    outcome = rig.in_flight(rig.cut).fly(sac, Role.ENGAGE)
    assert "failsafe has to act" in outcome.failure and not rig.report.hand_over.acknowledged
    assert rig.modes[-1] != rig.profile.ours


@pytest.mark.parametrize("after_s", [0.05, 0.15, 1])
def test_a_pilot_who_took_over_during_a_drop_is_not_overruled(bench, sac, kind, after_s):
    rig = bench().prepare().take_off()
    rig.in_flight(rig.cut).then(after_s, lambda: rig.switch_to(PILOTED[kind])).then(0.15, lambda: rig.cut(False, False))
    rig.fly(sac, Role.ENGAGE)
    rig.run(3)
    assert rig.modes[-1] == PILOTED[kind]


@MEDIA
def test_nor_is_one_who_took_over_while_our_host_stalled(bench, sac, kind, medium):
    rig = bench(medium, wind=Wind.NONE).prepare().take_off()
    rig.in_flight(lambda: (rig.run(1), rig.switch_to(PILOTED[kind]), rig.run(0.3))).fly(sac, Role.ENGAGE)
    rig.run(3)
    assert rig.modes[-1] == PILOTED[kind]


def test_it_engages_only_from_a_hold_that_has_not_changed_and_is_no_failsafe(bench, sac):
    def fails(rig, words):
        assert words in rig.fly(sac, Role.ENGAGE).failure
        assert rig.autopilot.setpoints == 0 and set(rig.autopilot.orders) == {mavlink.MAV_CMD_SET_MESSAGE_INTERVAL}

    rig = bench(wind=Wind.NONE).prepare().take_off(8)
    rig.switch_to(rig.profile.land)
    fails(rig, "cannot engage from Land")
    rig = bench(wind=Wind.NONE).prepare().take_off(8)
    fails(
        rig.when(lambda: rig.offboard and rig.report.checks, lambda: rig.switch_to(rig.profile.land)),
        "changed the mode",
    )
    rig = bench(wind=Wind.NONE).prepare().take_off()
    rig.autopilot.send_heartbeat = rig.autopilot.senders[0] = lambda: rig.autopilot.mav.heartbeat_send(
        2, rig.autopilot.KIND, 129, rig.autopilot.mode, mavlink.MAV_STATE_CRITICAL
    )
    fails(rig, "in a failsafe")


@pytest.mark.parametrize("kind", ["px4"])
def test_px4_that_still_intends_offboard_gets_no_setpoint(bench, sac):
    rig = bench().prepare().take_off()
    rig.autopilot._intended = px4.OFFBOARD
    assert "in a failsafe" in rig.fly(sac, Role.ENGAGE).failure and rig.autopilot.setpoints == 0


def test_a_refused_engage_leaves_the_mode_alone(bench, sac):
    rig = bench().prepare().take_off()
    rig.autopilot.set_mode = lambda *_: rig.autopilot.REFUSED
    assert "refused to enter" in rig.fly(sac, Role.ENGAGE).failure
    assert rig.autopilot.orders.count(mavlink.MAV_CMD_DO_SET_MODE) == 1 and rig.report.hand_over is None


def test_arming_is_not_retried_once_the_pilot_has_changed_the_mode(bench, sac, kind):
    rig, hear = bench().prepare(), None

    def lose_the_first(message):
        if message.get_type() == "COMMAND_LONG" and message.command == 400 and not message.confirmation:
            rig.switch_to({"px4": px4.POSITION, "ardupilot": ardupilot.STABILIZE}[kind])
        else:
            hear(message)

    hear, rig.autopilot.hear = rig.autopilot.hear, lose_the_first
    assert "changed the mode" in rig.fly(sac).failure and not rig.autopilot.armed


def test_a_second_flight_follows_the_first(bench, sac):
    rig = bench().prepare()
    for _ in range(2):
        assert rig.fly(sac, duration_s=0.5).completed
        rig.run(5)
        assert not rig.autopilot.may_arm()
        while rig.transport.receive():
            pass


@MEDIA
def test_the_pilot_takes_over_for_good(bench, sac, kind, medium):
    rig, counts = bench(medium).prepare(), []
    rig.in_flight(
        lambda: (rig.switch_to(PILOTED[kind]), counts.append((rig.autopilot.setpoints, len(rig.autopilot.orders))))
    )
    outcome = rig.fly(sac)
    rig.run(3)
    assert "changed the mode to" in outcome.failure and rig.modes[-1] == PILOTED[kind]
    assert rig.autopilot.setpoints - counts[0][0] < 40 and len(rig.autopilot.orders) == counts[0][1]


def test_a_change_of_mode_during_take_off_ends_it_too(bench, sac):
    rig = bench().prepare()
    outcome = rig.when(lambda: rig.body.height_m > 1, lambda: rig.switch_to(rig.profile.hold)).fly(sac)
    assert "changed the mode to" in outcome.failure and rig.autopilot.setpoints == 0


@MEDIA
def test_after_a_loss_of_power_the_failsafe_that_pre_flight_checked_holds_the_vehicle(bench, sac, medium):
    rig = bench(medium).prepare()
    with pytest.raises(Killed):
        rig.in_flight(rig.lose_power).fly(sac)
    rig.assert_holding(8)


@pytest.mark.parametrize("stall_s", [0.21, 0.6])
def test_no_setpoint_follows_a_stall_longer_than_the_autopilot_s_time_out(bench, sac, stall_s):
    rig, counts = bench(wind=Wind.NONE).prepare().take_off(), []

    def stall():
        rig.run(stall_s)
        counts.append(rig.autopilot.setpoints)

    outcome = rig.in_flight(stall).fly(sac, Role.ENGAGE)
    rig.run(0.5)
    assert outcome.failure and rig.report.hand_over.acknowledged and rig.autopilot.setpoints == counts[0]
    assert rig.modes.count(rig.profile.ours) == 1 and rig.autopilot.mode != rig.profile.ours


@pytest.mark.parametrize("stage", ["pre-flight", "armed", "climbing", "engaging", "flying"])
def test_a_stop_at_any_stage_ends_on_the_ground(bench, sac, stage):
    rig = bench().prepare()
    conditions = {
        "pre-flight": lambda: rig.autopilot.orders,
        "armed": lambda: rig.autopilot.armed,
        "climbing": lambda: rig.body.height_m > 1,
        "engaging": lambda: rig.autopilot.setpoints,
        "flying": lambda: rig.autopilot.setpoints > 1000,
    }
    outcome = rig.when(conditions[stage], lambda: rig.offboard.stop()).fly(sac)
    assert (outcome.ending, outcome.failure) == (Ending.STOPPED, None)
    assert rig.report.hand_over is None if stage == "pre-flight" else rig.report.landed
    rig.assert_landed()


def test_an_internal_error_ends_in_an_acknowledged_hand_over(bench, sac):
    rig = bench().prepare().take_off()
    rig.in_flight(lambda: setattr(rig.offboard.flight.runner, "_evaluate", lambda: 1 / 0))
    assert "internal error: ZeroDivisionError" in rig.fly(sac, Role.ENGAGE).failure
    assert rig.report.hand_over.words.startswith("handed over")
    rig.assert_holding()


def test_a_law_that_cannot_give_a_finite_command_hands_over(bench, sac):
    rig = bench().prepare().take_off()

    def corrupt():
        rig.offboard.flight.law.settings.vehicle.max_thrust_m_s2 = math.nan

    assert "command was not finite" in rig.in_flight(corrupt).fly(sac, Role.ENGAGE).failure
    rig.assert_holding()


def test_a_command_that_is_not_finite_is_stopped_at_the_wire(bench, sac):
    rig = bench().prepare().take_off()

    def corrupt():
        setpoints, command = rig.offboard._link.setpoints, rig.offboard._link.command
        frame = setpoints.frame

        def spoil_one(now_ns):
            command.thrust_m_s2, setpoints.frame = math.nan, frame
            return frame(now_ns)

        setpoints.frame = spoil_one

    assert "out of range" in rig.in_flight(corrupt).fly(sac, Role.ENGAGE).failure
    rig.assert_holding()


def test_while_a_hand_over_is_refused_the_pid_keeps_flying_and_the_other_mode_is_tried(bench, sac):
    rig, set_mode, asked = bench().prepare().take_off(), None, []

    def refuse():
        nonlocal set_mode
        set_mode = rig.autopilot.set_mode
        rig.autopilot.set_mode = lambda *mode: asked.append(mode) or rig.autopilot.REFUSED
        rig.offboard.stop()

    def relent():
        position = rig.offboard.flight.link.state.translation.position_w
        assert rig.autopilot.mode == rig.profile.ours and math.hypot(position.x, position.y, position.z) < 0.4
        rig.autopilot.set_mode = set_mode

    outcome = rig.in_flight(refuse).then(4, relent).fly(sac, Role.ENGAGE)
    assert outcome.failure is None and rig.report.hand_over.acknowledged and len(set(asked)) == 2


def test_a_jump_of_the_estimator_does_not_move_the_vehicle(bench, sac):
    rig, places = bench(wind=Wind.NONE).prepare().take_off(), []

    def jump():
        places.append(Vec3(*(getattr(rig.body.state.translation.position_w, axis) for axis in "xyz")))
        rig.autopilot.origin_ned += Vec3(2.0, -1.0, 0.7)

    outcome = rig.in_flight(jump).then(3, jump).fly(sac, Role.ENGAGE)
    assert outcome.completed and (rig.report.estimator_jumps, outcome.statistics.fallback_ticks) == (2, 0)
    assert (places[1] - places[0]).norm() < 0.02


def test_a_signed_link_needs_the_key(bench, sac):
    key = bytes(range(32))
    rig = bench(key=key, troubles=Troubles(0.02, 0.02, 0.02, 0.02)).prepare()
    with pytest.raises(InputError, match="pass --signing-key"):
        rig.fly(sac)
    with pytest.raises(InputError, match="not signed with this key"):
        rig.fly(sac, key=bytes(32))
    rig.autopilot.mav.signing.timestamp = rig.offboard.session.signer._now()
    assert rig.fly(sac, duration_s=2, key=key).completed


@pytest.mark.parametrize(
    ("height_m", "role", "words"),
    [
        (None, Role.ENGAGE, "not armed and in the air"),
        (1.0, Role.ENGAGE, "under 1.5 m"),
        (3.0, Role.ARM, "not disarmed on the ground"),
    ],
)
def test_it_engages_only_when_armed_airborne_and_high_enough(bench, sac, height_m, role, words):
    rig = bench(wind=Wind.NONE).prepare()
    if height_m:
        rig.take_off(height_m)
    assert words in rig.fly(sac, role).failure
    assert rig.autopilot.setpoints == 0 and set(rig.autopilot.orders) == {mavlink.MAV_CMD_SET_MESSAGE_INTERVAL}


def test_a_refusal_to_arm_is_reported_and_not_retried_for_ever(bench, sac):
    rig = bench().prepare()
    carry_out = rig.autopilot._carry_out
    rig.autopilot._carry_out = lambda order: rig.autopilot.REFUSED if order.command == 400 else carry_out(order)
    assert "refused to arm" in rig.fly(sac).failure and rig.now_ns < 25 * SECOND
    rig.assert_landed()


def test_a_vehicle_heavier_than_its_file_is_weighed_and_flown_or_refused(bench, sac):
    def fly_as(mass_kg):
        rig = bench().prepare()
        airframe = X500.model_copy(update={"mass_kg": mass_kg})
        rig.autopilot.parameters[rig.profile.hover_parameter] *= (mass_kg / 2) ** 0.5
        return rig, rig.fly(sac, airframe=airframe)

    rig, outcome = fly_as(1.75)
    assert outcome.completed and outcome.score.rmse_m < 0.06
    assert rig.offboard.flight.link.setpoints._thrust.full_m_s2 == pytest.approx(17.1, rel=0.03)
    rig, outcome = fly_as(1.5)
    assert "times the thrust that the airframe file says" in outcome.failure and rig.autopilot.setpoints == 0
    rig.assert_landed()


def test_the_pid_can_fly_alone(bench):
    rig = bench().prepare()
    assert rig.fly(None).completed
    rig.assert_landed()
