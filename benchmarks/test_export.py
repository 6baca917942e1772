"""Time from a checkpoint, or from a module, to a written policy: at 256x256 and at ten times the weights."""

import subprocess
import sys
import time

import numpy as np
import pytest
import sbx
import stable_baselines3
from gymnasium import spaces

import flightrt
from tests.export.trainers import Still, make, save

BUDGET_S = 5.0
# 22-850-850-4 has 10.2 times the weights of 22-256-256-4.
WIDTH, TENFOLD_WIDTH = 256, 850

# A new process, since loading the libraries is most of what a user waits for.
EXPORT_ZIP = """
import pathlib, sys
from flightrt.export.checkpoints.conversion import convert_checkpoint
from flightrt.export.writing import write_policy
checkpoint = pathlib.Path(sys.argv[1])
write_policy(convert_checkpoint(checkpoint).model, checkpoint.with_suffix(".onnx"), None)
"""


def sac(library, width):
    env = Still(spaces.Box(-np.inf, np.inf, (22,)), spaces.Box(0, 20, (4,)))
    return make(library.SAC, env, policy_kwargs={"net_arch": [width, width]})


def best_of_three(job):
    def once():
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return min(once() for _ in range(3))


def check(label, usual_s, tenfold_s, capsys):
    with capsys.disabled():
        print(f"\n{label}: {usual_s * 1e3:.0f} ms at 256x256, {tenfold_s * 1e3:.0f} ms at ten times the weights")
    assert usual_s < BUDGET_S
    assert tenfold_s < 10 * usual_s


@pytest.mark.parametrize("library", [stable_baselines3, sbx], ids=["sb3", "sbx"])
def test_a_zip_exports_in_time_that_grows_no_faster_than_its_weights(library, tmp_path, capsys):
    seconds = []
    for width in (WIDTH, TENFOLD_WIDTH):
        command = [sys.executable, "-c", EXPORT_ZIP, save(sac(library, width), tmp_path)]
        seconds.append(best_of_three(lambda command=command: subprocess.run(command, check=True)))
    check(f"{library.__name__} zip, whole process", *seconds, capsys)


def test_a_module_exports_in_time_that_grows_no_faster_than_its_weights(tmp_path, capsys):
    seconds = []
    for width in (WIDTH, TENFOLD_WIDTH):
        arguments = sac(stable_baselines3, width).actor, np.zeros(22), tmp_path / "actor.onnx"
        seconds.append(best_of_three(lambda arguments=arguments: flightrt.export_actor(*arguments)))
    check("torch module, parity check included", *seconds, capsys)
