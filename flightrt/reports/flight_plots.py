"""A logged flight's plots."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from flightrt.control.faults import Fault
from flightrt.control.timing import MICROSECOND, MILLISECOND, SECOND, duration
from flightrt.reports import page
from flightrt.reports.page import Html
from flightrt.reports.plots import Series, Spans, Track, histogram, lines, path
from flightrt.runtime.log_reader import FlightLog
from flightrt.runtime.logs import analysis
from flightrt.runtime.logs.analysis import ENVELOPE, attitude, error_w, latency_ns, stretches
from flightrt.vehicle.state import ROTORS

FIELDS = (
    *analysis.FIELDS,
    *(f"{who}_{part}" for who in ("actor", "pid", "command") for part in ("thrust_m_s2", "rates_b", "rotors")),
    *("verdict", "disturbance_w", "position_age_s", "attitude_age_s"),
)


class Timeline:
    """Plots against the flight's time, each shaded where the PID flew and where ticks are missing."""

    def __init__(self, log: FlightLog) -> None:
        self.time_s = log.time_s
        _, start_s, end_s, causes = stretches(log)
        stalled, blamed = causes == Fault.HOST_STALL, causes >= Fault.LATE
        gaps = np.flatnonzero(np.diff(log.ticks["index"]) > 1)
        self._spans = [
            Spans("PID: the host stalled", start_s[stalled], end_s[stalled], "muted"),
            Spans("PID: the actor failed", start_s[blamed], end_s[blamed], "doubtful"),
            Spans("not logged", self.time_s[gaps], self.time_s[gaps + 1], "bad"),
        ]

    def series(self, columns: Mapping[str, np.ndarray]) -> list[Series]:
        return [Series(label, self.time_s, values) for label, values in columns.items()]

    def plot(self, label: str, series: Sequence[Series], caption: str = "", height: int = 200, **options: Any) -> Html:
        return page.figure(lines(label, series, "time, s", label, spans=self._spans, height=height, **options), caption)


class FlightPlots:
    def __init__(self, log: FlightLog) -> None:
        self._log, self._ticks, self._timeline = log, log.ticks, Timeline(log)
        self._plot, self._series = self._timeline.plot, self._timeline.series

    def path(self) -> Html:
        position_w, goal_w, by_pid = self._ticks["position_w"], self._ticks["goal_w"], self._ticks["cause"] != 0
        # Each stretch takes in the first point of the next, so that the two colours meet.
        actor, pid = (
            np.where((flew | np.append(False, flew[:-1]))[:, None], position_w, np.nan) for flew in (~by_pid, by_pid)
        )
        tracks = [Track("actor", actor, tone=0), Track("PID", pid, tone=1)]
        marks = {"start": position_w[0], "end": position_w[-1]}
        if np.ptp(goal_w, axis=0).any():
            tracks.insert(0, Track("goal", goal_w, "faint", "muted"))
        else:
            marks["goal"] = goal_w[0]
        return page.figure(path("The path flown", tracks, marks), "To scale, with its shadow on the floor.")

    def error(self) -> Html:
        series = self._series(dict(zip("xyz", error_w(self._ticks).T, strict=True)))
        return self._plot("position less goal, m", series)

    def attitude(self) -> Html:
        first, second, third = np.array([list(row) for row in attitude(self._ticks).rows()])
        angles = {
            "roll": np.arctan2(third[1], third[2]),
            "pitch": np.arctan2(-third[0], np.hypot(third[1], third[2])),
            "yaw": np.arctan2(second[0], first[0]),
        }
        return self._plot("attitude, deg", self._series({name: np.degrees(angle) for name, angle in angles.items()}))

    def envelope(self) -> Html:
        limits = self._log.facts.envelope
        if not (limits and self._log.facts.policy_sha256 and "reached" in (self._ticks.dtype.names or ())):
            return Html()
        shares = {fault.name.lower(): self._ticks["reached"][:, n] / limits[n] for n, fault in enumerate(ENVELOPE)}
        caption = "Each part of the actor's envelope, as the guard saw it: with what it takes to stop."
        return self._plot("share of the limit", self._series(shares), caption, limits={"the PID takes over": 1})

    def commands(self) -> list[Html]:
        ticks, time_s = self._ticks, self._timeline.time_s
        sent = "would have been sent" if self._log.facts.role == "watch" else "sent"
        by_pid = ticks["cause"] != Fault.NONE
        answered = by_pid & (ticks["verdict"] == Fault.NONE)

        def plot(label: str, part: str, column: Any = ...) -> Html:
            chosen, pid, actor = (ticks[f"{who}_{part}"][:, column] for who in ("command", "pid", "actor"))
            series = [
                Series("the PID's, on standby", time_s, np.where(by_pid, np.nan, pid), style="faint", tone=1),
                Series("the actor's, not used", time_s, np.where(answered, actor, np.nan), style="faint", tone=3),
                Series(sent, time_s, chosen, tone=0),
            ]
            return self._plot(label, series, height=170)

        plots = [plot("thrust, m/s²", "thrust_m_s2")]
        if self._log.facts.contract.action.per_rotor:
            return plots + [plot(f"{name.replace('_', ' ')} rotor", "rotors", n) for n, name in enumerate(ROTORS)]
        return plots + [plot(f"{name} rate, rad/s", "rates_b", n) for n, name in enumerate(("roll", "pitch", "yaw"))]

    def disturbance(self) -> Html:
        series = self._series(dict(zip("xyz", self._ticks["disturbance_w"].T, strict=True)))
        return self._plot("disturbance, m/s²", series, "What the observer put down to wind, drag and model error.")

    def latency(self) -> list[Html]:
        if self._log.is_lockstep:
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
            self._plot("time, us", self._series(times_us), limits=limits, log_y=True),
        ]

    def ages(self) -> Html:
        ages_ms = {name: self._ticks[f"{name}_age_s"] * (SECOND / MILLISECOND) for name in ("position", "attitude")}
        if not any((age > 0).any() for age in ages_ms.values()):
            return Html()
        return self._plot("age of the state, ms", self._series(ages_ms), height=170)
