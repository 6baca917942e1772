"""Other people's checkpoints, against stable-baselines3 itself, which here does run their pickles."""

import sys
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from sb3_contrib import TQC
from stable_baselines3 import DDPG, PPO, SAC
from stable_baselines3.common.save_util import load_from_pkl

from flightrt import InputError
from flightrt.export.checkpoints.conversion import convert_checkpoint
from tests.compiler.models import published
from tests.export.trainers import run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


@pytest.fixture
def old_gym(monkeypatch):
    """Lets the pickles of the old gym load as gymnasium's spaces, without their random generators."""
    for name in ("", ".spaces", ".spaces.box", ".spaces.dict"):
        monkeypatch.setitem(sys.modules, f"gym{name}", sys.modules[f"{gymnasium.__name__}{name}"])

    class Discarded:
        def __init__(self, *args): ...
        def __setstate__(self, state): ...

    constructors = dict.fromkeys(["__randomstate_ctor", "__generator_ctor", "__bit_generator_ctor"], Discarded)
    monkeypatch.setitem(sys.modules, "numpy.random._pickle", SimpleNamespace(**constructors))


@pytest.mark.usefixtures("old_gym")
@pytest.mark.parametrize(
    ("name", "algorithm"),
    [
        ("quad_pybullet_ddpg_nav", DDPG),
        ("quad_pybullet_ppo_obs72", PPO),
        ("quad_pybullet_sac_stabilize", SAC),
        ("zoo_ppo_bipedal", PPO),
        ("zoo_sac_gsde_mountaincar", SAC),
        ("zoo_tqc_pandareach", TQC),
    ],
)
def test_matches_the_trainers_predict(name, algorithm):
    # Functions pickled by another Python cannot be loaded, and none of these bears on the action.
    unused = {"learning_rate": 0.0, "lr_schedule": None, "clip_range": 0.2, "ent_coef_optimizer": None}
    unused |= {"replay_buffer_class": None, "replay_buffer_kwargs": {}, "buffer_size": 1, "seed": None}
    model = algorithm.load(published(f"{name}.zip"), device="cpu", custom_objects=unused)
    statistics = published(f"{name}.vecnormalize.pkl")
    normalize = load_from_pkl(statistics).normalize_obs if statistics.exists() else lambda sample: sample

    space = model.observation_space
    spreads = np.geomspace(0.01, 5, 200)[:, None]
    flat = np.float32(np.random.default_rng(0).normal(0, spreads, (200, spaces.flatdim(space))))
    expected = [model.predict(normalize(spaces.unflatten(space, row)), deterministic=True)[0] for row in flat]
    actions = run(convert_checkpoint(published(f"{name}.zip")).model, flat)
    assert np.abs(actions - np.reshape(expected, actions.shape)).max() < 1e-4


def test_the_zoo_ppo_is_refused_away_from_its_statistics(tmp_path):
    (tmp_path / "walker.zip").write_bytes(published("zoo_ppo_bipedal.zip").read_bytes())
    with pytest.raises(InputError, match="--vecnormalize"):
        convert_checkpoint(tmp_path / "walker.zip")
