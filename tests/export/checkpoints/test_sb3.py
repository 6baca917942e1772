import io
import json
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import TQC, TRPO, CrossQ
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.sac.policies import SACPolicy
from torch import nn

from flightrt import InputError
from flightrt.export.checkpoints.conversion import convert_checkpoint
from flightrt.export.checkpoints.spaces import LAYOUT_KEY
from tests.export.trainers import (
    KEYED,
    VECTOR,
    Still,
    error_against_predict,
    export_error,
    make,
    normalized,
    rewrite,
    run,
    save,
    shake,
)

SMALL = {"net_arch": [16, 8]}


class DerivedTD3(TD3):
    pass


@pytest.mark.parametrize(
    ("algorithm", "use_sde", "options"),
    [
        *((algorithm, False, {}) for algorithm in (SAC, TD3, DDPG, TQC, PPO, A2C, TRPO, CrossQ)),
        (DerivedTD3, False, {"n_critics": 3}),
        (SAC, True, {}),
        (SAC, True, {"clip_mean": 0.3, "use_expln": True}),
        (SAC, True, {"clip_mean": 0.0}),
        (SAC, False, {"net_arch": []}),
        (SAC, False, {"net_arch": {"pi": [7], "qf": [9, 9]}, "share_features_extractor": True}),
        (TD3, False, {"net_arch": []}),
        (TQC, True, {}),
        (CrossQ, True, {"batch_norm_eps": 0.1}),
        (CrossQ, False, {"batch_norm": False}),
        (PPO, True, {"full_std": False}),
        (PPO, True, {"squash_output": True}),
        (PPO, False, {"net_arch": {"pi": [], "vf": [9]}, "share_features_extractor": False}),
    ],
)
def test_matches_predict_with_lopsided_bounds_and_vecnormalize(tmp_path, algorithm, use_sde, options):
    exploration = {"use_sde": True} if use_sde else {}
    model = make(algorithm, normalized(), policy_kwargs=SMALL | options, **exploration)
    assert export_error(model, tmp_path) < 1e-5


@pytest.mark.parametrize(
    "activation",
    [
        *(nn.CELU, nn.ELU, nn.GELU, nn.Hardsigmoid, nn.Hardswish, nn.Hardtanh, nn.Identity, nn.LeakyReLU),
        *(nn.LogSigmoid, nn.Mish, nn.PReLU, nn.ReLU6, nn.SELU, nn.Sigmoid, nn.SiLU, nn.Softplus, nn.Softsign),
        partial(nn.LeakyReLU, 0.3, True),
        partial(nn.ELU, alpha=0.5, inplace=True),
        partial(nn.GELU, approximate="tanh"),
        partial(nn.Softplus, beta=3),
        partial(nn.PReLU, 8),
    ],
)
def test_activations_match(tmp_path, activation):
    model = make(TD3, policy_kwargs={"net_arch": [8, 8], "activation_fn": activation})
    assert export_error(model, tmp_path) < 1e-5


@pytest.mark.parametrize("algorithm", [SAC, TD3, PPO])
@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-9, 9, (2, 3), np.float64),
        spaces.Discrete(4),
        spaces.Dict([("z", VECTOR), ("mode", spaces.MultiDiscrete([2, 3])), ("contacts", spaces.MultiBinary(2))]),
    ],
)
def test_observations_flatten_in_the_trainers_order(tmp_path, algorithm, space):
    assert export_error(make(algorithm, Still(space), policy_kwargs=dict(SMALL)), tmp_path) < 1e-5


def test_the_layout_is_recorded_by_name(tmp_path):
    conversion = convert_checkpoint(save(make(PPO, Still(KEYED)), tmp_path))
    recorded = json.loads({entry.key: entry.value for entry in conversion.model.metadata_props}[LAYOUT_KEY])
    assert [(part["name"], part["start"], part["shape"]) for part in recorded] == [
        ("velocity", 0, [5]),
        ("attitude", 5, [3]),
    ]
    assert "velocity [0:5], attitude [5:8]" in conversion.notes[-1]


@pytest.mark.parametrize(("low", "high", "mean", "action"), [(0, 20, 0, 10), (-1, 1, 2, 0.964)])
def test_sac_squashes_and_scales_to_known_values(tmp_path, low, high, mean, action):
    model = make(SAC, Still(action_space=spaces.Box(low, high, (1,))), policy_kwargs=dict(SMALL))
    nn.init.zeros_(model.actor.mu.weight)
    nn.init.constant_(model.actor.mu.bias, mean)
    graph = convert_checkpoint(save(model, tmp_path)).model
    assert run(graph, np.ones((2, 5))) == pytest.approx(action, abs=1e-3)


