"""A flight log read back, whether or not its flight lived to close it."""

import math
import os
import struct
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from mcap.opcode import Opcode

from flightrt.control.timing import SECOND
from flightrt.errors import InputError, one_line
from flightrt.files import exists
from flightrt.runtime.logs import events as log_events
from flightrt.runtime.logs import tick_format
from flightrt.runtime.logs.autopilot_samples import KINDS
from flightrt.runtime.logs.events import Event, decode_event
from flightrt.runtime.logs.mcap_scan import Fields, Scan
from flightrt.runtime.logs.metadata import LogMetadata, parse_metadata
from flightrt.runtime.logs.tick_table import MAX_BYTES, TickTable

MAX_EVENTS = 1_000_000
_SAMPLE_KINDS = {kind.topic: kind for kind in KINDS}
_MAX_EVENT_BYTES, _MAX_HEADING_BYTES = 128 * 2**20, 8 * 2**20


@dataclass(frozen=True)
class FlightLog:
    path: Path
    facts: LogMetadata
    ticks: np.ndarray
    """A structured array in order of time, with the fields that docs/logs.md lists. It may be empty."""
    events: list[Event]
    dropped: int
    """Ticks that were flown before the last one read, and that the file lacks."""
    closed: bool
    """False if the file stops short, as after `kill -9`."""
    damaged_chunks: int
    is_part: bool
    """Whether the times that were asked for left any tick out."""
    samples: dict[str, np.ndarray] = field(default_factory=dict)
    """The autopilot's own `imu`, `motors`, `battery` and `own_commands`, where it sent them, as structured arrays."""

    @property
    def time_s(self) -> np.ndarray:
        return np.asarray(self.ticks["flown_ns"] / SECOND)

    @property
    def losses(self) -> list[str]:
        """What the log lacks, in words."""
        losses = {
            f"{self.dropped:,} ticks were flown but are not in the log": self.dropped,
            f"{self.damaged_chunks:,} damaged parts of the file were skipped": self.damaged_chunks,
            "The file was not closed, so the flight's last moments may be missing": not self.closed,
        }
        return [words for words, applies in losses.items() if applies]


def read_log(
    path: str | os.PathLike[str],
    fields: Collection[str] | None = None,
    start_s: float = -math.inf,
    end_s: float = math.inf,
) -> FlightLog:
    """`fields` are those to keep of each tick, beside when it was and who flew. The times choose a part of it."""
    path = Path(path)
    if not start_s < end_s:
        raise InputError(f"There is no time from {start_s:g} s to {end_s:g} s", "Give an end that is after the start")
    if not path.is_file():
        cause = f"{path} is not a regular file" if exists(path) else f"The log file {path} does not exist"
        raise InputError(cause, "Give the path of a log from `flightrt run --log`")
    reading = _Reading(path, fields, (start_s * SECOND, end_s * SECOND))
    try:
        with path.open("rb") as stream:
            scan = Scan(stream, path.stat().st_size)
            if not scan.is_mcap:
                raise InputError(f"{path} is not an MCAP file", "Give a log from `flightrt run --log`")
            for opcode, body in scan:
                if isinstance(body, tuple):
                    reading.take_messages(*body)
                else:
                    reading.take_record(opcode, body)
        return reading.finish(scan)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}", "Check the path and its permissions") from None
    except InputError:
        raise
    except (ValueError, struct.error) as error:
        raise InputError(f"{path} is damaged: {one_line(error)}", "Copy the log again") from None


class _Reading:
    def __init__(self, path: Path, fields: Collection[str] | None, window_ns: tuple[float, float]) -> None:
        self._path, self._fields, self._window_ns = path, fields, window_ns
        self._metadata: dict[str, str] = {}
        self._schemas: dict[int, str] = {}
        self._topics: dict[int, str] = {}
        self._table: TickTable | None = None
        self._events: list[bytes] = []
        self._samples: dict[str, bytearray] = {}
        self._event_bytes = self._heading_bytes = 0

    def take_record(self, opcode: int, body: bytes) -> None:
        fields = Fields(body)
        if opcode == Opcode.METADATA and fields.text() == tick_format.METADATA:
            self._count_heading(body)
            self._metadata |= fields.mapping()
        elif opcode == Opcode.SCHEMA and (number := fields.number(2)) and fields.text() == tick_format.SCHEMA_NAME:
            self._count_heading(body)
            _, self._schemas[number] = fields.text(), fields.text()
        elif opcode == Opcode.CHANNEL:
            number, schema, topic = fields.number(2), fields.number(2), fields.text()
            if topic == tick_format.TOPIC and schema in self._schemas and not self._table:
                if self._metadata:  # so that a later format is named, and its ticks are not called damaged
                    parse_metadata(self._metadata, str(self._path))
                self._table = TickTable(self._schemas[schema], self._fields, self._window_ns)
            if topic in (tick_format.TOPIC, log_events.TOPIC, *_SAMPLE_KINDS):
                self._topics[number] = topic

    def take_messages(self, channel: int, payloads: np.ndarray) -> None:
        topic = self._topics.get(channel)
        if topic == tick_format.TOPIC and self._table:
            self._table.add(payloads)
        elif kind := _SAMPLE_KINDS.get(topic or ""):
            if payloads.shape[1] != kind.dtype.itemsize:
                raise ValueError(f"a message on {topic} has the wrong size")
            if self._fields is None or kind.name in self._fields:
                rows = np.frombuffer(payloads.tobytes(), kind.dtype)
                is_wanted = (rows["flown_ns"] >= self._window_ns[0]) & (rows["flown_ns"] <= self._window_ns[1])
                kept = self._samples.setdefault(kind.topic, bytearray())
                kept += rows[is_wanted].tobytes()
                if len(kept) > MAX_BYTES:
                    raise InputError(f"{self._path} has too many messages on {topic}", "Give --to, to read a part")
        elif topic == log_events.TOPIC:
            self._events += (payload.tobytes() for payload in payloads)
            self._event_bytes += payloads.size
            if len(self._events) > MAX_EVENTS or self._event_bytes > _MAX_EVENT_BYTES:
                limit = f"{MAX_EVENTS:,} events, or {_MAX_EVENT_BYTES >> 20} MiB of them"
                raise InputError(f"{self._path} is past the limit of {limit}", "Cut it shorter with an MCAP tool")

    def _count_heading(self, body: bytes) -> None:
        self._heading_bytes += len(body)
        if self._heading_bytes > _MAX_HEADING_BYTES:
            raise ValueError("its metadata is larger than any flight's")

    def finish(self, scan: Scan) -> FlightLog:
        if not self._metadata:
            raise InputError(f"{self._path} is MCAP, but no flightrt log", "Give a log from `flightrt run --log`")
        facts = parse_metadata(self._metadata, str(self._path))
        if not self._table:
            cause = "is damaged at its start" if scan.damaged_chunks else "ends before its first tick"
            raise InputError(f"{self._path} {cause}", "Copy the log again, or record another flight")
        ticks, dropped = self._table.finish(facts)
        events = [decode_event(message, facts.started_ns) for message in self._events]
        start_ns, end_ns = self._window_ns
        events = sorted((e for e in events if start_ns <= e.flown_ns <= end_ns), key=lambda event: event.flown_ns)
        samples = {k.name: np.frombuffer(self._samples[k.topic], k.dtype) for k in KINDS if k.topic in self._samples}
        return FlightLog(
            self._path, facts, ticks, events, dropped, scan.closed, scan.damaged_chunks, self._table.is_part, samples
        )
