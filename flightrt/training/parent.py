"""One of our own actors, as the start of another run."""

import hashlib
import os
from dataclasses import dataclass
from functools import partial
from typing import Any, cast, get_args

import numpy as np
from onnx import numpy_helper

from flightrt.errors import InputError
from flightrt.policies.policy import Policy, load_policy
from flightrt.policies.provenance import stored_provenance
from flightrt.training.config import Algo
from flightrt.training.envs.contracts import ActionKind, Version, make_contract
from flightrt.training.learner.networks import Layer, Shape
from flightrt.training.learner.symmetry import Basis, action_mirrors, frame_symmetries, observation_mirrors
from flightrt.vehicle.airframe import Airframe

_REMEDY = "Give --from a float actor that `flightrt train` wrote, such as sac.onnx"
_FINE_TUNING = {
    "vehicles": "near",
    "steps": 480_000,
    "checkpoints": 6,
    "learning_starts": 2_000,
    "actor_rate_share": 0.15,
    "entropy": 0.001,
}


@dataclass(frozen=True, eq=False)
class Parent:
    policy: Policy
    algo: Algo
    action: ActionKind
    version: Version
    layers: list[Layer]

    @staticmethod
    def load(name: str | os.PathLike[str]) -> Parent:
        policy = load_policy(name)
        contract, made = policy.contract, stored_provenance(policy.model, policy.label)
        if not (contract and made and made.algo in get_args(Algo.__value__)):
            raise InputError(f"{policy.label} has no record of having been trained by flightrt", _REMEDY)
        action = contract.action.kind
        bare = contract.model_copy(update={"examples": ()})
        versions = [one for one in get_args(Version.__value__) if make_contract(action, bare.airframe, one) == bare]
        if not versions:
            raise InputError(f"{policy.label} has another contract than the one that it was trained with", _REMEDY)
        return Parent(policy, cast(Algo, made.algo), action, versions[0], _layers(policy))

    @property
    def airframe(self) -> Airframe:
        return self.policy.require_contract().airframe

    @property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(part.tobytes() for layer in self.layers for part in layer)).hexdigest()[:12]

    def settings(self, action: ActionKind, airframe: Airframe) -> dict[str, Any]:
        """In place of the preset's, for a run that carries on from this actor."""
        label, count = self.policy.label, self.airframe.rotor_count
        if action != self.action:
            raise InputError(f"{label} gives {self.action}, and --action asks for {action}", "Leave out --action")
        if action == "rotors" and airframe.rotor_count != count:
            raise InputError(
                f"{label} drives {count} rotors, and {airframe.name} has {airframe.rotor_count}", "Leave out --from"
            )
        own = {"parent": self.digest, "version": self.version, "hidden": self._hidden, "mirror": self._fits(airframe)}
        return _FINE_TUNING | own | ({"path_share": 0.0} if self.version == 1 else {})

    @property
    def _hidden(self) -> tuple[int, ...]:
        return tuple(len(bias) for _, bias in self.layers[:-1])

    def _fits(self, airframe: Airframe) -> bool:
        """Whether a network that respects the mirrors of `airframe` can hold this one."""
        contract = make_contract(self.action, airframe, self.version)
        basis = partial(Basis.of, symmetries=frame_symmetries(contract))
        shape = Shape(basis(observation_mirrors(contract)), self._hidden, basis(action_mirrors(contract)))
        pairs = zip(shape.dense(shape.folded(self.layers)), self.layers, strict=True)
        return all(np.allclose(np.column_stack(held), np.column_stack(own), atol=1e-4) for held, own in pairs)


def _layers(policy: Policy) -> list[Layer]:
    graph = policy.model.graph
    dense = graph.node[::2]
    if [node.op_type for node in graph.node] != ["Gemm", "Relu"] * (len(dense) - 1) + ["Gemm", "Tanh"]:
        raise InputError(f"{policy.label} has been quantised or changed since it was trained", _REMEDY)
    weights = {tensor.name: numpy_helper.to_array(tensor).astype(float) for tensor in graph.initializer}
    return [(weights[node.input[1]], weights[node.input[2]]) for node in dense]
