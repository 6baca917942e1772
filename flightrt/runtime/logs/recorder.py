"""The flight log, written as MCAP by another process, so that no disk can delay a tick."""

import errno
import math
import os
import shutil
import threading
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flightrt.control.pid import Gains
from flightrt.control.timing import SECOND
from flightrt.errors import InputError
from flightrt.runtime.child import Child
from flightrt.runtime.clock import Clock
from flightrt.runtime.logs import tick_format
from flightrt.runtime.logs.events import Event, Level
from flightrt.runtime.logs.metadata import FlightStart, LogMetadata, encode_metadata
from flightrt.runtime.ring import Ring
from flightrt.tracing.records import Struct

PART_S = 600
_COUNTED = ("flown_ns", "index", "deadline_misses")
_FLUSH_S, _SYNC_S = 0.25, 1.0
_START_S, _FINISH_S = 10.0, 20.0


@dataclass(frozen=True)
class Log:
    path: str
    ticks: int
    dropped: int
    error: str | None


class Recorder:
    def __init__(self, path: Path, ring: Ring, clock: Clock, metadata: LogMetadata) -> None:
        self._path, self._ring, self._shared, self._clock = path, ring, ring.shared, clock
        ring.epoch_ns = time.time_ns() - clock.now()
        ring.shared.finished, ring.shared.ready, ring.shared.error_number = False, False, 0  # after an earlier recorder
        self.keeps_empty = False
        """Whether a log with no tick is worth keeping, for its events."""
        try:
            file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        except OSError as error:
            raise InputError(f"Cannot create the log {path}: {error.strerror}", "Give --log another name") from None
        try:
            self._child = Child(
                _record, file, path.absolute(), ring.descriptor, metadata, descriptors=[file, ring.descriptor]
            )
        finally:
            os.close(file)

    def await_ready(self) -> None:
        """So that no flight starts with a failed log, and an early `kill -9` loses no more than a later one."""
        give_up_s = time.monotonic() + _START_S
        while not (self._shared.ready or self.error) and time.monotonic() < give_up_s:
            time.sleep(0.002)
        if error := self.error:
            raise InputError(f"Cannot write the log {self._path}: {error}", "Make room, or give --log another place")

    @property
    def error(self) -> str | None:
        if number := self._shared.error_number:
            return os.strerror(number)
        return "its recorder died or hung" if self._child.has_failed else None

    def note(self, kind: str, text: str, level: Level = Level.INFO, flown_ns: int = 0) -> None:
        """Log an event, now or as of `flown_ns`. This only writes to memory, so a tick may call it."""
        when_ns = self._shared.started_ns + flown_ns if flown_ns else self._ring.epoch_ns + self._clock.now()
        self._ring.note(when_ns, level, kind, text)

    @property
    def _is_kept(self) -> bool:
        return bool(self._shared.written) or self.keeps_empty

    def close(self) -> None:
        self._shared.finished = True
        self._child.close(_FINISH_S if self._is_kept else 0.0)
        if not self._is_kept:
            self._path.unlink(missing_ok=True)

    def log(self) -> Log | None:
        shared, error = self._shared, self.error
        return Log(str(self._path), shared.recorded, shared.written - shared.recorded, error) if self._is_kept else None


