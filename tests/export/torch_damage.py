"""Seeded damage to a `torch.save` file or its configuration, with every checksum left right."""

import json
import warnings
import zipfile

import numpy as np
import torch
import yaml
from onnx import numpy_helper
from torch import nn

from flightrt import InputError
from flightrt.export.checkpoints.trainers.conversion import convert_torch_checkpoint
from flightrt.export.writing import stamp
from tests.export.damage import members_of, zipped
from tests.export.torch_checkpoints import mlp, module, statistics
from tests.mutation import instructions, mutate_bytes, mutate_pickle, mutate_tree


def specimens():
    """What some trainers save, each with its configuration."""
    body = mlp(5, 3, end=[nn.ELU()])
    actor = module(obs_normalizer=statistics("_mean", "_std"), distribution={}, mlp=mlp(3, 3, 4), rnn=nn.GRU(5, 3))
    beta = {"class_name": "BetaDistribution", "action_range": [0, 1]}
    yield (
        {"actor_state_dict": actor.state_dict()},
        {"actor": {"activation": "elu", "hidden_dims": [3], "distribution_cfg": beta}, "clip_actions": 1.0},
    )
    network = {"actor_mlp": body, "rnn": {"rnn": nn.LSTM(8, 2)}, "layer_norm": nn.LayerNorm(2), "mu": nn.Linear(2, 4)}
    settings = {"mlp": {"units": [3], "activation": "elu"}, "rnn": {"concat_input": True}}
    yield (
        {"model": module(running_mean_std=statistics("running_mean", "running_var"), a2c_network=network).state_dict()},
        {"params": {"network": settings, "env": {"clip_observations": 5.0, "clip_actions": 2.0}}},
    )
    policy = module(log_std_parameter=torch.ones(4), net_container=body, policy_layer=nn.Linear(3, 4))
    network = [{"name": "net", "input": "STATES", "layers": [3], "activations": ["elu"]}]
    yield (
        {"policy": policy.state_dict(), "state_preprocessor": statistics("running_mean", "running_variance")},
        {
            "models": {"policy": {"network": network, "output": "2 * tanh(ACTIONS)"}},
            "agent": {"state_preprocessor_kwargs": {"epsilon": 1e-6, "clip_threshold": 4}},
        },
    )
    yield nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3), nn.ELU(), nn.Linear(3, 4)).state_dict(), {"spare": [1]}


class TorchSpecimen:
    def __init__(self, checkpoint, config, folder):
        self._content, self._config, self._folder = checkpoint.read_bytes(), config, folder
        self._members = members_of(self._content)
        self._pickle = next(name for name in self._members if name.endswith("data.pkl"))
        self._steps, _ = instructions(self._members[self._pickle])

    def exports_or_is_refused(self, random):
        """True if a damaged copy gave a graph that runs and is finite, and False for an InputError."""
        members, config = dict(self._members), self._config
        place = random.choice(["pickle", "pickle", "pickle", "storage", "zip", "config", "config", "text"])
        if place == "pickle":
            members[self._pickle] = mutate_pickle(self._steps, random)
        elif place == "storage":
            name = random.choice(list(members))
            members[name] = mutate_bytes(members[name], random)
        elif place == "config":
            config = mutate_tree(config, random)
        content = mutate_bytes(self._content, random) if place == "zip" else zipped(members, zipfile.ZIP_STORED)
        name, text = ("config.yaml", yaml.dump) if place == "text" else ("config.json", json.dumps)
        text = mutate_bytes(text(config).encode(), random) if place == "text" else text(config).encode()

        (self._folder / "damaged.pt").write_bytes(content)
        (self._folder / name).write_bytes(text)
        options = random.choice([{}, {"activation": "elu", "squash": "tanh"}])
        try:
            with warnings.catch_warnings(action="error", category=RuntimeWarning):
                model = convert_torch_checkpoint(self._folder / "damaged.pt", **options).model
                stamp(model, None)
        except InputError as error:
            assert len(str(error)) < 2000
            return False
        finally:
            (self._folder / name).unlink()
        assert all(np.isfinite(numpy_helper.to_array(tensor)).all() for tensor in model.graph.initializer)
        return True