def test_a_default_sac_is_gemms_between_one_input_and_one_output(tmp_path):
    model = make(SAC)
    model.flightrt_contract = '{"version": 1}'
    conversion = convert_checkpoint(save(model, tmp_path))
    graph = conversion.model.graph
    assert [port.name for port in (*graph.input, *graph.output)] == ["observation", "action"]
    assert [node.op_type for node in graph.node] == ["Gemm", "Relu"] * 2 + ["Gemm", "Tanh", "Mul", "Add"]
    assert {(a.name, a.i) for node in graph.node for a in node.attribute} == {("transB", 1)}
    assert conversion.summary.startswith("stable-baselines3 SAC actor, 5-256-256-3")
    assert conversion.contract_json == '{"version": 1}'


def test_the_shared_trunk_of_version_1_comes_before_the_policy_layers(tmp_path):
    model = make(PPO, policy_kwargs={"net_arch": [5, 5]})
    extractor = model.policy.mlp_extractor
    extractor.shared_net = nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 5), nn.Tanh())
    extractor.forward_actor = lambda features: extractor.policy_net(extractor.shared_net(features))
    shake(extractor.shared_net)
    assert export_error(model, tmp_path) < 1e-5


def test_squash_output_without_gsde_only_rescales_as_it_did_in_version_1(tmp_path):
    model = make(PPO)
    model.policy._squash_output = model.policy_kwargs["squash_output"] = True
    assert export_error(model, tmp_path) < 1e-5


def test_weights_in_the_format_before_torch_1_6_are_read(tmp_path):
    model, weights = make(PPO), io.BytesIO()
    torch.save(model.policy.state_dict(), weights, _use_new_zipfile_serialization=False)
    path = rewrite(save(model, tmp_path), {"policy.pth": weights.getvalue()})
    assert error_against_predict(convert_checkpoint(path).model, model) < 1e-5


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_weights_of_other_types_and_strides_are_read(tmp_path, dtype):
    model = make(PPO)
    head = model.policy.action_net
    head.weight.data = torch.randn(65, 3)[1:].T
    path = save(model, tmp_path)
    weights = io.BytesIO()
    torch.save(model.policy.to(dtype).state_dict(), weights)
    model.policy.float()
    rewrite(path, {"policy.pth": weights.getvalue()})
    assert error_against_predict(convert_checkpoint(path).model, model) < 1e-5


class Doubling(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 5)

    def forward(self, observation):
        return 2 * observation


class OwnPolicy(SACPolicy):
    pass


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda: make(PPO, policy_kwargs={"features_extractor_class": Doubling}), "Doubling"),
        (lambda: make(PPO, policy_kwargs={"activation_fn": lambda: nn.ELU()}), "<lambda>"),
        (lambda: make(PPO, policy_kwargs={"activation_fn": nn.Softshrink}), "Softshrink"),
        (lambda: make(SAC, policy=OwnPolicy), "OwnPolicy"),
        (lambda: make(DQN, Still(action_space=spaces.Discrete(2))), "Discrete"),
        (lambda: make(PPO, Still(spaces.Box(0, 255, (1, 4, 4), np.uint8))), "image"),
    ],
)
def test_what_cannot_be_accounted_for_is_refused_by_name(tmp_path, build, named):
    with pytest.raises(InputError, match=named):
        convert_checkpoint(save(build(), tmp_path))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda actor: actor.register_buffer("gain", torch.ones(3)), "weight actor.gain"),
        (lambda actor: actor.latent_pi.append(nn.Softmax(1)), "layer actor.latent_pi.4"),
        (lambda actor: actor.latent_pi.insert(1, nn.LayerNorm(16)), "actor.latent_pi.1.weight"),
        (lambda actor: actor.latent_pi.append(nn.LayerNorm(8)), "actor.latent_pi.4.weight"),
        (lambda actor: nn.init.constant_(actor.mu.bias, np.nan), "actor.mu.bias holds NaN"),
    ],
)
def test_a_policy_changed_after_it_was_built_is_refused_by_name(tmp_path, change, named):
    model = make(SAC, policy_kwargs=dict(SMALL))
    change(model.actor)
    with pytest.raises(InputError, match=named):
        convert_checkpoint(save(model, tmp_path))


def test_an_option_from_a_later_release_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="'residual'"):
        convert_checkpoint(rewrite(save(make(PPO), tmp_path), policy_kwargs={"residual": True}))
