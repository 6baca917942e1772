"""What one vehicle has said about itself, from the frames on a link. Other systems' frames change nothing."""

from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from flightrt.control.timing import MILLISECOND
from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.framing import Frame
from flightrt.firmware_interface.mavlink.messages import mavlink, text_of
from flightrt.firmware_interface.mavlink.receiver import StateReceiver

NEVER = -(2**62)
_REORDERING_NS = 100 * MILLISECOND


class Telemetry:
    def __init__(self, system: int | None = None) -> None:
        """With no `system`, the first autopilot that is heard is the vehicle."""
        self.receiver = StateReceiver()
        self._wanted_system = system
        self.system = self.component = -1
        self.autopilot = self.frame_type = -1
        self.other_vehicles: set[int] = set()
        self.other_systems: set[int] = set()
        self.heard_ns = self.mode_ns = NEVER
        self.mode = -1
        self.armed = self.ready_to_arm = self._is_critical = self._is_overridden = False
        self.landed_state: int = mavlink.MAV_LANDED_STATE_UNDEFINED
        self.height_m: float | None = None
        """Above the place where it was armed."""
        self.altitude_m = 0.0
        self.own_target: Any = None
        """The latest ATTITUDE_TARGET: what the autopilot is asking of its rate loop."""
        self.acks: deque[Any] = deque(maxlen=32)
        self.parameters: dict[str, tuple[bytes, int]] = {}
        """Each one's four bytes as they came, and its type."""
        self.texts: deque[str] = deque(maxlen=8)
        self.on_text: Callable[[str], None] = lambda _: None
        """Gets each text, or each piece of a long one, as it arrives. That may be within a tick."""
        self.probes: deque[int] = deque(maxlen=64)
        """When our latest TIMESYNC requests were sent, which is also what they carry."""
        self.answered_ns = NEVER
        """When we sent the newest of those that it has answered: the link worked both ways then."""
        self.counts: Counter[int] = Counter()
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
        }

    @property
    def is_airborne(self) -> bool:
        return self.armed and self.landed_state == mavlink.MAV_LANDED_STATE_IN_AIR

    @property
    def in_failsafe(self) -> bool:
        return self._is_critical or self._is_overridden

    def take(self, frame: Frame, now_ns: int) -> bool:
        """True if `frame` is the vehicle's."""
        number, system, component, sequence, payload = frame
        if (system != self.system or component != self.component) and not self._meet(frame):
            return False
        self.heard_ns, self._sequence = now_ns, sequence
        if taker := self._takers.get(number):
            self.counts[number] += 1
            taker(payload, now_ns)
        return True

    def _meet(self, frame: Frame) -> bool:
        number, system, component, _, payload = frame
        if number != messages.HEARTBEAT.id:
            return False
        beat = messages.HEARTBEAT.decode(payload)
        if beat.autopilot == mavlink.MAV_AUTOPILOT_INVALID or beat.type == mavlink.MAV_TYPE_GCS:
            self.other_systems.add(system)
        elif self.system < 0 and self._wanted_system in (None, system):
            self.system, self.component, self.autopilot, self.frame_type = system, component, beat.autopilot, beat.type
            return True
        elif system != self.system:
            self.other_vehicles.add(system)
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
            self._is_critical = beat.system_status >= mavlink.MAV_STATE_CRITICAL

    def _current_mode(self, payload: bytes, now_ns: int) -> None:
        report = messages.CURRENT_MODE.decode(payload)
        if self._report_mode(report.custom_mode, now_ns):
            self._is_overridden = report.intended_custom_mode not in (0, report.custom_mode)

    def _ack(self, payload: bytes, _: int) -> None:
        self.acks.append(messages.COMMAND_ACK.decode(payload))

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

    def _status(self, payload: bytes, _: int) -> None:
        health = messages.SYS_STATUS.decode(payload).onboard_control_sensors_health
        self.ready_to_arm = bool(health & mavlink.MAV_SYS_STATUS_PREARM_CHECK)

    def _landed(self, payload: bytes, _: int) -> None:
        self.landed_state = messages.EXTENDED_SYS_STATE.decode(payload).landed_state

    def _height(self, payload: bytes, _: int) -> None:
        place = messages.GLOBAL_POSITION_INT.decode(payload)
        self.height_m, self.altitude_m = place.relative_alt / 1000, place.alt / 1000

    def _target(self, payload: bytes, _: int) -> None:
        self.own_target = messages.ATTITUDE_TARGET.decode(payload)

    def _timesync(self, payload: bytes, _: int) -> None:
        if (sync := messages.TIMESYNC.decode(payload)).tc1 and sync.ts1 in self.probes:
            self.answered_ns = max(self.answered_ns, sync.ts1)
            # What follows an echo was made after the request, whatever a slow clock has stamped on it.
            self.receiver.attitude.not_before_ns = self.receiver.position.not_before_ns = self.answered_ns
