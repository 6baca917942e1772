from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from flightrt.cli.options import ContractName, Json, OutputFile, PolicyFile

if TYPE_CHECKING:
    from flightrt.workflows.quantize import Verdict


def quantize(
    policy: PolicyFile,
    output: OutputFile,
    calibration: Annotated[
        Path | None,
        Option(metavar="OBSERVATIONS.npy|LOG.mcap", help="Calibrate on these, and not on simulated flights."),
    ] = None,
    contract: ContractName = None,
    force: Annotated[bool, Option("--force", help="Write it even if it is clearly worse.")] = False,
    json: Json = False,
) -> None:
    """Make an int8 actor, and judge it beside the float one."""
    from flightrt.cli.output import print_json
    from flightrt.policies.policy import load_policy
    from flightrt.workflows.quantize import quantize_policy

    loaded = load_policy(policy, contract)
    verdict = quantize_policy(loaded, output, calibration, force)
    if json:
        print_json(verdict, policy=loaded.label)
    else:
        _print_verdict(verdict, loaded.label, loaded.contract is not None, output)
    raise Exit(0 if verdict.written else 1)


def _print_verdict(verdict: Verdict, label: str, has_contract: bool, output: Path) -> None:
    from rich import box
    from rich.table import Table

    from flightrt.cli.output import console, micros, print_rows, print_verdict
    from flightrt.workflows.quantize import ERROR_ROWS

    print_rows([("Policy", f"{label}, calibrated on {verdict.calibrated_on:,} observations")])
    sides = verdict.fp32, verdict.int8
    table = Table("", "fp32", "int8", box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_row("Size", *(f"{side.size_bytes / 1000:,.1f} kB" for side in sides))
    table.add_row("One action, every 2 ms (measured, p50)", *(f"{micros(side.latency_us)} us" for side in sides))
    for row, error in zip(ERROR_ROWS, (verdict.action_error, verdict.stretched_error), strict=True):
        table.add_row(row, "", f"{error:.2%} of its range")
    if flights := [side.flights for side in sides if side.flights]:
        table.add_row(f"{flights[0].episodes} flights in {verdict.trial}", style="dim")
        table.add_row("  Completion", *(f"{results.completion:.0%}" for results in flights))
        table.add_row("  Success", *(f"{results.success:.0%}" for results in flights))
        table.add_row("  RMSE", *("-" if results.rmse_m is None else f"{results.rmse_m:.4f} m" for results in flights))
    console.print(table)
    if not flights:
        reason = "the float actor cannot hover in the simulator" if has_contract else "it has no contract"
        print_rows([("Not flown", reason)])

    print_rows(("Failed", objection) for objection in verdict.objections)
    if not verdict.written:
        advice = (
            "It passes on observations like the calibration's, so if your flights stay that calm, --force writes it"
            if verdict.fails_only_stretched
            else "--force writes it anyway"
        )
        print_verdict(f"Keep float: nothing was written. {advice}.", "red")
    elif verdict.objections:
        print_verdict(f"Wrote {output} as forced, although it failed.", "yellow")
    elif verdict.faster:
        print_verdict(
            f"Wrote {output}: {verdict.fp32.latency_us / verdict.int8.latency_us:.1f}x as fast here.", "green"
        )
    else:
        print_verdict(f"Wrote {output}. It is not clearly faster here, so keep float unless size matters.", "green")
