"""Flights cut into segments of bounded length, with every signal on one grid of times."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from flightrt.identification.signals import Array, FlightRecord, Series, Signals
from flightrt.vehicle.thrust_curve import signal_for, thrust_of

STEP_S = 0.005
MIN_SEGMENT_S, MAX_SEGMENT_S = 3.0, 30.0
MAX_FITTED_S = 300.0
_MIN_RATE_HZ = 4.0
_MIN_MIXER_SHARE = 0.9
_LEAST_UPRIGHT = 0.5


class Sampled(NamedTuple):
    """A signal on the grid, and how often it was logged."""

    values: Array
    period_s: float


@dataclass(frozen=True)
class Span:
    """Where a segment lies in the logs."""

    record: int
    signals: Signals
    start_s: float
    end_s: float

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    def cut(self, series: Series | None) -> Series | None:
        """The part of `series` in this span, unless there is too little of it."""
        part = series and series.between(self.start_s, self.end_s)
        return part if part and len(part.times_s) >= _MIN_RATE_HZ * self.duration_s else None

    @property
    def is_usable(self) -> bool:
        needed = self.signals.rotors, self.signals.rates_b, self.signals.specific_force_b
        return self.duration_s >= MIN_SEGMENT_S and all(map(self.cut, needed))

    @property
    def is_excited(self) -> bool:
        excitation = self.cut(self.signals.excitation)
        return bool(excitation and excitation.values.any())


class Segment:
    def __init__(self, span: Span, assumed_curve: float) -> None:
        self.span, self._assumed_curve = span, assumed_curve
        self.times_s = span.start_s + STEP_S * np.arange(int(span.duration_s / STEP_S))
        self.logged = Signals(**{part.name: span.cut(getattr(span.signals, part.name)) for part in fields(Signals)})  # type: ignore[arg-type]
        self.rates_b = self.sample(self.logged.rates_b)
        self.specific_force_b = self.sample(self.logged.specific_force_b)

    def part(self, start_s: float, end_s: float) -> Segment | None:
        span = replace(self.span, start_s=start_s, end_s=end_s)
        return Segment(span, self._assumed_curve) if span.is_usable else None

    def sample(self, series: Series) -> Sampled:
        """Each sample holds until halfway to the next, and each step takes the mean, so that nothing is aliased."""
        times_s, level = series.times_s, series.values.mean(axis=0)
        steps_s = np.append(self.times_s, self.times_s[-1] + STEP_S) - STEP_S / 2
        edges_s = np.r_[min(steps_s[0], times_s[0]), (times_s[1:] + times_s[:-1]) / 2, max(steps_s[-1], times_s[-1])]
        areas = np.cumsum((series.values - level) * np.diff(edges_s)[:, None], axis=0)
        integral = Series(edges_s, np.vstack([np.zeros_like(level), areas])).at(steps_s)
        return Sampled(level + np.diff(integral, axis=0) / STEP_S, _period_s(series))

    @cached_property
    def rotors(self) -> Sampled:
        return self.sample(_through_mixer(self.logged, self._assumed_curve) or self.logged.rotors)

    @cached_property
    def attitude(self) -> Rotation | None:
        if not (attitude := self.logged.attitude):
            return None
        quaternions = attitude.values
        signs = np.cumprod(np.r_[1.0, np.where((quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0, -1.0, 1.0)])
        return _rotations(Series(attitude.times_s, quaternions * signs[:, None]).at(self.times_s))

    @cached_property
    def velocity_w(self) -> Array | None:
        return self.logged.velocity_w.at(self.times_s) if self.logged.velocity_w else None

    @cached_property
    def position_w(self) -> Array | None:
        if self.logged.position_w:
            return self.logged.position_w.at(self.times_s)
        return None if self.velocity_w is None else integral(self.velocity_w)

    @cached_property
    def thrust_m_s2(self) -> Sampled:
        """The specific force along the rotors' axis, less what a level wind or drag gives along it in a lean."""
        force_b, period_s = self.specific_force_b
        if self.attitude is None:
            return Sampled(force_b[:, 2], period_s)
        up_b = self.attitude.as_matrix()[:, 2]
        leaning = (force_b[:, :2] * up_b[:, :2]).sum(axis=1) / np.maximum(up_b[:, 2], _LEAST_UPRIGHT)
        return Sampled(force_b[:, 2] + leaning, period_s)

    @cached_property
    def rate_setpoints_b(self) -> Sampled | None:
        return self.sample(self.logged.rate_setpoints_b) if self.logged.rate_setpoints_b else None

    @cached_property
    def excitation(self) -> Sampled | None:
        return self.sample(self.logged.excitation) if self.logged.excitation and self.span.is_excited else None

    @cached_property
    def asked_turning_b(self) -> Sampled | None:
        """The body rates at which the attitude set-point turns."""
        if not (setpoints := self.logged.attitude_setpoints):
            return None
        times_s, asked = setpoints.times_s, _rotations(setpoints.values)
        rates_b = (asked[:-1].inv() * asked[1:]).as_rotvec() / _period_s(setpoints)
        return self.sample(Series((times_s[1:] + times_s[:-1]) / 2, rates_b))

    @cached_property
    def powers(self) -> Array:
        """The motors' signals, and their squares. The thrust curve is a mix of the two."""
        return np.stack([self.rotors.values, self.rotors.values**2])


