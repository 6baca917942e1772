"""A log's tick messages gathered into one checked array."""

from collections.abc import Collection

import numpy as np
from numpy.lib.recfunctions import repack_fields

from flightrt.control.faults import Abort, Fault
from flightrt.control.timing import SECOND
from flightrt.errors import InputError
from flightrt.runtime.logs import tick_format
from flightrt.runtime.logs.metadata import LogMetadata

MAX_BYTES = 2 * 2**30
"""Of the ticks that are kept."""

_BATCH_BYTES = 2**19
_ALWAYS = ("index", "flown_ns", "deadline_misses", "cause", "latched")
_COUNT = 2**56
_LIMITS = {
    **dict.fromkeys(("index", "flown_ns", "wake_ns", "tick_ns", "sent_ns", "deadline_misses"), _COUNT),
    **dict.fromkeys(("cause", "verdict"), max(Fault)),
    "abort": max(Abort),
}


class TickTable:
    """Raises `ValueError` for what no recorder writes."""

    def __init__(self, schema: str, fields: Collection[str] | None, window_ns: tuple[float, float]) -> None:
        self._stored, self._window_ns = tick_format.parse_schema(schema), window_ns
        self._names = [name for name in self._stored.names or () if fields is None or name in (*fields, *_ALWAYS)]
        self._wanted = tick_format.SOURCES if fields is None else fields
        self._kept_type = repack_fields(self._stored[self._names])
        self._kept, self._stretches = bytearray(), _stretches(self._stored, self._names)
        # Ticks gather here, so that the cost of sifting them does not depend on how short the file's chunks are.
        self._batch, self._filled = (
            np.empty((_BATCH_BYTES // self._stored.itemsize + 1, self._stored.itemsize), np.uint8),
            0,
        )
        self._passed = 0  # before the window
        self.is_part = False

    def add(self, payloads: np.ndarray) -> None:
        if payloads.shape[1] != self._stored.itemsize:
            raise ValueError("a tick does not match its schema")
        while len(payloads):
            room = self._batch[self._filled :][: len(payloads)]
            room[:], payloads = payloads[: len(room)], payloads[len(room) :]
            self._filled += len(room)
            if self._filled == len(self._batch):
                self._sift()

    def _sift(self) -> None:
        rows, self._filled = self._batch[: self._filled], 0
        ticks = rows.view(self._stored)[:, 0]
        early, late = ticks["flown_ns"] < self._window_ns[0], ticks["flown_ns"] > self._window_ns[1]
        self._passed += int(early.sum())
        if (outside := early | late).any():
            rows, self.is_part = rows[~outside], True
        self._kept += np.hstack([rows[:, stretch] for stretch in self._stretches]).ravel().data
        if len(self._kept) > MAX_BYTES:
            raise InputError(
                f"The log's ticks take more than the limit of {MAX_BYTES / 2**30:g} GiB",
                f"Give --to {ticks['flown_ns'][0] // SECOND} or less, to read a part",
            )

    def finish(self, facts: LogMetadata) -> tuple[np.ndarray, int]:
        """The ticks, and how many are missing up to the last of them."""
        self._sift()
        tick_format.check_type(self._stored, facts.shape, facts.format)
        ticks = np.frombuffer(self._kept, self._kept_type)
        for name in self._names:
            if self._kept_type[name] == np.bool_:
                ticks[name] = ticks[name].view(np.uint8) != 0
            elif name in _LIMITS and not 0 <= ticks[name].min(initial=0) <= ticks[name].max(initial=0) <= _LIMITS[name]:
                raise ValueError(f"a tick's {name} is out of range")
        if any((np.diff(ticks[name]) <= 0).any() for name in ("index", "flown_ns")):
            raise ValueError("its ticks are out of order")
        if facts.format == 2:
            ticks = tick_format.from_format_2(ticks, facts.shape, self._wanted, over_mavlink=bool(facts.role))
        return ticks, max(int(ticks["index"][-1]) + 1 - self._passed - len(ticks), 0) if len(ticks) else 0


def _stretches(dtype: np.dtype, names: list[str]) -> list[slice]:
    """The bytes of those fields, with neighbours joined."""
    is_kept = np.concatenate([np.full(dtype[name].itemsize, name in names) for name in dtype.names or ()])
    return [slice(*ends) for ends in np.flatnonzero(np.diff(is_kept, prepend=False, append=False)).reshape(-1, 2)]
