"""A baseline controller as an actor, so that it flies through the same law, set-point and plant as any other."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto

from flightrt.compiler.calls import Call, Function, chain
from flightrt.compiler.routines import compile_routines
from flightrt.evaluation.baselines import Baseline, Sight, baseline_contract
from flightrt.evaluation.episodes import solo_config
from flightrt.flight.config import FlightConfig
from flightrt.runtime.actor import Actor
from flightrt.tracing.records import allocate, leaves, store, struct_type
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import Scalar
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.model import Vehicle


def baseline_config(baseline: Baseline, airframe: Airframe) -> FlightConfig:
    contract = baseline_contract(airframe, baseline.BALANCED, baseline.FEEDS_FORWARD)
    return solo_config(Actor(ModelProto(), contract, _BaselineBackend(baseline, airframe.vehicle())))


def _steer(baseline: Baseline, vehicle: Vehicle, sight: Sight, action: list[Scalar]) -> None:
    action[:] = baseline.rotors(vehicle, sight)


@cache
def _compiled(kind: type, rotors: int) -> Function:
    vehicle, sight, action = Vehicle.blank(rotors), Sight(rotors_g=[0.0] * rotors), [0.0] * rotors
    return compile_routines(trace("steer", _steer, baseline=kind(), vehicle=vehicle, sight=sight, action=action))[0]


class _BaselineBackend:
    """Its memory moves on with every evaluation, so it is for lockstep, where there is exactly one a tick."""

    name, precision, bounded, recurrent = "native", "fp32", True, False

    def __init__(self, baseline: Baseline, vehicle: Vehicle) -> None:
        self._initial, self._baseline, self._vehicle = baseline, allocate(baseline), allocate(vehicle)
        kind: type = type(baseline)
        self.action_size = len(vehicle.rotors)
        self._steer, self._sight = _compiled(kind, self.action_size), Sight(rotors_g=[0.0] * self.action_size)
        self.observation_size = len(list(leaves(self._sight)))

    def __call__(self, observation: ArrayLike, /) -> NDArray[np.float32]:
        action = np.zeros(self.action_size, np.float32)
        self.bind(np.array(observation, np.float32), action)()
        return action

    def reset(self) -> None:
        store(self._baseline, self._initial)

    def bind(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Callable[[], None]:
        return self.evaluation(observation, action).run

    def evaluation(self, observation: NDArray[np.float32], action: NDArray[np.float32]) -> Call:
        sight, shares = struct_type(self._sight).from_buffer(observation), np.ctypeslib.as_ctypes(action)
        return self._steer.bind(self._baseline, self._vehicle, sight, shares)

    def advance_if(self, flag: object) -> Call:
        return chain([])

    def advance(self) -> None:
        pass
