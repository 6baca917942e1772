"""A shared-memory ring of the latest ticks, for other processes to read. In real time the writer never waits."""

import ctypes
import os
import struct
import time
from typing import Any

import numpy as np

from flightrt.control.guard import ACTOR
from flightrt.control.law import AddedSignals, LawShape
from flightrt.control.pid import Gains
from flightrt.runtime.child import mapped, shared_memory
from flightrt.tracing.records import Struct, struct_type

CAPACITY = 8192
NOTES, NOTE_BYTES = 256, 500
SAMPLES = 16384
SAMPLE = struct.Struct("<qI44s")
"""When it came, by the flight's clock, which message it is, and the start of its payload."""
_PATIENCE_S = 30.0


class _Note(ctypes.Structure):
    _fields_ = (
        ("when_ns", ctypes.c_int64),  # since 1970
        ("level", ctypes.c_uint8),
        ("kind", ctypes.c_char * 16),
        ("text", ctypes.c_char * NOTE_BYTES),
    )


def row_type(shape: LawShape) -> Any:
    class Row(ctypes.Structure):
        _fields_ = (
            ("index", ctypes.c_int64),  # `take` fills this in
            ("flown_ns", ctypes.c_int64),
            ("wake_ns", ctypes.c_int64),
            ("tick_ns", ctypes.c_int64),
            ("sent_ns", ctypes.c_int64),
            ("deadline_misses", ctypes.c_int64),
            ("memory", struct_type(shape.memory())),
            ("exchange", struct_type(shape.exchange())),
            ("added", struct_type(AddedSignals())),
        )

    return Row


def _ring_type(shape: LawShape) -> Any:
    class Layout(ctypes.Structure):
        _fields_ = (
            ("started_ns", ctypes.c_int64),  # since 1970
            ("rate_half_rise_s", ctypes.c_float),
            ("delay_s", ctypes.c_float),
            ("envelopes", struct_type([ACTOR] * 3)),  # hand-back, actor and outer
            ("gains", struct_type(Gains())),
            ("epoch_ns", ctypes.c_int64),
            ("sampled", ctypes.c_int64),
            ("written", ctypes.c_int64),
            ("noted", ctypes.c_int64),
            ("finished", ctypes.c_bool),
            # The recorder writes these.
            ("ready", ctypes.c_bool),
            ("taken", ctypes.c_int64),
            ("recorded", ctypes.c_int64),
            ("error_number", ctypes.c_int64),
            ("notes", _Note * NOTES),
            ("samples", ctypes.c_ubyte * (SAMPLE.size * SAMPLES)),
            ("rows", row_type(shape) * CAPACITY),
        )

    return Layout


