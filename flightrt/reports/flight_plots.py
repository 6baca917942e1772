"""A logged flight's plots."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from flightrt.control.faults import Fault
from flightrt.control.timing import MICROSECOND, MILLISECOND, SECOND, duration
from flightrt.reports import page
from flightrt.reports.page import Html
from flightrt.reports.plots import Series, Spans, Timeline, Track, histogram, path
from flightrt.runtime.log_reader import FlightLog
from flightrt.runtime.logs import analysis
from flightrt.runtime.logs.analysis import ENVELOPE, attitude, error_w, latency_ns, stretches
from flightrt.runtime.logs.tick_format import command_fields

FIELDS = (
    *analysis.FIELDS,
    *(field for who in ("actor", "pid", "command") for field in command_fields(who)),
    *("verdict", "disturbance_w", "position_age_s", "attitude_age_s", "setpoint_heading"),
)
_WHOLE_TAKEOVERS, _WHOLE_TICKS = 5, 250
_HOW_TO_ZOOM = (
    "Point at a plot for its values. Drag across it to zoom, or hold Ctrl and scroll, and double-click to zoom out. "
    "The plots below zoom together."
)


def flight_timeline(log: FlightLog) -> Timeline:
    """Shaded where the PID flew and where ticks are missing, and with every tick around the actor's first failures."""
    time_s = log.time_s
    starts, start_s, end_s, causes = stretches(log)
    stalled, blamed = causes == Fault.HOST_STALL, causes >= Fault.LATE
    gaps = np.flatnonzero(np.diff(log.ticks["index"]) > 1)
    spans = [
        Spans("PID: the host stalled", start_s[stalled], end_s[stalled], "muted"),
        Spans("PID: the actor failed", start_s[blamed], end_s[blamed], "doubtful"),
        Spans("not logged", time_s[gaps], time_s[gaps + 1], "bad"),
    ]
    whole = [slice(max(tick - _WHOLE_TICKS, 0), tick + _WHOLE_TICKS + 1) for tick in starts[blamed][:_WHOLE_TAKEOVERS]]
    return Timeline(time_s, spans, whole)


def how_to_zoom(timeline: Timeline) -> Html:
    detail = f" They keep the lowest and highest value of each {timeline.bin_s:.2g} s; --from and --to show more."
    return page.element("p", _HOW_TO_ZOOM + detail * bool(timeline.bin_s), class_="muted")


def _named(columns: Mapping[str, np.ndarray]) -> list[Series]:
    return [Series(label, values) for label, values in columns.items()]


