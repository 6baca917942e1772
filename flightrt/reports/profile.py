"""A profile as a page."""

from flightrt.control.timing import MICROSECOND, Timing
from flightrt.latency import table
from flightrt.latency.results import Profile
from flightrt.latency.units import duration
from flightrt.reports import page
from flightrt.reports.charts import Interval, intervals


def profile_page(profile: Profile) -> page.Html:
    realtime = ", ".join(f"{name}: {'yes' if held else 'no'}" for name, held in profile.realtime.items())
    facts = [
        ("Policy", profile.policy),
        *table.circumstances(profile),
        *([("Real time", realtime)] if realtime else []),
    ]
    return page.page(
        f"Latency on {profile.target} at {profile.rate_hz:g} Hz",
        page.verdict(profile.verdict, table.overall_tone(profile)),
        page.facts(facts),
        page.section("Advice", page.bullets(profile.advice)),
        page.section("Time for one action", _latency_figure(profile), _table(table.summary(profile))),
        page.section("Percentiles", _table(table.percentiles(profile))),
        page.section("Memory", _memory_figure(profile), _table(table.memories(profile))),
        page.section("Largest safe loop rate", _rate_figure(profile)),
        page.section("Method", page.bullets(table.methods(profile))),
        page.section("Notes", page.bullets(profile.notes)),
    )


def _table(part: table.Table) -> page.Html:
    return page.table(part.headings, part.rows, part.labels, part.tones)


def _latency_figure(profile: Profile) -> page.Html:
    rows = [
        Interval(r.name, r.range_us[0], r.latency_us, r.range_us[1], table.tone(r, profile.rate_hz), _guessed(profile))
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
        Interval(r.name, 0, r.max_rate_hz, r.max_rate_hz, table.tone(r, profile.rate_hz), _guessed(profile))
        for r in profile.results
        if r.max_rate_hz
    ]
    limits = {f"asked for, {profile.rate_hz:g} Hz": profile.rate_hz}
    chart = intervals("Largest safe loop rate", rows, limits, lambda rate_hz: f"{rate_hz:,.0f} Hz")
    return page.figure(chart, "The rate at which a slow call still ends within the actor's share of the tick.")


def _guessed(profile: Profile) -> bool:
    return any(result.basis == "estimated" for result in profile.results)
