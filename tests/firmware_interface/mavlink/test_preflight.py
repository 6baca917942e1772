import pytest
from pymavlink.dialects.v20 import all as mavlink

from flightrt.control.timing import MILLISECOND
from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink.connection import state_rate_hz
from flightrt.firmware_interface.mavlink.profile import MotorMap, ThrustMap
from flightrt.flight.offboard_options import Role
from flightrt.vehicle.airframe import RateLoop, find_airframe
from tests.rehearsing import X500

STOCK_FAILURES = {
    "px4": {"COM_OF_LOSS_T", "COM_OBL_RC_ACT"},
    "ardupilot": {
        "GUID_OPTIONS",
        "ATC_ANGLE_BOOST",
        "ATC_ACCEL_R_MAX",
        "ATC_ACCEL_P_MAX",
        "ATC_ACCEL_Y_MAX",
        "GUID_TIMEOUT",
    }
    | {"FS_GCS_ENABLE", "FS_GCS_TIMEOUT", "FS_OPTIONS"},
}
ardupilot_only = pytest.mark.parametrize("kind", ["ardupilot"])


def refused(rig, sac, **options):
    assert "pre-flight failed" in rig.fly(sac, **options).failure
    assert rig.autopilot.setpoints == 0 and set(rig.autopilot.orders) == {mavlink.MAV_CMD_SET_MESSAGE_INTERVAL}
    assert all(check.remedy for check in rig.failed_checks().values())
    return rig.failed_checks()


def test_stock_parameters_are_refused_and_left_alone(bench, sac, kind):
    rig = bench()
    stock = dict(rig.autopilot.parameters)
    assert refused(rig, sac).keys() == STOCK_FAILURES[kind] and rig.autopilot.parameters == stock


def test_on_request_only_what_failed_is_changed(bench, sac, kind):
    rig = bench()
    rig.autopilot.parameters |= {} if kind == "px4" else {"GUID_OPTIONS": 3}
    stock = dict(rig.autopilot.parameters)
    rig.fly(sac, Role.WATCH, 0.1, set_parameters=True)
    changed = {name: value for name, value in rig.autopilot.parameters.items() if value != stock[name]}
    assert not rig.failed_checks() and changed.keys() == STOCK_FAILURES[kind]
    assert (
        changed.items() >= ({"COM_OBL_RC_ACT": 5} if kind == "px4" else {"GUID_OPTIONS": 11, "FS_OPTIONS": 24}).items()
    )


def test_no_parameter_changes_on_an_armed_vehicle(bench, sac, kind):
    rig = bench().take_off()
    assert refused(rig, sac, role=Role.ENGAGE, set_parameters=True).keys() == STOCK_FAILURES[kind]


def test_a_value_that_does_not_read_back_fails(bench, sac):
    rig = bench()
    rig.autopilot.from_wire = lambda name, _: rig.autopilot.parameters[name]
    assert "did not keep" in refused(rig, sac, set_parameters=True)[rig.profile.timeout_parameter].remedy


def test_a_parameter_that_cannot_be_read_fails(bench, sac, kind):
    rig, name = bench().prepare(), {"px4": "MAV_FWDEXTSP", "ardupilot": "ATC_RATE_FF_ENAB"}[kind]
    del rig.autopilot.parameters[name]
    assert refused(rig, sac).keys() == {name}


def test_rates_are_measured_and_not_taken_on_trust(bench, sac):
    rig = bench().prepare()
    set_interval = rig.autopilot.set_interval
    rig.autopilot.set_interval = lambda number, interval_us: set_interval(
        number, 20_000 if number == 32 else interval_us
    )
    failed = refused(rig, sac)
    assert failed.keys() == {"Position rate"} and failed["Position rate"].found in ("49 Hz", "50 Hz", "51 Hz")


def test_a_stream_whose_request_was_lost_behind_a_repeated_acknowledgement_is_asked_for_again(bench, sac):
    rig, asked = bench().prepare(), set()
    set_interval = rig.autopilot.set_interval
    rig.autopilot.set_interval = lambda number, us: (
        set_interval(number, us) if number in asked else asked.add(number) or 0
    )
    assert rig.fly(sac, duration_s=0.1).completed


