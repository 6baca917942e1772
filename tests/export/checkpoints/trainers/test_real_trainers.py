"""Checkpoints that the trainers' own packages make and save, against their own inference code."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from tests.export.torch_checkpoints import (
    ACTIONS,
    OBSERVED,
    agreement,
    mlp,
    remembering,
    save,
    scramble,
    write_yaml,
)

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")]

OBSERVATION_SPACE = spaces.Box(-np.inf, np.inf, (OBSERVED,))
with_and_without_normalizer = pytest.mark.parametrize("normalized", [False, True], ids=["raw", "normalised"])


def check_rsl_rl(folder, **model):
    runners, tensordict = pytest.importorskip("rsl_rl.runners"), pytest.importorskip("tensordict")

    def observed(values):
        return tensordict.TensorDict({"policy": values}, len(values))

    env = SimpleNamespace(num_envs=8, num_actions=ACTIONS, cfg={}, device="cpu", max_episode_length=9)
    env.get_observations = lambda: observed(3 * torch.randn(8, OBSERVED) + 1)
    env.step = lambda actions: (env.get_observations(), -actions.square().sum(1), torch.zeros(8), {})
    actor = {"class_name": "MLPModel", "hidden_dims": [16, 8], "activation": "elu"} | model
    actor.setdefault("distribution_cfg", {"class_name": "GaussianDistribution"})
    config = {
        "num_steps_per_env": 4,
        "save_interval": 1,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "algorithm": {"class_name": "PPO", "num_mini_batches": 1, "num_learning_epochs": 1},
        "actor": actor,
        "critic": {key: value for key, value in actor.items() if key != "distribution_cfg"},
    }
    write_yaml(config, folder / "params/agent.yaml")
    runner = runners.OnPolicyRunner(env, copy.deepcopy(config))
    scramble(runner.alg.get_policy().mlp)
    runner.learn(2)
    runner.save(str(folder / "model_2.pt"))
    policy = runner.get_inference_policy()
    policy.reset()
    return agreement(folder / "model_2.pt", lambda values: policy(observed(values)))


@with_and_without_normalizer
@pytest.mark.parametrize("memory", [None, "gru", "lstm"])
def test_rsl_rl(normalized, memory, tmp_path):
    recurrent = {"class_name": "RNNModel", "rnn_type": memory, "rnn_hidden_dim": 12, "rnn_num_layers": 2}
    conversion = check_rsl_rl(tmp_path, obs_normalization=normalized, **(recurrent if memory else {}))
    assert ("normaliser" in conversion.summary, "memory" in conversion.summary) == (normalized, bool(memory))


@pytest.mark.parametrize("name", ["selu", "relu", "crelu", "lrelu", "tanh", "softplus", "gelu", "swish", "mish"])
def test_rsl_rl_activations(name, tmp_path):
    check_rsl_rl(tmp_path, activation=name)


def test_rsl_rl_network_cfg_takes_the_place_of_the_models_own_settings(tmp_path):
    check_rsl_rl(tmp_path, network_cfg={"class_name": "MLP", "hidden_dims": [7], "activation": "tanh"})


@pytest.mark.parametrize("network", [None, {"class_name": "ResidualMLP", "hidden_dim": 8}], ids=["mlp", "residual"])
@pytest.mark.parametrize(
    "distribution",
    [
        {"class_name": "GaussianDistribution", "std_type": "log"},
        {"class_name": "HeteroscedasticGaussianDistribution"},
        {"class_name": "SquashedGaussianDistribution", "action_range": ([0, -1, -2, -3], 2.0)},
        {"class_name": "BetaDistribution", "action_range": (0.0, 3.0)},
    ],
    ids=lambda distribution: distribution["class_name"],
)
def test_rsl_rl_distributions(distribution, network, tmp_path):
    check_rsl_rl(tmp_path, distribution_cfg=distribution, network_cfg=network)


def rl_games_player(folder, *, normalized=True, network=None, limit=1.0, algorithm="PpoPlayerContinuous", **settings):
    """The player of a saved model. `limit` is Isaac Lab's `clip_actions`, which sets the action space."""
    players = pytest.importorskip("rl_games.algos_torch.players")
    from rl_games.algos_torch import torch_ext

    is_sac, default = algorithm == "SACPlayer", {"name": "default"}
    space = {"mu_activation": settings.pop("mu_activation", "None"), "sigma_activation": "None", "fixed_sigma": True}
    params = {
        "env": {"clip_actions": limit},
        "model": {"name": "soft_actor_critic" if is_sac else "continuous_a2c_logstd"},
        "network": {
            "name": "soft_actor_critic" if is_sac else "actor_critic",
            "log_std_bounds": [-5, 2],
            "space": {"continuous": space | {"mu_init": default, "sigma_init": default}},
            "mlp": {"units": [16, 8], "activation": "swish", "initializer": default},
        }
        | (network or {}),
        "config": {"env_name": "still", "device_name": "cpu", "normalize_input": normalized, "normalize_value": True}
        | settings,
    }
    write_yaml({"params": params}, folder / "params/agent.yaml")
    env_info = {"observation_space": OBSERVATION_SPACE, "action_space": spaces.Box(-limit, limit, (ACTIONS,))}
    player = getattr(players, algorithm)(params | {"config": params["config"] | {"env_info": env_info}})
    player.has_batch_dimension = True
    model = scramble(player.model)
    if is_sac:
        weights = {name: getattr(model.sac_network, name).state_dict() for name in ("actor", "critic", "critic_target")}
        weights |= {"running_mean_std": model.running_mean_std.state_dict()} if normalized else {}
    else:
        weights = {"model": model.state_dict()}
    (folder / "nn").mkdir()
    torch_ext.save_checkpoint(str(folder / "nn/last"), weights | {"epoch": 1})
    player.restore(str(folder / "nn/last.pth"))
    player.reset()
    return folder / "nn/last.pth", lambda values: player.get_action(values, is_deterministic=True)


