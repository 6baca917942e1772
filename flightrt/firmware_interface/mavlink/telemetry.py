"""What one vehicle has said about itself, from the frames on a link. Other systems' frames change nothing."""

import math
from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from typing import Any

from flightrt.control.timing import MILLISECOND
from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.framing import Frame
from flightrt.firmware_interface.mavlink.messages import mavlink, text_of
from flightrt.firmware_interface.mavlink.receiver import StateReceiver
from flightrt.firmware_interface.mavlink.releases import Version

NEVER = -(2**62)
_REORDERING_NS, _RADIO_LASTS_NS = 100 * MILLISECOND, 500 * MILLISECOND
_NEIGHBOUR_LASTS_NS, _GONE_NS = 5000 * MILLISECOND, 5000 * MILLISECOND


class Telemetry:
    def __init__(self, system: int | None = None) -> None:
        """With no `system`, the first autopilot that is heard is the vehicle."""
        self.receiver = StateReceiver()
        self._wanted_system = system
        self.system = self.component = -1
        self.autopilot = self.frame_type = -1
        self._vehicles_ns: dict[int, int] = {}
        self._systems_ns: dict[int, int] = {}
        self._met_ns = NEVER
        self._heard_ns = self.mode_ns = NEVER
        self.mode = -1
        self.armed = self.ready_to_arm = self._is_critical = self._is_overridden = False
        self.is_disarmed = False
        """By its heartbeat, and never for want of one."""
        self.landed_state: int = mavlink.MAV_LANDED_STATE_UNDEFINED
        self.version: Version | None = None
        self.has_global_position = False
        self.has_local_position: bool | None = None
        """By its estimator's own report, if it gives one."""
        self._height_m: float | None = None
        self._ground_m = 0.0
        self.radio: Any = None
        """The latest RC_CHANNELS."""
        self.radio_ns, self._radio_has_failed = NEVER, False
        self.altitude_m = 0.0
        self.own_target: Any = None
        """The latest ATTITUDE_TARGET: what the autopilot is asking of its rate loop."""
        self.acks: deque[Any] = deque(maxlen=32)
        self.parameters: dict[str, tuple[bytes, int]] = {}
        """Each one's four bytes as they came, and its type."""
        self.texts: deque[str] = deque(maxlen=8)
        self.on_text: Callable[[str], None] = lambda _: None
        """Gets each text, or each piece of a long one, as it arrives. That may be within a tick."""
        self.on_sample: Callable[[int, bytes, int], None] = lambda *_: None
        """Gets the id, the payload and the time of each IMU reading, motor output, status and `own_target`."""
        self.probes: deque[int] = deque(maxlen=64)
        """When our latest TIMESYNC requests were sent, which is also what they carry."""
        self.answered_ns = NEVER
        """When we sent the newest of those that it has answered: the link worked both ways then."""
        self._counts: Counter[int] = Counter()
        self._mode_sequence = self._sequence = 0
        self._next_chunk = (0, -1)
        self._takers: dict[int, Callable[[bytes, int], None]] = {
            messages.ATTITUDE_QUATERNION.id: self.receiver.attitude.take,
            messages.LOCAL_POSITION_NED.id: self.receiver.position.take,
            messages.HEARTBEAT.id: self._heartbeat,
            messages.CURRENT_MODE.id: self._current_mode,
            messages.COMMAND_ACK.id: self._ack,
            messages.PARAM_VALUE.id: self._parameter,
            messages.STATUSTEXT.id: self._text,
            messages.SYS_STATUS.id: self._status,
            messages.EXTENDED_SYS_STATE.id: self._landed,
            messages.GLOBAL_POSITION_INT.id: self._height,
            messages.ATTITUDE_TARGET.id: self._target,
            messages.TIMESYNC.id: self._timesync,
            messages.AUTOPILOT_VERSION.id: self._version,
            messages.ALTITUDE.id: self._altitude,
            messages.ESTIMATOR_STATUS.id: self._estimator,
            messages.RC_CHANNELS.id: self._radio,
            messages.SCALED_IMU.id: partial(self._sample, messages.SCALED_IMU.id),
            messages.SERVO_OUTPUT_RAW.id: partial(self._sample, messages.SERVO_OUTPUT_RAW.id),
        }

    @property
    def heard_ns(self) -> int:
        """Samples can reach the receiver without passing through `take`."""
        return int(max(self._heard_ns, self.receiver.attitude.heard_ns, self.receiver.position.heard_ns))

    @heard_ns.setter
    def heard_ns(self, now_ns: int) -> None:
        self._heard_ns = now_ns

    @property
    def counts(self) -> Counter[int]:
        """How many of each message have come so far."""
        counts = self._counts.copy()
        counts[messages.ATTITUDE_QUATERNION.id] = self.receiver.attitude.heard
        counts[messages.LOCAL_POSITION_NED.id] = self.receiver.position.heard
        return counts

    @property
    def other_vehicles(self) -> set[int]:
        return self._lately(self._vehicles_ns)

    @property
    def other_systems(self) -> set[int]:
        """Such as ground stations."""
        return self._lately(self._systems_ns)

    def _lately(self, heard_ns: dict[int, int]) -> set[int]:
        now_ns = max(self.heard_ns, self._met_ns)
        return {system for system, when_ns in heard_ns.items() if now_ns - when_ns < _NEIGHBOUR_LASTS_NS}

    @property
    def is_airborne(self) -> bool:
        return self.armed and self.landed_state == mavlink.MAV_LANDED_STATE_IN_AIR

    @property
    def is_down(self) -> bool:
        """By a report of its own, and never for want of one."""
        return self.landed_state == mavlink.MAV_LANDED_STATE_ON_GROUND or self.is_disarmed

    def is_gone(self, now_ns: int) -> bool:
        return now_ns - self.heard_ns > _GONE_NS

    @property
    def height_m(self) -> float | None:
        """Above the place where it was armed."""
        return None if self._height_m is None else self._height_m - self._ground_m

    def pulse_us(self, channel: int, now_ns: int) -> int | None:
        """None unless the radio is giving that channel."""
        is_live = now_ns - self.radio_ns < _RADIO_LASTS_NS and not self._radio_has_failed
        width_us = getattr(self.radio, f"chan{channel}_raw") if is_live else 0
        return width_us if 800 <= width_us <= 2200 else None

    @property
    def in_failsafe(self) -> bool:
        return self._is_critical or self._is_overridden

    def take(self, frame: Frame, now_ns: int) -> bool:
        """True if `frame` is the vehicle's."""
        number, system, component, sequence, payload = frame
        if (system != self.system or component != self.component) and not self._meet(frame, now_ns):
            return False
        self._heard_ns, self._sequence = now_ns, sequence
        if taker := self._takers.get(number):
            self._counts[number] += 1
            taker(payload, now_ns)
        return True

    def _meet(self, frame: Frame, now_ns: int) -> bool:
        number, system, component, _, payload = frame
        if number != messages.HEARTBEAT.id:
            return False
        beat, self._met_ns = messages.HEARTBEAT.decode(payload), now_ns
        if beat.autopilot == mavlink.MAV_AUTOPILOT_INVALID or beat.type == mavlink.MAV_TYPE_GCS:
            self._systems_ns[system] = now_ns
        elif self.system < 0 and self._wanted_system in (None, system):
            self.system, self.component, self.autopilot, self.frame_type = system, component, beat.autopilot, beat.type
            return True
        elif system != self.system:
            self._vehicles_ns[system] = now_ns
        return False

    def _report_mode(self, mode: int, now_ns: int) -> bool:
        """False for a report that a later one has overtaken, which would look like a change of mode."""
        if now_ns - self.mode_ns < _REORDERING_NS and (self._mode_sequence - self._sequence) % 256 < 64:
            return False
        self.mode, self.mode_ns, self._mode_sequence = mode, now_ns, self._sequence
        return True

    def _heartbeat(self, payload: bytes, now_ns: int) -> None:
        beat = messages.HEARTBEAT.decode(payload)
        if self._report_mode(beat.custom_mode, now_ns):
            self.armed = bool(beat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
            self.is_disarmed = not self.armed
            self._is_critical = beat.system_status >= mavlink.MAV_STATE_CRITICAL

    def _current_mode(self, payload: bytes, now_ns: int) -> None:
        report = messages.CURRENT_MODE.decode(payload)
        if self._report_mode(report.custom_mode, now_ns):
            self._is_overridden = report.intended_custom_mode not in (0, report.custom_mode)

    def _ack(self, payload: bytes, _: int) -> None:
        if (ack := messages.COMMAND_ACK.decode(payload)).command != mavlink.MAV_CMD_REQUEST_MESSAGE:
            self.acks.append(ack)

    def _parameter(self, payload: bytes, _: int) -> None:
        value = messages.PARAM_VALUE.decode(payload)
        self.parameters[text_of(value.param_id)] = payload.ljust(4, b"\0")[:4], value.param_type

    def _text(self, payload: bytes, _: int) -> None:
        chunk = messages.STATUSTEXT.decode(payload)
        self.on_text(text := text_of(chunk.text))
        # Only the very next piece of the same text is joined on, so none grows past 256 of them.
        continues = self.texts and (chunk.id, chunk.chunk_seq) == self._next_chunk
        self.texts.append(self.texts.pop() + text if continues else text)
        self._next_chunk = chunk.id, chunk.chunk_seq + 1

    def _status(self, payload: bytes, now_ns: int) -> None:
        self.on_sample(messages.SYS_STATUS.id, payload, now_ns)
        status = messages.SYS_STATUS.decode(payload)
        health, present = status.onboard_control_sensors_health, status.onboard_control_sensors_present
        self.ready_to_arm = bool(health & mavlink.MAV_SYS_STATUS_PREARM_CHECK)
        self._radio_has_failed = bool(present & ~health & mavlink.MAV_SYS_STATUS_SENSOR_RC_RECEIVER)

    def _landed(self, payload: bytes, _: int) -> None:
        self.landed_state = messages.EXTENDED_SYS_STATE.decode(payload).landed_state

    def _height(self, payload: bytes, _: int) -> None:
        place = messages.GLOBAL_POSITION_INT.decode(payload)
        self._height_m, self._ground_m, self.altitude_m = place.relative_alt / 1000, 0.0, place.alt / 1000
        self.has_global_position = True

    def _altitude(self, payload: bytes, _: int) -> None:
        """With no global position PX4 may have no home, and then it counts from its estimator's origin."""
        if not self.has_global_position and math.isfinite(up_m := messages.ALTITUDE.decode(payload).altitude_relative):
            self._height_m = up_m
            if self.landed_state == mavlink.MAV_LANDED_STATE_ON_GROUND:
                self._ground_m = up_m

    def _estimator(self, payload: bytes, _: int) -> None:
        flags = messages.ESTIMATOR_STATUS.decode(payload).flags
        self.has_local_position = bool(flags & (mavlink.ESTIMATOR_POS_HORIZ_REL | mavlink.ESTIMATOR_POS_HORIZ_ABS))

    def _version(self, payload: bytes, _: int) -> None:
        self.version = Version.unpack(messages.AUTOPILOT_VERSION.decode(payload).flight_sw_version)

    def _radio(self, payload: bytes, now_ns: int) -> None:
        self.radio, self.radio_ns = messages.RC_CHANNELS.decode(payload), now_ns

    def _sample(self, number: int, payload: bytes, now_ns: int) -> None:
        self.on_sample(number, payload, now_ns)

    def _target(self, payload: bytes, now_ns: int) -> None:
        self.own_target = messages.ATTITUDE_TARGET.decode(payload)
        self.on_sample(messages.ATTITUDE_TARGET.id, payload, now_ns)

    def _timesync(self, payload: bytes, _: int) -> None:
        if (sync := messages.TIMESYNC.decode(payload)).tc1 and sync.ts1 in self.probes:
            self.answered_ns = max(self.answered_ns, sync.ts1)
            # What follows an echo was made after the request, whatever a slow clock has stamped on it.
            self.receiver.attitude.not_before_ns = self.receiver.position.not_before_ns = self.answered_ns
