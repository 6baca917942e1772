import numpy as np

from flightrt.control.timing import SECOND
from flightrt.firmware_interface.mavlink.messages import mavlink
from flightrt.firmware_interface.transport import Address
from flightrt.flight import run as flying
from flightrt.flight.config import FlightConfig
from flightrt.flight.offboard_options import OffboardOptions, Role
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.logs.rerun import remade_observations
from tests.rehearsing import X500, Bench


def test_a_mission_logs_its_checks_its_steps_and_what_the_autopilot_says(sac, tmp_path, monkeypatch):
    long_text = b"EKF3 lane switch " + b"x" * 33

    def speak():
        for number, piece in enumerate([long_text, b"and the rest"]):
            bench.autopilot.mav.statustext_send(mavlink.MAV_SEVERITY_WARNING, piece, 7, number)

    with Bench("ardupilot").prepare() as bench:
        bench.when(lambda: bench.autopilot.armed, lambda: None).then(1, speak)
        monkeypatch.setattr(flying, "MonotonicClock", lambda: bench)
        monkeypatch.setattr(flying, "open_transport", lambda _: bench.transport)
        monkeypatch.setattr(flying, "realtime", lambda: flying.ExitStack())
        options = OffboardOptions(Address.parse(bench.wire.link), Role.ARM)
        summary = flying.run_flight(
            FlightConfig(sac, X500, duration_s=1, label="mine.onnx"), options, log=tmp_path / "a.mcap"
        )
    log = read_log(tmp_path / "a.mcap")
    said = {kind: [event.text for event in log.events if event.kind == kind] for kind in {e.kind for e in log.events}}
    assert summary.completed and (log.facts.policy, log.facts.role, len(log.ticks)) == ("mine.onnx", "arm", 500)
    assert said["autopilot"] == [long_text.decode(), "and the rest"]
    assert said["preflight"] == [f"{check.name}: {check.found}" for check in summary.link.checks]
    assert said["handover"] == [summary.link.hand_over.words]
    assert (said["mission"][0], said["mission"][-1]) == ("ArduCopter, system 1, disarmed", "It landed and disarmed")
    assert log.events[0].flown_ns < 0 and [e.flown_ns for e in log.events if e.kind == "end"] == [SECOND]
    assert log.facts.rate_half_rise_s > X500.vehicle().rate_half_rise_s
    np.testing.assert_allclose(next(remade_observations(log, sac.contract))[0], log.ticks["observation"], atol=1e-5)
