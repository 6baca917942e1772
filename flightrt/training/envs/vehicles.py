"""The vehicles that an actor learns on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

import numpy as np

from flightrt.sim_bridge.mismatch import (
    DEGRADED,
    MAX_REALISTIC_DELAY_S,
    REALISTIC_WIND,
    ModelMismatch,
    Noise,
    draw_realistic,
)
from flightrt.sim_bridge.scenario import EPISODE_S
from flightrt.tracing.records import map_leaves
from flightrt.training.envs.contracts import ROTOR_LAG_S, THRUST_TO_WEIGHT
from flightrt.vehicle.airframe import Airframe, RateLoop
from flightrt.vehicle.geometry import GRAVITY
from flightrt.vehicle.intervals import Interval, Intervals

type Vehicles = Literal["wide", "near", "exact"]

MAX_DELAY_S = 0.03
_HOME_SHARE = 0.2  # of the episodes over the wide range, which are flown near the airframe itself
_SLOW_S = 0.15
_INTERVAL_DEVIATIONS = 1.645
_MOST_DOUBT = 2.0  # times either way. No one actor could fly a wider range that it is not told of.
_LEAST_THRUST = 1.24  # times the true weight, to stand against the strongest wind


@dataclass(frozen=True)
class Drawn:
    airframe: Airframe
    """The law is told of this, and of none of the rest."""
    mismatch: ModelMismatch = field(default_factory=ModelMismatch)
    on_rotors: bool = False
    """The law's own rate loop flies it, as in firmware."""
    in_full_wind: bool = True

    @property
    def half_rise_s(self) -> float:
        told_s = self.airframe.own_half_rise_s if self.on_rotors else self.airframe.rate_half_rise_s
        return max(told_s + self.mismatch.delay_s / 2, self.airframe.least_half_rise_s)

    @property
    def wind_strength(self) -> float:
        """The full wind would blow a slow vehicle out of bounds, whatever its pilot did."""
        is_quick = self.half_rise_s < _SLOW_S and self.airframe.least_half_rise_s < _SLOW_S / 2
        return 1.0 if self.in_full_wind and is_quick else REALISTIC_WIND


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def _white_noise(random: np.random.Generator) -> Noise:
    loudness = random.uniform(0.3, 1.2)
    return map_leaves(lambda deviation: deviation * loudness, DEGRADED.noise)


def _realistic(random: np.random.Generator, airframe: Airframe, on_rotors: bool) -> Drawn:
    """An autopilot's rate loop has integrators for the imbalance, which the simulator's stands for by having none."""
    flaws = draw_realistic(random, airframe.rotor_count, airframe.rotors.lag_s, EPISODE_S)
    flaws = replace(flaws, mass_factor=min(flaws.mass_factor, airframe.level_thrust_to_weight / _LEAST_THRUST))
    if not on_rotors:
        flaws = replace(flaws, rotor_factors=(), centre_of_mass=(0.0, 0.0))
    is_strong = airframe.level_thrust_to_weight > 1.6 and random.random() < (0.35 if on_rotors else 0.7)
    return Drawn(airframe, flaws, on_rotors, is_strong)


def _factor(random: np.random.Generator, interval: Interval | None) -> float:
    """Of a figure's true value to its file's. It is log-normal on each side, and in the interval nine times in ten."""
    if not (interval and interval.value):
        return 1.0
    draw = random.standard_normal() / _INTERVAL_DEVIATIONS
    end = (interval.high if draw > 0 else interval.low) / interval.value
    return float(np.clip(max(end, 1 / _MOST_DOUBT) ** abs(draw), 1 / _MOST_DOUBT, _MOST_DOUBT))


