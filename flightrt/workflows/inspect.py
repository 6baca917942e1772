"""What a policy file holds, and whether it looks fit to fly."""

from collections import Counter
from dataclasses import dataclass

from flightrt.compiler.frontend.importer import import_graph
from flightrt.compiler.signature import find_signature
from flightrt.errors import InputError
from flightrt.evaluation.probe import Probe, probe
from flightrt.policies.contract import Contract
from flightrt.policies.policy import Policy
from flightrt.policies.provenance import Provenance, stored_provenance
from flightrt.runtime.actor import Actor
from flightrt.runtime.backends.backend import make_backend
from flightrt.vehicle.airframe import Airframe


@dataclass(frozen=True)
class Inspection:
    policy: str
    size_bytes: int
    precision: str
    observation_size: int
    action_size: int
    state_size: int
    operators: dict[str, int]
    layers: list[tuple[int, int]]
    """Inputs and outputs of each matrix product that is left after compiling."""
    multiply_accumulates: int | None
    not_compiled: str | None
    """Why the native backend refuses it, if it does."""
    contract: Contract | None
    training: Provenance | None
    probe: Probe | None


def inspect_policy(policy: Policy, airframe: Airframe | None = None, *, search: bool = True) -> Inspection:
    """With `search`, an actor that fails is tried with each of the usual mistakes undone."""
    if airframe:
        policy.require_contract()
    model = policy.model
    signature = find_signature(model)
    try:
        graph, refusal = import_graph(model), None
    except InputError as error:
        graph, refusal = None, error.cause
    backend_name = "native" if graph else "onnxruntime"
    actor = Actor.load(policy, backend_name) if policy.contract else None
    backend = actor.backend if actor else make_backend(model, backend_name)
    return Inspection(
        policy=policy.label,
        size_bytes=model.ByteSize(),
        precision=backend.precision,
        observation_size=backend.observation_size,
        action_size=backend.action_size,
        state_size=signature.state_size,
        operators=dict(Counter(node.op_type for node in model.graph.node).most_common()),
        layers=[(layer.source.size, layer.target.size) for layer in graph.layers] if graph else [],
        multiply_accumulates=graph.multiply_accumulates if graph else None,
        not_compiled=refusal,
        contract=policy.contract,
        training=stored_provenance(model, str(policy.path)),
        probe=probe(actor, airframe, search=search) if actor else None,
    )
