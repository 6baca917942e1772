"""What a person reads before and after a flight."""

import math
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.text import Text

from flightrt.cli import status_line
from flightrt.cli.output import (
    STYLES,
    console,
    describe_realtime,
    micros,
    print_json,
    print_rows,
    print_verdict,
    printable,
    warn,
)
from flightrt.control.faults import Fault
from flightrt.control.route_config import RouteConfig
from flightrt.control.stream_request import StreamFault
from flightrt.control.supervisor import blames_actor
from flightrt.control.timing import MILLISECOND
from flightrt.flight.config import FlightConfig
from flightrt.flight.offboard_options import Announcer, OffboardOptions, Role
from flightrt.flight.setpoints.config import StreamConfig
from flightrt.flight.setpoints.steering import StreamReport
from flightrt.flight.summary import FlightSummary
from flightrt.runtime.assessment import STOPPED
from flightrt.runtime.histogram import Percentiles
from flightrt.runtime.score import SUCCESS_RADIUS_M
from flightrt.sim_bridge.scenario import Wind

if TYPE_CHECKING:
    from flightrt.firmware_interface.mavlink.preflight import Check

_MAX_SWITCHES_SHOWN = 8
_UNLOGGED = "fly it again with --log, since only a log can be identified"
_ROLES = {
    Role.WATCH: "watching only: nothing is commanded",
    Role.ENGAGE: "to be taken over in the air and handed back",
    Role.ARM: "to be armed, flown and landed",
}


class TerminalAnnouncer(Announcer):
    def __init__(self, quiet: bool) -> None:
        """`quiet` leaves standard output to the JSON."""
        self._quiet = quiet
        self.watcher = status_line.watch if sys.stderr.isatty() else None

    def begin(self, config: FlightConfig, options: OffboardOptions | None, lockstep: bool) -> None:
        self.config = config
        if not self._quiet:
            print_config(config, lockstep, options)

    def warn(self, words: str) -> None:
        warn(words)

    def say(self, words: str) -> None:
        if self._quiet:
            return
        if sys.stderr.isatty():
            status_line.erase()
        print_rows([("Autopilot", words)])

    def finish(self, summary: FlightSummary) -> None:
        if self.watcher:
            status_line.erase()
        if self._quiet:
            print_json(summary)
        else:
            print_summary(summary, self.config)
        sys.stdout.flush()

    def show(self, checks: list[Check]) -> None:
        rows: list[tuple[str, str | Text]] = []
        for check in checks:
            mark = ("ok    ", "green") if check.passed else ("FAIL  ", "bold red")
            rows.append(("" if rows else "Pre-flight", Text.assemble(mark, printable(f"{check.name}: {check.found}"))))
            if not check.passed:
                rows.append(("", Text(f"      {check.remedy}.", "yellow")))
        if not self._quiet:
            print_rows(rows)


def print_config(
    config: FlightConfig, lockstep: bool, options: OffboardOptions | None, backend: str | None = None
) -> None:
    scenario = config.simulated
    backend = f", {backend or config.actor.backend.name} {config.actor.backend.precision}" if config.actor else ""
    air = (
        "still air"
        if scenario.wind is Wind.NONE
        else f"{scenario.wind} wind" + " at half strength" * scenario.realistic
    )
    flaws = ", degraded" * scenario.is_degraded + ", realistic" * scenario.realistic
    where = f"in MuJoCo{flaws}, {air}, seed {scenario.seed}"
    length = "until it is stopped" if math.isinf(config.duration_s) else f"for {config.duration_s:g} s"
    pace = "lockstep" if lockstep else "real time"
    if options:
        where = f"on {options.address}, {_ROLES[options.role]}"
    print_rows(
        [
            ("Policy", config.label + backend + ("" if config.rules.fallback else ", fallback off")),
            ("Vehicle", f"{config.airframe.label} {where}"),
            *([("Route", _describe_route(config.route, options))] if config.route else []),
            *([("Set-points", _describe_stream(config.setpoints))] if config.setpoints else []),
            *([("Excitation", "tones, hops and a sway, within 0.5 m of the hover")] if config.excite else []),
            ("Loop", f"{config.timing.rate_hz:g} Hz {length}, in {pace}"),
        ]
    )


