import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from flightrt import load_actor
from flightrt.policies.policy import load_policy
from flightrt.workflows import quantize as quantization
from tests.compiler.models import mlp, observations


@pytest.fixture(autouse=True)
def _few_flights(monkeypatch):
    monkeypatch.setattr(quantization, "EPISODES", 4)


@pytest.fixture
def bare(cli):
    onnx.save(mlp((12, 64, 64, 4)), "bare.onnx")
    np.save("seen.npy", observations(300, 12))


def test_the_int8_actor_keeps_its_contract_and_flies_in_wind_within_5_percent_of_float(cli):
    status, out, _ = cli("quantize", "sac.onnx", "-o", "int8.onnx", "--json")
    verdict = json.loads(out)
    assert (status, verdict["trial"], verdict["objections"]) == (0, "composite wind", [])
    assert verdict["int8"]["size_bytes"] == Path("int8.onnx").stat().st_size < verdict["fp32"]["size_bytes"] / 2
    assert load_policy("int8.onnx").contract.observation == load_policy("sac.onnx").contract.observation
    for seed in range(3):
        wide, narrow = (
            json.loads(cli("run", "--policy", name, "--wind", "composite", "--seed", seed, "--lockstep", "--json")[1])
            for name in ("sac.onnx", "int8.onnx")
        )
        assert (narrow["precision"], narrow["fallback_ticks"]) == ("int8", 0)
        assert narrow["rmse_m"] == pytest.approx(wide["rmse_m"], rel=0.05)
    assert cli("run", "--policy", "int8.onnx", "--backend", "onnxruntime", "--lockstep", "--duration", 1)[0] == 0


@pytest.mark.heavy
def test_nothing_is_written_if_it_flies_clearly_worse_unless_forced(cli, monkeypatch):
    def coarsely(model, seen, quantize=quantization.quantize):
        model = quantize(model, seen)
        for tensor in model.graph.initializer:
            if tensor.data_type == onnx.TensorProto.INT8:
                tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) // 64 * 64, tensor.name))
        return model

    monkeypatch.setattr(quantization, "quantize", coarsely)
    monkeypatch.setattr(quantization, "MAX_ACTION_ERROR", 1.0)
    Path("int8.onnx").write_text("precious")
    status, out, _ = cli("quantize", "sac.onnx", "-o", "int8.onnx")
    assert status == 1 and "Keep float" in out and Path("int8.onnx").read_text() == "precious"
    assert cli("quantize", "sac.onnx", "-o", "int8.onnx", "--force")[0] == 0
    assert load_actor("int8.onnx").precision == "int8"


def test_with_no_contract_the_user_s_observations_calibrate_and_the_action_error_decides(cli, bare, monkeypatch):
    status, out, _ = cli("quantize", "bare.onnx", "-o", "int8.onnx", "--calibration", "seen.npy")
    assert status == 0 and "300 observations" in out and "Not flown" in out
    fresh = observations(50, 12) * 2
    np.testing.assert_allclose(load_actor("int8.onnx")(fresh), load_actor("bare.onnx")(fresh), atol=0.02)
    monkeypatch.setattr(quantization, "MAX_ACTION_ERROR", 1e-6)
    assert cli("quantize", "bare.onnx", "-o", "other.onnx", "--calibration", "seen.npy")[0] == 1


@pytest.mark.parametrize(
    ("errors", "row", "advice"),
    [
        ([0.04, 0.1004], "Worst action error, 3x past the calibration: 10.04%", "if your flights stay that calm"),
        ([0.2, 0.05], "Worst action error: 20.00%", "--force writes it anyway"),
    ],
)
def test_a_failure_names_its_row_and_its_advice_works(cli, bare, monkeypatch, errors, row, advice):
    measured = iter(errors * 2)
    monkeypatch.setattr(quantization, "_action_error", lambda *_: next(measured))
    command = "quantize", "bare.onnx", "-o", "int8.onnx", "--calibration", "seen.npy"
    status, out, _ = cli(*command)
    assert status == 1 and out.count("Failed") == 1 and all(words in " ".join(out.split()) for words in (row, advice))
    assert cli(*command, "--force")[0] == 0 and load_actor("int8.onnx").precision == "int8"


@pytest.mark.parametrize("shape", [(300, 1, 12), (75, 4, 12), (300, 3, 4)])
def test_observations_may_keep_their_environment_s_shape(cli, bare, shape):
    np.save("seen.npy", np.load("seen.npy").reshape(shape).astype(np.float64))
    out = cli("quantize", "bare.onnx", "-o", "int8.onnx", "--calibration", "seen.npy", "--json")[1]
    assert json.loads(out)["calibrated_on"] == 300


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.ones((300, 11)), "(N, 12)"),
        (np.eye(12)[:5], "only 5"),
        (np.full((300, 12), np.nan), "not finite"),
        (np.zeros((300, 12)), "all the same"),
        (np.array([{}]), "not a whole .npy file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_observations_are_refused(cli, bare, array, words):
    np.save("seen.npy", array)
    status, _, error = cli("quantize", "bare.onnx", "-o", "int8.onnx", "--calibration", "seen.npy")
    assert status == 2 and words in error


def test_it_needs_something_to_calibrate_on_and_never_replaces_the_float_file(cli, bare):
    assert "--calibration" in cli("quantize", "bare.onnx", "-o", "int8.onnx")[2]
    assert "cannot give back" in cli("quantize", "bare.onnx", "-o", "bare.onnx", "--calibration", "seen.npy")[2]


@pytest.mark.parametrize("name", ["td3.onnx", "tad3.onnx", "ddpg.onnx", "sac-rotors.onnx"])
@pytest.mark.heavy
def test_the_other_bundled_actors_pass_too(cli, name):
    status, out, _ = cli("quantize", name, "-o", "int8.onnx", "--json")
    assert (status, json.loads(out)["objections"]) == (0, [])
