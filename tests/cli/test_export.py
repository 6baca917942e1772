import pickle
from pathlib import Path

import onnx
import pytest
import torch

import flightrt
from flightrt.policies.contract_files import PRESETS
from flightrt.policies.policy import load_policy
from tests.compiler.models import mlp, published


def test_an_onnx_file_gains_a_contract_and_stays_standard(cli):
    onnx.save(mlp((22, 16, 4)), "in.onnx", save_as_external_data=True, location="in.data", size_threshold=0)
    assert cli("export", "in.onnx", "-o", "out/policy.onnx", "--contract", "raptor")[0] == 0
    assert [path.name for path in Path("out").iterdir()] == ["policy.onnx"]
    policy = load_policy("out/policy.onnx")
    assert (policy.contract.airframe.name, len(policy.contract.examples)) == ("x500", 4)
    onnx.checker.check_model(policy.model)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["in.onnx", "--contract", "mc_nn_control"], "maps 22 values to 4"),
        (["in.onnx", "--contract", "typo.toml"], "did you mean rate_hz"),
        (["in.onnx", "--vecnormalize", "in.onnx"], "goes with a checkpoint"),
        (["cut.zip"], "cut"),
        (["absent.zip"], "does not exist"),
    ],
)
def test_a_failure_leaves_the_existing_file_and_nothing_else(cli, arguments, words):
    onnx.save(mlp((22, 16, 4)), "in.onnx")
    Path("typo.toml").write_text((PRESETS / "raptor.toml").read_text().replace("rate_hz", "rate"))
    Path("cut.zip").write_bytes(b"PK\x03\x04" + bytes(100))
    Path("out.onnx").write_text("precious")
    before = set(Path().iterdir())
    status, _, error = cli("export", *arguments, "-o", "out.onnx")
    assert status == 2 and words in error
    assert (Path("out.onnx").read_text(), set(Path().iterdir())) == ("precious", before)


def test_a_full_disk_leaves_the_existing_file(cli, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    onnx.save(mlp((22, 16, 4)), "in.onnx")
    Path("out.onnx").write_text("precious")
    monkeypatch.setattr("os.fsync", full)
    status, _, error = cli("export", "in.onnx", "-o", "out.onnx")
    assert status == 2 and "No space left" in error
    assert Path("out.onnx").read_text() == "precious" and len(list(Path().iterdir())) == 2


def test_a_checkpoint_cannot_be_the_output(cli):
    assert "does not end in .onnx" in cli("export", "model.zip", "-o", "model.zip")[2]


def test_a_checkpoint_that_is_named_as_onnx_is_not_replaced(cli):
    torch.save(torch.nn.Linear(3, 4).state_dict(), "actor.onnx")
    saved = Path("actor.onnx").read_bytes()
    assert "is the source" in cli("export", "actor.onnx", "-o", "actor.onnx", "--squash", "none")[2]
    assert Path("actor.onnx").read_bytes() == saved


def test_an_actor_that_samples_is_refused(cli):
    status, _, error = cli("export", published("mlagents_hoverbike.onnx"), "-o", "out.onnx")
    assert status == 2 and "RandomNormal" in error and not Path("out.onnx").exists()


@pytest.mark.parametrize(
    "options",
    [["--output", "out.onnx"], ["--output=out.onnx", "--output", "action"], ["--output", "action", "-o", "out.onnx"]],
)
def test_output_names_the_file_as_well_as_the_action(cli, options):
    onnx.save(mlp((22, 16, 4)), "weights.bin")
    assert cli("export", "weights.bin", *options)[0] == 0
    assert flightrt.load_actor("out.onnx").action_size == 4
    assert "No file to write" in cli("export", "weights.bin", "--output", "action")[2]


@pytest.mark.parametrize(
    ("name", "options", "sizes"),
    [
        ("aerialgym_px4.tflite", ["--contract", "mc_nn_control"], (15, 4)),
        ("genesis_rslrl.pt", ["--activation", "tanh"], (17, 4)),
        ("saxion_controller.onnx", [], (19, 3)),
        ("quad_pybullet_ppo_obs72.zip", [], (72, 4)),
    ],
)
def test_the_reader_is_chosen_by_content(cli, name, options, sizes):
    Path("download").write_bytes(published(name).read_bytes())
    assert cli("export", "download", "-o", "out.onnx", *options)[0] == 0
    actor = flightrt.load_actor("out.onnx")
    assert (actor.observation_size, actor.action_size) == sizes


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"\x14\0\0\0ORTM", "ONNX Runtime's own format"),
        (b'\x40\0\0\0\0\0\0\0{"weight"', "safetensors"),
        (pickle.dumps({}), "plain pickle"),
        (b"\x1c\0\0\0TFL3", "TFLite model"),
        (b"\x89HDF\r\n\x1a\n", "HDF5 file"),
    ],
)
def test_a_file_of_another_format_is_named_and_not_called_damaged(cli, monkeypatch, content, words):
    monkeypatch.setattr("flightrt.packages.find_spec", lambda name: None)
    Path("actor").write_bytes(content)
    error = cli("export", "actor", "-o", "out.onnx")[2]
    assert words in error and ("flightrt[" in error or "does not export" in error)
    with pytest.raises(flightrt.InputError, match=words):
        flightrt.load_actor("actor")


def test_an_option_that_the_format_cannot_use_is_refused(cli):
    onnx.save(mlp((22, 16, 4)), "in.onnx")
    assert "--activation goes with" in cli("export", "in.onnx", "-o", "out.onnx", "--activation", "elu")[2]
