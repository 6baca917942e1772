"""The kinds of checkpoint in the RL Zoo that are not plain actor-critics."""

import io

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import ARS, RecurrentPPO
from stable_baselines3 import SAC

from flightrt import InputError
from flightrt.export.checkpoints.conversion import convert_checkpoint
from flightrt.runtime.backends.backend import make_backend
from tests.compiler.models import case, observations
from tests.export.trainers import (
    VECTOR,
    Still,
    error_against_predict,
    export_error,
    make,
    normalized,
    predict_in_sequence,
    rewrite,
    run,
    save,
)


@pytest.mark.parametrize("policy", ["LinearPolicy", "MlpPolicy"])
@pytest.mark.parametrize(
    "options", [{}, {"squash_output": True, "with_bias": False}, {"squash_output": False, "with_bias": True}]
)
def test_ars_matches_predict(tmp_path, policy, options):
    assert export_error(make(ARS, normalized(), policy, policy_kwargs=options), tmp_path) < 1e-5


def test_the_bare_layer_of_an_early_linear_ars_is_read(tmp_path):
    model, weights = make(ARS, policy="LinearPolicy"), io.BytesIO()
    torch.save({"action_net.weight": model.policy.action_net[0].weight.detach()}, weights)
    path = rewrite(save(model, tmp_path), {"policy.pth": weights.getvalue()})
    assert error_against_predict(convert_checkpoint(path).model, model) < 1e-5


def test_ars_that_trained_behind_vecnormalize_is_refused_without_it(tmp_path):
    model = make(ARS, normalized())
    model._setup_learn(1)
    with pytest.raises(InputError, match="--vecnormalize"):
        convert_checkpoint(save(model, tmp_path))


def recurrent(**options):
    return make(RecurrentPPO, policy="MlpLstmPolicy", policy_kwargs={"lstm_hidden_size": 8} | options)


@pytest.mark.parametrize(
    "options",
    [
        {"n_lstm_layers": 2, "lstm_kwargs": {"dropout": 0.5}},
        {"shared_lstm": True, "enable_critic_lstm": False, "net_arch": []},
        {"enable_critic_lstm": False, "lstm_kwargs": {"bias": False}},
    ],
)
def test_recurrent_ppo_carries_its_memory(tmp_path, options):
    model, rows = recurrent(**options), observations(20, 5)
    actor = make_backend(convert_checkpoint(save(model, tmp_path)).model, "native")
    assert actor(rows) == pytest.approx(predict_in_sequence(model, rows), abs=1e-5)


def test_the_recurrent_ppo_from_a_public_report_carries_its_memory():
    model, rows = RecurrentPPO.load(case("recurrent_ppo.zip")), observations(20, 3)
    actor = make_backend(convert_checkpoint(case("recurrent_ppo.zip")).model, "native")
    assert actor(rows) == pytest.approx(predict_in_sequence(model, rows), abs=1e-5)


def test_an_lstm_of_another_form_is_refused_by_its_option(tmp_path):
    with pytest.raises(InputError, match="bidirectional"):
        convert_checkpoint(save(recurrent(lstm_kwargs={"bidirectional": True}), tmp_path))


def test_an_option_that_names_a_device_is_harmless(tmp_path):
    path = rewrite(save(model := make(SAC), tmp_path), policy_kwargs={"device": torch.device("cuda")})
    assert error_against_predict(convert_checkpoint(path).model, model) < 1e-5


def test_early_her_sees_the_observation_and_then_the_goal(tmp_path):
    goal = spaces.Box(-np.inf, np.inf, (2,))
    env = normalized(spaces.Dict(achieved_goal=goal, desired_goal=goal, observation=VECTOR))
    env.training = False
    env.save(tmp_path / "model.vecnormalize.pkl")
    model = make(SAC, Still(spaces.Box(-np.inf, np.inf, (7,))))
    conversion = convert_checkpoint(rewrite(save(model, tmp_path), model_class=SAC, n_sampled_goal=4))
    seen, raw = (
        np.c_[sample["observation"], sample["desired_goal"]] for sample in (env.reset(), env.get_original_obs())
    )
    assert run(conversion.model, raw) == pytest.approx(model.predict(seen, deterministic=True)[0], abs=1e-4)
