"""What the autopilot does in its own modes while flightrt waits: arming, taking off, holding and landing."""

import math
from collections.abc import Callable
from dataclasses import replace

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.errors import Refused
from flightrt.firmware_interface.mavlink.authority import ModeAuthority
from flightrt.firmware_interface.mavlink.hand_over import uprightness
from flightrt.firmware_interface.mavlink.messages import mavlink
from flightrt.firmware_interface.mavlink.preflight import MAX_HOVER_ERROR
from flightrt.firmware_interface.mavlink.profile import AutopilotProfile, ThrustMap
from flightrt.firmware_interface.mavlink.session import Order, Session
from flightrt.firmware_interface.mavlink.telemetry import NEVER
from flightrt.vehicle.geometry import GRAVITY, UP, Vec3

MAX_SPEED_M_S, MAX_CLIMB_M_S, MAX_TILT_DEG = 1.5, 0.4, 40.0
READY_S, ARMING_S, CLIMB_S, CALM_S = 60.0, 10.0, 40.0, 20.0
_WEIGHING_S = 1.5
_ARRIVAL_M = 1.3  # PX4 calls a take-off done 0.8 m short, and our height may be 0.3 s old
_RISE_M_S, _POINT_NS = 0.5, 20 * MILLISECOND
_ARM = Order(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, (1,))


def take_off(
    session: Session, profile: AutopilotProfile, authority: ModeAuthority, height_m: float, say: Callable[[str], None]
) -> None:
    vehicle = session.vehicle
    session.wait(lambda: vehicle.height_m is not None and vehicle.landed_state, 2.0)
    if vehicle.armed or vehicle.landed_state != mavlink.MAV_LANDED_STATE_ON_GROUND:
        raise Refused("the vehicle is not disarmed on the ground; --engage takes over one that is flying")
    if vehicle.height_m is None:
        raise Refused(f"{profile.name} gives no height, which it needs to take off")

    # Whether it is ready to arm depends on its mode, and on hearing the system that its failsafe watches.
    authority.require()
    authority.attend()
    if profile.is_local:
        _take_off_by_setpoints(session, profile, authority, height_m, say)
        return
    authority.claim(profile.takeoff)
    ground_m = vehicle.altitude_m
    authority.order(profile.before_arming(height_m, ground_m), "prepare to take off", lambda: False)
    _arm(session, profile, authority, say)

    def is_above(level_m: float) -> bool:
        """PX4 climbs to an altitude, and may move its home after that was set."""
        authority.require()
        return max(vehicle.height_m or 0.0, vehicle.altitude_m - ground_m) > level_m

    if order := profile.after_arming(height_m):
        # If its acceptance is lost, the repeat may be refused, and only the climb shows that the first was obeyed.
        authority.order(order, "take off", lambda: vehicle.landed_state != mavlink.MAV_LANDED_STATE_ON_GROUND, 4.0)
    # Only near the top is its change to the next mode its own doing.
    if session.wait(lambda: is_above(height_m - _ARRIVAL_M), CLIMB_S):
        authority.claim(profile.takeoff, profile.after_takeoff)
        if session.wait(
            lambda: is_above(height_m - 0.4) and vehicle.is_airborne and vehicle.mode == profile.after_takeoff, CALM_S
        ):
            authority.claim(profile.after_takeoff)
            return
    raise Refused(f"the vehicle did not reach {height_m:g} m")


def _take_off_by_setpoints(
    session: Session, profile: AutopilotProfile, authority: ModeAuthority, height_m: float, say: Callable[[str], None]
) -> None:
    """PX4's own position controller flies to a point that rises. The points flow until our body rates do."""
    vehicle, raw, setpoints = session.vehicle, session.vehicle.receiver.alignment, authority.setpoints
    place_w, armed_ns = Vec3(), NEVER

    def stream(now_ns: int) -> None:
        nonlocal place_w, armed_ns
        sent_ns = setpoints.sent_ns
        is_due = sent_ns is None or (setpoints.is_pointing and now_ns - sent_ns >= _POINT_NS)
        if not is_due or authority.lost or authority.has_lapsed(now_ns := session.clock.now()):
            return
        if not vehicle.armed:
            place_w, armed_ns = Vec3.of(raw.position), now_ns
        setpoints.point(now_ns, place_w + UP * min(_RISE_M_S * (now_ns - armed_ns) / SECOND, height_m))

    answered_ns = vehicle.answered_ns
    session.wait(lambda: vehicle.answered_ns > answered_ns, 1.0)  # setpoints lapse without proof that they arrive
    session.while_waiting.append(stream)
    session.pause(profile.stream_first_s, authority.require)
    authority.claim(profile.ours)
    authority.order(profile.set_mode(profile.ours), f"enter {profile.mode_name(profile.ours)}", lambda: False)
    _arm(session, profile, authority, say)

    def has_arrived() -> bool:
        authority.require()
        return vehicle.is_airborne and (vehicle.height_m or 0.0) > height_m - 0.1

    if not session.wait(has_arrived, height_m / _RISE_M_S + CALM_S):
        raise Refused(f"the vehicle did not reach {height_m:g} m")


