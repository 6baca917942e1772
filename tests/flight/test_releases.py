"""Each release, and each way in which one differs, against the stand-in that imitates it."""

import pytest
from pymavlink.dialects.v20 import all as mavlink

from flightrt.control.timing import MILLISECOND
from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink import ardupilot, px4
from flightrt.firmware_interface.mavlink.releases import RELEASES
from flightrt.flight.offboard_options import Role
from flightrt.sim_bridge.scenario import Wind
from tests.rehearsing import Killed

ardupilot_only = pytest.mark.parametrize("kind", ["ardupilot"])
px4_only = pytest.mark.parametrize("kind", ["px4"])


@pytest.mark.parametrize(("kind", "release"), [(r.autopilot.value, str(r.first)) for r in RELEASES])
@pytest.mark.heavy
def test_each_release_is_flown_from_its_stock_parameters(bench, sac, release):
    rig = bench(release=release)
    outcome = rig.fly(sac, duration_s=4, set_parameters=True)
    assert (outcome.completed, outcome.statistics.fallback_ticks, rig.report.version) == (True, 0, release)
    assert outcome.score.rmse_m < 0.08
    rig.assert_landed()


@pytest.mark.parametrize(
    ("kind", "release", "remedy"),
    [
        ("px4", "1.13.3", "Update it to 1.14.0"),
        ("px4", "1.19.0", "--release"),
        ("ardupilot", "4.4.4", "Update it to 4.5.2"),
        ("ardupilot", "4.5.1", "Update it to 4.5.2"),
        ("ardupilot", "4.7.0-dev", "--release"),
        ("ardupilot", "4.8.0", "--release"),
    ],
)
def test_any_other_is_only_watched(bench, sac, release, remedy):
    rig = bench(release=release)
    stock = dict(rig.autopilot.parameters)
    assert "Release" in rig.fly(sac, set_parameters=True).failure and remedy in rig.failed_checks()["Release"].remedy
    assert rig.fly(sac, Role.WATCH, 0.1).completed
    assert rig.autopilot.parameters == stock and set(rig.autopilot.orders) == {mavlink.MAV_CMD_SET_MESSAGE_INTERVAL}


@ardupilot_only
def test_the_user_may_vouch_for_a_newer_release_but_not_for_an_older_or_a_known_one(bench, sac):
    assert bench(release="4.8.0").prepare().fly(sac, duration_s=0.1, release="4.7").completed
    assert "Release" in bench(release="4.5.1").prepare().fly(sac, release="4.5").failure
    with pytest.raises(InputError, match=r"reports 4\.7\.1"):
        bench(release="4.7.1").fly(sac, release="4.6")


def test_one_that_gives_no_version_is_only_watched(bench, sac):
    rig = bench().prepare()
    del rig.autopilot.senders[mavlink.MAVLINK_MSG_ID_AUTOPILOT_VERSION]
    assert rig.fly(sac).failure and rig.failed_checks()["Release"].found == "not reported"


@ardupilot_only
def test_in_4_7_no_limit_on_turning_is_a_large_one_and_not_zero(bench, sac):
    rig = bench(release="4.7").prepare()
    assert rig.autopilot.parameters["ATC_ACC_R_MAX"] == 8000
    rig.autopilot.parameters["ATC_ACC_R_MAX"] = 0.0
    assert rig.fly(sac).failure and rig.failed_checks().keys() == {"ATC_ACC_R_MAX"}


@ardupilot_only
@pytest.mark.parametrize("name", ["ACRO_RP_RATE_TC", "PILOT_Y_RATE_TC", "PILOT_THR_FILT"])
def test_smoothing_for_the_sticks_is_refused(bench, sac, name):
    rig = bench().prepare()
    rig.autopilot.parameters[name] = 0.15
    assert rig.fly(sac).failure and rig.failed_checks().keys() == {name}


