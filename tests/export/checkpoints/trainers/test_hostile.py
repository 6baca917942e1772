"""Damaged and hostile checkpoints and configurations."""

import os
import pickle
import subprocess
import sys
from collections import OrderedDict
from random import Random

import pytest
import torch

from flightrt import InputError
from flightrt.compiler.formats import Format, identify
from flightrt.export.checkpoints.trainers.conversion import convert_torch_checkpoint
from tests.export.torch_checkpoints import ACTIONS, OBSERVED, mlp, module, save
from tests.export.torch_damage import TorchSpecimen, specimens


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def checkpoint(path, **more):
    model = module(std=torch.ones(ACTIONS), actor=mlp(OBSERVED, 8, ACTIONS))
    return save({"model_state_dict": model.state_dict(), **more}, path)


@pytest.mark.parametrize("name", ["cfgs.pkl", "config.yaml"])
def test_code_in_a_checkpoint_or_its_configuration_is_not_run(name, tmp_path):
    witness = tmp_path / "ran"
    path = checkpoint(tmp_path / "model.pt", infos=MakesFolder(witness))
    contents = {
        "cfgs.pkl": pickle.dumps([MakesFolder(witness), {"policy": {"activation": "tanh"}}]),
        "config.yaml": f"a: !!python/object/apply:os.mkdir ['{witness}']\npolicy: {{activation: tanh}}".encode(),
    }
    (tmp_path / name).write_bytes(contents[name])
    assert "tanh" in convert_torch_checkpoint(path).summary
    assert not witness.exists()


def test_a_checkpoint_that_repeats_its_parts_without_end_is_refused(tmp_path):
    part = OrderedDict(weight=torch.ones(1))
    for _ in range(60):
        part = OrderedDict(a=part, b=part)
    with pytest.raises(InputError, match="100,000 entries"):
        convert_torch_checkpoint(save(part, tmp_path / "model.pt"))


def test_a_few_names_cannot_stand_for_a_great_many_layers(tmp_path):
    path = save({f"{block}.999.weight": torch.ones(1, 1) for block in range(3)}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="numbered too far apart"):
        convert_torch_checkpoint(path, "elu")


def test_yaml_that_merges_without_end_is_refused(tmp_path):
    lines = ["a0: &a0 {x: 1}", *(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}], k{n}: 1}}" for n in range(1100))]
    (tmp_path / "config.yaml").write_text("\n".join(lines))
    with pytest.raises(InputError, match="more than 1,000 keys"):
        convert_torch_checkpoint(checkpoint(tmp_path / "model.pt"))


def test_damage_anywhere_gives_a_finite_graph_or_a_refusal(tmp_path):
    for index, (content, config) in enumerate(specimens()):
        specimen = TorchSpecimen(save(content, tmp_path / "sound.pt"), config, tmp_path)
        outcomes = {specimen.exports_or_is_refused(Random(100 * index + seed)) for seed in range(40)}
        assert outcomes == {True, False}


@pytest.mark.parametrize("zipped", [True, False])
def test_both_of_torchs_formats_are_recognised_by_their_start(zipped, tmp_path):
    path = save({}, tmp_path / "model.pt", _use_new_zipfile_serialization=zipped)
    assert identify(path.read_bytes()) is Format.TORCH
    assert identify(pickle.dumps({})) is Format.PICKLE


def test_torch_is_not_imported(tmp_path):
    program = (
        "import pathlib, sys\n"
        "from flightrt.export.checkpoints.trainers.conversion import convert_torch_checkpoint\n"
        "convert_torch_checkpoint(pathlib.Path(sys.argv[1]), 'elu')\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, checkpoint(tmp_path / "model.pt")], check=True)
