"""Observations to calibrate a quantised actor on: from simulated flights, a flight log, or the user's array."""

import io
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from flightrt.control.suitability import shortfalls
from flightrt.control.supervisor import Rules
from flightrt.errors import InputError
from flightrt.evaluation.episodes import VALIDATION_SEEDS, fly_lockstep, solo_config
from flightrt.export.quantize.calibration import check_observations
from flightrt.files import read_file
from flightrt.policies.contract import Contract
from flightrt.policies.terms import Constant
from flightrt.runtime.actor import Actor
from flightrt.runtime.backends.backend import Backend
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.logs import rerun
from flightrt.sim_bridge.mismatch import DEGRADED, REAL_VEHICLES, ModelMismatch
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import Airframe, find_airframe

MAX_FILE_BYTES = 256 * 2**20
MIN_OBSERVATIONS = 20
MAX_FROM_LOG = 20_000
_STRETCHES = 20
_FLIGHT_S = 4.0
_SEEDS = range(VALIDATION_SEEDS + 1000, VALIDATION_SEEDS + 1004)


def read_observations(path: Path, size: int) -> NDArray[np.float32]:
    remedy = f"Save at least {MIN_OBSERVATIONS} observations with numpy.save, as an array of shape (N, {size})"
    content = read_file(path, "calibration", MAX_FILE_BYTES)
    try:
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise InputError(f"{path} is not a whole .npy file of numbers: {error}", remedy) from None
    # Vectorised environments give (steps, environments, n), and some spaces have the shape (1, n).
    if array.ndim > 2 and array.shape[-1] == size:
        array = array.reshape(len(array), -1, size).swapaxes(0, 1).reshape(-1, size)
    observations = check_observations(array, size).astype(np.float32)
    if len(observations) < MIN_OBSERVATIONS:
        raise InputError(f"{path} holds only {len(observations)} observations", remedy)
    return observations


def logged_observations(path: Path, size: int, contract: Contract | None) -> NDArray[np.float32]:
    """What an actor with `contract` saw, or would have seen, at its training rate. With none, the log's own."""
    log = read_log(path, rerun.FIELDS)
    contract = contract or log.facts.contract
    if contract.observation_size != size:
        raise InputError(
            f"The actor takes {size} values, and {path} holds observations of {contract.observation_size}",
            "Pass --contract, so that its own can be made from the logged states",
        )
    # `advance` is off while the logged actor fails, and the PID's recoveries are just the states to calibrate on.
    steps = np.diff(np.floor(log.time_s * contract.rate_hz + 1e-6), prepend=-1) > 0
    batches, at = [np.zeros((0, size), np.float32)], 0
    for rows, _ in rerun.observations(log, contract):
        batches.append(rows[steps[at : at + len(rows)] & np.isfinite(rows).all(axis=1)])
        at += len(rows)
    observations = np.concatenate(batches)
    if len(observations) < MIN_OBSERVATIONS:
        raise InputError(f"{path} holds only {len(observations)} of the actor's steps", "Record a longer flight")
    return check_observations(_liveliest(observations), size).astype(np.float32)


def _liveliest(observations: NDArray[np.float32]) -> NDArray[np.float32]:
    """Whole stretches, for a recurrent actor's sake: half spread evenly, and half those that stray furthest."""
    if len(observations) <= MAX_FROM_LOG:
        return observations
    starts = np.arange(0, len(observations), length := MAX_FROM_LOG // _STRETCHES)
    spread = observations.std(axis=0, dtype=np.float64) + 1e-6
    strays = np.maximum.reduceat(np.abs((observations - observations.mean(axis=0)) / spread).max(axis=1), starts)
    strays[np.linspace(0, len(starts) - 1, _STRETCHES // 2).astype(int)] = np.inf
    chosen = sorted(starts[(-strays).argsort()[:_STRETCHES]].tolist())
    return np.concatenate([observations[at : at + length] for at in chosen])


def fly_for_observations(actor: Actor) -> NDArray[np.float32]:
    """What the actor sees at its training rate, in calm and wind, with the PID to bring it back from the edge."""
    tap = _Tap(actor.backend)
    config = replace(solo_config(actor), actor=replace(actor, backend=tap), duration_s=_FLIGHT_S, rules=Rules())
    for seed in _SEEDS:
        for wind, mismatch in (
            (Wind.NONE, ModelMismatch()),
            (Wind.COMPOSITE, ModelMismatch()),
            (Wind.COMPOSITE, DEGRADED),
        ):
            fly_lockstep(replace(config, scenario=Scenario(wind, seed, mismatch=mismatch)))
    for seed, airframe in enumerate(_other_vehicles(actor.contract), _SEEDS.stop):
        fly_lockstep(replace(config, airframe=airframe, scenario=Scenario(Wind.COMPOSITE, seed, realistic=True)))
    if len(tap.seen) < MIN_OBSERVATIONS:
        raise InputError("The actor gave no usable action in the simulator", "Check it with `flightrt inspect`")
    return np.array(tap.seen)


def _other_vehicles(contract: Contract) -> list[Airframe]:
    """An actor that is told of its vehicle flies many, and on one alone those inputs would never move."""
    if (
        contract.action.per_rotor
        or contract.observes("rotor_thrust")
        or not contract.observes(*get_args(Constant.__value__))
    ):
        return [contract.airframe]
    return [airframe for airframe in map(find_airframe, REAL_VEHICLES) if not shortfalls(contract, airframe)]


class _Tap:
    """A backend that keeps the observation from the start of each training step."""

    recurrent = True  # so that it is told of each step

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.seen: list[NDArray[np.float32]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def bind(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Callable[[], None]:
        self._observation = observation
        return self._backend.bind(observation, action)

    def advance(self) -> None:
        self.seen.append(self._observation.copy())
        self._backend.advance()