@with_and_without_normalizer
@pytest.mark.parametrize("separate", [False, True], ids=["shared", "separate"])
@pytest.mark.parametrize("memory", [None, "gru", "lstm"])
def test_rl_games(normalized, separate, memory, tmp_path):
    rnn = {"rnn": {"name": memory, "units": 12, "layers": 2, "layer_norm": separate}} if memory else {}
    agreement(*rl_games_player(tmp_path, normalized=normalized, network={"separate": separate} | rnn))


@pytest.mark.parametrize("flags", ["", "i", "o", "io", "b", "bo"])
def test_rl_games_memory_in_each_wiring_with_and_without_the_configuration(flags, tmp_path):
    wiring = {"before_mlp": "b" in flags, "concat_input": "i" in flags, "concat_output": "o" in flags}
    network = {"rnn": {"name": "lstm", "units": 12, "layers": 1, "layer_norm": True} | wiring}
    agreement(*rl_games_player(tmp_path / "with", network=network))
    path, act = rl_games_player(tmp_path / "without", network=network)
    (tmp_path / "without/params/agent.yaml").unlink()
    agreement(path, act, activation="silu", squash="clip")


@pytest.mark.parametrize(
    "settings",
    [{"mu_activation": "tanh"}, {"limit": 3.0}, {"clip_actions": False, "limit": np.inf}, {"algorithm": "SACPlayer"}],
    ids=str,
)
def test_rl_games_endings(settings, tmp_path):
    agreement(*rl_games_player(tmp_path, **settings))


def skrl_action(agent, **inputs):
    agent.enable_models_training_mode(False)

    def act(values):
        _, outputs = agent.policy.act({"observations": agent._observation_preprocessor(values)} | inputs, role="policy")
        return outputs["mean_actions"]

    return act


def skrl_agent(folder, *, normalized=True, separate=False, network=None, output="ACTIONS", key="observation"):
    runner = pytest.importorskip("skrl.utils.runner.torch")
    network = network or [{"name": "net", "input": "OBSERVATIONS", "layers": [16, 8], "activations": "elu"}]
    scaler = {f"{key}_preprocessor": "RunningStandardScaler", f"{key}_preprocessor_kwargs": {"clip_threshold": 3.0}}
    config = {
        "models": {
            "separate": separate,
            "policy": {"class": "GaussianMixin", "clip_actions": True, "network": network, "output": output},
            "value": {"class": "DeterministicMixin", "network": network, "output": "ONE"},
        },
        "memory": {"class": "RandomMemory", "memory_size": 4},
        "agent": {"class": "PPO", "experiment": {"write_interval": 0, "checkpoint_interval": 0}}
        | (scaler if normalized else {}),
        "trainer": {"class": "SequentialTrainer", "timesteps": 1, "close_environment_at_exit": False},
    }
    write_yaml(config, folder / "params/agent.yaml")
    env = SimpleNamespace(device="cpu", num_envs=1, num_agents=1, state_space=None)
    env.observation_space, env.action_space = OBSERVATION_SPACE, spaces.Box(-1, 1, (ACTIONS,))
    agent = runner.Runner(env, config).agent
    for name, part in agent.checkpoint_modules.items():
        if name != "optimizer":
            scramble(part)
    (folder / "checkpoints").mkdir()
    agent.save(str(folder / "checkpoints/best_agent.pt"))
    return agent


