"""Each trainer's layout, built from torch's own modules, so that these need none of the trainers."""

import json
import pickle
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from flightrt import InputError
from flightrt.export.checkpoints.trainers.conversion import convert_torch_checkpoint
from tests.export.torch_checkpoints import (
    ACTIONS,
    OBSERVED,
    agreement,
    mlp,
    module,
    remembering,
    save,
    scramble,
    statistics,
    write_yaml,
)


def refusal(path, **options):
    with pytest.raises(InputError) as raised:
        convert_torch_checkpoint(path, **options)
    return str(raised.value)


def old_rsl_rl(path, actor=None, **more):
    model = scramble(module(std=torch.ones(ACTIONS), actor=actor or mlp(OBSERVED, 8, ACTIONS), **more))
    return model, save({"model_state_dict": model.state_dict(), "iter": 1}, path)


@pytest.mark.parametrize("zipped", [True, False], ids=["zip", "before torch 1.6"])
def test_rsl_rl_2_with_the_runners_normaliser_memory_and_an_optimizer(zipped, tmp_path):
    parts = {"memory_a": {"rnn": nn.LSTM(OBSERVED, 6)}, "memory_c": {"rnn": nn.LSTM(9, 6)}, "critic": mlp(6, 3, 1)}
    model = scramble(module(std=torch.ones(ACTIONS), actor=mlp(6, 8, ACTIONS), **parts))
    scaler = scramble(module(**statistics("_mean", "_var", "_std")))
    content = {
        "optimizer_state_dict": {"state": {0: {"exp_avg": torch.ones(3, 3).double()}}},
        "model_state_dict": model.state_dict(),
        "obs_norm_state_dict": scaler.state_dict(),
    }
    path = save(content, tmp_path / "model_9.pt", _use_new_zipfile_serialization=zipped)
    step = remembering(model.memory_a.rnn)
    agreement(path, lambda values: model.actor(step((values - scaler._mean) / (scaler._std + 0.01))), activation="elu")


def test_rsl_rl_3_with_a_spread_from_the_network(tmp_path):
    model = scramble(module(actor=mlp(OBSERVED, 8, 2 * ACTIONS, end=[nn.Unflatten(-1, (2, ACTIONS))])))
    path = save({"model_state_dict": model.state_dict()}, tmp_path / "model.pt")
    assert "--actions" in refusal(path, activation="elu")
    agreement(path, lambda values: model.actor(values)[:, 0], activation="elu", actions=ACTIONS)
    write_yaml({"policy": {"activation": "elu", "state_dependent_std": True}}, tmp_path / "params/agent.yaml")
    agreement(path, lambda values: model.actor(values)[:, 0])


def test_a_distilled_checkpoint_gives_the_student(tmp_path):
    model = scramble(module(std=torch.ones(ACTIONS), teacher=mlp(9, 8, ACTIONS), student=mlp(OBSERVED, 8, ACTIONS)))
    agreement(save({"model_state_dict": model.state_dict()}, tmp_path / "model.pt"), model.student, activation="elu")


def test_an_activation_is_never_guessed(tmp_path):
    _, path = old_rsl_rl(tmp_path / "model.pt")
    assert "--activation" in refusal(path)
    assert "elu, gelu" in refusal(path, activation="mystery")


def test_a_layer_that_a_fork_adds_is_never_dropped(tmp_path):
    model, path = old_rsl_rl(tmp_path / "model.pt", mlp(OBSERVED, 8, ACTIONS, end=[nn.Tanh()]))
    assert "--squash" in refusal(path, activation="elu")
    agreement(path, model.actor, activation="elu", squash="tanh")
    _, path = old_rsl_rl(tmp_path / "model.pt", encoder=nn.Linear(9, OBSERVED))
    assert "encoder.weight" in refusal(path, activation="elu")
    model, path = old_rsl_rl(tmp_path / "model.pt", estimator=nn.Linear(9, 2))
    agreement(path, model.actor, activation="elu", squash="none", network="model_state_dict.actor")


