"""Talking to one autopilot. `poll`, `send` and `beat` never block; the rest wait, and are for outside the tick."""

from collections.abc import Callable
from dataclasses import dataclass

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.framing import Reader, Writer
from flightrt.firmware_interface.mavlink.messages import Message, mavlink
from flightrt.firmware_interface.mavlink.signing import Signer
from flightrt.firmware_interface.mavlink.telemetry import NEVER, Telemetry
from flightrt.firmware_interface.transport import Transport
from flightrt.runtime.clock import Clock

COMPONENT = mavlink.MAV_COMP_ID_ONBOARD_COMPUTER
_STRANGER = 254  # our system until the vehicle's is known; never 255, which ArduPilot takes for its ground station
_HEARTBEAT_NS = 250 * MILLISECOND
_PROBE_NS, _REPROBE_NS, _DOUBT_NS = 50 * MILLISECOND, 15 * MILLISECOND, 100 * MILLISECOND
_POLL_NS = 2 * MILLISECOND
_ATTEMPTS = 12  # noise that looks like a long frame can swallow several in a row
_MAX_READS = 256  # in one poll, so that a flood cannot hold up a tick for ever
_BEAT = messages.HEARTBEAT.encode(
    type=mavlink.MAV_TYPE_ONBOARD_CONTROLLER,
    autopilot=mavlink.MAV_AUTOPILOT_INVALID,
    system_status=mavlink.MAV_STATE_ACTIVE,
    mavlink_version=3,
)


class Stopped(Exception):
    """A stop was asked for while waiting."""


@dataclass(frozen=True)
class Order:
    """A MAVLink command."""

    number: int
    parameters: tuple[float, ...]


class Session:
    def __init__(self, transport: Transport, clock: Clock, key: bytes | None = None, system: int | None = None) -> None:
        self.transport, self.clock = transport, clock
        self.signer = Signer(key) if key else None
        self.reader, self.writer = Reader(self.signer), Writer(_STRANGER, COMPONENT, self.signer)
        self.vehicle = Telemetry(system)
        self.stopping = False
        """Once set, any wait that may be interrupted raises `Stopped`."""
        self.is_beating = True
        self.is_probing = False
        """Whether `beat` also asks for echoes, which are the only sign that what we send arrives."""
        self._beat_ns = self._revived_ns = self._probed_ns = self._doubted_ns = NEVER

    @property
    def knows_mode(self) -> bool:
        """Whether the mode has been reported since the link was last in doubt, in which a change could be lost."""
        return self.vehicle.mode_ns > self._doubted_ns

    def poll(self, now_ns: int) -> None:
        receive, frames, take = self.transport.receive, self.reader.frames, self.vehicle.take
        if now_ns - self.vehicle.answered_ns > _DOUBT_NS:
            self._doubted_ns = now_ns
        for _ in range(_MAX_READS):
            if not (data := receive()):
                break
            for frame in frames(data):
                if take(frame, now_ns):
                    self.transport.keep_peer()
        self.vehicle.receiver.refresh(now_ns)

    def send(self, message: Message, payload: bytes) -> bool:
        return self.transport.send(self.writer.frame(message.id, payload))

    def tell(self, message: Message, **fields: object) -> None:
        """Send a message that is addressed to the vehicle."""
        vehicle = self.vehicle
        self.send(message, message.encode(target_system=vehicle.system, target_component=vehicle.component, **fields))

    def beat(self, now_ns: int) -> None:
        """Only the thread that flies calls this, so our heartbeat stops if that does."""
        if self.is_beating and now_ns - self._beat_ns >= _HEARTBEAT_NS:
            self._beat_ns = now_ns
            self.send(messages.HEARTBEAT, _BEAT)
        # Seldom while they are answered, since an autopilot may forward each one over a slow radio.
        if (
            self.is_probing
            and now_ns - self._probed_ns >= _REPROBE_NS
            and now_ns - self.vehicle.answered_ns >= _PROBE_NS
        ):
            self._probe(now_ns)

    def wait(self, done: Callable[[], object], timeout_s: float, *, interruptible: bool = True) -> bool:
        """Keep the link alive until `done()` holds, which gives True, or the time is up."""
        clock = self.clock
        now_ns = clock.now()
        end_ns = now_ns + round(timeout_s * SECOND)
        while True:
            self.poll(now_ns)
            if interruptible and self.stopping:
                raise Stopped
            if done():
                return True
            if now_ns >= end_ns:
                return False
            self.beat(now_ns)
            if now_ns - self._revived_ns >= _HEARTBEAT_NS:
                self._revived_ns = now_ns
                self.transport.revive()
            clock.doze_until(now_ns + _POLL_NS)
            now_ns = clock.spin_until(now_ns + _POLL_NS)

    def pause(self, duration_s: float, each: Callable[[], None] = lambda: None) -> None:
        self.wait(each, duration_s)

    def post(self, order: Order, attempt: int = 0) -> None:
        """Send a command without waiting. `answer` then gives the reply, once there is one."""
        if not attempt:
            self.vehicle.acks.clear()
        values = {f"param{n}": value for n, value in enumerate(order.parameters, start=1)}
        self.tell(messages.COMMAND_LONG, command=order.number, confirmation=min(attempt, 255), **values)

    def answer(self, order: Order) -> int | None:
        for ack in reversed(self.vehicle.acks):
            if (
                ack.command == order.number
                and ack.target_system in (0, self.writer.system)
                and ack.target_component in (0, COMPONENT)
            ):
                return int(ack.result)
        return None

    def command(self, order: Order, each: Callable[[], object] = lambda: None) -> int | None:
        """The result, or None if there was no reply. `each` runs on every poll, and ends the wait if it is true."""

        def settled() -> bool:
            return bool(each()) or self.answer(order) not in (None, mavlink.MAV_RESULT_IN_PROGRESS)

        for attempt in range(_ATTEMPTS):
            self.post(order, attempt)
            if self.wait(settled, 0.15):
                break
            if self.answer(order) == mavlink.MAV_RESULT_IN_PROGRESS:
                self.wait(settled, 5.0)
                break
        return self.answer(order)

    def round_trip_s(self) -> float | None:
        """To within one poll."""
        self._probe(sent_ns := self.clock.now())
        answered = self.wait(lambda: self.vehicle.answered_ns >= sent_ns, 0.25)
        return (self.clock.now() - sent_ns) / SECOND if answered else None

    def _probe(self, now_ns: int) -> None:
        self._probed_ns = now_ns
        self.vehicle.probes.append(now_ns)
        self.send(messages.TIMESYNC, messages.TIMESYNC.encode(ts1=now_ns))
