"""The newest attitude and position from an autopilot, each with its true age."""

from functools import cache

from flightrt.compiler.calls import Function
from flightrt.compiler.routines import compile_routines
from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.firmware_interface.mavlink.alignment import Alignment, Inbox, align
from flightrt.tracing.records import Struct, allocate, store
from flightrt.tracing.routine import trace
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Pose, State

_STAMP_BYTES, _STAMPS = 4, 2**32
_DRIFT = 100  # the two clocks may part by one part in this many


@cache
def _compiled() -> Function:
    return compile_routines(trace("align", align, inbox=Inbox(), alignment=Alignment(), state=State(), pose=Pose()))[0]


class Stream:
    """One of the two messages. Only a sample with a later stamp than any before is taken."""

    def __init__(self, wire: Struct, arrival: Struct) -> None:
        self._wire, self._arrival = memoryview(wire).cast("B"), arrival
        self._end = _STAMP_BYTES + len(self._wire)
        self._stamp_ms = self._arrived_ns = 0
        self.sampled_ns = -(2**62)
        """When the newest sample would have got here, had it met the least delay seen."""
        self.count = 0
        self.not_before_ns = self.sampled_ns
        """A time at which the link is known to have had no backlog."""

    def take(self, payload: bytes, now_ns: int) -> None:
        stamp_ms = int.from_bytes(payload[:_STAMP_BYTES], "little")
        gap_ms = (stamp_ms - self._stamp_ms) % _STAMPS if self.count else 1000
        if not 0 < gap_ms < _STAMPS // 2:
            return  # a duplicate, one that was overtaken, or one from after a reboot
        # Time in a queue counts as age: a link that falls behind shows it, although samples keep coming.
        expected_ns = self.sampled_ns + gap_ms * MILLISECOND + (now_ns - self._arrived_ns) // _DRIFT
        self.sampled_ns = min(max(expected_ns, self.not_before_ns), now_ns) if self.count else now_ns
        self._stamp_ms, self._arrived_ns = stamp_ms, now_ns
        self._wire[:] = payload.ljust(self._end, b"\0")[_STAMP_BYTES : self._end]
        self._arrival.gap_s += gap_ms / 1000
        self.count += 1


class StateReceiver:
    def __init__(self) -> None:
        self.state, self.pose = allocate(State()), allocate(Pose())
        inbox, self.alignment = allocate(Inbox()), allocate(Alignment())
        self._attitude_arrival, self._position_arrival = inbox.attitude_arrival, inbox.position_arrival
        self.attitude = Stream(inbox.attitude, self._attitude_arrival)
        self.position = Stream(inbox.position, self._position_arrival)
        self._swing = self.alignment.swing
        self._align = _compiled().bind(inbox, self.alignment, self.state, self.pose).run

    def refresh(self, now_ns: int) -> None:
        """Put what has arrived into `state` and `pose`."""
        self._attitude_arrival.age_s = (now_ns - self.attitude.sampled_ns) / SECOND
        self._position_arrival.age_s = (now_ns - self.position.sampled_ns) / SECOND
        self._align()

    def centre(self, keep_north: bool = False) -> None:
        """Make where the vehicle is the origin and the autopilot's present north ours, and count jumps from here."""
        store(self.alignment.turn, Quat())
        self._align()
        shift_w = self.alignment.shift_w
        store(shift_w, Vec3.of(shift_w) - Vec3.of(self.pose.position_w))
        self.alignment.jumps, self.alignment.keeps_north = 0, keep_north
        self._align()

    def heading_jump(self) -> Quat | None:
        """While north is kept: what the autopilot's own heading has jumped by since the last call, if it has."""
        if not self._swing.z:
            return None
        jump = Quat.of(self._swing)
        store(self._swing, Quat())
        return jump

    @property
    def jumps(self) -> int:
        return int(self.alignment.jumps)

    @property
    def age_s(self) -> float:
        return float(max(self._attitude_arrival.age_s, self._position_arrival.age_s))
