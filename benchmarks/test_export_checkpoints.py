"""Time of the whole `flightrt export` command, for published checkpoints that `torch.save` wrote."""

import subprocess
import sys

import pytest

from benchmarks.actors import EXPORT_OPTIONS
from benchmarks.test_export import best_of_three
from tests.compiler.models import published

BUDGET_S = 2.0


@pytest.mark.parametrize("name", EXPORT_OPTIONS)
def test_a_published_checkpoint_exports_within_the_budget(name, tmp_path, capsys):
    command = [sys.executable, "-m", "flightrt", "export", published(name), "-o", tmp_path / "policy.onnx"]
    seconds = best_of_three(
        lambda: subprocess.run([*command, *EXPORT_OPTIONS[name].split()], check=True, capture_output=True)
    )
    with capsys.disabled():
        print(f"\n{name}: {seconds:.2f} s")
    assert seconds < BUDGET_S
