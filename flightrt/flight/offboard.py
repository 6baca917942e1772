"""One flight through an autopilot, from its checks to the hand-over."""

import math
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from flightrt.compiler.calls import chain
from flightrt.control.faults import Abort
from flightrt.control.guard import Envelope
from flightrt.control.supervisor import Rules
from flightrt.control.timing import MILLISECOND
from flightrt.errors import InputError, Refused
from flightrt.firmware_interface.mavlink import manoeuvres, messages
from flightrt.firmware_interface.mavlink.authority import ModeAuthority
from flightrt.firmware_interface.mavlink.hand_over import (
    CALMING_S,
    HandOver,
    calm_down,
    fly_safely,
    hand_over,
)
from flightrt.firmware_interface.mavlink.landing import watch_landing
from flightrt.firmware_interface.mavlink.link import MavlinkLink
from flightrt.firmware_interface.mavlink.session import Stopped
from flightrt.flight.autopilot import ConnectedAutopilot
from flightrt.flight.changes import Observed, changes
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight, Outcome
from flightrt.flight.gain_fitter import GainFitter
from flightrt.flight.offboard_options import Announcer, LinkReport, OffboardOptions, Role, path_limits
from flightrt.flight.offboard_stream import fence_in
from flightrt.flight.standby.shared import Briefing
from flightrt.runtime.loop import Ending
from flightrt.runtime.ring import Ring
from flightrt.tracing.records import load, store
from flightrt.vehicle.geometry import Vec3

_REVIEW_NS = 20 * MILLISECOND
_SWITCHED_CALM_S = 3.0  # a pilot who has asked for it expects it now, or not at all
_SWITCHED_CALMING_S = 0.5
_ANSWER_S = 0.2
_FROZE, _DOWN = "the control process froze, and the standby process took over", "the vehicle is down"
_NO_LIMITS = Envelope(math.inf, math.inf, math.inf, math.inf)
# The pilot takes the vehicle wherever they like, and a lost packet endangers nothing.
_WATCHING = Rules(actor=_NO_LIMITS, hand_back=_NO_LIMITS, outer=_NO_LIMITS, stale_s=3.0)