@ardupilot_only
@pytest.mark.parametrize("mode", [ardupilot.STABILIZE, ardupilot.ACRO, ardupilot.RTL])
@pytest.mark.parametrize("when", ["in flight", "just after the hand-over"])
def test_our_exit_neither_disarms_nor_overrules_a_pilot(bench, sac, mode, when):
    rig = bench(wind=Wind.NONE).prepare().take_off(8)
    rig.autopilot.radio_us, rig.autopilot.is_throttle_zero = [1500] * 8, True
    if when == "in flight":
        rig.in_flight(lambda: rig.switch_to(mode), 0.2)
    else:
        rig.when(lambda: rig.offboard and rig.report.hand_over, lambda: None).then(0.7, lambda: rig.switch_to(mode))
    rig.then(3, lambda: rig.switch_to(ardupilot.LOITER)).fly(sac, Role.ENGAGE, 0.5)
    assert rig.autopilot.in_failsafe and any("Staying" in words for words in rig.said)
    rig.switch_to(mode)
    rig.run(2)
    assert rig.autopilot.armed and rig.modes[-3:] == [mode, ardupilot.LOITER, mode]


def ground_station(rig, system):
    other = mavlink.MAVLink(rig.autopilot, system, 190)
    rig.autopilot.periods_ns[-1] = 300 * MILLISECOND
    rig.autopilot.senders[-1] = lambda: other.heartbeat_send(mavlink.MAV_TYPE_GCS, 8, 0, 0, 0)


@ardupilot_only
@pytest.mark.parametrize(("radio_us", "advice"), [([], "fit one first"), ([1500] * 8, "sticks are a radio's")])
def test_our_advice_on_a_ground_station_never_takes_a_pilot_s_sticks(bench, sac, radio_us, advice):
    rig = bench()
    rig.autopilot.radio_us = radio_us
    ground_station(rig, 255)
    rig.fly(sac, set_parameters=True)
    remedy = rig.failed_checks()["Failsafe source"].remedy
    assert advice in remedy and "joystick" in remedy and rig.autopilot.parameters["SYSID_MYGCS"] == 255


@ardupilot_only
def test_a_ground_station_anywhere_in_4_7_s_range_would_hide_our_loss(bench, sac):
    rig = bench(release="4.7").prepare()
    rig.autopilot.parameters |= {"MAV_GCS_SYSID": 250, "MAV_GCS_SYSID_HI": 255}
    ground_station(rig, 255)
    assert rig.fly(sac).failure and rig.failed_checks().keys() == {"Failsafe source"}


@px4_only
def test_with_no_current_mode_the_pilot_is_still_seen_at_once(bench, sac):
    rig, counts = bench(release="1.14").prepare().take_off(), []
    rig.in_flight(lambda: (rig.switch_to(px4.POSITION), counts.append(rig.autopilot.setpoints)), 0.5)
    assert "changed the mode to Position" in rig.fly(sac, Role.ENGAGE).failure
    assert rig.autopilot.setpoints - counts[0] < 40


@px4_only
def test_with_no_current_mode_the_standby_hands_over_too(bench, sac):
    rig = bench(release="1.15").prepare().take_off()
    with pytest.raises(Killed):
        rig.in_flight(rig.kill, 0.5).fly(sac, Role.ENGAGE)
    assert rig.standby.watch.hand_over.words == "handed over to Hold"


@px4_only
def test_position_at_a_board_s_rate_is_flown_and_a_slower_one_blames_the_estimator(bench, sac):
    rig = bench().prepare()
    rig.autopilot.position_period_ns = 12 * MILLISECOND
    outcome = rig.fly(sac, duration_s=4)
    assert outcome.completed and outcome.score.rmse_m < 0.08
    rig.autopilot.position_period_ns = 20 * MILLISECOND
    assert rig.fly(sac).failure and "EKF2_PREDICT_US" in rig.failed_checks()["Position rate"].remedy


def test_a_time_out_that_passed_before_still_flies_and_is_shortened_on_request(bench, sac):
    rig = bench().prepare()
    name = rig.profile.timeout_parameter
    rig.autopilot.parameters[name] = 0.2
    rig.fly(sac, Role.WATCH, 0.1)
    assert not rig.failed_checks() and rig.autopilot.parameters[name] == 0.2
    rig.fly(sac, Role.WATCH, 0.1, set_parameters=True)
    assert rig.autopilot.parameters[name] == pytest.approx(0.1)


@pytest.mark.parametrize("kind", ["ardupilot"])
def test_a_failsafe_that_opens_the_gripper_is_refused_and_left_for_the_owner_to_change(bench, sac):
    rig = bench().prepare()
    rig.autopilot.parameters["FS_OPTIONS"] = 56
    rig.fly(sac, set_parameters=True)
    assert "gripper" in rig.failed_checks()["Failsafe action"].found and rig.autopilot.parameters["FS_OPTIONS"] == 56
