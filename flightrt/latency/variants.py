"""The policy under study, in each precision in which it could fly."""

from dataclasses import dataclass

import numpy as np

from flightrt.compiler.frontend.importer import import_graph
from flightrt.compiler.graph import Graph
from flightrt.compiler.signature import precision_of
from flightrt.errors import InputError
from flightrt.export.quantize.int8 import quantize
from flightrt.policies.policy import Policy


@dataclass(frozen=True)
class PolicyVariants:
    policy: Policy
    graphs: dict[str, Graph]
    """By precision, the policy's own first. A float policy's int8 twin is good for timing and for nothing else."""
    refusal: InputError | None
    """Why there is no graph."""

    @staticmethod
    def of(policy: Policy) -> PolicyVariants:
        try:
            graph = import_graph(policy.model)
        except InputError as error:
            return PolicyVariants(policy, {}, error)
        if graph.quantized:
            return PolicyVariants(policy, {"int8": graph}, None)
        try:
            twin = import_graph(quantize(policy.model, np.array(observations(graph.observation.size))))
        except InputError:
            return PolicyVariants(policy, {"fp32": graph}, None)
        return PolicyVariants(policy, {"fp32": graph, "int8": twin} if twin.quantized else {"fp32": graph}, None)

    @property
    def precision(self) -> str:
        return next(iter(self.graphs), None) or precision_of(self.policy.model)

    def require_graphs(self) -> dict[str, Graph]:
        if self.refusal:
            raise self.refusal
        return self.graphs


def observations(size: int) -> list[np.ndarray]:
    return list(np.random.default_rng(0).normal(size=(64, size)).astype(np.float32))
