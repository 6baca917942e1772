"""Finding the autopilot on a link, and asking it for the streams that a flight needs and the line can carry."""

import math

from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink import ardupilot, messages, px4
from flightrt.firmware_interface.mavlink.messages import Message, mavlink
from flightrt.firmware_interface.mavlink.profile import AutopilotProfile
from flightrt.firmware_interface.mavlink.releases import Autopilot, Release
from flightrt.firmware_interface.mavlink.session import Order, Session
from flightrt.firmware_interface.mavlink.signing import SIGNATURE_BYTES
from flightrt.firmware_interface.transport import Address, NotThere

MIN_STATE_HZ, FULL_STATE_HZ = 100, 250
MODE_HZ = 20
SLOW_STREAMS = {
    messages.ATTITUDE_TARGET: 20,
    messages.GLOBAL_POSITION_INT: 5,
    messages.EXTENDED_SYS_STATE: 5,
    messages.SYS_STATUS: 2,
}
_LOCAL_STREAMS = {messages.ALTITUDE: 5, messages.ESTIMATOR_STATUS: 2}
_RADIO_HZ, _STICKS_HZ, _SAMPLE_HZ = 10, 50, 100
_EXCITED_HZ, _LEAST_EXCITED_HZ = (100, 250), 50  # for the motors and the IMU: what is enough, and the most
_SAMPLE_BYTES = {messages.ATTITUDE_TARGET: 48, messages.SCALED_IMU: 36, messages.SERVO_OUTPUT_RAW: 41}
_MEASURED = messages.SCALED_IMU, messages.SERVO_OUTPUT_RAW
_SPARED_STATE_HZ = 125
_DEFAULT_INTERVAL = 0

# Whole frames, as they usually are once their trailing zeros are trimmed.
_ATTITUDE_BYTES, _POSITION_BYTES, _SETPOINT_BYTES, _OTHER_BYTES = 44, 40, 51, 35
_ECHO_HZ = 20
_USABLE = 0.85  # of a line, before it starts to queue
_USABLE_FOR_SAMPLES = 0.48  # PX4 slows all of its streams alike once they take half of the line
_BITS_PER_BYTE = 10


def state_rate_hz(baud: int | None, signed: bool, loop_hz: float) -> int:
    """How often to ask for attitude and position. Refuses a line that cannot carry enough, either way."""
    if baud is None:
        return FULL_STATE_HZ
    signature = SIGNATURE_BYTES if signed else 0
    line = baud // _BITS_PER_BYTE
    pair, others = _needed_bytes(signature)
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


def sample_rate_hz(baud: int | None, signed: bool, state_hz: int) -> int:
    """How often the line has room for the IMU, the motors and the autopilot's own commands, if it has any."""
    if baud is None:
        return _SAMPLE_HZ
    signature = SIGNATURE_BYTES if signed else 0
    pair, others = _needed_bytes(signature)
    spare = baud // _BITS_PER_BYTE * _USABLE_FOR_SAMPLES - others - state_hz * pair
    rate_hz = min(math.floor(spare / sum(size + signature for size in _SAMPLE_BYTES.values())), _SAMPLE_HZ)
    return rate_hz if rate_hz >= SLOW_STREAMS[messages.ATTITUDE_TARGET] else 0


def excited_rates_hz(baud: int | None, signed: bool, state_hz: int) -> tuple[int, int]:
    """For the state, and for the motors and the IMU. An identification needs those two, so the state makes room."""
    if baud is None:
        return state_hz, _EXCITED_HZ[1]
    signature = SIGNATURE_BYTES if signed else 0
    pair, others = _needed_bytes(signature)
    spare = baud // _BITS_PER_BYTE * _USABLE_FOR_SAMPLES - others
    both = sum(_SAMPLE_BYTES[message] + signature for message in _MEASURED)
    state_hz = min(max(math.floor((spare - _EXCITED_HZ[0] * both) / pair), _SPARED_STATE_HZ), state_hz)
    if (sample_hz := math.floor((spare - state_hz * pair) / both)) < _LEAST_EXCITED_HZ:
        raise InputError(
            f"{baud} baud has no room for the motors and the IMU at the {_LEAST_EXCITED_HZ} Hz that --excite needs",
            "Set both ends to 921600 baud",
        )
    return state_hz, min(sample_hz, _EXCITED_HZ[1])


def _needed_bytes(signature: int) -> tuple[int, int]:
    """For attitude and position once, and for a second of all else that a flight needs."""
    others_hz = MODE_HZ + _ECHO_HZ + sum(SLOW_STREAMS.values())
    return _ATTITUDE_BYTES + _POSITION_BYTES + 2 * signature, others_hz * (_OTHER_BYTES + signature)


