"""Set-points into a running flight: from a program, a port and the sticks."""

import math
import multiprocessing
import socket
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from pymavlink import mavutil

from flightrt import InputError, Setpoint, SetpointStream, Stop, fly
from flightrt.cli.flight_report import print_summary
from flightrt.control.timing import SECOND
from flightrt.firmware_interface.transport import open_transport
from flightrt.flight.config import FlightConfig
from flightrt.flight.offboard_options import Role
from flightrt.flight.setpoints.config import StreamConfig
from flightrt.flight.setpoints.relay import Relay
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.log_reader import read_log
from flightrt.sim_bridge.scenario import Wind
from flightrt.vehicle.frames import swap_world
from flightrt.vehicle.geometry import Vec3
from tests.firmware_interface.mavlink.test_position_targets import POSITION, VELOCITY, target
from tests.flight.test_offboard_routes import place, speed
from tests.plant_link import AT_REST, PlantLink, row
from tests.rehearsing import X500, free_port

ONWARD = Setpoint(velocity_w=[2, 0, 0])


def in_simulator(monkeypatch, source, **options):
    """`source` is given the time flown before each tick, and what it gives is sent."""
    stream = SetpointStream()

    class Sending(VirtualClock):
        def spin_until(self, when_ns):
            if setpoint := source((when_ns - 2_000_000) / SECOND):
                stream.send(setpoint)
            return super().spin_until(when_ns)

    monkeypatch.setattr("flightrt.flight.run.VirtualClock", Sending)
    return fly(**{"airframe": "x500", "lockstep": True, "spawn": 0, "setpoints": stream} | options)


def test_a_set_point_is_in_the_command_of_the_next_tick():
    def commands(sent_after):
        stream, sent = SetpointStream(), []

        class Link:
            def read(self):
                return AT_REST

            def send(self, command):
                sent.append(row(command))
                if len(sent) == sent_after:
                    stream.send(ONWARD)

        fly(link=Link(), airframe="x500", duration=2, lockstep=True, setpoints=stream)
        return np.array(sent)

    assert np.argmax((commands(50) != commands(None)).any(axis=1)) == 50


def test_the_simulator_s_bounds_follow_the_fence_and_a_fault_is_told_everywhere(monkeypatch, tmp_path, capsys):
    def source(time_s):
        return Setpoint(velocity_w=[3, 0, -1]) if time_s < 5 else Setpoint([math.nan] * 3)

    summary = in_simulator(monkeypatch, source, radius=6, duration=6, log=tmp_path / "a.mcap")
    log, report = read_log(tmp_path / "a.mcap"), summary.setpoints
    np.testing.assert_allclose(log.ticks["position_w"][-1], [6, 0, 0.5], atol=0.05)
    assert summary.completed and summary.pilot == "actor"
    assert "Set-points: 3,000 from python" in [event.text for event in log.events]
    assert (report.received, report.faults) == (3000, {"fenced": 1, "invalid": 1}) and report.events[-1].time_s == 5
    told = [event for event in log.events if event.kind == "setpoints"]
    assert told[-1].flown_ns == 5 * SECOND and "brought to rest" in told[-1].text
    print_summary(summary, FlightConfig(None, X500))
    assert "5.000 s  A set-point was not finite" in capsys.readouterr().out


@pytest.mark.parametrize(("policy", "airframe"), [("sac.onnx", "x500-ordinary"), ("pid", "heavy")])
def test_a_flawed_vehicle_in_wind_keeps_up_with_a_violent_stream(monkeypatch, policy, airframe):
    asked = np.random.default_rng(2).normal(size=(12, 4)) * [6, 6, 2, 1.5]
    setpoints = [Setpoint(None, values[:3], heading_rate_rad_s=values[3]) for values in asked]
    options = {"policy": policy, "airframe": airframe, "realistic": True, "wind": "composite", "seed": 2}
    summary = in_simulator(monkeypatch, lambda time_s: setpoints[int(time_s / 1.3)], duration=15, **options)
    assert summary.completed and summary.pilot != "both" and summary.route.max_error_m < 0.4


def test_error_is_measured_from_what_was_asked(monkeypatch):
    summary = in_simulator(monkeypatch, lambda _: Setpoint([8, 0, 1.5]), radius=1, duration=4)
    assert summary.rmse_m == pytest.approx(7, abs=0.1) and summary.route.target == (8, 0, 1.5)


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_link_gets_back_a_vehicle_at_rest(is_stopped):
    stream, stop, speeds = SetpointStream(), Stop(), []

    class Link(PlantLink):
        def send(self, command):
            super().send(command)
            stream.send(ONWARD)
            speeds.append(np.linalg.norm(stream.state.velocity_w))
            if is_stopped and len(speeds) == 800:
                stop()

    link = Link()
    np.frombuffer(link.simulator.plant.bounds, np.float32)[:6] = -50, -50, 0, 50, 50, 50
    summary = fly("pid", link=link, airframe="x500", duration=4, lockstep=True, setpoints=stream, stop=stop)
    assert summary.ok and summary.stopped == is_stopped and max(speeds) > 1.9 and speeds[-1] < 0.2
    assert stream.state is None


