"""The fitted figures as intervals, and as an airframe that flies."""

import math
from typing import Any

import numpy as np
from scipy.optimize import brentq

from flightrt.identification.estimates import QUANTILES, Estimate, Gaussian, about, normal, rounded
from flightrt.identification.frame import Known, checked
from flightrt.identification.moments import Posterior
from flightrt.identification.rotors import AXES
from flightrt.identification.signals import Array
from flightrt.identification.steady import Hover
from flightrt.vehicle.airframe import MAX_THRUST_TO_WEIGHT, MIN_THRUST_TO_WEIGHT, Airframe, RateLoop
from flightrt.vehicle.geometry import GRAVITY

type Figures = dict[str, Estimate]

_EXTRAPOLATION_ERROR = 0.04
"""Of full thrust, for each factor of e that it lies above the hover's."""
_MOST_THRUST_SPREAD = 0.12
_WIDEST_CURVE = 0.5
"""For a measured one. Any curve lies from 0 to 1 before the flight."""
_CLOCK_ERROR_S = 0.001
_ALIASED_SHARE = 0.12
"""Of the time between the motors' samples. What happens between them weakens the quick bands, as a lag does."""
_LAG_ERROR, _SQUARENESS_ERROR = 0.15, 0.1
"""Between flights of one vehicle, unless each was flown around a hover on the same excitation."""
_FLAT_YAW_SHARE, _YAW_SHARE_SPREAD = 0.85, 0.1
"""Of the sum of the other two inertias."""
_INERTIA_SHARES = 0.05, 0.7
"""The least and the most that a file is given in roll or pitch, of the inertia with all the mass at the rotors."""
_MOST_UNEVEN = 4.0
_MAX_LAG_S, _MAX_DELAY_S = 0.5, 0.05
_YAW_TORQUES_M, _GAINS_PER_S = (1e-4, 0.5), (1.0, 200.0)
_LEAST_DAMPING = 1 / 3
"""The simulator's rate loop is only proportional, so it rings sooner than an autopilot's with a derivative term."""


def rotor_figures(rotors: Posterior, hover: Hover, known: Known, period_s: float) -> Figures:
    """`period_s` is how often the motors were logged."""
    draws = rotors.draws("rotors")
    squareness, has_curve = _squareness(draws["squareness"], rotors)
    thrust_to_weight = hover.thrust_to_weight(squareness)
    thrust_to_weight *= thrust_to_weight ** (_EXTRAPOLATION_ERROR * normal("extrapolation"))
    least = 1.01 * MIN_THRUST_TO_WEIGHT / known.airframe.allocation.level_share
    is_in_reach = has_curve and np.log(thrust_to_weight).std() < _MOST_THRUST_SPREAD
    lag_s, delay_s = _lag_and_delay(draws, rotors, period_s)
    curve = hover.curve(squareness)
    low, _, high = np.quantile(curve, QUANTILES)
    figures = {
        "thrust_to_weight": Estimate(thrust_to_weight.clip(least, 0.99 * MAX_THRUST_TO_WEIGHT), bool(is_in_reach)),
        "hover_signal": hover.signal,
        "curve": Estimate(curve, has_curve and bool(high - low <= _WIDEST_CURVE)),
        "rotor_lag_s": lag_s,
        "delay_s": delay_s,
        "imbalance": hover.imbalance(squareness),
        "sag_per_minute": hover.sag(squareness),
    }
    for axis in AXES:
        is_measured = axis in rotors.equations and rotors.measures(f"log_{axis}")
        figures[f"{axis}_effectiveness_rad_s2"] = Estimate(np.exp(draws[f"log_{axis}"]), is_measured)
    return figures | _inertias(figures, known)


def _squareness(draws: Array, rotors: Posterior) -> tuple[Array, bool]:
    """And whether it is measured. Rotors outside the curves that a file can hold get the nearest, with more doubt."""
    excess = np.median(draws) - np.median(draws).clip(0, 1)
    draws = draws - excess + math.hypot(excess, 0.0 if rotors.is_excited else _SQUARENESS_ERROR) * normal("square")
    return draws.clip(0, 1), "thrust" in rotors.equations and rotors.priors["squareness"].is_narrowed_to(draws.std())


def _lag_and_delay(draws: dict[str, Array], rotors: Posterior, period_s: float) -> tuple[Estimate, Estimate]:
    """A flight tells their sum better than either, and a real rotor's lag changes with its speed and its load."""
    lag_s, delay_s = np.exp(draws["log_lag"]), draws["delay"] + _CLOCK_ERROR_S * normal("clock")
    spread = _CLOCK_ERROR_S / float(np.median(lag_s))
    if not rotors.is_excited:
        spread = math.hypot(spread, _LAG_ERROR, _ALIASED_SHARE * period_s / np.median(lag_s))
    moved_s = lag_s * np.expm1(spread * normal("lag"))
    lag_s, delay_s = (lag_s + moved_s).clip(max=_MAX_LAG_S), delay_s - moved_s / 2 * rotors.measures("delay")
    prior = rotors.priors["log_lag"]
    return (
        Estimate(lag_s, True) if prior.is_narrowed_to(np.log(lag_s).std()) else _as_slow_as_before(lag_s, prior),
        Estimate(delay_s - min(np.median(delay_s), 0.0), rotors.priors["delay"].is_narrowed_to(delay_s.std())),
    )


