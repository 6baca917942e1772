"""Observations in whatever form the caller has them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flightrt.errors import InputError


@dataclass(frozen=True)
class SampleFeeder:
    """Feeds any real array, sample by sample, to an evaluation that is bound to two buffers."""

    observation: NDArray[np.float32]
    action: NDArray[np.float32]
    step: Callable[[], None]

    def __call__(self, observation: ArrayLike) -> NDArray[np.float32]:
        buffer = self.observation
        if type(observation) is np.ndarray and observation.shape == buffer.shape and observation.dtype.kind == "f":
            buffer[...] = observation if observation.itemsize <= 4 else _narrowed(observation)
            self.step()
            return self.action.copy()
        samples = self._samples(observation)
        if len(samples) == 1:
            return self(samples[0])
        actions = np.empty((len(samples), self.action.size), np.float32)
        step, action = self.step, self.action
        for index, buffer[...] in enumerate(samples):
            step()
            actions[index] = action
        return actions

    def _samples(self, observation: ArrayLike) -> NDArray[np.float32]:
        size = self.observation.size
        remedy = f"Pass {size} real numbers, or one row of {size} for each sample"
        try:
            given = np.asarray(observation)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"The observation is not an array of numbers ({error})", remedy) from None
        if not np.can_cast(given.dtype, np.float32, "same_kind"):
            raise InputError(f"The observation holds {given.dtype.name} values, not real numbers", remedy)
        if given.size != size and (given.ndim < 2 or np.prod(given.shape[1:]) != size):
            raise InputError(f"The actor takes {size} values, but the observation has shape {given.shape}", remedy)
        return (given if given.dtype == np.float32 else _narrowed(given)).reshape(-1, size)


@np.errstate(over="ignore")
def _narrowed(values: NDArray[Any]) -> NDArray[np.float32]:
    return values.astype(np.float32)


def check_buffer(buffer: NDArray[np.float32], size: int) -> None:
    """Native code trusts the buffers that it is bound to."""
    if buffer.dtype != np.float32 or buffer.shape != (size,) or not buffer.flags.carray:
        raise TypeError(f"Expected {size} contiguous, writable float32, but got {buffer.dtype}{buffer.shape}")
