"""A policy: an actor's network, with the contract that says how to fly it."""

import os
from dataclasses import dataclass
from pathlib import Path

from onnx import ModelProto

from flightrt.compiler.onnx_file import read_model
from flightrt.compiler.trimming import trim
from flightrt.errors import InputError
from flightrt.policies.action_bounds import check_bounds
from flightrt.policies.bundled import BUNDLED, find_policy
from flightrt.policies.contract import MANUAL, Contract
from flightrt.policies.contract_files import find_contract, preset_names, stored_contract

PID = "pid"
"""In place of a policy's name, this means the PID alone."""


@dataclass(frozen=True)
class Policy:
    path: Path
    model: ModelProto
    contract: Contract | None

    @property
    def label(self) -> str:
        return f"{self.path.name} (bundled)" if self.path.parent == BUNDLED else str(self.path)

    def require_contract(self) -> Contract:
        if self.contract is None:
            raise InputError(
                f"{self.path} has no contract, so what its inputs and outputs mean is unknown",
                f"Pass --contract with a TOML file ({MANUAL}) or a preset: {', '.join(preset_names())}",
            )
        return self.contract


def load_policy(name: str | os.PathLike[str], contract: str | os.PathLike[str] | None = None) -> Policy:
    """`contract` names a preset or a TOML file to use in place of the one that the policy holds."""
    path = find_policy(name)
    model = read_model(path)
    given = None if contract is None else find_contract(contract)
    trim(model, given.observation_size if given else None)
    if given:
        check_bounds(model, given.action)
    return Policy(path, model, given or stored_contract(model, str(path)))
