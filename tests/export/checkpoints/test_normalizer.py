import pickle

import pytest
from stable_baselines3 import PPO, SAC

from flightrt import InputError
from flightrt.export.checkpoints.conversion import convert_checkpoint
from tests.export.trainers import KEYED, error_against_predict, export_error, make, normalized, save


def trained_ppo(env=None):
    return make(PPO, env, n_steps=2, batch_size=2, n_epochs=1).learn(2)


def put_statistics(env, path):
    path.parent.mkdir(exist_ok=True)
    env.save(path)
    return path


@pytest.mark.parametrize("options", [{}, {"norm_obs_keys": ["attitude"]}, {"epsilon": 0.5}])
def test_dict_statistics_apply_to_their_own_keys(tmp_path, options):
    model = make(SAC, normalized(KEYED, **options), policy_kwargs={"net_arch": [8]})
    if "norm_obs_keys" in options:
        model.actor.latent_pi[0].weight.data[:, 0] *= 1e-4  # This raw channel is near 14000.
    assert export_error(model, tmp_path) < 1e-5


@pytest.mark.parametrize(
    ("checkpoint", "statistics"),
    [
        ("model", "model.vecnormalize.pkl"),
        ("model", "vec_normalize_model.pkl"),
        ("Hover-v0", "Hover-v0/vecnormalize.pkl"),
        ("rl_model_500_steps", "rl_model_vecnormalize_500_steps.pkl"),
    ],
)
def test_statistics_named_after_the_checkpoint_are_applied_and_reported(tmp_path, checkpoint, statistics):
    model = make(PPO, normalized())
    put_statistics(model.env, tmp_path / statistics)
    put_statistics(normalized(epsilon=1), tmp_path / "rl_model_vecnormalize_100_steps.pkl")
    conversion = convert_checkpoint(save(model, tmp_path, checkpoint))
    assert error_against_predict(conversion.model, model) < 1e-5
    assert statistics in conversion.notes[0]


@pytest.mark.parametrize("statistics", ["vec_normalize.pkl", "env_stats", "Hover-v0/vecnormalize.pkl"])
def test_other_statistics_beside_the_checkpoint_are_never_ignored(tmp_path, statistics):
    put_statistics(normalized(), tmp_path / statistics)
    with pytest.raises(InputError, match=f"{statistics}.*--vecnormalize"):
        convert_checkpoint(save(make(SAC), tmp_path, "best_model"))


def test_another_checkpoints_statistics_are_left_alone_and_the_absence_is_reported(tmp_path):
    put_statistics(normalized(), tmp_path / "other.vecnormalize.pkl")
    (tmp_path / "other.zip").touch()
    (note,) = convert_checkpoint(save(make(SAC).learn(2), tmp_path)).notes
    assert note.startswith("No normaliser was applied")


def test_an_on_policy_model_that_had_statistics_is_refused_without_them(tmp_path):
    with pytest.raises(InputError, match="trained behind VecNormalize"):
        convert_checkpoint(save(trained_ppo(normalized()), tmp_path))


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_a_contract_that_a_user_adds_does_not_hide_the_statistics(tmp_path, algorithm):
    model = trained_ppo(normalized()) if algorithm is PPO else make(SAC, normalized()).learn(2)
    model.flightrt_contract = "{}"
    put_statistics(model.env, tmp_path / "model.vecnormalize.pkl")
    assert "VecNormalize" in convert_checkpoint(save(model, tmp_path)).summary


def test_an_on_policy_model_that_had_none_reports_those_beside_it(tmp_path):
    put_statistics(normalized(), tmp_path / "vecnormalize.pkl")
    model = trained_ppo()
    conversion = convert_checkpoint(save(model, tmp_path))
    assert "vecnormalize.pkl was not applied" in conversion.notes[0]
    assert error_against_predict(conversion.model, model) < 1e-5


def test_normalizing_only_rewards_leaves_observations_alone(tmp_path):
    assert export_error(trained_ppo(normalized(norm_obs=False)), tmp_path) < 1e-5


def test_statistics_of_another_observation_are_refused_with_both(tmp_path):
    statistics = put_statistics(normalized(KEYED), tmp_path / "statistics.pkl")
    with pytest.raises(InputError, match=r"velocity \[0:5\].*observation \[0:5\]"):
        convert_checkpoint(save(make(PPO), tmp_path), statistics)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda content: content[:-200], "damaged"), (lambda _: pickle.dumps({"mean": 0}), "holds a dict")],
)
def test_a_file_that_is_no_whole_vecnormalize_is_refused(tmp_path, damage, cause):
    statistics = put_statistics(normalized(), tmp_path / "statistics.pkl")
    statistics.write_bytes(damage(statistics.read_bytes()))
    with pytest.raises(InputError, match=f"statistics.pkl.*{cause}"):
        convert_checkpoint(save(make(PPO), tmp_path), statistics)
