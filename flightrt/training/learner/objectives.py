"""The arithmetic of the algorithms, for one sample. It is traced into kernels, and runs on plain floats too.

Gradients are summed over the batch, so `share` is one over its size.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from flightrt.tracing.functions import exp, log, tanh
from flightrt.tracing.scalar import Scalar, clip, equal, minimum, where

type Combine = Callable[[Sequence[Scalar]], Scalar]
"""One value from the target critics' values."""

# As in stable-baselines3.
LOG_STD_RANGE = -20.0, 2.0
_EPSILON = 1e-6


def lowest(values: Sequence[Scalar]) -> Scalar:
    return reduce(minimum, values)


def mean(values: Sequence[Scalar]) -> Scalar:
    return sum(values) / len(values)


def target(combine: Combine, reward: Scalar, discount: Scalar, values: list[Scalar], bonus: Scalar) -> list[Scalar]:
    """What the critics should have said. `discount` is 0 once an episode is lost, and `bonus` is for entropy."""
    return [reward + discount * (combine(values) + bonus)]


def critic_gradient(share: float, huber: float, value: Scalar, wanted: Scalar) -> list[Scalar]:
    """Of the Huber loss, which is half the squared error for errors up to `huber`."""
    return [clip(value - wanted, -huber, huber) * share]


def gradients_of_lowest(values: list[Scalar], gradients: list[Scalar]) -> list[Scalar]:
    """`gradients` holds those of each critic in turn. Gives those of the one with the lowest value."""
    size, least = len(gradients) // len(values), lowest(values)
    chosen = gradients[:size]
    for index, value in enumerate(values[1:], start=1):
        pairs = zip(gradients[index * size :], chosen, strict=False)
        chosen = [where(equal(value, least), new, old) for new, old in pairs]
    return chosen


def squash(outputs: list[Scalar]) -> list[Scalar]:
    return [tanh(output) for output in outputs]


def smoothed(noise: float, limit: float, outputs: list[Scalar], draws: list[Scalar]) -> list[Scalar]:
    """TD3's target action."""
    pairs = zip(squash(outputs), draws, strict=True)
    return [clip(action + clip(draw * noise, -limit, limit), -1.0, 1.0) for action, draw in pairs]


def deterministic_gradients(share: float, restraint: float, outputs: list[Scalar], gains: list[Scalar]) -> list[Scalar]:
    """Of the loss -Q + restraint * output^2 / 2. `gains` are the derivatives of Q along the action."""
    triples = zip(outputs, squash(outputs), gains, strict=True)
    return [(restraint * output - gain * (1 - action * action)) * share for output, action, gain in triples]


def _gaussians(outputs: list[Scalar], draws: list[Scalar]) -> list[tuple[Scalar, Scalar, Scalar]]:
    """For each action its value, its log deviation, and how far the draw moved it before squashing."""
    found = []
    for middle, log_std, draw in zip(outputs, outputs[len(draws) :], draws, strict=False):
        log_std = clip(log_std, *LOG_STD_RANGE)
        offset = exp(log_std) * draw
        found.append((tanh(middle + offset), log_std, offset))
    return found


def sampled(outputs: list[Scalar], draws: list[Scalar], log_temperature: Scalar) -> list[Scalar]:
    """SAC's action from the means and log deviations in `outputs`, then its negative log-probability and its bonus."""
    gaussians = _gaussians(outputs, draws)
    neg_log_prob = sum(
        draw * draw / 2 + log_std + math.log(math.tau) / 2 + log(1 - action * action + _EPSILON)
        for (action, log_std, _), draw in zip(gaussians, draws, strict=True)
    )
    return [*(action for action, _, _ in gaussians), neg_log_prob, exp(log_temperature) * neg_log_prob]


def stochastic_gradients(
    share: float, outputs: list[Scalar], draws: list[Scalar], log_temperature: Scalar, gains: list[Scalar]
) -> list[Scalar]:
    """Of the loss -Q - bonus."""
    temperature = exp(log_temperature)
    means, deviations = [], []
    for (action, log_std, offset), raw, gain in zip(
        _gaussians(outputs, draws), outputs[len(draws) :], gains, strict=True
    ):
        steepness = 1 - action * action
        gradient = (2 * temperature * action / (steepness + _EPSILON) - gain) * steepness
        means.append(gradient * share)
        deviations.append(where(equal(log_std, raw), (gradient * offset - temperature) * share, 0.0))
    return means + deviations
