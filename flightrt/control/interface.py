"""What a user's program gives the flight law and gets back, and the way between those and native memory."""

import ctypes
import math
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flightrt.compiler.calls import Call, Function
from flightrt.compiler.gather import gatherer
from flightrt.compiler.routines import compile_routines
from flightrt.control.faults import Abort, Fault
from flightrt.control.stream import StreamStatus
from flightrt.control.stream_request import StreamFault, pack_request
from flightrt.control.supervisor import Status
from flightrt.errors import InputError, one_line
from flightrt.policies.contract import Contract
from flightrt.tracing.records import Struct, allocate
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import Scalar
from flightrt.vehicle import state as records
from flightrt.vehicle.geometry import Quat, Vec3


class State(NamedTuple):
    """One sample, in SI units. The world is z-up and the body forward-left-up. Each part is an array or a list."""

    position_w: ArrayLike
    velocity_w: ArrayLike
    attitude: ArrayLike
    """The unit quaternion w, x, y, z that turns body into world."""
    rates_b: ArrayLike
    specific_force_b: ArrayLike | None = None
    """The accelerometer, which reads (0, 0, 9.81) in a hover. Only an actor that observes it needs it."""
    age_s: float = 0.0
    """How long ago it was measured."""


@dataclass(frozen=True)
class Setpoint:
    """Where to be, or how to move, now. Give a position, a velocity or both: the rest is optional.

    A position alone stays in force, and may be far off. One that moves is trailed by about half a second, unless its
    velocity is given. Motion is carried on for half a second at most.
    """

    position_w: ArrayLike | None = None
    velocity_w: ArrayLike | None = None
    acceleration_w: ArrayLike | None = None
    heading_rad: float | None = None
    """From x towards y. With neither this nor its rate, the vehicle keeps the heading that it has."""
    heading_rate_rad_s: float | None = None
    request: bytes = field(init=False, repr=False, compare=False)
    """All of that, as the flight law reads it."""

    def __post_init__(self) -> None:
        if self.position_w is None and self.velocity_w is None:
            raise InputError("The set-point has no position and no velocity", "Give position_w, velocity_w or both")
        position = *self._checked("position_w", 3), *self._checked("heading_rad", 1)
        velocity = *self._checked("velocity_w", 3), *self._checked("heading_rate_rad_s", 1)
        acceleration = *self._checked("acceleration_w", 3), None
        object.__setattr__(self, "request", pack_request(position, velocity, acceleration))

    def _checked(self, name: str, size: int) -> tuple[float | None, ...]:
        if (given := getattr(self, name)) is None:
            return (None,) * size
        numbers = tuple(_numbers(f"Setpoint.{name}", given, size))
        object.__setattr__(self, name, numbers if size > 1 else numbers[0])
        return numbers

    @property
    def is_place(self) -> bool:
        """It is a position and no more."""
        return self.velocity_w is self.acceleration_w is self.heading_rad is self.heading_rate_rad_s is None


def check_setpoint(given: object) -> None:
    if not isinstance(given, Setpoint):
        raise InputError(f"The set-point is a {type(given).__name__}", "Give flightrt.Setpoint(position_w)")


class Command:
    """What one step asks of the vehicle. Later steps do not change it."""

    __slots__ = ("_values",)

    def __init__(self, values: NDArray[np.float64]) -> None:
        self._values = values  # as `_publish` lays them out

    @property
    def thrust_m_s2(self) -> float:
        """Along the body's z axis, over the airframe's mass. A hover takes 9.81."""
        return self._values.item(2)

    @property
    def rates_b(self) -> NDArray[np.float64]:
        """Roll, pitch and yaw rate in rad/s. A per-rotor actor has no such set-point, so fly that by `rotors`."""
        return self._values[3:6]

    @property
    def rotors(self) -> NDArray[np.float64]:
        """Each rotor's share of its full thrust, from 0 to 1, in the airframe's order."""
        return self._values[7:]

    @property
    def pilot(self) -> Literal["actor", "pid"]:
        return "pid" if self._values.item(0) else "actor"

    @property
    def cause(self) -> str | None:
        """Why the PID flies, if it does."""
        return str(Fault(int(cause))) if (cause := self._values.item(0)) else None

    @property
    def ok(self) -> bool:
        """False once the law has given up, and from then on. Give the vehicle to another controller."""
        return not self._values.item(1)

    @property
    def failure(self) -> str | None:
        """Why the law has given up, if it has."""
        return str(Abort(int(abort))) if (abort := self._values.item(1)) else None

    @property
    def setpoint_fault(self) -> str | None:
        """Why the set-points are not being followed as they were given, if they are not."""
        return str(StreamFault(int(fault))) if (fault := self._values.item(6)) else None

    def __repr__(self) -> str:
        names = ("thrust_m_s2", "rates_b", "rotors", "pilot", "ok")
        return f"Command({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


