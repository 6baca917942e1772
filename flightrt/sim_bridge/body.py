"""The vehicle in MuJoCo: one free body and its lagged rotors, with its arrays seen as records."""

import ctypes
import math
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from flightrt.compiler.calls import Function
from flightrt.sim_bridge.mismatch import ModelMismatch
from flightrt.sim_bridge.scenario import Spawn
from flightrt.tracing.records import Struct, struct_type
from flightrt.tracing.scalar import Scalar
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY, Vec3
from flightrt.vehicle.state import Pose

RESTING_HEIGHT_M = 0.04
"""Of the centre of mass, on the ground."""
_FEET_M = 0.15
_ROTOR = '<general site="hub" dyntype="filterexact" actearly="true"/>'
_MODEL = f"""
<mujoco model="multirotor">
  <size memory="256K"/>
  <option gravity="0 0 {-GRAVITY}"><flag autoreset="disable"/></option>
  <worldbody>
    <geom name="ground" type="plane" size="0 0 1"/>
    <body name="airframe">
      <freejoint/>
      <inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>
      <geom name="feet" type="box" size="{_FEET_M} {_FEET_M} {RESTING_HEIGHT_M}"/>
      <site name="hub"/>
    </body>
  </worldbody>
  <actuator>{{rotors}}</actuator>
</mujoco>
"""


@dataclass
class Motion:
    """A free joint's velocity, acceleration or force."""

    REAL = ctypes.c_double
    linear_w: Vec3 = field(default_factory=Vec3)
    angular_b: Vec3 = field(default_factory=Vec3)


@dataclass
class Throttles:
    REAL = ctypes.c_double
    shares: list[Scalar]


@dataclass
class Strengths:
    """MuJoCo's gain parameters, a row a rotor. The first is its full thrust."""

    REAL = ctypes.c_double
    rows: list[list[Scalar]]

    @staticmethod
    def blank(rotors: int) -> Strengths:
        return Strengths([[0.0] * mujoco.mjNGAIN for _ in range(rotors)])


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(min(Path(mujoco.__file__).parent.glob("libmujoco.*"))))


def _mj_step() -> Function:
    """MuJoCo's own C function, so that a step can run between traced routines with no return to Python."""
    return Function(ctypes.cast(_library().mj_step, ctypes.c_void_p).value or 0, _library())


def _stop_profiler() -> None:
    """It reads the clock so often that it takes much of a step of so small a model.

    `mujoco.set_mjcb_time(None)` leaves the bindings' own timer in place, so this sets the library's variable.
    """
    if not mujoco.get_mjcb_time():  # a timer of the user's own stays
        ctypes.c_void_p.in_dll(_library(), "mjcb_time").value = None


def _view(template: Any, array: Any) -> Struct:
    return struct_type(template).from_buffer(array)


class Body:
    def __init__(self, rotors: int, step_s: float, ground: bool = False) -> None:
        """Without `ground` there is nothing to touch, and a step is quicker."""
        self.model = mujoco.MjModel.from_xml_string(_MODEL.format(rotors=_ROTOR * rotors))
        self.model.opt.timestep = step_s
        if not ground:
            self.model.opt.disableflags |= int(
                mujoco.mjtDisableBit.mjDSBL_CONSTRAINT | mujoco.mjtDisableBit.mjDSBL_CONTACT
            )
        self.data = data = mujoco.MjData(self.model)
        _stop_profiler()
        self.pose = _view(Pose(), data.qpos)
        self.velocity = _view(Motion(), data.qvel)
        self.acceleration = _view(Motion(), data.qacc)
        self.force = _view(Motion(), data.qfrc_applied)
        self.throttles = _view(Throttles([0.0] * rotors), data.ctrl)
        self.strengths = _view(Strengths.blank(rotors), self.model.actuator_gainprm)
        self.step = _mj_step().bind(*(ctypes.c_char.from_address(part._address) for part in (self.model, data)))

    def reset(self, airframe: Airframe, mismatch: ModelMismatch, spawn: Spawn) -> None:
        """Become `airframe`, and start from `spawn` with the rotors at hover, or stopped if that is on the ground."""
        model, data, rotors, allocation = self.model, self.data, airframe.rotors, airframe.allocation
        mass_kg = airframe.mass_kg * mismatch.mass_factor
        model.body("airframe").mass = mass_kg
        model.body("airframe").inertia = np.multiply(airframe.inertia, mismatch.inertia_factors)
        # Each rotor acts at the hub with the torque of its real place, which is the same to a rigid body.
        model.actuator_gear = 0.0
        forward_m, left_m = np.multiply(mismatch.centre_of_mass, allocation.arm_m)
        model.actuator_gear[:, 2:] = allocation.matrix.T + np.array([0.0, -left_m, forward_m, 0.0])
        model.actuator_gear *= np.array(mismatch.rotor_factors or [1.0])[:, None]
        model.actuator_gainprm[:, 0] = rotors.max_thrust_n
        # MuJoCo applies each step's final thrust throughout the step. This constant gives back the half step
        # of lag that would be lost so, at any step length.
        lag_s = max(rotors.lag_s if mismatch.rotor_lag_s is None else mismatch.rotor_lag_s, 1e-12)
        model.actuator_dynprm[:, 0] = model.opt.timestep / math.log1p(model.opt.timestep / lag_s)
        mujoco.mj_setConst(model, data)
        mujoco.mj_resetData(model, data)
        data.qpos = [*spawn.position_w, *spawn.attitude]
        data.qvel[:3] = list(spawn.velocity_w)
        hover = min(mass_kg * GRAVITY / (model.nu * rotors.max_thrust_n), allocation.level_share)
        data.ctrl = data.act = allocation.loads * (0.0 if spawn.position_w.z <= RESTING_HEIGHT_M else hover)
        mujoco.mj_forward(model, data)
