"""Give `flightrt.fly` a link of your own, and get its loop, deadlines, log and summary. The vehicle here is a toy."""

import numpy as np
from scipy.spatial.transform import Rotation

import flightrt


class ToyLink:
    def __init__(self):
        self.position, self.velocity, self.rates = np.array([0.0, 0.0, 1.0]), np.zeros(3), np.zeros(3)
        self.attitude = Rotation.identity()

    def read(self):
        """The newest state, or None if there is none. It must not block."""
        return flightrt.State(self.position, self.velocity, self.attitude.as_quat(scalar_first=True), self.rates)

    def send(self, command, dt_s=1 / 500):
        self.rates += (command.rates_b - self.rates) * dt_s / 0.05
        self.attitude *= Rotation.from_rotvec(self.rates * dt_s)
        self.velocity += (self.attitude.apply([0.0, 0.0, command.thrust_m_s2]) - [0.0, 0.0, 9.81]) * dt_s
        self.position += self.velocity * dt_s

    # These two are optional, for a vehicle that has another controller before the flight and after it.
    def take(self):
        print("Taking the vehicle")

    def give_back(self, keep_flying):
        keep_flying()  # sends the PID's command, for as long as the other controller needs to get ready
        print("Giving it back")


# The toy moves a period on each command, so it flies in lockstep. Leave that out for a real vehicle.
summary = flightrt.fly("sac.onnx", link=ToyLink(), airframe="x500", goto=(1, 0.5, 2), duration=8, lockstep=True)
print(f"Completed: {summary.completed}. It ended {summary.route.remaining_m:.3f} m from the target.")