def integral(values: Array) -> Array:
    """Of a signal on the grid, up to each of its times."""
    return np.asarray((np.cumsum(values, axis=0) - values / 2) * STEP_S)


def find_spans(records: Sequence[FlightRecord]) -> list[Span]:
    """In the order that they were flown. Of more than `MAX_FITTED_S`, the excited and then the liveliest are kept."""
    spans = [
        span
        for number, record in enumerate(records)
        for signals in record.stretches
        for span in _divide(number, signals)
        if span.is_usable
    ]
    ranked = sorted(range(len(spans)), key=lambda index: (spans[index].is_excited, _liveliness(spans[index])))[::-1]
    before_s = np.cumsum([0.0, *(spans[index].duration_s for index in ranked)])
    return [spans[index] for index in sorted(ranked[: np.searchsorted(before_s, MAX_FITTED_S)])]


def to_segments(spans: Sequence[Span], records: Sequence[FlightRecord]) -> list[Segment]:
    return [Segment(span, records[span.record].frame.curve or 0.0) for span in spans]


def _divide(record: int, signals: Signals) -> Iterator[Span]:
    needed = [series.times_s for series in (signals.rotors, signals.rates_b, signals.specific_force_b)]
    if not all(map(len, needed)):
        return
    start_s, end_s = max(times_s[0] for times_s in needed), min(times_s[-1] for times_s in needed)
    bounds_s = [start_s, end_s]
    if (excitation := signals.excitation) and len(excited_s := excitation.times_s[excitation.values.any(axis=1)]):
        bounds_s[1:1] = np.clip(excited_s[[0, -1]] + (-STEP_S, STEP_S), start_s, end_s).tolist()
    for first_s, last_s in pairwise(bounds_s):
        if last_s > first_s:
            cuts_s = np.linspace(first_s, last_s, math.ceil((last_s - first_s) / MAX_SEGMENT_S) + 1).tolist()
            yield from (Span(record, signals, *ends_s) for ends_s in pairwise(cuts_s))


def _liveliness(span: Span) -> float:
    return float(abs(span.signals.rates_b.between(span.start_s, span.end_s).values[:, :2]).mean())


def _period_s(series: Series) -> float:
    return float(np.median(np.diff(series.times_s)))


def _rotations(quaternions: Array) -> Rotation:
    is_blank = np.linalg.norm(quaternions, axis=1, keepdims=True) < 1e-6
    return Rotation.from_quat(np.where(is_blank, (1.0, 0.0, 0.0, 0.0), quaternions), scalar_first=True)


def _through_mixer(logged: Signals, curve: float) -> Series | None:
    """The motors' signals as often as the torque set-points were logged, by the mixer that the log itself shows."""
    rotors, torques, thrusts = logged.rotors, logged.torque_setpoints_b, logged.thrust_setpoints
    if not (torques and thrusts) or _period_s(torques) > 0.7 * _period_s(rotors):
        return None
    asked, quickly_asked = (
        np.column_stack([np.ones(len(times_s)), thrusts.at(times_s), torques.at(times_s)])
        for times_s in (rotors.times_s, torques.times_s)
    )
    shares = thrust_of(rotors.values, curve)
    mixer = np.linalg.lstsq(asked, shares)[0]
    missed = shares - asked @ mixer
    if missed.var(axis=0).sum() > (1 - _MIN_MIXER_SHARE) * shares.var(axis=0).sum():
        return None
    mixed = (quickly_asked @ mixer + Series(rotors.times_s, missed).at(torques.times_s)).clip(0, 1)
    return Series(torques.times_s, np.vectorize(signal_for)(mixed, curve))