def test_isaac_labs_configuration_gives_the_activation_and_the_clipping(tmp_path):
    model, path = old_rsl_rl(tmp_path / "model.pt", mlp(OBSERVED, 8, ACTIONS, activation=nn.LeakyReLU))
    policy = {"activation": "lrelu", "actor_hidden_dims": (8,), "joints": slice(2)}
    write_yaml({"policy": policy, "clip_actions": 0.5}, tmp_path / "params/agent.yaml")
    conversion = agreement(path, lambda values: model.actor(values).clamp(-0.5, 0.5))
    assert "agent.yaml" in conversion.notes[0]
    assert str(tmp_path).encode() not in conversion.model.SerializeToString()


def test_genesis_configuration_gives_the_activation_unless_the_option_does(tmp_path):
    model, path = old_rsl_rl(tmp_path / "model.pt")
    configuration = tmp_path / "cfgs.pkl"
    configuration.write_bytes(pickle.dumps([{"num_actions": 4}, {"policy": {"activation": "elu"}}]))
    agreement(path, model.actor)
    configuration.write_bytes(pickle.dumps([{"policy": {"activation": "tanh"}}]))
    assert "in place of" in agreement(path, model.actor, activation="elu").notes[-1]


def test_another_runs_configuration_is_not_used(tmp_path):
    _, path = old_rsl_rl(tmp_path / "model.pt")
    other = write_yaml({"policy": {"activation": "elu", "actor_hidden_dims": [64]}}, tmp_path / "params/agent.yaml")
    assert "describes other layers" in refusal(path)
    assert "does not describe" in refusal(path, config=other)


def test_two_configurations_that_fit_leave_the_choice_to_the_user(tmp_path):
    model, path = old_rsl_rl(tmp_path / "model.pt")
    (tmp_path / "broken.yaml").write_text("activation: [")
    right = write_yaml({"train": {"policy": {"activation": "elu"}}}, tmp_path / "a.yaml")
    agreement(path, model.actor)
    write_yaml({"policy": {"activation": "relu"}}, tmp_path / "b.yaml")
    assert "--config" in refusal(path)
    agreement(path, model.actor, config=right)


def test_a_normaliser_that_the_configuration_has_and_the_checkpoint_lacks_is_refused(tmp_path):
    _, path = old_rsl_rl(tmp_path / "model.pt")
    write_yaml({"policy": {"activation": "elu"}, "empirical_normalization": True}, tmp_path / "params/agent.yaml")
    assert "holds no statistics" in refusal(path)


def test_rl_games_under_torch_compile_with_the_limits_of_isaacgymenvs(tmp_path):
    network = {"actor_mlp": mlp(OBSERVED, 8, end=[nn.ELU()]), "mu": nn.Linear(8, ACTIONS), "value": nn.Linear(8, 1)}
    model = scramble(module(running_mean_std=statistics("running_mean", "running_var"), a2c_network=network))
    path = save({0: {"model": module(_orig_mod=model).state_dict()}}, tmp_path / "nn/last.pth")
    assert "--squash" in refusal(path, activation="elu")

    params = {"network": {"mlp": {"units": [8], "activation": "elu"}}}
    task = {"env": {"clipObservations": 2.0, "clipActions": 0.8}}
    write_yaml({"task": task, "train": {"params": params}}, tmp_path / "config.yaml")
    scaler, network = model.running_mean_std, model.a2c_network

    def act(values):
        values = (values.clamp(-2, 2) - scaler.running_mean) / (scaler.running_var + 1e-5).sqrt()
        return network.mu(network.actor_mlp(values.clamp(-5, 5))).clamp(-0.8, 0.8)

    agreement(path, act)


def test_a_state_dict_that_lost_its_metadata_keeps_its_last_activation(tmp_path):
    body, mu = mlp(OBSERVED, 8, end=[nn.ELU()]), nn.Linear(8, ACTIONS)
    model = scramble(module(a2c_network={"actor_mlp": body, "mu": mu}))
    path = save({"model": dict(model.state_dict())}, tmp_path / "last.pth")
    agreement(path, lambda values: mu(body(values)), activation="elu", squash="none")


