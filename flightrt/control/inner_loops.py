"""An autopilot's rate loops as they really are: how quickly each axis answers, and whether it is ringing up.

Each axis has a bank of models, from very quick to very slow, that are all given the commands. The one that stays
nearest to the gyro is the measurement. A quiet hover tells nothing, and then there is none.
"""

from dataclasses import dataclass, field

from flightrt.control.rate_loop import accelerate
from flightrt.tracing.records import choose
from flightrt.tracing.scalar import Flag, Scalar, absolute, all_of, maximum, minimum, negate, where
from flightrt.vehicle.geometry import TINY, Vec3

_HALF_RISES_S = tuple(0.02 * 1.3**n for n in range(16))
_SMOOTHING_S, _OFFSET_S, _MEMORY_S = 0.04, 1.0, 15.0
_LONGEST_GAP_S = 0.025
_TELLING_RAD2_S = 0.01  # the least motion to judge by
_SATURATING_RAD_S, _RECOVERING_S = 3.5, 0.2
_UNEXPLAINED = 0.3  # of that motion, at most

_SWING_RAD_S, _LONGEST_SWING_S, _GROWTH = 0.05, 3.0, 1.1
_IRREGULAR = 0.2  # from one swing's length to the next; a loop that rings keeps time, and gusts do not
# For each of roll, pitch and yaw. Gusts swing a vehicle in roll and pitch all the time, and in yaw hardly at all.
_RINGING_RAD_S, _GROWING_SWINGS, _WIDE_SWINGS = (2.0, 2.0, 0.4), (6, 6, 3), (16, 16, 6)


@dataclass
class _Model:
    rate: Scalar = 0.0
    acceleration: Scalar = 0.0
    miss: Scalar = 0.0
    offset: Scalar = 0.0
    cost: Scalar = 0.0


@dataclass
class _Swings:
    side: Scalar = 1.0
    peak: Scalar = 0.0
    last_peak: Scalar = 0.0
    peak_before: Scalar = 0.0
    lasted_s: Scalar = 0.0
    last_lasted_s: Scalar = 0.0
    growing: Scalar = 0.0
    wide: Scalar = 0.0
    """These two count the latest swings that were so, in a row."""


@dataclass
class Axis:
    half_rise_s: Scalar = 0.0
    """The latest measurement, or 0 until there is one."""
    is_ringing: Flag = False
    models: list[_Model] = field(default_factory=lambda: [_Model() for _ in _HALF_RISES_S])
    still: _Model = field(default_factory=_Model)
    """A model that never moves, whose cost is therefore all the motion."""
    unasked: _Model = field(default_factory=_Model)
    """The same for the motion that the path does not explain, in which swings are counted."""
    swings: _Swings = field(default_factory=_Swings)


@dataclass
class InnerLoops:
    axes: list[Axis] = field(default_factory=lambda: [Axis() for _ in range(3)])
    dt_s: Scalar = 0.0
    """Since the last call of `measure`."""
    recovering_s: Scalar = 0.0
    """Until the motors can be trusted again, after a command that may have saturated them."""
    is_ours: Flag = False
    """Swings are counted only while the commands are ours."""
    path_b: Vec3 = field(default_factory=Vec3)
    """The rates that the path itself takes."""


