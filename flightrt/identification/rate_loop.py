"""The closed rate loop on each axis: a delay, a zero and two poles, of which a log tells the half-rise best."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flightrt.identification.estimates import QUANTILES, Estimate, Gaussian, normal
from flightrt.identification.moments import Equation, Posterior, solve
from flightrt.identification.result import StepResponse
from flightrt.identification.rotors import AXES, MANOEUVRE_RAD_S
from flightrt.identification.segments import Segment
from flightrt.identification.signals import Array
from flightrt.identification.spectra import Complex, column, find_spectra
from flightrt.vehicle.airframe import Airframe

_USUAL_HALF_RISE_S, _USUAL_LAG_S = 0.07, 0.055
_SLOWNESS = {"roll": 1.0, "pitch": 1.0, "yaw": 2.0}
_TIME_SCALE = 0.75  # of the half-rise, at the usual shape
_HALF_RISE_SPREAD = 0.55
_SHAPE_ERROR = 0.03
"""Of a half-rise, since a real loop has more poles than these."""
_STAMP_ERROR_S = 0.006
"""An autopilot's log does not say how long each set-point was held."""
_TIMES = np.linspace(0, 3, 91) ** 2  # in the model's own time scale, and closest where a step begins


@dataclass(frozen=True)
class RateLoopFit:
    axis: str
    posterior: Posterior

    def transfer(self, s: Complex) -> Complex:
        return np.asarray(_transfer(self.posterior.best, s)[0])

    def respond(self) -> tuple[Estimate, StepResponse]:
        """The half-rise, and the step that it is read from."""
        draws = {name: values[:, None] for name, values in self.posterior.draws(self.axis).items()}
        times_s = draws["delay_share"] * (scale_s := np.exp(draws["log_time"])) + scale_s * _TIMES
        steps = _step(draws, _TIMES)
        risen = np.maximum.accumulate(steps, axis=1)
        half_rise_s = np.array([np.interp(0.5, *pair) for pair in zip(risen, times_s, strict=True)]).clip(min=1e-3)
        error = math.hypot(_SHAPE_ERROR, 0.0 if self.posterior.is_excited else _STAMP_ERROR_S / np.median(half_rise_s))
        half_rise_s *= np.exp(error * normal("shape"))
        is_measured = Gaussian(0.0, _HALF_RISE_SPREAD).is_narrowed_to(np.log(half_rise_s).std())
        half_rise = Estimate(half_rise_s, is_measured and bool(self.posterior.equations))

        shown_s = np.linspace(0, 8 * half_rise.value, 81)
        low, _, high = np.quantile(_step(draws, shown_s / scale_s - draws["delay_share"]), QUANTILES, axis=0)
        best = self.posterior.best
        response = _step(best, shown_s / math.exp(best["log_time"]) - best["delay_share"])
        return half_rise, StepResponse(self.axis, shown_s, response, low, high, half_rise.interval)


def fit_rate_loops(segments: Sequence[Segment], guess: Airframe) -> list[RateLoopFit]:
    usual_s = _USUAL_HALF_RISE_S * math.sqrt(max(guess.rotors.lag_s, 0.01) / _USUAL_LAG_S)
    usual_s = guess.rate_half_rise_s if guess.rate_loop.gain_per_s else usual_s
    commanded = [(segment, asked) for segment in segments if (asked := segment.rate_setpoints_b)]
    fits = []
    for index, axis in enumerate(AXES):
        signals = [[column(segment.rates_b, index), column(asked, index)] for segment, asked in commanded]
        spectra = find_spectra([segment for segment, _ in commanded], signals, index + 1, MANOEUVRE_RAD_S)
        priors = {
            "log_time": Gaussian(math.log(_TIME_SCALE * _SLOWNESS[axis] * usual_s), _HALF_RISE_SPREAD),
            "log_damping": Gaussian(math.log(0.8), 0.45),
            "lead_share": Gaussian(0.2, 0.5),
            "delay_share": Gaussian(0.2, 0.25),
            "log_gain": Gaussian(0.0, 0.12),
        }
        fits.append(RateLoopFit(axis, solve(priors, {axis: Equation(spectra, _transfer)} if spectra else {})))
    return fits


def _transfer(parameters: Mapping[str, float], s: Complex) -> Complex:
    s = s * math.exp(parameters["log_time"])
    poles = 1 + 2 * math.exp(parameters["log_damping"]) * s + s**2
    zero = 1 + parameters["lead_share"] * s
    return np.asarray(np.exp(parameters["log_gain"] - s * parameters["delay_share"]) * zero / poles)[None]


def _step(parameters: Mapping[str, Any], times: Array) -> Array:
    """`times` count from the end of the delay, in the model's time scale."""
    damping, times = np.exp(parameters["log_damping"]), np.maximum(times, 0)
    apart = np.sqrt(damping**2 - 1 + 1e-9j)
    slow, quick = np.exp((apart - damping) * times), np.exp((-apart - damping) * times)
    unrisen = (slow + quick) / 2 + (damping - parameters["lead_share"]) * (slow - quick) / (2 * apart)
    return np.asarray(np.exp(parameters["log_gain"]) * (1 - unrisen.real))
