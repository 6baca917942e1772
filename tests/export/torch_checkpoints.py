"""Small checkpoints in each trainer's layout, and the comparison of an export with the code that it stands for."""

from itertools import pairwise

import numpy as np
import torch
import yaml
from torch import nn

import flightrt
from flightrt.export.checkpoints.trainers.conversion import convert_torch_checkpoint
from flightrt.export.writing import write_policy

OBSERVED, ACTIONS = 5, 4


def observations(size=OBSERVED, steps=40):
    """Some lie far out, where a normaliser clips and an action saturates."""
    random = torch.Generator().manual_seed(1)
    return torch.randn(steps, size, generator=random) * torch.tensor([0.3, 1.0, 1.0, 10.0]).repeat(steps // 4)[:, None]


def agreement(path, act, folder=None, **options):
    """Flies the export beside `act`, which takes a batch of one and keeps its own memory. Gives the conversion."""
    conversion = convert_torch_checkpoint(path, **options)
    policy = (folder or path.parent) / "policy.onnx"
    write_policy(conversion.model, policy, None)
    actor = flightrt.load_actor(policy)
    seen = observations(conversion.model.graph.input[0].type.tensor_type.shape.dim[1].dim_value)
    with torch.no_grad():
        expected = np.array([act(row[None].clone()).reshape(-1).numpy() for row in seen])
    assert np.ptp(expected, axis=0).max() > 0.05
    actual = np.array([np.array(actor(row)) for row in seen.numpy()])
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)
    assert actual.shape == expected.shape
    return conversion


def scramble(module):
    """Stands in for training: no bias stays zero, and no statistic stays neutral."""
    torch.manual_seed(0)
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if tensor.is_floating_point() and "range_" not in name:
                if any(word in name.rpartition(".")[2] for word in ("var", "std")):
                    tensor.uniform_(0.01, 2)
                else:
                    tensor.normal_(0, 1.5 / tensor.shape[-1] ** 0.5 if tensor.ndim > 1 else 0.5)
    return module


def mlp(*widths, activation=nn.ELU, end=()):
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1], *end)


def module(**parts):
    """A module of these parts. A tensor becomes a buffer, and a dict another module."""
    made = nn.Module()
    for name, part in parts.items():
        if isinstance(part, torch.Tensor):
            made.register_buffer(name, part)
        else:
            made.add_module(name, module(**part) if isinstance(part, dict) else part)
    return made


def statistics(*names, size=OBSERVED):
    return {name: torch.ones(size) for name in names}


def remembering(memory):
    """One step of an nn.GRU or nn.LSTM at each call."""
    state = None

    def step(values):
        nonlocal state
        values, state = memory(values, state)
        return values

    return step


def save(content, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path, **options)
    return path


def write_yaml(tree, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.dump(tree))
    return path
