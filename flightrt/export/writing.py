"""Writing a policy: one standard ONNX file, with its contract and test vectors inside."""

from pathlib import Path

import numpy as np
from onnx import ModelProto

from flightrt.compiler.reference import Reference
from flightrt.compiler.signature import find_signature
from flightrt.files import write_file
from flightrt.policies.contract import Contract
from flightrt.policies.contract_files import store_contract
from flightrt.policies.examples import check_sizes, record_examples


def stamp(model: ModelProto, contract: Contract | None) -> Contract | None:
    """Check that `model` runs, and put `contract` in it with fresh test vectors. Gives what it put there."""
    signature = find_signature(model)
    reference = Reference(model, signature)
    if contract is None:
        return None
    check_sizes(contract, signature.observation_size, reference.action_size)
    state = np.zeros(signature.state_size, np.float32)
    examples = record_examples(lambda seen: reference.evaluate(seen, state, state)[0], signature.observation_size)
    contract = contract.model_copy(update={"examples": examples})
    store_contract(model, contract)
    return contract


def write_policy(model: ModelProto, path: Path, contract: Contract | None) -> None:
    stamp(model, contract)
    write_file(path, model.SerializeToString())
