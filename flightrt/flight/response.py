"""An autopilot's rate loops, measured on its own commands and then on ours, and our gains fitted to them."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from flightrt.compiler.calls import Call, Function
from flightrt.compiler.routines import compile_routines
from flightrt.control.inner_loops import InnerLoops, measure
from flightrt.control.timing import SECOND
from flightrt.firmware_interface.mavlink.telemetry import Telemetry
from flightrt.tracing.records import Struct, allocate
from flightrt.tracing.routine import trace
from flightrt.vehicle.frames import swap_body
from flightrt.vehicle.geometry import Vec3

AXES = ("roll", "pitch", "yaw")


@dataclass(frozen=True)
class MeasuredResponse:
    """How long a step in each rate takes to be half done, or None where too little has moved to tell."""

    roll_s: float | None
    pitch_s: float | None
    yaw_s: float | None

    @property
    def tilt_s(self) -> float:
        return max(self.roll_s or 0.0, self.pitch_s or 0.0)

    def __str__(self) -> str:
        times_s = zip(AXES, (self.roll_s, self.pitch_s, self.yaw_s), strict=True)
        return ", ".join(f"{axis} {f'{s * 1000:.0f} ms' if s else 'not measured'}" for axis, s in times_s)


def _rates_frd(target: Any) -> Vec3:
    return Vec3(target.body_roll_rate, target.body_pitch_rate, target.body_yaw_rate)


@cache
def _compiled() -> Function:
    return compile_routines(trace("measure", measure, loops=InnerLoops(), asked_b=Vec3(), rates_b=Vec3()))[0]


class ResponseMeter:
    def __init__(self, vehicle: Telemetry) -> None:
        self._vehicle, self._loops, self._theirs_b = vehicle, allocate(InnerLoops()), allocate(Vec3())
        self._measure_theirs = self.on(self._theirs_b).run
        self._measured_ns, self._target = 0, None

    def on(self, asked_b: Struct) -> Call:
        """To run after `begin`."""
        return _compiled().bind(self._loops, asked_b, self._vehicle.receiver.state.rotation.rates_b)

    def begin(self, now_ns: int, is_ours: bool = True) -> None:
        loops = self._loops
        loops.dt_s, loops.is_ours, self._measured_ns = (now_ns - self._measured_ns) / SECOND, is_ours, now_ns

    def expect(self, memory: Struct) -> None:
        """The swings that the path in the law's `memory` takes are no ringing."""
        path_b, leaning_b = self._loops.path_b, memory.fed.rates_b
        path_b.x, path_b.y, path_b.z = leaning_b.x, leaning_b.y, leaning_b.z + memory.setpoint.heading_rate_rad_s

    def watch(self, now_ns: int) -> None:
        """While the autopilot flies by itself. Its commands come as samples, and are taken to run straight between."""
        before, target = self._target, self._vehicle.own_target
        if target is before:
            return
        self._target = target
        if before and self._vehicle.is_airborne:
            self.begin(now_ns, is_ours=False)
            asked_b = self._theirs_b
            asked_b.x, asked_b.y, asked_b.z = swap_body(_rates_frd(before) + _rates_frd(target)) / 2
            self._measure_theirs()

    @property
    def response(self) -> MeasuredResponse:
        return MeasuredResponse(*(axis.half_rise_s or None for axis in self._loops.axes))

    def ringing(self, pid_flies: bool) -> str | None:
        """The axis in which an oscillation is growing or stays wide. In roll and pitch the PID gets its turn first."""
        axes = zip(AXES, self._loops.axes, strict=True)
        return next((name for name, axis in axes if axis.is_ringing and (pid_flies or name == "yaw")), None)
