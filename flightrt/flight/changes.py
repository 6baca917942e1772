"""How a vehicle has changed from the intervals that `flightrt identify` wrote into its airframe file."""

from collections.abc import Iterator
from dataclasses import dataclass

from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.intervals import Interval, Intervals
from flightrt.vehicle.thrust_curve import thrust_of

# What a flight measures is rougher than an identification, and a battery's charge and the air differ between flights.
_THRUST_SLACK, _HALF_RISE_SLACK, _HALF_RISE_SLACK_S = 0.08, 0.3, 0.012
_AGAIN = "fly with --excite and run `flightrt identify` again"


@dataclass(frozen=True)
class Observed:
    """None stands for what was not seen."""

    weight_g: float | None = None
    """The thrust that a hover takes, over what the file says."""
    half_rise_s: float | None = None
    """Of roll and pitch rate, without what a link adds."""
    flown_s: float = 0.0
    may_be_own_loop: bool = False
    """That half-rise is the law's own fit, which starts from the slower of its loop and the vehicle's."""


def changes(airframe: Airframe, observed: Observed) -> list[str]:
    """A sentence, with the remedy, for each figure that was measured then and is another now."""
    intervals = airframe.intervals or Intervals()
    return [*_of_thrust(airframe, intervals, observed), *_of_rate_loop(airframe, intervals, observed)]


def _is_measured(interval: Interval | None) -> bool:
    return interval is not None and interval.basis == "measured"


def _of_thrust(airframe: Airframe, intervals: Intervals, observed: Observed) -> Iterator[str]:
    hover, weight_g = intervals.hover_signal, observed.weight_g
    if weight_g is None or hover is None or not (_is_measured(hover) and hover.value > 0):
        return
    low, usual, high = (thrust_of(signal, airframe.rotors.curve) for signal in (hover.low, hover.value, hover.high))
    sag = intervals.sag_per_minute.high * observed.flown_s / 60 if intervals.sag_per_minute else 0.0
    if not low / usual - _THRUST_SLACK <= weight_g <= high / usual + _THRUST_SLACK + sag:
        yield (
            f"A hover takes {abs(weight_g - 1):.0%} {'more' if weight_g > 1 else 'less'} thrust than when "
            f"{airframe.name} was identified. Check the load, the battery and the propellers, or {_AGAIN}."
        )


def _of_rate_loop(airframe: Airframe, intervals: Intervals, observed: Observed) -> Iterator[str]:
    then, now_s = intervals.rate_half_rise_s, observed.half_rise_s
    if not now_s or then is None or not _is_measured(then):
        return
    low_s, high_s = then.low, then.high
    if observed.may_be_own_loop:
        low_s, high_s = 0.0, max(high_s, airframe.own_half_rise_s, airframe.rate_half_rise_s)
    if (
        not low_s * (1 - _HALF_RISE_SLACK) - _HALF_RISE_SLACK_S
        <= now_s
        <= high_s * (1 + _HALF_RISE_SLACK) + _HALF_RISE_SLACK_S
    ):
        yield (
            f"The rate loop takes {now_s * 1000:.0f} ms to be half done, and took {then.value * 1000:.0f} ms when "
            f"{airframe.name} was identified. Check its gains, the load and the propellers, or {_AGAIN}."
        )
