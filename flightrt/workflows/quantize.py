"""Quantise an actor, hold it against its float self, and write it only if it is as good."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flightrt.control.timing import MILLISECOND
from flightrt.errors import InputError
from flightrt.evaluation.episodes import Results, evaluate, solo_config
from flightrt.evaluation.observations import fly_for_observations, logged_observations, read_observations
from flightrt.export.quantize.calibration import STRETCH
from flightrt.export.quantize.int8 import quantize
from flightrt.export.writing import stamp
from flightrt.files import write_file
from flightrt.flight.config import FlightConfig
from flightrt.latency.timer import paced
from flightrt.policies.action import Action
from flightrt.policies.policy import Policy
from flightrt.runtime.actor import Actor
from flightrt.runtime.backends.backend import Backend, make_backend
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.workflows.export import check_output

EPISODES = 20
MAX_ACTION_ERROR = 0.1
"""Of the action's range."""
ERROR_ROWS = "Worst action error", f"Worst action error, {STRETCH:g}x past the calibration"
_MAX_RMSE_RATIO, _RMSE_SLACK_M = 1.1, 0.002
_MAX_SHARE_LOST = 0.075  # two episodes, since one can turn on a last bit
_MAX_COMPARED = 4000

# Hardest first. An actor is judged in the first that its float self can fly.
_TRIALS = {
    "composite wind": Scenario(Wind.COMPOSITE),
    "still air": Scenario(),
    "still air, from within 0.1 m": Scenario(spawn_m=0.1),
}


@dataclass(frozen=True)
class Side:
    size_bytes: int
    latency_us: float
    """The median from Python, called every 2 ms."""
    flights: Results | None


@dataclass(frozen=True)
class Verdict:
    fp32: Side
    int8: Side
    calibrated_on: int
    action_error: float
    """The worst, as a share of the action's range."""
    stretched_error: float
    """The same, on observations `STRETCH` times as far from their mean."""
    trial: str | None
    objections: list[str]
    written: bool

    @property
    def fails_only_stretched(self) -> bool:
        return len(self.objections) == 1 and self.stretched_error > MAX_ACTION_ERROR

    @property
    def faster(self) -> bool:
        return self.int8.latency_us < 0.9 * self.fp32.latency_us


def quantize_policy(policy: Policy, output: Path, calibration: Path | None, force: bool) -> Verdict:
    check_output(output)
    if output.exists() and output.samefile(policy.path):
        raise InputError(f"{output} is the float policy, which quantising cannot give back", "Give -o another name")
    actor = Actor.load(policy, "native") if policy.contract else None
    before = actor.backend if actor else make_backend(policy.model, "native")
    if before.precision != "fp32":
        raise InputError(f"{policy.path} is {before.precision} already", "Quantise the float policy")
    if calibration and calibration.suffix.lower() == ".mcap":
        observations = logged_observations(calibration, before.observation_size, policy.contract)
    elif calibration:
        observations = read_observations(calibration, before.observation_size)
    elif actor:
        observations = fly_for_observations(actor)
    else:
        raise InputError(
            f"{policy.path} has no contract, so it cannot be flown to calibrate it",
            "Pass --calibration with a flight log or a .npy file of observations, or --contract",
        )

    model = quantize(policy.model, observations)
    narrow = (
        Actor.load(Policy(output, model, contract), "native") if (contract := stamp(model, policy.contract)) else None
    )
    after = narrow.backend if narrow else make_backend(model, "native")
    action = contract.action if contract else None
    sample = (
        observations[:_MAX_COMPARED] if before.recurrent else observations[:: len(observations) // _MAX_COMPARED + 1]
    )
    mean = observations.mean(axis=0)
    errors = [_action_error(before, after, rows, action) for rows in (sample, mean + STRETCH * (sample - mean))]
    trial, flights = _fly_both(solo_config(actor), narrow) if actor and narrow else (None, (None, None))

    objections = _objections(errors, *flights)
    latencies = _latencies(before, after, sample)
    if written := force or not objections:
        write_file(output, model.SerializeToString())
    fp32, int8 = map(Side, (policy.model.ByteSize(), model.ByteSize()), latencies, flights, strict=True)
    return Verdict(fp32, int8, len(observations), errors[0], errors[1], trial, objections, written)


def _action_error(before: Backend, after: Backend, rows: NDArray[np.float32], action: Action | None) -> float:
    before.reset()
    after.reset()
    wanted, got = before(rows), after(rows)
    if action:
        low, high = np.transpose(action.bounds)
        wanted, got = ((np.tanh(outputs) if action.squash else outputs).clip(low, high) for outputs in (wanted, got))
    span = high - low if action else np.maximum(np.ptp(wanted, axis=0), 0.01 * np.abs(wanted).max() + 1e-30)
    return float(np.nan_to_num((np.abs(got - wanted) / span).max(), nan=1.0))


def _fly_both(config: FlightConfig, narrow: Actor) -> tuple[str | None, tuple[Results | None, Results | None]]:
    for name, scenario in _TRIALS.items():
        trial = replace(config, scenario=scenario)
        if (results := evaluate(trial, range(EPISODES))).completion >= 0.9:
            return name, (results, evaluate(replace(trial, actor=narrow), range(EPISODES)))
    return None, (None, None)


def _objections(errors: list[float], before: Results | None, after: Results | None) -> list[str]:
    """Each begins with the name of its row in the verdict's table."""
    objections = [
        f"{row}: {error:.2%} of the range, and the limit is {MAX_ACTION_ERROR:.0%}"
        for row, error in zip(ERROR_ROWS, errors, strict=True)
        if error > MAX_ACTION_ERROR
    ]
    if before and after:
        if before.completion - after.completion > _MAX_SHARE_LOST:
            objections.append(f"Completion: {after.completion:.0%}, against {before.completion:.0%}")
        elif before.success - after.success > _MAX_SHARE_LOST:
            objections.append(f"Success: {after.success:.0%}, against {before.success:.0%}")
        if before.rmse_m and after.rmse_m and after.rmse_m > before.rmse_m * _MAX_RMSE_RATIO + _RMSE_SLACK_M:
            objections.append(f"RMSE: {after.rmse_m:.4f} m, against {before.rmse_m:.4f} m")
    return objections


def _latencies(before: Backend, after: Backend, rows: NDArray[np.float32]) -> list[float]:
    """Measured in turns, so that a change in the machine's load falls on both."""
    inputs = list(rows[:: len(rows) // 64 + 1])
    turns = [
        [paced(backend, inputs, 100 * MILLISECOND, 2 * MILLISECOND)[0].p50 for backend in (before, after)]
        for _ in range(5)
    ]
    return [float(median) for median in np.median(turns, axis=0)]
