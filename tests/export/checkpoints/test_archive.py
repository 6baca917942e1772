import io
import os
import pickle
import subprocess
import sys
import zipfile
from random import Random

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from stable_baselines3 import PPO

from flightrt import InputError
from flightrt.compiler import limits
from flightrt.export.checkpoints import archive, pickles
from flightrt.export.checkpoints.conversion import convert_checkpoint
from tests.export.damage import Specimen, exports_or_is_refused, members_of, zipped
from tests.export.trainers import KEYED, make, normalized, rewrite, save
from tests.mutation import BOMBS


@pytest.fixture
def checkpoint(tmp_path):
    return save(make(PPO, policy_kwargs={"net_arch": [4]}), tmp_path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda _: b"", "is empty"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (lambda _: b"<html>", "not a zip"),
        (lambda content: content[: len(content) // 2], "cut-off"),
        (lambda content: content[:100] + b"??" + content[102:], "Cannot unpack data"),
        (lambda _: zipped({"notes.txt": "hello"}), "not a stable-baselines3 or SBX checkpoint"),
        (lambda _: zipped({"data": "{"}), "damaged"),
        (lambda _: zipped({"data": "{}"}), "names no policy class"),
        (lambda content: members_of(content)["policy.pth"], "torch.save"),
        (lambda content: zipped({"data": members_of(content)["data"]}), "no member policy.pth"),
        (lambda content: zipped(members_of(content), zipfile.ZIP_BZIP2), "unusual method"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(checkpoint, damage, cause):
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    with pytest.raises(InputError, match=cause):
        convert_checkpoint(checkpoint)


def test_a_checkpoint_that_was_unpacked_and_zipped_again_converts(checkpoint):
    expected = convert_checkpoint(checkpoint).model
    members = members_of(checkpoint.read_bytes())
    checkpoint.write_bytes(zipped({f"model/{name}": content for name, content in members.items()}))
    assert convert_checkpoint(checkpoint).model == expected


def test_a_file_past_the_size_limit_is_refused(checkpoint):
    os.truncate(checkpoint, archive.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 512 MiB"):
        convert_checkpoint(checkpoint)


@pytest.mark.parametrize("nested", [False, True])
def test_a_zip_that_unpacks_past_the_limit_is_refused(checkpoint, monkeypatch, nested):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 2**20)
    padding = bytes(2**21)
    rewrite(checkpoint, {"policy.pth": zipped({"archive/data.pkl": padding}) if nested else padding})
    with pytest.raises(InputError, match="unpacks to 2 MiB, past the limit of 1 MiB"):
        convert_checkpoint(checkpoint)


def test_a_pickle_past_the_instruction_limit_is_refused(checkpoint, monkeypatch):
    monkeypatch.setattr(pickles, "MAX_INSTRUCTIONS", 50)
    with pytest.raises(InputError, match="limit of 50 instructions"):
        convert_checkpoint(checkpoint)


@pytest.mark.parametrize("limit", ["WEIGHTS", "NODES"])
def test_a_graph_too_large_to_load_is_refused(checkpoint, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match=f"{limit.lower()}, past the limit of 2"):
        convert_checkpoint(checkpoint)


def test_damage_anywhere_gives_a_finite_graph_or_a_refusal(tmp_path):
    model = make(PPO, normalized(KEYED), policy_kwargs={"net_arch": [4]})
    model.env.save(tmp_path / "statistics.pkl")
    specimen = Specimen(save(model, tmp_path), tmp_path / "statistics.pkl")
    outcomes = {exports_or_is_refused(*specimen.damaged(Random(seed)), tmp_path) for seed in range(150)}
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", ["doubling tuple", "doubling list", "deep tuple", "list in itself"])
def test_a_pickle_that_nests_or_repeats_without_end_is_refused(name):
    with pytest.raises(ValueError, match="nests or repeats"):
        pickles.load_pickle(io.BytesIO(BOMBS[name] + b"."))


def test_an_observation_of_absurd_size_is_refused(checkpoint):
    with pytest.raises(InputError, match="input values, past the limit"):
        convert_checkpoint(rewrite(checkpoint, observation_space=Discrete(2**40)))


def test_a_weight_past_float32_is_refused(tmp_path):
    model = make(PPO, policy_kwargs={"net_arch": [4]})
    model.policy.double().action_net.bias.data[0] = 1e300
    with pytest.raises(InputError, match="NaN or infinity"):
        convert_checkpoint(save(model, tmp_path))


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_no_pickled_code_runs(checkpoint, tmp_path):
    witness = MakesFolder(tmp_path / "ran")
    weights = io.BytesIO()
    torch.save(PPO.load(checkpoint).policy.state_dict() | {"value_net.extra": witness}, weights)
    options = {"net_arch": [4], "optimizer_kwargs": witness}
    rewrite(checkpoint, {"policy.pth": weights.getvalue()}, lr_schedule=witness, policy_kwargs=options)
    env = normalized()
    env.extra = witness
    env.save(tmp_path / "statistics.pkl")
    convert_checkpoint(checkpoint, tmp_path / "statistics.pkl")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_are_read_from_every_pickle_protocol(protocol):
    cube = np.arange(24.0).reshape(2, 3, 4)
    for array in (cube, cube.T, cube.transpose(1, 0, 2), cube.astype(">f4"), np.int64(3)):
        pickled = pickles.load_pickle(io.BytesIO(pickle.dumps(array, protocol)))
        assert np.array_equal(pickles.as_array(pickled), array)


WITHOUT_TRAINERS = """
import pathlib, sys
sys.modules.update(dict.fromkeys(["torch", "gym", "gymnasium", "stable_baselines3", "jax", "cloudpickle"]))
import flightrt
from flightrt.export.checkpoints.conversion import convert_checkpoint
sys.stdout.buffer.write(convert_checkpoint(pathlib.Path(sys.argv[1])).model.SerializeToString())
try:
    flightrt.export_actor(None, [0.0], "unwritten.onnx")
except flightrt.InputError as error:
    print(error, file=sys.stderr)
"""


def test_the_core_alone_gives_the_same_bytes_under_any_hash_seed_and_names_the_extra_for_modules(tmp_path):
    model = make(PPO, normalized(KEYED))
    model.env.save(tmp_path / "model.vecnormalize.pkl")
    path = save(model, tmp_path)
    for seed in ("1", "2"):
        command = [sys.executable, "-c", WITHOUT_TRAINERS, path]
        done = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, capture_output=True, check=True)
        assert done.stdout == convert_checkpoint(path).model.SerializeToString()
        assert b"flightrt[export]" in done.stderr
