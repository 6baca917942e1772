import json
from pathlib import Path

import onnx
import pytest

from flightrt.policies.bundled import BUNDLED
from flightrt.policies.contract_files import store_contract
from tests.compiler.models import Sketch, mlp, published

SAC = (BUNDLED / "sac.onnx").read_bytes()
EXAMPLES = Path(__file__).parents[2] / "examples"


def flown(cli, *arguments):
    status, out, _ = cli("run", "--lockstep", "--json", *arguments)
    return status, json.loads(out)


def test_json_has_the_promised_keys(cli):
    status, result = flown(cli, "--policy", "sac.onnx", "--rate", 500, "--wind", "composite")
    expected = {"ticks": 10_000, "deadline_misses": 0, "fallback_ticks": 0, "longest_gap_ms": 2, "completed": True}
    assert status == 0 and result.items() >= (expected | {"backend": "native", "policy": "sac.onnx (bundled)"}).items()
    assert 0 < result["rmse_m"] < 0.066
    assert all(result[key].keys() >= {"p50", "p99", "max"} for key in ("tick_us", "wake_us"))


def test_both_backends_fly_alike(cli):
    native, reference = (flown(cli, "--duration", 2, "--backend", name)[1] for name in ("native", "onnxruntime"))
    assert reference["backend"] == "onnxruntime"
    assert reference["rmse_m"] == pytest.approx(native["rmse_m"], rel=1e-3)


def test_the_summary_says_which_policy_flew_and_why_the_pid_took_over(cli):
    status, out, _ = cli("run", "--lockstep", "--duration", 3, "--inject", "crash@1")
    assert status == 0
    assert "sac.onnx (bundled)" in out and "1.000 s  PID, for good: the actor's worker hung or died" in out


def test_a_failed_flight_has_status_1(cli):
    status, result = flown(cli, "--no-fallback", "--inject", "nan@1")
    assert (status, result["completed"], result["failure"]) == (1, False, "the actor failed with the fallback off")


def test_the_pid_can_fly_alone(cli):
    status, result = flown(cli, "--policy", "pid", "--airframe", "x500", "--duration", 10)
    assert (status, result["backend"], result["fallback_ticks"]) == (0, "pid", 5000) and result["rmse_m"] < 0.01


def test_a_file_s_name_stays_text(cli):
    Path("[red]\x1b[2J.onnx").write_bytes(SAC)
    assert r"[red]\x1b[2J.onnx" in cli("run", "--lockstep", "--duration", 1, "--policy", "[red]\x1b[2J.onnx")[1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--policy", "absent.onnx"], "does not exist"),
        (["--policy", "empty.onnx"], "is empty"),
        (["--policy", "cut.onnx"], "cut"),
        (["--policy", "pointer.onnx"], "git lfs pull"),
        (["--policy", "."], "not a regular file"),
        (["--policy", "bare.onnx"], "has no contract"),
        (["--policy", "odd.onnx"], "Det"),
        (["--policy", "damaged.onnx"], "contract in damaged.onnx is damaged"),
        (["--rate", "0"], "from 50 to 2000"),
        (["--rate", "1e6"], "from 50 to 2000"),
        (["--rate", "fast"], "--rate"),
        (["--duration", "-1"], "--duration"),
        (["--duration", "nan"], "--duration"),
        (["--seed", "-1"], "--seed"),
        (["--spawn", "5"], "--spawn"),
        (["--wind", "gale"], "composite"),
        (["--backend", "tpu"], "native, onnxruntime"),
        (["--airframe", "x5"], "x500"),
        (["--contract", "raptr"], "raptor"),
        (["--inject", "hang@30"], "--duration"),
        (["--policy", "pid", "--inject", "hang@1"], "needs an actor"),
        (["--frobnicate"], "--help"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_input_gets_status_2_and_one_line(cli, sac, arguments, words):
    Path("empty.onnx").touch()
    Path("cut.onnx").write_bytes(SAC[: len(SAC) // 2])
    Path("pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    onnx.save(mlp((26, 8, 3)), "bare.onnx")
    sketch = Sketch()
    odd = sketch.model(action=sketch("Det", sketch.input("obs", 3, 2, 2)))
    store_contract(odd, sac.contract)
    onnx.save(odd, "odd.onnx")
    Path("damaged.onnx").write_bytes(SAC.replace(b'"rate_hz":', b'"rate_hz";'))

    status, out, error = cli("run", "--json", *arguments)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert words in error


@pytest.mark.parametrize(
    ("file", "contract", "spawn_m"),
    [
        ("quad_raptor.onnx", "raptor", 1),
        ("quad_x500_hover.onnx", EXAMPLES / "x500_hover.toml", 1),
        ("quad_pybullet_ppo_obs72.zip", "gym-pybullet-drones", 0.1),
    ],
    ids=lambda value: str(value)[-20:],
)
@pytest.mark.heavy
def test_published_actors_hover_with_no_help_from_the_pid(cli, file, contract, spawn_m):
    assert cli("export", published(file), "-o", "policy.onnx", "--contract", contract)[0] == 0
    assert cli("inspect", "policy.onnx")[0] == 0
    for seed in range(5):
        status, result = flown(cli, "--policy", "policy.onnx", "--rate", 500, "--spawn", spawn_m, "--seed", seed)
        assert (status, result["fallback_ticks"]) == (0, 0) and result["rmse_m"] < 0.06
