"""Writing a policy: one standard ONNX file, with its contract and test vectors inside.

This module imports without torch, so that `export_actor` can name the extra.
"""

import os
import warnings
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto

from flightrt.compiler.reference import Reference
from flightrt.compiler.signature import find_signature
from flightrt.errors import InputError
from flightrt.export.paths import remove_paths
from flightrt.files import write_file
from flightrt.packages import require_extra
from flightrt.policies.action_bounds import check_bounds
from flightrt.policies.contract import Contract
from flightrt.policies.contract_files import find_contract, store_contract
from flightrt.policies.examples import check_sizes, record_examples


def stamp(model: ModelProto, contract: Contract | None) -> Contract | None:
    """Check that `model` runs, take any paths out, and put `contract` in with fresh test vectors. Gives that."""
    remove_paths(model)
    signature = find_signature(model)
    reference = Reference(model, signature)
    if contract is None:
        return None
    if reference.action_size == 2 * contract.action_size and signature.observation_size == contract.observation_size:
        raise InputError(
            f"The network gives {reference.action_size} values, twice the contract's {contract.action_size}",
            f"If the first half is the action, keep it with `flightrt export --slice 0:{contract.action_size}`",
        )
    check_sizes(contract, signature.observation_size, reference.action_size)
    check_bounds(model, contract.action)
    state = np.zeros(signature.state_size, np.float32)
    examples = record_examples(lambda seen: reference.evaluate(seen, state, state)[0], signature.observation_size)
    contract = contract.model_copy(update={"examples": examples})
    store_contract(model, contract)
    return contract


def write_policy(model: ModelProto, path: Path, contract: Contract | None) -> None:
    stamp(stamped := deepcopy(model), contract)
    write_file(path, stamped.SerializeToString())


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
    the first axis. For a recurrent module it is the tuple of its arguments for one sample, such as
    `(observation, (h, c))`; the module returns the next state too, and the state starts at zero.

    `contract` is a preset's name or a TOML file. `method` names what to call in place of `forward`, and `output`
    picks the action when that returns a tuple or a dict. `vecnormalize` is a file of statistics to put in front.
    """
    require_extra("Exporting a module", "export", "torch")
    from flightrt.export.torch_modules.conversion import convert_module

    if contract is not None and not isinstance(contract, Contract):
        contract = find_contract(contract)
    statistics = None if vecnormalize is None else Path(vecnormalize)
    model, notes = convert_module(module, example_observation, method=method, output=output, vecnormalize=statistics)
    write_policy(model, Path(path), contract)
    for note in notes:
        warnings.warn(note, stacklevel=2)