def _within_intervals(random: np.random.Generator, drawn: Drawn, known: Intervals) -> Drawn:
    """The law is told the thrust and the rate loop, since a flight soon shows it those, and none of the rest."""
    home, flaws = drawn.airframe, drawn.mismatch
    weakest = min(_LEAST_THRUST * flaws.mass_factor / home.level_thrust_to_weight, 1.0)
    rotor_n = home.rotors.max_thrust_n * max(_factor(random, known.thrust_to_weight), weakest)
    told: dict[str, Any] = {"rotors": home.rotors.model_copy(update={"max_thrust_n": rotor_n})}
    if gain_per_s := home.rate_loop.gain_per_s:
        gain_per_s /= _factor(random, known.rate_half_rise_s)
        told["rate_loop"] = home.rate_loop.model_copy(update={"gain_per_s": gain_per_s})
    # An inertia's own interval also holds any doubt about mass and arms, which changes nothing in flight.
    turning = known.roll_effectiveness_rad_s2, known.pitch_effectiveness_rad_s2, known.yaw_effectiveness_rad_s2
    later_s = home.rate_loop.delay_s * max(_factor(random, known.delay_s) - 1, 0)
    flaws = replace(
        flaws,
        rotor_lag_s=(flaws.rotor_lag_s or home.rotors.lag_s) * _factor(random, known.rotor_lag_s),
        inertia_factors=tuple(np.divide(flaws.inertia_factors, [_factor(random, axis) for axis in turning]).tolist()),
        drag_per_s=flaws.drag_per_s + (home.drag_per_s or 0.0) * (_factor(random, known.drag_per_s) - 1),
        delay_s=min(flaws.delay_s + later_s, MAX_REALISTIC_DELAY_S),
    )
    return replace(drawn, airframe=home.model_copy(update=told), mismatch=flaws)


def _near(random: np.random.Generator, home: Airframe, per_rotor: bool) -> Drawn:
    drawn = _flawed(random, home, per_rotor)
    return _within_intervals(random, drawn, home.intervals) if home.intervals else drawn


def _flawed(random: np.random.Generator, home: Airframe, per_rotor: bool) -> Drawn:
    kind, on_rotors = random.random(), per_rotor or random.random() < 0.5
    if kind < 0.3:
        return Drawn(home, on_rotors=on_rotors)
    if kind < 0.55:
        lag_s = home.rotors.lag_s * random.uniform(0.8, 1.8)
        return Drawn(home, ModelMismatch(_white_noise(random), random.uniform(0.95, 1.06), lag_s), on_rotors)
    return _realistic(random, home, on_rotors=True)


def _wide(random: np.random.Generator, home: Airframe, per_rotor: bool) -> Drawn:
    """Size does not matter to an actor, so these keep the airframe's mass and arms."""
    if random.random() < _HOME_SHARE:
        return _near(random, home, per_rotor)
    # Most vehicles have little thrust and slow rotors, and those are the hard ones too.
    thrust_to_weight = min(_log_uniform(random, *THRUST_TO_WEIGHT) for _ in range(3))
    lag_s = (
        float(random.uniform(*ROTOR_LAG_S, 3).max()) if random.random() < 0.55 else random.uniform(ROTOR_LAG_S[0], 0.08)
    )
    rotor_n = thrust_to_weight * home.mass_kg * GRAVITY / (home.rotor_count * home.allocation.level_share)
    # The angular acceleration that a hover's thrust can give. Slow rotors are large ones, on a vehicle that is too.
    agility = _log_uniform(random, 2.3, 5 if random.random() < 0.2 + 3 * lag_s else 25) / max(lag_s, 0.03)
    heavier = cast(float, home.vehicle().hover_turning_b.x) / 2 / agility
    on_rotors = random.random() < 0.3 + 3.5 * lag_s
    rate_loop = RateLoop() if on_rotors else RateLoop(gain_per_s=min(_log_uniform(random, 7, 35), 1.2 / lag_s))
    airframe = home.model_copy(
        update={
            "inertia_kg_m2": tuple(inertia * heavier for inertia in home.inertia),
            "drag_n_s2_m2": home.mass_kg * random.uniform(0, 0.06),
            "rotors": home.rotors.model_copy(update={"max_thrust_n": rotor_n, "lag_s": lag_s}),
            "rate_loop": rate_loop,
        }
    )
    drawn = _realistic(random, airframe, on_rotors)
    delay_s = (
        random.uniform(0, MAX_DELAY_S)
        if random.random() < (0.55 - 3 * lag_s if on_rotors else 0.7)
        else drawn.mismatch.delay_s
    )
    noise = (drawn.mismatch.noise, Noise(), _white_noise(random))[random.choice(3, p=(0.6, 0.3, 0.1))]
    return replace(drawn, mismatch=replace(drawn.mismatch, delay_s=delay_s, noise=noise))


DRAW_VEHICLE: dict[Vehicles, Callable[[np.random.Generator, Airframe, bool], Drawn]] = {
    "wide": _wide,
    "near": _near,
    "exact": lambda _, home, per_rotor: Drawn(home, on_rotors=per_rotor),
}
