import math
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from flightrt.cli.options import ContractName, Json
from flightrt.cli.report import From, LogFile, To


def replay(
    log: LogFile,
    policy: Annotated[
        str | None,
        Option(metavar="FILE", help="An ONNX file, or a bundled actor's name.  [default: the one that flew]"),
    ] = None,
    contract: ContractName = None,
    backend: Annotated[
        str | None,
        Option(metavar="native|onnxruntime|cuda", help="[default: the log's for its own policy, and else native]"),
    ] = None,
    start: From = -math.inf,
    end: To = math.inf,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page with plots.")] = None,
    json: Json = False,
) -> None:
    """Run a log's states through the same or another policy, and show where the actions differ."""
    from flightrt.cli.output import STYLES, print_json, print_rows, print_table, print_verdict
    from flightrt.workflows.replay import replay_log

    replayed = replay_log(log, policy, contract, backend, (start, end), report)
    if json:
        found, flown = replayed.comparison, replayed.log
        facts = {"policy": replayed.policy, "own_policy": replayed.is_own, "exact": found.exact}
        print_json(found, **facts, dropped=flown.dropped, losses=flown.losses)
    else:
        words, tone = replayed.verdict
        print_verdict(words, STYLES[tone])
        print_rows([*replayed.rows(), *([("Report", str(report))] if report else [])])
        for table in replayed.tables():
            print_table(table)
    raise Exit(1 if replayed.failed else 0)
