"""A replay in words, and as a page."""

from dataclasses import dataclass, replace

import numpy as np

from flightrt.reports import page
from flightrt.reports.flight_plots import flight_timeline, how_to_zoom
from flightrt.reports.flight_words import Row, flown_policy
from flightrt.reports.plots import Series
from flightrt.runtime.log_reader import FlightLog
from flightrt.runtime.logs.replay import Comparison, Difference, Signal

_HEADINGS = ("", "RMS difference", "Largest", "At")


@dataclass(frozen=True)
class Replayed:
    log: FlightLog
    policy: str
    backend: str
    is_own: bool
    """The policy is the one that flew."""
    must_agree: bool
    """And it runs as it ran then, so that any difference is a fault."""
    comparison: Comparison

    @property
    def failed(self) -> bool:
        return self.must_agree and self.comparison.differing > 0

    @property
    def verdict(self) -> tuple[str, str]:
        found = self.comparison
        what = "action" if found.observations == "logged" else "command"
        if not found.compared:
            return "No tick could be compared.", "doubtful"
        if found.exact:
            return f"Every {what} is the same, bit for bit, on the {found.compared:,} ticks compared.", "good"
        words = f"The {what}s differ on {found.differing:,} of {found.compared:,} ticks"
        if self.failed:
            return f"{words} from {found.first_difference_s:,.3f} s, although this is the policy that flew.", "bad"
        if own := found.not_finite - found.both_not_finite:
            return f"{words}, and the replayed action is not finite on {own:,}.", "bad"
        if found.places:
            worst = found.places[0]
            words += f", most at {worst.at_s:,.3f} s: {worst.name}, by {worst.max:.3g} {worst.unit}"
        return f"{words}.", "doubtful"

    def rows(self) -> list[Row]:
        found, log = self.comparison, self.log
        remade = "made again for this contract, from the logged states and the commands sent"
        rows = [
            ("Flown by", flown_policy(log)),
            ("Replayed", f"{self.policy}, {self.backend}" + (": the policy that flew" if self.is_own else "")),
            ("Observations", "as logged" if found.observations == "logged" else remade),
            ("Compared", f"{found.compared:,} of {found.ticks:,} ticks, with the {_pilot(found)}"),
            *(("Missing", loss) for loss in log.losses),
            *(("Left out", f"{count:,} ticks: {reason}") for reason, count in found.left_out.items()),
        ]
        if found.logged_not_finite:
            mended = found.logged_not_finite - found.both_not_finite
            rows.append(("", f"On {mended:,} of those ticks, the replayed action is finite."))
        if elsewhere := found.not_finite - found.both_not_finite:
            rows.append(("Not finite", f"the replayed action, on {elsewhere:,} ticks of its own"))
        if found.differing and self.is_own and not self.must_agree:
            rows.append(("Note", "It may have flown on another backend or processor, which rounds differently."))
        if not self.is_own:
            rows.append(("Note", _OPEN_LOOP + (_FLY_AGAIN if log.facts.link == "sim" else _EVALUATE)))
        return rows

    def tables(self) -> list[page.Table]:
        found = self.comparison
        parts = {"Actions": found.actions, "Commands": found.commands, "Seconds that differ most": found.places}
        tables = [page.Table(_HEADINGS, [_cells(row) for row in rows], title) for title, rows in parts.items() if rows]
        return tables if found.differing else []


_OPEN_LOOP = "These are the states that were flown, so this shows where the two disagree, and not which flies better. "
_FLY_AGAIN = "For that, repeat the `flightrt run` with this --policy: the same seed gives the same start and wind."
_EVALUATE = "For that, use `flightrt evaluate`."


def _pilot(found: Comparison) -> str:
    return "PID" if found.against == "pid" else "logged actor"


def _cells(row: Difference) -> tuple[str, ...]:
    name = f"{row.name.replace('_', ' ')}, {row.unit}" if row.unit else row.name.replace("_", " ")
    return name, f"{row.rms:.3g}", f"{row.max:.3g}", f"{row.at_s:,.3f} s" if row.max else "-"


@np.errstate(all="ignore")
def replay_page(replayed: Replayed, signals: list[Signal]) -> page.Html:
    log, found = replayed.log, replayed.comparison
    timeline = flight_timeline(replace(log, ticks=log.ticks[-found.ticks :]))
    both, gaps = [], []
    for signal in signals:
        pair = [Series(_pilot(found), signal.logged), Series("replayed", signal.replayed)]
        both.append(page.figure(timeline.plot(f"{signal.name}, {signal.unit}", pair, height=195), ""))
    for unit in dict.fromkeys(signal.unit for signal in signals if found.differing):
        series = [Series(one.name, one.replayed - one.logged) for one in signals if one.unit == unit]
        gaps.append(page.figure(timeline.plot(f"replayed less {_pilot(found)}, {unit}", series, height=215), ""))
    plots = timeline.linked(page.section("Differences over time", *gaps), page.section("Commands over time", *both))
    return page.page(
        f"Replay of {log.path.name}",
        page.verdict(*replayed.verdict),
        page.facts(replayed.rows()),
        *(page.section(table.title, page.table(table)) for table in replayed.tables()),
        *([how_to_zoom(timeline), plots] if plots else []),
    )
