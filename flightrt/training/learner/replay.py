"""The replay buffer. A transition is one row, ready for the networks, so that sampling is a single copy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.training.learner.kernels import Floats
from flightrt.training.learner.networks import Blocks
from flightrt.training.learner.symmetry import Basis


class TransitionLayout:
    """The order of a critic's inputs: a one, and then for each class the observation, the hints and the action.

    The actor's inputs are the start of each class, and its action is the end.
    """

    def __init__(self, observation: Basis, hints: Basis, action: Basis) -> None:
        self.observation, self.action = observation, action
        self.basis = Basis.side_by_side(observation, hints, action)
        self.size = 1 + sum(self.basis.sizes)
        self._matrix = np.ascontiguousarray(self.basis.matrix.T, np.float32)

    def encode(self, rows: Floats, values: Floats) -> None:
        """Fill a row for each row of `values`, which may stop short of the action."""
        rows[:, 0] = 1.0
        rows[:, 1:] = values @ self._matrix[: values.shape[1]]

    def for_critic(self, inputs: Floats) -> Blocks:
        return np.split(inputs, 1 + np.cumsum(self.basis.sizes[:-1], dtype=int))

    def for_actor(self, inputs: Floats) -> Blocks:
        blocks = zip(self.for_critic(inputs), self.observation.sizes, strict=True)
        return [block[: size + (index == 0)] for index, (block, size) in enumerate(blocks)]

    def actions(self, inputs: Floats) -> Blocks:
        blocks = zip(self.for_critic(inputs), self.action.sizes, strict=True)
        return [block[len(block) - size :] for block, size in blocks]


class Transitions:
    """A row holds a critic's inputs, those up to `n_steps` later, the return between, and the discount after."""

    def __init__(self, layout: TransitionLayout, capacity: int, environments: int, n_steps: int, gamma: float) -> None:
        self._layout, self._gamma = layout, gamma
        self.rows = np.zeros((max(capacity // environments, n_steps), environments, 2 * layout.size + 2), np.float32)
        self.steps = 0
        """Of all the environments together. Step `i` is in `rows[i % len(rows)]` until it is overwritten."""
        self._growing = np.zeros((n_steps - 1, environments), bool)

    def split(self, columns: NDArray[Any]) -> tuple[Floats, Floats, Floats, Floats]:
        """The four parts of transitions that stand side by side as columns."""
        size = self._layout.size
        return columns[:size], columns[size:-2], columns[-2], columns[-1]

    def add(
        self,
        observations: Floats,
        next_observations: Floats,
        actions: Floats,
        rewards: Floats,
        ended: NDArray[np.bool_],
        infos: list[dict[str, Any]],
    ) -> None:
        """As stable-baselines3 calls it."""
        carried = np.full(len(ended), self._gamma, np.float32)
        for index in np.flatnonzero(ended):
            carried[index] *= infos[index]["TimeLimit.truncated"]
        now, later, returns, discounts = self.split(self.rows[self.steps % len(self.rows)].T)
        self._layout.encode(now.T, np.concatenate([observations, actions], axis=1))
        self._layout.encode(later.T, next_observations)
        returns[:], discounts[:] = rewards, carried

        for age, growing in enumerate(self._growing, start=1):
            _, was_later, returns, discounts = self.split(self.rows[(self.steps - age) % len(self.rows)].T)
            np.copyto(was_later.T, later.T, where=growing[:, None])
            np.add(returns, discounts * rewards, out=returns, where=growing)
            np.multiply(discounts, carried, out=discounts, where=growing)
        self._growing[1:] = self._growing[:-1] & ~ended
        self._growing[:1] = ~ended
        self.steps += 1

    def end_episodes(self) -> None:
        """The environments are about to be reset. No row that is here now will change again."""
        self._growing[:] = False

    def sample(self, random: np.random.Generator, columns: Floats) -> None:
        rows = self.rows[: self.steps].reshape(-1, self.rows.shape[2])
        columns[:] = rows.take(random.integers(len(rows), size=columns.shape[1]), axis=0).T
