"""A flight through an autopilot, from the first heartbeat to the hand-over."""

import math
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from flightrt.control.guard import Envelope
from flightrt.control.supervisor import Rules
from flightrt.control.timing import SECOND
from flightrt.errors import InputError, Refused
from flightrt.firmware_interface.mavlink import manoeuvres
from flightrt.firmware_interface.mavlink.authority import ModeAuthority
from flightrt.firmware_interface.mavlink.connection import connect, request_streams
from flightrt.firmware_interface.mavlink.hand_over import hand_over
from flightrt.firmware_interface.mavlink.link import MavlinkLink
from flightrt.firmware_interface.mavlink.preflight import Check, PreflightResult, preflight
from flightrt.firmware_interface.mavlink.session import Session, Stopped
from flightrt.firmware_interface.transport import Transport
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight, Outcome
from flightrt.flight.offboard_options import Announcer, LinkReport, OffboardOptions, Role, extra_sink_m
from flightrt.runtime.clock import Clock
from flightrt.runtime.loop import Ending
from flightrt.runtime.ring import Ring
from flightrt.vehicle.geometry import Vec3

_POSITION_WAIT_S = 60.0
_LONGEST_STAY_S = 3600.0
_NO_LIMITS = Envelope(math.inf, math.inf, math.inf, math.inf)
# The pilot takes the vehicle wherever they like, and a lost packet endangers nothing.
_WATCHING = Rules(actor=_NO_LIMITS, hand_back=_NO_LIMITS, outer=_NO_LIMITS, stale_s=3.0)


