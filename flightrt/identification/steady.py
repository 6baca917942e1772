"""What a flight shows on average: hover, thrust to weight, battery sag, imbalance, drag and sensor noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from flightrt.identification.estimates import Estimate, Gaussian, about, normal
from flightrt.identification.segments import STEP_S, Segment, integral
from flightrt.identification.signals import Array, Series
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY

_BLOCK_S = 0.5
_GROUPS = 8
_USUAL_SAG_PER_MINUTE = Gaussian(0.04, 0.05)
_LEVEL_ERROR = 0.015
"""Of the thrust in a hover: the accelerometer's own error, and the air's part in the lift."""
_SAG_ERROR = 0.005
_DRAG_OF_1_KG_PER_S, _DRAG_POWER, _LEAST_DRAG_SPREAD = 0.22, -0.25, 0.2
_DRAG_ERROR_PER_S, _DRAG_ERROR = 0.015, 0.1
_USUAL_IMBALANCE, _IMBALANCE_SPREAD = 0.15, 0.6
_GUST_LEAK = 0.35
"""Gusts move the vehicle, so this share of the force that speed does not explain may hide in the slope."""
_MIN_SPEED_M_S = 0.25
_MAX_SLIP_M_S2 = 1.0
_MIN_NOISE_RATE_HZ = 100.0


@dataclass(frozen=True)
class Hover:
    """With the battery as it was when each log began. Each entry is of the motors' signal, and then of its square."""

    levels: Array
    """The draws of the rotors' mean, where they hold the weight."""
    sag_per_minute: Array
    is_sag_measured: bool
    shares: Array
    """Each rotor's mean, over what its place asks of it."""

    @property
    def signal(self) -> Estimate:
        return Estimate(np.sqrt(self.levels[1]), True)

    def curve(self, squareness: Array) -> Array:
        linear, square = self.levels
        return np.asarray(squareness * linear / (squareness * linear + (1 - squareness) * square))

    def thrust_to_weight(self, squareness: Array) -> Array:
        return _blend(1 / self.levels, squareness)

    def sag(self, squareness: Array) -> Estimate:
        """Thrust that seems to grow, as in ground effect or a rising wind, counts as no sag."""
        sag = _blend(self.sag_per_minute, squareness)
        return Estimate(sag - min(np.median(sag), 0.0), self.is_sag_measured)

    def imbalance(self, squareness: Array) -> Estimate:
        """The hardest-working rotor's thrust less the easiest one's, over the mean."""
        if np.ptp(self.shares) < 1e-9:  # the log has only the collective
            return about("imbalance", _USUAL_IMBALANCE, _IMBALANCE_SPREAD)
        spread = np.ptp(_blend(self.shares[:, :, None], squareness), axis=0)
        return Estimate(spread + _LEVEL_ERROR / 2 * normal("imbalance"), True)


def fit_hover(segments: Sequence[Segment], airframe: Airframe) -> Hover:
    records = np.concatenate([np.full(len(_means(each.times_s)), each.span.record) for each in segments])
    is_in = records[:, None] == np.unique(records)
    minutes = np.concatenate([_means(each.times_s) for each in segments]) / 60
    minutes -= np.where(is_in, minutes[:, None], np.inf).min(axis=0) @ is_in.T - _BLOCK_S / 120
    thrust_g = np.concatenate([_means(each.thrust_m_s2.values) for each in segments]) / GRAVITY
    powers = np.array([np.concatenate([_means(each.rotors.values**power) for each in segments]) for power in (1, 2)])

    levels, sags = [], []
    for power, rotors in enumerate(powers, 1):
        needed = np.log(np.maximum(rotors.mean(axis=1), 1e-6) / np.maximum(thrust_g, 0.1))
        slope = _regress(_within(minutes, is_in), _within(needed, is_in))
        usual = Gaussian(_USUAL_SAG_PER_MINUTE.mean * power / 2, _USUAL_SAG_PER_MINUTE.spread)
        sag = usual.given(Gaussian(slope.mean, math.hypot(slope.spread, _SAG_ERROR)))
        sags.append(sag.draws("sag"))
        starts = (needed - sag.mean * minutes) @ is_in / is_in.sum(axis=0)
        level = Gaussian(starts.mean(), math.hypot(_LEVEL_ERROR, starts.std())).draws("level")
        levels.append(np.exp(level - (sags[-1] - sag.mean) * minutes.mean()))
    shares = powers.mean(axis=1) / airframe.allocation.loads ** np.array([[0.5], [1.0]])
    shares /= shares.mean(axis=1, keepdims=True)
    return Hover(np.array(levels), np.array(sags), usual.is_narrowed_to(sag.spread), shares)


