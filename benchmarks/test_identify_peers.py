"""Beside two published methods, on their own flights, which go in as CSV files.

`FLIGHTRT_PEER_DATA` names a folder that holds checkouts of arplaboratory/data-driven-system-identification at 2d267dd
and idsia-robotics/nanodrone-sysid-benchmark at 6d78c23.
"""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import signal
from scipy.spatial.transform import Rotation

from flightrt.identification.fit import identify
from flightrt.identification.frame import gather_known
from flightrt.identification.readers import read_log
from flightrt.identification.rollouts import fit_model
from flightrt.identification.segments import STEP_S, find_spans, to_segments
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY

pytestmark = pytest.mark.untimed

ESCHMANN_REPRODUCED = 1.97, 2.55
"""By an earlier reproduction than the one here. The lower of the two is the one to beat."""
NANO_PUBLISHED = {
    "its physics baseline": (0.127, 0.578, 0.254, 0.884),
    "the best of each column": (0.112, 0.556, 0.227, 0.598),
}
_TOP_ERPM = 170_000


def _checkout(name):
    folder = Path(os.environ.get("FLIGHTRT_PEER_DATA", ""), name)
    if not folder.is_dir():
        pytest.skip(f"FLIGHTRT_PEER_DATA names no folder that holds {name}")
    return folder


def _quadcopter(mass_kg, offset_m):
    """Its mass and geometry, which each peer is also given. The rest is a guess."""
    rotors = {"x_m": offset_m, "y_m": offset_m, "max_thrust_n": 5 * mass_kg, "yaw_torque_m": 0.005, "lag_s": 0.05}
    return Airframe.model_validate({"name": "peer", "mass_kg": mass_kg, "rotors": rotors})


def _through_csv(path, start, times_s, **signals):
    endings = {"rotor": "1234", "attitude": "wxyz"}
    names = ["time_s", *(f"{stem}_{ending}" for stem in signals for ending in endings.get(stem, "xyz"))]
    np.savetxt(path, np.column_stack([times_s, *signals.values()]), "%.8g", ",", header=",".join(names), comments="")
    return read_log(path, start)


def _segments(records):
    return to_segments(find_spans(records), records)


def _model(records, start):
    return fit_model(_segments(records), gather_known(records, None, start))


def _starts(segment, horizon_s):
    steps = round(horizon_s / STEP_S)
    starts = np.arange(0, len(segment.times_s) - steps, 2)
    return starts, starts + steps


