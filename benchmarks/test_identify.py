"""The fit against hidden truth, and on real flights.

Nothing was tuned on these seeds. `FLIGHTRT_TEST_DATA` holds the two SITL logs, and `FLIGHTRT_FLIGHT_LOGS` is searched
for the real ones by name.
"""

import itertools
import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from flightrt.identification.fit import identify
from flightrt.identification.readers import read_log
from flightrt.identification.result import NoAirframe
from flightrt.vehicle.airframe import find_airframe
from tests.crazyflow_flights import AIRFRAMES
from tests.hidden_crazyflow import fly_crazyflow
from tests.hidden_vehicles import ARDUCOPTER_RATES, BARE_RATES, PX4_RATES, STYLES, fly_autopilot, fly_realistic, thinned

SEEDS = range(6000, 6050)
MAIN = "thrust_to_weight", "rotor_lag_s", "roll_inertia_kg_m2", "pitch_inertia_kg_m2", "rate_half_rise_s"
FIT_BUDGET_S = 3.0
LOG_RATES = {"500 Hz": None, "PX4's": PX4_RATES, "ArduCopter's": ARDUCOPTER_RATES, "bare": BARE_RATES}

# By vehicle: its mass if that is known, and patterns for the names of its logs.
REAL = {
    "Quiver PT1": (22.0, ("0000007[5-9].BIN", "0000008?.BIN", "0000009[0-3].BIN")),
    "PX4 octocopter": (None, ("log_123_2024-3-1-*.ulg", "log_61_2024-2-6-*.ulg")),
    "Eschmann's large quadcopter": (3.35, ("log_6[3-6]_2024-1-8-*.ulg",)),
    "ArduCopter 3.3 quadcopter": (None, ("log171.bin",)),
    "PX4 quadcopter in a hover": (None, ("test.ulg",)),
}
_OF_THE_DAY = "hover_signal", "imbalance", "sag_per_minute", "gyro_noise_rad_s", "accelerometer_noise_m_s2"


def _holds(interval, truth):
    return interval.low <= truth <= interval.high


def _check_excited(record, simulator, flights):
    errors, held = [], []
    for flight, mass_kg, truth in flights:
        values = identify([flight], mass_kg, None).values
        errors.append([abs(values[name].value / truth[name] - 1) for name in MAIN])
        held.append([_holds(values[name], truth[name]) and values[name].basis == "measured" for name in MAIN])
    errors = np.array(errors)
    columns = zip(
        [*MAIN, "all five"], [*errors.T, errors.max(axis=1)], [*np.transpose(held), np.all(held, 1)], strict=True
    )
    for name, error, holds in columns:
        row = {"figure": name, "within 10%": f"{(error <= 0.1).sum()} of {len(error)}"}
        row |= {"median": f"{np.median(error):.1%}", "worst": f"{error.max():.1%}", "measured and held": holds.sum()}
        record(f"After --excite, in {simulator}", row)
    assert (errors.max(axis=1) <= 0.1).mean() >= 0.9


@pytest.mark.untimed
def test_excited_vehicles(record):
    _check_excited(record, "MuJoCo", (fly_realistic(seed, excite=True) for seed in SEEDS))


@pytest.mark.untimed
def test_excited_vehicles_in_crazyflow(record):
    flights = (fly_crazyflow(drone, seed, excite=True) for drone in AIRFRAMES for seed in SEEDS[:10])
    _check_excited(record, "Crazyflow", flights)


@pytest.mark.untimed
@pytest.mark.parametrize("style", [*STYLES, "own hover"])
def test_intervals_of_ordinary_flights(style, record, monkeypatch):
    """Each cell is how often the interval held the truth, and in brackets how often it was marked as measured."""
    monkeypatch.setattr("flightrt.identification.fit.predict_held_out", lambda *_: ())  # it takes half of the time
    tallies = {name: [] for name in LOG_RATES}
    for seed in SEEDS:
        flight, mass_kg, truth = fly_autopilot(seed, style) if style in STYLES else fly_realistic(seed)
        for name, rates_hz in LOG_RATES.items():
            values = identify([thinned(flight, rates_hz) if rates_hz else flight], mass_kg, None).values
            tallies[name].append([(_holds(values[key], truth[key]), values[key].basis == "measured") for key in truth])
    for name, tally in tallies.items():
        held, measured = np.transpose(tally)
        cells = {
            key: f"{one.mean():.0%} ({other.mean():.0%})" for key, one, other in zip(truth, held, measured, strict=True)
        }
        cells |= {"all": f"{held.mean():.0%}", "all measured": f"{held[measured].mean():.0%}"}
        record("Ordinary flights", {"flight": style, "rates": name} | cells)
    assert all(np.mean(tally, axis=0)[:, 0].min() >= 0.85 for tally in tallies.values())


