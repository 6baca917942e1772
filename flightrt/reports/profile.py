"""A profile in words and tables, which the terminal shows too, and as a page."""

from dataclasses import astuple

from flightrt.control.timing import MICROSECOND, Timing, duration
from flightrt.latency.advice import flown_result, is_safe
from flightrt.latency.fit import size
from flightrt.latency.results import BUDGET_US, Profile, Result
from flightrt.reports import page
from flightrt.reports.page import Table
from flightrt.reports.plots import Interval, intervals


def profile_page(profile: Profile) -> page.Html:
    realtime = ", ".join(f"{name}: {'yes' if held else 'no'}" for name, held in profile.realtime.items())
    facts = [
        ("Policy", profile.policy),
        *circumstances(profile),
        *([("Real time", realtime)] if realtime else []),
    ]
    return page.page(
        f"Latency on {profile.target} at {profile.rate_hz:g} Hz",
        page.verdict(profile.verdict, overall_tone(profile)),
        page.facts(facts),
        page.section("Advice", page.bullets(profile.advice)),
        page.section("Time for one action", _latency_figure(profile), page.table(summary(profile))),
        page.section("Percentiles", page.table(percentiles(profile))),
        page.section("Memory", _memory_figure(profile), page.table(memories(profile))),
        page.section("Largest safe loop rate", _rate_figure(profile)),
        page.section("Method", page.bullets(methods(profile))),
        page.section("Notes", page.bullets(profile.notes)),
    )


def _tone(result: Result, rate_hz: float) -> str:
    return "good" if is_safe(result, rate_hz) else "doubtful" if result.fits else "bad"


def overall_tone(profile: Profile) -> str:
    flown = flown_result(profile.results)
    return _tone(flown, profile.rate_hz) if flown else "doubtful"


def circumstances(profile: Profile) -> list[tuple[str, str]]:
    conditions = "; ".join(f"{name} {value}" for name, value in profile.conditions.items())
    rows = [("Target", profile.target), ("Machine", profile.machine), ("Conditions", conditions)]
    return [(label, text) for label, text in rows if text]


def summary(profile: Profile) -> Table:
    rows: list[tuple[str, ...]] = [
        (
            result.name,
            result.basis,
            duration(result.latency_us),
            _span(*result.range_us),
            f"{result.max_rate_hz:,} Hz" if result.max_rate_hz else "none",
            _against_budget(result),
        )
        for result in profile.results
    ]
    headings = ("Backend", "Basis", "Latency", "Range", "Safe rate", f"{duration(BUDGET_US)} budget")
    return Table(headings, rows, labels=2, tones=[_tone(result, profile.rate_hz) for result in profile.results])


def percentiles(profile: Profile) -> Table:
    pace = f"at {profile.rate_hz:g} Hz" if profile.wake_us else "once a frame"
    spreads = []
    for result in profile.results:
        spreads += [(result.name, pace, result.paced_us), ("", "back to back", result.back_to_back_us)]
    spreads.append(("wake-up, empty loop", pace, profile.wake_us))
    rows = [(name, called, *map(duration, astuple(spread))) for name, called, spread in spreads if spread]
    return Table(("Measured", "Called", "p50", "p99", "p99.9", "worst"), rows, labels=2)


def memories(profile: Profile) -> Table:
    rows: list[tuple[str, ...]] = []
    tones: list[str] = []
    for result in profile.results:
        for name, limit in result.memories.items():
            room = size(limit.available) + (" in all" if limit.is_total else " free")
            share = f"{'fits' if limit.fits else 'over'} ({limit.share:.1%})"
            rows.append((result.name, name, size(limit.needed), room, share))
            tones.append("good" if limit.fits else "bad")
    return Table(("Network alone", "Memory", "Needs", "Board has", "Share"), rows, labels=2, tones=tones)


def methods(profile: Profile) -> list[str]:
    """How each figure was come by, with rows that share a method together."""
    names: dict[str, list[str]] = {}
    for result in profile.results:
        names.setdefault(result.method, []).append(result.name)
    return [f"{', '.join(group)}: {method}." for method, group in names.items()]


def _against_budget(result: Result) -> str:
    word = "fits" if result.fits else "over" if result.latency_us > BUDGET_US else "no room"
    return f"{word} ({result.latency_us / BUDGET_US:.1%})"


def _span(low_us: float, high_us: float) -> str:
    """Both ends in the unit of the higher."""
    scale, unit = (1000, "ms") if high_us >= 999.5 else (1, "us")
    ends = (f"{end:.2g}" if end < 10 else f"{end:,.0f}" for end in (low_us / scale, high_us / scale))
    return f"{'-'.join(ends)} {unit}"


def _latency_figure(profile: Profile) -> page.Html:
    rows = [
        Interval(r.name, r.range_us[0], r.latency_us, r.range_us[1], _tone(r, profile.rate_hz), _guessed(profile))
        for r in profile.results
    ]
    share_us = Timing(profile.rate_hz).cutoff_ns / MICROSECOND
    limits = {
        f"budget, {duration(profile.budget_us)}": profile.budget_us,
        f"the actor's share, {duration(share_us)}": share_us,
    }
    caption = (
        "Estimated, not measured. The ring is the estimate and the bar its range."
        if _guessed(profile)
        else "Measured. The dot is the 99.9th percentile, and the bar runs from median to worst."
    )
    return page.figure(intervals("Time for one action", rows, limits, duration), caption)


def _memory_figure(profile: Profile) -> page.Html:
    rows = [
        Interval(f"{result.name}, {name}", 0, limit.share, limit.share, "good" if limit.fits else "bad")
        for result in profile.results
        for name, limit in result.memories.items()
    ]
    chart = intervals("Memory", rows, {"all that the board has for it": 1}, lambda share: f"{100 * share:.4g}%")
    return page.figure(chart, "What the network needs, without the flight law.")


def _rate_figure(profile: Profile) -> page.Html:
    rows = [
        Interval(r.name, 0, r.max_rate_hz, r.max_rate_hz, _tone(r, profile.rate_hz), _guessed(profile))
        for r in profile.results
        if r.max_rate_hz
    ]
    limits = {f"asked for, {profile.rate_hz:g} Hz": profile.rate_hz}
    chart = intervals("Largest safe loop rate", rows, limits, lambda rate_hz: f"{rate_hz:,.0f} Hz")
    return page.figure(chart, "The rate at which a slow call still ends within the actor's share of the tick.")


def _guessed(profile: Profile) -> bool:
    return any(result.basis == "estimated" for result in profile.results)
