"""Whether a network fits a board's time, flash and RAM; if not, by how much, and what would."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from flightrt.compiler.graph import Graph
from flightrt.control.timing import MAX_RATE_HZ, MICROSECOND, MIN_RATE_HZ, Timing, duration
from flightrt.hw_profiles.board import Board
from flightrt.latency.cost_model import LatencyEstimate, count_from_sizes, estimate
from flightrt.latency.workload import Workload

_WIDTH_STEP, _RATE_STEP_HZ = 8, 10


@dataclass(frozen=True)
class Limit:
    """One resource: time in microseconds, or memory in bytes."""

    needed: float
    available: float
    fits: bool
    summary: str
    """A sentence with both figures and, if it does not fit, the excess and what would fit."""
    is_total: bool = False
    """Whether `available` is the whole memory, because what is free is unknown."""

    @property
    def share(self) -> float:
        return self.needed / max(self.available, 1)


@dataclass(frozen=True)
class Fit:
    estimate: LatencyEstimate
    time: Limit
    """The estimate, against the actor's share of a tick."""
    flash: Limit | None
    """None on a Linux board."""
    ram: Limit
    max_rate_hz: int | None
    """The highest at which even the slow end of the estimate is in time."""

    @property
    def shortfalls(self) -> list[str]:
        return [limit.summary for limit in (self.time, self.flash, self.ram) if limit and not limit.fits]

    @property
    def fits(self) -> bool:
        return not self.shortfalls


def max_rate_hz(time_us: float) -> int | None:
    """The highest rate that leaves an actor `time_us`, or None if none does."""
    rates = range(MAX_RATE_HZ, MIN_RATE_HZ - 1, -_RATE_STEP_HZ)
    return next((rate for rate in rates if time_us * MICROSECOND <= Timing(rate).cutoff_ns), None)


def fit(
    graph: Graph, board: Board, flash_bytes: int, ram_bytes: int, rate_hz: float, emulated: float | None = None
) -> Fit:
    """`flash_bytes` and `ram_bytes` are for all the code that goes on the board, the network included.

    `emulated` is an emulator's count for the network, as `cost_model.estimate` takes it.
    """
    work = Workload.of(graph)
    guess = estimate(work, board, emulated)

    def time_of(other: Workload) -> float:
        correction = None if emulated is None else emulated / max(count_from_sizes(work, board), 1)
        return estimate(other, board, correction and correction * count_from_sizes(other, board)).time_us

    def flash_of(other: Workload) -> float:
        return flash_bytes + other.constant_bytes - work.constant_bytes

    def ram_of(other: Workload) -> float:
        copied = flash_of(other) if board.weights_in_ram or not board.is_microcontroller else 0
        saved = min(work.working_bytes, ram_bytes) * (1 - other.working_bytes / work.working_bytes)
        return ram_bytes - saved + copied

    return Fit(
        guess,
        time_limit(work, guess.time_us, guess.high_us, rate_hz, time_of, "an estimated "),
        _memory_limit("Flash", work, flash_of, board.flash_free_bytes, board.flash_bytes)
        if board.flash_bytes
        else None,
        _memory_limit("RAM", work, ram_of, board.ram_free_bytes, board.ram_bytes),
        max_rate_hz(guess.high_us),
    )


def time_limit(
    work: Workload | None,
    time_us: float,
    worst_us: float,
    rate_hz: float,
    time_of: Callable[[Workload], float],
    label: str = "",
) -> Limit:
    """`time_of` gives the time of a changed network."""
    share_us = Timing(rate_hz).cutoff_ns / MICROSECOND
    summary = f"Time: {label}{duration(time_us)} of the {duration(share_us)} that an actor has at {rate_hz:g} Hz"
    if time_us <= share_us:
        return Limit(time_us, share_us, True, f"{summary}.")
    remedies = _smaller_networks(work, lambda other: time_of(other) / share_us, worst_us / time_us) if work else []
    if rate := max_rate_hz(worst_us):
        remedies.append(f"a rate of {rate} Hz")
    return Limit(time_us, share_us, False, _excess(summary, duration(time_us - share_us), remedies))


def _memory_limit(name: str, work: Workload, need: Callable[[Workload], float], free: int | None, total: int) -> Limit:
    needed, available = math.ceil(need(work)), total if free is None else free
    room = f"{size(total)} in all (what is free is unknown)" if free is None else f"{size(free)} free"
    summary = f"{name}: {size(needed)} of {room}"
    if needed <= available:
        return Limit(needed, available, True, f"{summary}.", free is None)
    remedies = _smaller_networks(work, lambda other: need(other) / max(available, 1))
    return Limit(needed, available, False, _excess(summary, size(needed - available), remedies), free is None)


def _excess(summary: str, amount: str, remedies: list[str]) -> str:
    advice = f"What would fit: {'; or '.join(remedies)}" if remedies else "No narrower form of this network would fit"
    return f"{summary}, which is {amount} over. {advice}."


def _smaller_networks(work: Workload, share: Callable[[Workload], float], margin: float = 1) -> list[str]:
    """`share` is how much of the resource a network takes. A width, which costs a new training, keeps a `margin`."""

    def widest(wide: Workload) -> int:
        widths = reversed(range(_WIDTH_STEP, wide.width, _WIDTH_STEP))
        return next((width for width in widths if margin * share(wide.narrowed(width)) <= 1), 0)

    remedies, int8, width = [], work.as_int8(), widest(work)
    if share(int8) <= 1:
        remedies.append("int8 (flightrt quantize)")
    elif (int8_width := widest(int8)) > width:
        remedies.append(f"int8 with hidden layers up to {int8_width} wide")
    if width:
        remedies.append(f"hidden layers up to {width} wide, in place of {work.width}")
    return remedies


def size(count_bytes: float) -> str:
    """In words, with a unit that suits it."""
    return f"{count_bytes:,.0f} B" if count_bytes < 1000 else f"{count_bytes / 1000:,.1f} kB"
