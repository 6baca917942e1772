"""Waiting for the link and the vehicle, and flying at the pilot's switch."""

import math
import os

import psutil
import pytest
from pymavlink.dialects.v20 import all as mavlink

from flightrt.cli.flight_report import print_summary
from flightrt.control.timing import SECOND
from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink import ardupilot
from flightrt.flight.config import FlightConfig
from flightrt.flight.offboard_options import Announcer, Role
from flightrt.flight.run import Stop
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.loop import Ending
from flightrt.sim_bridge.scenario import Wind
from tests.rehearsing import X500

OFF, MIDDLE, ON = 1000, 1500, 2000


def move(rig, width_us):
    return lambda: setattr(rig.autopilot, "radio_us", [1500] * 6 + [width_us] if width_us else [])


def is_waiting(rig, times=1):
    return lambda: sum("Waiting for channel" in words for words in rig.said) >= times


@pytest.fixture
def rig(bench):
    rig = bench(wind=Wind.NONE).prepare().take_off()
    move(rig, OFF)()
    return rig


def test_the_switch_engages_and_hands_back_again_and_again(rig, sac):
    for flight in (1, 2):
        rig.when(is_waiting(rig, flight), move(rig, ON)).in_flight(move(rig, MIDDLE), 1)
    rig.when(is_waiting(rig, 3), lambda: rig.offboard.stop()).fly(sac, Role.ENGAGE, math.inf, engage_on=7)
    assert [(outcome.ending, outcome.failure) for outcome in rig.outcomes] == [(Ending.STOPPED, None)] * 3
    assert [round(outcome.statistics.flown_ns / SECOND) for outcome in rig.outcomes] == [1, 1, 0]
    assert rig.modes == [rig.profile.hold, rig.profile.ours] * 2 + [rig.profile.hold]


def test_a_switch_that_is_found_on_or_a_radio_that_returns_engages_nothing(rig, sac):
    move(rig, ON)()
    rig.when(is_waiting(rig), lambda: None).then(1, move(rig, None)).then(1, move(rig, ON))
    rig.then(4, lambda: rig.offboard.stop()).fly(sac, Role.ENGAGE, engage_on=7)
    assert rig.autopilot.setpoints == 0


def test_a_lost_radio_hands_back(rig, sac):
    rig.when(is_waiting(rig), move(rig, ON)).in_flight(move(rig, None), 0.5)
    rig.when(is_waiting(rig, 2), lambda: rig.offboard.stop()).fly(sac, Role.ENGAGE, math.inf, engage_on=7)
    assert rig.outcomes[0].statistics.flown_ns < 0.7 * SECOND and rig.autopilot.mode == rig.profile.hold


def test_a_switch_that_is_put_back_in_time_engages_nothing(rig, sac):
    rig.when(is_waiting(rig), move(rig, ON)).then(0.7, move(rig, OFF))
    rig.when(is_waiting(rig, 2), lambda: rig.offboard.stop()).fly(sac, Role.ENGAGE, engage_on=7)
    assert rig.modes == [rig.profile.hold]


def test_after_the_pilot_has_changed_the_mode_only_a_new_move_engages(rig, sac):
    rig.when(is_waiting(rig), move(rig, ON)).in_flight(lambda: rig.switch_to(rig.profile.hold), 0.5)
    rig.when(is_waiting(rig, 2), lambda: None).then(4, lambda: rig.offboard.stop()).fly(sac, Role.ENGAGE, engage_on=7)
    assert "changed the mode" in rig.outcomes[0].failure and rig.modes.count(rig.profile.ours) == 1


@pytest.mark.parametrize("kind", ["ardupilot"])
@pytest.mark.parametrize("freeze_s", [0, 3])
@pytest.mark.parametrize("mode", [ardupilot.STABILIZE, ardupilot.RTL])
def test_between_flights_no_failsafe_goes_off(rig, sac, mode, freeze_s):
    failsafes, rig.autopilot.is_throttle_zero = [], True
    rig.autopilot.put_in_the_air(15)
    rig.when(is_waiting(rig), move(rig, ON)).in_flight(lambda: rig.switch_to(mode), 0.2)
    rig.when(is_waiting(rig, 2), lambda: rig.freeze(freeze_s))
    rig.then(2, lambda: (failsafes.append(rig.autopilot.in_failsafe), rig.switch_to(ardupilot.LOITER)))
    rig.then(0.1, lambda: rig.offboard.stop()).fly(sac, Role.ENGAGE, engage_on=7)
    assert failsafes == [False] and rig.autopilot.armed and rig.modes[-2:] == [mode, ardupilot.LOITER]


def test_in_wind_the_switch_gets_the_vehicle_back_within_a_second(bench, sac):
    rig, modes = bench().prepare().take_off(), []
    move(rig, OFF)()
    rig.when(is_waiting(rig), move(rig, ON)).in_flight(move(rig, OFF), 1)
    rig.then(1, lambda: (modes.append(rig.autopilot.mode), rig.offboard.stop())).fly(sac, Role.ENGAGE, engage_on=7)
    assert modes == [rig.profile.hold]


