"""One of our own actors, as the start of another run."""

import hashlib
import os
from dataclasses import dataclass
from functools import partial
from typing import Any, cast, get_args

import numpy as np
from onnx import numpy_helper

from flightrt.errors import InputError
from flightrt.policies.contract import Contract
from flightrt.policies.policy import Policy, load_policy
from flightrt.policies.provenance import stored_provenance
from flightrt.training.config import Algo
from flightrt.training.envs.contracts import ActionKind, Version, built_in_version, make_contract
from flightrt.training.envs.foreign import on_airframe, output_ranges
from flightrt.training.learner.basis import Basis
from flightrt.training.learner.networks import Layer, Shape
from flightrt.training.learner.normalizer import Normalizer
from flightrt.training.learner.symmetry import action_mirrors, find_symmetries, observation_mirrors
from flightrt.vehicle.airframe import Airframe

_REMEDY = "Give --from a float actor that `flightrt train` wrote, such as sac.onnx"
_FINE_TUNING = {
    "vehicles": "near",
    "steps": 480_000,
    "checkpoints": 6,
    "learning_starts": 2_000,
    "actor_rate_share": 0.15,
    "entropy": 0.001,
    "headroom_penalty": 0.0,
}


@dataclass(frozen=True, eq=False)
class Parent:
    policy: Policy
    algo: Algo
    action: ActionKind | Contract
    """The whole contract, if that is not a built-in one."""
    version: Version
    layers: list[Layer]

    @staticmethod
    def load(name: str | os.PathLike[str]) -> Parent:
        policy = load_policy(name)
        contract, made = policy.contract, stored_provenance(policy.model, policy.label)
        if not (contract and made and made.algo in get_args(Algo.__value__)):
            raise InputError(f"{policy.label} has no record of having been trained by flightrt", _REMEDY)
        version = built_in_version(contract)
        action = cast(ActionKind, contract.action.kind) if version else contract
        return Parent(policy, cast(Algo, made.algo), action, version or 2, _layers(policy))

    @property
    def airframe(self) -> Airframe:
        return self.policy.require_contract().airframe

    @property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(part.tobytes() for layer in self.layers for part in layer)).hexdigest()[:12]

    def settings(self, action: ActionKind | Contract, airframe: Airframe) -> dict[str, Any]:
        """In place of the preset's, for a run that carries on from this actor."""
        label, count, stored = self.policy.label, self.airframe.rotor_count, self.policy.require_contract()
        if isinstance(action, Contract):
            if any(getattr(action, key) != value for key, value in stored if key not in ("airframe", "examples")):
                raise InputError(f"{label} has another contract than --contract gives", "Leave out one of the two")
        elif action != self.action:
            raise InputError(f"{label} has its own action, and --action asks for {action}", "Leave out --action")
        if (stored.action.names_rotors or stored.observes("rotor_thrust")) and airframe.rotor_count != count:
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
        own = self.action
        contract = (
            on_airframe(own, airframe) if isinstance(own, Contract) else make_contract(own, airframe, self.version)
        )
        basis = partial(Basis.of, symmetries=find_symmetries(contract))
        shape = Shape(basis(observation_mirrors(contract)), self._hidden, basis(action_mirrors(contract)))
        layers = Normalizer.of(contract).taken_from(self.layers)
        pairs = zip(shape.dense(shape.folded(layers)), layers, strict=True)
        return all(np.allclose(np.column_stack(held), np.column_stack(own), atol=1e-4) for held, own in pairs)


def _layers(policy: Policy) -> list[Layer]:
    graph = policy.model.graph
    middle, half = output_ranges(policy.require_contract())
    scaling = [(kind, value) for kind, value, idle in (("Mul", half, 1), ("Add", middle, 0)) if (value != idle).any()]
    dense = graph.node[: -len(scaling) or None : 2]
    kinds = ["Gemm", "Relu"] * (len(dense) - 1) + ["Gemm", "Tanh"] + [kind for kind, _ in scaling]
    weights = {tensor.name: numpy_helper.to_array(tensor).astype(float) for tensor in graph.initializer}
    if [node.op_type for node in graph.node] != kinds or not all(
        np.allclose(weights[node.input[1]], value, atol=1e-6)
        for node, (_, value) in zip(graph.node[2 * len(dense) :], scaling, strict=True)
    ):
        raise InputError(f"{policy.label} has been quantised or changed since it was trained", _REMEDY)
    return [(weights[node.input[1]], weights[node.input[2]]) for node in dense]
