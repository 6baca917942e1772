"""The MAVLink messages that flightrt uses. pymavlink defines them; here they are plain tuples, which are quicker."""

from collections import namedtuple
from typing import Any

from pymavlink.dialects.v20 import all as mavlink

__all__ = ["CRC_EXTRAS", "Message", "mavlink", "text_of"]

CRC_EXTRAS = {number: bytes([kind.crc_extra]) for number, kind in mavlink.mavlink_map.items()}


class Message:
    def __init__(self, name: str) -> None:
        self.name = name
        self.id: int = getattr(mavlink, f"MAVLINK_MSG_ID_{name}")
        kind = mavlink.mavlink_map[self.id]
        self.layout = kind.unpacker
        types = dict(zip(kind.fieldnames, kind.fieldtypes, strict=True))
        names = []
        for field, length in zip(kind.ordered_fieldnames, kind.array_lengths, strict=True):
            names += [f"{field}{n}" for n in range(length)] if length and types[field] != "char" else [field]
        self._tuple: Any = namedtuple(name, names, defaults=self.layout.unpack(bytes(self.layout.size)))  # type: ignore[misc]

    def decode(self, payload: bytes) -> Any:
        """MAVLink 2 trims trailing zeros, and a newer sender may add fields."""
        return self._tuple._make(self.layout.unpack_from(payload.ljust(self.layout.size, b"\0")))

    def encode(self, **fields: object) -> bytes:
        """Fields that are not given are zero."""
        return bytes(self.layout.pack(*self._tuple(**fields)))


ALTITUDE = Message("ALTITUDE")
ATTITUDE_QUATERNION = Message("ATTITUDE_QUATERNION")
ATTITUDE_TARGET = Message("ATTITUDE_TARGET")
AUTOPILOT_VERSION = Message("AUTOPILOT_VERSION")
COMMAND_ACK = Message("COMMAND_ACK")
COMMAND_LONG = Message("COMMAND_LONG")
CURRENT_MODE = Message("CURRENT_MODE")
ESTIMATOR_STATUS = Message("ESTIMATOR_STATUS")
EXTENDED_SYS_STATE = Message("EXTENDED_SYS_STATE")
GLOBAL_POSITION_INT = Message("GLOBAL_POSITION_INT")
HEARTBEAT = Message("HEARTBEAT")
LOCAL_POSITION_NED = Message("LOCAL_POSITION_NED")
PARAM_REQUEST_READ = Message("PARAM_REQUEST_READ")
PARAM_SET = Message("PARAM_SET")
PARAM_VALUE = Message("PARAM_VALUE")
RC_CHANNELS = Message("RC_CHANNELS")
SCALED_IMU = Message("SCALED_IMU")
SERVO_OUTPUT_RAW = Message("SERVO_OUTPUT_RAW")
SET_ATTITUDE_TARGET = Message("SET_ATTITUDE_TARGET")
SET_POSITION_TARGET_LOCAL_NED = Message("SET_POSITION_TARGET_LOCAL_NED")
STATUSTEXT = Message("STATUSTEXT")
SYS_STATUS = Message("SYS_STATUS")
TIMESYNC = Message("TIMESYNC")


def text_of(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
