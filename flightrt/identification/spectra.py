"""One equation's signals as cross-spectra, in the bands where its instrument is strong.

Feedback makes a command depend on the disturbances that it answers, which biases a regression. An instrument is a
signal that moves the command and owes nothing to them, so only the true model leaves an error unrelated to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from flightrt.identification.segments import MAX_SEGMENT_S, STEP_S, Sampled, Segment

type Complex = NDArray[np.complex128]

_LENGTH = fft.next_fast_len(round(MAX_SEGMENT_S / STEP_S), real=True)
_BIN_HZ = 1 / (_LENGTH * STEP_S)
_LOWEST_HZ, _HIGHEST_HZ = 0.3, 12.0
_FREQUENCIES_HZ = np.arange(int(_HIGHEST_HZ / _BIN_HZ)) * _BIN_HZ
_UNALIASED = 0.4  # of the rate at which the slowest signal was logged
_TAPER_S = 1.0
_BAND_RATIO, _BAND_SAMPLES = 1.3, 9
_MIN_F = 10.0  # the usual first-stage statistic, under which an instrument counts as weak
_MANOEUVRE_HZ = 0.7
_MOST_FOLLOWING = 1.4
"""A vehicle that turns by more than this times its set-point is moved by gusts, which the set-point only answers."""


class Instrument(Enum):
    """Each with the least coherence that a band needs, and the share of its unexplained part that may be bias."""

    EXCITATION = 0.0, 0.0
    SETPOINT = 0.5, 0.6
    COMMAND = 0.6, 1.1
    """No instrument at all. It serves only in manoeuvres, which are far larger than any disturbance."""

    def __init__(self, least_coherence: float, leak: float) -> None:
        self.least_coherence, self.leak = least_coherence, leak


@dataclass(frozen=True)
class Spectra:
    """Of an instrument, a response, and then the commands. The frequencies are those of the strong bands, in order."""

    instrument: Instrument
    s: Complex
    """The Laplace variable at each frequency."""
    cross: Complex
    """For each frequency, each signal times the conjugate of each."""
    starts: NDArray[np.intp]
    samples: NDArray[np.float64]
    """Each band's first frequency, and its number of independent ones."""

    def in_bands(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.add.reduceat(values, self.starts, axis=-1)

    def moments(self, weights: Complex) -> Complex:
        """Each band's product with the instrument, of a sum of response and commands. A row of weights for each."""
        return np.asarray(self.in_bands((weights * self.cross[:, 1:, 0].T).sum(axis=0)) / np.sqrt(self.powers[0]))

    def power(self, weights: Complex) -> NDArray[np.float64]:
        """Each band's power in such a sum."""
        return self.in_bands(np.einsum("if,fij,jf->f", weights, self.cross[:, 1:, 1:], weights.conj()).real)

    @cached_property
    def powers(self) -> NDArray[np.float64]:
        return self.in_bands(np.einsum("fii->if", self.cross).real)

    @property
    def coherence(self) -> NDArray[np.float64]:
        """In each band, the lesser share of the response and of the first command that the instrument explains."""
        powers = self.powers
        shared = abs(self.in_bands(self.cross[:, 1:3, 0].T)) ** 2
        return np.asarray((shared / np.maximum(powers[0] * powers[1:3], 1e-300)).min(axis=0))


def find_spectra(
    segments: Sequence[Segment], signals: Sequence[Sequence[Sampled]], axis: int, manoeuvre: float
) -> Spectra | None:
    """By the best instrument that is strong, if any is.

    `signals` has a response and its commands for each segment, and `axis` is 0 for thrust, then roll, pitch and yaw.
    `manoeuvre` is how large the quick part of the response must be, as an RMS, to need no instrument.
    """
    for instrument in Instrument:
        rows = [
            (chosen, *others)
            for segment, others in zip(segments, signals, strict=True)
            if (chosen := _instrument(instrument, segment, others, axis, manoeuvre))
        ]
        if rows and (spectra := _strong_bands(instrument, rows)):
            return spectra
    return None


def column(sampled: Sampled, index: int) -> Sampled:
    return Sampled(sampled.values[:, index], sampled.period_s)


def _instrument(
    instrument: Instrument, segment: Segment, signals: Sequence[Sampled], axis: int, manoeuvre: float
) -> Sampled | None:
    if instrument is Instrument.EXCITATION:
        return segment.excitation and column(segment.excitation, axis)
    if instrument is Instrument.SETPOINT:
        return column(segment.asked_turning_b, axis - 1) if axis and segment.asked_turning_b else None
    response, command, *_ = signals
    size = _quick_size(response)
    if (asked := _instrument(Instrument.SETPOINT, segment, signals, axis, manoeuvre)) is not None:
        return command if manoeuvre < size < _MOST_FOLLOWING * _quick_size(asked) else None
    return command if manoeuvre < size else None


def _quick_size(signal: Sampled) -> float:
    """The RMS of its part above `_MANOEUVRE_HZ`."""
    is_quick = (_FREQUENCIES_HZ > _MANOEUVRE_HZ) & (_FREQUENCIES_HZ * signal.period_s < _UNALIASED)
    return float(np.sqrt(2 * (abs(_transform(signal)[is_quick]) ** 2).sum() / (_LENGTH * len(signal.values))))


def _transform(signal: Sampled) -> Complex:
    count = len(signal.values)
    from_end_s = np.minimum(np.arange(count), np.arange(count)[::-1]) * STEP_S
    window = np.sin(np.pi / 2 * np.minimum(from_end_s / _TAPER_S, 1)) ** 2
    spectrum = fft.rfft((signal.values - np.average(signal.values, weights=window)) * window, _LENGTH)
    holding = np.sinc(np.minimum(_FREQUENCIES_HZ * signal.period_s, 0.5))
    return np.asarray(spectrum[: len(_FREQUENCIES_HZ)] / holding)


def _strong_bands(instrument: Instrument, rows: Sequence[Sequence[Sampled]]) -> Spectra | None:
    cross = np.zeros((len(_FREQUENCIES_HZ), len(rows[0]), len(rows[0])), complex)
    samples = np.zeros(len(_FREQUENCIES_HZ))
    for signals in rows:
        is_seen = _FREQUENCIES_HZ * max(signal.period_s for signal in signals) < _UNALIASED
        spectra = np.column_stack([_transform(signal) * is_seen for signal in signals])
        cross += spectra[:, :, None] * spectra[:, None, :].conj()
        samples += is_seen * (len(signals[0].values) * STEP_S - _TAPER_S) * _BIN_HZ

    def gather(bands: Sequence[range]) -> Spectra:
        kept, starts = np.concatenate(bands), np.cumsum([0, *map(len, bands[:-1])])
        counts = np.add.reduceat(samples[kept], starts)
        return Spectra(instrument, 2j * np.pi * _FREQUENCIES_HZ[kept], cross[kept], starts, counts)

    if not (bands := _bands(samples)):
        return None
    every = gather(bands)
    coherence = every.coherence
    is_strong = (coherence * (every.samples - 1) > _MIN_F * (1 - coherence)) & (coherence > instrument.least_coherence)
    if instrument is Instrument.SETPOINT:
        is_strong &= abs(every.in_bands(every.cross[:, 1, 0])) < _MOST_FOLLOWING * every.powers[0]
    return gather([bands[index] for index in np.flatnonzero(is_strong)]) if is_strong.sum() > 1 else None


def _bands(samples: NDArray[np.float64]) -> list[range]:
    total, edges = np.cumsum(samples), [round(_LOWEST_HZ / _BIN_HZ)]
    while True:
        edge = max(round(edges[-1] * _BAND_RATIO), int(np.searchsorted(total, total[edges[-1]] + _BAND_SAMPLES)))
        if edge > np.count_nonzero(samples):
            return [range(*ends) for ends in pairwise(edges)]
        edges.append(edge)
