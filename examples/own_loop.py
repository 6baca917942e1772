"""Fly the whole flight law from a loop of your own. The vehicle here is a toy: put your simulator or radio there."""

import numpy as np
from scipy.spatial.transform import Rotation

import flightrt

controller, dt_s = flightrt.Controller("sac.onnx", airframe="x500", rate=500), 1 / 500
position, velocity, attitude, rates = np.array([0.0, 0.0, 1.0]), np.zeros(3), Rotation.identity(), np.zeros(3)
there, wind_and_gravity = flightrt.Setpoint([1.0, 0.5, 2.0]), np.array([1.5, 0.0, -9.81])

for _ in range(4000):
    state = flightrt.State(position, velocity, attitude.as_quat(scalar_first=True), rates)
    command = controller.step(state, setpoint=there)
    if not command.ok:
        raise SystemExit(f"Give the vehicle to another controller: {command.failure}")
    rates = rates + (command.rates_b - rates) * dt_s / 0.05  # the vehicle's own rate loop
    attitude = attitude * Rotation.from_rotvec(rates * dt_s)
    velocity = velocity + (attitude.apply([0.0, 0.0, command.thrust_m_s2]) + wind_and_gravity) * dt_s
    position = position + velocity * dt_s

print(f"The {command.pilot} holds it at {position.round(2)}")
