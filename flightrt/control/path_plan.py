"""A trajectory fitted to a vehicle, as a table of knots for the follower. One that cannot be fitted is refused."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from flightrt.control.follower import KNOT_S, WINDOW, Follower
from flightrt.control.path_limits import LinkLimits, Peak, lengths, most_level_m_s2, tightest
from flightrt.errors import InputError
from flightrt.trajectories.curves import ramped
from flightrt.trajectories.trajectory import MAX_DURATION_S, Curve, Floats, Trajectory
from flightrt.trajectories.waypoints import distinct, minimum_snap
from flightrt.vehicle.airframe import Airframe

MIN_SPEED, MAX_SPEED = 0.01, 100.0
MAX_CUT_M, MAX_MEAN_CUT_M, MAX_CUT_RAD = 0.25, 0.04, 0.5
_WIDTH_PER_HALF_RISE, _NARROWEST_RAD_S, _WIDEST_RAD_S, _NARROWING = 0.85, 3.0, 16.0, 0.8
_MARGIN = round(4.0 / KNOT_S)  # knots, in which the narrowest filter's response dies away
_AT_REST_M_S, _SHORTEST_RAMP_S, _RAMP_SHARE = 0.05, 0.3, 0.5
_EXTRA_PACES, _EXTRA_M_S, _USUAL_EXTRA_PACE = (1.0, 0.7, 0.5, 0.3, 0.22, 0.15), 1.0, 0.3
_STRAINED_PACES, _STRAINED_HEADROOM = (0.15, 0.08, 0.03), 0.92  # some of the margin that a path's limits leave
_WAYPOINT_SHARE, _WAYPOINT_M_S, _WAYPOINT_HEADROOM = 0.3, 5.0, 1.15


@dataclass(frozen=True, eq=False)
class PlannedPath:
    name: str
    table: NDArray[np.float32]
    """Its rows are `Knot`s. The last `WINDOW` of them are at rest."""
    follower: Follower

    @property
    def duration_s(self) -> float:
        return (len(self.table) - WINDOW) * KNOT_S

    @property
    def positions_w(self) -> NDArray[np.float32]:
        return self.table[:, :3]

    def table_for(self, window: int) -> NDArray[np.float32]:
        """With as many rows at rest as a `window` of that many knots needs."""
        return np.pad(self.table, ((0, window - WINDOW), (0, 0)), "edge") if window > WINDOW else self.table

    def length_m(self, from_row: int) -> float:
        return float(lengths(np.diff(self.positions_w[from_row:], axis=0).T).sum())

    @property
    def top_speed_m_s(self) -> float:
        return float(lengths(self.table[:, 3:6].T).max())


def check_speed(speed: float) -> None:
    if not (isinstance(speed, float | Real) and MIN_SPEED <= speed <= MAX_SPEED):
        raise InputError(f"A path cannot go {speed!r} times as fast", f"Give --speed from {MIN_SPEED} to {MAX_SPEED:g}")


def plan_path(
    trajectory: Trajectory, airframe: Airframe, link: LinkLimits, speed: float = 1.0, *, waits: bool
) -> PlannedPath:
    """`speed` is a factor on its pace.

    If it `waits`, its clock starts once the vehicle has got to its start and is under way. Otherwise the clock starts
    at once, and a path that starts in motion has to be caught up with.
    """
    check_speed(speed)
    planner = _Planner(trajectory, airframe, link)
    if (duration_s := planner.times_s[-1] / speed) > MAX_DURATION_S:
        raise InputError(
            f"Flying {trajectory.name} would take {duration_s / 3600:.1f} hours",
            f"Raise --speed, or split it into parts of {MAX_DURATION_S / 3600:g} hours or less",
        )
    fit = planner.fit(speed)
    if fit.peak.headroom >= 1:
        return planner.tabulate(speed, fit if waits else planner.catch_up(speed, fit), waits)
    slower = planner.slower(speed, fit.peak)
    raise InputError(
        f"{airframe.name} cannot fly {trajectory.name}: near {planner.place(fit)}, {fit.peak}",
        f"Give --speed {slower:g} or less" if slower else "Mend the path there, since no speed is slow enough",
    )


@dataclass(frozen=True)
class _Fit:
    clock_s: Floats
    start_s: float
    width_rad_s: float
    motion: list[Floats]
    """The rounded path and its first three derivatives, which go on for a margin past the clock."""
    peak: Peak


class _Planner:
    def __init__(self, trajectory: Trajectory, airframe: Airframe, link: LinkLimits) -> None:
        from scipy.interpolate import PchipInterpolator

        self._trajectory, self._airframe, self._link = trajectory, airframe, link
        self._level_m_s2 = most_level_m_s2(airframe)
        half_rise_s = link.half_rise_s(airframe)
        self._widest_rad_s = min(max(_WIDTH_PER_HALF_RISE / half_rise_s, _NARROWEST_RAD_S), _WIDEST_RAD_S)
        self._curve: Curve
        if trajectory.times_s is None:
            self._time_waypoints()
        else:  # unlike a cubic spline, this one never overshoots a point, and so keeps a pause still
            self.times_s = trajectory.times_s
            self._curve = PchipInterpolator(self.times_s, trajectory.points)

    def _time_waypoints(self) -> None:
        points = self._trajectory.points
        if (kept := distinct(points)).sum() < 2:
            raise InputError(f"The places of {self._trajectory.name} are all one", "Give a single --goto for that")
        cruise_m_s = min(_WAYPOINT_M_S, self._link.speed_m_s)
        curve, times_s = minimum_snap(points[kept], cruise_m_s, _WAYPOINT_SHARE * self._level_m_s2)
        self._curve, self.times_s = curve, times_s[kept.cumsum() - 1]
        if times_s[-1] <= MAX_DURATION_S:
            unrounded = _derivatives(self._at(_knots_s(times_s[-1] + 4 * KNOT_S)))
            pace = min(tightest(unrounded, self._airframe, self._link).headroom / _WAYPOINT_HEADROOM, 1.0)
            self._curve, self.times_s = lambda times_s: curve(times_s * pace), self.times_s / pace

    def _at(self, times_s: Floats) -> Floats:
        """A row each for x, y, z and heading."""
        return self._curve(times_s.clip(0.0, self.times_s[-1])).T.copy()

    def _clock_s(self, speed: float, extra_pace: float = 0.0) -> tuple[Floats, float, float]:
        """The path's own time at each knot, and how long it takes to get under way and to stop.

        One that starts or ends in motion is eased along its own line. With `extra_pace` it makes up for the start.
        """
        lasts_s = self.times_s[-1] / speed
        first, second, last_but_one, last = self._at(np.array([0, KNOT_S, lasts_s - KNOT_S, lasts_s]) * speed).T
        start_s, stop_s = (self._ramp_s(step / KNOT_S) for step in (second - first, last - last_but_one))
        times_s = _knots_s(lasts_s + start_s + stop_s + KNOT_S)
        clock_s = ramped(times_s, start_s)
        if start_s and extra_pace:  # which is the peak of a parabola in time, and so 1.5 times its mean
            caught = ((times_s - start_s) / (1.5 * (start_s / 2) / extra_pace)).clip(0.0, 1.0)
            clock_s = clock_s + (start_s / 2) * caught**2 * (3 - 2 * caught)
        clock_s = lasts_s - ramped((lasts_s + stop_s / 2 - clock_s).clip(0.0), stop_s)
        return clock_s[: clock_s.searchsorted(lasts_s) + 1] * speed, start_s, stop_s

    def fit(self, speed: float, extra_pace: float = 0.0, headroom: float = 1.0) -> _Fit:
        """The widest rounding with which the vehicle can fly it, or else the narrowest that keeps near to it."""
        clock_s, start_s, stop_s = self._clock_s(speed, extra_pace)
        most_s = max(2 * self.times_s[-1] / speed, 2.0)  # any longer, and it would never get up to its speed
        easing = Peak("time to start and to stop", "s", start_s + stop_s, most_s, "for a path so short", 2, 0)
        given, width_rad_s, fit = self._at(clock_s), self._widest_rad_s, None
        while not fit or (fit.peak.headroom < headroom and width_rad_s >= _NARROWEST_RAD_S):
            rounded = _rounded(given, width_rad_s)
            astray = easing if easing.headroom < 1 else _astray(rounded[:, _MARGIN:-_MARGIN] - given)
            if astray and fit:
                break
            motion = [part[:, _MARGIN:] for part in (rounded, *_derivatives(rounded))]
            peak = astray or tightest(motion[1:], self._airframe, self._link)
            fit = _Fit(clock_s, start_s, width_rad_s, motion[:4], peak)
            if peak.power == 1:  # rounding slows nothing
                break
            width_rad_s *= _NARROWING
        return fit

    def catch_up(self, speed: float, fit: _Fit) -> _Fit:
        """As soon as the vehicle can, with no more rounding."""
        most = max(_EXTRA_M_S / float(lengths(fit.motion[1][:3]).max() + 1e-9), _USUAL_EXTRA_PACE)
        tries = [(pace, 1.0) for pace in _EXTRA_PACES if pace <= most]
        tries += [(pace, _STRAINED_HEADROOM) for pace in _STRAINED_PACES]
        for extra_pace, headroom in tries if fit.start_s else ():
            sooner = self.fit(speed, extra_pace, headroom)
            if sooner.peak.headroom >= headroom and sooner.width_rad_s >= fit.width_rad_s:
                return sooner
        return fit

    def slower(self, speed: float, peak: Peak) -> float | None:
        """A speed of two digits that fits, and is within a tenth of one that does not."""
        fits, fails, slowest = None, speed, max(MIN_SPEED, self.times_s[-1] / MAX_DURATION_S)
        while not fits or fails > 1.11 * fits:
            speed = math.sqrt(fits * fails) if fits else fails * min(peak.headroom, 0.93)
            speed = max(float(f"{speed:.2g}"), MIN_SPEED)
            if speed < slowest or speed in (fits, fails):
                break
            if (peak := self.fit(speed).peak).headroom >= 1:
                fits = speed
            else:
                fails = speed
        return fits

    def place(self, fit: _Fit) -> str:
        index = int(abs(self.times_s - fit.clock_s.take(fit.peak.knot, mode="clip")).argmin())
        x, y, z = self._trajectory.positions_w[index]
        return f"{self._trajectory.where(index)}, at ({x:.2f}, {y:.2f}, {z:.2f})"

    def tabulate(self, speed: float, fit: _Fit, waits: bool) -> PlannedPath:
        count = len(fit.clock_s) + min(math.ceil(2 * math.tau / fit.width_rad_s / KNOT_S), _MARGIN)
        place, velocity, acceleration, jerk = (part[:, :count] for part in fit.motion)
        asked_s = np.arange(count) * KNOT_S - waits * fit.start_s / 2
        cut, last = self._at(asked_s * speed)[:3] - place[:3], self._at(self.times_s[-1:])[:, 0]
        table = np.zeros((count + WINDOW, 17), np.float32)
        columns = place[:3], velocity[:3], acceleration[:3], jerk[:3], cut, _wrapped(place[3:]), velocity[3:]
        table[:count] = np.vstack(columns).T
        table[count:, :3], table[count:, 15] = last[:3], _wrapped(last[3])
        follower = Follower(
            last_row=float(count),
            halting_s=max(self._ramp_s(abs(velocity).max(axis=1)), 1.0),
            steering_m_s2=_RAMP_SHARE * self._level_m_s2,
            has_heading=self._trajectory.headings_rad is not None,
            is_waiting=waits,
        )
        return PlannedPath(self._trajectory.name, table, follower)

    def _ramp_s(self, velocity: Floats) -> float:
        speed_m_s, turning_rad_s = math.hypot(*velocity[:3]), abs(float(velocity[3]))
        if max(speed_m_s, turning_rad_s) < _AT_REST_M_S:
            return 0.0
        needed_s = max(speed_m_s / self._level_m_s2, turning_rad_s / self._airframe.max_yaw_acceleration_rad_s2)
        return max(1.5 * needed_s / _RAMP_SHARE, _SHORTEST_RAMP_S, 4 / self._widest_rad_s)


def _knots_s(until_s: float) -> Floats:
    return np.arange(int(until_s / KNOT_S + 1e-6) + 1) * KNOT_S


def _rounded(rows: Floats, width_rad_s: float) -> Floats:
    """Low-passed both ways in time, with a margin at rest on each side. A smooth path is in the flat pass band."""
    from scipy import fft

    padded = np.pad(rows, ((0, 0), (2 * _MARGIN, 2 * _MARGIN)), "edge")
    count = padded.shape[1]
    size = fft.next_fast_len(count, real=True)
    trend = padded[:, :1] + (padded[:, -1:] - padded[:, :1]) * np.linspace(0, 1, count)
    gain = 1 / (1 + (math.tau * fft.rfftfreq(size, KNOT_S) / width_rad_s) ** 8)
    smooth: Floats = fft.irfft(fft.rfft(padded - trend, size) * gain, size)[:, :count] + trend
    return smooth[:, _MARGIN:-_MARGIN]


def _derivatives(rows: Floats) -> list[Floats]:
    derivatives = [rows]
    for _ in range(4):
        derivatives.append(np.gradient(derivatives[-1], KNOT_S, axis=1))
    return derivatives[1:]


def _astray(cut: Floats) -> Peak | None:
    """If rounding has changed the path by more than its user would accept."""
    distance_m, turn_rad, reason = lengths(cut[:3]), abs(cut[3]), "for rounding"
    knot, turned = int(distance_m.argmax()), int(turn_rad.argmax())
    peaks = (
        Peak("corner's cut", "m", distance_m[knot], MAX_CUT_M, reason, 1, knot),
        Peak("corners' mean cut", "m", float(distance_m.mean()), MAX_MEAN_CUT_M, reason, 1, knot),
        Peak("heading's cut", "rad", turn_rad[turned], MAX_CUT_RAD, reason, 1, turned),
    )
    return next((peak for peak in peaks if peak.headroom < 1), None)


def _wrapped(angle_rad: Floats) -> Floats:
    return (angle_rad + math.pi) % math.tau - math.pi