@with_and_without_normalizer
@pytest.mark.parametrize("separate", [False, True], ids=["shared", "separate"])
@pytest.mark.parametrize("output", ["ACTIONS", "2.5 * tanh(ACTIONS)"])
def test_skrl(normalized, separate, output, tmp_path):
    agent = skrl_agent(tmp_path, normalized=normalized, separate=separate, output=output)
    agreement(tmp_path / "checkpoints/best_agent.pt", skrl_action(agent))


def test_skrl_networks_in_a_line_with_an_activation_for_each_layer_and_the_old_key(tmp_path):
    network = [
        {"name": "first", "input": "OBSERVATIONS", "layers": [16, 8], "activations": ["tanh", "leaky_relu"]},
        {"name": "second", "input": "first", "layers": [8, 6], "activations": ["", "selu"]},
    ]
    agent = skrl_agent(tmp_path, network=network, key="state")
    agreement(tmp_path / "checkpoints/best_agent.pt", skrl_action(agent))


def test_skrl_names_the_channel_that_never_moved(tmp_path):
    agent = skrl_agent(tmp_path)
    scaler = type(agent._observation_preprocessor)(OBSERVED, clip_threshold=3.0, device="cpu")
    scaler(torch.randn(5000, OBSERVED).index_fill(1, torch.tensor(2), 0.5), train=True)
    agent._observation_preprocessor.load_state_dict(scaler.state_dict())
    agent.save(str(path := tmp_path / "checkpoints/best_agent.pt"))
    assert "channel 2 (at 0.4999) never moved" in agreement(path, skrl_action(agent)).notes[-1]


def test_skrl_modules_stored_separately(tmp_path):
    agent = skrl_agent(tmp_path)
    agent.cfg.experiment.store_separately, agent.experiment_dir = True, str(tmp_path)
    agent.write_checkpoint(timestep=7, timesteps=7)
    agreement(tmp_path / "checkpoints/policy_7.pt", skrl_action(agent))


@with_and_without_normalizer
@pytest.mark.parametrize("cell", [nn.GRU, nn.LSTM])
def test_skrl_memory_in_a_model_of_the_users_own(normalized, cell, tmp_path):
    models = pytest.importorskip("skrl.models.torch")
    from skrl.agents.torch.ppo import PPO_RNN
    from skrl.resources.preprocessors.torch import RunningStandardScaler

    shapes = {"observation_space": OBSERVATION_SPACE, "action_space": spaces.Box(-1, 1, (ACTIONS,)), "device": "cpu"}

    class Policy(models.GaussianMixin, models.Model):
        def __init__(self):
            models.Model.__init__(self, **shapes)
            models.GaussianMixin.__init__(self)
            self.memory = cell(OBSERVED, 12, batch_first=True)
            self.net = mlp(12, 8, ACTIONS, activation=nn.ReLU, end=[nn.Tanh()])
            self.log_std_parameter = nn.Parameter(torch.zeros(ACTIONS))
            self.step = remembering(self.memory)

        def compute(self, inputs, role):
            return self.net(self.step(inputs["observations"])), {"log_std": self.log_std_parameter}

    scaler = {"observation_preprocessor": RunningStandardScaler, "observation_preprocessor_kwargs": {"size": OBSERVED}}
    agent = PPO_RNN(models={"policy": scramble(Policy())}, cfg=scaler if normalized else {}, **shapes)
    if normalized:
        agent._observation_preprocessor(3 * torch.randn(50, OBSERVED) + 1, train=True)
    agent.checkpoint_modules.pop("value", None)
    agent.save(str(tmp_path / "agent.pt"))
    options = {"activation": "relu", "squash": "tanh", "normalizer_constants": "1e-8,5" if normalized else None}
    agreement(tmp_path / "agent.pt", skrl_action(agent), **options)


def test_a_tensordict_of_parameters(tmp_path):
    tensordict = pytest.importorskip("tensordict")
    from tensordict.nn import NormalParamExtractor, TensorDictModule, TensorDictSequential

    network = scramble(mlp(OBSERVED, 8, 2 * ACTIONS, end=[NormalParamExtractor()]))
    actor = TensorDictSequential(TensorDictModule(network, ["observation"], ["loc", "scale"]))
    options = {"act": lambda values: network(values)[0].tanh(), "activation": "elu", "squash": "tanh"}
    agreement(save(actor.state_dict(), tmp_path / "state.pt"), **options)
    agreement(save(tensordict.TensorDict.from_module(actor), tmp_path / "parameters.pt"), actions=ACTIONS, **options)
