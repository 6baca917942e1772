from collections.abc import Iterator
from typing import TYPE_CHECKING

from typer import Exit

from flightrt.cli.options import ContractName, Json, PolicyFile

if TYPE_CHECKING:
    from flightrt.evaluation.probe import Probe
    from flightrt.workflows.inspect import Inspection


def inspect(policy: PolicyFile, contract: ContractName = None, json: Json = False) -> None:
    """Describe a policy, and check that it pushes back around hover."""
    from flightrt.cli.output import print_json, print_rows
    from flightrt.policies.policy import load_policy
    from flightrt.workflows.inspect import inspect_policy

    found = inspect_policy(load_policy(policy, contract))
    if json:
        print_json(found)
    else:
        print_rows(_rows(found))
        if found.probe:
            _print_probe(found.probe)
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


def _print_probe(probe: Probe) -> None:
    from flightrt.cli.output import console, print_rows, print_verdict
    from flightrt.evaluation.probe import Push

    console.print()
    if not probe.passed:
        print_verdict("Do not fly this: with this contract, the actor cannot hold a hover", "red")
    elif probe.wrong_axes or probe.wrong_motors:
        print_verdict("It hovers, although not every response is as expected", "yellow")
    else:
        print_verdict("It hovers, and nothing pushes the wrong way", "green")
    rows = [
        (push.capitalize(), ", ".join(names))
        for push in Push
        if (names := [name for name, found in probe.axes.items() if found is push])
    ]
    if probe.wrong_motors:
        rows.append(("Wrong motors", ", ".join(probe.wrong_motors)))
    if probe.better_outputs:
        rows.append(("Try", "outputs = [" + ", ".join(f'"{name}"' for name in probe.better_outputs) + "]"))
    elif not probe.passed:
        rows.append(("Check", "the signs, frames and order of the terms against the training code"))
    hover = probe.hover
    error = "" if hover.rmse_m is None else f", {hover.rmse_m:.3f} m RMSE"
    held = f"{round(hover.success * hover.episodes)} of {hover.episodes} simulated flights held in still air{error}"
    print_rows([("Hover", held), *rows])