class OffboardFlight:
    """It is also its flight's `Authority`."""

    def __init__(
        self,
        config: FlightConfig,
        options: OffboardOptions,
        transport: Transport,
        clock: Clock,
        ring: Ring | None,
        announcer: Announcer,
    ) -> None:
        options.check(config)
        self._config = replace(config, rules=_WATCHING) if options.role is Role.WATCH else config
        self._options, self._say, self._show = options, announcer.say, announcer.show
        self.session = Session(transport, clock, options.key, options.system)
        self._link = MavlinkLink(self.session, config.airframe.rotor_count, keeps_north=config.route is not None)
        jump = self.session.vehicle.receiver.heading_jump
        self.flight = Flight(self._config, clock, ring, self._link, home_w=Vec3(), heading_jump=jump)
        self.report = LinkReport(options.role)
        self._authority: ModeAuthority | None = None

    def stop(self) -> None:
        """Safe in a signal handler."""
        self.session.stopping = True
        self.flight.loop.stop()

    def fly(self) -> Outcome:
        try:
            self._checked = checked = self._prepare()
            if self._options.role is Role.WATCH:
                self._link.thrust = checked.thrust
                outcome = self.flight.fly()
            elif failed := checked.failed:
                raise Refused(f"pre-flight failed on {', '.join(check.name for check in failed)}")
            else:
                outcome = self.flight.fly(self)
        except Stopped:
            outcome = self.flight.outcome(Ending.STOPPED)
        except Refused as refusal:
            outcome = replace(self.flight.outcome(Ending.LINK), failure=str(refusal))
        except InputError:
            raise
        except Exception as error:  # the vehicle has been handed over by now, and the user must hear how that went
            with suppress(OSError):
                traceback.print_exc()
            outcome = replace(self.flight.outcome(Ending.LINK), failure=f"internal error: {error!r}")
        report = self.report
        report.estimator_jumps = self.session.vehicle.receiver.jumps
        if report.hand_over and not report.hand_over.acknowledged:
            return replace(outcome, failure="; ".join(filter(None, [outcome.failure, report.hand_over.words])))
        if self._authority:
            self._see_out(self._authority)
        return outcome

    def _prepare(self) -> PreflightResult:
        session, vehicle, config = self.session, self.session.vehicle, self._config
        self._profile = profile = connect(session, self._options.address)
        self._first_mode = vehicle.mode
        self.report.autopilot, self.report.system = profile.name, vehicle.system
        self._say(f"{profile.name}, system {vehicle.system}, {'armed' if vehicle.armed else 'disarmed'}")
        refused = request_streams(session, profile, self._options.state_hz(config))
        if not session.wait(lambda: vehicle.receiver.position.count, 1.0) and not refused:
            self._say("Waiting for its estimator to find a position")
            session.wait(lambda: vehicle.receiver.position.count, _POSITION_WAIT_S)

        checked = preflight(session, profile, config.airframe, config.actor, self._options.set_parameters)
        if refused:
            checked.checks.insert(0, Check("Streams", False, f"it refused {', '.join(refused)}", "Update its firmware"))
        if vehicle.other_vehicles and self._options.system is None:
            found = f"systems {sorted({vehicle.system, *vehicle.other_vehicles})} share the link"
            checked.checks.insert(0, Check("One vehicle", False, found, "Choose one with --system"))
        self.report.checks = tuple(checked.checks)
        self._show(checked.checks)
        model = self.flight.law.settings.vehicle
        model.rate_half_rise_s += checked.delay_s
        model.heading_per_s = min(model.heading_per_s, profile.max_heading_per_s)
        return checked

    def take(self) -> None:
        session, profile, checked, route = self.session, self._profile, self._checked, self._config.route
        # On the ground, PX4 changes mode by itself as it starts up.
        mode = session.vehicle.mode if self._options.role is Role.ARM else self._first_mode
        self._authority = authority = ModeAuthority(session, profile, checked, self._link.setpoints, mode)
        if self._options.role is Role.ARM:
            manoeuvres.take_off(session, profile, authority, self._options.height_m, self._say)
        else:
            manoeuvres.approach(session, profile, authority)
        manoeuvres.await_calm(session, authority, checked.thrust)
        manoeuvres.require_height(session, route.goto[2] if route and route.goto else 0.0, extra_sink_m(self._config))
        authority.engage()
        self._link.authority = authority

    def give_back(self, keep_flying: Callable[[], bool]) -> None:
        if (authority := self._authority) and authority.is_claimed:
            self._link.is_handing_over = True
            fly = partial(self._fly_safely, authority, keep_flying)
            self.report.hand_over = hand_over(self.session, self._profile, authority, authority.may_have_armed, fly)

    def _fly_safely(self, authority: ModeAuthority, keep_flying: Callable[[], bool]) -> None:
        """The PID's command while there is a state to fly on. This must work whatever has just gone wrong."""
        with suppress(Exception):
            if self.session.vehicle.receiver.age_s <= self._config.rules.stale_s and keep_flying():
                return
        with suppress(Exception):
            if not authority.has_lapsed(now_ns := self.session.clock.now()):
                authority.setpoints.send_neutral(now_ns)

    def _see_out(self, authority: ModeAuthority) -> None:
        """Stay for a landing that we began, and for as long as leaving would disturb the vehicle."""
        session, vehicle, profile = self.session, self.session.vehicle, self._profile
        is_landing = authority.may_have_armed and vehicle.mode == profile.land and not authority.lost

        def would_disturb() -> bool:
            return authority.is_station and vehicle.mode not in (profile.undisturbed or ())

        def may_leave() -> bool:
            is_gone = not vehicle.armed or session.clock.now() - vehicle.heard_ns > 5 * SECOND
            return is_gone or not (would_disturb() or (is_landing and vehicle.mode == profile.land))

        session.stopping = False  # a further Ctrl-C ends this wait, and nothing else
        with suppress(Stopped):
            if is_landing:
                session.wait(lambda: vehicle.armed, 1.1)  # it may have armed since its last heartbeat
            if not may_leave():
                with suppress(OSError):
                    mode = profile.mode_name(vehicle.mode)
                    self._say("Landing" if is_landing else f"Staying while it is in {mode}: leaving would brake it")
                session.wait(may_leave, _LONGEST_STAY_S)
            if is_landing:
                session.wait(lambda: not vehicle.armed, 3.1)  # only the heartbeat tells, and one may be lost
        self.report.landed = not vehicle.armed if is_landing else None
