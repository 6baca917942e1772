"""Ticks and events as MCAP."""

import struct
from typing import BinaryIO

import numpy as np
from mcap.writer import Writer

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.runtime.logs import events as log_events
from flightrt.runtime.logs import tick_format
from flightrt.runtime.logs.autopilot_samples import BY_MESSAGE
from flightrt.runtime.logs.events import Event, encode_event, tick_events

_POSE_TOPIC, _POSE_EVERY_NS = "/pose", 20 * MILLISECOND
_POSE = struct.Struct("<III5sI4s7d")
_POSE_SCHEMA = (
    "foxglove_msgs/FrameTransform",
    f"\n{'=' * 80}\n".join(
        [
            "time timestamp\nstring parent_frame_id\nstring child_frame_id\n"
            "geometry_msgs/Vector3 translation\ngeometry_msgs/Quaternion rotation",
            "MSG: geometry_msgs/Vector3\nfloat64 x\nfloat64 y\nfloat64 z",
            "MSG: geometry_msgs/Quaternion\nfloat64 x\nfloat64 y\nfloat64 z\nfloat64 w\n",
        ]
    ).encode(),
)


class LogWriter:
    def __init__(self, stream: BinaryIO, tick_type: np.dtype, metadata: dict[str, str]) -> None:
        self._writer = writer = Writer(stream)
        writer.start(profile="ros1", library="flightrt")
        self.add_metadata(metadata)
        self._ticks, self._events, self._poses = (
            writer.register_channel(topic, "ros1", writer.register_schema(name, "ros1msg", schema))
            for topic, (name, schema) in (
                (tick_format.TOPIC, (tick_format.SCHEMA_NAME, tick_format.schema(tick_type))),
                (log_events.TOPIC, log_events.SCHEMA),
                (_POSE_TOPIC, _POSE_SCHEMA),
            )
        )
        self._last: np.void | None = None
        self._sample_channels: dict[int, int] = {}

    def add_metadata(self, metadata: dict[str, str]) -> None:
        self._writer.add_metadata(tick_format.METADATA, metadata)

    def add_event(self, event: Event, started_ns: int) -> None:
        when_ns = started_ns + event.flown_ns
        self._writer.add_message(self._events, when_ns, encode_event(event, when_ns), when_ns)

    def add_ticks(self, ticks: np.ndarray, started_ns: int) -> None:
        """With the events and poses that they imply. The ticks stay together, so that they are quick to read."""
        if not len(ticks):
            return
        add, packed, size = self._writer.add_message, ticks.tobytes(), ticks.itemsize
        times_ns = ticks["flown_ns"] + started_ns
        for at, when_ns in enumerate(times_ns.tolist()):
            add(self._ticks, when_ns, packed[at * size : (at + 1) * size], when_ns)
        for event in tick_events(ticks, self._last):
            self.add_event(event, started_ns)

        slot_before = -1 if self._last is None else self._last["flown_ns"] // _POSE_EVERY_NS
        due = np.diff(ticks["flown_ns"] // _POSE_EVERY_NS, prepend=slot_before) > 0
        poses = np.hstack([ticks["position_w"][due], np.roll(ticks["attitude"][due], -1, axis=1)])  # w goes last
        for when_ns, pose in zip(times_ns[due].tolist(), poses.tolist(), strict=True):
            add(self._poses, when_ns, _POSE.pack(*divmod(when_ns, SECOND), 5, b"world", 4, b"body", *pose), when_ns)
        self._last = ticks[-1]

    def add_samples(self, samples: list[tuple[int, int, bytes]], started_ns: int) -> None:
        """Those of a kind stay together. A log has a topic only for the kinds that came."""
        writer, channels = self._writer, self._sample_channels
        for when_ns, message, payload in sorted(samples, key=lambda sample: sample[1]):
            kind = BY_MESSAGE[message]
            if message not in channels:
                schema = writer.register_schema(f"flightrt/{kind.name}", "ros1msg", tick_format.schema(kind.dtype))
                channels[message] = writer.register_channel(kind.topic, "ros1", schema)
            writer.add_message(channels[message], when_ns, kind.encode(when_ns - started_ns, payload), when_ns)

    def flush(self) -> None:
        self._writer.flush()  # type: ignore[no-untyped-call]

    def finish(self) -> None:
        self._writer.finish()  # type: ignore[no-untyped-call]
