"""Airframe files that may misjudge their vehicle, and flights on them in the simulator."""

from contextlib import closing
from dataclasses import replace

from flightrt.flight.flight import Flight
from flightrt.runtime.clock import VirtualClock
from flightrt.vehicle.intervals import Interval, Intervals
from flightrt.vehicle.thrust_curve import signal_for

FACTORS = ((0.5, 0.5), (0.5, 2), (2, 0.5), (2, 2))
"""Of lag and of inertia."""


def misjudged(airframe, lag, inertia):
    rotors = airframe.rotors.model_copy(update={"lag_s": airframe.rotors.lag_s * lag})
    return airframe.model_copy(update={"rotors": rotors, "inertia_kg_m2": tuple(i * inertia for i in airframe.inertia)})


def identified(airframe):
    """With narrow intervals around its own figures."""

    def around(value, share):
        return Interval(value=value, low=value * (1 - share), high=value * (1 + share), basis="measured")

    hover = around(signal_for(1 / airframe.thrust_to_weight, airframe.rotors.curve), 0.01)
    intervals = Intervals(hover_signal=hover, rate_half_rise_s=around(airframe.rate_half_rise_s, 0.05))
    return airframe.model_copy(update={"format": 2, "intervals": intervals})


def fly_on(truth, config):
    """The law is told of `config.airframe`, and the simulator flies `truth`."""
    with closing(Flight(config, VirtualClock(), simulator=replace(config, airframe=truth).simulator())) as flight:
        return flight.fly()