class Ring:
    """Without `descriptor`, a new ring to write. With it, the ring that another process writes."""

    def __init__(self, shape: LawShape, descriptor: int | None = None) -> None:
        layout = _ring_type(shape)
        self.descriptor = shared_memory(ctypes.sizeof(layout)) if descriptor is None else descriptor
        self.shared = mapped(self.descriptor, layout)
        self._rows = self.shared.rows
        row = self._rows._type_
        self._bytes, self._row_bytes = memoryview(self._rows).cast("B"), ctypes.sizeof(row)
        parts = row.memory, row.exchange, row.added
        self._memory, self._exchange, self._added = (slice(at.offset, at.offset + at.size) for at in parts)
        self.added: Struct | None = None
        """An excitation's signals, to write with each tick."""
        self.waits_for_recorder = False
        """For a virtual clock, which would outrun any disk, and on which waiting costs nothing."""
        self.epoch_ns = 0
        """The time since 1970 at which the flight's clock read 0."""
        self._notes_taken = self._samples_taken = 0
        self._samples = memoryview(self.shared.samples).cast("B")
        if descriptor is None:  # take the page faults now, and not in flight
            ctypes.memset(ctypes.addressof(self.shared), 0, ctypes.sizeof(layout))

    def start(self, start_ns: int, settings: Struct) -> None:
        shared, rules = self.shared, settings.rules
        shared.started_ns, shared.epoch_ns = self.epoch_ns + start_ns, self.epoch_ns
        shared.rate_half_rise_s, shared.delay_s = settings.vehicle.rate_half_rise_s, settings.vehicle.delay_s
        shared.envelopes[:] = rules.hand_back, rules.actor, rules.outer
        shared.gains = settings.gains

    def add_sample(self, message: int, payload: bytes, now_ns: int) -> None:
        """One of an autopilot's own, as it came. Only those from the first tick on are kept."""
        shared = self.shared
        if shared.started_ns:
            SAMPLE.pack_into(self._samples, shared.sampled % SAMPLES * SAMPLE.size, now_ns, message, payload)
            shared.sampled += 1

    def take_samples(self) -> list[tuple[int, int, bytes]]:
        """Those since the last call, timed from 1970. As with rows, the newest waits."""
        shared = self.shared
        end = max(shared.sampled - (not shared.finished), self._samples_taken)
        indices, self._samples_taken = range(self._samples_taken, end)[-SAMPLES // 2 :], end
        samples = (SAMPLE.unpack_from(self._samples, at % SAMPLES * SAMPLE.size) for at in indices)
        return [(shared.epoch_ns + now_ns, message, payload) for now_ns, message, payload in samples]

    def note(self, when_ns: int, level: int, kind: str, text: str) -> None:
        """Words for the log, cut to `NOTE_BYTES`."""
        note = self.shared.notes[self.shared.noted % NOTES]
        note.when_ns, note.level, note.kind = when_ns, level, kind.encode()
        note.text = text.replace("\0", " ").encode(errors="backslashreplace")[:NOTE_BYTES]
        self.shared.noted += 1

    def write(
        self, times_ns: tuple[int, int, int, int], deadline_misses: int, memory: Struct, exchange: Struct
    ) -> None:
        if self.waits_for_recorder:
            self._wait_for_room()
        index = self.shared.written % CAPACITY
        row, raw = self._rows[index], self._bytes[index * self._row_bytes :]
        row.flown_ns, row.wake_ns, row.tick_ns, row.sent_ns = times_ns
        row.deadline_misses = deadline_misses
        # As bytes: ctypes notes each struct that is assigned in a dict, whose growth would hold up a tick.
        raw[self._memory], raw[self._exchange] = bytes(memory), bytes(exchange)
        if self.added is not None:
            raw[self._added] = bytes(self.added)
        self.shared.written += 1

    def _wait_for_room(self) -> None:
        shared, give_up_s = self.shared, time.monotonic() + _PATIENCE_S
        while self.waits_for_recorder and shared.written - shared.taken > CAPACITY // 2:
            time.sleep(0.001)
            self.waits_for_recorder = not shared.error_number and time.monotonic() < give_up_s

    def newest(self) -> Struct | None:
        written = self.shared.written
        row = self._rows[(written - 1) % CAPACITY]
        return type(row).from_buffer_copy(row) if written else None

    def take(self) -> np.ndarray:
        """A copy of the rows since the last call, without any that the writer has overtaken."""
        shared = self.shared
        # The newest row waits for the next call: on ARM its contents may reach us after the count does.
        end = max(shared.written - (not shared.finished), shared.taken)
        indices = np.arange(max(shared.taken, end - CAPACITY), end)
        rows: np.ndarray = np.frombuffer(self._rows, np.dtype(self._rows._type_))[indices % CAPACITY]
        intact = indices > shared.written - CAPACITY
        rows["index"], shared.taken = indices, end
        return np.compress(intact, rows)

    def take_notes(self) -> tuple[list[Struct], int]:
        """A copy of the notes since the last call, and how many more the writer has overtaken."""
        first, end = self._notes_taken, self.shared.noted
        if end > first:
            time.sleep(0.001)  # as for rows, but a note may be the last for a long time
        copies = {at: _Note.from_buffer_copy(self.shared.notes[at % NOTES]) for at in range(first, end)[-NOTES:]}
        notes = [note for at, note in copies.items() if at > self.shared.noted - NOTES]
        self._notes_taken = end
        return notes, end - first - len(notes)

    def close(self) -> None:
        os.close(self.descriptor)
