"""An autopilot as the loop's link."""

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
        self._rehearsal = Writer(0, 0), Reader(), Telemetry()
        self._rehearsal[2].system = self._rehearsal[2].component = 0
        self.authority: ModeAuthority | None = None
        self.is_handing_over = False
        """The hand-over then does the polling, since only it can tell the mode that it asked for from a pilot's."""
        self.thrust: ThrustMap | None = None
        """While watching, this reads the autopilot's own thrust."""

    @property
    def ending(self) -> str:
        return (
            self.authority and self.authority.lost
        ) or "the setpoints may have stopped arriving for longer than the autopilot's time-out"

    def start(self, now_ns: int) -> None:
        self._receiver.centre(self._keeps_north)

    def warm_up(self, now_ns: int) -> None:
        """Take in what came during the sleep, and run the rest of the path on scratch copies."""
        self._session.poll(now_ns)
        writer, reader, vehicle = self._rehearsal
        for frame in reader.frames(writer.frame(LOCAL_POSITION_NED.id, self.setpoints.payload(now_ns) or b"")):
            vehicle.take(frame, now_ns)

    def read(self, now_ns: int) -> bool:
        if self.is_handing_over:
            return True
        self._session.poll(now_ns)
        if authority := self.authority:
            return authority.holds(now_ns) and not authority.has_lapsed(now_ns)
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
