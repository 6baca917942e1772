"""Finding the autopilot on a link, and asking it for the streams that a flight needs and the line can carry."""

import math

from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.ardupilot import ARDUPILOT
from flightrt.firmware_interface.mavlink.messages import Message, mavlink
from flightrt.firmware_interface.mavlink.profile import AutopilotProfile
from flightrt.firmware_interface.mavlink.px4 import PX4
from flightrt.firmware_interface.mavlink.session import Order, Session
from flightrt.firmware_interface.mavlink.signing import SIGNATURE_BYTES
from flightrt.firmware_interface.transport import Address

MIN_STATE_HZ, FULL_STATE_HZ = 100, 250
MODE_HZ = 20
SLOW_STREAMS = {
    messages.ATTITUDE_TARGET: 20,
    messages.GLOBAL_POSITION_INT: 5,
    messages.EXTENDED_SYS_STATE: 5,
    messages.SYS_STATUS: 2,
}

# Whole frames, as they usually are once their trailing zeros are trimmed.
_ATTITUDE_BYTES, _POSITION_BYTES, _SETPOINT_BYTES, _OTHER_BYTES = 44, 40, 51, 35
_ECHO_HZ = 20
_USABLE = 0.85  # of a line, before it starts to queue
_BITS_PER_BYTE = 10


def state_rate_hz(baud: int | None, signed: bool, loop_hz: float) -> int:
    """How often to ask for attitude and position. Refuses a line that cannot carry enough, either way."""
    if baud is None:
        return FULL_STATE_HZ
    signature = SIGNATURE_BYTES if signed else 0
    line = baud // _BITS_PER_BYTE
    pair = _ATTITUDE_BYTES + _POSITION_BYTES + 2 * signature
    others = (MODE_HZ + _ECHO_HZ + sum(SLOW_STREAMS.values())) * (_OTHER_BYTES + signature)
    state_hz = math.floor((line * _USABLE - others) / pair)
    if state_hz < MIN_STATE_HZ:
        needed = math.ceil((MIN_STATE_HZ * pair + others) / _USABLE)
        raise InputError(
            f"{baud} baud carries {line:,} bytes a second, which at {pair} bytes for attitude and position is "
            f"{line // pair} Hz with nothing else; flightrt needs {MIN_STATE_HZ} Hz, or "
            f"{needed:,} bytes a second with its other messages and a margin",
            "Set both ends to 921600 baud",
        )
    setpoint = _SETPOINT_BYTES + signature
    if loop_hz * setpoint > line * _USABLE:
        raise InputError(
            f"{loop_hz:g} setpoints a second of {setpoint} bytes are {loop_hz * setpoint:,.0f} bytes, and {baud} "
            f"baud carries {line:,}",
            f"Raise the baud rate, or lower --rate to {math.floor(line * _USABLE / setpoint)}",
        )
    return min(state_hz, FULL_STATE_HZ)


HEARTBEAT_WAIT_S = 4.0
FRAME_TYPES = {4: mavlink.MAV_TYPE_QUADROTOR, 6: mavlink.MAV_TYPE_HEXAROTOR, 8: mavlink.MAV_TYPE_OCTOROTOR}
"""By the number of rotors."""
PROFILES = {mavlink.MAV_AUTOPILOT_PX4: PX4, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: ARDUPILOT}

_WHERE_TO_LOOK = {
    "serial": "Check the baud rate, the wiring, and that the port is set to MAVLink 2",
    "udpin": "Check that the autopilot sends MAVLink 2 to this address and port, or use udpout",
    "udpout": "Check that the autopilot listens on that port, and that nothing else reached it first",
    "tcp": "Check that the port speaks MAVLink 2, and that the autopilot has finished starting",
}


def connect(session: Session, address: Address) -> AutopilotProfile:
    vehicle = session.vehicle
    if not session.wait(lambda: vehicle.system >= 0, HEARTBEAT_WAIT_S):
        if session.reader.rejected:
            raise InputError(f"What arrives on {address} is not signed with this key", "Check --signing-key")
        if vehicle.other_vehicles:
            raise InputError(f"Only systems {sorted(vehicle.other_vehicles)} are on {address}", "Check --system")
        raise InputError(
            f"No autopilot's heartbeat came on {address} in {HEARTBEAT_WAIT_S:g} s", _WHERE_TO_LOOK[address.kind]
        )
    if vehicle.autopilot not in PROFILES or vehicle.frame_type not in FRAME_TYPES.values():
        raise InputError(
            f"System {vehicle.system} is not a multirotor of 4 to 8 rotors under PX4 or ArduPilot "
            f"(autopilot {vehicle.autopilot}, type {vehicle.frame_type})",
            "Connect one, or choose it with --system",
        )
    if vehicle.system != 255:
        session.writer.system = vehicle.system  # a companion computer is part of its vehicle
    return PROFILES[vehicle.autopilot]


def frame_type(rotors: int) -> int:
    """MAVLink has no type for an odd number, so that goes as the next."""
    return int(FRAME_TYPES[rotors + rotors % 2])


def request_streams(session: Session, profile: AutopilotProfile, state_hz: int) -> list[str]:
    """Gives the names of those that were refused."""
    rates = {messages.ATTITUDE_QUATERNION: state_hz, messages.LOCAL_POSITION_NED: state_hz}
    rates |= {profile.mode_report: MODE_HZ} | SLOW_STREAMS
    refused = [message.name for message, rate_hz in rates.items() if not _request(session, profile, message, rate_hz)]
    # All these commands have one number, so a repeated acknowledgement can pass for that of a request that was lost.
    counts = session.vehicle.counts
    for _ in range(2):
        before = counts.copy()
        session.pause(0.5)
        for message, rate_hz in rates.items():
            if counts[message.id] - before[message.id] < 0.3 * rate_hz:
                _request(session, profile, message, rate_hz)
    return refused


def _request(session: Session, profile: AutopilotProfile, message: Message, rate_hz: int) -> bool:
    # ArduPilot rounds an interval down to whole milliseconds, which could overfill the line.
    result = session.command(
        Order(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, (message.id, math.ceil(1000 / rate_hz) * 1000))
    )
    if result is None:
        signs = session.reader.saw_signature and not session.signer
        raise InputError(
            f"{profile.name} is heard, but does not answer",
            "It signs its messages, so pass --signing-key" if signs else "Check the wire or the route towards it",
        )
    return bool(result == mavlink.MAV_RESULT_ACCEPTED)
