"""Crazyflow's vehicles with a `ModelMismatch` each. Only the process that `crazyflow_flights` starts imports this."""

import warnings
from functools import cache

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from crazyflow import Sim
from crazyflow.control.transform import motor_force2rotor_vel
from crazyflow.sim.functional import rotor_vel_control

from flightrt.vehicle.geometry import GRAVITY


@cache
def _simulator(drone, worlds, rate_hz):
    # MuJoCo warns about a scene that is only for rendering, and would leave a log of that in the working folder.
    mujoco.set_mju_user_warning(lambda _: None)
    with warnings.catch_warnings(action="ignore"):
        sim = Sim(worlds, 1, drone, "first_principles", "rotor_vel", freq=rate_hz, fused_mjx_model=True)
    stock, advance = sim.data, sim.build_step_fn()

    @jax.jit
    def step(states, params, thrusts_n, wind_w, charge):
        # The motors are asked through the stock curve, since nothing on board knows of a weak rotor or a flat battery.
        asked_rpm = motor_force2rotor_vel(thrusts_n, stock.params.rpm2thrust)
        params = params.replace(rpm2thrust=params.rpm2thrust * charge, rpm2torque=params.rpm2torque * charge)
        data = stock.replace(states=states.replace(force=wind_w), params=params)
        after = advance(rotor_vel_control(data, asked_rpm)).states
        return after, _truth(jnp, after, (after.vel - states.vel) * rate_hz)

    return stock, step


def _truth(xp, states, acceleration_w):
    attitude = xp.roll(states.quat, 1, axis=-1)  # Crazyflow's is x, y, z, w
    return xp.concatenate([states.pos, attitude, states.vel, states.ang_vel, acceleration_w], axis=-1)[:, 0]


def _by_world(values):
    """Crazyflow's arrays have an axis for the worlds, and then one for the drones in each."""
    return np.array(list(values), np.float32)[:, None]


def _flawed(stock, airframe, mismatch):
    """Crazyflow's own parameters, changed by as much as `mismatch` changes the airframe's."""
    mass_kg = stock.mass * mismatch.mass_factor
    inertia = stock.J * mismatch.inertia_factors
    strengths = np.array(mismatch.rotor_factors or [1.0] * 4)[:, None]
    # The mixing matrix holds each rotor's place from the centre of mass, in units of L, which is the arm over root 2.
    forward, left = np.sqrt(2) * np.array(mismatch.centre_of_mass)
    slowness = (mismatch.rotor_lag_s or airframe.rotors.lag_s) / airframe.rotors.lag_s
    return stock.replace(
        mass=mass_kg,
        J=inertia,
        J_inv=np.linalg.inv(inertia),
        rpm2thrust=stock.rpm2thrust * strengths,
        rpm2torque=stock.rpm2torque * strengths,
        mixing_matrix=stock.mixing_matrix + np.array([[-left], [forward], [0.0]]),
        drag_matrix=stock.drag_matrix - mass_kg * mismatch.drag_per_s * np.eye(3),
        rotor_dyn_coef=stock.rotor_dyn_coef / slowness,
    )


class CrazyflowPlant:
    """A world for each mismatch. A row of `truth` is position, attitude, velocity, body rates and acceleration."""

    def __init__(self, drone, airframe, mismatches, spawns, rate_hz):
        data, self._step = _simulator(drone, len(spawns), rate_hz)
        stock = jax.device_get(data.params)
        params = jax.tree.map(lambda *each: _by_world(each), *(_flawed(stock, airframe, one) for one in mismatches))
        states = jax.device_get(data.states).replace(
            pos=_by_world([*spawn.position_w] for spawn in spawns),
            vel=_by_world([*spawn.velocity_w] for spawn in spawns),
            quat=_by_world(np.roll([*spawn.attitude], -1) for spawn in spawns),
            rotor_vel=motor_force2rotor_vel(params.mass.repeat(4, axis=-1) * GRAVITY / 4, stock.rpm2thrust),
        )
        self.truth = _truth(np, states, np.zeros_like(states.vel))
        self._states, self._params = jax.device_put((states, params))
        self._full_thrust_n, self._weight_n = airframe.rotors.max_thrust_n, airframe.mass_kg * GRAVITY
        self._sag = _by_world([[one.sag_per_s / rate_hz]] for one in mismatches)
        self._steps = 0

    def step(self, rotors, wind_w):
        """`rotors` are shares of full thrust, and `wind_w` is a share of the airframe's weight."""
        self._steps += 1
        forces = rotors[:, None] * self._full_thrust_n, wind_w[:, None] * self._weight_n
        self._states, truth = self._step(self._states, self._params, *forces, 1 - self._sag * self._steps)
        self.truth = np.asarray(truth)
