"""SET_POSITION_TARGET_LOCAL_NED from a user's program as a set-point, and what that program is told in return.

The frames mean what they do in ArduCopter's `handle_message_set_position_target_local_ned`. The mask is read axis by
axis, as in PX4's, so that a level velocity can go with a height.
"""

import math
from typing import Any, cast

from flightrt.control.interface import State
from flightrt.control.stream_request import StreamFault, pack_request
from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.framing import Reader, Writer, version_1_frames
from flightrt.firmware_interface.mavlink.messages import Message, mavlink
from flightrt.firmware_interface.mavlink.signing import Signer
from flightrt.vehicle.frames import swap_attitude, swap_body, swap_world
from flightrt.vehicle.geometry import Quat, Vec3

_FRAMES = {  # whether a position counts from the vehicle, and whether the axes turn with its heading
    mavlink.MAV_FRAME_LOCAL_NED: (False, False),
    mavlink.MAV_FRAME_LOCAL_OFFSET_NED: (True, False),
    mavlink.MAV_FRAME_BODY_NED: (True, True),
    mavlink.MAV_FRAME_BODY_OFFSET_NED: (True, True),
    mavlink.MAV_FRAME_BODY_FRD: (True, True),
}
_BITS = {"x": 0, "y": 1, "z": 2, "vx": 3, "vy": 4, "vz": 5, "afx": 6, "afy": 7, "afz": 8, "yaw": 10, "yaw_rate": 11}
_UNSUPPORTED, _GARBAGE = (pack_request(fault=fault) for fault in (StreamFault.UNSUPPORTED, StreamFault.INVALID))
_LINK = 2  # for signing: the control process and its standby have the first two


def to_request(target: Any) -> bytes:
    if target.coordinate_frame not in _FRAMES:
        return _UNSUPPORTED
    is_offset, is_turned = _FRAMES[target.coordinate_frame]

    def given(name: str, sign: float = 1.0) -> float | None:
        return None if target.type_mask >> _BITS[name] & 1 else sign * getattr(target, name)

    def vector(prefix: str) -> list[float | None]:
        x, y, z = (prefix + axis for axis in "xyz")
        return [given(x), given(y, -1), given(z, -1)] if is_turned else [given(y), given(x), given(z, -1)]

    position, velocity, acceleration, heading = vector(""), vector("v"), vector("af"), given("yaw", -1)
    is_force = target.type_mask & mavlink.POSITION_TARGET_TYPEMASK_FORCE_SET
    for place, pace, push in zip(position, velocity, acceleration, strict=True):
        if push is not None and (is_force or place is pace is None):
            return _UNSUPPORTED
    position.append(heading if heading is None or is_turned else heading + math.pi / 2)
    velocity.append(given("yaw_rate", -1))
    if all(part is None for part in (*position, *velocity)):
        return _UNSUPPORTED
    return pack_request(position, velocity, [*acceleration, None], is_offset=is_offset, is_turned=is_turned)


class TargetPort:
    """With a `key`, what is not signed with it changes nothing. With a `system`, nor does what is for another."""

    def __init__(self, key: bytes | None, system: int | None) -> None:
        self._signer, self._system = Signer(key, _LINK) if key else None, system
        self._writer = Writer(system or 1, mavlink.MAV_COMP_ID_AUTOPILOT1, self._signer)
        self.rejected = 0

    def read(self, datagram: bytes) -> tuple[bool, bytes | None]:
        """Whether it holds a sound frame, and its last request, if it has one."""
        frames = Reader(self._signer).frames(datagram)
        if not (frames or self._signer):
            frames = version_1_frames(datagram)
        if not frames:
            self.rejected += bool(self._signer)
            return False, None if self._signer or _is_unknown_message(datagram) else _GARBAGE
        kind = messages.SET_POSITION_TARGET_LOCAL_NED
        targets = [kind.decode(payload) for number, *_, payload in frames if number == kind.id]
        targets = [target for target in targets if not self._system or target.target_system in (0, self._system)]
        return True, to_request(targets[-1]) if targets else None

    def _frame(self, message: Message, **fields: object) -> bytes:
        return self._writer.frame(message.id, message.encode(**fields))

    def heartbeat(self, is_flying: bool) -> bytes:
        return self._frame(
            messages.HEARTBEAT,
            type=mavlink.MAV_TYPE_QUADROTOR,
            autopilot=mavlink.MAV_AUTOPILOT_GENERIC,
            base_mode=(mavlink.MAV_MODE_FLAG_SAFETY_ARMED | mavlink.MAV_MODE_FLAG_GUIDED_ENABLED) * is_flying,
            system_status=mavlink.MAV_STATE_ACTIVE if is_flying else mavlink.MAV_STATE_STANDBY,
            mavlink_version=3,
        )

    def state(self, state: State, time_ms: int) -> bytes:
        position_w, velocity_w, attitude, rates_b = cast(Any, state[:4])
        motion = *swap_world(Vec3(*position_w)), *swap_world(Vec3(*velocity_w))
        turning = *swap_attitude(Quat(*attitude)), *swap_body(Vec3(*rates_b))
        names = ("x", "y", "z", "vx", "vy", "vz"), ("q1", "q2", "q3", "q4", "rollspeed", "pitchspeed", "yawspeed")
        parts = zip((messages.LOCAL_POSITION_NED, messages.ATTITUDE_QUATERNION), names, (motion, turning), strict=True)
        return b"".join(
            self._frame(message, time_boot_ms=time_ms % 2**32, **dict(zip(fields, values, strict=True)))
            for message, fields, values in parts
        )

    def warning(self, words: str) -> bytes:
        return self._frame(messages.STATUSTEXT, severity=mavlink.MAV_SEVERITY_WARNING, text=words.encode())


def _is_unknown_message(datagram: bytes) -> bool:
    """One whole unsigned MAVLink 2 frame, of a dialect whose checksums we do not have."""
    is_framed = len(datagram) > 1 and datagram[0] == 0xFD and len(datagram) == datagram[1] + 12
    return is_framed and int.from_bytes(datagram[7:10], "little") not in messages.CRC_EXTRAS
