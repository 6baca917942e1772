"""Write two checkpoints to practise docs/guides/checkpoint.md on, as Isaac Lab and CleanRL lay theirs out.

Nothing is trained. Each network holds a linear controller, which is enough to hover.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn


def network(gains, offsets, activation):
    """Small inputs keep ELU and tanh nearly linear, so this gives about `gains @ observation + offsets`."""
    gains, small = torch.tensor(gains, dtype=torch.float32), 0.01
    outputs, inputs = gains.shape
    layers = nn.Linear(inputs, 64), nn.Linear(64, 64), nn.Linear(64, outputs)
    weights = small * torch.eye(64, inputs), torch.eye(64), gains @ torch.eye(inputs, 64) / small
    for layer, weight in zip(layers, weights, strict=True):
        layer.weight.data, layer.bias.data = weight, torch.zeros(len(weight))
    layers[-1].bias.data = torch.tensor(offsets, dtype=torch.float32)
    return nn.Sequential(layers[0], activation(), layers[1], activation(), layers[2])


# Isaac Lab observes velocity, rates, gravity and the way to the target, all in the body's axes.
thrust_and_torques = [
    [0, 0, -0.5, 0, 0, 0, 0, 0, 0, 0, 0, 0.6],
    [0, 0.2, 0, -0.05, 0, 0, 0, 0.6, 0, 0, -0.25, 0],
    [-0.2, 0, 0, 0, -0.05, 0, -0.6, 0, 0, 0.25, 0, 0],
    [0, 0, 0, 0, 0, -0.05, 0, 0, 0, 0, 0, 0],
]
agent = nn.Module()
agent.std, agent.actor = nn.Parameter(torch.ones(4)), network(thrust_and_torques, [2 / 1.9 - 1, 0, 0, 0], nn.ELU)
Path("run").mkdir()  # it fails if there is one, so no run of yours is replaced
Path("run/params").mkdir()
Path("run/params/agent.yaml").write_text("policy:\n  actor_hidden_dims: [64, 64]\n  activation: elu\n")
torch.save({"model_state_dict": agent.state_dict()}, "run/model_199.pt")

# The guide's CleanRL task observes the way to the target, a quaternion with w last, velocity and rates.
thrust_and_rates = [
    [0, 0, 0.6, 0, 0, 0, 0, 0, 0, -0.5, 0, 0, 0],
    [0, -0.8, 0, -4, 0, 0, 0, 0, 0.7, 0, 0, 0, 0],
    [0.8, 0, 0, 0, -4, 0, 0, -0.7, 0, 0, 0, 0, 0],
    [0, 0, 0, 0, 0, -2, 0, 0, 0, 0, 0, 0, 0],
]
agent = nn.Module()
agent.actor_logstd, agent.actor_mean = nn.Parameter(torch.zeros(1, 4)), network(thrust_and_rates, [0] * 4, nn.Tanh)
with Path("ppo.cleanrl_model").open("xb") as file:
    torch.save(agent.state_dict(), file)
with Path("statistics.npz").open("xb") as file:
    np.savez(file, mean=np.zeros(13), var=np.ones(13), clip=10)
print("Wrote run/model_199.pt for Isaac Lab, and ppo.cleanrl_model and statistics.npz for CleanRL")
