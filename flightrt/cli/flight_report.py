"""What a person reads before and after a flight."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.text import Text

from flightrt.cli import status_line
from flightrt.cli.output import console, describe_realtime, micros, print_rows, print_verdict, printable
from flightrt.control.faults import Fault
from flightrt.control.route_config import RouteConfig
from flightrt.evaluation.flight import Plan
from flightrt.runtime.clock import MILLISECOND
from flightrt.runtime.histogram import Percentiles
from flightrt.sim_bridge.scenario import DEGRADED, SUCCESS_RADIUS_M, Wind
from flightrt.workflows.fly import Summary
from flightrt.workflows.orders import Narrator, Orders, Role

if TYPE_CHECKING:
    from flightrt.firmware_interface.mavlink.preflight import Check

_MAX_SWITCHES_SHOWN = 8
_ROLES = {
    Role.WATCH: "watching only: nothing is commanded",
    Role.ENGAGE: "to be taken over in the air and handed back",
    Role.ARM: "to be armed, flown and landed",
}


class Teller(Narrator):
    def say(self, words: str) -> None:
        if sys.stderr.isatty():
            status_line.erase()
        print_rows([("Autopilot", words)])

    def show(self, checks: list[Check]) -> None:
        rows: list[tuple[str, str | Text]] = []
        for check in checks:
            mark = ("ok    ", "green") if check.passed else ("FAIL  ", "bold red")
            rows.append(("" if rows else "Pre-flight", Text.assemble(mark, printable(f"{check.name}: {check.found}"))))
            if not check.passed:
                rows.append(("", Text(f"      {check.remedy}.", "yellow")))
        print_rows(rows)


def print_plan(label: str, plan: Plan, lockstep: bool, orders: Orders | None, backend: str | None = None) -> None:
    scenario = plan.scenario
    backend = f", {backend or plan.actor.backend.name} {plan.actor.backend.precision}" if plan.actor else ""
    air = "still air" if scenario.wind is Wind.NONE else f"{scenario.wind} wind"
    degraded = ", degraded" if scenario.mismatch == DEGRADED else ""
    where = f"in MuJoCo{degraded}, {air}, seed {scenario.seed}"
    if orders:
        where = f"on {orders.address}, {_ROLES[orders.role]}"
    print_rows(
        [
            ("Policy", label + backend + ("" if plan.rules.fallback else ", fallback off")),
            ("Vehicle", f"{plan.airframe.name} {where}"),
            *([("Route", _describe_trip(plan.trip, orders))] if plan.trip else []),
            (
                "Loop",
                f"{plan.timing.rate_hz:g} Hz for {plan.duration_s:g} s, in {'lockstep' if lockstep else 'real time'}",
            ),
        ]
    )


def _describe_trip(trip: RouteConfig, orders: Orders | None) -> str:
    parts = []
    if trip.goto and orders:
        ways = ("east", "west"), ("north", "south"), ("up", "down")
        moves = [f"{abs(m):g} m {way[m < 0]}" for m, way in zip(trip.goto, ways, strict=True) if m]
        parts.append(f"{', '.join(moves) or 'nowhere'} from where it is taken over")
    elif trip.goto:
        parts.append(f"to ({', '.join(f'{m:g}' for m in trip.goto)}) m")
    if figure := trip.figure:
        parts.append(
            f"a figure-eight {figure.size_m:g} m {'from west to east' if orders else 'long'}, "
            f"every {figure.period_s:g} s, at up to {figure.top_speed_m_s:.1f} m/s"
        )
    return ", then ".join(parts) + ("; it lands where it ends" if orders and orders.role is Role.ARM else "")


def print_summary(summary: Summary, plan: Plan, timing_rows: list[tuple[str, str]] | None = None) -> None:
    """`timing_rows` take the place of the host's own."""
    console.print()
    if summary.failure:
        what = f"Flight failed after {summary.flown_s:.2f} s" if summary.ticks else "Not flown"
        print_verdict(f"{what}: {summary.failure}", "red")
    elif summary.link and summary.link.role is Role.WATCH:
        print_verdict(f"Watched for {summary.flown_s:.1f} s; what follows is what would have been commanded", "green")
    elif summary.stopped:
        print_verdict(f"Flight stopped on request after {summary.flown_s:.1f} s", "yellow")
    elif summary.switches and summary.switches[-1].cause >= Fault.LATE:
        print_verdict("Flight completed by the PID, after the actor failed", "yellow")
    else:
        print_verdict("Flight completed", "green")
    flown = [*_rows(summary, plan), *(timing_rows or _timing_rows(summary, plan))] if summary.ticks else []
    print_rows([*_link_rows(summary), *flown])


