"""An autopilot on an open link, checked and waited for. It lasts from one flight to the next."""

import math
from contextlib import suppress
from dataclasses import replace

from flightrt.control.timing import SECOND
from flightrt.errors import InputError, Refused
from flightrt.firmware_interface.mavlink import manoeuvres
from flightrt.firmware_interface.mavlink.connection import connect, profile_of, release_samples, request_streams
from flightrt.firmware_interface.mavlink.hand_over import leave
from flightrt.firmware_interface.mavlink.preflight import Check, PreflightResult, preflight
from flightrt.firmware_interface.mavlink.releases import (
    Autopilot,
    Release,
    Version,
    find_release,
    is_checked,
    is_too_old,
    nearest_release,
    releases_of,
)
from flightrt.firmware_interface.mavlink.session import Session, Stopped
from flightrt.firmware_interface.mavlink.sticks import Stick, calibrate
from flightrt.firmware_interface.transport import NotThere, Transport
from flightrt.flight.config import FlightConfig
from flightrt.flight.offboard_options import Announcer, LinkReport, OffboardOptions, Role
from flightrt.flight.response import ResponseMeter
from flightrt.flight.space import OPEN_AIR, ROOM
from flightrt.flight.standby.handle import Standby
from flightrt.flight.switch import Switch
from flightrt.runtime.clock import Clock

_POSITION_WAIT_S, _GLOBAL_WAIT_S = 60.0, 3.0
_RECHECK_S = 5.0
_LOST_S = 3.0


