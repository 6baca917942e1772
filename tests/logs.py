"""Flight logs for tests, written by the real recorder's code in this process, and then edited at will."""

import dataclasses
from contextlib import closing

import numpy as np

from flightrt.control.timing import SECOND
from flightrt.flight.flight import Flight
from flightrt.flight.recording import flight_metadata
from flightrt.runtime.clock import VirtualClock
from flightrt.runtime.logs import tick_format
from flightrt.runtime.logs.metadata import encode_metadata
from flightrt.runtime.logs.writer import LogWriter
from flightrt.runtime.ring import Ring

STARTED_NS = 1_700_000_000 * SECOND


@dataclasses.dataclass
class Flown:
    ticks: np.ndarray
    facts: dict

    def write(self, path, ticks=None, events=(), chunk=125, **facts):
        ticks = self.ticks if ticks is None else ticks
        with open(path, "wb") as stream:  # noqa: PTH123
            writer = LogWriter(stream, ticks.dtype, {**self.facts, "started_ns": str(STARTED_NS), **facts})
            for at in range(0, len(ticks), chunk):
                writer.add_ticks(ticks[at : at + chunk], STARTED_NS)
                writer.flush()
            for event in events:
                writer.add_event(event, STARTED_NS)
            writer.finish()
        return path


def flown(config, clock=None):
    """Up to a ring's worth of ticks."""
    with closing(Ring(config.shape)) as ring, closing(Flight(config, clock or VirtualClock(), ring)) as flight:
        flight.fly()
        ring.shared.finished = True
        return Flown(tick_format.pack(ring.take()), encode_metadata(flight_metadata(config, True, None)))
