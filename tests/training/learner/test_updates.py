"""The compiled gradient steps against stable-baselines3's own, on the same batches and the same random numbers."""

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import DDPG, SAC, TD3
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples

from flightrt.training.config import make_config
from flightrt.training.learner import objectives
from flightrt.training.learner.algorithms import ALGORITHMS, Tad3, Td3
from flightrt.training.learner.kernels import flat
from flightrt.vehicle.airframe import find_airframe

BATCH = 96  # three strips, so that the two cores' shares differ


def load_dense(network, shape, weights):
    """SAC's two heads share our last layer."""
    linears = iter(module for module in network.modules() if isinstance(module, torch.nn.Linear))
    for matrix, bias in shape.dense(weights):
        while len(bias):
            size = (linear := next(linears)).out_features
            linear.load_state_dict({"weight": torch.tensor(matrix[:size]), "bias": torch.tensor(bias[:size])})
            matrix, bias = matrix[size:], bias[size:]


def learner_for(algo, action="thrust_rates", **changes):
    plain = {
        "hidden": (16, 12),
        "batch_size": BATCH,
        "environments": 1,
        "buffer_size": 1024,
        "hints": False,
        "huber": 0,
    }
    own = {"policy_delay": 1} if algo == "sac" else {"restraint": 0}
    config = make_config(algo, action, find_airframe("crazyflie"), changes=plain | own | {"critic_scale": 1} | changes)
    return config, ALGORITHMS[algo](config, 0)


class Twins:
    """One of our learners, and a stock one with the same weights."""

    def __init__(self, algo, action, rate, **changes):
        self.config, learner = config, _ = learner_for(algo, action, **changes)
        self.ours, self.rate = ours, _ = learner.updates, rate
        library, own = {
            "sac": (SAC, {"ent_coef": f"auto_{config.entropy}", "target_entropy": config.target_entropy}),
            "td3": (TD3, {"target_policy_noise": config.target_noise, "target_noise_clip": config.target_noise_clip}),
            "ddpg": (DDPG, {}),
        }[algo]
        task = gymnasium.make("flightrt/Hover-v1", action=action)
        self.stock = stock = library(
            "MlpPolicy", task, rate, 1, tau=config.tau, policy_kwargs={"net_arch": list(config.hidden)}, **own
        )
        stock.set_logger(Logger(None, []))
        stock.policy_delay = config.policy_delay
        critics = [critic.weights for critic in ours.critics]
        self.pairs = [
            (stock.actor, ours.actor_shape, ours.actor.weights),
            *((net, ours.critic_shape, w) for net, w in zip(stock.critic.q_networks, critics, strict=True)),
            *(
                (net, ours.critic_shape, weights)
                for net, weights in zip(stock.critic_target.q_networks, ours.critic_targets, strict=True)
            ),
            *([] if algo == "sac" else [(stock.actor_target, ours.actor_shape, ours.actor_target)]),
        ]
        for pair in self.pairs:
            load_dense(*pair)

    def step(self, seed):
        random, contract, ours = np.random.default_rng(seed), self.config.contract, self.ours
        seen, later = random.normal(size=(2, BATCH, contract.observation_size)).astype(np.float32)
        acted = random.uniform(-1, 1, (BATCH, contract.action_size)).astype(np.float32)
        rewards, discounts = random.uniform(0, 1, (2, BATCH, 1)).astype(np.float32)
        now, then, *rest = ours.transitions.split(ours.batch)
        ours.layout.encode(now.T, np.hstack([seen, acted]))
        ours.layout.encode(then.T, later)
        rest[0][:], rest[1][:] = rewards[:, 0], discounts[:, 0]
        torch.manual_seed(seed)
        draws = [torch.empty(acted.shape).normal_().numpy().T for _ in range(2)]
        ours.draws[:] = draws[::-1] if self.config.algo == "sac" else draws
        ours.step(self.rate)

        parts = map(torch.tensor, (seen, acted, later, 0 * rewards, rewards, discounts))
        samples = ReplayBufferSamples(*parts)
        self.stock.replay_buffer.sample = lambda *_, **__: samples
        torch.manual_seed(seed)
        self.stock.train(1, BATCH)


def as_vector(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors]).numpy()


@pytest.mark.heavy
@pytest.mark.parametrize("algo", ["sac", "td3", "ddpg"])
def test_plain_networks_learn_the_weights_that_the_library_does(algo):
    twins = Twins(algo, "thrust_rates", 3e-3, mirror=False)
    before = [as_vector(network.parameters()) for network, _, _ in twins.pairs]
    for seed in range(100, 112):  # with some batches, rounding puts a ReLU on either side of its kink
        twins.step(seed)
    for (network, shape, weights), first in zip(twins.pairs, before, strict=True):
        stock = as_vector(network.parameters())
        load_dense(network, shape, weights)
        assert abs(stock - first).max() > 1e-3
        np.testing.assert_allclose(as_vector(network.parameters()), stock, atol=3e-5)
    if algo == "sac":
        assert twins.ours.temperature.weights[0] == pytest.approx(twins.stock.log_ent_coef.item(), abs=1e-5)


@pytest.mark.heavy
@pytest.mark.parametrize(("algo", "action"), [("sac", "rotors"), ("td3", "thrust_rates")])
def test_mirrored_networks_get_the_librarys_gradient_along_every_direction_that_they_can_move(algo, action):
    twins = Twins(algo, action, 1e-12, policy_delay=1)
    gradients = {}
    for optimizer in (twins.stock.actor.optimizer, twins.stock.critic.optimizer):
        optimizer.register_step_pre_hook(
            lambda used, *_: gradients.update(
                {tensor: tensor.grad.clone() for tensor in used.param_groups[0]["params"]}
            )
        )
    twins.step(0)
    random = np.random.default_rng(0)
    for (network, shape, _), adam in zip(twins.pairs, [twins.ours.actor, *twins.ours.critics], strict=False):
        stock = as_vector(gradients[tensor] for tensor in network.parameters())
        for _ in range(5):
            direction = flat(shape.size)
            direction[: shape.size] = random.normal(size=shape.size)
            load_dense(network, shape, direction)
            assert stock @ as_vector(network.parameters()) == pytest.approx(adam.gradient @ direction, 2e-3)


@pytest.mark.parametrize(("algo", "wanted"), [("td3", [2.8, -0.4, 1.0]), ("tad3", [4.6, 0.6, 1.0])])
def test_tad3_aims_at_the_mean_of_the_target_critics_and_td3_at_their_minimum(algo, wanted):
    # The critics say 2 and 6. TD3: 1 + 0.9 * 2 and -1.4 + 0.5 * 2. TAD3: 1 + 0.9 * 4 and -1.4 + 0.5 * 4.
    updates = learner_for(algo)[1].updates
    for weights, value in zip(updates.critic_targets, (6.0, 2.0), strict=True):
        weights[:] = 0
        updates.critic_shape.layers(weights)[-1][0][0, 0] = value
    *_, returns, discounts = updates.transitions.split(updates.batch)
    returns[:3], discounts[:3] = (1.0, -1.4, 1.0), (0.9, 0.5, 0.0)
    updates.step(1e-3)
    assert updates.wanted[:3] == pytest.approx(wanted, abs=1e-6)
    assert issubclass(Tad3, Td3)


def test_the_huber_gradient_is_the_error_up_to_its_limit():
    assert [objectives.critic_gradient(0.5, 0.1, value, 1.0)[0] for value in (0.0, 1.04, 3.0)] == pytest.approx(
        [-0.05, 0.02, 0.05]
    )
