"""Each file in examples/, run as its reader would run it."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from flightrt.policies.bundled import BUNDLED
from tests.compiler.models import mlp, published

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"


@pytest.fixture
def python(cli, monkeypatch, capfd):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__"), capfd.readouterr().out

    return run


def test_every_example_is_listed_and_tested():
    tests = "".join(path.read_text() for path in HERE.glob("*.py"))
    for name in {path.name for path in EXAMPLES.iterdir() if path.is_file()} - {"README.md"}:
        assert name in (EXAMPLES / "README.md").read_text() and f'{name}"' in tests


def test_a_loop_of_one_s_own_flies_to_its_set_point_in_wind(python):
    flown, out = python("own_loop.py")
    assert flown["position"] == pytest.approx([1.0, 0.5, 2.0], abs=0.02) and out.startswith("The actor holds it")


def test_a_link_of_one_s_own_is_taken_flown_and_given_back(python):
    flown, out = python("own_link.py")
    assert flown["summary"].completed and flown["summary"].route.remaining_m < 0.02
    assert out.splitlines()[:2] == ["Taking the vehicle", "Giving it back"]


@pytest.mark.heavy
def test_a_plain_sb3_model_exports_with_its_contract_and_acts_as_it_did(cli, python):
    model = python("train_with_sb3.py", "1")[0]["model"]
    status, out, _ = cli("export", "hover.zip", "-o", "policy.onnx", "--json")
    assert status == 0 and json.loads(out)["has_contract"]
    called, out = python("call_from_python.py", "policy.onnx")
    rows = called["observations"][:20]
    assert "(10000, 3)" in out
    assert called["actor"](rows) == pytest.approx(model.predict(rows, deterministic=True)[0], abs=1e-5)


@pytest.mark.heavy
def test_the_script_goes_to_a_flight_and_to_firmware(tmp_path):
    """On a bundled actor, since training one that passes the script's checks takes minutes."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = "sh", EXAMPLES / "checkpoint_to_firmware.sh", BUNDLED / "sac.onnx"
    ran = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert ran.stdout.count("Flight completed") == 2 and (tmp_path / "firmware/policy_law.c").exists()


@pytest.mark.heavy
def test_practice_checkpoints_never_replace_the_reader_s_own(python):
    """tests/guides flies them."""
    Path("statistics.npz").write_text("mine")
    with pytest.raises(FileExistsError):
        python("practice_checkpoints.py")
    assert Path("statistics.npz").read_text() == "mine"


def test_the_contract_fits_a_network_of_its_sizes(cli):
    onnx.save(mlp((18, 8, 3)), "bare.onnx")
    assert cli("export", "bare.onnx", "-o", "policy.onnx", "--contract", EXAMPLES / "x500_hover.toml")[0] == 0


def test_the_contract_flies_the_actor_that_it_was_written_for(cli):
    assert cli("inspect", published("quad_x500_hover.onnx"), "--contract", EXAMPLES / "x500_hover.toml")[0] == 0
