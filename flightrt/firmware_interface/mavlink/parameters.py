"""Reading an autopilot's parameters, and changing one with a read-back."""

import math
import struct
from collections.abc import Collection
from dataclasses import dataclass

from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.messages import mavlink
from flightrt.firmware_interface.mavlink.session import Session

_FLOAT, _INTEGER = struct.Struct("<f"), struct.Struct("<i")
_ATTEMPTS = 10


@dataclass(frozen=True)
class Parameter:
    name: str
    value: float
    kind: int


class Parameters:
    def __init__(self, session: Session, integers_as_bits: bool) -> None:
        """PX4 puts an integer's own bits in the float field, where ArduPilot converts the number."""
        self._session, self._integers_as_bits = session, integers_as_bits
        self._heard = session.vehicle.parameters

    def _is_bits(self, kind: int) -> bool:
        return self._integers_as_bits and kind != mavlink.MAV_PARAM_TYPE_REAL32

    def read(self, names: Collection[str]) -> dict[str, Parameter]:
        """Those of `names` that it has."""
        for name in names:
            self._heard.pop(name, None)

        def missing() -> list[str]:
            return [name for name in names if name not in self._heard]

        for _ in range(_ATTEMPTS):
            for name in missing():
                self._session.tell(messages.PARAM_REQUEST_READ, param_id=name.encode(), param_index=-1)
                self._session.wait(lambda name=name: name in self._heard, 0.02)  # type: ignore[misc]
            if self._session.wait(lambda: not missing(), 0.15):
                break
        return {name: self._decode(name) for name in names if name in self._heard}

    def _decode(self, name: str) -> Parameter:
        raw, kind = self._heard[name]
        return Parameter(name, (_INTEGER if self._is_bits(kind) else _FLOAT).unpack(raw)[0], kind)

    def write(self, parameter: Parameter, value: float) -> bool:
        """True once the autopilot reports the new value."""
        name, kind = parameter.name, parameter.kind
        field = _FLOAT.unpack(_INTEGER.pack(int(value)))[0] if self._is_bits(kind) else value
        for _ in range(_ATTEMPTS):
            self._session.tell(messages.PARAM_SET, param_id=name.encode(), param_value=field, param_type=kind)
            self._session.pause(0.05)
            stored = self.read([name]).get(name)
            if stored and math.isclose(stored.value, value, rel_tol=1e-5):
                return True
        return False
