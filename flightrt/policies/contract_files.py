"""Where a contract is kept: inside an ONNX file, as a preset, or as a TOML file."""

import json
import os
from pathlib import Path

from onnx import ModelProto

from flightrt.compiler.onnx_file import CONTRACT_KEY
from flightrt.config import find_toml, read_toml, validate
from flightrt.errors import InputError
from flightrt.policies.contract import MANUAL, Contract
from flightrt.vehicle.airframe import find_airframe

PRESETS = Path(__file__).parent / "contracts"


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def find_contract(name: str | os.PathLike[str]) -> Contract:
    path = find_toml(name, PRESETS, "contract")
    content = read_toml(path, "contract")
    if isinstance(airframe := content.get("airframe"), str):
        content["airframe"] = find_airframe(path.parent / airframe if Path(airframe).suffix else airframe)
    return validate(Contract, content, str(path), MANUAL)


def parse_contract(text: str, source: str) -> Contract:
    try:
        content = json.loads(text)
    except ValueError, RecursionError:
        raise InputError(f"The contract in {source} is damaged", "Export the policy again") from None
    return validate(Contract, content, f"The contract in {source}", MANUAL)


def stored_contract(model: ModelProto, source: str) -> Contract | None:
    text = next((entry.value for entry in model.metadata_props if entry.key == CONTRACT_KEY), None)
    return None if text is None else parse_contract(text, source)


def store_contract(model: ModelProto, contract: Contract) -> None:
    entry = next((entry for entry in model.metadata_props if entry.key == CONTRACT_KEY), None)
    (entry or model.metadata_props.add(key=CONTRACT_KEY)).value = contract.model_dump_json(exclude_none=True)