_SIZES = (3, 3, 4, 3, 3, 1)  # of the fields of `State`
_UNMEASURED = (math.nan,) * 3


@dataclass
class _Doubles:
    REAL = ctypes.c_double
    values: list[Scalar]


def _accept(given: _Doubles, state: records.State) -> None:
    values, age_s = given.values, given.values[16]
    state.translation = records.Translation(Vec3(*values[0:3]), Vec3(*values[3:6]), age_s)
    state.rotation = records.Rotation(Quat(*values[6:10]), Vec3(*values[10:13]), Vec3(*values[13:16]), age_s)


def _publish(command: records.Command, status: Status, stream: StreamStatus, published: _Doubles) -> None:
    thrust_m_s2, rates_b, rotors = command.thrust_m_s2, command.rates_b, command.rotors
    published.values = [status.cause, status.abort, thrust_m_s2, *rates_b, stream.fault, *rotors]


@cache
def _compiled_accept() -> Function:
    given = _Doubles([0.0] * sum(_SIZES))
    return compile_routines(trace("accept", _accept, given=given, state=records.State()))[0]


@cache
def _compiled_publish(rotors: int) -> Function:
    command, published = records.Command.blank(rotors), _Doubles([0.0] * (7 + rotors))
    routine = trace("publish", _publish, command=command, status=Status(), stream=StreamStatus(), published=published)
    return compile_routines(routine)[0]


class StatePort:
    """`take(state)`, or `take_slowly` if that gives False, and then `accept` put a user's state in a struct."""

    def __init__(self, contract: Contract, state: Struct) -> None:
        given = allocate(_Doubles([0.0] * sum(_SIZES)))
        self._values = np.frombuffer(given, np.float64)
        self._needs_force = contract.observes("specific_force")
        self.accept: Call = _compiled_accept().bind(given, state)
        self.take = gatherer(State, _SIZES, self._values, {} if self._needs_force else {4: _UNMEASURED})

    def take_slowly(self, state: State | None) -> None:
        """Any other form of numbers. None stands for a missing sample."""
        if state is None:
            self._values[:] = math.nan
            return
        if not isinstance(state, State):
            raise InputError(f"The state is a {type(state).__name__}", "Give a flightrt.State")
        if state.specific_force_b is None:
            if self._needs_force:
                raise InputError("This actor observes the accelerometer", "Give the State a specific_force_b")
            state = state._replace(specific_force_b=_UNMEASURED)
        parts = zip(State._fields, state, _SIZES, strict=True)
        self._values[:] = [value for name, part, size in parts for value in _numbers(f"State.{name}", part, size)]


class CommandPort:
    """After `publish`, `Command(values.copy())` is the struct `command` in a user's form."""

    def __init__(self, command: Struct, status: Struct, stream: Struct | None = None) -> None:
        stream = stream or allocate(StreamStatus())
        published = allocate(_Doubles([0.0] * (7 + len(command.rotors))))
        self.values = np.frombuffer(published, np.float64)
        self.publish: Call = _compiled_publish(len(command.rotors)).bind(command, status, stream, published)


def _numbers(name: str, given: Any, size: int) -> list[float]:
    remedy = "Give one number" if size == 1 else f"Give {size} numbers" + (", as w, x, y, z" if size == 4 else "")
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of numbers ({one_line(error)})", remedy) from None
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} is {given!r:.60}, which is not made of real numbers", remedy)
    if array.size != size or max(array.shape, default=1) != size:
        raise InputError(f"{name} has shape {array.shape}", remedy)
    return [float(value) for value in array.flat]