def _link_rows(summary: Summary) -> Iterator[tuple[str, str | Text]]:
    if (link := summary.link) and link.hand_over:
        landed = {None: "", True: ", and it landed and disarmed", False: "; it has not been seen to land"}[link.landed]
        is_safe = link.hand_over.acknowledged and link.landed is not False
        yield "Vehicle", Text(link.hand_over.words + landed, "" if is_safe else "bold red")
    if link and link.estimator_jumps and summary.ticks:
        yield "Estimator", Text(f"jumped {link.estimator_jumps} times", "yellow")
    if log := summary.log:
        lost = f"; {log.dropped:,} dropped" if log.dropped else ""
        words = printable(f"{log.path}, {log.ticks:,} ticks{lost}" + (f": {log.error}" if log.error else ""))
        yield "Log", Text(words, "yellow" if log.dropped else "")


def _rows(summary: Summary, plan: Plan) -> Iterator[tuple[str, str | Text]]:
    if summary.rmse_m is not None:
        yield (
            "Position",
            f"{summary.rmse_m:.4f} m RMSE, {summary.max_error_m:.3f} m at worst, "
            f"{summary.max_tilt_deg:.0f} deg of tilt (second half{', as estimated' if summary.link else ''})",
        )
    if route := summary.route:
        left = "" if route.remaining_m is None else f"; it ended {route.remaining_m:.3f} m from the target"
        words = f"{route.rmse_m:.4f} m RMSE, {route.max_error_m:.3f} m at worst (whole flight){left}"
        yield "Tracking", Text(words, "yellow" if (route.remaining_m or 0.0) > SUCCESS_RADIUS_M else "")
    if plan.actor:
        flown = summary.ticks - summary.fallback_ticks
        yield "Pilot", f"actor {flown:,} ticks ({summary.actor_runs}), PID {summary.fallback_ticks:,}"
        yield from _switch_rows(summary)


def _timing_rows(summary: Summary, plan: Plan) -> Iterator[tuple[str, str | Text]]:
    if summary.lockstep:
        yield "Ticks", f"{summary.ticks:,}, on a virtual clock: no time was measured"
        return
    skipped = f" ({summary.skipped_ticks:,} skipped)" if summary.skipped_ticks else ""
    yield (
        "Deadlines",
        Text(
            f"{summary.deadline_misses:,} of {summary.ticks + summary.skipped_ticks:,} missed{skipped}, "
            f"at {plan.timing.deadline_ns / MILLISECOND:.3g} ms",
            style="yellow" if summary.deadline_misses else "",
        ),
    )
    yield "Rate", f"{summary.achieved_rate_hz:.1f} Hz; longest gap between commands {summary.longest_gap_ms:.1f} ms"
    yield "Tick", _spread(summary.tick_us)
    yield "Wake-up", _spread(summary.wake_us)
    yield "Real time", describe_realtime(summary.realtime)


def _switch_rows(summary: Summary) -> Iterator[tuple[str, str | Text]]:
    """The actor's faults one by one. The host's stalls are many and alike, so they get one line."""
    lines, before = [], Fault.NONE
    for switch in summary.switches:
        if switch.cause >= Fault.LATE:
            lines.append(f"{switch.time_s:.3f} s  PID{', for good' if switch.latched else ''}: {switch.cause}")
        elif before >= Fault.LATE:
            lines.append(f"{switch.time_s:.3f} s  actor again")
        before = switch.cause
    if len(lines) > _MAX_SWITCHES_SHOWN:
        hidden = len(lines) - _MAX_SWITCHES_SHOWN + 1
        lines = [*lines[: _MAX_SWITCHES_SHOWN - 2], f"{hidden} more, which --json lists", lines[-1]]
    if stalls := summary.takeovers.get(Fault.HOST_STALL.name.lower()):
        lines.append(f"{stalls} to the PID and back because {Fault.HOST_STALL}")
    for index, line in enumerate(lines):
        yield "" if index else "Switches", Text(line, style="yellow")


def _spread(spread: Percentiles) -> str:
    return f"p50 {micros(spread.p50)} us, p99 {micros(spread.p99)} us, worst {micros(spread.max)} us"