def _describe_stream(stream: StreamConfig) -> str:
    if stream.reads_sticks:
        return "from the sticks, once all four have been centred"
    return f"from {stream.name}" + ", signed" * bool(stream.has_port and stream.key)


def _describe_route(route: RouteConfig, options: OffboardOptions | None) -> str:
    parts, goto = [], [round(m, 2 if route.path else 6) + 0.0 for m in route.goto or ()]
    if goto and options:
        ways = ("east", "west"), ("north", "south"), ("up", "down")
        moves = [f"{abs(m):g} m {way[m < 0]}" for m, way in zip(goto, ways, strict=True) if m]
        parts.append(f"{', '.join(moves) or 'nowhere'} from where it is taken over")
    elif goto:
        parts.append(f"to ({', '.join(f'{m:g}' for m in goto)}) m")
    if path := route.path:
        parts.append(f"along {path.name} for {path.duration_s:.1f} s, at up to {path.top_speed_m_s:.1f} m/s")
    if figure := route.figure:
        parts.append(
            f"a figure-eight {figure.size_m:g} m {'from west to east' if options else 'long'}, "
            f"every {figure.period_s:g} s, at up to {figure.top_speed_m_s:.1f} m/s"
        )
    return ", then ".join(parts) + ("; it lands where it ends" if options and options.role is Role.ARM else "")


def print_summary(
    summary: FlightSummary, config: FlightConfig, timing_rows: list[tuple[str, str]] | None = None
) -> None:
    """`timing_rows` take the place of the host's own."""
    console.print()
    faulted = any(blames_actor(switch.cause) for switch in summary.switches)
    faulted |= bool((stream := summary.setpoints) and summary.ticks and (stream.faults or not stream.received))
    tone = summary.tone(bool(summary.failure), faulted or summary.stopped, config.actor is not None)
    print_verdict(f"{_ending(summary)}. {summary.sentences}".rstrip(), STYLES[tone])
    flown = [*_rows(summary, config), *(timing_rows or _timing_rows(summary, config))] if summary.ticks else []
    changed = [("Changed", Text(printable(words), "yellow")) for words in summary.changes]
    print_rows([*_link_rows(summary), *flown, *changed])


def _ending(summary: FlightSummary) -> str:
    if summary.failure:
        what = f"Flight failed after {summary.flown_s:.2f} s" if summary.ticks else "Not flown"
        return f"{what}: {summary.failure}"
    if summary.stopped and not (summary.ticks or (summary.link and summary.link.hand_over)):
        return "flightrt stopped on request, with no flight under way"
    if summary.link and summary.link.role is Role.WATCH:
        return f"Watched for {summary.flown_s:.1f} s; what follows is what would have been commanded"
    return f"{STOPPED} after {summary.flown_s:.1f} s" if summary.stopped else "Flight completed"


def _link_rows(summary: FlightSummary) -> Iterator[tuple[str, str | Text]]:
    if (link := summary.link) and link.hand_over:
        landed = {None: "", True: ", and it landed and disarmed", False: "; it has not been seen to land"}[link.landed]
        is_safe = link.hand_over.acknowledged and link.landed is not False
        yield "Vehicle", Text(link.hand_over.words + landed, "" if is_safe else "bold red")
    if link and link.response and summary.ticks:
        yield "Half-rise", str(link.response)
    if link and link.bridged_stalls:
        yield "Standby", Text(f"flew through {link.bridged_stalls} stalls of the control process", "yellow")
    if link and link.estimator_jumps and summary.ticks:
        yield "Estimator", Text(f"jumped {link.estimator_jumps} times", "yellow")
    if log := summary.log:
        lost = f"; {log.dropped:,} dropped" if log.dropped else ""
        words = printable(f"{log.path}, {log.ticks:,} ticks{lost}" + (f": {log.error}" if log.error else ""))
        yield "Log", Text(words, "yellow" if log.dropped else "")


