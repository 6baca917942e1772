import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flightrt.cli.options import Json

LogFile = Annotated[Path, Argument(metavar="LOG.mcap", help="From `flightrt run --log`.")]
From = Annotated[float, Option("--from", metavar="S", show_default=False, help="Start this far into the flight.")]
To = Annotated[float, Option("--to", metavar="S", show_default=False, help="End this far into the flight.")]

_MAX_SPELLS_SHOWN = 8


def report(
    log: LogFile,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE.html", help="The page to write.  [default: LOG.html]")
    ] = None,
    start: From = -math.inf,
    end: To = math.inf,
    json: Json = False,
) -> None:
    """Show what happened in a logged flight, and why the PID took over."""
    from flightrt.cli.output import STYLES, print_json, print_rows, print_verdict
    from flightrt.reports.flight import report_flight
    from flightrt.reports.flight_words import circumstances, figures, spell_row

    output = output or log.parent / f"{log.stem}.html"
    flown, analysis = report_flight(log, output, start, end)
    if json:
        print_json(analysis, report=str(output), events=flown.events)
        return
    words, tone = analysis.verdict(flown)
    print_verdict(words, STYLES[tone])
    spells = [spell_row(spell) for spell in analysis.spells[:_MAX_SPELLS_SHOWN]]
    more = [("", f"and {hidden:,} more")] if (hidden := analysis.failures - len(spells)) else []
    missing = [("Missing", loss) for loss in analysis.losses]
    print_rows([*circumstances(flown), *figures(flown, analysis), *missing, *spells, *more, ("Report", str(output))])
