"""The replay buffer. A transition is one row, ready for the networks, so that sampling is a single copy."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler.calls import Call
from flightrt.training.learner.basis import Basis
from flightrt.training.learner.kernels import Floats, gather
from flightrt.training.learner.networks import Blocks


class TransitionLayout:
    """The order of a critic's inputs: a one, and then for each class the observation, the hints and the action.

    The actor's inputs are the start of each class, and its action is the end.
    """

    def __init__(self, observation: Basis, hints: Basis, action: Basis) -> None:
        self.observation, self.action = observation, action
        self.basis = Basis.side_by_side(observation, hints, action)
        self.size = 1 + sum(self.basis.sizes)
        self._ends = [0, *(1 + end for end in accumulate(self.basis.sizes))]
        self._matrix = np.ascontiguousarray(self.basis.matrix.T, np.float32)

    def encode(self, rows: Floats, values: Floats) -> None:
        """Fill a row for each row of `values`, which may stop short of the action."""
        rows[:, 0] = 1.0
        rows[:, 1:] = values @ self._matrix[: values.shape[1]]

    def for_critic(self, inputs: Floats) -> Blocks:
        return [inputs[start:end] for start, end in pairwise(self._ends)]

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
        lost: NDArray[np.bool_],
        timed_out: NDArray[np.bool_],
    ) -> None:
        carried, going_on = np.where(lost, np.float32(0.0), np.float32(self._gamma)), ~(lost | timed_out)
        now, later, returns, discounts = self.split(self.rows[self.steps % len(self.rows)].T)
        self._layout.encode(now.T, np.concatenate([observations, actions], axis=1))
        self._layout.encode(later.T, next_observations)
        returns[:], discounts[:] = rewards, carried

        for age, growing in enumerate(self._growing, start=1):
            _, was_later, returns, discounts = self.split(self.rows[(self.steps - age) % len(self.rows)].T)
            np.copyto(was_later.T, later.T, where=growing[:, None])
            np.add(returns, discounts * rewards, out=returns, where=growing)
            np.multiply(discounts, carried, out=discounts, where=growing)
        self._growing[1:] = self._growing[:-1] & going_on
        self._growing[:1] = going_on
        self.steps += 1

    def end_episodes(self) -> None:
        """The environments are about to be reset. No row that is here now will change again."""
        self._growing[:] = False

    def choose(self, random: np.random.Generator, chosen: NDArray[np.int64]) -> None:
        chosen[:] = random.integers(min(self.steps, len(self.rows)) * self.rows.shape[1], size=len(chosen))

    def copying(self, chosen: NDArray[np.int64], columns: Floats) -> Call:
        """Copy the transitions that are in `chosen` when the call runs."""
        return gather(columns, self.rows.reshape(-1, self.rows.shape[2]), chosen)
