"""Talking to one autopilot. `poll`, `send` and `beat` never block; the rest wait, and are for outside the tick."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.firmware_interface.mavlink import messages
from flightrt.firmware_interface.mavlink.framing import Reader, Writer
from flightrt.firmware_interface.mavlink.intake import Gate, compiled_intake
from flightrt.firmware_interface.mavlink.messages import Message, mavlink
from flightrt.firmware_interface.mavlink.signing import Signer
from flightrt.firmware_interface.mavlink.telemetry import NEVER, Telemetry
from flightrt.firmware_interface.transport import Transport, Udp
from flightrt.runtime.clock import Clock

COMPONENT = mavlink.MAV_COMP_ID_ONBOARD_COMPUTER
_STRANGER = 254  # our system until the vehicle's is known; never 255, which ArduPilot takes for its ground station
_HEARTBEAT_NS = 250 * MILLISECOND
_WATCHED_HEARTBEAT_NS = 100 * MILLISECOND  # a failsafe acts after a second, which a few lost ones must not add up to
_PROBE_NS, _REPROBE_NS, _DOUBT_NS = 50 * MILLISECOND, 15 * MILLISECOND, 100 * MILLISECOND
_POLL_NS, _ASK_NS = 2 * MILLISECOND, 50 * MILLISECOND
_FRESH_S = 0.025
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


class Turns(ctypes.Structure):
    """Whose turn it is on a link that is shared with a standby process. Each field has one writer."""

    _fields_ = (
        ("alive_ns", ctypes.c_int64),  # when we last polled
        ("count", ctypes.c_int64),  # the standby adds one as it takes the link, and one as it gives it back
    )


class Session:
    def __init__(
        self, transport: Transport, clock: Clock, key: bytes | None = None, system: int | None = None, link: int = 0
    ) -> None:
        self.transport, self.clock = transport, clock
        self.signer = Signer(key, link) if key else None
        self.reader, self.writer = Reader(self.signer), Writer(_STRANGER, COMPONENT, self.signer)
        self.vehicle = Telemetry(system)
        self.stopping = False
        """Once set, any wait that may be interrupted raises `Stopped`."""
        self.is_beating = True
        self.is_probing = False
        """Whether `beat` also asks for echoes, which are the only sign that what we send arrives."""
        self.is_station = False
        """The autopilot's failsafe watches our heartbeat, and will act when that stops."""
        self.asks_for_mode = False
        self.while_waiting: list[Callable[[int], None]] = []
        """Each is given the time on each poll of any wait."""
        self.beat_ns = self._revived_ns = self._probed_ns = self._doubted_ns = self._asked_ns = NEVER
        self._datagram = transport.datagram if isinstance(transport, Udp) and not key else None
        self._gate = Gate(source=-1, most_reads=_MAX_READS)
        self.share(Turns(), lambda: None)

    def share(self, turns: Turns, await_turn: Callable[[], None]) -> None:
        """`await_turn` is called on finding that the standby has taken the link, and returns once it is ours again."""
        self._turns, self._turn, self._await_turn = turns, turns.count, await_turn
        self._gate.turn = self._turn
        self._drain: Callable[[], None] = lambda: None
        if self._datagram is not None:
            now, count = (ctypes.c_int64.from_buffer(turns, field.offset) for field in (Turns.alive_ns, Turns.count))
            streams = self.vehicle.receiver.attitude, self.vehicle.receiver.position
            self._drain = compiled_intake().drain.bind(*streams, now, self._datagram, self._gate, count).run

    @property
    def is_relieved(self) -> bool:
        """The standby has taken the link since our last poll, so what we know of it is out of date."""
        return bool(self._turns.count != self._turn)

    @property
    def knows_mode(self) -> bool:
        """Whether the mode has been reported since the link was last in doubt, in which a change could be lost."""
        return self.vehicle.mode_ns > self._doubted_ns

    def poll(self, now_ns: int) -> None:
        turns, vehicle = self._turns, self.vehicle
        turns.alive_ns = now_ns
        if turns.count != self._turn:
            turns.alive_ns = now_ns = self._resume()
        if now_ns - vehicle.answered_ns > _DOUBT_NS:
            self._doubted_ns = now_ns
        self._drain()
        if self._datagram is None or self._datagram.size:
            self._read_frames(now_ns)
        vehicle.receiver.refresh(now_ns)

    def _read_frames(self, now_ns: int) -> None:
        turns, vehicle, gate = self._turns, self.vehicle, self._gate
        receive, frames, take = self.transport.receive, self.reader.frames, vehicle.take
        is_in_hand = self._datagram is not None
        for _ in range(gate.most_reads - gate.reads):
            if not (is_in_hand or turns.count == self._turn) or not (data := receive()):
                break
            is_in_hand = False
            for frame in frames(data):
                if take(frame, now_ns):
                    self.transport.keep_peer()
        is_open = vehicle.system >= 0 and self.reader.is_between_frames
        gate.source = vehicle.system | vehicle.component << 8 if is_open else -1

    def doubt(self) -> None:
        """Frames may have been lost, so a change of mode may have been."""
        self._doubted_ns = self.clock.now()

    def _resume(self) -> int:
        """The standby has read what came meanwhile, so the state is as old as our stall until more comes."""
        self._await_turn()
        self._turn, receiver = self._turns.count, self.vehicle.receiver
        self._gate.turn = self._turn
        self.doubt()
        hooks, self.while_waiting = self.while_waiting, []
        self.wait(lambda: receiver.age_s < _FRESH_S, _FRESH_S, interruptible=False)
        self.while_waiting = hooks
        return self.clock.now()

    def send(self, message: Message, payload: bytes) -> bool:
        return self.send_frame(self.writer.frame(message.id, payload))

    def send_frame(self, frame: bytes) -> bool:
        return self._turns.count == self._turn and self.transport.send(frame)

    def tell(self, message: Message, **fields: object) -> bool:
        """Send a message that is addressed to the vehicle."""
        vehicle = self.vehicle
        address = {"target_system": vehicle.system, "target_component": vehicle.component}
        return self.send(message, message.encode(**address, **fields))

    def beat(self, now_ns: int) -> None:
        """Only the thread that flies calls this, so our heartbeat stops if that does."""
        if self.is_beating and now_ns - self.beat_ns >= (_WATCHED_HEARTBEAT_NS if self.is_station else _HEARTBEAT_NS):
            self.send_heartbeat(now_ns)
        # Seldom while they are answered, since an autopilot may forward each one over a slow radio.
        if (
            self.is_probing
            and now_ns - self._probed_ns >= _REPROBE_NS
            and now_ns - self.vehicle.answered_ns >= _PROBE_NS
        ):
            self._probe(now_ns)
        if self.asks_for_mode and now_ns - self._asked_ns >= _ASK_NS:
            self._asked_ns = now_ns
            self.request(messages.HEARTBEAT)

    def send_heartbeat(self, now_ns: int) -> None:
        self.beat_ns = now_ns
        self.send(messages.HEARTBEAT, _BEAT)

    def request(self, message: Message) -> None:
        """Ask for one of `message`."""
        self.tell(messages.COMMAND_LONG, command=mavlink.MAV_CMD_REQUEST_MESSAGE, param1=message.id)

    def wait(self, done: Callable[[], object], timeout_s: float, *, interruptible: bool = True) -> bool:
        """Keep the link alive until `done()` holds, which gives True, or the time is up."""
        clock = self.clock
        now_ns = clock.now()
        end_ns = now_ns + timeout_s * SECOND
        while True:
            self.poll(now_ns)
            for hook in self.while_waiting:
                hook(now_ns)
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

    def pause(self, duration_s: float, each: Callable[[], object] = lambda: None) -> None:
        self.wait(lambda: each() and False, duration_s)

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
