"""An autopilot as the loop's link."""

from flightrt.control.compiled import CompiledLaw
from flightrt.control.timing import MICROSECOND, SECOND
from flightrt.firmware_interface.mavlink.authority import Authority
from flightrt.firmware_interface.mavlink.framing import Reader, Writer
from flightrt.firmware_interface.mavlink.messages import LOCAL_POSITION_NED
from flightrt.firmware_interface.mavlink.profile import ThrustMap
from flightrt.firmware_interface.mavlink.session import Session
from flightrt.firmware_interface.mavlink.setpoints import Setpoints
from flightrt.firmware_interface.mavlink.telemetry import Telemetry
from flightrt.runtime.score import Scorer
from flightrt.tracing.records import Struct, allocate, store
from flightrt.vehicle.frames import swap_body
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.state import Command


class MavlinkLink:
    """With no `authority` it only watches, and sends nothing but its heartbeat."""

    warm_up_ns = 100 * MICROSECOND
    target_w = Vec3()
    """Where the vehicle is when the loop starts."""

    def __init__(self, session: Session, ticks: int) -> None:
        self._session, self._receiver = session, session.vehicle.receiver
        self.state, self.command = self._receiver.state, allocate(Command())
        self._rates_b = self.command.rates_b
        self.scorer = Scorer(self._receiver.pose, self.target_w, ticks)
        self.setpoints = Setpoints(session, self.command)
        self._rehearsal = Writer(0, 0), Reader(), Telemetry()
        self._rehearsal[2].system = self._rehearsal[2].component = 0
        self.authority: Authority | None = None
        self.thrust: ThrustMap | None = None
        """While watching, this reads the autopilot's own thrust."""
        self._route: Struct | None = None
        self._halt_ns = 0

    def follow_route(self, law: CompiledLaw, halt_after_s: float) -> None:
        """Keep the law's route fixed to the ground, and halt it so that the autopilot gets back a vehicle at rest."""
        self._route, self._heading = law.settings.route, law.memory.setpoint.heading
        self._halt_ns = round(halt_after_s * SECOND)

    @property
    def ending(self) -> str:
        return (
            self.authority and self.authority.lost
        ) or "the setpoints may have stopped arriving for longer than the autopilot's time-out"

    def start(self, now_ns: int) -> None:
        self._receiver.centre(keep_north=self._route is not None)
        self._halt_ns += now_ns

    def warm_up(self, now_ns: int) -> None:
        """Take in what came during the sleep, and run the rest of the path on scratch copies."""
        self._session.poll(now_ns)
        writer, reader, vehicle = self._rehearsal
        for frame in reader.frames(writer.frame(LOCAL_POSITION_NED.id, self.setpoints.payload(now_ns) or b"")):
            vehicle.take(frame, now_ns)

    def read(self, now_ns: int) -> bool:
        self._session.poll(now_ns)
        self.scorer.add()
        if self._route is not None:
            self._receiver.swing(self._heading)
            self._route.halted |= now_ns >= self._halt_ns
        if authority := self.authority:
            return authority.holds(now_ns) and not authority.has_lapsed(now_ns)
        target = self._session.vehicle.own_target
        if self.thrust and target and 0 <= target.thrust <= 1:
            rates_frd = target.body_roll_rate, target.body_pitch_rate, target.body_yaw_rate
            if all(abs(rate) < 100 for rate in rates_frd):
                self.command.thrust_m_s2 = self.thrust.thrust_m_s2(target.thrust)
                store(self._rates_b, swap_body(Vec3(*rates_frd)))
        return True

    def send(self, now_ns: int) -> None:
        if self.authority and not self.authority.has_lapsed(now_ns):
            self.setpoints.send(now_ns)
        self._session.beat(now_ns)
