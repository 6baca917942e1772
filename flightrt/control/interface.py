"""What a user's program gives the flight law and gets back, and the way between those and native memory."""

import ctypes
import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flightrt.compiler.calls import Call, Function
from flightrt.compiler.gather import gatherer
from flightrt.compiler.routines import compile_routines
from flightrt.control.faults import Abort, Fault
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
    """A place to go to and hold. The law eases the way there, so it may be far off and may change on any step."""

    position_w: ArrayLike

    def __post_init__(self) -> None:
        object.__setattr__(self, "position_w", tuple(_numbers("Setpoint.position_w", self.position_w, 3)))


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
        return self._values[6:]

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


def _publish(command: records.Command, status: Status, published: _Doubles) -> None:
    published.values = [status.cause, status.abort, command.thrust_m_s2, *command.rates_b, *command.rotors]


@cache
def _compiled_accept() -> Function:
    given = _Doubles([0.0] * sum(_SIZES))
    return compile_routines(trace("accept", _accept, given=given, state=records.State()))[0]


@cache
def _compiled_publish(rotors: int) -> Function:
    command, published = records.Command.blank(rotors), _Doubles([0.0] * (6 + rotors))
    return compile_routines(trace("publish", _publish, command=command, status=Status(), published=published))[0]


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

    def __init__(self, command: Struct, status: Struct) -> None:
        published = allocate(_Doubles([0.0] * (6 + len(command.rotors))))
        self.values = np.frombuffer(published, np.float64)
        self.publish: Call = _compiled_publish(len(command.rotors)).bind(command, status, published)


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
