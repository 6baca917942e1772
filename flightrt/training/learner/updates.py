"""One gradient step of an actor and its critics, assembled once as native calls.

At these sizes torch spends nine tenths of a step on dispatch. The tests hold these steps to stable-baselines3's own.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

import numpy as np

from flightrt.compiler.calls import Call, chain
from flightrt.compiler.kernels.vectors import round_up
from flightrt.training.config import TrainConfig
from flightrt.training.envs.reward import HINT_KINDS
from flightrt.training.learner import objectives
from flightrt.training.learner.kernels import COLUMNS, Floats, batch, each, flat
from flightrt.training.learner.networks import Layer, Pass, Shape, from_basis, to_basis
from flightrt.training.learner.optimizer import Adam, copy_of, polyak_update
from flightrt.training.learner.replay import TransitionLayout, Transitions
from flightrt.training.learner.symmetry import (
    KINDS,
    Basis,
    Mirrors,
    action_mirrors,
    frame_symmetries,
    joined,
    observation_mirrors,
)

_FIRST_LOG_STD = -2.5


class ActorCritic(ABC):
    """What SAC and TD3 share. `combine` makes one value of the target critics' values."""

    def __init__(
        self, config: TrainConfig, critics: int, combine: objectives.Combine, random: np.random.Generator
    ) -> None:
        self._config, self._combine = config, combine
        self.count = 0
        contract, size = config.contract, config.batch_size
        basis = partial(Basis.of, symmetries=frame_symmetries(contract) if config.mirror else [0])
        acted, hints = action_mirrors(contract), joined(KINDS[kind] for kind in HINT_KINDS if config.hints)
        self.layout = layout = TransitionLayout(basis(observation_mirrors(contract)), basis(hints), basis(acted))
        self.transitions = Transitions(
            layout, min(config.buffer_size, config.steps), config.environments, config.n_steps, config.gamma
        )

        self.actor_shape = Shape(layout.observation, config.hidden, basis(self._output_mirrors(acted)))
        self.critic_shape = Shape(layout.basis, config.critic_hidden, basis(KINDS["scalar"]))
        self.actor = Adam(self.actor_shape.draw(random))
        self.critics = [Adam(self.critic_shape.draw(random)) for _ in range(critics)]
        self.critic_targets = [copy_of(critic.weights) for critic in self.critics]
        self.averaged_actor = copy_of(self.actor.weights)

        self.batch = batch(self.transitions.rows.shape[2], size)
        self._now, self._later, self._returns, self._discounts = self.transitions.split(self.batch)
        self.draws = np.zeros((2, contract.action_size, size), np.float32)
        """Standard normal numbers: for the target's action, and for the actor's own."""
        self._actor_pass, self._critic_pass = Pass(self.actor_shape, size), Pass(self.critic_shape, size)
        self._outputs, self._output_gradients = (batch(sum(self.actor_shape.outputs.sizes), size) for _ in range(2))
        self._action, self._gains = (batch(contract.action_size, size) for _ in range(2))
        self.wanted, self._bonus = batch(2, size)

        columns = round_up(config.environments, COLUMNS)
        self._seen, self._proposed = batch(layout.size, columns), batch(len(self._outputs), columns)
        self._propose = Pass(self.actor_shape, columns).forward(
            self._proposed, self.actor.weights, layout.for_actor(self._seen)
        )
        self._critic_step, self._actor_step = (step.run for step in self._steps())

    @abstractmethod
    def _output_mirrors(self, action: Mirrors) -> Mirrors: ...

    @abstractmethod
    def _steps(self) -> tuple[Call, Call]:
        """The critics' step, which is taken on every batch, and the actor's."""

    @abstractmethod
    def act(self, observations: Floats, random: np.random.Generator) -> Floats:
        """An action for each row."""

    def start_from(self, parent: Sequence[Layer]) -> None:
        self.actor.weights[:] = self.averaged_actor[:] = self.actor_shape.folded(parent)

    def step(self, rate: float, is_actor_frozen: bool = False) -> None:
        """Learn from `batch` and `draws`."""
        self.count = number = self.count + 1
        for critic in self.critics:
            critic.schedule(rate, number)
        self._critic_step()
        if number % self._config.policy_delay == 0:
            self._step_actor(number // self._config.policy_delay, 0.0 if is_actor_frozen else rate)

    def _step_actor(self, number: int, rate: float) -> None:
        self.actor.schedule(rate * self._config.actor_rate_share, number)
        self._actor_step()

    def arrays(self) -> list[Floats]:
        """All that it has learnt, in a fixed order."""
        optimized = [part for adam in (self.actor, *self.critics) for part in (adam.weights, adam.mean, adam.square)]
        return [*optimized, *self.critic_targets, self.averaged_actor]

    def _outputs_for(self, observations: Floats) -> Floats:
        self.layout.encode(self._seen.T[: len(observations)], observations)
        self._propose.run()
        return self._proposed.T[: len(observations)]

    def _run_actor(self, weights: Floats, inputs: Floats, choose: Call) -> Call:
        """Run an actor on `inputs`, and put there the action that `choose` makes of its outputs."""
        forward = self._actor_pass.forward(self._outputs, weights, self.layout.for_actor(inputs))
        return chain([forward, choose, to_basis(self.layout.action, self.layout.actions(inputs), self._action)])

    def _teach_critics(self, weight: float) -> Call:
        config, passing = self._config, self._critic_pass
        now, later = self.layout.for_critic(self._now), self.layout.for_critic(self._later)
        values, gradient = batch(len(self.critics), config.batch_size), batch(1, config.batch_size)
        calls = [passing.forward(values[i : i + 1], weights, later) for i, weights in enumerate(self.critic_targets)]
        target = partial(objectives.target, self._combine)
        calls.append(each(target, [self.wanted], self._returns, self._discounts, list(values), self._bonus))
        loss = partial(objectives.critic_gradient, weight / config.batch_size, config.huber or math.inf)
        for critic in self.critics:
            calls += [
                passing.forward(values[:1], critic.weights, now),
                each(loss, [gradient[0]], values[0], self.wanted),
                passing.backward(gradient, critic.weights),
                passing.weight_gradients(critic.gradient, now),
                critic.step,
            ]
        return chain(calls)

    def _teach_actor(self, critics: list[Adam], find_gradients: Call) -> Call:
        """`find_gradients` turns `_gains`, the lowest critic's derivatives along the action, into the output's."""
        config, passing, layout = self._config, self._critic_pass, self.layout
        values, ones = batch(len(critics), config.batch_size), batch(1, config.batch_size)
        ones[:] = 1.0
        sorted_gains = [batch(size, config.batch_size) for size in layout.action.sizes]
        gains = batch(len(critics) * len(self._gains), config.batch_size)
        calls = []
        for index, (critic, own_gains) in enumerate(zip(critics, np.split(gains, len(critics)), strict=True)):
            calls += [
                passing.forward(values[index : index + 1], critic.weights, layout.for_critic(self._now)),
                passing.backward(ones, critic.weights),
                passing.input_gradients(sorted_gains, critic.weights),
                from_basis(layout.action, own_gains, sorted_gains),
            ]
        return chain(
            [
                *calls,
                each(objectives.gradients_of_lowest, list(self._gains), list(values), list(gains)),
                find_gradients,
                self._actor_pass.backward(self._output_gradients, self.actor.weights),
                self._actor_pass.weight_gradients(self.actor.gradient, layout.for_actor(self._now)),
                self.actor.step,
                polyak_update(self.averaged_actor, self.actor.weights, config.averaging),
            ]
        )

    def _update_critic_targets(self) -> Call:
        pairs = zip(self.critic_targets, self.critics, strict=True)
        return chain(polyak_update(target, critic.weights, self._config.tau) for target, critic in pairs)


class Stochastic(ActorCritic):
    """SAC. The actor gives a mean and a log deviation for each action."""

    def _output_mirrors(self, action: Mirrors) -> Mirrors:
        return joined([action, abs(action)])

    def start_from(self, parent: Sequence[Layer]) -> None:
        """A policy holds only the means."""
        *hidden, (matrix, bias) = parent
        log_stds = np.full_like(bias, _FIRST_LOG_STD)
        super().start_from([*hidden, (np.vstack([matrix, 0 * matrix]), np.concatenate([bias, log_stds]))])

    def _steps(self) -> tuple[Call, Call]:
        config = self._config
        self.temperature = Adam(flat(1))
        """Its first weight is the logarithm of the entropy coefficient."""
        self.temperature.weights[0] = math.log(config.entropy)
        log_temperature = self.temperature.weights[0, ...]
        self._neg_log_probs = flat(config.batch_size)
        outputs, results = list(self._outputs), [*self._action, self._neg_log_probs, self._bonus]
        later, now = (each(objectives.sampled, results, outputs, list(draws), log_temperature) for draws in self.draws)
        find_gradients = each(
            partial(objectives.stochastic_gradients, 1 / config.batch_size),
            list(self._output_gradients),
            outputs,
            list(self.draws[1]),
            log_temperature,
            list(self._gains),
        )
        return (
            chain(
                [
                    self._run_actor(self.actor.weights, self._later, later),
                    self._teach_critics(1.0),
                    self._update_critic_targets(),
                ]
            ),
            chain(
                [self._run_actor(self.actor.weights, self._now, now), self._teach_actor(self.critics, find_gradients)]
            ),
        )

    def _step_actor(self, number: int, rate: float) -> None:
        super()._step_actor(number, rate)
        if (wanted := self._config.target_entropy) != "fixed":
            self.temperature.gradient[0] = self._neg_log_probs.sum() / self._neg_log_probs.size - wanted
            self.temperature.schedule(rate, number)
            self.temperature.step.run()

    def act(self, observations: Floats, random: np.random.Generator) -> Floats:
        outputs, size = self._outputs_for(observations), len(self._action)
        deviations = np.exp(outputs[:, size:].clip(*objectives.LOG_STD_RANGE))
        actions: Floats = np.tanh(outputs[:, :size] + deviations * random.standard_normal(deviations.shape, np.float32))
        return actions

    def arrays(self) -> list[Floats]:
        return [*super().arrays(), self.temperature.weights, self.temperature.mean, self.temperature.square]


class Deterministic(ActorCritic):
    """TD3 and its kin. The actor has a target network too, and learns from the first critic alone."""

    def _output_mirrors(self, action: Mirrors) -> Mirrors:
        return action

    def start_from(self, parent: Sequence[Layer]) -> None:
        super().start_from(parent)
        self.actor_target[:] = self.actor.weights

    def _steps(self) -> tuple[Call, Call]:
        config, outputs, action = self._config, list(self._outputs), list(self._action)
        self.actor_target = copy_of(self.actor.weights)
        smoothed = partial(objectives.smoothed, config.target_noise, config.target_noise_clip)
        gradients = partial(objectives.deterministic_gradients, 1 / config.batch_size, config.restraint)
        critic_step = [
            self._run_actor(self.actor_target, self._later, each(smoothed, action, outputs, list(self.draws[0]))),
            self._teach_critics(2.0),  # the library halves the squared error in SAC only
        ]
        actor_step = [
            self._run_actor(self.actor.weights, self._now, each(objectives.squash, action, outputs)),
            self._teach_actor(
                self.critics[:1], each(gradients, list(self._output_gradients), outputs, list(self._gains))
            ),
            self._update_critic_targets(),
            polyak_update(self.actor_target, self.actor.weights, config.tau),
        ]
        return chain(critic_step), chain(actor_step)

    def act(self, observations: Floats, random: np.random.Generator) -> Floats:
        return np.tanh(self._outputs_for(observations))

    def arrays(self) -> list[Floats]:
        return [*super().arrays(), self.actor_target]
