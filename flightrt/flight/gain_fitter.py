"""The law's gains, kept in step with what an autopilot's rate loops are measured to do."""

from collections import deque

from flightrt.control.pid import Gains
from flightrt.control.rate_loop import MOST_SLOWER_S
from flightrt.control.suitability import MAX_OTHER_HALF_RISE_S, describe, shortfalls
from flightrt.control.timing import MILLISECOND
from flightrt.errors import Refused
from flightrt.flight.autopilot import ConnectedAutopilot
from flightrt.flight.config import FlightConfig
from flightrt.flight.flight import Flight

_LASTING_NS = 500 * MILLISECOND  # a measurement of the rate loop can be far off for a moment


class GainFitter:
    def __init__(self, config: FlightConfig, flight: Flight, autopilot: ConnectedAutopilot) -> None:
        self._config, self._flight, self._autopilot = config, flight, autopilot
        self._model, self._meter = flight.law.settings.vehicle, autopilot.meter
        self._readings: deque[tuple[int, float]] = deque()
        self.added_s = 0.0
        """To the half-rise of our commands, by the link and by their smoothing."""

    def add_link(self, delay_s: float) -> None:
        self.added_s = delay_s + self._autopilot.profile.smoothing_s
        self._model.rate_half_rise_s += self.added_s
        self._model.delay_s += delay_s
        for name, gain in self._autopilot.profile.pid_gains:
            if getattr(self._config.gains, name) == getattr(Gains, name):  # one that the user has set is kept
                setattr(self._flight.law.settings.gains, name, gain)

    def fit(self) -> None:
        """To what the autopilot's own flying has shown. The airframe's figure stands unless that is slower."""
        config, model = self._config, self._model
        model.rate_half_rise_s = max(model.rate_half_rise_s, self._meter.response.tilt_s + self.added_s)
        actor, added_s = config.actor, model.rate_half_rise_s - config.airframe.rate_half_rise_s
        contract, adapts = actor.contract if actor else None, bool(actor and actor.backend.recurrent)
        for shortfall in shortfalls(contract, config.airframe, adapts=adapts, on_rotors=False, link_delay_s=added_s):
            raise Refused(f"as measured, {describe(shortfall, config.airframe)}; tune the autopilot's rate loop")
        self.fit_heading(self._meter.response.yaw_s)

    def fit_heading(self, yaw_s: float | None) -> None:
        fitted_per_s = self._autopilot.profile.heading_per_s(yaw_s)
        self._model.heading_per_s = min(self._flight.settings.vehicle.heading_per_s, fitted_per_s)

    def review(self, now_ns: int) -> str | None:
        """Fit them again in flight, and give why it must end, if it must."""
        memory = self._flight.law.memory
        self._meter.expect(memory)
        if axis := self._meter.ringing(pid_flies=bool(memory.status.cause)):
            return f"the vehicle is oscillating in {axis}; tune the autopilot's {axis} loop"
        response = self._meter.response
        if (tilt_s := self._lasting_s(now_ns, response.tilt_s)) > MAX_OTHER_HALF_RISE_S:
            return f"its rate loop takes {tilt_s:.2f} s to be half done, which is too slow; tune it"
        # The law follows the response by itself, but only so far from what it was told.
        self._model.rate_half_rise_s = max(self._model.rate_half_rise_s, tilt_s - MOST_SLOWER_S)
        self.fit_heading(response.yaw_s)
        return None

    def _lasting_s(self, now_ns: int, tilt_s: float) -> float:
        """The least half-rise that has been read for `_LASTING_NS`. A shorter spell of slowness gives none."""
        readings = self._readings
        readings.append((now_ns, tilt_s))
        while len(readings) > 1 and now_ns - readings[1][0] >= _LASTING_NS:
            readings.popleft()
        return min(reading_s for _, reading_s in readings) if now_ns - readings[0][0] >= _LASTING_NS else 0.0
