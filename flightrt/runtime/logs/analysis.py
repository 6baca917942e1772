"""What happened in a logged flight: how it ended, how well it held its goal, and each time that the PID took over."""

import math
from contextlib import suppress
from dataclasses import asdict, dataclass

import numpy as np

from flightrt.control.faults import Abort, Fault
from flightrt.control.timing import MICROSECOND, MILLISECOND, SECOND
from flightrt.errors import InputError
from flightrt.runtime.assessment import STOPPED, Assessment, assess
from flightrt.runtime.histogram import Percentiles
from flightrt.runtime.injection import Injection
from flightrt.runtime.log_reader import FlightLog
from flightrt.runtime.logs.events import Level
from flightrt.runtime.score import LAST_PART
from flightrt.vehicle.geometry import Quat

FIELDS = (
    "position_w",
    "goal_w",
    "setpoint_w",
    "attitude",
    "reached",
    "abort",
    "wake_ns",
    "tick_ns",
    "sent_ns",
    "slowed_s",
)
"""What `analyze` needs of each tick."""
ENVELOPE = {
    Fault.TILT: ("deg", math.degrees(1)),
    Fault.RATE: ("rad/s", 1.0),
    Fault.HEIGHT: ("m", 1.0),
    Fault.DISTANCE: ("m", 1.0),
}
"""The unit to show each part of `reached` in, and its factor, in their order."""
MAX_SPELLS = 1000


@dataclass(frozen=True)
class Spell:
    """A stretch that the PID flew through the actor's fault."""

    start_s: float
    duration_s: float
    cause: Fault
    latched: bool
    why: str


@dataclass(frozen=True)
class FlightAnalysis(Assessment):
    ending: str
    failed: bool | None
    """None if the log does not say."""
    start_s: float
    end_s: float
    ticks: int
    dropped: int
    closed: bool
    fallback_ticks: int
    takeovers: dict[str, int]
    spells: list[Spell]
    """The first `MAX_SPELLS`."""
    deadline_misses: int
    whole_rmse_m: float | None
    whole_mean_error_m: float | None
    whole_max_error_m: float | None
    whole_max_error_at_s: float | None
    rmse_m: float | None
    """Over the second half, like the next two, and from the state that the controllers saw."""
    max_error_m: float | None
    max_tilt_deg: float | None
    latency_us: Percentiles | None
    """None on a virtual clock."""
    tick_us: Percentiles | None
    losses: list[str]

    @property
    def failures(self) -> int:
        """How many times the actor was to blame."""
        return sum(count for name, count in self.takeovers.items() if Fault[name.upper()] >= Fault.LATE)

    def verdict(self, log: FlightLog) -> tuple[str, str]:
        """In words, and as good, doubtful or bad."""
        scope = "In these ticks only: " * bool(log.is_part and self.pilot)
        words = f"{self.ending}. {scope}{self.sentences}".rstrip()
        if self.spells:
            first, often = self.spells[0], f"{self.failures:,} times, first " if self.failures > 1 else ""
            words += f" The PID took over {often}at {first.start_s:,.3f} s, because {first.cause}."
        return words, self.tone(
            bool(self.failed), bool(self.spells) or self.failed is None, bool(log.facts.policy_sha256)
        )