@pytest.mark.parametrize("name", ["px4-figure-eight.ulg", "arducopter-figure-eight.BIN"])
def test_the_sitl_logs(name, record):
    """The drag is quadratic, so its truth is the linear one that fits it best on that path."""
    if not (path := Path(os.environ.get("FLIGHTRT_TEST_DATA", ""), "logs", name)).is_file():
        pytest.skip(f"FLIGHTRT_TEST_DATA names no folder with logs/{name}")
    x500, flight = find_airframe("x500"), read_log(path)
    speeds = np.concatenate([np.linalg.norm(stretch.velocity_w.values, axis=1) for stretch in flight.stretches])
    truth = {
        "thrust_to_weight": x500.thrust_to_weight,
        "curve": x500.rotors.curve,
        "rotor_lag_s": x500.rotors.lag_s,
        "yaw_torque_m": x500.rotors.yaw_torque_m,
        **{f"{axis}_inertia_kg_m2": each for axis, each in zip(("roll", "pitch", "yaw"), x500.inertia, strict=True)},
        "drag_per_s": x500.drag_n_s2_m2 / x500.mass_kg * (speeds**3).sum() / (speeds**2).sum(),
        "sag_per_minute": 0.0,
        "imbalance": 0.0,
    }
    values = identify([flight], x500.mass_kg, None).values
    for key, figure in truth.items():
        found = values[key]
        row = {"log": name, "figure": key, "truth": f"{figure:.4g}", "interval": f"{found.low:g} to {found.high:g}"}
        record("The SITL logs", row | {"basis": found.basis})
    assert all(_holds(values[key], figure) for key, figure in truth.items())


@cache
def _real(vehicle):
    """By log: what was identified, and the processor time that the fit took."""
    (mass_kg, patterns), found = REAL[vehicle], {}
    if not (folder := os.environ.get("FLIGHTRT_FLIGHT_LOGS")):
        pytest.skip("FLIGHTRT_FLIGHT_LOGS does not name a folder of real logs")
    for path in sorted({path.name: path for each in patterns for path in Path(folder).rglob(each)}.values()):
        flight, began_s = read_log(path), time.process_time()
        with suppress(NoAirframe):  # one of the Quiver's logs is of a test on the ground
            found[path.name] = identify([flight], mass_kg, None), time.process_time() - began_s
    if not found:
        pytest.skip(f"FLIGHTRT_FLIGHT_LOGS has no log of the {vehicle}")
    return found


@pytest.mark.parametrize("vehicle", list(REAL)[:3])
def test_repeat_flights_agree(vehicle, record):
    """Two agree where their intervals overlap. The battery, its place and the air may change from one to the next."""
    flights = [found.values for found, _ in _real(vehicle).values()]
    pairs = [
        (name, one[name], other[name])
        for one, other in itertools.combinations(flights, 2)
        for name in one.keys() & other.keys() - set(_OF_THE_DAY)
    ]
    measured = [pair for pair in pairs if pair[1].basis == pair[2].basis == "measured"]
    apart = [name for name, one, other in pairs if one.high < other.low or other.high < one.low]
    row = {
        "vehicle": vehicle,
        "flights": len(flights),
        "pairs of intervals": len(pairs),
        "both measured": len(measured),
    }
    record("Repeat flights", row | {"apart": ", ".join(apart) or "none"})
    assert not apart


def test_position_half_a_second_ahead(record):
    ratios, fits_s = [], []
    for vehicle in REAL:
        for name, (found, fit_s) in _real(vehicle).items():
            fits_s.append(fit_s)
            if position := found.prediction("position"):
                ratios.append(position.error_ratio)
                row = {"log": name, "fit, s": fit_s, "mm": round(1000 * position.error)}
                row |= {"constant velocity, mm": round(1000 * position.baseline_error), "ratio": ratios[-1]}
                record("Position 0.5 s ahead on held-out flight", row)
    row = {
        "logs": len(ratios),
        "median ratio": float(np.median(ratios)),
        "at most 0.4": sum(np.less_equal(ratios, 0.4)),
    }
    record("Real logs together", row | {"median fit, s": float(np.median(fits_s)), "longest fit, s": max(fits_s)})
    assert np.median(ratios) <= 0.4 and max(fits_s) < FIT_BUDGET_S
