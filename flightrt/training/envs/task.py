"""What an actor sees and does, and the range of vehicles that it learns on."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np

from flightrt.policies.contract import Action, Contract, Term, Thrust
from flightrt.sim_bridge.mismatch import DEGRADED, ModelMismatch, Noise
from flightrt.tracing.records import map_leaves
from flightrt.vehicle.airframe import Airframe, RateLoop, Rotors, find_airframe
from flightrt.vehicle.allocation import CORNERS
from flightrt.vehicle.geometry import GRAVITY

ActionKind: TypeAlias = Literal["thrust_rates", "rotors"]
Vehicles: TypeAlias = Literal["wide", "near", "exact"]

RATE_HZ = 50.0
MAX_DELAY_S = 0.03
HOME_SHARE = 0.35
"""Of episodes over the wide range, flown near the airframe itself."""

_MOTION = (
    Term(quantity="position_error", frame="body", soft_limit=0.25, scale=6.0),
    Term(quantity="velocity", frame="body", soft_limit=3.0, scale=2.0),
    Term(quantity="up", scale=2.5),
    Term(quantity="rates", frame="body", scale=0.3),
    Term(quantity="disturbance", frame="body", scale=0.3),
)
_OBSERVATIONS = {
    "thrust_rates": (
        *_MOTION,
        Term(quantity="command", elements=(0, 1, 2), lowpass_s=0.02, scale=(2.5, 0.3, 0.3)),
        Term(quantity="command", elements=(0, 1, 2), lowpass_s=0.06, scale=(2.5, 0.3, 0.3)),
        Term(quantity="rates", frame="body", elements=(0, 1), lowpass_s=0.03, scale=0.3),
        Term(quantity="thrust_to_weight", clip=(1.3, 2.5), scale=1.5, offset=-2.7),
        Term(quantity="max_angular_acceleration", clip=(15.0, 120.0), scale=0.02, offset=-1.6),
        Term(quantity="rate_half_rise", clip=(0.025, 0.13), scale=30.0, offset=-1.9),
    ),
    "rotors": (
        *_MOTION,
        Term(quantity="rotor_thrust", scale=3.0),
        Term(quantity="euler", elements=(2,), soft_limit=1.0),
    ),
}
_ACTIONS = {
    "thrust_rates": Action(
        kind="thrust_rates",
        outputs=("thrust", "roll", "pitch"),
        thrust=Thrust(unit="weight", range=(0.5, 1.7), fit_to_vehicle=True),
        rates_rad_s=(6.0, 6.0),
    ),
    "rotors": Action(
        kind="rotors",
        outputs=CORNERS,  # type: ignore[arg-type]
        thrust=Thrust(unit="weight", range=(0.25, 1.75), fit_to_vehicle=True),
    ),
}


def make_contract(action: ActionKind, airframe: Airframe) -> Contract:
    """It needs only attitude, rates, position and velocity, which every autopilot sends."""
    spec = _ACTIONS[action]
    if spec.per_rotor:
        spec = spec.model_copy(update={"outputs": airframe.allocation.names})
    return Contract(rate_hz=RATE_HZ, airframe=airframe, observation=_OBSERVATIONS[action], action=spec)


@lru_cache(maxsize=8)
def large_airframe(home: Airframe) -> Airframe:
    """The x500, with its rotors laid out as those of `home` are."""
    x500 = find_airframe("x500")
    ours, theirs = home.allocation, x500.allocation
    if ours.is_like(theirs):
        return x500
    scale = math.sqrt((theirs.matrix[1:3] ** 2).mean() / (ours.matrix[1:3] ** 2).mean())
    places = {
        "x_m": None,
        "y_m": None,
        "positions_m": tuple((rotor.forward_m * scale, rotor.left_m * scale) for rotor in ours.rotors),
        "spins": tuple(rotor.spin for rotor in ours.rotors),
    }
    large = x500.model_copy(update={"format": 2, "rotors": x500.rotors.model_copy(update=places)})
    return large.model_copy(update={"rotors": _with_thrust(large, x500.thrust_to_weight)})


def _with_thrust(airframe: Airframe, thrust_to_weight: float) -> Rotors:
    rotors = airframe.rotor_count * airframe.allocation.level_share
    return airframe.rotors.model_copy(update={"max_thrust_n": thrust_to_weight * airframe.mass_kg * GRAVITY / rotors})


def _noise(random: np.random.Generator) -> Noise:
    loudness = random.uniform(0, 1.2) if random.random() < 0.5 else 0.0
    return map_leaves(lambda deviation: deviation * loudness, DEGRADED.noise)


def _near(random: np.random.Generator, home: Airframe) -> tuple[Airframe, ModelMismatch]:
    if random.random() < 0.5:
        return home, ModelMismatch(_noise(random))
    return home, ModelMismatch(_noise(random), random.uniform(0.95, 1.06), home.rotors.lag_s * random.uniform(0.7, 1.8))


def _wide(random: np.random.Generator, home: Airframe) -> tuple[Airframe, ModelMismatch]:
    def log_uniform(low: float, high: float) -> float:
        return math.exp(random.uniform(math.log(low), math.log(high)))

    if random.random() < HOME_SHARE:
        return _near(random, home)
    base = large_airframe(home) if random.random() < 0.75 else home
    thrust_to_weight, lag_s = log_uniform(1.3, 3.5), random.uniform(0.015, 0.05)
    rotors = _with_thrust(base, thrust_to_weight).model_copy(update={"lag_s": lag_s})
    rate_loop = RateLoop(
        gain_per_s=log_uniform(10, 44),
        max_acceleration_rad_s2=log_uniform(15, 120) if random.random() < 0.3 else None,
        delay_s=random.uniform(0, MAX_DELAY_S),
    )
    # Thrust is off by up to 15%, short of leaving too little to stand against the strongest wind.
    mass_factor = min(random.uniform(0.87, 1.17), thrust_to_weight / 1.24)
    airframe = base.model_copy(update={"rotors": rotors, "rate_loop": rate_loop})
    return airframe, ModelMismatch(_noise(random), mass_factor, lag_s * random.uniform(0.75, 1.35))


DRAW_VEHICLE: dict[Vehicles, Callable[[np.random.Generator, Airframe], tuple[Airframe, ModelMismatch]]] = {
    "wide": _wide,
    "near": _near,
    "exact": lambda _, home: (home, ModelMismatch()),
}
"""Each gives an airframe, which the actor is told of, and a mismatch, which it is not."""