def _crazyflie_log(path, start_s, end_s):
    """The micro-SD deck's format, with one kind of event: times, motors, gyro and accelerometer."""
    content = path.read_bytes()
    begins = re.search(rb"motor\.m4\(I\)\0", content).end()
    row = np.dtype([("event", "<u2"), ("us", "<u8"), ("acc", "<f4", 3), ("gyro", "<f4", 3), ("motor", "<u4", 4)])
    rows = np.frombuffer(content, row, (len(content) - begins) // row.itemsize, begins)
    rows = rows[(rows["us"] > start_s * 1e6) & (rows["us"] < end_s * 1e6)]
    sensed = {"rate": np.radians(rows["gyro"], dtype=float), "accel": rows["acc"] * GRAVITY}
    return {"times_s": rows["us"] / 1e6, "rotor": rows["motor"] / 65536, **sensed}


def _eschmann(climbing, rocking, airframe):
    """Their method: a lag and a quadratic curve from the accelerometer, then each inertia by a regression."""

    def powers(flight, lag_s):
        kept = np.exp(-np.diff(flight["times_s"]).mean() / lag_s)
        first = flight["rotor"][0]
        speeds = first + signal.lfilter([1 - kept], [1, -kept], flight["rotor"] - first, axis=0)
        return speeds[:, :, None] ** np.arange(3)

    lift_n = airframe.mass_kg * climbing["accel"][:, 2]
    fits = {
        lag_s: np.linalg.lstsq(powers(climbing, lag_s).sum(axis=1), lift_n) for lag_s in np.linspace(0.001, 0.5, 100)
    }
    lag_s = min(fits, key=lambda lag_s: fits[lag_s][1][0])

    def torques(flight):
        return powers(flight, lag_s) @ fits[lag_s][0] @ airframe.allocation.matrix[1:3].T

    turning = np.gradient(rocking["rate"][:, :2], rocking["times_s"], axis=0)
    inertia = (turning * torques(rocking)).sum(axis=0) / (turning**2).sum(axis=0)
    return lambda flight: torques(flight) / inertia


def test_eschmanns_crazyflie(tmp_path, record):
    """Their range for thrust and half of theirs for roll and pitch are fitted. The second half is scored."""
    logs, start = _checkout("data-driven-system-identification") / "logs_crazyflie", _quadcopter(0.027, 0.028)
    ranges = ("log10", 35, 65), ("log15", 55, 72.5), ("log15", 72.5, 90)
    climbing, rocking, held = flights = [_crazyflie_log(logs / name, *range_s) for name, *range_s in ranges]
    *fitted, scored = (_through_csv(tmp_path / f"{i}.csv", start, **flight) for i, flight in enumerate(flights))
    model, misses = _model(fitted, start), {"Holding the rate": [], "Their method": [], "flightrt": []}
    gained = np.cumsum(_eschmann(climbing, rocking, start)(held) * np.gradient(held["times_s"])[:, None], axis=0)
    for segment in _segments([scored]):
        (starts, ends), rates_b = _starts(segment, 0.1), segment.rates_b.values[:, :2]
        theirs = np.column_stack(
            [np.interp(segment.times_s, held["times_s"] - held["times_s"][0], axis) for axis in gained.T]
        )
        ahead = rates_b[starts], rates_b[starts] + theirs[ends] - theirs[starts]
        for name, rates in zip(misses, (*ahead, model.roll_out(segment, starts, 0.1).rates_b[:, :2]), strict=True):
            misses[name].append(rates - rates_b[ends])
    errors = {name: np.sqrt((np.concatenate(parts) ** 2).mean(axis=0)) for name, parts in misses.items()}
    for name, (roll, pitch) in errors.items():
        record("Eschmann's Crazyflie: held-out error over 0.1 s, rad/s", {"model": name, "roll": roll, "pitch": pitch})
    for name, interval in identify(fitted, None, start).values.items():
        if name in ("thrust_to_weight", "rotor_lag_s", "roll_inertia_kg_m2", "pitch_inertia_kg_m2"):
            record("Eschmann's Crazyflie, identified", {"figure": name} | {key: str(each) for key, each in interval})
    assert (errors["flightrt"] <= 0.75 * np.minimum(errors["Their method"], ESCHMANN_REPRODUCED)).all()


def _nano_flight(path):
    """Prepared as the benchmark prepares its released files: spikes out, motors aligned with thrust, then filtered."""
    table = pytest.importorskip("pyarrow.parquet").read_table(path)
    times_s = table["t"].to_numpy()

    def columns(names, cutoff_hz, most=np.inf):
        values = [table[name].to_numpy().astype(float) for name in names.split()]
        filled = [np.interp(times_s, times_s[abs(each) < most], each[abs(each) < most]) for each in values]
        return signal.sosfiltfilt(signal.butter(4, cutoff_hz, fs=100, output="sos"), np.transpose(filled), axis=0)

    attitude = Rotation.from_quat(columns("qx qy qz qw", 12))
    force_b = attitude.apply(columns("ax ay az", 25), inverse=True)
    rotors = columns("m1_erpm m2_erpm m3_erpm m4_erpm", 20, _TOP_ERPM) / _TOP_ERPM
    felt, given = (each - each.mean() for each in (force_b[:, 2], (rotors**2).sum(axis=1)))
    late = signal.correlate(felt, given).argmax() - len(given) + 1
    return {
        "times_s": times_s,
        "rotor": rotors[np.clip(np.arange(len(rotors)) - late, 0, len(rotors) - 1)].clip(0, 1),
        "rate": columns("wx wy wz", 18),
        "accel": force_b,
        "attitude": attitude.as_quat(scalar_first=True),
        "velocity": columns("vx vy vz", 18),
        "position": columns("x y z", 10),
    }


def test_the_nano_drone_benchmark(tmp_path, record):
    """As it asks: from one state and the rotors' speeds, with nothing of the time before, on a path not fitted."""
    folder, start = _checkout("nanodrone-sysid-benchmark") / "data/real/raw/parquets", _quadcopter(0.045, 0.0353)

    def read(*patterns):
        paths = sorted(path for pattern in patterns for path in folder.glob(f"{pattern}.parquet"))
        return [_through_csv(tmp_path / f"{path.stem}.csv", start, **_nano_flight(path)) for path in paths]

    model, misses = _model(read("square*", "random1*", "multisine*"), start), []
    for segment in _segments(read("melon*run[145]")):
        starts, ends = _starts(segment, 0.5)
        motion = model.roll_out(segment, starts, 0.5)
        turned = Rotation.from_quat(motion.attitude, scalar_first=True).inv() * segment.attitude[ends]
        errors = (
            segment.position_w[starts] + motion.moved_w - segment.position_w[ends],
            motion.velocity_w - segment.velocity_w[ends],
            turned.as_rotvec(),
            motion.rates_b - segment.rates_b.values[ends],
        )
        misses.append(np.linalg.norm(errors, axis=2))
    ours = np.concatenate(misses, axis=1).mean(axis=1)
    for name, errors in (NANO_PUBLISHED | {"flightrt": ours}).items():
        cells = {unit: f"{error:.3f}" for unit, error in zip(("m", "m/s", "rad", "rad/s"), errors, strict=True)}
        record("The nano-drone benchmark: mean error at 0.5 s", {"model": name} | cells)
    assert (ours < NANO_PUBLISHED["the best of each column"]).all()
