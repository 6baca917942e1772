"""The rotors' lag and the vehicle's inertia, learnt while it is excited, since its file may be far out in both.

A bank of lags is given the rotor commands, and each is fitted to the gyro with a gain and a steady imbalance. The law
then flies on the nearest of a table of vehicles. This only keeps the flight safe: identification is done on the log.
"""

import math
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from flightrt.control.estimator import Estimate, lead_s
from flightrt.control.excitation import Excitation, Plan
from flightrt.control.law import Addition, Exchange, Memory
from flightrt.control.setpoint import MAX_STEP_S
from flightrt.tracing.functions import exp, log
from flightrt.tracing.records import allocate, choose, overwrite
from flightrt.tracing.scalar import Flag, Scalar, absolute, clip, maximum, minimum, negate, round_even, where
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY, TINY, Vec3
from flightrt.vehicle.model import Vehicle

_RATIO, _STEPS = 1.19, 6
"""The table goes this many steps of that ratio either way from the file, which is nearly three times."""
_PLACES = range(-_STEPS, _STEPS + 1)
_BANK = _PLACES[::2]
_SMOOTHING_S, _USUAL_DELAY_S, _LEAST_LAG_S = 0.025, 0.005, 0.005
_TRUST_RAD2_S3 = 0.1  # in the file, as an integral of squared angular acceleration
_HYSTERESIS = 0.7
_TRIED_S, _SHOWN_S, _ANSWERED_SHARE = 2.0, 5.0, 0.5
# A rate loop of the vehicle's own answers far less than the rotors would, and so passes for a huge inertia.
_DOUBTED_GAIN, _BELIEVED_GAIN = 0.35, 0.41
_FITTING_S = 0.7  # before which a true fit can be as far out


@dataclass
class _Smoothed:
    first_b: Vec3 = field(default_factory=Vec3)
    second_b: Vec3 = field(default_factory=Vec3)

    def take(self, value_b: Vec3, step_s: Scalar) -> Vec3:
        share = step_s / (_SMOOTHING_S + step_s)
        self.first_b = (self.first_b + (value_b - self.first_b) * share).horizontal()
        self.second_b = (self.second_b + (self.first_b - self.second_b) * share).horizontal()
        return self.second_b


@dataclass
class _Sums:
    """Of a signal's products with the thrust, with itself and with the measured angular acceleration."""

    smoothed: _Smoothed = field(default_factory=_Smoothed)
    thrust_b: Vec3 = field(default_factory=Vec3)
    own: Scalar = 0.0
    measured: Scalar = 0.0

    def add(self, thrust_g: Scalar, measured_b: Vec3, step_s: Scalar) -> None:
        value_b = self.smoothed.second_b
        self.thrust_b += value_b * (thrust_g * step_s)
        self.own += value_b.dot(value_b) * step_s
        self.measured += value_b.dot(measured_b) * step_s


@dataclass
class _Model:
    turning_b: Vec3 = field(default_factory=Vec3)
    sums: _Sums = field(default_factory=_Sums)


@dataclass
class Choice:
    """A vehicle of the table. The default is the file's."""

    row: Scalar = len(_PLACES) ** 2 // 2
    """It comes first, for `copy_rows`."""
    lag_place: Scalar = 0.0
    turning_place: Scalar = 0.0


@dataclass
class Adaptation:
    choice: Choice = field(default_factory=Choice)
    """It comes first, too."""
    is_settled: Flag = False
    """An earlier excitation has shown that the vehicle obeys the rotors."""
    is_doubted: Flag = False
    """The fit is of no vehicle that the file could have been meant for."""
    models: list[_Model] = field(default_factory=lambda: [_Model() for _ in _BANK])
    gyro: _Sums = field(default_factory=_Sums)
    thrust: _Smoothed = field(default_factory=_Smoothed)
    thrust_squared: Scalar = 0.0
    asked_b: Vec3 = field(default_factory=Vec3)
    rates_b: Vec3 = field(default_factory=Vec3)
    had_rates: Flag = False
    expected: Vec3 = field(default_factory=Vec3)
    answered: Vec3 = field(default_factory=Vec3)
    """The roll at the marker's frequency, in two phases: as the fit predicts it, and as the gyro shows it."""


