from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from flightrt.cli.options import Json


def identify(
    logs: Annotated[
        list[Path],
        Argument(metavar="LOG...", help="Of one vehicle: PX4's .ulg, ArduCopter's .BIN, flightrt's .mcap, or CSV."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="AIRFRAME.toml", help="The file to write.")],
    mass: Annotated[
        float | None,
        Option(metavar="KG", help="As flown, with the battery.  [default: that of --airframe, or a guess]"),
    ] = None,
    airframe: Annotated[
        str | None, Option(metavar="NAME|FILE", help="One to start from, which gives the rotors' places and the mass.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a page with the evidence.")] = None,
    json: Json = False,
) -> None:
    """Fit an airframe file to a vehicle's flight logs. Exits with 1 if they give none."""
    from flightrt.cli.output import STYLES, print_json, print_rows, print_table, print_verdict, warn
    from flightrt.identification.result import NoAirframe
    from flightrt.reports.identification import advice_line, predictions_table, sources, values_table, verdict
    from flightrt.workflows.identify import identify_logs

    try:
        outcome = identify_logs(logs, output, mass, airframe, report)
    except NoAirframe as refusal:
        warn(str(refusal))
        if json:
            print_json({"values": {}, "airframe": None, "reason": str(refusal)})
        raise Exit(1) from None
    found = outcome.found
    if json:
        scores = ("unit", "horizon_s", "error", "baseline_name", "baseline_error", "error_ratio")
        print_json(
            {"values": found.values, "airframe": str(output), "report": report and str(report), "reason": None},
            earlier=outcome.earlier and str(outcome.earlier),
            fitted_s=found.fitted_s,
            predictions={one.name: {key: getattr(one, key) for key in scores} for one in found.predictions},
            advice=found.advice,
            logs=[{"name": one.name, "airborne_s": one.airborne_s, "notes": one.notes} for one in outcome.records],
            skipped=outcome.skipped,
        )
        return
    words, tone = verdict(found)
    print_verdict(words, STYLES[tone])
    print_rows(sources(outcome.records, outcome.skipped))
    print_table(values_table(found))
    print_table(predictions_table(found))
    print()
    written = [("Airframe", str(output)), *[("Report", str(report))] * bool(report)]
    if outcome.earlier:
        written.append(("Earlier", f"What {output} held is kept in {outcome.earlier}"))
    print_rows([*(("Assumed", advice_line(advice)) for advice in found.advice), *written])
