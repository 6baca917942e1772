"""Holding a network to its contract: sizes, and the test vectors that are recorded at export."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from flightrt.errors import InputError
from flightrt.policies.contract import Contract, Example

COUNT = 4
# As shares of the largest action, or of 1. Integer kernels round differently from ONNX Runtime's float ones.
_TOLERANCE = {"fp32": 2e-4, "int8": 4e-3}

Step = Callable[[NDArray[np.float32]], NDArray[np.float32]]
"""One observation to one action, carrying any recurrent state."""


class Network(Protocol):
    precision: str
    observation_size: int
    action_size: int

    def __call__(self, observation: NDArray[np.float32], /) -> NDArray[np.float32]: ...


def check_network(contract: Contract, network: Network) -> None:
    """`network` must be fresh from a reset, and needs another afterwards."""
    check_sizes(contract, network.observation_size, network.action_size)
    replay_examples(contract.examples, network, network.precision)


def check_sizes(contract: Contract, observation_size: int, action_size: int) -> None:
    if (contract.observation_size, contract.action_size) != (observation_size, action_size):
        raise InputError(
            f"The network maps {observation_size} values to {action_size}, but the contract describes "
            f"{contract.observation_size} and {contract.action_size}",
            "Use the contract that this actor was trained with",
        )


def record_examples(step: Step, observation_size: int) -> tuple[Example, ...]:
    """Test vectors from `step`, which must be fresh from a reset."""
    observations = np.random.default_rng(0).normal(0, 0.3, (COUNT, observation_size)).round(2)
    actions = np.array([step(row) for row in observations.astype(np.float32)])
    if not np.isfinite(actions).all():
        raise InputError("The network gives a non-finite action for a plain observation", "Check its weights")
    pairs = zip(observations.tolist(), actions.tolist(), strict=True)
    return tuple(Example(observation=tuple(observation), action=tuple(action)) for observation, action in pairs)


def tolerance(examples: tuple[Example, ...], precision: str) -> float:
    return _TOLERANCE[precision] * max([1.0, *(abs(value) for example in examples for value in example.action)])


def replay_examples(examples: tuple[Example, ...], step: Step, precision: str) -> None:
    for example in examples:
        error = np.abs(step(np.array(example.observation, np.float32)) - example.action).max()
        if not error <= tolerance(examples, precision):
            raise InputError(
                f"The network misses its contract's test vectors by {error:.3g}, so it is not the one exported",
                "Export the policy again",
            )