def test_a_wait_is_not_held_up_by_the_failsafe_that_our_last_exit_set_off(rig, sac):
    assert all(rig.fly(sac, Role.ENGAGE, 0.1, wait=True).completed for _ in range(2))


@pytest.mark.parametrize("kind", ["ardupilot"])
def test_a_ground_station_is_noticed_when_it_comes_and_forgotten_when_it_has_gone(rig, sac):
    rig.when(is_waiting(rig), lambda: mavlink.MAVLink(rig.autopilot, 255, 190).heartbeat_send(6, 8, 0, 0, 0))
    rig.when(lambda: "checks to pass" in rig.said[-1], lambda: None).when(is_waiting(rig, 2), move(rig, ON))
    rig.in_flight(lambda: rig.offboard.stop(), 0.1).fly(sac, Role.ENGAGE, engage_on=7, wait=True)
    assert rig.outcome.statistics.ticks and not rig.outcome.failure


def test_it_waits_for_the_link_the_checks_and_the_vehicle(bench, sac, monkeypatch, tmp_path):
    rig, said, announcer = bench(wind=Wind.NONE), [], Announcer()
    announcer.say = said.append
    monkeypatch.setattr("flightrt.flight.run._RETRY_S", 0)
    rig.cut()
    rig.when(lambda: said, lambda: rig.cut(False, False))
    rig.when(lambda: "checks to pass" in said[-1], rig.prepare)
    rig.when(lambda: "hold position" in said[-1], lambda: None).then(0.1, rig.autopilot.put_in_the_air)
    config = FlightConfig(sac, X500, duration_s=0.5)
    summary = rig.run_flight(monkeypatch, config, tmp_path / "a.mcap", Role.ENGAGE, announcer, wait=True)
    assert summary.ok and summary.completed and len(read_log(tmp_path / "a.mcap").ticks) == 250
    assert "No autopilot's heartbeat" in said[0]


@pytest.mark.parametrize("kind", ["px4"])
def test_each_flight_has_its_own_log_and_summary_and_the_last_wait_is_no_flight(
    rig, sac, monkeypatch, tmp_path, capsys
):
    announcer, stop, summaries = Announcer(), Stop(), []
    announcer.say, announcer.finish = rig.said.append, summaries.append
    for flight in (1, 2):
        rig.when(is_waiting(rig, flight), move(rig, ON)).then(3, move(rig, OFF))
    rig.when(is_waiting(rig, 3), stop)
    config = FlightConfig(sac, X500, duration_s=math.inf)
    last = rig.run_flight(monkeypatch, config, tmp_path / "a.mcap", Role.ENGAGE, announcer, stop, engage_on=7)
    assert (last.ok, last.log) == (True, None) and sorted(p.name for p in tmp_path.iterdir()) == ["a-2.mcap", "a.mcap"]
    assert [len(read_log(summary.log.path).ticks) for summary in summaries] == [summary.ticks for summary in summaries]
    for summary in (*summaries, last):
        print_summary(summary, config)
    printed = capsys.readouterr().out
    assert printed.count("Flight stopped") == 2 and printed.endswith("with no flight under way.\n")


@pytest.mark.parametrize("kind", ["ardupilot"])
def test_an_announcer_that_fails_changes_no_ending(rig, sac, monkeypatch, tmp_path):
    class ClosedPipe(Announcer):
        def say(self, _):
            raise SystemExit(1)

        show = say

    rig.when(lambda: rig.autopilot.setpoints > 100, lambda: rig.switch_to(ardupilot.RTL))
    rig.run_flight(monkeypatch, FlightConfig(sac, X500), tmp_path / "a.mcap", Role.ENGAGE, ClosedPipe())
    rig.run(3)
    assert rig.modes[-1] == ardupilot.RTL and not rig.autopilot.armed


@pytest.mark.parametrize("kind", ["px4"])
def test_a_stick_is_no_switch(rig, sac):
    with pytest.raises(InputError, match="from 5 to 18"):
        rig.fly(sac, Role.ENGAGE, engage_on=3)


@pytest.mark.parametrize("kind", ["px4"])
def test_a_log_that_failed_during_the_wait_refuses_the_flight_and_the_next_has_a_new_one(
    rig, sac, tmp_path, monkeypatch
):
    announcer, stop, summaries = Announcer(), Stop(), []
    announcer.say, announcer.finish = rig.said.append, summaries.append

    def kill_recorder():
        (recorder,) = (child for child in psutil.Process().children() if str(tmp_path) in str(child.open_files()))
        recorder.kill()
        os.waitid(os.P_PID, recorder.pid, os.WEXITED | os.WNOWAIT)

    rig.when(is_waiting(rig), kill_recorder).then(0, move(rig, ON)).when(is_waiting(rig, 2), move(rig, OFF))
    rig.then(0.5, move(rig, ON)).when(is_waiting(rig, 3), stop)
    config = FlightConfig(sac, X500, duration_s=0.2)
    rig.run_flight(monkeypatch, config, tmp_path / "a.mcap", Role.ENGAGE, announcer, stop, engage_on=7)
    assert "the log cannot be written" in summaries[0].failure and summaries[0].ticks == 0
    assert summaries[1].log.ticks == summaries[1].ticks == 100
