"""Other people's checkpoints, against their weights in torch modules laid out as their trainers' code has them."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from tests.compiler.models import published
from tests.export.torch_checkpoints import agreement, mlp, remembering


def loaded(network, state, prefix):
    network.load_state_dict({key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)})
    return network


def load(path):
    """These files hold a numpy score beside their weights."""
    scalar = np._core.multiarray.scalar
    kinds = [(scalar, "numpy.core.multiarray.scalar"), np.dtype, np.dtypes.Float32DType, np.dtypes.Float64DType]
    with torch.serialization.safe_globals(kinds):
        return torch.load(path, "cpu", weights_only=True)


@pytest.mark.parametrize(
    ("name", "widths", "activation"),
    [("genesis_rslrl.pt", (17, 128, 128, 4), nn.Tanh), ("isaaclab_quadcopter_rslrl.pt", (12, 64, 64, 4), nn.ELU)],
)
def test_rsl_rl(name, widths, activation, tmp_path):
    path = published(name)
    actor = loaded(mlp(*widths, activation=activation), load(path)["model_state_dict"], "actor.")
    agreement(path, actor, tmp_path, activation=activation.__name__)


def test_rl_games(tmp_path):
    state = load(path := published("aerialgym_px4_rlgames.pth"))["model"]
    body = loaded(mlp(15, 64, 32, activation=nn.ReLU, end=[nn.ReLU()]), state, "a2c_network.actor_mlp.")
    mu = loaded(nn.Linear(32, 4), state, "a2c_network.mu.")
    agreement(path, lambda values: mu(body(values)).clamp(-1, 1), tmp_path, activation="relu", squash="clip")


def test_sample_factory_with_its_memory(tmp_path):
    state = load(path := published("aerialgym_samplefactory_gru.pth"))["model"]
    mean, variance = (
        state[f"obs_normalizer.running_mean_std.running_mean_std.observations.running_{name}"].float()
        for name in ("mean", "var")
    )
    encoder = loaded(mlp(81, 256, 128, 64, end=[nn.ELU()]), state, "encoder.encoders.observations.mlp_head.")
    core = remembering(loaded(nn.GRU(64, 64), state, "core.core."))
    head = loaded(nn.Linear(64, 8), state, "action_parameterization.distribution_linear.")

    def act(values):
        return head(core(encoder(((values - mean) / (variance + 1e-5).sqrt()).clamp(-5, 5))))[:, :4]

    agreement(path, act, tmp_path, activation="elu")


def test_cleanrl(tmp_path):
    path = published("lsy_cleanrl.ckpt")
    actor = loaded(mlp(73, 64, 64, 4, activation=nn.Tanh, end=[nn.Tanh()]), load(path), "actor_mean.")
    agreement(path, actor, tmp_path, activation="tanh", squash="tanh")


def test_phoenix_with_its_normaliser(tmp_path):
    state = load(path := published("phoenix_pwm.pt"))
    actor = loaded(mlp(40, 50, 50, 4, activation=nn.ReLU), state, "pi.net.")
    mean, deviation = state["obs_oms.mean"], state["obs_oms.std"]
    agreement(path, lambda values: actor((values - mean) / (deviation + 1e-5)), tmp_path, activation="relu")


def test_simpleflight(tmp_path):
    class Record(dict):
        """Takes the place of each class of the tensordict release that wrote this."""

        def __setstate__(self, state):
            self.update(state)

    path = published("simpleflight_deploy.pt")
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    unpickling = type("Unpickling", (pickle.Unpickler,), {})
    unpickling.find_class = lambda self, module, name: (
        Record if module.startswith("tensordict") else pickle.Unpickler.find_class(self, module, name)
    )
    assert all(name.startswith("tensordict.") for name in names)
    state = torch.load(path, "cpu", SimpleNamespace(__name__="records", Unpickler=unpickling), weights_only=False)
    blocks = [layer for size in (42, 256, 256) for layer in (nn.Linear(size, 256), nn.ELU(), nn.LayerNorm(256))]
    actor = nn.Sequential(nn.LayerNorm(42), *blocks, nn.Linear(256, 4))
    weights = [value for name, value in state["actor_params"]["_parameters"].items() if "log_std" not in name]
    actor.load_state_dict(dict(zip(actor.state_dict(), weights, strict=True)))
    agreement(path, actor, tmp_path, activation="elu")
