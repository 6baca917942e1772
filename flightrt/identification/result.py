"""What the fit gives: an airframe, and the evidence for it."""

from dataclasses import dataclass

import numpy as np

from flightrt.errors import InputError
from flightrt.identification.signals import Array
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.intervals import Interval


class NoAirframe(InputError):
    """The logs were read, and give no airframe. The command exits with status 1."""


@dataclass(frozen=True)
class Advice:
    quantities: tuple[str, ...]
    """The names, in `Intervals`, of what it would measure."""
    reason: str
    remedy: str
    """These two are whole sentences."""


@dataclass(frozen=True)
class Prediction:
    """One quantity on flight that the model was not fitted to. A row for each moment, and a column for each axis."""

    name: str
    unit: str
    axes: tuple[str, ...]
    horizon_s: float
    """How long before its moment each row was predicted, from the state then and the commands since."""
    times_s: Array
    truth: Array
    predicted: Array
    baseline: Array
    baseline_name: str

    @property
    def error(self) -> float:
        return _rms_distance(self.predicted, self.truth)

    @property
    def baseline_error(self) -> float:
        return _rms_distance(self.baseline, self.truth)

    @property
    def error_ratio(self) -> float:
        """Under 1 where the model beats the baseline."""
        return self.error / max(self.baseline_error, 1e-12)


@dataclass(frozen=True)
class StepResponse:
    """The closed rate loop's answer to a unit step in its set-point, with a band that holds it nine times in ten."""

    axis: str
    times_s: Array
    response: Array
    low: Array
    high: Array
    half_rise_s: Interval


@dataclass(frozen=True)
class Identification:
    airframe: Airframe
    advice: tuple[Advice, ...]
    predictions: tuple[Prediction, ...]
    """Of "position", "velocity", "body rates" and "thrust", as far as the logs hold them. A brief flight has none."""
    step_responses: tuple[StepResponse, ...]
    """For roll, pitch and yaw."""
    fitted_s: float
    """How much flight went into the airframe. Of a very long one, that is the liveliest part."""

    @property
    def values(self) -> dict[str, Interval]:
        return {name: interval for name, interval in self.airframe.intervals or () if interval}

    def prediction(self, name: str) -> Prediction | None:
        return next((prediction for prediction in self.predictions if prediction.name == name), None)


def _rms_distance(these: Array, those: Array) -> float:
    return float(np.sqrt(((these - those) ** 2).sum(axis=1).mean()))
