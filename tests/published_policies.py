"""The published networks that can fly, each with its contract and its own task."""

import math
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

import numpy as np

from flightrt.export.checkpoints.conversion import convert_checkpoint
from flightrt.export.checkpoints.trainers.conversion import convert_torch_checkpoint
from flightrt.export.writing import write_policy
from flightrt.policies.contract_files import find_contract
from flightrt.policies.policy import Policy, load_policy
from tests.compiler.models import published

SAXION = """
format = 2
rate_hz = 100
observation = [
    { quantity = "position_error", frame = "world", scale = -1 },
    { quantity = "rotation_matrix" },
    { quantity = "velocity", frame = "world" },
    { quantity = "rates", frame = "body" },
    { quantity = "constant", value = 0 }, # 1 would warn it of an impact
]

[action]
kind = "thrust_rates"
outputs = ["thrust", "roll", "pitch"]
thrust = { unit = "newtons_above_hover", range = [-32, 32] }
rates_rad_s = [4, 4]

# The X500 with a quicker rate loop, since the actor wanders on the built-in one. The gain is not its authors': it was
# chosen by flying this network.
[airframe]
name = "x500-quick"
mass_kg = 2.0
inertia_kg_m2 = [0.0217, 0.0217, 0.040]
rotors = { x_m = 0.174, y_m = 0.174, max_thrust_n = 8.55, yaw_torque_m = 0.016, lag_s = 0.025 }
rate_loop = { gain_per_s = 35 }
"""


def _circle():
    """The one that phoenix-drone-simulation trains on."""
    times_s = np.arange(1201) / 100
    angle = math.tau * times_s / 3
    return np.column_stack([times_s, 0.25 * (1 - np.cos(angle)), 0.25 * np.sin(angle), 0 * angle + 1.5])


def _race():
    """A spline as lsy_drone_racing draws them for training: ten places in 15 s, within 1.2 m and 0.5 m of a centre."""
    from scipy.interpolate import CubicSpline

    places_w = np.random.default_rng(0).uniform(-1, 1, (10, 3)) * (1.2, 1.2, 0.5) + (-0.45, 0.3, 0.9)
    times_s = np.arange(1501) / 100
    return np.column_stack([times_s, CubicSpline(np.linspace(0, 15, 10), places_w)(times_s)])


@dataclass(frozen=True)
class Published:
    file: str
    contract: str
    within_m: float
    """The RMSE of the second half of a hover, or of seconds 4 to 11 along a curve."""
    export: tuple = ()
    route: tuple = ()
    curve: object = field(default=None, repr=False)

    def contract_in(self, folder):
        if self.contract is not SAXION:
            return self.contract
        (path := folder / "saxion.toml").write_text(SAXION)
        return path

    def task_in(self, folder):
        """The options of `run` and `hil`."""
        if self.curve is None:
            return self.route
        np.savetxt(path := folder / "curve.csv", self.curve(), delimiter=",", header="t,x,y,z", comments="")
        return "--trajectory", path, "--spawn", 0


PUBLISHED = {
    "genesis": Published("genesis_rslrl.pt", "genesis", 0.019, ("--activation", "tanh")),
    "isaac-lab": Published("isaaclab_quadcopter_rslrl.pt", "isaac-lab", 0.015, ("--activation", "elu")),
    "rl_games": Published(
        "aerialgym_px4_rlgames.pth", "mc_nn_control", 0.15, ("--activation", "relu", "--squash", "clip")
    ),
    "tflite": Published("aerialgym_px4.tflite", "mc_nn_control", 0.15),
    "lsy": Published(
        "lsy_cleanrl.ckpt", "lsy-drone-racing", 0.06, ("--activation", "tanh", "--squash", "tanh"), curve=_race
    ),
    "phoenix": Published("phoenix_pwm.pt", "phoenix", 0.01, ("--activation", "relu"), curve=_circle),
    "simpleflight": Published(
        "simpleflight_deploy.pt",
        "simpleflight",
        0.035,
        ("--activation", "elu"),
        ("--trajectory", "eight", "--spawn", 0),
    ),
    "saxion": Published("saxion_controller.onnx", SAXION, 0.06),
}


def simpleflight(folder):
    policy = checkpoint_policy("simpleflight")
    write_policy(policy.model, path := folder / "simpleflight.onnx", policy.contract)
    return path


def checkpoint_policy(name, activation=None):
    each = PUBLISHED[name]
    options, path = dict(batched(each.export, 2, strict=True)), published(each.file)
    model = convert_torch_checkpoint(path, activation or options["--activation"], squash=options.get("--squash")).model
    return Policy(path, model, find_contract(each.contract))


def flying_policies():
    """Those checkpoints by their presets, and three more files."""
    pybullet = published("quad_pybullet_ppo_obs72.zip")
    return {each.contract: checkpoint_policy(name) for name, each in PUBLISHED.items() if each.export} | {
        "pybullet": Policy(pybullet, convert_checkpoint(pybullet).model, find_contract("gym-pybullet-drones")),
        "raptor": load_policy(published("quad_raptor.onnx"), "raptor"),
        "x500": load_policy(published("quad_x500_hover.onnx"), Path(__file__).parents[1] / "examples/x500_hover.toml"),
    }
