"""The figures of docs/results.md: stock gains, realistic sensors and the composite wind."""

import json
import signal
import socket
import struct
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import flightrt
from flightrt.control.supervisor import blames_actor
from flightrt.vehicle.airframe import find_airframe
from tests.autopilots.lockstep import Lockstep
from tests.autopilots.test_flights import command

HEIGHT_M, HELD_S = 2.5, 5
X500_FILE = Path(flightrt.__file__).parent / "vehicle" / "airframes" / "x500.toml"
PORTS = {"px4": 14580, "ardupilot": 5760}
_EVERY_PROTOCOL, _RCVBUFFORCE, _TIMESTAMPNS = 0x0300, 33, 35


def hovering(launch, **options):
    sitl = launch(wind="composite", realistic=True, prepared=True, **options)
    pilot = sitl.pilot()
    pilot.take_off()
    return sitl, pilot


def columns(rows, *names):
    return np.column_stack([rows[name] for name in names])


def between(rows, start_s, end_s):
    return rows[(rows["unix_s"] >= start_s) & (rows["unix_s"] <= end_s)]


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def excursion(rows):
    """Tilt in degrees, height lost, drift and the lowest height."""
    tilt = np.degrees(np.arccos(1 - 2 * (rows["attitude_x"] ** 2 + rows["attitude_y"] ** 2)))
    drift = np.hypot(rows["x"] - rows["x"][0], rows["y"] - rows["y"][0])
    return tilt.max(), rows["z"][0] - rows["z"].min(), drift.max(), rows["z"].min()


def show(sitl, what, **figures):
    print(f"\n{sitl.autopilot} {sitl.release.name} {what}:", flush=True)
    for name, values in figures.items():
        print(
            f"  {name}: mean {np.mean(values):.4g}, worst {np.max(values):.4g}, {np.round(values, 3).tolist()}",
            flush=True,
        )


def climb(sitl, pilot):
    """The options that bring the vehicle back to its height, from which each hand-over and the barometer move it.

    The barometer may read a metre low, and a flight that its reading would put under 1.5 m is rightly refused.
    """
    true_m, estimated_m = sitl.truth_since(sitl.mark() - 5000)["z"][-1], -pilot.wait("LOCAL_POSITION_NED").z
    return "--goto", f"0,0,{max(HEIGHT_M - true_m, 2 - estimated_m):.2f}"


