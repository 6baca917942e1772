from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from flightrt.cli.options import Json, Rate

if TYPE_CHECKING:
    from flightrt.latency.results import Profile

_TARGETS = (
    "host, cuda, a board's TOML file, or a board: jetson, jetson-nano, pi4, pi5, pi-zero-2w, pixhawk4, pixhawk6c, "
    "pixhawk6x, crazyflie, teensy4, esp32-s3. A board that is not there gets an estimate."
)


def profile(
    target: Annotated[str, Option(metavar="host|cuda|BOARD", help=_TARGETS)] = "host",
    policy: Annotated[str, Option(metavar="FILE", help="An ONNX file, or a bundled actor's name.")] = "sac.onnx",
    rate: Rate = 500,
    duration: Annotated[float, Option(metavar="S", help="Seconds to measure each row for.")] = 3,
    ssh: Annotated[
        str | None, Option(metavar="HOST", help="Measure on that computer, which needs flightrt or a C compiler.")
    ] = None,
    ssh_flightrt: Annotated[
        str | None, Option(metavar="PATH", help="Where flightrt is on that computer, if not on its PATH.")
    ] = None,
    port: Annotated[
        str | None, Option(metavar="DEVICE,BAUD", help="Measure on a microcontroller that runs the HIL firmware.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page with plots.")] = None,
    json: Json = False,
) -> None:
    """Measure or estimate what one action costs on a target, against the 4 ms budget."""
    from flightrt.cli.output import print_json, print_rows
    from flightrt.control.timing import Timing
    from flightrt.policies.policy import load_policy
    from flightrt.reports.page import check_destination, write_page
    from flightrt.reports.profile import profile_page
    from flightrt.workflows.profile import Request, find_target, profile_policy

    request = Request(target, find_target(target), Timing(rate), duration, ssh, ssh_flightrt, port)
    loaded = load_policy(policy)
    if report:
        check_destination(report)
    if not json:
        print_rows([("Policy", loaded.label)])
    result = profile_policy(loaded, request)
    if not json:
        _print_profile(result)
    if report:
        write_page(report, profile_page(result))
    if json:
        print_json(result)
    elif report:
        print_rows([("Report", str(report))])


def _print_profile(found: Profile) -> None:
    from flightrt.cli.output import STYLES, console, describe_realtime, print_rows, print_table, print_verdict
    from flightrt.reports.profile import circumstances, memories, methods, overall_tone, percentiles, summary

    print_rows(circumstances(found))
    if found.realtime:
        print_rows([("Real time", describe_realtime(found.realtime))])
    for table in (summary(found), percentiles(found), memories(found)):
        print_table(table)
    console.line()
    print_verdict(found.verdict, STYLES[overall_tone(found)])
    for label, lines in (("Advice", found.advice), ("Method", methods(found)), ("Notes", found.notes)):
        if lines:
            print_rows(("" if index else label, line) for index, line in enumerate(lines))
