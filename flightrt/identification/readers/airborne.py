"""The parts of a log in which the vehicle was flying: not on the ground, not crashing, and with no gap."""

from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.identification.result import NoAirframe
from flightrt.identification.signals import Array, FlightRecord, Frame, Series, Signals
from flightrt.vehicle.geometry import GRAVITY
from flightrt.vehicle.thrust_curve import thrust_of

type Span = tuple[float, float]
type Flags = NDArray[np.bool_]

MIN_STRETCH_S = 2.0
_STEP_S = 0.05
_SLOWEST_S = 0.26  # between samples
_GAP_S, _GAP_SAMPLES, _OPTIONAL_GAP_S = 0.15, 4.5, 1.0
_USUAL_CURVE = 0.7  # near enough to tell a hover's thrust from much less
_STOPPED, _IDLING = 0.03, 0.2  # signals
_STILL_RAD_S, _TUMBLING_RAD_S = 0.02, 4.0
_IMPACT_M_S2 = 25.0  # of force that the rotors do not explain
_GROUND_MARGIN_S, _CRASH_MARGIN_S, _LONGEST_FALL_S = 1.0, 1.5, 10.0
_MOST_LISTED = 3


def airborne_record(
    name: str, frame: Frame, logged: Signals, flying: Series | None = None, notes: tuple[str, ...] = ()
) -> FlightRecord:
    """The stretches of flight in `logged`, which spans a whole log.

    `flying` is the log's own opinion, if it has one: each of its values, 1 or 0, holds until the next.
    """
    needed = {"motors": logged.rotors, "gyro": logged.rates_b, "accelerometer": logged.specific_force_b}
    for label, series in needed.items():
        if len(series.times_s) < 2 or np.median(np.diff(series.times_s)) > _SLOWEST_S:
            raise NoAirframe(
                f"{name} has too few samples of the {label}",
                "Give a log of a flight, with the motors, the gyro and the accelerometer at 5 Hz or more",
            )
    unbroken = _unbroken(list(needed.values()))
    spans = [(start_s, end_s) for start_s, end_s in unbroken if end_s - start_s >= MIN_STRETCH_S]
    if not spans:
        raise NoAirframe(
            f"{name} has no {MIN_STRETCH_S:g} s without a gap" if len(unbroken) > 1 else f"{name} is too short",
            "Give a longer flight. Gaps usually come from a slow memory card",
        )
    flights, crashes_s = _Motion(logged, spans, flying).flights()
    if not flights:
        cause = (
            f"crashed at {crashes_s[0]:.1f} s, with under {MIN_STRETCH_S:g} s of clean flight before that"
            if crashes_s
            else f"never left the ground for {MIN_STRETCH_S:g} s"
        )
        raise NoAirframe(
            f"The vehicle in {name} {cause}", " ".join([*notes, "Give a log with 20 s or more in the air"])
        )
    ends_s = {end_s for _, end_s in unbroken[:-1]}
    gaps_s = [end_s for _, end_s in flights if end_s in ends_s]
    cuts = {"gap": gaps_s, "crash or hard landing": crashes_s}
    notes += tuple(_left_out(what, times_s) for what, times_s in cuts.items() if times_s)
    return FlightRecord(name, frame, tuple(_cut(logged, span) for span in flights), notes)


def _left_out(what: str, times_s: list[float]) -> str:
    listed = ", ".join(f"{time_s:.1f} s" for time_s in times_s[:_MOST_LISTED])
    more = f" and later, {len(times_s):,} times in all" * (len(times_s) > _MOST_LISTED)
    return f"A {what} was left out at {listed}{more}."


