"""What the learner must know of each quantity that a contract can observe."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flightrt.control.observation import ObservationMemory, observe
from flightrt.policies.contract import Contract
from flightrt.policies.terms import POINTS, Quantity, Term
from flightrt.sim_bridge.scenario import TARGET_W
from flightrt.vehicle.geometry import GRAVITY

type Values = NDArray[np.float64]


class Traits(NamedTuple):
    kind: str
    """How it behaves in a mirror, in the words of `symmetry`."""
    spread: float = 1.0
    """How far from `rest` it strays in a flight, roughly."""
    rest: float | tuple[float, ...] = 0.0


TRAITS: dict[Quantity, Traits] = {
    "position_error": Traits("vector", 0.2),
    "velocity": Traits("vector", 0.5),
    "absolute_position": Traits("vector", 0.5, tuple(map(float, TARGET_W))),  # type: ignore[arg-type]
    "absolute_velocity": Traits("vector", 0.5),
    "rates": Traits("turn", 3.0),
    "disturbance": Traits("vector", 3.0),
    "specific_force": Traits("vector", 3.0, (0.0, 0.0, GRAVITY)),
    "ahead": Traits("vector", 0.2),
    "curve_ahead": Traits("vector", 0.2),
    "path_velocity": Traits("vector"),
    "path_acceleration": Traits("vector", 3.0),
    "path_jerk": Traits("vector", 15.0),
    "path_snap": Traits("vector", 100.0),
    "up": Traits("vector", 0.4),
    "projected_gravity": Traits("vector", 0.4, (0.0, 0.0, -1.0)),
    "rotation_matrix": Traits("matrix", 0.4, tuple(np.eye(3).flat)),
    "quaternion": Traits("command", 0.2, (1.0, 0.0, 0.0, 0.0)),
    "euler": Traits("turn", 0.4),
    "action": Traits("action"),
    "command": Traits("command", 2.0),
    "thrust": Traits("scalar", 0.4),
    "rotor_thrust": Traits("rotors", 0.3),
    "angular_acceleration": Traits("tilting", 25.0),
    "observer_lag": Traits("scalar", 0.05, 0.05),
    "heading_rate": Traits("yawing"),
    "constant": Traits("scalar"),
    "thrust_to_weight": Traits("scalar", 2.0, 2.0),
    "max_angular_acceleration": Traits("scalar", 200.0, 100.0),
    "rate_half_rise": Traits("scalar", 0.05, 0.07),
    "rotor_lag": Traits("scalar", 0.06, 0.07),
}


def size_of(contract: Contract, term: Term) -> int:
    """Of its whole quantity."""
    return term.size(contract.action_size, contract.airframe.rotor_count)


def rest_and_spread(contract: Contract, quantity: Quantity, size: int) -> tuple[Values, Values]:
    if quantity == "action":
        low, high = np.transpose(contract.action.bounds)
        return (high + low) / 2, (high - low) / 2
    return np.resize(TRAITS[quantity].rest, size), np.full(size, TRAITS[quantity].spread)


def source_sizes(contract: Contract) -> dict[Quantity, int]:
    """Of each quantity that the law gives the terms to pick from."""
    points = 3 * len(contract.ahead_s)
    return {
        term.quantity: points if term.quantity in POINTS else size_of(contract, term) for term in contract.observation
    }


def observation_at(contract: Contract, departures: Mapping[Quantity, Values]) -> Values:
    """What the law shows while each quantity stays that many spreads from its rest."""
    values = {}
    for quantity, size in source_sizes(contract).items():
        rest, spread = rest_and_spread(contract, quantity, size)
        values[quantity] = (rest + spread * departures.get(quantity, 0.0)).tolist()
    available = {
        (str(term.quantity), term.frame and str(term.frame)): values[term.quantity] for term in contract.observation
    }
    return np.array(observe(contract, ObservationMemory.for_contract(contract), available, 0.0, False), float)
