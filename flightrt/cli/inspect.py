from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from flightrt.cli.options import AirframeName, ContractName, Json, PolicyFile

if TYPE_CHECKING:
    from flightrt.evaluation.episodes import Results
    from flightrt.evaluation.inspection.search import Mend, Search
    from flightrt.evaluation.probe import Probe
    from flightrt.workflows.inspect import Inspection


def inspect(
    policy: PolicyFile,
    contract: ContractName = None,
    airframe: AirframeName = None,
    search: Annotated[bool, Option(help="If it fails, look for the mistake in its contract or its export.")] = True,
    json: Json = False,
) -> None:
    """Describe a policy, check that it flies, and if it does not, look for a mend."""
    from flightrt.cli.output import print_json, print_rows
    from flightrt.policies.policy import load_policy
    from flightrt.vehicle.airframe import find_airframe
    from flightrt.workflows.inspect import inspect_policy

    found = inspect_policy(
        load_policy(policy, contract), None if airframe is None else find_airframe(airframe), search=search
    )
    if json:
        print_json(found)
    else:
        print_rows(_rows(found))
        if found.probe:
            _print_probe(found.probe, is_stored=contract is None)
    raise Exit(1 if found.probe and not found.probe.passed else 0)


def _rows(found: Inspection) -> Iterator[tuple[str, str]]:
    from flightrt.policies.wording import describe_action, describe_observation

    state = f", with {found.state_size} values of recurrent state" if found.state_size else ""
    yield "Policy", f"{found.policy}, {found.size_bytes / 1000:,.1f} kB, {found.precision}"
    yield "Network", f"{found.observation_size} values to {found.action_size}{state}"
    yield "Operators", ", ".join(f"{count} {name}" for name, count in found.operators.items())
    if found.not_compiled:
        yield "Compiled", f"No, so it needs --backend onnxruntime. {found.not_compiled}."
    else:
        shapes = ", ".join(f"{inputs}x{outputs}" for inputs, outputs in found.layers)
        yield "Compiled", f"{found.multiply_accumulates:,} multiply-accumulates" + (f": {shapes}" if shapes else "")
    if found.training:
        yield "Trained", f"by `{found.training.command}`, at step {found.training.steps:,}"
    if not (contract := found.contract):
        yield "Contract", "None. Give one with --contract to probe or fly this actor."
        return
    held = " and held for each such step" if contract.hold else ""
    replayed = f"; {len(contract.examples)} test vectors agree" if contract.examples else ""
    yield "Contract", f"trained at {contract.rate_hz:g} Hz{held}, for {contract.airframe.label}{replayed}"
    for indices, words in describe_observation(contract):
        yield f"  in {indices}", words
    yield "  out", describe_action(contract.action)


def _print_probe(probe: Probe, is_stored: bool) -> None:
    from flightrt.cli.output import console, print_rows, print_verdict
    from flightrt.evaluation.inspection.nudges import Push

    console.print()
    if not probe.passed:
        print_verdict(f"Do not fly this: it fails on {probe.airframe} with this contract", "red")
    elif probe.warnings or probe.cautions:
        print_verdict("It hovers, but only within limits", "yellow")
    elif probe.wrong_axes:
        print_verdict("It hovers, although not every response is as expected", "yellow")
    else:
        print_verdict("It hovers, and nothing pushes the wrong way", "green")
    rows = [("Fails", failure.words) for failure in probe.failures]
    rows += [("Warning", words) for words in (*(warning.words for warning in probe.warnings), *probe.cautions)]
    rows.append(("Hover", _held(probe.hover)))
    for push in Push:
        if names := [name for name, found in probe.axes.items() if found is push]:
            rows.append((push.capitalize(), ", ".join(names)))
    if probe.passes_on:
        rows.append(("Cause", f"the vehicle, since with the same contract it passes on {probe.passes_on}"))
    print_rows(rows)
    if probe.search:
        _print_search(probe.search, is_stored)


def _held(hover: Results) -> str:
    error = "" if hover.rmse_m is None else f", {hover.rmse_m:.3f} m RMSE"
    return f"{round(hover.success * hover.episodes)} of {hover.episodes} simulated flights held in still air{error}"


def _print_search(search: Search, is_stored: bool) -> None:
    from flightrt.cli.output import console, print_verdict

    if not search.mends:
        console.print()
        print_verdict(f"No mend was found among {search.tried} changes, each for one usual mistake", "yellow")
        console.print(
            "There may be several mistakes, or the actor may not be able to hover. Check the terms, the action, the "
            "airframe and rate_hz against the training code, and that the export has the actor's normaliser."
        )
    for index, mend in enumerate(search.mends):
        console.print()
        opening = "It also passes" if index else f"Of {search.tried} changes, this flies best. It passes"
        print_verdict(f"{opening} with another {mend.mistake}", "yellow" if index else "green")
        _print_mend(mend)
    if any(mend.changes for mend in search.mends):
        then = "Export it again with the corrected contract" if is_stored else "Correct the contract"
        console.print(f"\n{then}, once you have checked the change against the training code.")


def _print_mend(mend: Mend) -> None:
    from flightrt.cli.output import console, printable
    from flightrt.evaluation.inspection.suspects import Mistake

    lines = [f"Export it again with --activation {mend.activation}"] if mend.activation else []
    for change in mend.changes:
        lines.append(f"In {change.place}:")
        lines += [f"  {mark} {line}" for mark, line in (("-", change.was), ("+", change.now)) if line]
    if mend.mistake is Mistake.SCALE:
        lines.append("Flying finds a scale only roughly, so take the exact one from the training code")
    lines.append("".join([f"Then {_held(mend.hover)}", *(f", but {warning.words}" for warning in mend.warnings)]))
    for line in lines:
        console.print(printable(line), soft_wrap=True)  # so that a line of TOML can be copied whole