class FlightPlots:
    """Those over time go inside `timeline.linked`."""

    def __init__(self, log: FlightLog) -> None:
        self._log, self._ticks, self.timeline = log, log.ticks, flight_timeline(log)

    def _plot(self, label: str, series: Sequence[Series], caption: str = "", height: int = 215, **options: Any) -> Html:
        return page.figure(self.timeline.plot(label, series, height=height, **options), caption)

    def path(self) -> Html:
        position_w, goal_w = (np.ascontiguousarray(self._ticks[name].T) for name in ("position_w", "goal_w"))
        time_s, by_pid = self._log.time_s, self._ticks["cause"] != Fault.NONE
        # Each stretch takes in the first point of the next, so that the two colours meet.
        actor, pid = (np.where(flew | np.append(False, flew[:-1]), position_w, np.nan) for flew in (~by_pid, by_pid))
        # A short spell of the PID's would be lost among the actor's laps.
        pid_style: Literal["line", "bold"] = "line" if by_pid.mean() > 0.5 else "bold"
        tracks = [Track("actor", time_s, actor.T, tone=0), Track("PID", time_s, pid.T, pid_style, 1)]
        marks = {"start": position_w[:, 0], "end": position_w[:, -1]}
        if self._log.facts.trajectory:
            tracks.insert(0, Track("asked for", time_s, goal_w.T, "line", "ink"))
        elif np.ptp(goal_w, axis=1).any():
            tracks.append(Track("goal", time_s, goal_w.T, "faint", "ink"))
        else:
            marks["goal"] = goal_w[:, 0]
        return page.figure(path("The path flown", tracks, marks), "Each view is to scale.")

    def tracking(self) -> list[Html]:
        """Nothing, unless it flew a trajectory."""
        if not self._log.facts.trajectory:
            return []
        ticks = self._ticks
        distances = [
            Series("the vehicle's", np.linalg.norm(error_w(ticks), axis=1), tone=0),
            Series(
                "the set-point's", np.linalg.norm(ticks["setpoint_w"] - ticks["goal_w"], axis=1), style="faint", tone=3
            ),
        ]
        caption = (
            "From where the path, as it was given, is at that time. The set-point leaves it to round a corner, and to "
            "ease a start or a stop. On the way to the path's start, both are from the set-point."
        )
        asked_w, _, _, asked_z = ticks["setpoint_heading"].T
        w, _, _, z = ticks["attitude"].T
        off_rad = 2 * (np.arctan2(z, w) - np.arctan2(asked_z, asked_w))
        heading = [Series("heading", np.degrees((off_rad + np.pi) % (2 * np.pi) - np.pi))]
        return [
            self._plot("distance from the path, m", distances, caption),
            self._plot("heading less the set-point's, deg", heading, height=185),
        ]

    def error(self) -> Html:
        series = _named(dict(zip("xyz", error_w(self._ticks).T, strict=True)))
        return self._plot("position less goal, m", series)

    def attitude(self) -> Html:
        first, second, third = np.array([list(row) for row in attitude(self._ticks).rows()])
        angles = {
            "roll": np.arctan2(third[1], third[2]),
            "pitch": np.arctan2(-third[0], np.hypot(third[1], third[2])),
            "yaw": np.arctan2(second[0], first[0]),
        }
        return self._plot("attitude, deg", _named({name: np.degrees(angle) for name, angle in angles.items()}))

    def envelope(self) -> Html:
        limits = self._log.facts.envelope
        if not (limits and self._log.facts.policy_sha256):
            return Html()
        shares = {fault.name.lower(): self._ticks["reached"][:, n] / limits[n] for n, fault in enumerate(ENVELOPE)}
        caption = "Each part of the actor's envelope, as the guard saw it: with what it takes to stop."
        return self._plot("share of the limit", _named(shares), caption, limits={"the PID takes over": 1})

    def commands(self) -> list[Html]:
        ticks = self._ticks
        sent = "would have been sent" if self._log.facts.role == "watch" else "sent"
        by_pid = ticks["cause"] != Fault.NONE
        answered = by_pid & (ticks["verdict"] == Fault.NONE)

        def plot(label: str, part: str, column: Any = ...) -> Html:
            chosen, pid, actor = (ticks[f"{who}_{part}"][:, column] for who in ("command", "pid", "actor"))
            series = [
                Series("the PID's, on standby", np.where(by_pid, np.nan, pid), style="faint", tone=1),
                Series("the actor's, not used", np.where(answered, actor, np.nan), style="faint", tone=3),
                Series(sent, chosen, tone=0),
            ]
            return self._plot(label, series, height=185)

        plots = [plot("thrust, m/s²", "thrust_m_s2")]
        if self._log.facts.contract.action.per_rotor:
            labels = self._log.facts.airframe.allocation.labels
            return plots + [plot(label, "rotors", n) for n, label in enumerate(labels)]
        return plots + [plot(f"{name} rate, rad/s", "rates_b", n) for n, name in enumerate(("roll", "pitch", "yaw"))]

    def disturbance(self) -> Html:
        series = _named(dict(zip("xyz", self._ticks["disturbance_w"].T, strict=True)))
        return self._plot("disturbance, m/s²", series, "What the observer put down to wind, drag and model error.")

    def latency(self) -> list[Html]:
        if self._log.facts.lockstep:
            return [page.element("p", "The flight ran on a virtual clock, so no time was measured.")]
        deadline_us = self._log.facts.timing.deadline_ns / MICROSECOND
        limits = {f"deadline, {duration(deadline_us)}": deadline_us}
        times_us = {"latency": latency_ns(self._log) / MICROSECOND, "tick": self._ticks["tick_ns"] / MICROSECOND}
        caption = (
            "Latency runs from when a tick was due until its command had gone out, so it includes any ticks that a "
            "stall skipped. Tick is the part spent in the flight law and the actor."
        )
        return [
            page.figure(histogram("Latency against the deadline", times_us, "time, us", "ticks", limits), caption),
            self._plot("time, us", _named(times_us), limits=limits, log_y=True),
        ]

    def ages(self) -> Html:
        ages_ms = {name: self._ticks[f"{name}_age_s"] * (SECOND / MILLISECOND) for name in ("position", "attitude")}
        if not any((age > 0).any() for age in ages_ms.values()):
            return Html()
        return self._plot("age of the state, ms", _named(ages_ms), height=185)