def test_a_slow_link_fails(bench, sac):
    rig, waiting = bench().prepare(), []
    exchange = rig.wire.exchange

    def delayed(now_ns, frames):
        waiting.append((now_ns + 50 * MILLISECOND, frames))
        return exchange(now_ns, waiting.pop(0)[1] if waiting[0][0] <= now_ns else [])

    rig.wire.exchange = delayed
    assert refused(rig, sac).keys() == {"Delay"}


def test_another_vehicle_s_airframe_fails(bench, sac):
    assert refused(bench().prepare(), sac, airframe=find_airframe("x500-aerial-gym")).keys() == {"Hover thrust"}


def test_a_vehicle_beyond_what_the_actor_was_trained_on_fails(bench, sac):
    sluggish = X500.model_copy(update={"rate_loop": RateLoop(gain_per_s=3)})
    assert refused(bench().prepare(), sac, airframe=sluggish).keys() == {"Pilots"}


def chatter(rig, system, kind, autopilot):
    other = mavlink.MAVLink(rig.autopilot, system, 1)
    rig.autopilot.periods_ns[-1] = 300 * MILLISECOND
    rig.autopilot.senders[-1] = lambda: (
        other.heartbeat_send(kind, autopilot, 0, 12345, 0),
        other.local_position_ned_send(2**30, 50, 50, 50, 9, 9, 9),
    )


@ardupilot_only
def test_a_ground_station_that_would_mask_the_failsafe_fails_until_it_has_its_own_number(bench, sac):
    rig = bench().prepare()
    chatter(rig, 255, mavlink.MAV_TYPE_GCS, mavlink.MAV_AUTOPILOT_INVALID)
    assert refused(rig, sac).keys() == {"Failsafe source"}
    rig.autopilot.parameters["SYSID_MYGCS"] = 250
    assert rig.fly(sac, duration_s=1).completed and rig.autopilot._station_ns


def test_of_two_vehicles_one_must_be_chosen_and_the_other_is_then_ignored(bench, sac):
    rig = bench().prepare()
    chatter(rig, 2, mavlink.MAV_TYPE_QUADROTOR, mavlink.MAV_AUTOPILOT_PX4)
    assert refused(rig, sac).keys() == {"One vehicle"}
    outcome = rig.fly(sac, system=1)
    assert outcome.completed and outcome.score.rmse_m < 0.06


@pytest.mark.parametrize(
    ("baud", "signed", "loop_hz", "words"),
    [
        (57_600, False, 100, "5,760 bytes a second, which at 84 bytes for attitude and position is 68 Hz"),
        (57_600, True, 0, "at 110 bytes for attitude and position is 52 Hz"),
        (230_400, False, 500, "lower --rate to 384"),
    ],
)
def test_a_line_that_is_too_slow_is_refused_with_the_arithmetic(baud, signed, loop_hz, words):
    with pytest.raises(InputError, match=words):
        state_rate_hz(baud, signed, loop_hz)


def test_streams_are_fitted_to_the_line():
    assert [state_rate_hz(baud, False, 250) for baud in (230_400, 921_600, None)] == [203, 250, 250]


@pytest.mark.parametrize(
    ("motors", "field"), [(MotorMap(0.0), 0.592), (MotorMap(1.0), 0.350), (MotorMap(0.65, 0.15, 0.95), 0.391)]
)
def test_the_thrust_field_at_a_hover_of_35_percent(motors, field):
    thrust = ThrustMap(motors, 1.0, 9.81 / 0.35)
    assert thrust.field(9.81) == pytest.approx(field, abs=0.001)
    assert thrust.thrust_m_s2(thrust.field(9.81)) == pytest.approx(9.81)
    assert 0 < thrust.field(0) < thrust.field(5) < thrust.field(20) < thrust.field(100) == pytest.approx(1)
