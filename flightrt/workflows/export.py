"""A checkpoint, or an ONNX file from elsewhere, to one policy file."""

from dataclasses import dataclass
from pathlib import Path

from flightrt.compiler.onnx_file import read_model
from flightrt.errors import InputError
from flightrt.export.checkpoints.conversion import convert_checkpoint
from flightrt.export.writing import write_policy
from flightrt.files import check_writable
from flightrt.policies.contract_files import find_contract, parse_contract, stored_contract


@dataclass(frozen=True)
class Exported:
    output: str
    size_bytes: int
    summary: str
    has_contract: bool
    notes: tuple[str, ...]


def check_output(output: Path) -> None:
    """Above all, this keeps a slip of the hand from replacing a checkpoint."""
    if output.suffix.lower() != ".onnx":
        raise InputError(f"The output {output} does not end in .onnx", "Give -o a name such as policy.onnx")
    check_writable(output)


def export_policy(source: Path, output: Path, vecnormalize: Path | None, contract_name: str | None) -> Exported:
    check_output(output)
    contract = None if contract_name is None else find_contract(contract_name)
    notes: tuple[str, ...] = ()
    if source.suffix.lower() == ".onnx":
        if vecnormalize is not None:
            raise InputError(
                "--vecnormalize goes with a checkpoint, and an ONNX file may hold its normaliser already",
                "Export from the checkpoint's zip",
            )
        model, summary = read_model(source), f"the graph of {source.name}, unchanged"
        contract = contract or stored_contract(model, str(source))
    else:
        conversion = convert_checkpoint(source, vecnormalize)
        model, summary, notes = conversion.model, conversion.summary, conversion.notes
        if contract is None and conversion.contract_json is not None:
            contract = parse_contract(conversion.contract_json, str(source))
    write_policy(model, output, contract)
    if contract is None:
        notes += ("It has no contract: load_actor and profile take it as it is, and a flight needs --contract.",)
    return Exported(str(output), output.stat().st_size, summary, contract is not None, notes)
