"""Time of the whole `flightrt export` command, for published checkpoints that `torch.save` wrote."""

import subprocess
import sys

import pytest

from benchmarks.test_export import best_of_three
from tests.compiler.models import published

BUDGET_S = 2.0
OPTIONS = {
    "genesis_rslrl.pt": "--activation tanh",
    "isaaclab_quadcopter_rslrl.pt": "--activation elu",
    "aerialgym_px4_rlgames.pth": "--activation relu --squash clip",
    "aerialgym_samplefactory_gru.pth": "--activation elu",
    "lsy_cleanrl.ckpt": "--activation tanh --squash tanh",
    "phoenix_pwm.pt": "--activation relu",
    "simpleflight_deploy.pt": "--activation elu",
}


@pytest.mark.parametrize("name", OPTIONS)
def test_a_published_checkpoint_exports_within_the_budget(name, tmp_path, capsys):
    command = [sys.executable, "-m", "flightrt", "export", published(name), "-o", tmp_path / "policy.onnx"]
    seconds = best_of_three(lambda: subprocess.run([*command, *OPTIONS[name].split()], check=True, capture_output=True))
    with capsys.disabled():
        print(f"\n{name}: {seconds:.2f} s")
    assert seconds < BUDGET_S
