from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from sb3_contrib import RecurrentPPO
from torch import nn

import flightrt
from flightrt import InputError
from flightrt.export.quantize.int8 import quantize
from flightrt.runtime.backends.backend import make_backend
from tests.compiler.models import observations
from tests.export.trainers import make, predict_in_sequence

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
ROWS = observations(12, 5)


class Actor(nn.Module):
    def __init__(self, memory, step):
        super().__init__()
        self.memory, self.head, self.step = memory, nn.Linear(8, 3), step

    def forward(self, *arguments):
        return self.step(self, *arguments)


def through_layer(actor, x, state=None):
    y, state = actor.memory(x[None], state)
    return actor.head(y[0]), y.sum(), state


def through_cell(actor, x, *state):
    h, c = actor.memory(x["obs"] if isinstance(x, dict) else x, state or None)
    return actor.head(h), h, c


@pytest.fixture
def export(tmp_path):
    def export(*arguments, **options):
        flightrt.export_actor(*arguments, tmp_path / "actor.onnx", **options)
        onnx.checker.check_model(tmp_path / "actor.onnx", full_check=True)
        return flightrt.load_actor(tmp_path / "actor.onnx")

    return export


@pytest.mark.parametrize(
    ("actor", "zeros"),
    [
        (Actor(nn.GRU(5, 8, 2), through_layer), [torch.zeros(2, 1, 8)]),
        (Actor(nn.LSTM(5, 8), through_layer), [(torch.zeros(1, 1, 8),) * 2]),
        (Actor(nn.LSTMCell(5, 8), through_cell), [torch.zeros(1, 8)] * 2),
    ],
    ids=["GRU", "LSTM", "cell"],
)
def test_state_is_carried_from_zero(export, actor, zeros):
    exported, state = export(actor, (torch.zeros(1, 5), *zeros)), zeros
    for row in ROWS:
        action, *rest = actor(torch.tensor(row[None]), *state)
        state = rest[-len(zeros) :]
        assert exported(row) == pytest.approx(action.detach()[0], abs=1e-5)


def test_the_values_in_the_examples_state_do_not_matter(export):
    actor = Actor(nn.LSTMCell(5, 8), through_cell)
    exported = export(actor, ({"obs": np.ones((1, 5))}, np.ones((1, 8)), np.ones((1, 8))))
    assert exported(ROWS[0]) == pytest.approx(actor(torch.tensor(ROWS[:1]))[0].detach()[0], abs=1e-5)


def test_a_recurrent_ppo_policy_exports_as_its_predict(export):
    model = make(RecurrentPPO, policy="MlpLstmPolicy", policy_kwargs={"lstm_hidden_size": 8, "n_lstm_layers": 2})
    assert export(model.policy, ROWS[0])(ROWS) == pytest.approx(predict_in_sequence(model, ROWS), abs=1e-5)


def test_a_layer_that_reads_a_window_needs_no_state(export):
    actor = Actor(nn.GRU(5, 8, batch_first=True), lambda actor, x: actor.head(actor.memory(x)[1][0]))
    window = torch.tensor(ROWS[None, :4])
    assert export(actor, window)(ROWS[:4].ravel()) == pytest.approx(actor(window).detach()[0], abs=1e-5)


@pytest.mark.parametrize(
    ("actor", "state", "cause"),
    [
        (Actor(nn.GRU(5, 8), through_layer), [], "without its memory: the GRU node"),
        (Actor(nn.LSTMCell(5, 8), through_cell), [], "without its memory: its LSTMCell"),
        (Actor(nn.GRU(5, 8), lambda a, x, h: through_layer(a, x)), [torch.zeros(1, 1, 8)], "without its memory"),
        (Actor(nn.GRU(5, 8), lambda a, x, h: through_layer(a, x, h)[0]), [torch.zeros(1, 1, 8)], "beside its action"),
        (Actor(nn.GRU(5, 8), lambda a, x, h: (through_layer(a, x, h)[0], h)), [torch.zeros(1, 1, 8)], "without its"),
        (Actor(None, lambda a, x, h: (x + h, h + 1)), [torch.zeros(64, 5)], "batch of one"),
        (Actor(nn.GRU(5, 8), through_layer), [None], "NoneType"),
    ],
)
def test_a_module_that_would_lose_its_memory_is_refused(tmp_path, actor, state, cause):
    with pytest.raises(InputError, match=cause):
        flightrt.export_actor(actor, (torch.zeros(1, 5), *state), tmp_path / "actor.onnx")
    assert not list(tmp_path.iterdir())


class KeepsBuffers(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory, self.head = nn.LSTM(5, 8), nn.Linear(8, 3)
        self.h, self.c = (nn.Buffer(torch.zeros(1, 1, 8)) for _ in range(2))

    def forward(self, x):
        y, (h, c) = self.memory(x[None], (self.h, self.c))
        self.h[:] = h
        self.c[:] = c
        return self.head(y[0])


class SavedInFlight(KeepsBuffers):
    def __init__(self):
        super().__init__()
        self.c += 1

    @torch.jit.export
    def reset(self):
        self.c[:] = 0.0


class RebindsAnAttribute(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory, self.h = nn.GRUCell(5, 8), torch.full((1, 8), 0.5)

    def forward(self, x):
        self.h = self.memory(x, self.h)
        return self.h[:, :3]


class Counts(nn.Linear):
    def __init__(self):
        super().__init__(5, 3)
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x @ self.weight.T * min(self.calls // 1000, 1)


@pytest.mark.parametrize("build", [KeepsBuffers, SavedInFlight, RebindsAnAttribute, lambda: nn.Linear(5, 3)])
def test_a_torchscript_file_exports_with_the_memory_in_its_attributes(cli, build):
    torch.jit.script(build()).save("actor.pt")
    assert cli("export", "actor.pt", "-o", "actor.onnx", "--trust-torchscript")[0] == 0
    script = torch.jit.load("actor.pt")
    getattr(script, "reset", int)()
    with torch.no_grad():
        expected = np.vstack([script(torch.tensor(row[None])) for row in ROWS])
    assert flightrt.load_actor("actor.onnx")(ROWS) == pytest.approx(expected, abs=1e-5)
    narrow = make_backend(quantize(onnx.load("actor.onnx"), observations(200, 5)), "native")
    assert narrow(ROWS) == pytest.approx(expected, abs=0.03)
    assert __file__.encode() not in Path("actor.onnx").read_bytes()


def test_torchscript_is_not_loaded_without_the_option(cli, monkeypatch):
    torch.jit.script(nn.Linear(5, 3)).save("actor.pt")
    monkeypatch.delattr(torch.jit, "load")
    status, _, error = cli("export", "actor.pt", "-o", "actor.onnx")
    assert status == 2 and "--trust-torchscript" in error


@pytest.mark.parametrize(("build", "cause"), [(Counts, "state in 'calls'"), (nn.Tanh, "--contract")])
def test_torchscript_that_cannot_be_followed_is_refused(cli, build, cause):
    torch.jit.script(build()).save("actor.pt")
    assert cause in cli("export", "actor.pt", "-o", "actor.onnx", "--trust-torchscript")[2]
