"""Streamed set-points: how closely they are flown, and what they cost a step and a tick."""

import multiprocessing
import socket
import time

import numpy as np
import pytest

import flightrt
from benchmarks.timing import from_python, race
from tests.firmware_interface.mavlink.test_position_targets import POSITION, target
from tests.plant_link import AT_REST
from tests.rehearsing import free_port
from tests.streams import HOME_W, Flown, circle, lengths, sent_at

TRAIL_S = 0.53
"""How far the x500 flies behind positions that come alone."""


@pytest.mark.parametrize("policy", ["sac.onnx", "pid"])
@pytest.mark.parametrize(("given", "parts"), [("position", 1), ("and velocity", 2), ("and acceleration", 3)])
def test_a_circle_is_flown_from_a_stream_with_jitter(policy, given, parts, record):
    row = {"policy": policy, "given": given}
    for speed in (1, 2):

        def setpoint_at(time_s, speed=speed):
            place_w, *rates = circle(time_s, speed)
            return flightrt.Setpoint(HOME_W + place_w, *rates[: parts - 1])

        for rate_hz, jitter_s in ((10, 0.01), (50, 0.005), (500, 0.002)):
            times_s, places, commands = Flown(policy).run(15, sent_at(rate_hz, setpoint_at, jitter_s))
            late_s = TRAIL_S if parts == 1 else 0
            rmse_m = np.sqrt(np.mean(lengths(places - circle(times_s - late_s, speed)[0])[2500:] ** 2))
            row[f"{speed} m/s, {rate_hz} Hz"] = round(1000 * rmse_m)
            assert rmse_m < (0.15 if parts == 1 else 0.05) and len({command.pilot for command in commands}) == 1
    record("RMSE in mm on a streamed circle of 1 m radius, x500, still air, from 5 to 15 s", row)


def test_a_stream_costs_a_step_little(record):
    controllers = {name: flightrt.Controller(airframe="x500") for name in ("hover", "stream")}
    setpoints = [flightrt.Setpoint(HOME_W + circle(step / 500)[0] / 100) for step in range(1571)]
    peers = {
        "hover": from_python(lambda _: controllers["hover"].step(AT_REST), setpoints),
        "stream": from_python(lambda setpoint: controllers["stream"].step(AT_REST, setpoint=setpoint), setpoints),
        "making a Setpoint": from_python(flightrt.Setpoint, [HOME_W]),
    }
    steps = race(peers, paced=False)
    record("Controller.step with a new set-point on each (us, p50 / p99)", steps)
    assert steps["stream"].p50_us < steps["hover"].p50_us + 3


def _send(port, pause_s):
    datagram = target(POSITION, (0, 0, -1.5))
    with socket.socket(type=socket.SOCK_DGRAM) as program:
        while True:
            program.sendto(datagram, ("127.0.0.1", port))
            time.sleep(pause_s)


def test_a_busy_port_does_not_slow_a_tick(record):
    ticks = {"hover": flightrt.fly(duration=4).tick_us}
    for name, pause_s in (("50 Hz", 0.02), ("as fast as it can", 0.0)):
        sender = multiprocessing.get_context("spawn").Process(target=_send, args=(port := free_port(), pause_s))
        sender.start()
        try:
            summary = flightrt.fly(duration=4, setpoints=f"udp:{port}")
        finally:
            sender.kill()
            sender.join()
        assert summary.setpoints.received
        ticks[name] = summary.tick_us
    record(
        "A tick with a sender on its port (us, p50 / p99)", {n: f"{t.p50:.0f} / {t.p99:.0f}" for n, t in ticks.items()}
    )
    assert ticks["as fast as it can"].p50 < 2 * ticks["hover"].p50 + 10