class OffboardFlight:
    """It is also its flight's `Authority`."""

    def __init__(
        self,
        config: FlightConfig,
        options: OffboardOptions,
        autopilot: ConnectedAutopilot,
        ring: Ring | None,
        announcer: Announcer,
        log_error: Callable[[], str | None] = lambda: None,
    ) -> None:
        options.check(config)
        self._config = replace(config, rules=_WATCHING) if options.role is Role.WATCH else config
        self._options, self._autopilot, self._announcer, self._log_error = options, autopilot, announcer, log_error
        self.session = session = autopilot.session
        self._link = MavlinkLink(session, config.airframe.rotor_count, keeps_north=config.goes_somewhere)
        jump = session.vehicle.receiver.heading_jump
        self.flight = Flight(
            self._config,
            session.clock,
            ring,
            self._link,
            home_w=Vec3(),
            heading_jump=jump,
            limits=path_limits(config.airframe),
        )
        self.report = LinkReport(options.role)
        self._authority: ModeAuthority | None = None
        self._reviewed_ns = 0
        self._fitter, self._observed = GainFitter(config, self.flight, autopilot), Observed()
        self._is_stopped = self._lapsed_in_giving_back = False

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._is_stopped = True
        self._interrupt()

    def _interrupt(self) -> None:
        self.session.stopping = True
        self.flight.loop.stop()

    @property
    def is_last(self) -> bool:
        """Otherwise the pilot's switch may ask for another flight."""
        return self._is_stopped or not (self._autopilot.switch and self._authority)

    def fly(self) -> Outcome:
        autopilot, report = self._autopilot, self.report
        try:
            outcome = self._prepare_and_fly()
        except Stopped:
            outcome = self.flight.outcome(Ending.STOPPED)
        except Refused as refusal:
            outcome = replace(self.flight.outcome(Ending.LINK), failure=str(refusal))
        except InputError:
            raise
        except Exception as error:  # the vehicle has been handed over by now, and the user must hear how that went
            outcome = replace(self.flight.outcome(Ending.LINK), failure=f"internal error: {error!r}")
            with suppress(OSError):
                traceback.print_exc()
            self._is_stopped = True
        report.estimator_jumps, report.response = self.session.vehicle.receiver.jumps, autopilot.meter.response
        outcome = self._with_observed(outcome)
        autopilot.listen()
        self.session.stopping = False  # a further Ctrl-C ends the waits below, and nothing else
        if report.hand_over and not report.hand_over.acknowledged:
            autopilot.may_leave = self._is_stopped = True
            autopilot.standby.stop()
            return _failed(outcome, report.hand_over.words)
        if authority := self._authority:
            if not outcome.failure and report.hand_over and (trouble := self._trouble_in_giving_back(authority)):
                outcome = _failed(outcome, trouble)
            if authority.may_have_armed and self.session.vehicle.mode == autopilot.profile.land and not authority.lost:
                report.landed, trouble = watch_landing(self.session, autopilot.profile, self._announcer.say)
                outcome = _failed(outcome, trouble) if trouble else outcome
        if not self.is_last:  # while this flight's log is closed and the next is opened, only the standby beats
            try:
                autopilot.standby.await_ready()
            except Refused as refusal:
                outcome, self._is_stopped = _failed(outcome, str(refusal)), True
            except Stopped:
                self.session.stopping = False
        if self.is_last and autopilot.checked:
            autopilot.leave(autopilot.checked, self._announcer)
        return outcome

    def _prepare_and_fly(self) -> Outcome:
        autopilot = self._autopilot
        self._checked = checked = autopilot.prepare(self.report, self._announcer)
        self._link.setpoints.shape_for(autopilot.profile, self._config.timing.period_s)
        self._fitter.add_link(checked.delay_s)
        if self._options.role is Role.WATCH:
            self._link.thrust, self._link.after_tick = checked.thrust, autopilot.meter.watch
            self._fitter.fit_heading(autopilot.meter.response.yaw_s)
            return self.flight.fly()
        if failed := checked.failed:
            raise Refused(f"pre-flight failed on {', '.join(check.name for check in failed)}")
        return self.flight.fly(self)

    def take(self) -> None:
        autopilot, session, options = self._autopilot, self.session, self._options
        profile, space = autopilot.profile, autopilot.space
        rules = space.rules(self._config.rules, self._config.airframe)
        autopilot.standby.await_ready()
        # On the ground, PX4 changes mode by itself as it starts up.
        mode = session.vehicle.mode if options.role is Role.ARM else autopilot.first_mode
        self._authority = authority = ModeAuthority(
            session, profile, self._checked.failsafes, self._link.setpoints, mode
        )
        self._cover(authority)
        if error := self._log_error():  # the wait for the cue may have lasted hours
            raise Refused(f"the log cannot be written: {error}")
        if options.role is Role.ARM:
            manoeuvres.take_off(
                session, profile, authority, options.takeoff_m(self._config, space), self._announcer.say
            )
        else:
            manoeuvres.approach(session, profile, authority)
        patience_s = _SWITCHED_CALM_S if autopilot.switch else manoeuvres.CALM_S
        manoeuvres.await_calm(session, authority, self._checked.thrust, space.least_height_m, patience_s)
        least_m = space.least_height_m + space.extra_sink_m(rules)
        lowest_m = manoeuvres.require_height(session, self._config.climb_m, least_m)
        if (stream := self._config.setpoints) and (steering := self.flight.steering):
            lowest_m, self._link.on_start = fence_in(steering, stream, autopilot, lowest_m, least_m)
        store(self.flight.law.settings.rules, space.above_ground(rules, lowest_m))
        self._compare_with_file()
        self._fitter.fit()
        if not autopilot.standby.is_covering(session.clock.now()):
            raise Refused("the standby process has stopped")
        self._note_settings()
        authority.engage()
        session.while_waiting = [hook for hook in session.while_waiting if hook != autopilot.meter.watch]
        self._link.authority, self._link.after_tick = authority, self._after_tick

    def _compare_with_file(self) -> None:
        """By what the autopilot's own hover has shown."""
        weight_g = self._checked.thrust.full_m_s2 / self._link.setpoints.thrust.full_m_s2
        self._observed = Observed(weight_g, self._autopilot.meter.response.tilt_s)
        for words in changes(self._config.airframe, self._observed):
            self._announcer.say(words)

    def _with_observed(self, outcome: Outcome) -> Outcome:
        """The law's own weight counts from that of the autopilot's hover."""
        before, flown, tilt_s = self._observed, outcome.observed, self._autopilot.meter.response.tilt_s
        if not flown.flown_s:
            return replace(outcome, observed=before)
        weight_g = before.weight_g and before.weight_g * (flown.weight_g or 1.0)
        half_rise_s = tilt_s - self._fitter.added_s if tilt_s and self._authority else None
        return replace(outcome, observed=Observed(weight_g, half_rise_s, flown.flown_s))

    def _cover(self, authority: ModeAuthority) -> None:
        """From here on the standby knows what we owe the vehicle, and the pilot's switch can call the flight off."""
        autopilot, session, law, command = self._autopilot, self.session, self.flight.law, self._link.command
        self._share = chain([autopilot.standby.snapshot(law.memory, command), autopilot.meter.on(command.rates_b)]).run
        self._note_settings()
        authority.on_change, autopilot.standby.on_return = partial(self._brief, authority), self._resume
        session.while_waiting.append(self._heed_switch)

    def _note_settings(self) -> None:
        """For the standby, which lowers the given gains for a hand-over, as `give_back` does."""
        self._settings = replace(load(self.flight.law.settings, self.flight.settings), gains=self._config.gains)

    def _brief(self, authority: ModeAuthority) -> None:
        autopilot, session, profile = self._autopilot, self.session, self._autopilot.profile
        claim = None if self.report.hand_over else authority.owed
        autopilot.may_leave = not (claim or session.is_station)
        autopilot.standby.brief(
            Briefing(
                profile.release,
                profile.is_local,
                self._checked.failsafes,
                (session.vehicle.system, session.vehicle.component),
                session.writer.system,
                session.is_station,
                claim,
                authority.setpoints.thrust,
                self._settings,
            )
        )

    def _resume(self, handed_over: HandOver | None, sent_ns: int) -> None:
        setpoints = self._link.setpoints
        if handed_over and self._authority:
            self.report.hand_over = replace(handed_over, words=f"{handed_over.words} by the standby process")
            self._authority.lose(_FROZE)
        elif setpoints.sent_ns is not None and sent_ns > setpoints.sent_ns:
            setpoints.sent_ns = sent_ns
            self.report.bridged_stalls += 1

    def _heed_switch(self, now_ns: int) -> None:
        if switch := self._autopilot.switch:
            switch.look(now_ns)
            if not switch.is_on:
                self._interrupt()

    def _after_tick(self, now_ns: int) -> None:
        self._autopilot.meter.begin(now_ns)
        self._share()
        if now_ns - self._reviewed_ns >= _REVIEW_NS:
            self._reviewed_ns = now_ns
            self._heed_switch(now_ns)
            if reason := self._review(now_ns):
                self._link.end(reason)

    def _review(self, now_ns: int) -> str | None:
        """Why the flight must end, if it must."""
        if self.session.vehicle.is_down:
            return _DOWN
        if not self._autopilot.standby.is_covering(now_ns):
            return "the standby process stopped, so nothing would cover flightrt's death"
        return self._fitter.review(now_ns)

    def give_back(self, keep_flying: Callable[[], bool]) -> None:
        authority, session, config = self._authority, self.session, self._config
        if not (authority and authority.is_claimed):
            return
        self._link.is_handing_over, stale_s = True, self.flight.law.settings.rules.stale_s
        fly = partial(fly_safely, session, authority, keep_flying, config.timing.period_ns, stale_s)
        link, profile, status = self._link, self._autopilot.profile, self.flight.law.memory.status
        try:
            store(self.flight.law.settings.gains, config.gains.calming())
            is_switched_off = (switch := self._autopilot.switch) and not switch.is_on
            patience_s = _SWITCHED_CALMING_S if is_switched_off else CALMING_S
            calm_down(session, profile, authority, lambda: not (link.has_ended or status.abort) and fly(), patience_s)
        finally:
            if not self.report.hand_over:
                result = hand_over(session, profile, authority, authority.may_have_armed, fly)
                self.report.hand_over = self.report.hand_over or result
                self._lapsed_in_giving_back = authority.has_lapsed(session.clock.now())
            self._brief(authority)

    def _trouble_in_giving_back(self, authority: ModeAuthority) -> str | None:
        """What would have failed the flight, had it come before the last tick."""
        session, vehicle = self.session, self.session.vehicle
        if authority.lost == _FROZE:
            return _FROZE
        if not self.flight.statistics.has_started:
            return None
        if self._link.has_ended:
            return self._link.ending
        if abort := self.flight.law.memory.status.abort:
            return str(Abort(abort))
        if not authority.lost:  # PX4's last heartbeat may be a second old
            heard = vehicle.counts[messages.HEARTBEAT.id]
            session.request(messages.HEARTBEAT)
            session.wait(lambda: vehicle.counts[messages.HEARTBEAT.id] > heard, _ANSWER_S, interruptible=False)
        if vehicle.is_down:
            return _DOWN
        return "the setpoints were interrupted during the hand-over" if self._lapsed_in_giving_back else None


def _failed(outcome: Outcome, why: str) -> Outcome:
    return replace(outcome, failure="; ".join(filter(None, [outcome.failure, why])))
