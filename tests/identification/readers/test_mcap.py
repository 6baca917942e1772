import os
from pathlib import Path

import numpy as np
import pytest

import flightrt
from flightrt.control.timing import Timing
from flightrt.flight.config import FlightConfig
from flightrt.flight.offboard_options import Role
from flightrt.identification.fit import identify
from flightrt.identification.readers import read_log
from flightrt.identification.result import NoAirframe
from flightrt.vehicle.intervals import Interval, Intervals
from flightrt.vehicle.thrust_curve import thrust_of
from tests.plant_link import PlantLink
from tests.rehearsing import X500, Bench
from tests.wrong_files import misjudged

WRONG = misjudged(X500, 2, 0.5)


def assert_is_the_x500(record):
    values = identify([record], X500.mass_kg, None).values
    for name, truth in (("thrust_to_weight", 1.743), ("rotor_lag_s", 0.025), ("roll_inertia_kg_m2", 0.0217)):
        assert values[name].basis == "measured" and values[name].value == pytest.approx(truth, rel=0.1)


def fly_own_link(link, log):
    assert flightrt.fly(link=link, airframe=WRONG, excite=True, duration=15, lockstep=True, log=log).ok
    return read_log(log)


def test_the_simulator_s_own_rate_loop_gives_its_motors(tmp_path):
    flightrt.fly("pid", airframe="x500", wind="composite", spawn=0, duration=4, lockstep=True, log=tmp_path / "a.mcap")
    link, controller, sent = PlantLink(), flightrt.Controller("pid", "x500"), []
    for _ in range(2000):
        link.send(controller.step(link.read()))
        sent.append(list(link.simulator.plant.body.throttles.shares))
    (signals,) = read_log(tmp_path / "a.mcap").stretches
    np.testing.assert_allclose(thrust_of(signals.rotors.values[:1900], 1.0), sent[1:1901], atol=1e-3)
    assert signals.excitation is None


def test_arms_that_the_flown_file_only_assumed_give_no_size(tmp_path):
    arm_m = Interval(value=X500.allocation.arm_m, low=0.1, high=0.4, basis="assumed")
    guessed = X500.model_copy(update={"format": 2, "intervals": Intervals(arm_m=arm_m)})
    flightrt.fly("pid", airframe=guessed, spawn=0, duration=3, rate=200, lockstep=True, log=tmp_path / "a.mcap")
    assert not read_log(tmp_path / "a.mcap").frame.is_to_scale


def test_a_link_that_obeys_the_rotors_gives_the_vehicle_and_not_its_file(tmp_path):
    link = PlantLink()
    link.simulator.plant.drive.on_rotors = True
    link.read = lambda read=link.read: read()._replace(specific_force_b=None)
    record = fly_own_link(link, tmp_path / "a.mcap")
    assert record.frame.has_own_rate_loop and any("no accelerometer" in note for note in record.notes)
    assert_is_the_x500(record)


def test_a_link_that_obeys_the_rates_gives_no_inertia(tmp_path):
    record = fly_own_link(PlantLink(), tmp_path / "a.mcap")
    values = identify([record], X500.mass_kg, None).values
    assert values["roll_inertia_kg_m2"].basis == "assumed" and values["rate_half_rise_s"].basis == "measured"
    assert values["rate_half_rise_s"].value == pytest.approx(X500.rate_half_rise_s, rel=0.1)


def test_an_autopilot_s_motors_come_by_its_parameters_and_on_its_clock(tmp_path, monkeypatch):
    config = FlightConfig(None, WRONG, timing=Timing(200), duration_s=15, excite=True)
    with Bench("px4", samples=True).prepare().take_off() as bench:
        assert bench.run_flight(monkeypatch, config, tmp_path / "a.mcap", Role.ENGAGE).ok
    record = read_log(tmp_path / "a.mcap")
    assert_is_the_x500(record)


def test_a_released_log_through_an_autopilot_is_refused_for_its_want_of_motors():
    path = Path(os.environ.get("FLIGHTRT_TEST_DATA", "absent"), "logs", "arducopter-stock-yaw-crash.mcap")
    if not path.is_file():
        pytest.skip("FLIGHTRT_TEST_DATA does not name a folder with that log")
    with pytest.raises(NoAirframe, match=r"no samples of the autopilot's motors.*own log"):
        read_log(path)
