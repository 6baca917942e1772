"""`flightrt.export_actor`. This module imports without torch, so that it can name the extra."""

import importlib.util
import os
from pathlib import Path
from typing import Any

from flightrt.errors import InputError
from flightrt.export.writing import write_policy
from flightrt.policies.contract import Contract
from flightrt.policies.contract_files import find_contract


def export_actor(
    module: Any,
    example_observation: Any,
    path: str | os.PathLike[str],
    *,
    contract: Contract | str | os.PathLike[str] | None = None,
    method: str | None = None,
    output: int | str = 0,
    vecnormalize: str | os.PathLike[str] | None = None,
) -> None:
    """Write the deterministic action of a `torch.nn.Module` as one ONNX file, checked against the module.

    Gaussian noise is set to zero, and the module is left as it was. A stable-baselines3 policy exports as
    its `predict`, action bounds included.

    `example_observation` is an array or a tensor, or a dict of them: one flat sample, or else a batch along
    the first axis. `contract` is a preset's name or a TOML file. `method` names what to call in place of
    `forward`, and `output` picks the action when that returns a tuple or a dict. `vecnormalize` is a saved
    VecNormalize to put in front.
    """
    if importlib.util.find_spec("torch") is None:
        raise InputError("Exporting a module needs torch", "Run `pip install 'flightrt[export]'`")
    from flightrt.export.torch_modules.conversion import convert_module

    if contract is not None and not isinstance(contract, Contract):
        contract = find_contract(contract)
    statistics = None if vecnormalize is None else Path(vecnormalize)
    model = convert_module(module, example_observation, method=method, output=output, vecnormalize=statistics)
    write_policy(model, Path(path), contract)
