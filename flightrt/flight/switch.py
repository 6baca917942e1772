"""The pilot's switch, which gives flightrt the vehicle and takes it back."""

from flightrt.control.timing import SECOND
from flightrt.firmware_interface.mavlink.telemetry import NEVER, Telemetry

_ON_US, _OFF_US = 1700, 1600  # the middle of three positions is off
_ASKS_FOR_NS, _BLIND_NS = 5 * SECOND, SECOND


class Switch:
    """Only a move from off to on asks for anything, so a switch that is found on, or a radio that returns, does not."""

    def __init__(self, vehicle: Telemetry, channel: int) -> None:
        self._vehicle, self._channel = vehicle, channel
        self._was_off, self._raised_ns, self._looked_ns = False, NEVER, NEVER
        self.is_on = False
        """It was moved to on, and the radio has shown it there ever since."""

    def look(self, now_ns: int) -> None:
        self._was_off &= now_ns - self._looked_ns < _BLIND_NS  # a move that we did not see may be an old one
        self._looked_ns, width_us = now_ns, self._vehicle.pulse_us(self._channel, now_ns)
        if width_us is None or width_us < _OFF_US:
            self._was_off, self.is_on = width_us is not None, False
        elif width_us > _ON_US and self._was_off:
            self._was_off, self.is_on, self._raised_ns = False, True, now_ns

    def take_request(self, now_ns: int) -> bool:
        """True once for each move, and only while that is recent enough to surprise nobody."""
        raised_ns, self._raised_ns = self._raised_ns, NEVER
        return self.is_on and now_ns - raised_ns < _ASKS_FOR_NS