def test_rl_games_with_discrete_actions_is_refused(tmp_path):
    model = module(a2c_network={"actor_mlp": mlp(OBSERVED, 8, end=[nn.ELU()]), "logits": nn.Linear(8, 3)})
    assert "discrete" in refusal(save({"model": model.state_dict()}, tmp_path / "last.pth"), activation="elu")


def test_skrl_1_takes_its_state_preprocessor_and_refuses_an_input_that_is_not_the_observation(tmp_path):
    policy = scramble(module(log_std_parameter=torch.ones(ACTIONS), net_container=mlp(OBSERVED, 8, ACTIONS)))
    scaler = scramble(module(**statistics("running_mean", "running_variance")))
    content = {"policy": policy.state_dict(), "state_preprocessor": scaler.state_dict()}
    path = save(content, tmp_path / "checkpoints/agent_9.pt")
    assert "--squash" in refusal(path, activation="elu", normalizer_constants="1e-8,5")
    assert "does not record its epsilon or clipping" in refusal(path, activation="elu", squash="tanh")

    network = {"name": "net", "input": "STATES", "layers": [8], "activations": "elu"}
    config = {"models": {"policy": {"network": [network], "output": "tanh(ACTIONS)"}}}
    write_yaml(config, tmp_path / "params/agent.yaml")
    mean, deviation = scaler.running_mean, scaler.running_variance.sqrt()
    agreement(path, lambda values: policy.net_container(((values - mean) / deviation).clamp(-5, 5)).tanh())
    network["input"] = "STATES[:, 2:]"
    write_yaml(config, tmp_path / "params/agent.yaml")
    assert "neither the whole observation" in refusal(path)


def test_skrl_2_does_not_clip_by_a_state_preprocessor_that_never_ran(tmp_path):
    policy = scramble(module(log_std_parameter=torch.ones(ACTIONS), net=mlp(OBSERVED, 8, ACTIONS)))
    scaler = {"running_mean": torch.zeros(5), "running_variance": torch.ones(5), "current_count": torch.tensor(1.0)}
    path = save({"policy": policy.state_dict(), "state_preprocessor": scaler}, tmp_path / "agent.pt")
    agreement(path, policy.net, activation="elu", squash="none")


def test_sample_factory_with_its_own_actor_a_decoder_and_a_scaled_tanh(tmp_path):
    encoder, decoder, head = mlp(OBSERVED, 8, end=[nn.Tanh()]), mlp(8, 6, end=[nn.Tanh()]), nn.Linear(6, ACTIONS)
    model = module(
        actor_encoder={"encoders": {"obs": {"mlp_head": encoder}}},
        critic_encoder={"encoders": {"obs": {"mlp_head": mlp(OBSERVED, 8)}}},
        actor_decoder={"mlp": decoder},
        action_parameterization={"learned_stddev": torch.ones(ACTIONS), "distribution_linear": head},
    )
    path = save({"model": scramble(model).state_dict()}, tmp_path / "checkpoint_p0/best.pth")
    assert "continuous_tanh_scale" in refusal(path, activation="tanh", obs_scale="1")
    options = {"activation": "tanh", "squash": "none"}
    assert "does not record obs_scale" in refusal(path, **options)
    assert all("cannot be" in refusal(path, obs_scale=bad, **options) for bad in ("0", "1,nan", "1,2,3", ""))
    agreement(path, lambda values: head(decoder(encoder((values - 1) / 4))), obs_scale="4,1", **options)
    config = {"nonlinearity": "tanh", "encoder_mlp_layers": [8], "decoder_mlp_layers": [6]}
    config |= {"continuous_tanh_scale": 2, "obs_subtract_mean": 1.0, "obs_scale": 4.0}
    (tmp_path / "config.json").write_text(json.dumps(config))
    agreement(path, lambda values: 2 * (head(decoder(encoder((values - 1) / 4))) / 2).tanh())


