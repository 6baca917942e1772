"""The networks that are timed. Every call gets a different observation, though none takes longer than another."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from flightrt.compiler.onnx_file import read_model
from flightrt.export.quantize.int8 import quantize
from flightrt.runtime.backends.backend import make_backend
from tests.compiler.models import PUBLISHED, mlp, observations, published

SAC = (22, 256, 256, 4)
SHAPES = [
    (18, 64, 64, 4),
    (146, 64, 64, 4),
    (19, 100, 50, 3),
    (17, 128, 128, 6),
    SAC,
    (31, 257, 129, 7),
    (22, 400, 300, 4),
    (48, 512, 256, 128, 12),
]
NETWORKS = [(widths, "Relu") for widths in SHAPES] + [
    ((18, 64, 64, 4), "Tanh"),
    (SAC, "Tanh"),
    ((48, 512, 256, 128, 12), "Elu"),
]
NO_VNNI = "without VNNI, 16-bit activations take five instructions for every 32 weights"


def inputs(widths):
    return observations(300, widths[0])


@cache
def native(widths, activation="Relu", *, int8=False, all_active=False):
    model = mlp(widths, activation, all_active=all_active)
    return make_backend(quantize(model, inputs(widths)) if int8 else model, "native")


# What each published checkpoint leaves unsaid
EXPORT_OPTIONS = {
    "genesis_rslrl.pt": "--activation tanh",
    "isaaclab_quadcopter_rslrl.pt": "--activation elu",
    "aerialgym_px4_rlgames.pth": "--activation relu --squash clip",
    "aerialgym_samplefactory_gru.pth": "--activation elu",
    "lsy_cleanrl.ckpt": "--activation tanh --squash tanh",
    "phoenix_pwm.pt": "--activation relu",
    "simpleflight_deploy.pt": "--activation elu",
}
_ZIPS = ("ddpg_nav", "ppo_obs72", "sac_stabilize")
PUBLISHED_POLICIES = [
    *PUBLISHED,
    *EXPORT_OPTIONS,
    *("saxion_controller.onnx", "aerialgym_px4.tflite", *(f"quad_pybullet_{name}.zip" for name in _ZIPS)),
    *("zoo_sac_gsde_mountaincar.zip", "zoo_ppo_bipedal.zip", "zoo_tqc_pandareach.zip"),
]


@cache
def published_model(name):
    if name.endswith(".onnx"):
        return read_model(published(name))
    with tempfile.TemporaryDirectory() as folder:
        options = ["-o", path := Path(folder, "policy.onnx"), *EXPORT_OPTIONS.get(name, "").split()]
        if (statistics := published(name).with_suffix(".vecnormalize.pkl")).exists():
            options += ["--vecnormalize", statistics]
        subprocess.run([sys.executable, "-m", "flightrt", "export", published(name), *options], check=True)
        return read_model(path)
