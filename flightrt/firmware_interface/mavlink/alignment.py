"""The autopilot's estimate as our state, kept continuous when its estimator resets.

Our world is the autopilot's, turned about the vertical and shifted. A jump in its heading or position goes into
that turn and shift, so the vehicle stays where it really is and does not chase the correction. On a route, that
turn would bend the track over the ground, so there it goes to the heading that the vehicle holds.

Its velocity is mended in two ways. Its estimator eases GPS corrections into the position, which the velocity does not
show, so that slip is added. And the rotors' vibration is in it, so each sample is averaged with the one before.
"""

from dataclasses import dataclass, field

from flightrt.control.screening import is_bounded, is_real_rotation, is_real_velocity
from flightrt.tracing.records import choose
from flightrt.tracing.scalar import Flag, Scalar, minimum, negate, where
from flightrt.vehicle.frames import swap_attitude, swap_body, swap_world
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3
from flightrt.vehicle.state import Pose, Rotation, State, Translation

_MAX_JUDGED_GAP_S = 0.2
_SLIP_RAD_S = 20.0
_WIND_MEMORY_S, _HOVERING_M_S = 20.0, 2.5


@dataclass
class WireAttitude:
    """Laid out as ATTITUDE_QUATERNION is, after its stamp."""

    attitude_ned: Quat = field(default_factory=Quat)
    rates_frd: Vec3 = field(default_factory=Vec3)


@dataclass
class WirePosition:
    """Laid out as LOCAL_POSITION_NED is, after its stamp."""

    position_ned: Vec3 = field(default_factory=Vec3)
    velocity_ned: Vec3 = field(default_factory=Vec3)


@dataclass
class Arrival:
    gap_s: Scalar = 0.0
    """From the last usable sample to the newest, by the autopilot's clock. 0 while there is no newer one."""
    age_s: Scalar = 1e3


@dataclass
class Inbox:
    attitude: WireAttitude = field(default_factory=WireAttitude)
    position: WirePosition = field(default_factory=WirePosition)
    attitude_arrival: Arrival = field(default_factory=Arrival)
    position_arrival: Arrival = field(default_factory=Arrival)


@dataclass
class Alignment:
    turn: Quat = field(default_factory=Quat)
    shift_w: Vec3 = field(default_factory=Vec3)
    jumps: Scalar = 0.0
    keeps_north: Flag = False
    swing: Quat = field(default_factory=Quat)
    """With `keeps_north`, jumps in heading gather here and not in `turn`."""
    attitude: Quat = field(default_factory=Quat)
    """This and the rest are the last usable samples, before turn and shift."""
    rates_b: Vec3 = field(default_factory=Vec3)
    position: Vec3 = field(default_factory=Vec3)
    velocity: Vec3 = field(default_factory=Vec3)
    slip: Vec3 = field(default_factory=Vec3)
    smoothed_slip: Vec3 = field(default_factory=Vec3)
    """How much faster the position has lately moved than the velocity says."""
    mending: Vec3 = field(default_factory=Vec3)
    """To add to the latest velocity."""
    mean_axis: Vec3 = field(default_factory=lambda: UP)
    """The thrust axis over the last `hovered_s` of slow flight, which leans into the steady wind."""
    hovered_s: Scalar = 2.0


def align(inbox: Inbox, alignment: Alignment, state: State, pose: Pose) -> None:
    attitude, rates_b = swap_attitude(inbox.attitude.attitude_ned), swap_body(inbox.attitude.rates_frd)
    position, velocity = swap_world(inbox.position.position_ned), swap_world(inbox.position.velocity_ned)
    _follow_attitude(alignment, inbox.attitude_arrival, attitude, rates_b)
    _follow_position(alignment, inbox.position_arrival, position, velocity)

    # A sample that is not usable goes through as it is, for the flight law to count as missing.
    turn, shift_w = alignment.turn, alignment.shift_w
    state.rotation = Rotation(turn * attitude, rates_b, age_s=inbox.attitude_arrival.age_s)
    state.translation = Translation(
        turn.rotate(position) + shift_w, turn.rotate(velocity + alignment.mending), inbox.position_arrival.age_s
    )
    pose.position_w, pose.attitude = turn.rotate(alignment.position) + shift_w, turn * alignment.attitude