def _record(file: int, path: Path, descriptor: int, metadata: LogMetadata) -> None:
    ring = Ring(metadata.shape, descriptor)
    try:
        parts, removed = [path], list[Path]()
        while not _record_part(file, ring, metadata, removed):
            metadata = metadata.model_copy(update={"part": (metadata.part or 1) + 1})
            removed = _make_room(parts)
            parts.append(path.with_stem(f"{path.stem}.part{metadata.part}"))
            file = os.open(parts[-1], os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    except OSError as error:
        ring.shared.error_number = error.errno or -1


def _record_part(file: int, ring: Ring, metadata: LogMetadata, removed: list[Path]) -> bool:
    """True if the flight ended in it. A writer's index grows, so a new part is also what keeps memory flat."""
    from flightrt.runtime.logs.writer import LogWriter

    shared, done = ring.shared, threading.Event()
    with os.fdopen(file, "wb") as stream, ExitStack() as stack:
        writer = LogWriter(stream, tick_format.tick_type(metadata.shape), encode_metadata(metadata))
        writer.flush()
        threading.Thread(target=_keep_synced, args=(file, shared, done), daemon=True).start()
        stack.callback(done.set)
        started_ns, is_last, is_full, shared.ready = 0, False, False, True
        before = dict.fromkeys(_COUNTED, 0)
        while not (is_last or is_full):
            _pause(ring)
            is_last, ticks = shared.finished, tick_format.pack(ring.take())
            if len(ticks) and not started_ns:
                before = {name: int(ticks[name][0]) for name in _COUNTED} if (metadata.part or 1) > 1 else before
                started_ns = shared.started_ns + before["flown_ns"]
                writer.add_metadata(encode_metadata(_start(shared, started_ns, has_autopilot=bool(metadata.role))))
                for path in removed:
                    words = f"The disk is full, so {path.name} was removed to make room"
                    writer.add_event(Event(0, Level.WARNING, "part", words), started_ns)
            for name, count in before.items():
                ticks[name] -= count
            writer.add_ticks(ticks, started_ns)
            writer.add_samples(ring.take_samples() if started_ns else [], started_ns)
            for event in _noted_events(ring):
                writer.add_event(event, 0)
            writer.flush()
            shared.recorded += len(ticks)
            is_full = bool(metadata.part and len(ticks) and ticks["flown_ns"][-1] >= PART_S * SECOND)
            is_full &= not shared.finished and shared.written > shared.taken
        if is_full:
            words = f"The flight goes on in part {(metadata.part or 1) + 1}"
            writer.add_event(Event(int(ticks["flown_ns"][-1]), Level.INFO, "part", words), started_ns)
        writer.finish()
        stream.flush()
        done.set()
        _sync(file, shared)
    return is_last


def _start(shared: Struct, started_ns: int, has_autopilot: bool) -> FlightStart:
    names = "hand_back_envelope", "envelope", "outer_envelope"
    flown: dict[str, Any] = {}
    if has_autopilot and math.isfinite(shared.envelopes[0].height_m):  # a watch has none
        flown = dict(zip(names, map(_decimals, shared.envelopes), strict=True))
    if has_autopilot:
        flown["gains"] = asdict(Gains(*_decimals(shared.gains)))
    return FlightStart(started_ns=started_ns, rate_half_rise_s=shared.rate_half_rise_s, delay_s=shared.delay_s, **flown)


def _decimals(record: Struct) -> tuple[float, ...]:
    """Its float32 values, each as the shortest decimal that gives it."""
    return tuple(float(str(value)) for value in np.frombuffer(record, np.float32))


def _make_room(parts: list[Path]) -> list[Path]:
    """If the next part might not fit, remove the oldest of this flight's own, and give them. The latest stays."""
    removed, needed = [], 2 * max((path.stat().st_size for path in parts if path.exists()), default=0)
    while len(parts) > 1 and shutil.disk_usage(parts[-1].parent).free < needed:
        removed.append(parts.pop(0))
        removed[-1].unlink(missing_ok=True)
    return removed


def _pause(ring: Ring) -> None:
    shared, ends_s = ring.shared, time.monotonic() + _FLUSH_S
    while time.monotonic() < ends_s and not shared.finished and shared.written - shared.taken < 1000:
        time.sleep(0.02)


def _noted_events(ring: Ring) -> list[Event]:
    """Timed from 1970, since some come before the first tick."""
    notes, lost = ring.take_notes()
    events = [Event(n.when_ns, Level(n.level), n.kind.decode(), n.text.decode(errors="ignore")) for n in notes]
    if lost:
        when_ns = events[0].flown_ns if events else time.time_ns()
        events.insert(0, Event(when_ns, Level.WARNING, "dropped", f"{lost:,} events came too fast to be logged"))
    return events


def _keep_synced(file: int, shared: Struct, done: threading.Event) -> None:
    """A crash may cut the power. In a thread of its own, since a memory card can take seconds over it."""
    while not done.wait(_SYNC_S):
        _sync(file, shared)


def _sync(file: int, shared: Struct) -> None:
    """A card that has failed or been pulled may take every write, and show it only here."""
    try:
        os.fsync(file)
    except OSError as error:
        if error.errno in (errno.EIO, errno.ENOSPC, errno.EDQUOT):  # not every file system can sync
            shared.error_number = error.errno
