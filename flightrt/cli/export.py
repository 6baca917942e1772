from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flightrt.cli.options import ContractName, Json
from flightrt.errors import InputError


def export(
    source: Annotated[
        Path,
        Argument(metavar="FILE", help="A trainer's checkpoint, or an ONNX, TFLite, TorchScript or RLtools HDF5 file."),
    ],
    target: Annotated[Path | None, Option("-o", metavar="OUT.onnx", help="The file to write.  [required]")] = None,
    contract: ContractName = None,
    vecnormalize: Annotated[
        Path | None,
        Option(metavar="PKL|NPZ", help="A checkpoint's observation statistics: VecNormalize, or a mean and variance."),
    ] = None,
    activation: Annotated[
        str | None, Option(metavar="NAME[,NAME...]", help="The activation, where a checkpoint does not record it.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="torch.save: the trainer's configuration, if it is not beside it.")
    ] = None,
    squash: Annotated[
        str | None, Option(metavar="none|tanh|clip", help="torch.save: what ends the actor, where nothing records it.")
    ] = None,
    network: Annotated[
        str | None, Option(metavar="PREFIX", help="torch.save: which of several networks is the actor.")
    ] = None,
    normalizer_constants: Annotated[
        str | None, Option(metavar="EPSILON[,CLIP]", help="torch.save: those of the checkpoint's own normaliser.")
    ] = None,
    obs_scale: Annotated[
        str | None, Option(metavar="SCALE[,MEAN]", help="torch.save: Sample Factory's obs_scale and obs_subtract_mean.")
    ] = None,
    actions: Annotated[
        int | None, Option(metavar="N", help="torch.save: the number of actions, where the last layer gives more.")
    ] = None,
    output: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="The graph's output that is the action. Without -o, OUT.onnx is the file to write."
        ),
    ] = None,
    columns: Annotated[
        str | None, Option("--slice", metavar="START:STOP", help="The part of that output to keep, such as 0:4.")
    ] = None,
    state: Annotated[
        list[str] | None, Option(metavar="INPUT=OUTPUT", help="Feed this output back as recurrent state. Repeatable.")
    ] = None,
    ignore: Annotated[
        list[str] | None,
        Option(metavar="NAME[=VALUE]", help="Drop an output, or hold an input at 0 or at VALUE. Repeatable."),
    ] = None,
    trust_torchscript: Annotated[
        bool, Option("--trust-torchscript", help="Read a TorchScript file, which runs the code in it.")
    ] = False,
    json: Json = False,
) -> None:
    """Write an actor as one ONNX file, with its contract inside."""
    from flightrt.cli.output import print_json, print_rows, print_verdict
    from flightrt.export.foreign.ports import Ports
    from flightrt.workflows.export import Reading, export_policy

    target, action = _sort_outputs(target, output or [])
    reading = Reading(
        vecnormalize,
        activation,
        config,
        squash,
        network,
        normalizer_constants,
        actions,
        trust_torchscript or None,
        obs_scale,
    )
    ports = Ports(action, columns, tuple(state or ()), tuple(ignore or ()))
    exported = export_policy(source, target, contract, reading, ports)
    if json:
        print_json(exported)
        return
    print_verdict(f"Wrote {exported.output} ({exported.size_bytes / 1000:,.1f} kB)", "green")
    print_rows([("Holds", exported.summary), *(("Note", note) for note in exported.notes)])


def _sort_outputs(target: Path | None, outputs: list[str]) -> tuple[Path, str | None]:
    """The file to write and the action's name. `--output` is also the long form of -o, as in `quantize`."""
    files = [name for name in outputs if target is None and name.lower().endswith(".onnx")]
    names = [name for name in outputs if name not in files]
    if target is None and not files:
        raise InputError("No file to write is named", "Give -o a name that ends in .onnx, such as -o policy.onnx")
    if len(names) > 1:
        raise InputError(f"--output names {len(names)} actions", "Give one, and name any state with --state")
    return target or Path(files[-1]), names[0] if names else None
