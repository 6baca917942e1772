"""Time from a checkpoint, or from a module, to a written policy: at 256x256 and at ten times the weights."""

import subprocess
import sys
import time

import h5py
import numpy as np
import pytest
import sbx
import stable_baselines3
import torch
from gymnasium import spaces

import flightrt
from benchmarks.goals import Miss
from tests.compiler.models import observations, published
from tests.export.torch_modules.test_state import KeepsBuffers
from tests.export.trainers import Still, make, save

BUDGET_S = 2.0
# 22-850-850-4 has 10.2 times the weights of 22-256-256-4.
WIDTH, TENFOLD_WIDTH = 256, 850


def sac(library, width):
    env = Still(spaces.Box(-np.inf, np.inf, (22,)), spaces.Box(0, 20, (4,)))
    return make(library.SAC, env, policy_kwargs={"net_arch": [width, width]})


def best_of_three(job):
    def once():
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return min(once() for _ in range(3))


def time_command(source, options, folder):
    """In a new process, since loading the libraries is most of what a user waits for."""
    command = [sys.executable, "-m", "flightrt", "export", source, "-o", folder / "policy.onnx", *options]
    return best_of_three(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))


def check(label, usual_s, tenfold_s, capsys):
    with capsys.disabled():
        print(f"\n{label}: {usual_s * 1e3:.0f} ms at 256x256, {tenfold_s * 1e3:.0f} ms at ten times the weights")
    assert usual_s < BUDGET_S
    assert tenfold_s < 10 * usual_s


@pytest.mark.parametrize("library", [stable_baselines3, sbx], ids=["sb3", "sbx"])
def test_a_zip_exports_in_time_that_grows_no_faster_than_its_weights(library, tmp_path, capsys):
    seconds = []
    for width in (WIDTH, TENFOLD_WIDTH):
        seconds.append(time_command(save(sac(library, width), tmp_path), [], tmp_path))
    check(f"{library.__name__} zip, whole process", *seconds, capsys)


def test_a_module_exports_in_time_that_grows_no_faster_than_its_weights(tmp_path, capsys):
    seconds = []
    for width in (WIDTH, TENFOLD_WIDTH):
        arguments = sac(stable_baselines3, width).actor, np.zeros(22), tmp_path / "actor.onnx"
        seconds.append(best_of_three(lambda arguments=arguments: flightrt.export_actor(*arguments)))
    check("torch module, parity check included", *seconds, capsys)


def write_rltools(folder):
    with h5py.File(path := folder / "actor.h5", "w") as file:
        for index, (inputs, outputs) in enumerate([(146, 64), (64, 64), (64, 4)]):
            layer, sums = file.create_group(f"actor/layers/{index}"), observations(256, outputs)
            layer["weights/parameters"], layer["biases/parameters"] = observations(outputs, inputs), sums[:1]
            layer["pre_activations"], layer["output"] = sums, np.tanh(sums)
    return path


def write_torchscript(folder):
    torch.jit.script(KeepsBuffers()).save(path := folder / "actor.pt")
    return path


SOURCES = {
    "ONNX": (lambda _: published("rslrl_b2w_lstm.onnx"), []),
    "torch.save": (lambda _: published("genesis_rslrl.pt"), ["--activation", "tanh", "--contract", "genesis"]),
    "TFLite": (lambda _: published("aerialgym_px4.tflite"), ["--contract", "mc_nn_control"]),
    "RLtools": (write_rltools, ["--contract", "learning-to-fly"]),
    "TorchScript": (write_torchscript, ["--trust-torchscript"]),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_each_format_exports_in_time(kind, goal, tmp_path, capsys):
    find, options = SOURCES[kind]
    seconds = time_command(find(tmp_path), options, tmp_path)
    with capsys.disabled():
        print(f"\n{kind}, whole process: {seconds * 1e3:.0f} ms")
    goal.at_most(
        seconds, BUDGET_S, Miss(2.7, "only torch can read it, and is slow to import") if kind == "TorchScript" else None
    )
