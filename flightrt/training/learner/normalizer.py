"""A foreign contract's observation at a scale that a network learns well from. It is exported in the first layer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flightrt.policies.contract import Contract
from flightrt.training.envs.contracts import built_in_version
from flightrt.training.learner.kernels import Floats
from flightrt.training.learner.networks import Layer
from flightrt.training.learner.quantities import Values, observation_at, rest_and_spread, size_of


@dataclass(frozen=True)
class Normalizer:
    """`(observation - rest) * gain`. It is fixed by the contract, so that it commutes with the mirrors."""

    rest: Values
    gain: Values

    @staticmethod
    def of(contract: Contract) -> Normalizer:
        if built_in_version(contract):
            return Normalizer(np.zeros(contract.observation_size), np.ones(contract.observation_size))
        gains = []
        for term in contract.observation:
            _, spread = rest_and_spread(contract, term.quantity, size_of(contract, term))
            # A long history, or many points ahead, says much the same many times over, and would drown the other terms.
            copies = term.history * (len(term.ahead_s) or 1)
            shown = spread[list(term.elements or range(len(spread)))] * term.scale * copies**0.5
            gains.append(1 / np.where(shown, shown, 1.0))
        return Normalizer(observation_at(contract, {}), np.concatenate([gains[slot.term] for slot in contract.layout]))

    def apply[Rows: (Floats, Values)](self, rows: Rows) -> Rows:
        """In place. Any values after the observation are left."""
        observations = rows[..., : len(self.rest)]
        observations[...] = (observations - self.rest) * self.gain
        return rows

    def folded_into(self, layers: Sequence[Layer]) -> list[Layer]:
        (matrix, bias), *others = layers
        return [(matrix * self.gain, bias - matrix @ (self.gain * self.rest)), *others]

    def taken_from(self, layers: Sequence[Layer]) -> list[Layer]:
        (matrix, bias), *others = layers
        return [(matrix / self.gain, bias + matrix @ self.rest), *others]