def _as_slow_as_before(lag_s: Array, prior: Gaussian) -> Estimate:
    """Feedback makes rotors seem quick, so a flight too gentle to measure the lag does not rule out a long one."""
    _, middle, high = np.quantile(logs := np.log(lag_s), QUANTILES)
    usual_high = np.quantile(prior.draws("lag"), QUANTILES[-1])
    stretch = max(usual_high - high, 0.0) / max(high - middle, 1e-9)
    return Estimate(np.exp(logs + stretch * (logs - middle).clip(min=0)).clip(max=_MAX_LAG_S))


def _inertias(figures: Figures, known: Known) -> Figures:
    """A log tells effectiveness. Inertia needs the mass and the arms too, and yaw's is only ever a flat body's."""
    mass, arm, weight_n = known.mass_kg, known.arm_m, known.mass_kg.draws * GRAVITY
    found = {name: given for name, given in (("mass_kg", mass), ("arm_m", arm)) if not given.is_measured}
    roll, pitch, yaw = (figures[f"{axis}_effectiveness_rad_s2"] for axis in AXES)
    flat = 0.0
    for axis, effectiveness, lever_m in zip(AXES, (roll, pitch), known.levers_m, strict=False):
        inertia = weight_n * lever_m * arm.draws / arm.value / effectiveness.draws
        is_measured = effectiveness.is_measured and mass.is_measured and arm.is_measured and known.has_layout
        found[f"{axis}_inertia_kg_m2"], flat = Estimate(inertia, is_measured), flat + inertia
    yaw_inertia = flat * about("flatness", _FLAT_YAW_SHARE, _YAW_SHARE_SPREAD).draws
    return found | {
        "yaw_inertia_kg_m2": Estimate(yaw_inertia),
        "yaw_torque_m": Estimate(yaw.draws * yaw_inertia / weight_n),
    }


def build_airframe(figures: Figures, known: Known, keeps_rate_loop: bool) -> Airframe:
    intervals, guess = {name: figure.interval for name, figure in figures.items()}, known.airframe
    values = {name: interval.value for name, interval in intervals.items()}
    inertia = _possible_inertia(values, guess)
    yaw_torque_m = values["yaw_effectiveness_rad_s2"] * inertia[2] / (guess.mass_kg * GRAVITY)
    content: dict[str, Any] = guess.model_dump(exclude_none=True) | {
        "inertia_kg_m2": inertia,
        "drag_per_s": values["drag_per_s"],
        "intervals": intervals,
    }
    content["rotors"] |= {
        "max_thrust_n": rounded(values["thrust_to_weight"] * guess.mass_kg * GRAVITY / guess.rotor_count),
        "yaw_torque_m": rounded(np.clip(yaw_torque_m, *_YAW_TORQUES_M)),
        "lag_s": values["rotor_lag_s"],
        "curve": values["curve"],
    }
    content["rate_loop"]["delay_s"] = min(values["delay_s"], _MAX_DELAY_S)
    airframe = checked(content)
    for key, name in (("gain_per_s", "rate_half_rise_s"), ("yaw_gain_per_s", "yaw_half_rise_s")):
        if not keeps_rate_loop and (figures[name].is_measured or key not in content["rate_loop"]):
            content["rate_loop"][key] = _gain_for(values[name], airframe)
    return checked(content)


def _possible_inertia(values: dict[str, float], guess: Airframe) -> tuple[float, float, float]:
    """The fitted ones, unless no body of this mass and size could have them, as when the mass or the arms are wrong."""
    at_rotors = guess.mass_kg * guess.allocation.arm_m**2
    tilting = np.clip([values[f"{axis}_inertia_kg_m2"] for axis in AXES[:2]], *np.multiply(_INERTIA_SHARES, at_rotors))
    roll, pitch = tilting.clip(min=tilting.max() / _MOST_UNEVEN)
    yaw = np.clip(values["yaw_inertia_kg_m2"], 0.7 * (roll + pitch), roll + pitch)
    return rounded(roll), rounded(pitch), rounded(yaw)


def _gain_for(half_rise_s: float, airframe: Airframe) -> float:
    """Of the proportional loop that is nearest to that half-rise."""
    delay_s, (least, most) = airframe.rate_loop.delay_s, _GAINS_PER_S

    def lateness_s(gain: float) -> float:
        loop = RateLoop(gain_per_s=gain, delay_s=delay_s)
        return airframe.model_copy(update={"rate_loop": loop}).rate_half_rise_s - half_rise_s

    # The damping ratio is about (1 - gain delay) / (2 sqrt(gain lag)), which is a quadratic in the gain's root.
    linear = _LEAST_DAMPING * math.sqrt(airframe.rotors.lag_s + delay_s / 2)
    most = 1 / max((linear + math.sqrt(linear**2 + delay_s)) ** 2, 1 / most)
    return rounded(
        most if lateness_s(most) >= 0 else least if lateness_s(least) <= 0 else brentq(lateness_s, least, most)
    )