@pytest.mark.parametrize(
    ("policy", "lag_s", "limit_m"),
    [("sac.onnx", 0.025, 0.045), ("pid", 0.025, 0.08), ("sac.onnx", 0.06, 0.06), ("pid", 0.06, 0.11)],
)
def test_it_holds_for_a_minute_with_calm_motors(launch, tmp_path, sac, policy, lag_s, limit_m):
    """In lockstep. Errors are over the second half, as `run` gives them, and the variation is over the whole."""
    (path := tmp_path / "a.toml").write_text(X500_FILE.read_text().replace("lag_s = 0.025", f"lag_s = {lag_s}"))
    sitl, figures = launch(airframe=str(path), realistic=True, plant=False), []
    with closing(Lockstep(sitl, find_airframe(path), seed=100)) as lockstep:
        for _ in range(5):
            outcome, places_w, rotors = lockstep.fly(None if policy == "pid" else sac, 60)
            assert outcome.completed, outcome.failure
            astray_m = np.linalg.norm(places_w[len(places_w) // 2 :] - places_w[0], axis=1)
            variation = abs(np.diff(rotors, axis=0)).sum() / 4 / 60
            takeovers = sum(count for cause, count in outcome.statistics.takeovers.items() if blames_actor(cause))
            figures.append((outcome.score.rmse_m, rms(astray_m), variation, takeovers))
    estimate_m, truth_m, variation, takeovers = np.transpose(figures)
    show(sitl, f"{policy} {lag_s}", estimate_m=estimate_m, truth_m=truth_m, variation=variation, takeovers=takeovers)
    assert estimate_m.mean() <= limit_m and variation.mean() <= 4


def test_it_holds_as_well_in_real_time(launch):
    sitl, _ = hovering(launch, seed=100)
    results = [json.loads(sitl.run(*command(sitl, "--engage", "--duration", 60)).stdout) for _ in range(5)]
    assert all(result["ok"] for result in results), [result["failure"] for result in results]
    show(sitl, "sac.onnx", estimate_m=(estimate_m := [result["rmse_m"] for result in results]))
    assert np.mean(estimate_m) <= 0.045


def await_gust(sitl):
    mark = sitl.mark()
    time.sleep(0.05)
    while np.ptp(columns(sitl.truth_since(mark), "wind_x_n", "wind_y_n"), axis=0).max() < 3:
        mark = max(mark, sitl.mark() - 10_000)
        time.sleep(0.01)


def longest_silence_ms(sitl, act):
    """Towards the autopilot, on this namespace's loopback, in the moments around `act`."""
    with sitl.call(socket.socket, socket.AF_PACKET, socket.SOCK_DGRAM, _EVERY_PROTOCOL) as tap:
        tap.setsockopt(socket.SOL_SOCKET, _RCVBUFFORCE, 2**25)
        tap.setsockopt(socket.SOL_SOCKET, _TIMESTAMPNS, 1)
        time.sleep(0.1)
        with suppress(BlockingIOError):
            while tap.recv(1, socket.MSG_DONTWAIT):  # the first have no stamp
                pass
        acted_s = act()
        time.sleep(0.2)
        end_s, times_s = time.time(), [0.0]
        while times_s[-1] < end_s:
            tap.settimeout(1)
            packet, ((_, _, stamp),), _, _ = tap.recvmsg(200, 64)
            when_s = np.dot(struct.unpack("qq", stamp), [1, 1e-9])
            is_ours = int.from_bytes(packet[22:24]) == PORTS[sitl.autopilot] and len(packet) > 70
            times_s += [when_s] * bool(is_ours or when_s >= end_s)
    return acted_s, 1000 * np.diff([when_s for when_s in times_s if when_s > acted_s - 0.01]).max()


def end_at_a_gust(sitl, pilot, number):
    flight = sitl.start(*command(sitl, "--engage", "--duration", 60, *climb(sitl, pilot)))
    pilot.wait("HEARTBEAT", lambda beat: beat.custom_mode == sitl.ours or flight.poll() is not None)
    assert flight.poll() is None, json.loads(flight.communicate()[0])["failure"]
    time.sleep(2)
    mark, children = sitl.mark(), psutil.Process(flight.pid).children()

    def end():
        await_gust(sitl)
        flight.send_signal(number)
        return time.time()

    ended_s, silence_ms = longest_silence_ms(sitl, end)
    pilot.wait("HEARTBEAT", lambda beat: beat.custom_mode == sitl.hold)
    held_s = time.time()
    time.sleep(HELD_S)
    flight.send_signal(signal.SIGCONT)
    flight.communicate(timeout=30)
    assert not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children)
    rows = sitl.truth_since(mark)
    until_held = excursion(between(rows, ended_s, held_s))[1:3]
    return silence_ms, *excursion(between(rows, ended_s, held_s + HELD_S)), *until_held


@pytest.mark.parametrize(
    ("numbers", "most_m"),
    [([signal.SIGKILL, signal.SIGSTOP] * 10, 4), ([signal.SIGINT] * 5, 2)],
    ids=["sudden", "orderly"],
)
def test_an_ending_at_the_onset_of_a_gust(launch, numbers, most_m):
    """Each excursion is from the ending until the autopilot has held by itself for `HELD_S`."""
    sitl, pilot = hovering(launch, seed=200)
    silence_ms, tilt_deg, lost_m, drift_m, lowest_m, sunk_m, until_m = np.transpose(
        [end_at_a_gust(sitl, pilot, n) for n in numbers]
    )
    figures = {"silence_ms": silence_ms, "tilt_deg": tilt_deg, "lost_m": lost_m, "drift_m": drift_m}
    show(sitl, numbers[0].name, **figures, lost_until_held_m=sunk_m, drift_until_held_m=until_m, depth_m=-lowest_m)
    assert lowest_m.min() > 1 and silence_ms.max() <= 60
    assert tilt_deg.max() < 45 and lost_m.max() <= 0.3 and drift_m.max() <= most_m


def test_the_autopilot_s_own_hold_over_as_long_a_time(launch):
    sitl, _ = hovering(launch, seed=200)
    time.sleep(10)
    mark = sitl.mark()
    time.sleep(20 * HELD_S)
    tilt_deg, lost_m, drift_m, lowest_m = np.transpose([*map(excursion, np.array_split(sitl.truth_since(mark), 20))])
    show(sitl, "by itself", tilt_deg=tilt_deg, lost_m=lost_m, drift_m=drift_m)
    assert lowest_m.min() > 1


def test_half_an_hour_on_loaded_cores_brings_no_hand_over(launch):
    sitl, _ = hovering(launch, seed=300)
    for _ in range(psutil.cpu_count()):
        sitl.start("nice", "-n", "10", "sh", "-c", "while :; do :; done")
    result = json.loads(sitl.run(*command(sitl, "--engage", "--duration", 1800), timeout=2000).stdout)
    print({key: result[key] for key in ("failure", "flown_s", "rmse_m", "takeovers", "longest_gap_ms")})
    print(result["link"]["bridged_stalls"], "stalls were bridged")
    assert result["completed"]