def _arm(session: Session, profile: AutopilotProfile, authority: ModeAuthority, say: Callable[[str], None]) -> None:
    vehicle = session.vehicle

    def is_ready() -> bool:
        authority.require()
        return vehicle.ready_to_arm and not authority.is_unconfirmed

    def is_armed() -> bool:
        authority.require()
        return vehicle.armed

    if not session.wait(is_ready, 2.0):
        say(f"Waiting for {profile.name} to pass its own checks")
        if not session.wait(is_ready, READY_S):
            raise Refused(authority.explain("get ready to arm", mavlink.MAV_RESULT_FAILED))
    say("Arming, to take off")
    # It can refuse for a few seconds after it says that it is ready. Any longer, and arming could surprise someone.
    give_up_ns = session.clock.now() + round(ARMING_S * SECOND)
    while not session.wait(is_armed, 1.0 if authority.may_have_armed else 0.0):
        authority.may_have_armed = True
        authority.on_change()
        if (result := session.command(_ARM, is_armed)) == mavlink.MAV_RESULT_ACCEPTED:
            return
        if session.clock.now() > give_up_ns:
            raise Refused(authority.explain("arm", result))


def why_not_approach(session: Session, profile: AutopilotProfile) -> str | None:
    """What keeps the vehicle from being one to take over, if anything."""
    vehicle = session.vehicle
    if not vehicle.is_airborne:
        return "cannot engage: the vehicle is not armed and in the air"
    if vehicle.mode not in profile.holding:
        names = " or ".join(sorted(map(profile.mode_name, profile.holding)))
        return f"cannot engage from {profile.mode_name(vehicle.mode)}; hold position in {names} first"
    return None


def approach(session: Session, profile: AutopilotProfile, authority: ModeAuthority) -> None:
    """Check that the vehicle is one to take over. Waiting for it to become one could surprise its pilot."""
    if session.wait(lambda: session.vehicle.is_airborne, 1.0):
        authority.require()
    if why := why_not_approach(session, profile):
        raise Refused(why)
    authority.attend()


def await_calm(
    session: Session, authority: ModeAuthority, thrust: ThrustMap, least_m: float, patience_s: float = CALM_S
) -> None:
    def is_calm() -> bool:
        authority.require()
        return why_not_engage(session, least_m) is None

    if session.wait(is_calm, patience_s):
        authority.setpoints.aim(_weigh(session, thrust, authority.require))
        if session.wait(is_calm, patience_s):
            return
    raise Refused(f"cannot engage: {why_not_engage(session, least_m)}")


def require_height(session: Session, climb_m: float, least_m: float) -> float:
    """The height of the lowest point of a route that climbs by `climb_m`, which must be `least_m` or more."""
    height_m = session.vehicle.height_m or 0.0
    if not (lowest_m := height_m + min(climb_m, 0.0)) >= least_m:
        why = "the route would take it under" if height_m >= least_m else "the actor's envelope needs"
        raise Refused(
            f"cannot engage: the vehicle is {height_m:.1f} m above where it was armed, and {why} {least_m:g} m"
        )
    return lowest_m


def why_not_engage(session: Session, least_m: float) -> str | None:
    """What makes this a bad moment to take the vehicle, if anything."""
    vehicle, state = session.vehicle, session.vehicle.receiver.state
    velocity = state.translation.velocity_w
    if not vehicle.is_airborne:
        return "the vehicle is not armed and in the air"
    if vehicle.height_m is None:
        return "the autopilot gives no height"
    if not vehicle.height_m >= least_m:
        return f"the vehicle is under {least_m:g} m above where it was armed"
    if not (vehicle.receiver.age_s < 0.05 and session.knows_mode):
        return "its state is not arriving"
    if not (math.hypot(velocity.x, velocity.y) <= MAX_SPEED_M_S and abs(velocity.z) <= MAX_CLIMB_M_S):
        return "the vehicle is moving too fast"
    return None if uprightness(session) >= math.cos(math.radians(MAX_TILT_DEG)) else "the vehicle is leaning too far"


def _weigh(session: Session, thrust: ThrustMap, each: Callable[[], None]) -> ThrustMap:
    """Correct `thrust` by what the autopilot is really using to hold the vehicle up."""
    vehicle, velocity_w = session.vehicle, session.vehicle.receiver.state.translation.velocity_w
    lifts: list[float] = []
    seen, start_ns, start = vehicle.own_target, session.clock.now(), Vec3.of(velocity_w)

    def note() -> None:
        nonlocal seen
        each()
        if vehicle.own_target is not seen and 0 <= (seen := vehicle.own_target).thrust <= 1:
            lifts.append(thrust.thrust_m_s2(seen.thrust) * uprightness(session))

    session.pause(_WEIGHING_S, note)
    if len(lifts) < 10:
        raise Refused("the autopilot does not report its thrust in this mode")
    lifted = GRAVITY + (velocity_w.z - start.z) * SECOND / (session.clock.now() - start_ns)
    ratio = sum(lifts) / len(lifts) / lifted
    if not abs(ratio - 1) <= MAX_HOVER_ERROR:
        raise Refused(
            f"hovering takes {ratio:.2f} times the thrust that the airframe file says; correct its mass or thrust"
        )
    return replace(thrust, full_m_s2=thrust.full_m_s2 / ratio)
