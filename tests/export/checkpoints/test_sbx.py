from functools import partial

import pytest

pytest.importorskip("sbx")

import flax.linen as nn
import jax
import numpy as np
import sbx
from flax.core import freeze
from sbx.common.policies import SquashedGaussianActor

from flightrt import InputError
from flightrt.export.checkpoints.conversion import convert_checkpoint
from tests.export.trainers import KEYED, export_error, make, normalized, save

pytestmark = pytest.mark.heavy


def make_sbx(algorithm, env=None, policy=None, **options):
    # One width throughout, since JAX compiles its initialisers again for every new shape.
    model = make(algorithm, env, policy, policy_kwargs={"net_arch": [8, 8], **options})
    random = np.random.default_rng(0)
    state = model.policy.actor_state
    trees = {
        name: jax.tree.map(
            lambda leaf: jax.device_put(np.float32(leaf) + np.float32(random.uniform(-0.3, 0.3, np.shape(leaf)))),
            getattr(state, name),
        )
        for name in ("params", "batch_stats")
        if hasattr(state, name)
    }
    model.policy.actor_state = state.replace(**trees)
    return model


@pytest.mark.parametrize(
    ("algorithm", "policy", "options"),
    [
        *((algorithm, None, {}) for algorithm in (sbx.SAC, sbx.TD3, sbx.DDPG, sbx.TQC, sbx.PPO, sbx.CrossQ)),
        (sbx.SAC, "SimbaPolicy", {}),
        (sbx.CrossQ, "SimbaPolicy", {}),
        (sbx.CrossQ, None, {"batch_norm_actor": False}),
    ],
)
def test_matches_predict_with_lopsided_bounds_and_vecnormalize(tmp_path, algorithm, policy, options):
    assert export_error(make_sbx(algorithm, normalized(), policy, **options), tmp_path) < 1e-5


def test_dict_observations_flatten_in_the_trainers_order(tmp_path):
    assert export_error(make_sbx(sbx.TD3, normalized(KEYED)), tmp_path) < 1e-5


@pytest.mark.parametrize(
    "activation",
    [
        *(nn.celu, nn.elu, nn.gelu, nn.hard_sigmoid, nn.hard_swish, nn.hard_tanh, nn.leaky_relu, nn.relu6),
        *(nn.log_sigmoid, nn.selu, nn.sigmoid, nn.soft_sign, nn.softplus, nn.swish, jax.nn.mish),
        jax.lax.tanh,
        partial(nn.gelu, approximate=False),
        partial(nn.leaky_relu, negative_slope=0.2),
    ],
)
def test_activations_match(tmp_path, activation):
    assert export_error(make_sbx(sbx.PPO, activation_fn=activation), tmp_path) < 1e-5


def test_the_frozen_parameters_of_early_releases_are_read(tmp_path):
    model = make_sbx(sbx.TD3)
    state = model.policy.actor_state
    model.policy.actor_state = state.replace(params=freeze(state.params))
    assert export_error(model, tmp_path) < 1e-5


def test_the_ppo_of_early_releases_clips_and_then_rescales(tmp_path):
    model = make_sbx(sbx.PPO)
    model.policy._squash_output = True
    assert export_error(model, tmp_path) < 1e-5


class OwnActor(SquashedGaussianActor):
    pass


def relu(x):
    return 2 * nn.relu(x)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"actor_class": OwnActor}, "OwnActor"),
        ({"activation_fn": relu}, "test_sbx.relu"),
        ({"activation_fn": jax.jit(relu)}, "test_sbx.relu"),
        ({"activation_fn": lambda x: x}, "<lambda>"),
    ],
)
def test_a_users_own_code_is_refused_by_name(tmp_path, options, named):
    with pytest.raises(InputError, match=named):
        convert_checkpoint(save(make_sbx(sbx.SAC, **options), tmp_path))


def test_an_unknown_weight_is_refused_by_name(tmp_path):
    model = make_sbx(sbx.TD3)
    model.policy.actor_state.params["params"]["gain"] = np.ones(3)
    with pytest.raises(InputError, match="weight gain"):
        convert_checkpoint(save(model, tmp_path))