def vehicle_table(airframe: Airframe, on_rotors: bool) -> NDArray[np.float32]:
    """A `Vehicle` in each row. `on_rotors` says that the vehicle's own rate loop is known not to fly."""

    def row(lag: float, turning: float) -> NDArray[np.float32]:
        rotors = airframe.rotors.model_copy(update={"lag_s": max(airframe.rotors.lag_s, _LEAST_LAG_S) * lag})
        inertia = tuple(axis / turning for axis in airframe.inertia)
        vehicle = airframe.model_copy(update={"rotors": rotors, "inertia_kg_m2": inertia}).vehicle()
        other_s = vehicle.own_loop.half_rise_s if on_rotors else vehicle.rate_half_rise_s
        return np.frombuffer(allocate(replace(vehicle, rate_half_rise_s=other_s)), np.float32)

    return np.array([row(_RATIO**lag, _RATIO**turning) for lag in _PLACES for turning in _PLACES])


def adapt(
    adaptation: Adaptation,
    plan: Plan,
    excitation: Excitation,
    addition: Addition,
    given: Vehicle,
    memory: Memory,
    exchange: Exchange,
) -> None:
    """`given` is the file's vehicle. Call it once the state has been screened."""
    step_s = minimum(exchange.dt_s, MAX_STEP_S)
    _gather(adaptation, given, memory, step_s)
    lag_place, gain, rolling = _best_fit(adaptation)
    heeds, is_marked = _heeds_marker(adaptation, plan, excitation, rolling, step_s), plan.marker.amplitude > 0
    is_low = gain < where(adaptation.is_doubted, _BELIEVED_GAIN, _DOUBTED_GAIN)
    adaptation.is_doubted = is_low & (excitation.time_s > _FITTING_S)
    is_shown = adaptation.is_settled | (heeds & (excitation.flown_s > _SHOWN_S))
    is_likely = negate(adaptation.is_doubted) & (heeds | (excitation.flown_s < _TRIED_S))
    addition.on_rotors = on_rotors = negate(is_marked) | is_shown | is_likely
    choice, signals = adaptation.choice, addition.signals
    signals.on_rotors = is_shown & is_marked
    lag_place, gain = where(on_rotors, lag_place, 0.0), where(on_rotors, gain, 1.0)
    signals.lag_steps = _nearest(choice.lag_place, lag_place)
    signals.turning_steps = _nearest(choice.turning_place, log(maximum(gain, TINY)) / math.log(_RATIO))
    change_to(choice, memory.estimate, signals.lag_steps, signals.turning_steps)


def conclude(adaptation: Adaptation, plan: Plan, addition: Addition, memory: Memory) -> None:
    """As an excitation ends. What was learnt stays only on a vehicle that is known to obey the rotors."""
    choice, is_known = replace(adaptation.choice), addition.signals.on_rotors | negate(plan.marker.amplitude > 0)
    kept = choose(is_known, choice, Choice())
    change_to(choice, memory.estimate, kept.lag_place, kept.turning_place)
    overwrite(adaptation, choose(is_known, replace(adaptation, is_settled=True, had_rates=False), Adaptation()))


def change_to(choice: Choice, estimate: Estimate, lag_place: Scalar, turning_place: Scalar) -> None:
    """The rotors must go on taking off the same imbalance."""
    change = exp((turning_place - choice.turning_place) * math.log(_RATIO))
    choice.lag_place, choice.turning_place = lag_place, turning_place
    choice.row = (lag_place + _STEPS) * len(_PLACES) + turning_place + _STEPS
    estimate.imbalance_b = estimate.filters.rates.disturbance = estimate.imbalance_b * change
    estimate.turning_b *= change
    estimate.angular_acceleration_b *= change
    estimate.filters.sensed_turning_b *= change