def test_cleanrl_ppo_from_the_stock_script_needs_its_statistics(tmp_path):
    agent = scramble(module(actor_logstd=torch.ones(1, ACTIONS), critic=mlp(5, 3, 1), actor_mean=mlp(5, 8, ACTIONS)))
    assert "NormalizeObservation" in refusal(save(agent.state_dict(), tmp_path / "ppo.cleanrl_model"), activation="elu")
    conversion = agreement(save(agent.state_dict(), tmp_path / "ppo.pt"), agent.actor_mean, activation="elu")
    assert "No normaliser" in conversion.notes[0]

    np.savez(moments := tmp_path / "moments.npz", mean=np.ones(5), var=np.full(5, 4.0), epsilon=1e-8, clip=10.0)
    path = tmp_path / "ppo.cleanrl_model"
    options = {"activation": "elu", "normalizer": moments}
    agreement(path, lambda values: agent.actor_mean(((values - 1) / 2).clamp(-10, 10)), **options)


def test_cleanrls_stock_script_clips_what_its_statistics_leave_unclipped(tmp_path):
    agent = scramble(module(actor_logstd=torch.ones(1, ACTIONS), actor_mean=mlp(5, 8, ACTIONS)))
    np.savez(moments := tmp_path / "moments.npz", mean=np.ones(5), var=np.full(5, 0.25))
    path, options = save(agent.state_dict(), tmp_path / "ppo.cleanrl_model"), {"normalizer": moments}
    agreement(path, lambda values: agent.actor_mean((2 * (values - 1)).clamp(-10, 10)), activation="elu", **options)


@pytest.mark.parametrize("trainer", ["plain", "CleanRL", "rsl_rl"])
@pytest.mark.parametrize(
    "beside",
    [
        {"obs_rms": SimpleNamespace(mean=np.ones(OBSERVED), var=np.ones(OBSERVED))},
        {"obs_rms": {"mean": np.ones(OBSERVED), "var": np.ones(OBSERVED)}},
        {"state_mean": [1.0] * OBSERVED, "state_std": [1.0] * OBSERVED},
        {"whitening": {"mean": torch.ones(OBSERVED), "scale": torch.ones(OBSERVED)}},
    ],
    ids=["object", "arrays", "lists", "tensors"],
)
def test_statistics_that_a_script_saved_beside_the_actor_are_never_dropped(trainer, beside, tmp_path):
    network = scramble(mlp(OBSERVED, 8, ACTIONS))
    name = {"plain": "net", "CleanRL": "actor_mean", "rsl_rl": "actor"}[trainer]
    state = module(std=torch.ones(ACTIONS), **{name: network}).state_dict()
    path, options = (
        save({"model_state_dict": state} | beside, tmp_path / "a.pt"),
        {"activation": "elu", "squash": "none"},
    )
    assert next(iter(beside)) in refusal(path, **options)
    np.savez(moments := tmp_path / "moments.npz", mean=np.ones(OBSERVED), std=np.ones(OBSERVED))
    options["network"] = "model_state_dict.net" if trainer == "plain" else None
    agreement(path, lambda values: network(values - 1), normalizer=moments, **options)


def test_the_statistics_of_a_critic_and_of_returns_are_not_the_actors(tmp_path):
    model = scramble(module(std=torch.ones(ACTIONS), actor=mlp(OBSERVED, 8, ACTIONS)))
    beside = {"privileged_obs_norm_state_dict": statistics("_mean", "_std"), "reward_normalizer": SimpleNamespace()}
    path = save({"model_state_dict": model.state_dict(), "obs_norm": False} | beside, tmp_path / "model.pt")
    agreement(path, model.actor, activation="elu")


def test_normalizer_constants_replace_a_trainers_own_or_are_refused(tmp_path):
    model, path = old_rsl_rl(tmp_path / "model.pt", actor_obs_normalizer=statistics("_mean", "_std"))
    scaler, options = model.actor_obs_normalizer, {"activation": "elu", "normalizer_constants": "0.5,2"}
    agreement(path, lambda values: model.actor(((values - scaler._mean) / (scaler._std + 0.5)).clamp(-2, 2)), **options)
    assert "holds no mean" in refusal(old_rsl_rl(path)[1], **options)


def test_network_cannot_leave_out_the_memory_before_its_layers(tmp_path):
    memories = {name: {"rnn": nn.GRU(OBSERVED, 6)} for name in ("memory_c", "memory_a")}
    model, path = old_rsl_rl(tmp_path / "model.pt", mlp(6, 8, ACTIONS), estimator=nn.Linear(9, 2), **memories)
    options, step = {"activation": "elu", "squash": "none"}, remembering(model.memory_a.rnn)
    assert "its memory, model_state_dict.memory_a" in refusal(path, network="model_state_dict.actor", **options)
    modules = "model_state_dict.memory_a,model_state_dict.actor"
    agreement(path, lambda values: model.actor(step(values)), network=modules, **options)