HEARTBEAT_WAIT_S = 4.0
FRAME_TYPES = {4: mavlink.MAV_TYPE_QUADROTOR, 6: mavlink.MAV_TYPE_HEXAROTOR, 8: mavlink.MAV_TYPE_OCTOROTOR}
"""By the number of rotors."""
AUTOPILOTS = {mavlink.MAV_AUTOPILOT_PX4: Autopilot.PX4, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: Autopilot.ARDUPILOT}
_PROFILES = {Autopilot.PX4: px4.profile, Autopilot.ARDUPILOT: ardupilot.profile}

_WHERE_TO_LOOK = {
    "serial": "Check the baud rate, the wiring, and that the port is set to MAVLink 2",
    "udpin": "Check that the autopilot sends MAVLink 2 to this address and port, or use udpout",
    "udpout": "Check that the autopilot listens on that port, and that nothing else reached it first",
    "tcp": "Check that the port speaks MAVLink 2, and that the autopilot has finished starting",
}


def profile_of(release: Release, is_local: bool = False) -> AutopilotProfile:
    return _PROFILES[release.autopilot](release, is_local)


def connect(session: Session, address: Address) -> Autopilot:
    """Find the vehicle, and read its version if it gives one."""
    vehicle = session.vehicle
    if not session.wait(lambda: vehicle.system >= 0, HEARTBEAT_WAIT_S):
        if session.reader.rejected:
            raise InputError(f"What arrives on {address} is not signed with this key", "Check --signing-key")
        if vehicle.other_vehicles:
            raise NotThere(f"Only systems {sorted(vehicle.other_vehicles)} are on {address}", "Check --system")
        raise NotThere(
            f"No autopilot's heartbeat came on {address} in {HEARTBEAT_WAIT_S:g} s", _WHERE_TO_LOOK[address.kind]
        )
    if vehicle.autopilot not in AUTOPILOTS or vehicle.frame_type not in FRAME_TYPES.values():
        raise InputError(
            f"System {vehicle.system} is not a multirotor of 4 to 8 rotors under PX4 or ArduPilot "
            f"(autopilot {vehicle.autopilot}, type {vehicle.frame_type})",
            "Connect one, or choose it with --system",
        )
    if vehicle.system != 255 and not session.is_station:
        session.writer.system = vehicle.system  # a companion computer is part of its vehicle
    for _ in range(10):
        session.request(messages.AUTOPILOT_VERSION)
        if session.wait(lambda: vehicle.version, 0.15):
            break
    return AUTOPILOTS[vehicle.autopilot]


def frame_type(rotors: int) -> int:
    """MAVLink has no type for an odd number, so that goes as the next."""
    return int(FRAME_TYPES[rotors + rotors % 2])


def request_streams(
    session: Session,
    profile: AutopilotProfile,
    state_hz: int,
    sample_hz: int,
    reads_sticks: bool = False,
    excites: bool = False,
) -> list[str]:
    """Gives the names of those that a flight needs, and that were refused."""
    session.asks_for_mode = profile.asks_for_mode
    rates = {messages.ATTITUDE_QUATERNION: state_hz, messages.LOCAL_POSITION_NED: state_hz} | SLOW_STREAMS
    rates |= {} if profile.asks_for_mode else {profile.mode_report: MODE_HZ}
    needed = set(rates)
    rates |= _LOCAL_STREAMS if profile.release.autopilot is Autopilot.PX4 else {}
    rates |= {messages.RC_CHANNELS: _STICKS_HZ if reads_sticks and sample_hz else _RADIO_HZ}  # if the line has room
    rates |= dict.fromkeys(_MEASURED if excites else _SAMPLE_BYTES, sample_hz) if sample_hz else {}
    needed |= set(_MEASURED if excites else ())
    if not sample_hz:  # an earlier flight may have left them on, and the line has no room
        release_samples(session)
    granted = {message: _request(session, profile, message, rate_hz) for message, rate_hz in rates.items()}
    refused = [message.name for message in rates if message in needed and not granted[message]]
    # All these commands have one number, so a repeated acknowledgement can pass for that of a request that was lost.
    for _ in range(2):
        before = session.vehicle.counts
        session.pause(0.5)
        counts = session.vehicle.counts
        for message, rate_hz in rates.items():
            if counts[message.id] - before[message.id] < 0.3 * rate_hz:
                _request(session, profile, message, rate_hz)
    return refused


def release_samples(session: Session) -> None:
    """Put the IMU and the motors back to the autopilot's own rates. Nothing depends on its answer."""
    for message in _MEASURED:
        session.command(Order(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, (message.id, _DEFAULT_INTERVAL)))


def _request(session: Session, profile: AutopilotProfile, message: Message, rate_hz: int) -> bool:
    # ArduPilot rounds an interval down to whole milliseconds, which could overfill the line.
    result = session.command(
        Order(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, (message.id, math.ceil(1000 / rate_hz) * 1000))
    )
    if result is None:
        signs = session.reader.saw_signature and not session.signer
        raise NotThere(
            f"{profile.name} is heard, but does not answer",
            "It signs its messages, so pass --signing-key" if signs else "Check the wire or the route towards it",
        )
    return bool(result == mavlink.MAV_RESULT_ACCEPTED)
