import json
import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import flightrt
from flightrt.control.faults import Fault
from flightrt.control.timing import SECOND
from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink.connection import excited_rates_hz
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight
from flightrt.flight.summary import summarize
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.log_reader import read_log
from flightrt.sim_bridge.mismatch import ModelMismatch
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import find_airframe
from tests.plant_link import AT_REST, PlantLink
from tests.rehearsing import X500
from tests.wrong_files import fly_on, misjudged

STILL = Scenario(spawn_m=0.0)


def excited(actor=None, airframe=X500, scenario=STILL):
    return FlightConfig(actor, airframe, scenario, duration_s=15, excite=True)


def fly(config, each_tick):
    """`each_tick(flight, seconds)` runs before each command goes out."""
    with closing(Flight(config, VirtualClock())) as flight:
        send = flight.link.send
        flight.link.send = lambda now_ns: (each_tick(flight, now_ns / SECOND), send(now_ns))
        return flight.fly()


def test_the_command_flies_it_logs_it_and_replays_it(cli):
    status, output, _ = cli(
        "run",
        "--excite",
        "--policy=sac.onnx",
        "--airframe=x500",
        "--lockstep",
        "--duration=15",
        "--log=a.mcap",
        "--json",
    )
    summary, log = json.loads(output), read_log("a.mcap")
    assert status == 0 and summary["excitation"]["is_enough"] and not summary["takeovers"]
    ticks = log.ticks
    added = np.column_stack([ticks["excitation_thrust_m_s2"], ticks["excitation_rates_b"]])
    np.testing.assert_allclose(ticks["command_rates_b"] - ticks["actor_rates_b"], added[:, 1:], atol=1e-5)
    assert not added[log.time_s < 1.5].any() and not added[log.time_s > 14.5].any()
    assert np.ptp(added[:, 0]) > 6 and abs(np.corrcoef(added.T) - np.eye(4)).max() < 0.2
    # The reference never goes under the hover, and ends there.
    from_hover_w = (ticks["goal_w"] - (0, 0, 1.5))[log.time_s > 4]
    assert from_hover_w[:, 2].min() > -0.01 and abs(from_hover_w).max() < 0.4 and abs(from_hover_w[-1]).max() < 0.02
    assert cli("replay", "a.mcap")[0] == 0


@pytest.mark.parametrize(
    ("name", "lag", "inertia"), [("crazyflie-brushed", 2, 2), ("x500-ordinary", 0.5, 2), ("heavy", 0.5, 0.5)]
)
def test_a_file_that_is_twice_wrong_flies_it_safely(name, lag, inertia):
    truth, scenario = find_airframe(name), Scenario(Wind.COMPOSITE, 0, 0.2, realistic=True)
    outcome = fly_on(truth, excited(None, misjudged(truth, lag, inertia), scenario))
    assert outcome.completed and outcome.score.whole_max_error_m < 0.6


@pytest.mark.parametrize(("fault", "axis"), [(Fault.OSCILLATION, "x"), (Fault.SPIN, "z")])
def test_a_real_fault_is_still_seen_and_stops_the_excitation(sac, fault, axis):
    gains = []

    def upset(flight, time_s):
        rates_b = flight.link.command.rates_b
        if time_s > 5 and not flight.statistics.switches:
            wrong = 3 * math.sin(25 * time_s) if fault is Fault.OSCILLATION else 4.0
            setattr(rates_b, axis, getattr(rates_b, axis) + wrong)
        elif flight.law.memory.status.cause:
            gains.append(flight.excitation.state.gain)

    first = fly(excited(sac), upset).statistics.switches[0]
    assert first.cause is fault and 5 < first.time_s < 10 and max(gains[100:]) == 0


def test_a_vehicle_with_no_thrust_to_spare_is_not_shaken_and_the_flight_fails():
    config = excited(scenario=replace(STILL, mismatch=ModelMismatch(mass_factor=1.72)))
    summary = summarize(config, fly(config, lambda *_: None), "nowhere", True)
    assert not summary.ok and "held back" in summary.failure and summary.excitation.flown_s < 2


def test_one_that_is_stopped_early_is_not_ok():
    config = excited()
    summary = summarize(config, fly(config, lambda flight, time_s: time_s > 3 and flight.stop()), "nowhere", True)
    assert summary.stopped and not summary.ok


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"goto": "1,0,2"}, "a route"),
        ({"setpoints": "udp:14999"}, "setpoints"),
        ({"no_fallback": True}, "guard"),
        ({"duration": math.inf}, "duration"),
        ({"duration": 5}, "from 15"),
        ({"policy": "sac-rotors.onnx"}, "each rotor"),
        ({"link": "udpin:127.0.0.1:14999"}, "only watching"),
    ],
)
def test_what_makes_no_sense_with_it_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        flightrt.fly(excite=True, **options)


def test_a_serial_line_gives_the_motors_room_or_is_refused():
    assert excited_rates_hz(921600, False, 250) == (250, 250)
    state_hz, sample_hz = excited_rates_hz(460800, False, 250)
    assert 125 <= state_hz < 250 and sample_hz >= 100
    with pytest.raises(InputError, match="921600"):
        excited_rates_hz(230400, False, 150)


def test_a_controller_excites_until_it_is_over_and_reset_forgets_it():
    link, controller, added = PlantLink(), flightrt.Controller("pid", "x500"), []
    assert controller.excitation is None
    controller.excite()
    while not controller.excitation.is_over:
        link.send(controller.step(state := link.read(), setpoint=flightrt.Setpoint([0, 0, 1.5])))
        added.append(controller.added)
        assert np.linalg.norm(state.position_w - (0, 0, 1.5)) < 1
    assert len(added) == pytest.approx(24 * 500, abs=15) and controller.excitation.is_enough
    assert np.std(added, axis=0).min() > 0.02 and all(command.ok for command in link.commands)
    controller.reset()
    fresh = flightrt.Controller("pid", "x500").step(AT_REST)
    assert controller.excitation is None and controller.step(AT_REST).rotors.tolist() == fresh.rotors.tolist()


def test_a_controller_adds_nothing_at_its_floor():
    controller = flightrt.Controller("pid", "x500", 100, floor=1.5)
    controller.excite()
    for _ in range(500):
        controller.step(AT_REST)
    assert controller.excitation.flown_s == 0
