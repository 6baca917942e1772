"""A logged flight as a page."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from flightrt.control.timing import SECOND
from flightrt.errors import InputError
from flightrt.reports import page
from flightrt.reports.flight_plots import FIELDS, FlightPlots, how_to_zoom
from flightrt.reports.flight_words import circumstances, figures, spell_row
from flightrt.reports.page import Html
from flightrt.runtime.log_reader import FlightLog, read_log
from flightrt.runtime.logs.analysis import FlightAnalysis, analyze
from flightrt.runtime.logs.events import Event, Level

_MAX_SPELLS, _MAX_EVENTS, _MAX_STALLS = 30, 300, 5
_BEFORE_S, _AFTER_S = 2.0, 1.5
_TONES = {Level.INFO: "", Level.WARNING: "doubtful", Level.ERROR: "bad"}


def report_flight(path: Path, output: Path, start_s: float, end_s: float) -> tuple[FlightLog, FlightAnalysis]:
    page.check_destination(output, path)
    log = read_log(path, FIELDS, start_s, end_s)
    if log.is_part and not len(log.ticks):
        raise InputError(f"{path} has no tick from {start_s:g} s to {end_s:g} s", "Give other times, or none")
    found = analyze(log)
    page.write_page(output, flight_page(log, found))
    return log, found


@np.errstate(all="ignore")
def flight_page(log: FlightLog, analysis: FlightAnalysis) -> Html:
    return page.page(
        f"Flight log {log.path.name}",
        page.verdict(*analysis.verdict(log)),
        page.facts([*circumstances(log), *figures(log, analysis)]),
        page.section("Missing from the log", page.bullets(analysis.losses)),
        page.section("Why the PID took over", *_takeovers(log, analysis)),
        *(_plots(FlightPlots(log)) if analysis.ticks else ()),
        page.section("Events", *_events(log.events)),
    )


def _plots(plots: FlightPlots) -> list[Html]:
    over_time = [
        page.section("Tracking", *plots.tracking()),
        page.section("Error and attitude", plots.error(), plots.attitude(), plots.envelope(), plots.disturbance()),
        page.section("Commands", *plots.commands()),
        page.section("Timing", *plots.latency(), plots.ages()),
    ]
    return [page.section("Path", plots.path()), how_to_zoom(plots.timeline), plots.timeline.linked(*over_time)]


def _takeovers(log: FlightLog, analysis: FlightAnalysis) -> list[Html]:
    if not analysis.spells:
        return []
    shown = analysis.spells[:_MAX_SPELLS]
    parts = [page.diary([(*spell_row(spell), "") for spell in shown]), _more(analysis.failures - len(shown))]
    if analysis.end_s - analysis.start_s > 2 * (_BEFORE_S + _AFTER_S):
        first, last = np.searchsorted(log.time_s, [shown[0].start_s - _BEFORE_S, shown[0].start_s + _AFTER_S])
        close = FlightPlots(replace(log, ticks=log.ticks[first:last]))
        plots = close.timeline.linked(close.envelope() or close.error(), *close.commands()[:3])
        parts += [page.element("p", "The first, close up:"), plots]
    return parts


def _events(events: list[Event]) -> list[Html]:
    """The host's stalls are many and alike. If more must go, the gravest events stay."""
    kept, stalls, is_hidden = [], 0, False
    for event in events:
        if event.kind == "takeover":
            stalls += event.level is Level.INFO
            is_hidden = event.level is Level.INFO and stalls > _MAX_STALLS
        if not (is_hidden and event.kind in ("takeover", "handback")):
            kept.append(event)
    ranked = sorted(range(len(kept)), key=lambda at: (kept[at].kind != "end", -kept[at].level))
    shown = [kept[at] for at in sorted(ranked[:_MAX_EVENTS])]
    rows = [(f"{event.flown_ns / SECOND:,.3f} s", _words(event), _TONES[event.level]) for event in shown]
    return [page.diary(rows), _more(len(events) - len(shown))]


def _words(event: Event) -> str:
    return {"autopilot": "The autopilot says: ", "preflight": "Pre-flight. "}.get(event.kind, "") + event.text


def _more(count: int) -> Html:
    words = f"{count:,} more are not listed. The log holds them all, and --from and --to report on a part of it."
    return page.element("p", words, class_="muted") if count else Html()
