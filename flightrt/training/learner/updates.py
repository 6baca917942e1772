"""One gradient step of an actor and its critics, assembled once as native calls.

At these sizes torch spends nine tenths of a step on dispatch. The tests hold these steps to stable-baselines3's own.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from flightrt.compiler.calls import Call, chain
from flightrt.compiler.kernels.vectors import round_up
from flightrt.training.config import TrainConfig
from flightrt.training.envs.reward import HINT_KINDS
from flightrt.training.learner import objectives
from flightrt.training.learner.basis import Basis, Mirrors
from flightrt.training.learner.kernels import COLUMNS, Floats, batch, each, flat
from flightrt.training.learner.networks import Layer, Pass, Shape, from_basis, to_basis
from flightrt.training.learner.optimizer import Adam, copy_of, polyak_update
from flightrt.training.learner.replay import TransitionLayout, Transitions
from flightrt.training.learner.symmetry import KINDS, action_mirrors, joined, observation_mirrors
from flightrt.training.second_core import beside

_FIRST_LOG_STD = -2.5


@dataclass(frozen=True)
class _Strip:
    """A few samples of the batch, which go through every layer before the next few do, on one of the two cores."""

    columns: slice
    actor: Pass
    critic: Pass


type _PerStrip = Callable[[slice], Call]


class ActorCritic(ABC):
    """What SAC and TD3 share. `combine` makes one value of the target critics' values."""

    def __init__(
        self,
        config: TrainConfig,
        symmetries: Sequence[int],
        critics: int,
        combine: objectives.Combine,
        random: np.random.Generator,
    ) -> None:
        self._config, self._combine = config, combine
        self.count = 0
        contract, size = config.contract, config.batch_size
        basis = partial(Basis.of, symmetries=symmetries)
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
        self._actor_pass = Pass(self.actor_shape, size)
        self._critic_passes = [Pass(self.critic_shape, size) for _ in range(2)]
        self._strips = [slice(start, start + COLUMNS) for start in range(0, size, COLUMNS)]
        self._chosen = np.zeros(size, np.int64)
        self._copy_chosen = self._on_strips(
            lambda strip: self.transitions.copying(self._chosen[strip.columns], self.batch[:, strip.columns])
        ).run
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

    def sample(self, random: np.random.Generator) -> None:
        """Fill `batch` and `draws`."""
        self.transitions.choose(random, self._chosen)
        self._copy_chosen()
        random.standard_normal(out=self.draws, dtype=np.float32)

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

    def _on_strips(self, work: Callable[[_Strip], Call]) -> Call:
        half = -(-len(self._strips) // 2)
        shares = zip((self._strips[:half], self._strips[half:]), self._critic_passes, strict=True)
        return beside(
            *(
                chain(
                    work(_Strip(columns, self._actor_pass.strip(columns, own[0]), critic.strip(own[0], own[0])))
                    for columns in own
                )
                for own, critic in shares
            )
        )

    def _run_actor(self, strip: _Strip, weights: Floats, inputs: Floats, choose: _PerStrip) -> Call:
        """Run an actor on the strip's `inputs`, and put there the action that `choose` makes of its outputs."""
        layout, at = self.layout, strip.columns
        forward = strip.actor.forward(self._outputs[:, at], weights, layout.for_actor(inputs))
        return chain([forward, choose(at), to_basis(layout.action, layout.actions(inputs), self._action[:, at])])

    def _aim(self, actor: Floats, choose: _PerStrip) -> Call:
        """Work out `wanted`."""
        values, target = batch(len(self.critics), self._config.batch_size), partial(objectives.target, self._combine)

        def aim(strip: _Strip) -> Call:
            at = strip.columns
            calls = [self._run_actor(strip, actor, self._later[:, at], choose)]
            later = self.layout.for_critic(self._later[:, at])
            calls += (
                strip.critic.forward(values[index : index + 1, at], weights, later)
                for index, weights in enumerate(self.critic_targets)
            )
            known = self._returns[at], self._discounts[at], list(values[:, at]), self._bonus[at]
            return chain([*calls, each(target, [self.wanted[at]], *known)])

        return self._on_strips(aim)

    def _teach_critics(self, weight: float, moves_targets: bool) -> Call:
        """Each on a core of its own."""
        config, for_critic = self._config, self.layout.for_critic
        loss = partial(objectives.critic_gradient, weight / config.batch_size, config.huber or math.inf)
        lessons = [chain([]), chain([])]
        for index, (critic, whole) in enumerate(zip(self.critics, self._critic_passes, strict=False)):
            calls = []
            value, gradient = np.split(batch(2, config.batch_size)[:, :COLUMNS], 2)
            for at in self._strips:
                strip = whole.strip(at, self._strips[0])
                calls += [
                    strip.forward(value, critic.weights, for_critic(self._now[:, at])),
                    each(loss, [gradient[0]], value[0], self.wanted[at]),
                    strip.backward(gradient, critic.weights),
                ]
            calls += [whole.weight_gradients(critic.gradient, for_critic(self._now)), critic.step]
            lessons[index] = chain([*calls, self._move_target(index)] if moves_targets else calls)
        return beside(*lessons)

    def _teach_actor(self, critics: list[Adam], choose: _PerStrip, find_gradients: _PerStrip) -> Call:
        """`find_gradients` turns `_gains`, the lowest critic's derivatives along the action, into the output's."""
        config, layout = self._config, self.layout
        values, ones = batch(len(critics), config.batch_size), batch(1, config.batch_size)
        ones[:] = 1.0
        all_sorted = [batch(size, config.batch_size) for size in layout.action.sizes]
        all_gains = batch(len(critics) * len(self._gains), config.batch_size)

        def teach(strip: _Strip) -> Call:
            at, passing = strip.columns, strip.critic
            now, gains, sorted_gains = self._now[:, at], all_gains[:, at], [block[:, at] for block in all_sorted]
            calls = [self._run_actor(strip, self.actor.weights, now, choose)]
            for index, (critic, own_gains) in enumerate(zip(critics, np.split(gains, len(critics)), strict=True)):
                calls += [
                    passing.forward(values[index : index + 1, at], critic.weights, layout.for_critic(now)),
                    passing.backward(ones[:, at], critic.weights),
                    passing.input_gradients(sorted_gains, critic.weights),
                    from_basis(layout.action, own_gains, sorted_gains),
                ]
            lowest = each(objectives.gradients_of_lowest, list(self._gains[:, at]), list(values[:, at]), list(gains))
            backward = strip.actor.backward(self._output_gradients[:, at], self.actor.weights)
            return chain([*calls, lowest, find_gradients(at), backward])

        return chain(
            [
                self._on_strips(teach),
                self._actor_pass.weight_gradients(self.actor.gradient, layout.for_actor(self._now)),
                self.actor.step,
                polyak_update(self.averaged_actor, self.actor.weights, config.averaging),
            ]
        )

    def _move_target(self, critic: int) -> Call:
        return polyak_update(self.critic_targets[critic], self.critics[critic].weights, self._config.tau)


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
        gradients = partial(objectives.stochastic_gradients, 1 / config.batch_size)

        def draw(draws: Floats, at: slice) -> Call:
            results = [*self._action[:, at], self._neg_log_probs[at], self._bonus[at]]
            return each(objectives.sampled, results, list(self._outputs[:, at]), list(draws[:, at]), log_temperature)

        def find_gradients(at: slice) -> Call:
            drawn = list(self._outputs[:, at]), list(self.draws[1, :, at]), log_temperature
            return each(gradients, list(self._output_gradients[:, at]), *drawn, list(self._gains[:, at]))

        later, now = (partial(draw, draws) for draws in self.draws)
        return (
            chain([self._aim(self.actor.weights, later), self._teach_critics(1.0, moves_targets=True)]),
            self._teach_actor(self.critics, now, find_gradients),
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
        config, outputs, action = self._config, self._outputs, self._action
        self.actor_target = copy_of(self.actor.weights)
        smoothed = partial(objectives.smoothed, config.target_noise, config.target_noise_clip)
        gradients = partial(objectives.deterministic_gradients, 1 / config.batch_size, config.restraint)

        def later(at: slice) -> Call:
            return each(smoothed, list(action[:, at]), list(outputs[:, at]), list(self.draws[0, :, at]))

        def now(at: slice) -> Call:
            return each(objectives.squash, list(action[:, at]), list(outputs[:, at]))

        def find_gradients(at: slice) -> Call:
            return each(gradients, list(self._output_gradients[:, at]), list(outputs[:, at]), list(self._gains[:, at]))

        # The library halves the squared error in SAC only.
        critic_step = [self._aim(self.actor_target, later), self._teach_critics(2.0, moves_targets=False)]
        actor_step = [
            self._teach_actor(self.critics[:1], now, find_gradients),
            *map(self._move_target, range(len(self.critics))),
            polyak_update(self.actor_target, self.actor.weights, config.tau),
        ]
        return chain(critic_step), chain(actor_step)

    def act(self, observations: Floats, random: np.random.Generator) -> Floats:
        return np.tanh(self._outputs_for(observations))

    def arrays(self) -> list[Floats]:
        return [*super().arrays(), self.actor_target]
