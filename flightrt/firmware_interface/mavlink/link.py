"""An autopilot as the loop's link."""

from collections.abc import Callable

from flightrt.control.screening import MAX_REAL_RATE_RAD_S
from flightrt.control.timing import MICROSECOND
from flightrt.firmware_interface.mavlink.authority import ModeAuthority
from flightrt.firmware_interface.mavlink.framing import Reader, Writer
from flightrt.firmware_interface.mavlink.messages import LOCAL_POSITION_NED
from flightrt.firmware_interface.mavlink.profile import ThrustMap
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.firmware_interface.mavlink.setpoints import Setpoints
from flightrt.firmware_interface.mavlink.telemetry import Telemetry
from flightrt.tracing.records import allocate, store
from flightrt.vehicle.frames import swap_body
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.state import Command


class MavlinkLink:
    """With no `authority` it only watches, and sends nothing but its heartbeat."""

    warm_up_ns = 100 * MICROSECOND

    def __init__(self, session: Session, rotors: int, keeps_north: bool = False) -> None:
        """Its origin is where the vehicle is at `start`. With `keeps_north`, see `StateReceiver.heading_jump`."""
        self._keeps_north = keeps_north
        self._session, self._receiver = session, session.vehicle.receiver
        self.state, self.command = self._receiver.state, allocate(Command.blank(rotors))
        self._rates_b = self.command.rates_b
        self.setpoints = Setpoints(session, self.command)
        writer = Writer(0, 0)
        self._rehearsal = writer, Reader(), Telemetry(), Setpoints(session, self.command, writer)
        self._rehearsal[2].system = self._rehearsal[2].component = 0
        self.authority: ModeAuthority | None = None
        self.is_handing_over = False
        """The hand-over then does the polling, since only it can tell the mode that it asked for from a pilot's."""
        self.thrust: ThrustMap | None = None
        """While watching, this reads the autopilot's own thrust."""
        self.after_tick: Callable[[int], None] = lambda _: None
        """Is given the time once a command has gone, or would have."""
        self.on_start: Callable[[int], None] = lambda _: None
        """Is given the time of the first tick, once the origin has been set."""
        self._reason = ""

    @property
    def ending(self) -> str:
        lapse = "the setpoints may have stopped arriving for longer than the autopilot's time-out"
        return (self.authority and self.authority.lost) or self._reason or lapse

    @property
    def has_ended(self) -> bool:
        return bool(self._reason)

    def end(self, reason: str) -> None:
        """End the flight before its next tick, as a failure."""
        self._reason = self._reason or reason

    def start(self, now_ns: int) -> None:
        self._receiver.centre(self._keeps_north)
        self.on_start(now_ns)

    def warm_up(self, now_ns: int) -> None:
        """Take in what came during the sleep, and run the rest of the path on scratch copies."""
        self.read(now_ns)
        writer, reader, vehicle, setpoints = self._rehearsal
        setpoints.frame(now_ns)
        for frame in reader.frames(writer.frame(LOCAL_POSITION_NED.id, bytes(28))):
            vehicle.take(frame, now_ns)

    def read(self, now_ns: int) -> bool:
        if self.is_handing_over:
            return True
        self._session.poll(now_ns)
        if authority := self.authority:
            return authority.holds(now_ns) and not (authority.has_lapsed(now_ns) or self._reason)
        target = self._session.vehicle.own_target
        if self.thrust and target and 0 <= target.thrust <= 1:
            rates_frd = target.body_roll_rate, target.body_pitch_rate, target.body_yaw_rate
            if all(abs(rate) < MAX_REAL_RATE_RAD_S for rate in rates_frd):
                self.command.thrust_m_s2 = self.thrust.thrust_m_s2(target.thrust)
                store(self._rates_b, swap_body(Vec3(*rates_frd)))
        return True

    def send(self, now_ns: int) -> None:
        if self.authority and not self.authority.has_lapsed(now_ns):
            self.setpoints.send(now_ns)
        self._session.beat(now_ns)
        self.after_tick(now_ns)
