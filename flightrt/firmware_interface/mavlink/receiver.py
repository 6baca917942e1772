"""The newest attitude and position from an autopilot, each with its true age."""

import ctypes
from functools import cache

from flightrt.compiler.calls import Function, chain
from flightrt.compiler.routines import compile_routines
from flightrt.firmware_interface.mavlink.alignment import Alignment, Inbox, align
from flightrt.firmware_interface.mavlink.intake import SAMPLE_BYTES, Stream, compiled_intake
from flightrt.tracing.records import Struct, allocate, store
from flightrt.tracing.routine import trace
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Pose, State

_LONG_AGO = -(2**62)


@cache
def _compiled() -> Function:
    return compile_routines(trace("align", align, inbox=Inbox(), alignment=Alignment(), state=State(), pose=Pose()))[0]


class Samples(Stream):
    def __init__(self, wire: Struct, arrival: Struct, now: ctypes.c_int64) -> None:
        super().__init__(sampled_ns=_LONG_AGO, not_before_ns=_LONG_AGO, heard_ns=_LONG_AGO)
        self.wire, self.floats = ctypes.addressof(wire), ctypes.sizeof(wire) // 4
        self.gap_s = ctypes.addressof(arrival) + type(arrival).gap_s.offset
        self.age_s = ctypes.addressof(arrival) + type(arrival).age_s.offset
        self._targets, self._now, self._payload = (wire, arrival), now, (ctypes.c_char * SAMPLE_BYTES)()
        self._take = compiled_intake().take.bind(self, self._payload, now).run

    def take(self, payload: bytes, now_ns: int) -> None:
        self._now.value, self._payload.raw = now_ns, payload[:SAMPLE_BYTES].ljust(SAMPLE_BYTES, b"\0")
        self._take()


class StateReceiver:
    def __init__(self) -> None:
        self.state, self.pose = allocate(State()), allocate(Pose())
        inbox, self.alignment = allocate(Inbox()), allocate(Alignment())
        self._attitude_arrival, self._position_arrival = inbox.attitude_arrival, inbox.position_arrival
        self._now = now = ctypes.c_int64()
        self.attitude = Samples(inbox.attitude, self._attitude_arrival, now)
        self.position = Samples(inbox.position, self._position_arrival, now)
        self._swing = self.alignment.swing
        aligning = _compiled().bind(inbox, self.alignment, self.state, self.pose)
        ageing = (compiled_intake().age.bind(stream, now) for stream in (self.attitude, self.position))
        self._align, self._refresh = aligning.run, chain([*ageing, aligning]).run

    def refresh(self, now_ns: int) -> None:
        """Put what has arrived into `state` and `pose`."""
        self._now.value = now_ns
        self._refresh()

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
