from dataclasses import asdict

import numpy as np
import pytest

from flightrt.control.pid import Gains
from flightrt.control.timing import SECOND
from flightrt.firmware_interface.mavlink.messages import mavlink
from flightrt.flight.config import FlightConfig
from flightrt.flight.offboard_options import Role
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.logs.rerun import remade_observations
from tests.rehearsing import X500, Bench


def test_a_mission_logs_its_checks_its_steps_and_what_the_autopilot_says(sac, tmp_path, monkeypatch):
    long_text = b"EKF3 lane switch " + b"x" * 33

    def speak():
        for number, piece in enumerate([long_text, b"and the rest"]):
            bench.autopilot.mav.statustext_send(mavlink.MAV_SEVERITY_WARNING, piece, 7, number)

    with Bench("ardupilot", samples=True).prepare() as bench:
        bench.when(lambda: bench.autopilot.armed, lambda: None).then(1, speak)
        summary = bench.run_flight(
            monkeypatch, FlightConfig(sac, X500, duration_s=1, label="mine.onnx"), tmp_path / "a.mcap"
        )
    log = read_log(tmp_path / "a.mcap")
    said = {kind: [event.text for event in log.events if event.kind == kind] for kind in {e.kind for e in log.events}}
    assert summary.completed and (log.facts.policy, log.facts.role, len(log.ticks)) == ("mine.onnx", "arm", 500)
    assert said["autopilot"] == [long_text.decode(), "and the rest"]
    assert said["preflight"] == [f"{check.name}: {check.found}" for check in summary.link.checks]
    assert said["handover"] == [summary.link.hand_over.words]
    assert (said["mission"][0], said["mission"][-1]) == (
        "ArduCopter 4.6.0, system 1, disarmed",
        "It landed and disarmed",
    )
    assert log.events[0].flown_ns < 0 and [e.flown_ns for e in log.events if e.kind == "end"] == [SECOND]
    assert log.facts.rate_half_rise_s > X500.vehicle().rate_half_rise_s
    np.testing.assert_allclose(next(remade_observations(log, sac.contract))[0], log.ticks["observation"], atol=1e-5)
    imu, motors = log.samples["imu"], log.samples["motors"]
    imu, hovering = imu[imu["flown_ns"] < SECOND], motors[motors["flown_ns"] < SECOND]["outputs"][:, :4]
    assert len(imu) == pytest.approx(100, abs=2) and 9 < imu["specific_force_b"][:, 2].mean() < 12
    gyro = [np.interp(imu["flown_ns"], log.ticks["flown_ns"], rates) for rates in log.ticks["rates_b"].T]
    np.testing.assert_allclose(imu["rates_b"], np.transpose(gyro), atol=0.25)
    assert 1700 < hovering.mean() < 1850
    assert log.facts.outer_envelope[2] == pytest.approx(2.5, abs=0.2)


def test_a_watch_logs_the_autopilot_s_own_commands_and_the_gains_that_are_used_behind_it(sac, tmp_path, monkeypatch):
    with Bench("px4").take_off() as bench:
        bench.run_flight(monkeypatch, FlightConfig(sac, X500, duration_s=2), tmp_path / "a.mcap", Role.WATCH)
    log = read_log(tmp_path / "a.mcap")
    assert log.facts.gains == asdict(Gains(velocity_per_s=5.2, attitude_per_s=8.2))
    commands = log.samples["own_commands"]
    rolled = np.interp(commands["flown_ns"] + 0.06 * SECOND, log.ticks["flown_ns"], log.ticks["rates_b"][:, 0])
    assert np.corrcoef(commands["rates_b"][:, 0], rolled)[0, 1] > 0.9 and 0.7 < commands["thrust"].mean() < 0.9
    assert read_log(tmp_path / "a.mcap", ["position_w"]).samples == {}
