"""A flight's own part in following a stream: it hands set-points to the law, and keeps a record of what went wrong."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import cast

from flightrt.compiler.calls import Function, chain
from flightrt.compiler.routines import compile_routines
from flightrt.control.compiled import CompiledLaw
from flightrt.control.estimator import Estimate
from flightrt.control.stream import Stream, aimed_at
from flightrt.control.stream_compiled import CompiledStream
from flightrt.control.stream_request import StreamFault
from flightrt.control.stream_shaping import Fence, StreamLimits
from flightrt.control.timing import SECOND
from flightrt.flight.setpoints.config import RADIUS_M, StreamConfig
from flightrt.flight.setpoints.mailbox import Feedback, SetpointStream
from flightrt.runtime.logs.events import SETPOINTS, Level
from flightrt.runtime.ring import Ring
from flightrt.tracing.records import store
from flightrt.tracing.routine import trace
from flightrt.vehicle.geometry import Vec3

MAX_EVENTS = 1000
_SETTLING_S = 0.3  # for the vehicle, once the reference is at rest
_STILL_M_S, _PATIENCE_NS = 0.15, 2 * SECOND


@dataclass(frozen=True)
class StreamEvent:
    time_s: float
    fault: str
    """From here on, or "none" once the set-points are followed again."""


@dataclass(frozen=True)
class StreamReport:
    source: str
    received: int
    rejected: int
    """Frames on the port whose signature was missing, wrong or old. They change nothing."""
    radius_m: float
    floor_m: float
    """In the flight's own frame, as its log has positions."""
    faults: dict[str, int]
    """How often each began."""
    events: list[StreamEvent]
    """The first `MAX_EVENTS`."""

    def __str__(self) -> str:
        words = f"{self.received:,} from {self.source}" if self.received else f"none came from {self.source}"
        return words + f"; {self.rejected:,} more were not signed with the key" * bool(self.rejected)


def _feed_back(stream: Stream, estimate: Estimate, feedback: Feedback) -> None:
    translation, rotation = estimate.translation, estimate.rotation
    feedback.is_flying, feedback.fault = estimate.has_translation & estimate.has_rotation, stream.status.fault
    feedback.position_w, feedback.velocity_w = translation.position_w - stream.origin_w, translation.velocity_w
    feedback.attitude, feedback.rates_b = rotation.attitude, rotation.rates_b


@cache
def _compiled(rotors: int) -> Function:
    estimate = Estimate(rotors_g=[1.0] * rotors)
    return compile_routines(trace("feed_back", _feed_back, stream=Stream(), estimate=estimate, feedback=Feedback()))[0]


class Steering:
    """It makes the stream the law's producer. With a `home_w`, the vehicle goes there until the first set-point."""

    def __init__(
        self, config: StreamConfig, law: CompiledLaw, limits: StreamLimits, ring: Ring | None, home_w: Vec3 | None
    ) -> None:
        self._config, self._ring, self.limits = config, ring, limits
        self.mailbox = (
            config.source if isinstance(config.source, SetpointStream) else config.relayed or SetpointStream()
        )
        self.take: Callable[[int], bytes | None] = self.mailbox.take
        """Gives the request that has come since the last tick, if one has."""
        fence = Fence(config.radius_m or RADIUS_M, config.floor_m or 0.0, has_floor=config.floor_m is not None)
        stream = Stream(limits, fence)
        if home_w:
            stream.fence, stream.tracks = Fence(*config.simulated_fence, home_w, True), aimed_at(home_w)
        self._stream = compiled = CompiledStream(law, stream)
        self._inbox, self._status, estimate = compiled.inbox, compiled.status, law.memory.estimate
        feeding = _compiled(len(estimate.rotors_g)).bind(compiled.memory, estimate, self.mailbox.shared.feedback)
        law.produce_with(chain([compiled.producer, feeding]))
        self._velocity_w = estimate.translation.velocity_w
        self._received = self._fault = self._flown_ns = self._moving_ns = 0
        self._rejected = self.mailbox.shared.rejected
        self._faults: Counter[str] = Counter()
        self._events: list[StreamEvent] = []

    def place(self, radius_m: float, floor_m: float) -> None:
        """For a link that learns its space only as it takes the vehicle."""
        store(self._stream.memory.fence, Fence(radius_m, floor_m))

    def move_origin(self, origin_w: Vec3) -> None:
        store(self._stream.memory.origin_w, origin_w)

    def steer(self, flown_ns: int, now_ns: int) -> None:
        """Call it before each tick."""
        if request := self.take(now_ns):
            self._inbox[:] = request
            self._received += 1
        if self._status.fault != self._fault:
            self._note()
        self._flown_ns = flown_ns

    def _note(self) -> None:
        self._fault = fault = StreamFault(int(self._status.fault))
        if fault:
            self._faults[fault.name.lower()] += 1
        if len(self._events) < MAX_EVENTS:
            self._events.append(StreamEvent(self._flown_ns / SECOND, fault.name.lower()))
        if ring := self._ring:
            level = Level.WARNING if fault else Level.INFO
            ring.note(ring.shared.started_ns + self._flown_ns, level, SETPOINTS, fault.sentence)

    @property
    def stopping_ns(self) -> int:
        return round((float(self._status.stopping_s) + _SETTLING_S) * SECOND)

    def has_settled(self) -> bool:
        """Call it on each tick of a halt. In gusts the vehicle may never be still, so it is not waited for long."""
        if not self._status.is_at_rest:
            self._moving_ns = self._flown_ns
            return False
        is_still = cast(float, Vec3.of(self._velocity_w).norm()) < _STILL_M_S
        self._moving_ns = self._moving_ns or self._flown_ns
        return is_still or self._flown_ns - self._moving_ns > _PATIENCE_NS

    def report(self) -> StreamReport:
        if self._status.fault != self._fault:
            self._note()
        fence, rejected = self._stream.memory.fence, self.mailbox.shared.rejected - self._rejected
        bounds = round(fence.radius_m, 3), round(fence.floor_m, 3)
        return StreamReport(self._config.name, self._received, rejected, *bounds, dict(self._faults), [*self._events])

    def close(self) -> None:
        self.mailbox.shared.feedback.is_flying = False