@np.errstate(all="ignore")
def analyze(log: FlightLog) -> FlightAnalysis:
    ticks = log.ticks
    starts, start_s, end_s, causes = stretches(log)
    blamed = np.flatnonzero(causes >= Fault.LATE)[:MAX_SPELLS]
    lasts = np.append(starts[1:], len(ticks)) - 1
    spells = [
        Spell(
            float(start_s[n]),
            round(float(end_s[n] - start_s[n]), 9),
            Fault(causes[n]),
            bool(ticks["latched"][lasts[n]]),
            _why(log, ticks[starts[n]]),
        )
        for n in blamed
    ]
    late, error_m = slice(len(ticks) // 2, None), np.linalg.norm(error_w(ticks), axis=1)
    is_timed = bool(len(ticks)) and not log.facts.lockstep
    ending, failed = _ending(log)
    finished = failed is False and ending != STOPPED and not (log.is_part or log.facts.part)
    actor_rmse_m = _rms(error_m[late][ticks["cause"][late] == Fault.NONE])
    worst_m = _finite(error_m.max(initial=-np.inf))
    return FlightAnalysis(
        ending,
        failed,
        **asdict(_assess(log, bool(failed), finished, actor_rmse_m)),
        start_s=float(start_s[0]) if len(ticks) else 0.0,
        end_s=float(end_s[-1]) if len(ticks) else 0.0,
        ticks=len(ticks),
        dropped=log.dropped,
        closed=log.closed,
        fallback_ticks=int(np.count_nonzero(ticks["cause"])),
        takeovers={fault.name.lower(): n for fault in Fault if fault and (n := int((causes == fault).sum()))},
        spells=spells,
        deadline_misses=int(ticks["deadline_misses"].max(initial=0)),
        whole_rmse_m=_rms(error_m),
        whole_mean_error_m=_finite(error_m.sum() / len(error_m)),
        whole_max_error_m=worst_m,
        whole_max_error_at_s=None if worst_m is None else float(log.time_s[error_m.argmax()]),
        rmse_m=_rms(error_m[late]),
        max_error_m=_finite(error_m[late].max(initial=-np.inf)),
        max_tilt_deg=_finite(tilt_deg(ticks[late]).max(initial=-np.inf)),
        latency_us=_spread(latency_ns(log)) if is_timed else None,
        tick_us=_spread(ticks["tick_ns"]) if is_timed else None,
        losses=log.losses,
    )


def _assess(log: FlightLog, failed: bool, finished: bool, actor_rmse_m: float | None) -> Assessment:
    ticks, injections = log.ticks, []
    if log.facts.role == "watch":
        return Assessment()
    with suppress(InputError):
        injections = [Injection.parse(text) for text in log.facts.injections.split()]
    # A part that begins after the latch does not show what caused it.
    latches = np.flatnonzero(np.diff(ticks["latched"], prepend=log.is_part and ticks["latched"][:1].any()))
    return assess(
        ticks=len(ticks),
        fallback_ticks=int(np.count_nonzero(ticks["cause"])),
        actor_rmse_m=actor_rmse_m,
        latch=next(((Fault(ticks["cause"][at]), ticks["flown_ns"][at] / SECOND) for at in latches), None),
        injections=injections,
        failed=failed,
        finished=finished,
        goal_error_m=_goal_error_m(log),
        slowed_s=float(np.nan_to_num(ticks["slowed_s"]).max(initial=0)),
        flown_s=float(ticks["flown_ns"].max(initial=0)) / SECOND,
    )


def _goal_error_m(log: FlightLog) -> float | None:
    """A path may end where it starts, so a vehicle that is there must have kept with its set-point as well."""
    facts, last = log.facts, log.ticks[int(len(log.ticks) * (1 - LAST_PART)) :]
    astray_m = _rms(np.linalg.norm(last["position_w"].astype(np.float64) - last["setpoint_w"], axis=1))
    if not facts.goto or facts.figure:
        return astray_m
    short_m = _rms(np.linalg.norm(log.ticks["position_w"][-1:] - np.array(facts.goto), axis=1))
    return max(short_m, astray_m) if facts.trajectory and short_m is not None and astray_m is not None else short_m


def stretches(log: FlightLog) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each run of ticks with one `cause`: its first tick, when it starts and ends in seconds, and the cause."""
    cause, flown_ns = log.ticks["cause"], log.ticks["flown_ns"]
    starts = np.flatnonzero(np.diff(cause, prepend=-1))
    edges_s = np.append(flown_ns[starts], flown_ns[-1:] + log.facts.timing.period_ns) / SECOND
    return starts, edges_s[:-1], edges_s[1:], cause[starts]


def error_w(ticks: np.ndarray) -> np.ndarray:
    off_w: np.ndarray = ticks["position_w"].astype(np.float64) - ticks["goal_w"].copy()
    return off_w


def attitude(ticks: np.ndarray) -> Quat:
    """With an array for each part."""
    return Quat(*np.ascontiguousarray(ticks["attitude"].T))


def tilt_deg(ticks: np.ndarray) -> np.ndarray:
    x, y, z = np.array(list(attitude(ticks).thrust_axis()))
    level = np.hypot(x, y)
    tilt_rad: np.ndarray = np.arctan2(level, z)
    return np.asarray(tilt_rad * (180 / np.pi))


def latency_ns(log: FlightLog) -> np.ndarray:
    """Until each command went out, from the start of the first tick that was due, so that a stall counts in full."""
    wake_ns = log.ticks["wake_ns"]
    return np.asarray(wake_ns - wake_ns % log.facts.timing.period_ns + log.ticks["sent_ns"])


def _ending(log: FlightLog) -> tuple[str, bool | None]:
    for event in log.events:
        if event.kind == "end":
            return event.text.partition("\n")[0], event.level is Level.ERROR
    if len(log.ticks) and (abort := log.ticks["abort"][-1]):
        return f"Flight failed: {Abort(abort)}", True
    if log.is_part or any(event.kind == "part" for event in log.events):
        return "This is a part of the flight", False
    return f"The log {'does not say' if log.closed else 'stops short of'} how the flight ended", None


def _why(log: FlightLog, tick: np.void) -> str:
    cause, facts = Fault(tick["cause"]), log.facts
    if cause in ENVELOPE:
        (unit, factor), part = ENVELOPE[cause], list(ENVELOPE).index(cause)
        reached, limit = float(tick["reached"][part]) * factor, facts.envelope[part] * factor
        ahead = "" if cause is Fault.RATE else ", counting what it takes to stop"
        return f"{cause}: {reached:.4g} {unit}{ahead}, against a limit of {limit:.4g}"
    if cause is Fault.LATE:
        return f"{cause} of {facts.timing.cutoff_ns / MILLISECOND:.3g} ms"
    return str(cause)


def _rms(values: np.ndarray) -> float | None:
    return _finite(np.sqrt(np.sum(values**2) / len(values)))


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _spread(times_ns: np.ndarray) -> Percentiles:
    return Percentiles(*(np.percentile(times_ns, [50, 99, 99.9, 100], method="higher") / MICROSECOND).tolist())