@pytest.mark.parametrize("squash", [None, "clip"])
def test_rl_games_maps_its_clipped_action_onto_isaac_labs_limit(squash, tmp_path):
    body, mu = mlp(OBSERVED, 8, end=[nn.ELU()]), nn.Linear(8, ACTIONS)
    model = scramble(module(a2c_network={"actor_mlp": body, "mu": mu}))
    path = save({"model": model.state_dict()}, tmp_path / "nn/last.pth")
    params = {"env": {"clip_actions": 3.0}, "network": {"mlp": {"units": [8], "activation": "elu"}}}
    write_yaml({"params": params}, tmp_path / "params/agent.yaml")
    agreement(path, lambda values: 3 * mu(body(values)).clamp(-1, 1), squash=squash)
    del params["network"]["mlp"]["activation"]
    write_yaml({"params": params}, tmp_path / "params/agent.yaml")
    assert "--activation" in refusal(path, squash=squash)


def test_cleanrl_ppo_with_memory(tmp_path):
    body, memory, mean = mlp(OBSERVED, 8, end=[nn.ELU()]), nn.LSTM(8, 6), mlp(6, 8, ACTIONS)
    agent = scramble(module(network=body, lstm=memory, actor_mean=mean, critic=nn.Linear(6, 1)))
    path, step = save(agent.state_dict(), tmp_path / "ppo.pt"), remembering(memory)
    agreement(path, lambda values: mean(step(body(values))), activation="elu", squash="none")


@pytest.mark.parametrize("heads", [["fc_mu"], ["fc_mean", "fc_logstd"]], ids=["td3", "sac"])
def test_cleanrl_off_policy_squashes_and_scales(heads, tmp_path):
    bounds = statistics("action_scale", "action_bias", size=ACTIONS)
    ends = {name: nn.Linear(8, ACTIONS) for name in heads}
    actor = scramble(module(fc1=nn.Linear(OBSERVED, 8), fc2=nn.Linear(8, 8), **ends, **bounds))
    path = save((actor.state_dict(), module(fc1=nn.Linear(9, 8)).state_dict()), tmp_path / "td3.cleanrl_model")

    def act(values):
        mean = ends[heads[0]](actor.fc2(actor.fc1(values).relu()).relu())
        return mean.tanh() * actor.action_scale + actor.action_bias

    agreement(path, act, activation="relu")


def test_torchrl_with_memory_and_a_tanh_module(tmp_path):
    memory, network = nn.GRU(OBSERVED, 6), mlp(6, 8, ACTIONS)
    bounds = module(action_low=torch.tensor(0.0), action_high=torch.tensor(3.0))
    actor = module(module=nn.Sequential(scramble(module(gru=memory)), scramble(module(module=network)), bounds))
    step = remembering(memory)
    path = save(actor.state_dict(), tmp_path / "actor.pt")
    agreement(path, lambda values: 1.5 * network(step(values)).tanh() + 1.5, activation="elu")


def test_torchrl_asks_for_the_number_of_actions_where_the_spread_leaves_no_trace(tmp_path):
    network = scramble(mlp(OBSERVED, 8, 2 * ACTIONS))
    path = save(module(module=nn.Sequential(module(module=network))).state_dict(), tmp_path / "actor.pt")
    assert "--actions" in refusal(path, activation="elu", squash="tanh")
    agreement(path, lambda values: network(values)[:, :ACTIONS].tanh(), activation="elu", squash="tanh", actions=4)


def test_a_bare_sequential_needs_only_its_activation(tmp_path):
    network = scramble(mlp(OBSERVED, 8, 8, ACTIONS, activation=lambda: nn.LeakyReLU(0.2)))
    agreement(save(network.state_dict(), tmp_path / "actor.pt"), network, activation="leaky_relu:0.2")


