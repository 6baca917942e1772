"""From a stable-baselines3 or SBX zip to the ONNX graph of its deterministic actor."""

from dataclasses import dataclass
from pathlib import Path

import onnx

from flightrt.errors import InputError
from flightrt.export.checkpoints.archive import Archive
from flightrt.export.checkpoints.normalizer import choose_normalizer
from flightrt.export.checkpoints.pickles import as_mapping, name_of, refusing_damage
from flightrt.export.checkpoints.sb3 import USE_THE_MODULE, append_sb3_actor, is_sb3_policy
from flightrt.export.checkpoints.sbx import append_sbx_actor, is_sbx_policy
from flightrt.export.checkpoints.spaces import Bounds, read_bounds, read_layout
from flightrt.export.network import Network

_SPELLINGS = {"crossq": "CrossQ", "recurrent": "RecurrentPPO"}


@dataclass(frozen=True)
class Conversion:
    """An actor's graph, what went into it, what the user must be told, and our own trainer's contract."""

    model: onnx.ModelProto
    summary: str
    notes: tuple[str, ...]
    contract_json: str | None
    bounds: Bounds | None = None
    """Those of the action space, where the environment declared one."""


def convert_checkpoint(path: Path, vecnormalize: Path | None = None) -> Conversion:
    """The graph that computes the trainer's `predict(observation, deterministic=True)` from raw observations.

    None of the checkpoint's pickled code is run, and neither torch nor JAX nor gym is needed.
    """
    with refusing_damage(path, "checkpoint"):
        archive = Archive(path)
        policy_class = archive.attribute("policy_class")
        bounds = read_bounds(archive.attribute("action_space"))
        if is_sb3_policy(policy_class):
            append_actor = append_sb3_actor
        elif is_sbx_policy(policy_class):
            append_actor = append_sbx_actor
        else:
            raise InputError(
                f"{path} holds the policy class {name_of(policy_class)}, which flightrt does not know",
                USE_THE_MODULE,
            )
        layout = read_layout(archive.attribute("observation_space"))
        normalizer, notes = choose_normalizer(archive, vecnormalize, layout)

        network = Network(layout.size)
        if normalizer is not None:
            normalizer.append_to(network)
            notes += normalizer.notes
        append_actor(network, archive, bounds)
        model = network.finish()
        layout.record(model)

        if len(layout.parts) > 1 or layout.parts[0].one_hot:
            notes += (f"The observation is flattened as {layout}.",)
        elif archive.joins_goals:
            notes += ("The observation is the environment's 'observation', and then its 'desired_goal'.",)
        shape = "-".join(map(str, network.widths))
        summary = f"{_algorithm(archive)} actor, {shape}, with {', '.join(network.steps)}"
        contract = archive.attribute("flightrt_contract")
        if not isinstance(contract, str | None):
            raise ValueError("flightrt_contract is not text")
        return Conversion(model, summary, notes, contract, bounds)


def _algorithm(archive: Archive) -> str:
    """The zip does not name its algorithm, but the policy's module and the hyperparameters give it away."""
    package, family = archive.attribute("policy_class").module.split(".")[:2]
    if family == "common":
        family = "ppo" if archive.has("clip_range") else "trpo" if archive.has("cg_damping") else "a2c"
        family = "recurrent" if ".recurrent." in archive.attribute("policy_class").module else family
    elif family == "td3" and as_mapping(archive.attribute("policy_kwargs") or {}).get("n_critics") == 1:
        family = "ddpg"
    library = "SBX" if package == "sbx" else package.replace("_", "-")
    return f"{library} {_SPELLINGS.get(family, family.upper())}"
