import json
import math
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import flightrt
from flightrt.control.faults import Fault
from flightrt.control.path_limits import LinkLimits
from flightrt.control.stream_shaping import StreamLimits
from flightrt.control.timing import SECOND
from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.connection import connect, excited_rates_hz, request_streams
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.firmware_interface.transport import Address
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight
from flightrt.flight.offboard_options import Role
from flightrt.flight.setpoints.config import StreamConfig
from flightrt.flight.summary import summarize
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.loop import Ending
from flightrt.sim_bridge.mismatch import ModelMismatch
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import find_airframe
from flightrt.workflows.replay import replay_log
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


def test_a_flight_that_adapted_replays_with_the_figures_that_flew(tmp_path):
    log, options = tmp_path / "a.mcap", {"rate": 100, "duration": 15, "seed": 2}
    summary = flightrt.fly("sac.onnx", airframe="heavy", excite=True, realistic=True, lockstep=True, log=log, **options)
    assert "--policy pid" in summary.failure and read_log(log).ticks["excitation_lag_steps"].any()
    comparison = replay_log(log, None, None, None, (0, math.inf), None).comparison
    assert comparison.exact and max(difference.max for difference in comparison.commands) < 1e-4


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


def figures(controller):
    settings = controller._law.settings
    return bytes(settings.vehicle), bytes(settings.gains)


def step_for(controller, link, seconds):
    for _ in range(round(seconds * 500)):
        link.send(controller.step(link.read()))


@pytest.mark.parametrize(
    "end",
    [
        lambda controller: controller.follow(flightrt.Trajectory([0, 2], [[0, 0, 1.5], [0.2, 0, 1.5]])),
        lambda controller: controller.step(AT_REST, setpoint=flightrt.Setpoint(velocity_w=[0.1, 0, 0])),
        lambda controller: controller.step(AT_REST, dt_s=24.0),
    ],
    ids=["path", "stream", "time"],
)
def test_nothing_that_the_marker_has_not_borne_out_outlives_an_excitation(end):
    controller = flightrt.Controller("pid", "x500")
    before = figures(controller)
    controller.excite()
    step_for(controller, PlantLink(), 0.6)
    assert all(now != then for now, then in zip(figures(controller), before, strict=True))
    end(controller)
    assert figures(controller) == before and controller.excitation.is_over and not controller.added.any()


def test_what_was_learnt_on_the_rotors_stays_until_a_reset():
    controller, link = flightrt.Controller("pid", "heavy"), PlantLink()
    link.simulator = FlightConfig(None, controller.airframe, replace(STILL, realistic=True)).simulator()
    before = figures(controller)
    controller.excite()
    step_for(controller, link, 2)
    controller.step(link.read(), dt_s=24.0)
    learnt = figures(controller)
    assert learnt[0] != before[0] and learnt[1] == before[1]
    controller.reset()
    assert figures(controller) == before
    controller.excite()
    controller.step(AT_REST)
    assert controller._law.settings.vehicle.inertia_kg_m2.x == pytest.approx(controller.airframe.inertia[0])


def test_a_link_that_obeys_rates_does_not_pass_for_a_huge_inertia():
    controller = flightrt.Controller("pid", "crazyflie-brushed", floor=2.0)
    before = figures(controller)
    controller.excite()
    step_for(controller, PlantLink(airframe="crazyflie-brushed"), 1)
    assert figures(controller) == before


@pytest.mark.parametrize("kind", ["px4"])
def test_the_fast_streams_are_put_back_on_leaving(bench, monkeypatch):
    rig, fast = bench(wind=Wind.NONE).prepare(), {messages.SCALED_IMU.id, messages.SERVO_OUTPUT_RAW.id}
    monkeypatch.setattr("tests.rehearsing.FlightConfig", partial(FlightConfig, excite=True))
    rig.when(lambda: fast <= set(rig.autopilot.periods_ns), lambda: None)
    rig.when(lambda: "Waiting for channel" in rig.said[-1], lambda: rig.offboard.stop())
    assert not rig.fly(None, Role.ENGAGE, 15, engage_on=7).failure
    assert not fast & set(rig.autopilot.periods_ns)


@pytest.mark.parametrize("kind", ["px4"])
@pytest.mark.parametrize("went_well", [False, True])
def test_a_stopped_wait_for_the_switch_is_ok_once_an_excitation_went_well(bench, monkeypatch, went_well):
    config = excited()
    with closing(Flight(config, VirtualClock())) as flight:
        idle = summarize(config, flight.outcome(Ending.STOPPED), "nowhere", True)
    flights = iter([(replace(idle, ok=went_well, ticks=7500), False), (idle, True)])
    monkeypatch.setattr("flightrt.flight.run._Surroundings.fly", lambda *_: next(flights))
    assert bench().run_flight(monkeypatch, config, None, Role.ENGAGE, engage_on=7).ok is went_well


@pytest.mark.parametrize("kind", ["ardupilot"])
def test_a_line_with_no_room_for_samples_is_cleared_of_an_earlier_flight_s(bench):
    rig = bench()
    session = Session(rig.transport, rig, None)
    connect(session, Address.parse(rig.wire.link))
    rig.autopilot.periods_ns[messages.SCALED_IMU.id] = SECOND // 250
    request_streams(session, rig.profile, 50, 0)
    assert messages.SCALED_IMU.id not in rig.autopilot.periods_ns


@pytest.mark.parametrize("realistic", [False, True])
def test_a_stream_in_the_simulator_is_limited_by_the_rate_loop_that_flies(realistic):
    airframe, stream = find_airframe("hexacopter"), StreamConfig.parse(flightrt.SetpointStream(), *[None] * 4)
    config = FlightConfig(None, airframe, replace(STILL, realistic=realistic), setpoints=stream)
    expected, other = (StreamLimits.of(airframe, LinkLimits(on_rotors=on)) for on in (realistic, not realistic))
    with closing(Flight(config, VirtualClock())) as flight:
        assert flight.steering.limits == expected != other