def _take(arrival: Arrival, usable: Flag) -> tuple[Flag, Flag, Scalar]:
    """Whether there is a new sample, whether it is close enough to the last to show a jump, and the gap."""
    gap_s = arrival.gap_s
    is_new = usable & (gap_s > 0)
    arrival.gap_s = where(is_new, 0.0, gap_s)
    return is_new, is_new & (gap_s < _MAX_JUDGED_GAP_S), gap_s


def _follow_attitude(alignment: Alignment, arrival: Arrival, attitude: Quat, rates_b: Vec3) -> None:
    is_new, judged, gap_s = _take(arrival, is_real_rotation(attitude, rates_b))
    expected = alignment.attitude * Quat(1.0, *((alignment.rates_b + rates_b) * (gap_s / 4))).normalized()
    surprise = attitude * expected.inverse()
    jumped = judged & (2 * surprise.vector().norm() > 0.04 + 3 * gap_s)

    swings, turns = jumped & alignment.keeps_north, jumped & negate(alignment.keeps_north)
    alignment.swing = choose(swings, (surprise.heading() * alignment.swing).normalized(), alignment.swing)
    turn = choose(turns, (alignment.turn * surprise.heading().inverse()).normalized(), alignment.turn)
    pivot_w = alignment.turn.rotate(alignment.position) - turn.rotate(alignment.position)
    alignment.turn, alignment.shift_w = turn, choose(turns, alignment.shift_w + pivot_w, alignment.shift_w)
    alignment.jumps += where(jumped, 1.0, 0.0)
    alignment.attitude = choose(is_new, attitude, alignment.attitude)
    alignment.rates_b = choose(is_new, rates_b, alignment.rates_b)
    step_s = where(judged & (alignment.velocity.norm() < _HOVERING_M_S), gap_s, 0.0)
    alignment.hovered_s = minimum(alignment.hovered_s + step_s, _WIND_MEMORY_S)
    alignment.mean_axis += (alignment.attitude.thrust_axis() - alignment.mean_axis) * (step_s / alignment.hovered_s)


def _follow_position(alignment: Alignment, arrival: Arrival, position: Vec3, velocity: Vec3) -> None:
    is_new, judged, gap_s = _take(arrival, is_bounded(position) & is_real_velocity(velocity))
    surprise = position - alignment.position - (alignment.velocity + velocity) * (gap_s / 2)
    moved = judged & negate(surprise.norm() < 0.1 + 0.002 * velocity.norm() + GRAVITY * gap_s * gap_s)
    # A corrected velocity is the better one to fly on, so that kind of jump is only counted.
    sped = judged & ((velocity - alignment.velocity).norm() > 0.3 + 4 * GRAVITY * gap_s)

    alignment.shift_w = choose(moved, alignment.shift_w - alignment.turn.rotate(surprise), alignment.shift_w)
    alignment.jumps += where(moved | sped, 1.0, 0.0)
    is_smooth, share = judged & negate(moved | sped), _SLIP_RAD_S * gap_s
    alignment.slip = choose(is_smooth, (alignment.slip + surprise * _SLIP_RAD_S) / (1 + share), alignment.slip)
    slip = choose(is_smooth, (alignment.smoothed_slip + alignment.slip * share) / (1 + share), alignment.smoothed_slip)
    mending = choose(is_smooth, slip + (alignment.velocity - velocity) / 2, slip)
    alignment.smoothed_slip, alignment.mending = slip, choose(is_new, mending, alignment.mending)
    alignment.position = choose(is_new, position, alignment.position)
    alignment.velocity = choose(is_new, velocity, alignment.velocity)