class ConnectedAutopilot:
    def __init__(
        self,
        config: FlightConfig,
        options: OffboardOptions,
        transport: Transport,
        clock: Clock,
        standby: type[Standby] = Standby,
    ) -> None:
        self._config, self._options = config, options
        self.session = session = Session(transport, clock, options.key, options.system)
        self.meter = ResponseMeter(session.vehicle)
        self.switch = Switch(session.vehicle, options.engage_on) if options.engage_on else None
        self.standby = standby(session, options.address, options.key, config.airframe.rotor_count)
        self.checked: PreflightResult | None = None
        self.sticks: list[Stick] = []
        self.may_leave = True
        """Nothing of the autopilot's waits on our heartbeat, or else its failsafe is meant to act."""
        self.listen()

    def listen(self) -> None:
        """The autopilot flies by itself."""
        self.session.while_waiting = [self.meter.watch, *([self.switch.look] if self.switch else [])]

    def prepare(self, report: LinkReport, announcer: Announcer) -> PreflightResult:
        """Check it, and wait for whatever the options say. It ends ready to be taken, unless a check has failed."""
        session, vehicle, options = self.session, self.session.vehicle, self._options
        kind = connect(session, options.address)
        self.first_mode = vehicle.mode
        release, self._release_check = _choose_release(kind, vehicle.version, options.release)
        self.profile = profile_of(release)
        report.autopilot, report.system = self.profile.name, vehicle.system
        report.version = str(vehicle.version) if vehicle.version else None
        name = " ".join(filter(None, [self.profile.name, report.version]))
        announcer.say(f"{name}, system {vehicle.system}, {'armed' if vehicle.armed else 'disarmed'}")
        if options.role is not Role.WATCH:
            self.standby.start()
        shown: list[str] | None = None
        while True:
            self.checked = checked = self._check(announcer)
            report.checks = tuple(checked.checks)
            if shown != (shown := [check.name for check in checked.failed]):
                announcer.show(checked.checks)
                if shown and options.waits_to_command:
                    announcer.say("Waiting for those checks to pass")
            if checked.failed and options.waits_to_command:
                session.pause(_RECHECK_S, self._require_link)
            elif checked.failed or options.role is Role.WATCH or self._await_cue(checked, announcer):
                announcer.keep(release.autopilot, checked.motor_parameters)
                return checked

    def _check(self, announcer: Announcer) -> PreflightResult:
        session, vehicle, config, options = self.session, self.session.vehicle, self._config, self._options
        reads_sticks = bool(config.setpoints and config.setpoints.reads_sticks)
        refused = request_streams(session, self.profile, *options.stream_rates_hz(config), reads_sticks, config.excite)

        def has_position() -> bool:
            self._require_heartbeat()
            return bool(vehicle.receiver.position.count) and vehicle.has_local_position is not False

        if not session.wait(has_position, 1.0) and not refused:
            announcer.say("Waiting for its estimator to find a position")
            session.wait(has_position, math.inf if options.wait else _POSITION_WAIT_S)
        is_local = has_position() and not session.wait(lambda: vehicle.has_global_position, _GLOBAL_WAIT_S)
        self.profile = profile_of(self.profile.release, is_local)
        self.space = ROOM if options.indoors or self.profile.is_local else OPEN_AIR

        may_set = options.set_parameters and self._release_check.passed
        reads_frame = config.excite or config.airframe.intervals is not None
        checked = preflight(session, self.profile, config.airframe, config.actor, may_set, reads_frame)
        checks = [self._release_check]
        if vehicle.other_vehicles and options.system is None:
            found = f"systems {sorted({vehicle.system, *vehicle.other_vehicles})} share the link"
            checks.append(Check("One vehicle", False, found, "Choose one with --system"))
        if refused:
            checks.append(Check("Streams", False, f"it refused {', '.join(refused)}", "Update its firmware"))
        if vehicle.has_local_position is False:
            checks.append(Check("Position", False, "its estimator has none", "Wait for GPS, or check motion capture"))
        elif self.space is ROOM:
            source = "local only" if self.profile.is_local else "global"
            checks.append(Check("Position", True, f"{source}; heights and envelopes are those for a room"))
        if reads_sticks:
            self.sticks, calibrated = calibrate(session, self.profile)
            checks.append(calibrated)
        return replace(checked, checks=[*checks, *checked.checks])

    def _await_cue(self, checked: PreflightResult, announcer: Announcer) -> bool:
        """False if the checks must run again: it has armed, another system has come, or the standby has stopped."""
        session, vehicle, options, switch = self.session, self.session.vehicle, self._options, self.switch
        if not (switch or (options.wait and options.role is Role.ENGAGE)):
            return True
        self.standby.await_ready()
        session.is_probing = not switch  # only its echoes show that its reports of the mode are arriving
        was_disarmed = has_changed = False
        others = vehicle.other_systems | vehicle.other_vehicles

        def is_cued() -> bool:
            nonlocal was_disarmed, has_changed
            self._require_link()
            now_ns = session.clock.now()
            has_changed, was_disarmed = was_disarmed and vehicle.armed, not vehicle.armed
            has_company = not vehicle.other_systems | vehicle.other_vehicles <= others
            has_changed |= has_company or not self.standby.is_covering(now_ns)
            if has_changed or switch:
                return has_changed or bool(switch and switch.take_request(now_ns))
            # A failsafe that watches our heartbeat is on since our last exit, until we attend. `engage` looks again.
            if vehicle.in_failsafe and not checked.failsafes.station:
                return False
            why = manoeuvres.why_not_approach(session, self.profile)
            return not (why or manoeuvres.why_not_engage(session, self.space.least_height_m))

        least = f"{self.space.least_height_m:g} m up or more"
        cue = f"channel {options.engage_on} to be switched on" if switch else f"the vehicle to hold position, {least}"
        announcer.say(f"Waiting for {cue}")
        session.wait(is_cued, math.inf)
        self.first_mode = vehicle.mode
        return not has_changed

    def _require_heartbeat(self) -> None:
        if self.session.clock.now() - self.session.vehicle.heard_ns > _LOST_S * SECOND:
            raise NotThere(f"{self.profile.name} has fallen silent on {self._options.address}", "Check the link")

    def _require_link(self) -> None:
        """An autopilot that has restarted is heard, but its clock and its streams have begun again."""
        self._require_heartbeat()
        if self.session.vehicle.receiver.attitude.sampled_ns < self.session.clock.now() - _LOST_S * SECOND:
            raise NotThere(f"{self.profile.name} has restarted, or stopped sending its state", "Start again")

    def leave(self, checked: PreflightResult, announcer: Announcer) -> None:
        """Stay for as long as leaving could disturb the vehicle. If that is cut short, the standby stays instead."""

        session = self.session

        def tell(mode: str) -> None:
            announcer.say(f"Staying while it is in {mode}, in which our leaving would set off a failsafe")

        if self._config.excite:
            with suppress(Stopped):
                release_samples(session)
        hooks = session.while_waiting
        while True:
            session.while_waiting = [*hooks, self.standby.revive]
            with suppress(Stopped):
                leave(session, self.profile, checked.failsafes, on_staying=tell)
                self.may_leave = True
                return
            session.while_waiting, session.stopping = hooks, False
            with suppress(Refused):
                self.standby.await_ready(interruptible=False)
                return
            announcer.say("The standby process did not start, so it cannot stay in our place")

    def close(self) -> None:
        self.standby.close(leave_on_duty=not self.may_leave)


def _choose_release(kind: Autopilot, version: Version | None, told: str | None) -> tuple[Release, Check]:
    names = ", ".join(release.name for release in releases_of(kind))
    if version and is_checked(kind, version):
        release = nearest_release(kind, version)
        if told not in (None, release.name):
            raise InputError(f"It reports {version}, and --release says {told}", "Leave out --release")
        return release, Check("Release", True, str(version))
    if version and is_too_old(kind, version):
        remedy = f"Update it to {releases_of(kind)[0].first} or later"
        return nearest_release(kind, version), Check("Release", False, f"{version} is too old to command", remedy)
    found = str(version) if version else "not reported"
    if told:
        return find_release(kind, told), Check("Release", True, f"{found}, taken to follow {told}")
    remedy = f"flightrt has been checked against {names}. If it follows one of those, say which with --release"
    return nearest_release(kind, version) if version else find_release(kind), Check("Release", False, found, remedy)