def _gather(adaptation: Adaptation, given: Vehicle, memory: Memory, step_s: Scalar) -> None:
    estimate, gyro = memory.estimate, adaptation.gyro
    step_s = where(estimate.has_rotation & adaptation.had_rates & memory.setpoint.placed, step_s, 0.0)
    turned_b, adaptation.rates_b = estimate.rotation.rates_b - adaptation.rates_b, estimate.rotation.rates_b
    adaptation.had_rates = estimate.has_rotation
    measured_b = gyro.smoothed.take(choose(step_s > 0, turned_b / maximum(step_s, TINY), Vec3()), step_s)
    thrust_g = adaptation.thrust.take(Vec3(estimate.thrust_m_s2 / GRAVITY), step_s).x
    adaptation.thrust_squared += thrust_g * thrust_g * step_s
    gyro.add(thrust_g, measured_b, step_s)

    asked_b = choose(step_s > 0, given.turning_b(given.in_hovers(memory.chosen.rotors)), adaptation.asked_b)
    late_s = lead_s(given, estimate.rotation.age_s) + _USUAL_DELAY_S
    adaptation.asked_b += (asked_b - adaptation.asked_b) * (step_s / (late_s + step_s))
    for place, model in zip(_BANK, adaptation.models, strict=True):
        lag_s = maximum(given.rotor_lag_s, _LEAST_LAG_S) * _RATIO**place
        model.turning_b += (adaptation.asked_b - model.turning_b) * (step_s / (lag_s + step_s))
        model.sums.smoothed.take(model.turning_b, step_s)
        model.sums.add(thrust_g, measured_b, step_s)


def _best_fit(adaptation: Adaptation) -> list[Scalar]:
    """The lag's place in the table, the gain, and the roll acceleration that they predict.

    An imbalance grows with the thrust, so that part of each signal is taken off.
    """
    gyro, per_thrust = adaptation.gyro, 1 / maximum(adaptation.thrust_squared, TINY)
    motion = gyro.own - gyro.thrust_b.dot(gyro.thrust_b) * per_thrust + _TRUST_RAD2_S3
    gains, costs = [], []
    for place, model in zip(_BANK, adaptation.models, strict=True):
        sums = model.sums
        own = maximum(sums.own - sums.thrust_b.dot(sums.thrust_b) * per_thrust, 0.0) + _TRUST_RAD2_S3
        shared = sums.measured - sums.thrust_b.dot(gyro.thrust_b) * per_thrust + _TRUST_RAD2_S3
        gains.append(shared / own)
        costs.append(maximum(motion - shared * gains[-1], 0.0) + _TRUST_RAD2_S3 * (1 + (place / _STEPS) ** 2))
    least = reduce(minimum, costs)
    weights = [(share := least / cost) * share * share * share for cost in costs]
    # With next to no answer expected, any gust would pass for the marker's.
    fits = zip(gains, adaptation.models, strict=True)
    rolls = [maximum(gain, _BELIEVED_GAIN) * model.sums.smoothed.second_b.x for gain, model in fits]
    return [
        sum(weight * value for weight, value in zip(weights, values, strict=True)) / sum(weights)
        for values in (_BANK, gains, rolls)
    ]


def _heeds_marker(adaptation: Adaptation, plan: Plan, excitation: Excitation, rolling: Scalar, step_s: Scalar) -> Flag:
    """A vehicle with a rate loop of its own does not, and nothing can then be learnt from the law's rotors."""
    phases = plan.marker.phases(excitation.time_s) * (excitation.gain * step_s)
    adaptation.expected += phases * rolling
    adaptation.answered += phases * adaptation.gyro.smoothed.second_b.x
    return adaptation.answered.norm() > _ANSWERED_SHARE * adaptation.expected.norm()


def _nearest(place: Scalar, wanted: Scalar) -> Scalar:
    """A NaN changes nothing."""
    return where(absolute(wanted - place) > _HYSTERESIS, clip(round_even(wanted), -_STEPS, _STEPS), place)