def fit_drag(segments: Sequence[Segment], airframe: Airframe) -> Estimate:
    """From the accelerometer across the rotors' axis, where thrust has no part. Each segment has a wind of its own."""
    velocities, forces = [], []
    for segment in segments:
        if (attitude := segment.attitude) is None or (velocity_w := segment.velocity_w) is None or _slips(segment):
            continue
        to_body = attitude.as_matrix().transpose(0, 2, 1)[:, :2]
        velocity_b = np.einsum("tij,tj->ti", to_body, velocity_w)
        squared_b = velocity_b * np.linalg.norm(velocity_w, axis=1, keepdims=True) * airframe.drag_n_s2_m2
        force_b = segment.specific_force_b.values[:, :2] + squared_b / airframe.mass_kg
        biases = np.broadcast_to(np.eye(2), (len(to_body), 2, 2))
        steady = _means(np.concatenate([to_body[:, :, :2], biases], axis=2)).reshape(-1, 4)
        pair = np.column_stack([_means(each).ravel() for each in (velocity_b, force_b)])
        velocity, force = (pair - steady @ np.linalg.lstsq(steady, pair, rcond=0.1)[0]).T
        velocities.append(velocity)
        forces.append(force)

    usual_per_s = airframe.drag_per_s or _DRAG_OF_1_KG_PER_S * airframe.mass_kg**_DRAG_POWER
    usual = Gaussian(usual_per_s, max(usual_per_s, _LEAST_DRAG_SPREAD))
    if velocities and (velocity := np.concatenate(velocities)).std() * math.sqrt(2) > _MIN_SPEED_M_S:
        slope = _regress(velocity, -np.concatenate(forces))
        gusts = (np.concatenate(forces) + slope.mean * velocity).std() / velocity.std()
        spread = math.hypot(slope.spread, _DRAG_ERROR_PER_S, _DRAG_ERROR * slope.mean, _GUST_LEAK * gusts)
        drag = usual.given(Gaussian(slope.mean, spread))
        return Estimate(drag.draws("drag") - min(drag.mean, 0.0), usual.is_narrowed_to(drag.spread))
    return Estimate(usual.draws("drag"))


def fit_noise(name: str, logged: Sequence[Series]) -> Estimate:
    """From second differences, which are blind to motion only if the sensor was logged quickly."""
    roughness = [np.diff(series.values, 2, axis=0).std() / math.sqrt(6) for series in logged]
    rate_hz = min(1 / np.median(np.diff(series.times_s)) for series in logged)
    is_measured = bool(rate_hz >= _MIN_NOISE_RATE_HZ)
    return about(name, float(np.median(roughness)), 0.15 if is_measured else 0.6, is_measured)


def _slips(segment: Segment) -> bool:
    """Whether the estimated velocity drifts in a way that the accelerometer does not bear out."""
    assert segment.attitude is not None and segment.velocity_w is not None
    gained_w = integral(segment.attitude.apply(segment.specific_force_b.values)[:, :2])
    slip_m_s2 = np.diff(_means(segment.velocity_w[:, :2] - gained_w), axis=0) / _BLOCK_S
    return bool(slip_m_s2.std(axis=0).max() > _MAX_SLIP_M_S2)


def _blend(powers: Array, squareness: Array) -> Array:
    return np.asarray((1 - squareness) * powers[0] + squareness * powers[1])


def _means(values: Array) -> Array:
    steps = round(_BLOCK_S / STEP_S)
    return np.asarray(values[: len(values) // steps * steps].reshape(-1, steps, *values.shape[1:]).mean(axis=1))


def _within(values: Array, is_in: Array) -> Array:
    return np.asarray(values - is_in @ (values @ is_in / is_in.sum(axis=0)))


def _regress(cause: Array, effect: Array) -> Gaussian:
    """The slope, with its spread by a jackknife over long runs, since neighbouring errors are alike."""
    groups = min(_GROUPS, len(cause))
    starts = np.arange(groups) * len(cause) // groups
    products, squares = np.add.reduceat(cause * effect, starts), np.add.reduceat(cause**2, starts)
    without = (products.sum() - products) / np.maximum(squares.sum() - squares, 1e-12)
    widening = special.stdtrit(max(groups - 2, 1), 0.95) / special.ndtri(0.95)
    spread = without.std() * math.sqrt(groups - 1) * widening
    return Gaussian(float(products.sum() / max(squares.sum(), 1e-12)), float(spread))
