"""A checkpoint, or a network in another runtime's format, to one policy file."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from flightrt.compiler.formats import Format, identify
from flightrt.compiler.onnx_file import read_model
from flightrt.compiler.trimming import trim
from flightrt.errors import InputError
from flightrt.export.checkpoints.archive import MAX_FILE_BYTES
from flightrt.export.checkpoints.conversion import Conversion, convert_checkpoint
from flightrt.export.checkpoints.trainers.conversion import convert_torch_checkpoint
from flightrt.export.foreign.ports import Ports, name_ports, slice_action
from flightrt.export.writing import write_policy
from flightrt.files import check_writable, read_file
from flightrt.packages import require_extra
from flightrt.policies.action_bounds import store_bounds, stored_bounds
from flightrt.policies.contract import Contract
from flightrt.policies.contract_files import find_contract, parse_contract, stored_contract


@dataclass(frozen=True)
class Reading:
    """What a user says about a file that does not say it itself. Each is named as its option is."""

    vecnormalize: Path | None = None
    activation: str | None = None
    config: Path | None = None
    squash: str | None = None
    network: str | None = None
    normalizer_constants: str | None = None
    actions: int | None = None
    trust_torchscript: bool | None = None
    obs_scale: str | None = None


@dataclass(frozen=True)
class Exported:
    output: str
    size_bytes: int
    summary: str
    has_contract: bool
    notes: tuple[str, ...]


# The formats that can be read, and the options of `Reading` that each takes.
_OPTIONS = {
    Format.ONNX: (),
    Format.ZIP: ("vecnormalize",),
    Format.TORCH: (
        "vecnormalize",
        "activation",
        "config",
        "squash",
        "network",
        "normalizer_constants",
        "actions",
        "obs_scale",
    ),
    Format.TORCHSCRIPT: ("trust_torchscript",),
    Format.TFLITE: (),
    Format.HDF5: ("activation",),
}
# The extra that a format needs, and the library that it brings.
_EXTRAS = {
    Format.TORCHSCRIPT: ("export", "torch"),
    Format.TFLITE: ("tflite", "ai_edge_litert"),
    Format.HDF5: ("hdf5", "h5py"),
}
_ROUTES = {
    Format.TORCH_PROGRAM: "Write it as ONNX with `torch.onnx.export(torch.export.load(path))`, and export that",
    Format.KERAS: "Write it as ONNX or TFLite with Keras, and export that",
    Format.SAFETENSORS: "Load it into its module, and pass that to `flightrt.export_actor`",
    Format.NUMPY: "Statistics go to --vecnormalize; put weights in a torch module, for `flightrt.export_actor`",
    Format.PICKLE: "Statistics go to --vecnormalize; write a network as ONNX with its own library, and export that",
    Format.ORT: "Give the ONNX file that it was made from",
    Format.UNKNOWN: "Give a trainer's checkpoint, or an ONNX, TFLite, TorchScript or RLtools HDF5 file",
}


def check_output(output: Path) -> None:
    """Above all, this keeps a slip of the hand from replacing a checkpoint."""
    if output.suffix.lower() != ".onnx":
        raise InputError(f"The output {output} does not end in .onnx", "Give -o a name such as policy.onnx")
    check_writable(output)


def export_policy(source: Path, output: Path, contract_name: str | None, reading: Reading, ports: Ports) -> Exported:
    check_output(output)
    contract = None if contract_name is None else find_contract(contract_name)
    content = read_file(source, "checkpoint", MAX_FILE_BYTES)
    kind = identify(content)
    if kind is Format.UNKNOWN and source.suffix.lower() == ".onnx":
        kind = Format.ONNX
    if (kind is not Format.ONNX or ports != Ports()) and output.exists() and output.samefile(source):
        raise InputError(f"{output} is the source, which would lose what the export leaves out", "Give -o another name")
    conversion = _convert(source, content, kind, reading, contract)
    model = conversion.model
    if contract is None and conversion.contract_json is not None:
        contract = parse_contract(conversion.contract_json, str(source))
    contract = contract or stored_contract(model, str(source))
    if conversion.bounds is not None:
        store_bounds(model, conversion.bounds.pairs())

    steps = name_ports(model, ports)
    notes = conversion.notes + trim(model, contract.observation_size if contract else None)
    if ports.columns is not None:
        columns = slice_action(model, ports.columns)
        steps.append(f"values {columns.start} to {columns.stop - 1} of the action")
        if bounds := stored_bounds(model):
            store_bounds(model, bounds[columns])
    write_policy(model, output, contract)
    if contract is None:
        notes += ("It has no contract: load_actor and profile take it as it is, and a flight needs --contract.",)
    summary = "; ".join([conversion.summary, *steps])
    return Exported(str(output), output.stat().st_size, summary, contract is not None, notes)


def _convert(source: Path, content: bytes, kind: Format, reading: Reading, contract: Contract | None) -> Conversion:
    _check_readable(source, kind, reading)
    match kind:
        case Format.ZIP:
            return convert_checkpoint(source, reading.vecnormalize)
        case Format.TORCH:
            options: dict[str, Any] = {name: getattr(reading, name) for name in _OPTIONS[kind]}
            return convert_torch_checkpoint(source, normalizer=options.pop("vecnormalize"), **options)
        case Format.TORCHSCRIPT:
            from flightrt.export.torch_modules.script_file import convert_torchscript

            return convert_torchscript(content, source, contract.observation_size if contract else None)
        case Format.TFLITE:
            from flightrt.export.foreign.tflite import convert_tflite

            return convert_tflite(content, source)
        case Format.HDF5:
            from flightrt.export.foreign.rltools import convert_rltools

            return convert_rltools(content, source, reading.activation)
    return Conversion(read_model(source), f"the graph of {source.name}", (), None)


def _check_readable(source: Path, kind: Format, reading: Reading) -> None:
    if kind not in _OPTIONS:
        raise InputError(f"{source} is {kind}{', which does not export' * (kind is not Format.UNKNOWN)}", _ROUTES[kind])
    for name, value in asdict(reading).items():
        if value is not None and name not in _OPTIONS[kind]:
            takers = " or ".join(other for other, names in _OPTIONS.items() if name in names)
            owner = "a checkpoint, since a finished graph may hold its normaliser" if name == "vecnormalize" else takers
            raise InputError(
                f"{source} is {kind}, and --{name.replace('_', '-')} goes with {owner}", "Leave that option out"
            )
    if kind is Format.TORCHSCRIPT and not reading.trust_torchscript:
        raise InputError(
            f"{source} is TorchScript: a program, which has to be run to be converted",
            "If you trust whoever made it, pass --trust-torchscript. Otherwise export the trainer's checkpoint",
        )
    if kind in _EXTRAS:
        require_extra(f"{source} is {kind}, and reading it", *_EXTRAS[kind])