def _unbroken(every: list[Series]) -> list[Span]:
    """Where all of them have samples."""
    starts, ends = [], []
    for series in every:
        steps_s = np.diff(series.times_s)
        breaks = np.flatnonzero(steps_s > max(_GAP_S, _GAP_SAMPLES * np.median(steps_s)))
        starts.append(series.times_s[np.r_[0, breaks + 1]])
        ends.append(series.times_s[np.r_[breaks, -1]])
    edges_s = np.concatenate(starts + ends)
    order = np.argsort(edges_s, kind="stable")
    present = np.cumsum(np.where(order < len(edges_s) // 2, 1, -1))
    return [(float(edges_s[order[i]]), float(edges_s[order[i + 1]])) for i in np.flatnonzero(present == len(every))]


def _cut(logged: Signals, span: Span) -> Signals:
    parts: dict[str, Any] = {}
    for field in fields(logged):
        if series := getattr(logged, field.name):
            part = series.between(*span)
            if field.name.startswith("attitude"):
                part = _continuous(part)
            is_whole = np.diff(np.r_[span[0], part.times_s, span[1]]).max() <= _OPTIONAL_GAP_S
            parts[field.name] = part if is_whole or field.default is not None else None
    if position := parts.get("position_w"):
        parts["position_w"] = Series(position.times_s, position.values - position.values[0])
    return Signals(**parts)


def _continuous(attitude: Series) -> Series:
    """Unit quaternions that never flip their sign, so that they can be interpolated."""
    lengths = np.linalg.norm(attitude.values, axis=1)
    is_unit = abs(lengths - 1) < 0.1
    values = attitude.values[is_unit] / lengths[is_unit, None]
    values[1:] *= np.cumprod(np.where((values[1:] * values[:-1]).sum(axis=1) < 0, -1, 1))[:, None]
    return Series(attitude.times_s[is_unit], values)


class _Motion:
    """The spans of a log, end to end, on one coarse grid."""

    def __init__(self, logged: Signals, spans: list[Span], flying: Series | None) -> None:
        grids = [np.linspace(*span, round((span[1] - span[0]) / _STEP_S) + 1) for span in spans]
        self.times_s = times_s = np.concatenate(grids)
        self.firsts = np.cumsum([len(grid) for grid in grids])[:-1]
        self.jolt_b = _means(logged.specific_force_b, times_s, _STEP_S)
        self.force_b = _means(logged.specific_force_b, times_s, 0.4)
        self.rate = np.linalg.norm(_means(logged.rates_b, times_s, 0.4), axis=1)
        self.signals = _means(logged.rotors, times_s, 0.4)
        self.thrust = thrust_of(self.signals, _USUAL_CURVE).mean(axis=1)
        self.is_stopped = self.signals.max(axis=1) < _STOPPED
        if flying and len(flying.times_s):
            latest = np.searchsorted(flying.times_s, times_s, side="right") - 1
            self.is_stopped |= flying.values[np.maximum(latest, 0), 0] == 0

    def flights(self) -> tuple[list[Span], list[float]]:
        """And the times of the crashes."""
        hover = self._hover_thrust()
        is_resting = _lasting(self.is_stopped | self._is_held_up(hover), 0.4) | self._is_unanswered()
        is_flying, crashes_s = np.zeros_like(is_resting), []
        is_crashing = self._is_crashing(hover)
        for first, last in _runs(~is_resting):
            if self._is_parked(slice(first, last), is_whole_log=last - first == len(is_resting)):
                continue
            begin = first + _steps(_GROUND_MARGIN_S) * (first > 0)
            end = last - _steps(_GROUND_MARGIN_S) * (last < len(is_resting))
            if len(hits := begin + np.flatnonzero(is_crashing[begin : last + _steps(0.5)])):
                crashes_s.append(float(self.times_s[hits[0]]))
                end = min(end, self._last_in_control(int(hits[0])))
            is_flying[begin : max(end, 0)] = True
        pieces = zip(np.split(self.times_s, self.firsts), np.split(is_flying, self.firsts), strict=True)
        spans = [(float(at_s[first]), float(at_s[last - 1])) for at_s, flags in pieces for first, last in _runs(flags)]
        return [span for span in spans if span[1] - span[0] >= MIN_STRETCH_S], crashes_s

    def _hover_thrust(self) -> float:
        """From the moments when it turns, which it does not on the ground."""
        is_level = ~self.is_stopped & (abs(self.force_b[:, 2] - GRAVITY) < 0.3 * GRAVITY)
        is_turning = is_level & (self.rate > _STILL_RAD_S)
        if is_turning.sum() >= _steps(MIN_STRETCH_S):
            is_level = is_turning
        hovers = self.thrust[is_level] * GRAVITY / self.force_b[is_level, 2]
        return float(np.quantile(hovers, 0.7)) if len(hovers) else 1.0

    def _is_held_up(self, hover: float) -> Flags:
        """It feels its whole weight and keeps its attitude, though its rotors would drop it or turn it over."""
        feels_weight = abs(np.linalg.norm(self.force_b, axis=1) - GRAVITY) < 0.1 * GRAVITY
        is_lopsided = thrust_of(self.signals.min(axis=1), _USUAL_CURVE) < 0.3 * self.thrust
        is_pushing = _lasting(is_lopsided & (self.rate < 0.1), 2.0)
        return np.asarray(feels_weight & (is_pushing | (self.thrust < 0.65 * hover) & (self.rate < 0.5)))

    def _is_unanswered(self) -> Flags:
        """Its thrust changes and its accelerometer does not follow, whatever the autopilot believes."""
        both = np.column_stack([self.thrust, self.force_b[:, 2]])
        means = _means(Series(self.times_s, np.hstack([both, both**2])), self.times_s, 3.0)
        thrust, force = np.sqrt(np.maximum(means[:, 2:] / np.maximum(means[:, :2] ** 2, 1e-9) - 1, 0)).T
        return np.asarray((thrust > 0.04) & (force < 0.2 * thrust) & (self.rate < 0.15))

    def _is_parked(self, part: slice, is_whole_log: bool) -> bool:
        """It neither turns nor rises. Only a simulated hover can be as still, and that never took off."""
        rate, force = self.rate[part], self.force_b[part, 2]
        if np.quantile(abs(rate - np.median(rate)), 0.9) > _STILL_RAD_S or np.ptp(force) > 0.04 * GRAVITY:
            return False
        return bool(not is_whole_log or np.median(self.signals) < _IDLING)

    def _is_crashing(self, hover: float) -> Flags:
        """It is struck, or lies on its side or its back with its rotors turning."""
        lift = GRAVITY * self.thrust / hover
        sideways, upwards = np.hypot(*self.jolt_b.T[:2]), self.jolt_b[:, 2]
        # A shaking frame, logged slowly, gives large samples all through a flight.
        most = _IMPACT_M_S2 + 3 * np.quantile(np.linalg.norm(self.jolt_b - self.force_b, axis=1), 0.8)
        is_struck = (sideways > most) | (upwards > most + 1.5 * lift) | (upwards < -most)
        is_lying = (self.force_b[:, 2] < 0.5 * GRAVITY) & (np.linalg.norm(self.force_b, axis=1) > 0.85 * GRAVITY)
        return np.asarray(is_struck | _lasting(is_lying, 1.5))

    def _last_in_control(self, hit: int) -> int:
        """Before any tumble or fall that led to the crash."""
        earliest, calm = max(hit - _steps(_LONGEST_FALL_S), 0), 0
        for index in range(hit, earliest, -1):
            is_calm = self.rate[index] < _TUMBLING_RAD_S and self.force_b[index, 2] > 0.5 * GRAVITY
            if (calm := (calm + 1) * is_calm) >= _steps(_CRASH_MARGIN_S):
                return index
        return earliest


def _steps(duration_s: float) -> int:
    return round(duration_s / _STEP_S)


def _means(series: Series, times_s: Array, width_s: float) -> Array:
    """Of the samples around each time, or else of the next one."""
    first = np.minimum(np.searchsorted(series.times_s, times_s - width_s / 2), len(series.times_s) - 1)
    last = np.maximum(np.searchsorted(series.times_s, times_s + width_s / 2), first + 1)
    sums = np.cumulative_sum(series.values, axis=0, include_initial=True)
    return np.asarray((sums[last] - sums[first]) / (last - first)[:, None])


def _runs(flags: Flags) -> list[list[int]]:
    """Where each run of true flags begins, and one past its end."""
    edges: list[list[int]] = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    return edges


def _lasting(flags: Flags, duration_s: float) -> Flags:
    lasting = np.zeros_like(flags)
    for first, last in _runs(flags):
        lasting[first:last] = last - first >= _steps(duration_s) or first == 0 or last == len(flags)
    return lasting