def test_another_process_can_send_and_a_half_written_set_point_is_not_read():
    stream = SetpointStream()
    process = multiprocessing.get_context("spawn").Process(target=SetpointStream.send, args=(stream, ONWARD))
    process.start()
    process.join()
    stream.shared.letter[40] ^= 1
    assert stream.take(0) is None
    stream.shared.letter[40] ^= 1
    assert (stream.take(0), stream.take(0)) == (ONWARD.request, None)


def test_a_pymavlink_program_steers_the_simulator_and_hears_how_it_goes(monkeypatch):
    port, stop, heard = free_port(), Stop(), []

    def program():
        with closing(mavutil.mavlink_connection(f"udpout:127.0.0.1:{port}")) as connection:
            while not stop.requested:
                connection.mav.set_position_target_local_ned_send(0, 1, 1, 1, POSITION, 0.3, 0, -1.7, *[0] * 8)
                message = connection.recv_match(type="LOCAL_POSITION_NED", blocking=True, timeout=0.02)
                if message and math.dist((message.x, message.y, message.z), (0.3, 0, -1.7)) < 0.1:
                    heard.append(connection.messages["HEARTBEAT"])
                    stop()

    monkeypatch.setenv("MAVLINK20", "1")
    (thread := threading.Thread(target=program)).start()
    try:
        summary = fly("pid", setpoints=f"udp:{port}", spawn=0, duration=20, stop=stop, realtime=False)
    finally:
        stop()
        thread.join()
    assert heard and summary.stopped and summary.route.target == pytest.approx((0, 0.3, 1.7))


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"setpoints": "udp:0.0.0.0:14600"}, "Give signing_key="),
        ({"setpoints": "udp:port"}, "Give udp:PORT"),
        ({"setpoints": ONWARD}, "SetpointStream"),
        ({"setpoints": "rc"}, "Give its link="),
        ({"setpoints": "udp:14600", "lockstep": True}, "would outrun"),
        ({"setpoints": "udp:14600", "goto": "1,1,1"}, "both steer"),
        ({"setpoints": "udp:14600", "floor": 0}, "from 0.3 to 1.5"),
        ({"setpoints": "udp:14600", "radius": math.inf}, "from 0.2 to 200"),
        ({"radius": 3}, "belong to setpoints="),
        ({"setpoints": "rc", "link": "udpin:127.0.0.1:14600"}, "only watching"),
        ({"setpoints": "rc", "link": "udpin:127.0.0.1:14600", "engage": True, "floor": 1}, "floor=1.5 or more"),
        ({"setpoints": "rc", "link": "udpin:127.0.0.1:14600", "engage": True, "radius": 80}, "radius=50 or less"),
        ({"setpoints": "rc", "link": "udpin:127.0.0.1:14600", "arm": True, "floor": 4}, "above the take-off"),
    ],
)
def test_bad_options_are_refused_before_anything_is_opened(options, remedy):
    with pytest.raises(InputError, match=remedy):
        fly("pid", airframe="x500", **options)


def every_step(rig, action):
    step = rig.autopilot.step

    def stepping():
        step()
        if rig.autopilot.now_ns % 20_000_000 == 0:
            action(rig.offboard.flight.statistics.flown_ns / SECOND if rig.offboard else 0.0)

    rig.autopilot.step = stepping


def test_through_an_autopilot_a_port_has_its_local_frame_and_an_ending_is_at_rest(bench, sac):
    rig, port, mailbox, seen = bench(wind=Wind.NONE).prepare().take_off(3), free_port(), SetpointStream(), []
    start_w = place(rig)
    there_ned = rig.autopilot.origin_ned + swap_world(Vec3(*start_w.tolist()) + Vec3(1.0, -0.5, 0.5))
    transport = rig.enter_context(closing(open_transport(f"udpin:127.0.0.1:{port}")))
    relay, program = Relay(transport, mailbox, None, None), rig.enter_context(socket.socket(type=socket.SOCK_DGRAM))

    def send(flown_s):
        datagram = target(POSITION, there_ned) if flown_s < 3 else target(VELOCITY, velocity=(2, 0, 0))
        program.sendto(datagram, ("127.0.0.1", port))
        relay.poll(rig.now_ns)

    every_step(rig, send)
    for flown_s in (2.99, 4.5, 6.99):
        rig.in_flight(lambda: seen.append((place(rig), speed(rig))), flown_s)
    config = replace(StreamConfig.parse(f"udp:{port}", None, None, None, None), relayed=mailbox)
    outcome = rig.fly(sac, Role.ENGAGE, 7, setpoints=config)
    np.testing.assert_allclose(seen[0][0] - start_w, (1, -0.5, 0.5), atol=0.1)
    assert outcome.completed and not outcome.setpoints.faults and seen[1][1] > 1.8 and seen[2][1] < 0.15