def measure(loops: InnerLoops, asked_b: Vec3, rates_b: Vec3) -> None:
    """`asked_b` has been in force for `dt_s`, and `rates_b` is the gyro's now."""
    is_real = all_of(absolute(rate) < 100 for rate in (*asked_b, *rates_b))
    goes_on = is_real & (loops.dt_s < _LONGEST_GAP_S)
    step_s = where(goes_on, loops.dt_s, 0.0)
    # Motors at their limits make any loop look slow, most of all on the axis that is asked for less.
    saturates = is_real & ((asked_b - rates_b).horizontal().norm() > _SATURATING_RAD_S)
    loops.recovering_s = where(saturates, _RECOVERING_S, maximum(loops.recovering_s - step_s, 0.0))
    is_telling = goes_on & (loops.recovering_s <= 0)
    pairs = zip(choose(is_real, asked_b, Vec3()), choose(is_real, rates_b, Vec3()), strict=True)
    for index, (axis, (asked, rate)) in enumerate(zip(loops.axes, pairs, strict=True)):
        # After a gap, a model that had to catch up with the vehicle would lose to a quicker one for that alone.
        axis.models = [choose(is_telling, model, _Model(rate, cost=model.cost)) for model in axis.models]
        axis.still = choose(goes_on, axis.still, _Model(0.0, 0.0, -rate, -rate, axis.still.cost))
        _fit(axis, asked, rate, step_s, where(is_telling, step_s, 0.0))
        beyond = rate - [*choose(loops.is_ours, loops.path_b, Vec3())][index]
        axis.unasked = choose(goes_on, axis.unasked, _Model(0.0, 0.0, -beyond, -beyond))
        _compare(axis.unasked, beyond, step_s)
        swings = _count_swings(axis.swings, axis.unasked.offset - axis.unasked.miss, _RINGING_RAD_S[index], step_s)
        axis.swings = choose(loops.is_ours, swings, _Swings())
        is_growing = (swings.growing >= _GROWING_SWINGS[index]) & (swings.last_peak > _RINGING_RAD_S[index])
        axis.is_ringing = is_growing | (swings.wide >= _WIDE_SWINGS[index])


def _compare(model: _Model, rate: Scalar, step_s: Scalar) -> None:
    """Vibration is no part of the response, and nor is a steady error that an integrator has yet to take out."""
    model.miss += (model.rate - rate - model.miss) * (step_s / _SMOOTHING_S)
    model.offset += (model.miss - model.offset) * (step_s / _OFFSET_S)


def _fit(axis: Axis, asked: Scalar, rate: Scalar, step_s: Scalar, counted_s: Scalar) -> None:
    for model, half_rise_s in zip(axis.models, _HALF_RISES_S, strict=True):
        model.acceleration = accelerate(model.acceleration, asked - model.rate, half_rise_s, step_s)
        model.rate += model.acceleration * step_s
    for model in (*axis.models, axis.still):
        _compare(model, rate, step_s)
        model.cost += (_squared(model.miss - model.offset) - model.cost / _MEMORY_S) * counted_s

    least = axis.still.cost
    for model in axis.models:
        least = minimum(least, model.cost)
    weights = [_squared(_squared(_squared(least / maximum(model.cost, TINY)))) for model in axis.models]
    mean_s = sum(w * s for w, s in zip(weights, _HALF_RISES_S, strict=True)) / maximum(sum(weights), TINY)
    is_told = (axis.still.cost > _TELLING_RAD2_S) & (least < _UNEXPLAINED * axis.still.cost)
    axis.half_rise_s = where(is_told, mean_s, axis.half_rise_s)


def _squared(value: Scalar) -> Scalar:
    return value * value


def _count_swings(swings: _Swings, rate: Scalar, wide_rad_s: float, step_s: Scalar) -> _Swings:
    going = _Swings(**vars(swings))
    going.peak, going.lasted_s = maximum(swings.peak, rate * swings.side), swings.lasted_s + step_s
    is_regular = absolute(going.lasted_s - swings.last_lasted_s) < _IRREGULAR * going.lasted_s
    has_grown = (swings.peak > swings.last_peak) & (swings.peak > _GROWTH * swings.peak_before)
    turned = _Swings(
        side=-swings.side,
        last_peak=swings.peak,
        peak_before=swings.last_peak,
        last_lasted_s=going.lasted_s,
        growing=where(is_regular & has_grown, swings.growing + 1, 0.0),
        wide=where(is_regular & (swings.peak > wide_rad_s), swings.wide + 1, 0.0),
    )
    going = choose(going.lasted_s < _LONGEST_SWING_S, going, _Swings(side=swings.side))
    return choose(negate(rate * swings.side < -_SWING_RAD_S), going, turned)
