"""What each dense layer of a model is fed, on typical observations and on far larger ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, helper

from flightrt.compiler.reference import Reference
from flightrt.compiler.signature import Signature
from flightrt.errors import InputError

STRETCH = 3.0
"""A gust takes a vehicle well outside the flights that it was calibrated on."""

_MARGIN = 1.25
# An input that stretching does not enlarge, such as an LSTM's state, needs room only for a peak that was missed.
_LEAST_HEADROOM, _MOST_HEADROOM = 1.5, 8.0
_BATCH = 1024


@dataclass(frozen=True)
class Statistics:
    """Of the vectors that enter one layer."""

    mean: NDArray[np.float64]
    covariance: NDArray[np.float64]
    peak: NDArray[np.float64]


@dataclass(frozen=True)
class Calibration:
    typical: Statistics
    spread: Statistics
    """With the observations stretched about their mean."""
    scaled: Statistics
    """With the observations stretched about zero."""

    def reach(self, gains: NDArray[np.float64]) -> float:
        """The range that the layer's inputs, each times its gain, must be given."""
        typical, spread, scaled = (float((s.peak * gains).max()) for s in (self.typical, self.spread, self.scaled))
        # A channel with a large offset, such as air pressure, never triples. Room for that would waste most bits.
        return _MARGIN * max(_LEAST_HEADROOM * typical, spread, min(scaled, _MOST_HEADROOM * typical)) or 1.0


def check_observations(observations: NDArray[Any], size: int) -> NDArray[np.float64]:
    given = np.asarray(observations)
    remedy = f"Give an array of shape (N, {size}), with one real observation in each row"
    if given.ndim < 2 or np.prod(given.shape[1:]) != size or len(given) < 2:
        raise InputError(f"The calibration observations have shape {given.shape}", f"{remedy}, and N at least 2")
    if not np.can_cast(given.dtype, np.float32, "same_kind"):
        raise InputError(f"The calibration observations hold {given.dtype.name} values", remedy)
    rows = given.reshape(-1, size).astype(np.float64)
    if (bad := np.flatnonzero(~(np.abs(rows) < np.finfo(np.float32).max / (3 * STRETCH)).all(axis=1))).size:
        raise InputError(f"Calibration observation {bad[0]} is not finite", "Remove such rows")
    if (rows == rows[0]).all():
        raise InputError("The calibration observations are all the same", "Record them in flight")
    return rows


def calibrate(
    model: ModelProto, signature: Signature, widths: dict[str, int], observations: NDArray[np.float64]
) -> dict[str, Calibration]:
    """For each tensor in `widths`, which gives the length of its rows."""
    exposed = ModelProto()
    exposed.CopyFrom(model)
    exposed.graph.output.extend(helper.make_empty_tensor_value_info(n) for n in widths if n not in signature.outputs)
    reference = Reference(exposed, signature, list(widths))
    mean = observations.mean(axis=0)
    runs = [
        _statistics(_activations(reference, signature, sequence), list(widths.values()))
        for sequence in (observations, mean + STRETCH * (observations - mean), STRETCH * observations)
    ]
    return {name: Calibration(*found) for name, *found in zip(widths, *runs, strict=True)}


def _activations(
    reference: Reference, signature: Signature, observations: NDArray[np.float64]
) -> Iterator[list[NDArray[Any]]]:
    """The watched tensors, a batch of time steps at once."""
    state = np.zeros(signature.state_size, np.float32)
    for start in range(0, len(observations), _BATCH):
        steps = []
        for observation in observations[start : start + _BATCH]:
            steps.append(reference.evaluate(observation, state, state)[1:])
            if not np.isfinite(state).all():
                state[:] = 0
        yield [np.array(values, np.float64) for values in zip(*steps, strict=True)]


def _statistics(batches: Iterator[list[NDArray[Any]]], widths: Sequence[int]) -> list[Statistics]:
    # With a one appended to each row, a single product holds the count, the sums and the second moments.
    moments = [np.zeros((width + 1, width + 1)) for width in widths]
    peaks = [np.zeros(width) for width in widths]
    for batch in batches:
        for values, moment, peak in zip(batch, moments, peaks, strict=True):
            rows = values.reshape(-1, len(peak))
            rows = rows[np.isfinite(rows).all(axis=1)]  # stretching may leave the domain of a root or a logarithm
            np.maximum(peak, np.abs(rows).max(axis=0, initial=0), out=peak)
            rows = np.column_stack([rows, np.ones(len(rows))])
            moment += rows.T @ rows
    return [_summarize(moment, peak) for moment, peak in zip(moments, peaks, strict=True)]


def _summarize(moment: NDArray[np.float64], peak: NDArray[np.float64]) -> Statistics:
    average = moment / max(moment[-1, -1], 1)
    mean = average[-1, :-1]
    # The last term outweighs the rounding in the subtraction, which could leave a variance below zero.
    return Statistics(mean, average[:-1, :-1] - np.outer(mean, mean) + np.diag(1e-10 * peak**2), peak)