def with_radio(rig):
    """Throttle is on channel 3, and the pitch stick is reversed."""
    is_px4, parameters = rig.profile.name == "PX4", rig.autopilot.parameters
    for channel, name in enumerate(("ROLL", "PITCH", "THROTTLE", "YAW"), 1):
        parameters[("RC_MAP_" if is_px4 else "RCMAP_") + name] = channel
        parameters |= {f"RC{channel}_MIN": 1100.0, f"RC{channel}_MAX": 1900.0}
        parameters[f"RC{channel}_TRIM"] = 1100.0 if name == "THROTTLE" else 1520.0
        is_reversed = name == "PITCH"
        parameters |= (
            {f"RC{channel}_REV": 1.0 - 2 * is_reversed} if is_px4 else {f"RC{channel}_REVERSED": int(is_reversed)}
        )
    rig.autopilot.radio_us = [1520, 1520, 1100, 1520]
    return rig


def test_the_sticks_steer_once_centred_down_to_the_floor_and_a_lost_radio_stops_it(bench, sac):
    rig, seen = with_radio(bench(wind=Wind.NONE).prepare().take_off(2.5)), {}
    forward_us = 1100 if rig.profile.name == "PX4" else 1900
    moves = {0.5: [1545, 1500, 1520, 1520], 1.2: [1520, forward_us, 1100, 1520], 3.5: []}

    def move(flown_s):
        rig.autopilot.radio_us = moves.get(flown_s, rig.autopilot.radio_us)
        attitude = rig.body.state.rotation.attitude
        seen[flown_s] = place(rig), speed(rig), 2 * math.atan2(attitude.z, attitude.w)

    for flown_s in (0.002, *moves, 5.0):
        rig.in_flight(lambda flown_s=flown_s: move(flown_s), flown_s)
    outcome = rig.fly(sac, Role.ENGAGE, 6.5, setpoints=StreamConfig(None))
    (start_w, _, heading_rad), (end_w, fastest, _) = seen[1.2], seen[3.5]
    assert np.linalg.norm(start_w - seen[0.002][0]) < 0.1 and fastest == pytest.approx(2, abs=0.15)
    assert math.atan2(*(end_w - start_w)[1::-1]) == pytest.approx(heading_rad, abs=0.1)
    assert 1.4 < rig.body.height_m < 1.7 and seen[5.0][1] < 0.15 and outcome.completed
    assert [event.fault for event in outcome.setpoints.events] == ["off_centre", "none", "fenced", "no_radio"]


def test_a_stop_at_speed_hands_the_autopilot_a_vehicle_at_rest(bench):
    rig, stream, speeds = bench(wind=Wind.NONE).prepare().take_off(), SetpointStream(), []
    every_step(rig, lambda _: stream.send(ONWARD))
    rig.in_flight(lambda: (speeds.append(speed(rig)), rig.offboard.stop()), 1.5)
    rig.when(lambda: rig.autopilot.mode == rig.profile.hold, lambda: speeds.append(speed(rig)))
    outcome = rig.fly(None, Role.ENGAGE, 20, setpoints=StreamConfig(stream))
    assert not outcome.failure and speeds[0] > 1.8 and speeds[1] < 0.3


@pytest.mark.parametrize("kind", ["px4"])
def test_a_vehicle_far_under_its_floor_is_not_taken_over(bench):
    outcome = bench().prepare().take_off().fly(None, Role.ENGAGE, setpoints=StreamConfig(SetpointStream(), floor_m=30))
    assert "under its floor of 30 m" in outcome.failure and not outcome.statistics.ticks


@pytest.mark.parametrize("kind", ["px4"])
def test_a_radio_that_is_not_calibrated_fails_pre_flight(bench, sac):
    rig = with_radio(bench().prepare().take_off())
    rig.autopilot.parameters["RC1_MAX"] = 1550.0
    outcome = rig.fly(sac, Role.ENGAGE, setpoints=StreamConfig(None))
    assert "Sticks" in outcome.failure and "roll, on channel 1" in rig.failed_checks()["Sticks"].found


@pytest.mark.parametrize("kind", ["px4"])
@pytest.mark.parametrize(("name", "value"), [("COM_RC_OVERRIDE", 3), ("MAN_OVERRIDE_SPD", 1.0)])
def test_sticks_that_would_take_px4_out_of_offboard_fail_pre_flight(bench, sac, name, value):
    rig = with_radio(bench().prepare())
    rig.autopilot.parameters[name] = value
    assert rig.fly(sac, setpoints=StreamConfig(None)).failure and name in rig.failed_checks()["Sticks"].remedy