def test_a_sequential_with_dropout_needs_a_name_for_each_place(tmp_path):
    layers = [nn.Linear(OBSERVED, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(), nn.Linear(8, ACTIONS, bias=False)]
    network = scramble(nn.Sequential(*layers)).eval()
    path = save(network.state_dict(), tmp_path / "actor.pt")
    assert "0, 1, ?, ?, 4" in refusal(path, activation="tanh")
    agreement(path, network, activation="tanh,dropout")


@pytest.mark.parametrize("form", ["attributes", "list", "named sequence"])
def test_layers_that_forward_joins_need_their_ending_stated(form, tmp_path):
    first, second, last = nn.Linear(OBSERVED, 8), nn.Linear(8, 8), nn.Linear(8, ACTIONS)
    parts = {
        "attributes": {"fc1": first, "fc2": second, "value_head": nn.Linear(8, 1), "mu": last},
        "list": {"layers": nn.ModuleList([first, second]), "mu": last},
        "named sequence": {"net": nn.Sequential(OrderedDict(a=first, f=nn.ReLU(), b=second, g=nn.ReLU(), c=last))},
    }
    path = save({"state_dict": scramble(module(**parts[form])).state_dict(), "epoch": 3}, tmp_path / "actor.ckpt")
    assert "--squash" in refusal(path, activation="relu")
    agreement(path, lambda values: last(second(first(values).relu()).relu()).tanh(), activation="relu", squash="tanh")


def test_network_names_the_modules_in_their_order(tmp_path):
    model = scramble(module(head=nn.Linear(8, ACTIONS), other=mlp(7, 3, 2), trunk=mlp(OBSERVED, 8, end=[nn.ELU()])))
    path, options = save(model.state_dict(), tmp_path / "actor.pt"), {"activation": "elu", "squash": "none"}
    assert "--network" in refusal(path, **options)
    assert "head, other, trunk" in refusal(path, network="body", **options)
    agreement(path, lambda values: model.head(model.trunk(values)), network="trunk,head", **options)


def test_network_chooses_among_several_agents(tmp_path):
    left, right = (module(std=torch.ones(ACTIONS), actor=mlp(OBSERVED, width, ACTIONS)) for width in (6, 8))
    agents = {name: {"model_state_dict": scramble(model).state_dict()} for name, model in (("a", left), ("b", right))}
    path = save(agents, tmp_path / "team.pt")
    assert "several actors: a, b" in refusal(path, activation="elu")
    agreement(path, right.actor, activation="elu", network="b")


def test_a_plain_normaliser_needs_its_constants(tmp_path):
    model = scramble(module(obs_rms=statistics("mean", "var"), net=mlp(OBSERVED, 8, ACTIONS)))
    path, options = save(model.state_dict(), tmp_path / "actor.pt"), {"activation": "elu", "squash": "none"}
    assert "--normalizer-constants" in refusal(path, **options)
    assert "cannot be" in refusal(path, normalizer_constants="1,-2", **options)

    def act(values):
        return model.net(((values - model.obs_rms.mean) / (model.obs_rms.var + 0.1).sqrt()).clamp(-3, 3))

    agreement(path, act, normalizer_constants="0.1,3", **options)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: mlp(OBSERVED, 8, ACTIONS), "state_dict()"),
        (lambda: nn.Sequential(nn.Conv1d(1, 1, 3), nn.Linear(3, 4)).state_dict(), "is not dense"),
        (lambda: module(a=nn.GRU(5, 4, bidirectional=True), b=nn.Linear(4, 4)).state_dict(), "_reverse"),
        (lambda: module(a=nn.RNN(5, 4), b=nn.Linear(4, 4)).state_dict(), "neither a plain GRU"),
        (lambda: {"0.weight": torch.full((4, 5), torch.nan)}, "diverged"),
        (lambda: torch.ones(3), "do not form one line"),
    ],
    ids=["whole module", "convolution", "bidirectional", "simple RNN", "NaN", "a tensor"],
)
def test_what_cannot_be_exported_is_refused_for_its_cause(content, cause, tmp_path):
    assert cause in refusal(save(content(), tmp_path / "actor.pt"), activation="elu", squash="none")
