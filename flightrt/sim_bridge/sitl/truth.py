"""What really happened to a vehicle that an autopilot flew, as CSV. The autopilot itself only has an estimate."""

import time
from typing import TextIO

from flightrt.control.timing import MILLISECOND, SECOND
from flightrt.sim_bridge.sitl.vehicle import SitlVehicle

_FLUSH_NS = 20 * MILLISECOND  # so that another program can follow the file


class TruthWriter:
    def __init__(self, stream: TextIO, vehicle: SitlVehicle) -> None:
        self._stream, self._vehicle = stream, vehicle
        rotors = [f"rotor_{number}" for number in range(1, len(vehicle.plant.command.rotors) + 1)]
        attitude = [f"attitude_{part}" for part in "wxyz"]
        names = ["time_s", "unix_s", "x", "y", "z", *attitude, "wind_x_n", "wind_y_n", *rotors]
        self._row = ",".join(["%.5f"] * len(names)) + "\n"
        print(*names, sep=",", file=stream, flush=True)

    def write(self) -> None:
        vehicle = self._vehicle
        sensors, plant, times = vehicle.sensors, vehicle.plant, (vehicle.time_ns / SECOND, time.time())
        wind_n = plant.drive.wind_w.x, plant.drive.wind_w.y
        self._stream.write(self._row % (*times, *sensors.position_w, *sensors.attitude, *wind_n, *plant.command.rotors))
        if vehicle.time_ns % _FLUSH_NS == 0:
            self._stream.flush()