def _rows(summary: FlightSummary, config: FlightConfig) -> Iterator[tuple[str, str | Text]]:
    if summary.rmse_m is not None:
        yield (
            "Position",
            f"{summary.rmse_m:.4f} m RMSE, {summary.max_error_m:.3f} m at worst, "
            f"{summary.max_tilt_deg:.0f} deg of tilt "
            f"(second half{', as estimated' if summary.link else ''}{summary.scored_pilot})",
        )
    if route := summary.route:
        left = "" if route.remaining_m is None else f"; it ended {route.remaining_m:.3f} m from the target"
        whole = "whole flight" + ", with the PID's ticks" * bool(config.actor and summary.fallback_ticks)
        words = f"{route.rmse_m:.4f} m RMSE, {route.max_error_m:.3f} m at worst ({whole}){left}"
        yield "Tracking", Text(words, "yellow" if (route.remaining_m or 0.0) > SUCCESS_RADIUS_M else "")
    if excitation := summary.excitation:
        yield "Excitation", Text(str(excitation), "" if excitation.is_enough else "bold red")
        if excitation.is_enough:
            yield (
                "Next",
                printable(f"flightrt identify {summary.log.path} --mass KG -o FILE.toml" if summary.log else _UNLOGGED),
            )
    if summary.setpoints:
        yield from _stream_rows(summary.setpoints)
    if config.actor:
        flown = summary.ticks - summary.fallback_ticks
        yield "Pilot", f"actor {flown:,} ticks ({summary.actor_runs}), PID {summary.fallback_ticks:,}"
        yield from _switch_rows(summary)


def _stream_rows(stream: StreamReport) -> Iterator[tuple[str, str | Text]]:
    """Each kind of fault gets one line."""
    yield "Set-points", Text(printable(str(stream)), "" if stream.received and not stream.rejected else "yellow")
    for name, count in stream.faults.items():
        first = next((f"{event.time_s:.3f} s  " for event in stream.events if event.fault == name), "")
        again = f" ({count:,} times)" * (count > 1)
        yield "", Text(f"{first}{StreamFault[name.upper()].sentence}{again}", "yellow")


def _timing_rows(summary: FlightSummary, config: FlightConfig) -> Iterator[tuple[str, str | Text]]:
    if summary.lockstep:
        yield "Ticks", f"{summary.ticks:,}, on a virtual clock: no time was measured"
        return
    skipped = f" ({summary.skipped_ticks:,} skipped)" if summary.skipped_ticks else ""
    yield (
        "Deadlines",
        Text(
            f"{summary.deadline_misses:,} of {summary.ticks + summary.skipped_ticks:,} missed{skipped}, "
            f"at {config.timing.deadline_ns / MILLISECOND:.3g} ms",
            style="yellow" if summary.deadline_misses else "",
        ),
    )
    yield "Rate", f"{summary.achieved_rate_hz:.1f} Hz; longest gap between commands {summary.longest_gap_ms:.1f} ms"
    yield "Tick", _spread(summary.tick_us)
    yield "Wake-up", _spread(summary.wake_us)
    yield "Real time", describe_realtime(summary.realtime)


def _switch_rows(summary: FlightSummary) -> Iterator[tuple[str, str | Text]]:
    """The actor's faults one by one. The host's stalls are many and alike, so they get one line."""
    lines, before = [], Fault.NONE
    for switch in summary.switches:
        if blames_actor(switch.cause):
            lines.append(f"{switch.time_s:.3f} s  PID{', for good' if switch.latched else ''}: {switch.cause}")
        elif blames_actor(before):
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
