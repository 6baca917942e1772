"""A logged flight in rows of words, for the page and the terminal alike."""

from collections.abc import Iterator
from datetime import UTC, datetime

from flightrt.control.faults import Fault
from flightrt.control.timing import MICROSECOND, SECOND, duration
from flightrt.runtime.histogram import Percentiles
from flightrt.runtime.log_reader import FlightLog
from flightrt.runtime.logs.analysis import FlightAnalysis, Spell

Row = tuple[str, str]

_ROLES = {"watch": "watching only: nothing was commanded", "engage": "taken over in the air", "arm": "armed and flown"}


def flown_policy(log: FlightLog) -> str:
    facts = log.facts
    if not facts.policy_sha256:
        return "the PID alone"
    return _listed(facts.policy, f"{facts.backend} {facts.precision}".strip(), f"SHA-256 {facts.policy_sha256[:12]}")


def circumstances(log: FlightLog) -> Iterator[Row]:
    facts = log.facts
    yield "Policy", _listed(flown_policy(log), "" if facts.fallback else "fallback off")
    if facts.link == "sim":
        air = {"": "", "none": "still air"}.get(
            facts.wind, f"{facts.wind} wind" + " at half strength" * facts.realistic
        )
        where = _listed(
            "in MuJoCo",
            "degraded" * facts.degraded,
            "realistic" * facts.realistic,
            air,
            "" if facts.seed is None else f"seed {facts.seed}",
        )
    else:
        where = _listed(f"on {facts.link}", _ROLES.get(facts.role, facts.role))
    yield "Vehicle", f"{facts.airframe.label} {where}"
    if facts.trajectory:
        yield "Route", f"along {facts.trajectory}"
    elif facts.goto or facts.figure:
        figure = facts.figure and "a figure-eight {:g} m long, every {:g} s".format(*facts.figure)
        goto = facts.goto and "--goto {:g},{:g},{:g}".format(*facts.goto)
        yield "Route", _listed(goto or "", figure or "")
    yield "Loop", f"{facts.rate_hz:g} Hz, in {'lockstep' if facts.lockstep else 'real time'}"
    if facts.injections:
        yield "Injected", facts.injections
    if facts.started_ns:
        started = datetime.fromtimestamp(facts.started_ns // SECOND, UTC)
        yield "Recorded", f"{started:%Y-%m-%d %H:%M:%S} UTC, by flightrt {facts.version}"


def figures(log: FlightLog, analysis: FlightAnalysis) -> Iterator[Row]:
    yield (
        "Log",
        f"{analysis.ticks:,} ticks" + (f", {analysis.start_s:,.1f} to {analysis.end_s:,.1f} s" * bool(analysis.ticks)),
    )
    if None not in (analysis.rmse_m, analysis.max_error_m, analysis.max_tilt_deg):
        yield (
            "Position",
            f"{analysis.rmse_m:.4f} m RMSE, {analysis.max_error_m:.3f} m at worst, "
            f"{analysis.max_tilt_deg:.0f} deg of tilt (second half, as estimated{analysis.scored_pilot})",
        )
    if (log.facts.goto or log.facts.figure or log.facts.trajectory) and analysis.whole_rmse_m is not None:
        whose = ", the PID's included" * bool(log.facts.policy_sha256 and analysis.fallback_ticks)
        yield "Tracking", f"{analysis.whole_rmse_m:.4f} m RMSE from the moving goal, over all these ticks{whose}"
        if log.facts.trajectory:
            worst = f"{analysis.whole_max_error_m:.3f} m at worst, at {analysis.whole_max_error_at_s:,.2f} s"
            yield "", f"{analysis.whole_mean_error_m:.4f} m on average, and {worst}"
    if log.facts.policy_sha256 and analysis.ticks:
        stalls = analysis.takeovers.get(Fault.HOST_STALL.name.lower())
        shares = f"actor {analysis.ticks - analysis.fallback_ticks:,} ticks, PID {analysis.fallback_ticks:,}"
        yield "Pilot", shares + (f"; {stalls:,} of the PID's spells were because {Fault.HOST_STALL}" if stalls else "")
    if analysis.latency_us and analysis.tick_us:
        deadline = duration(log.facts.timing.deadline_ns / MICROSECOND)
        so_far = " since the flight began" * log.is_part
        yield "Deadlines", f"{analysis.deadline_misses:,} missed{so_far}, at {deadline}"
        yield "Latency", _spread(analysis.latency_us)
        yield "Tick", _spread(analysis.tick_us)


def spell_row(spell: Spell) -> Row:
    length = "for good" if spell.latched else f"for {spell.duration_s:,.3f} s"
    return f"{spell.start_s:,.3f} s", f"PID {length}: {spell.why}"


def _spread(spread: Percentiles) -> str:
    return f"p50 {duration(spread.p50)}, p99 {duration(spread.p99)}, worst {duration(spread.max)}"


def _listed(*parts: str) -> str:
    return ", ".join(filter(None, parts))
