"""From the motors' signals to thrust and body rates: lag, delay, the thrust curve and each axis's effectiveness."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from flightrt.identification.estimates import Gaussian
from flightrt.identification.frame import Known
from flightrt.identification.moments import Equation, Parameters, Posterior, solve
from flightrt.identification.segments import Sampled, Segment
from flightrt.identification.signals import Array
from flightrt.identification.spectra import Complex, column, find_spectra
from flightrt.vehicle.geometry import GRAVITY

AXES = "roll", "pitch", "yaw"
MANOEUVRE_RAD_S = 0.25
_MANOEUVRE_M_S2 = 0.5


def find_trim(segments: Sequence[Segment]) -> Array:
    """`Segment.powers` in a hover."""
    powers = sum(segment.powers.sum(axis=1, keepdims=True) for segment in segments)
    thrust_g = sum(segment.thrust_m_s2.values.sum() for segment in segments) / GRAVITY
    return np.asarray(np.maximum(powers / thrust_g, 1e-9))


def efforts(segment: Segment, known: Known, trim: Array) -> Array:
    """What the rotors are asked for, as shares of the weight: thrust, then each torque over its RMS lever.

    The first index is that of `Segment.powers`. Each rotor counts from its own trim, which takes out the imbalance.
    """
    allocation = known.airframe.allocation
    pattern = allocation.matrix / np.r_[1.0, known.levers_m][:, None] * allocation.loads / len(allocation.loads)
    return np.asarray(segment.powers / trim @ pattern.T)


def fit_rotors(segments: Sequence[Segment], known: Known) -> Posterior:
    asked = [efforts(segment, known, find_trim([segment])) for segment in segments]
    equations = {}
    for index, name in enumerate(("thrust", *AXES)):
        signals = [
            [
                column(segment.rates_b, index - 1) if index else segment.thrust_m_s2,
                *(Sampled(power[:, index], segment.rotors.period_s) for power in powers),
            ]
            for segment, powers in zip(segments, asked, strict=True)
        ]
        if spectra := find_spectra(segments, signals, index, MANOEUVRE_RAD_S if index else _MANOEUVRE_M_S2):
            equations[name] = Equation(spectra, partial(_turning, name) if index else _lifting)
    return solve(_priors(known), equations)


def _priors(known: Known) -> dict[str, Gaussian]:
    """Wide enough for vehicles from 30 g to 20 kg, and for a starting file that is out by a factor of two."""
    airframe, arm_spread = known.airframe, float(np.log(known.arm_m.draws).std())
    priors = {
        "log_lag": Gaussian(math.log(max(airframe.rotors.lag_s, 0.005)), 0.7),
        "delay": Gaussian(airframe.rate_loop.delay_s or 0.01, 0.015),
        "accelerometer_delay": Gaussian(0.0, 0.004),
        # The square's share of the thrust in a hover. Real rotors may lie outside 0 to 1.
        "squareness": Gaussian(0.35 + 0.3 * airframe.rotors.curve, 0.55),
        "heave_damping": Gaussian(0.3, 0.5),
        "yaw_lead": Gaussian(0.1, 0.4),
    }
    for axis, effectiveness in zip(AXES, known.effectiveness_rad_s2, strict=True):
        spread = math.hypot(0.7 if axis == "yaw" else 0.45, arm_spread)
        priors[f"log_{axis}"] = Gaussian(math.log(effectiveness), spread)
        priors[f"{axis}_damping"] = Gaussian(0.0, 0.7)
        priors[f"{axis}_flapping"] = Gaussian(0.0, 1e-3 if axis == "yaw" else 6.0)
    return priors


def rotors_transfer(parameters: Parameters, s: Complex) -> Complex:
    squareness = parameters["squareness"]
    lagging = np.exp(-s * parameters["delay"]) / (1 + s * math.exp(parameters["log_lag"]))
    return np.outer([1 - squareness, squareness], lagging)


def _lifting(parameters: Parameters, s: Complex) -> Complex:
    sensing = np.exp(-s * parameters["accelerometer_delay"])
    return GRAVITY * rotors_transfer(parameters, s) * sensing * s / (s + parameters["heave_damping"])


def _turning(axis: str, parameters: Parameters, s: Complex) -> Complex:
    """A lean gives speed, at which the blades flap and push back. A rotor that speeds up turns the body at once."""
    leading = 1 + s * parameters["yaw_lead"] * (axis == "yaw")
    body = s + parameters[f"{axis}_damping"] + parameters[f"{axis}_flapping"] / s**2
    return math.exp(parameters[f"log_{axis}"]) * rotors_transfer(parameters, s) * leading / body
