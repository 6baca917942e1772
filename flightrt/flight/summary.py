"""How a flight went. Its fields are the keys of `flightrt run --json`."""

from dataclasses import asdict, dataclass

from flightrt.control.excitation_compiled import ExcitationReport
from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.flight.changes import changes
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Outcome, Tracking
from flightrt.flight.offboard_options import LinkReport, Role
from flightrt.flight.setpoints.steering import StreamReport
from flightrt.runtime.assessment import Assessment, assess
from flightrt.runtime.histogram import Percentiles
from flightrt.runtime.logs.recorder import Log
from flightrt.runtime.loop import Ending
from flightrt.runtime.tick_statistics import Switch


@dataclass(frozen=True)
class FlightSummary(Assessment):
    ok: bool
    """It did what was asked, or was stopped, and the command's status is 0."""
    completed: bool
    stopped: bool
    """On request, by a signal or a `Stop`."""
    failure: str | None
    flown_s: float
    rmse_m: float | None
    """Over the second half, whoever flew."""
    max_error_m: float | None
    max_tilt_deg: float | None
    route: Tracking | None
    setpoints: StreamReport | None
    excitation: ExcitationReport | None
    changes: list[str]
    """How the vehicle no longer matches the intervals in its airframe file."""
    ticks: int
    deadline_misses: int
    """Ticks whose command went out after its deadline, and `skipped_ticks`."""
    skipped_ticks: int
    fallback_ticks: int
    longest_gap_ms: float
    achieved_rate_hz: float
    tick_us: Percentiles
    wake_us: Percentiles
    backend: str
    precision: str | None
    actor_runs: str
    lockstep: bool
    realtime: dict[str, bool]
    takeovers: dict[str, int]
    latched: bool
    switches: list[Switch]
    link: LinkReport | None
    log: Log | None
    policy: str
    airframe: str
    inertia_estimated: bool
    """The airframe's file gives none."""
    rate_hz: float
    wind: str | None
    seed: int | None
    """These two are the simulator's."""


def assess_flight(config: FlightConfig, outcome: Outcome, link: LinkReport | None) -> Assessment:
    if link and link.role is Role.WATCH:
        return Assessment()
    statistics, score = outcome.statistics, outcome.score
    remaining_m = outcome.tracking.remaining_m if outcome.tracking else None
    return assess(
        ticks=statistics.ticks,
        fallback_ticks=statistics.fallback_ticks,
        actor_rmse_m=score.actor_rmse_m,
        latch=statistics.latch,
        injections=config.injections,
        failed=bool(outcome.failure),
        finished=outcome.completed,
        goal_error_m=score.setpoint_rmse_m if remaining_m is None else remaining_m,
        slowed_s=outcome.slowed_s,
        flown_s=statistics.flown_ns / SECOND,
    )


def summarize(
    config: FlightConfig,
    outcome: Outcome,
    place: str,
    lockstep: bool,
    features: dict[str, bool] | None = None,
    link: LinkReport | None = None,
    log: Log | None = None,
) -> FlightSummary:
    statistics, score = outcome.statistics, outcome.score
    assessment, stopped = assess_flight(config, outcome, link), outcome.ending is Ending.STOPPED
    is_unexcited = config.excite and not (outcome.excitation and outcome.excitation.is_enough)
    return FlightSummary(
        **asdict(assessment),
        ok=not (outcome.failure or is_unexcited) and (stopped or not assessment.falls_short),
        completed=outcome.completed,
        stopped=stopped,
        failure=outcome.failure,
        flown_s=statistics.flown_ns / SECOND,
        rmse_m=score.rmse_m,
        max_error_m=score.max_error_m,
        max_tilt_deg=score.max_tilt_deg,
        route=outcome.tracking,
        setpoints=outcome.setpoints,
        excitation=outcome.excitation,
        changes=changes(config.airframe, outcome.observed),
        ticks=statistics.ticks,
        deadline_misses=statistics.deadline_misses,
        skipped_ticks=statistics.skipped_ticks,
        fallback_ticks=statistics.fallback_ticks,
        longest_gap_ms=statistics.longest_gap_ns / MILLISECOND,
        achieved_rate_hz=statistics.achieved_rate_hz,
        tick_us=statistics.tick_time.percentiles(),
        wake_us=statistics.wake_error.percentiles(),
        backend=config.actor.backend.name if config.actor else "pid",
        precision=config.actor.backend.precision if config.actor else None,
        actor_runs=place,
        lockstep=lockstep,
        realtime=features or {},
        takeovers={cause.name.lower(): count for cause, count in statistics.takeovers.items()},
        latched=statistics.latch is not None,
        switches=statistics.switches,
        link=link,
        log=log,
        policy=config.label,
        airframe=config.airframe.name,
        inertia_estimated=config.airframe.inertia_kg_m2 is None,
        rate_hz=float(config.timing.rate_hz),
        wind=config.scenario.wind.value if config.scenario else None,
        seed=config.scenario.seed if config.scenario else None,
    )
