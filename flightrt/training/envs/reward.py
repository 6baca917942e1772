"""The reward and its terms, the true state, and what the critics are told beyond the actor's observation."""

import ctypes
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from flightrt.control.law import Exchange, Memory
from flightrt.policies.contract import Contract
from flightrt.sim_bridge.body import Motion
from flightrt.sim_bridge.plant import Drive
from flightrt.sim_bridge.scenario import TARGET_W, out_of_bounds
from flightrt.tracing.functions import exp
from flightrt.tracing.scalar import Flag, Scalar, absolute, clip, minimum, where
from flightrt.training.config import Task
from flightrt.training.envs.contracts import HALF_RISE_S
from flightrt.training.envs.foreign import output_ranges
from flightrt.vehicle.geometry import GRAVITY
from flightrt.vehicle.state import Pose

# How the hints behave in a mirror, in the words of `symmetry.KINDS`.
HINT_KINDS = ("vector", "vector", "scalar", "scalar", "scalar")
HINTS = 9
STATE_KINDS = {
    **dict.fromkeys(("position_w", "velocity_w", "acceleration_w", "up_w", "wind_w"), "vector"),
    **dict.fromkeys(("error_w", "target_w", "target_velocity_w"), "vector"),
    **dict.fromkeys(("attitude", "target_heading"), "command"),
    **dict.fromkeys(("action", "previous_action"), "action"),
    "rates_b": "turn",
    "rotors": "rotors",
}
_THRUST_CHANGE = 3.0

type States = NDArray[np.void]
"""A record array of `TrueState`s."""


@dataclass
class TrueState:
    """What a user's reward and `info` are given. docs/training.md describes it."""

    REAL = ctypes.c_double
    action: list[Scalar]
    previous_action: list[Scalar]
    rotors: list[Scalar]
    position_w: list[Scalar] = field(default_factory=lambda: [0.0] * 3)
    velocity_w: list[Scalar] = field(default_factory=lambda: [0.0] * 3)
    acceleration_w: list[Scalar] = field(default_factory=lambda: [0.0] * 3)
    attitude: list[Scalar] = field(default_factory=lambda: [0.0] * 4)
    up_w: list[Scalar] = field(default_factory=lambda: [0.0] * 3)
    rates_b: list[Scalar] = field(default_factory=lambda: [0.0] * 3)
    error_w: list[Scalar] = field(default_factory=lambda: [0.0] * 3)
    target_w: list[Scalar] = field(default_factory=lambda: [0.0] * 3)
    target_velocity_w: list[Scalar] = field(default_factory=lambda: [0.0] * 3)
    target_heading: list[Scalar] = field(default_factory=lambda: [0.0] * 4)
    wind_w: list[Scalar] = field(default_factory=lambda: [0.0] * 3)
    time_s: Scalar = 0.0
    lost: Flag = False
    built_in_reward: Scalar = 0.0
    built_in_charge: Scalar = 0.0
    """What its penalties took off it, but for that of a loss."""
    # Its terms, each times the setting of its name.
    far_reward: Scalar = 0.0
    near_reward: Scalar = 0.0
    exact_reward: Scalar = 0.0
    height_reward: Scalar = 0.0
    alive_reward: Scalar = 0.0
    change_penalty: Scalar = 0.0
    rate_penalty: Scalar = 0.0
    rocking_penalty: Scalar = 0.0
    heaving_penalty: Scalar = 0.0
    yaw_penalty: Scalar = 0.0
    speed_penalty: Scalar = 0.0
    tilt_penalty: Scalar = 0.0
    effort_penalty: Scalar = 0.0
    headroom_penalty: Scalar = 0.0
    loss_penalty: Scalar = 0.0


@dataclass
class Privileged:
    """The episode's mismatch, scaled to about one."""

    mass: Scalar = 0.0
    lag: Scalar = 0.0
    pace: Scalar = 1.0
    """A slower vehicle is judged on a slower clock and a larger scale, so that all are as hard to fly well."""
    delay_s: Scalar = 0.0
    """That the law is not told of. It puts the whole flight that much early, which no actor could know."""


@dataclass
class Step:
    """One step of an episode: the action that goes in, and what comes of it."""

    action: list[Scalar]
    """Each from -1 to 1."""
    previous: list[Scalar]
    seen: list[Scalar]
    """The contract's observation, and then the hints."""
    state: TrueState
    reward: Scalar = 0.0

    @staticmethod
    def for_contract(contract: Contract) -> Step:
        action, rotors = [0.0] * contract.action_size, [0.0] * contract.airframe.rotor_count
        seen: list[Scalar] = [0.0] * (contract.observation_size + HINTS)
        return Step([*action], [*action], seen, TrueState([*action], [*action], [*rotors]))


def begin(contract: Contract, step: Step, exchange: Exchange) -> None:
    middles, halves = (part.tolist() for part in output_ranges(contract))
    exchange.action = [level * half + middle for level, half, middle in zip(step.action, halves, middles, strict=True)]


def reward(
    task: Task,
    step: Step,
    privileged: Privileged,
    pose: Pose,
    velocity: Motion,
    acceleration: Motion,
    drive: Drive,
    memory: Memory,
    exchange: Exchange,
) -> None:
    """All is judged from the set-point's own motion."""
    pace, setpoint, fed, response = privileged.pace, memory.setpoint, memory.fed, memory.response
    offset_w, rates_b = pose.position_w - setpoint.position_w, velocity.angular_b - fed.rates_b
    offset_w -= setpoint.velocity_w * privileged.delay_s
    distance_m, turning_b = offset_w.norm() * (pace * pace), rates_b.horizontal() / pace
    velocity_w, levelled = (velocity.linear_w - setpoint.velocity_w) * pace, fed.levelling * pose.attitude
    lost, action = out_of_bounds(Pose(TARGET_W + offset_w, levelled)), task.contract.action
    changes = [new - old for new, old in zip(step.action, step.previous, strict=True)]
    change = sum(one * one for one in changes)
    # Height is easy, and a high gain there buys only a bounce on a delayed vehicle.
    if "thrust" in action.outputs and not action.per_rotor:
        change += _THRUST_CHANGE * changes[thrust := action.outputs.index("thrust")] * changes[thrust]
    turn = setpoint.heading.inverse() * pose.attitude
    yawing = 0.02 * absolute(rates_b.z - setpoint.heading_rate_rad_s) + 0.1 * absolute(turn.z)
    spare_used = clip((memory.chosen.thrust_m_s2 - GRAVITY) / (drive.vehicle.max_thrust_m_s2 - GRAVITY), 0.0, 2.0)
    can_spill = task.vehicles != "wide" and task.version > 1 and not action.per_rotor
    rewards = {
        # Three widths: the widest draws the vehicle in, and the narrowest still pays for the last centimetre.
        "far_reward": exp(-distance_m),
        "near_reward": exp(-distance_m / 0.15),
        "exact_reward": exp(-distance_m / 0.03),
        # Gusts are level, so without a term of its own, a steady error in height would hide behind theirs.
        "height_reward": exp(-absolute(offset_w.z) * (pace * pace) / 0.01),
        "alive_reward": 1.0,
    }
    penalties = {
        # Without these two, the actor wobbles on a slow rate loop.
        "change_penalty": change,
        "rate_penalty": turning_b.dot(turning_b),
        # A small oscillation hardly moves the vehicle, and squares hardly see it.
        "rocking_penalty": minimum(turning_b.norm(), 1.0),
        "heaving_penalty": minimum(absolute(acceleration.linear_w.z - setpoint.acceleration_w.z) / 2, 1.0),
        "yaw_penalty": yawing if action.steers_yaw else 0.0,
        "speed_penalty": velocity_w.dot(velocity_w),
        "tilt_penalty": 1 - levelled.thrust_axis().z,
        "effort_penalty": sum(level * level for level in step.action),
        # The mixer gives up thrust for torque. On one weak vehicle, an actor would otherwise learn to hold full thrust
        # and spill the excess by chattering in roll or pitch, which fails in a quicker loop.
        "headroom_penalty": spare_used * spare_used if can_spill else 0.0,
    }
    unweighted = rewards | penalties | {"loss_penalty": where(lost, 1.0, 0.0)}
    terms: dict[str, Scalar] = {name: getattr(task, name) * value for name, value in unweighted.items()}
    earned, charged = (sum(terms[name] for name in group) for group in (rewards, penalties))
    charged = minimum(charged, task.penalty_cap)
    step.reward = 0.1 * (earned - charged - terms["loss_penalty"])

    wind_w = drive.wind_w / (drive.vehicle.mass_kg * GRAVITY)
    step.state = TrueState(
        action=step.action,
        previous_action=step.previous,
        rotors=memory.chosen.rotors,
        position_w=[*pose.position_w],
        velocity_w=[*velocity.linear_w],
        acceleration_w=[*acceleration.linear_w],
        attitude=[*pose.attitude],
        up_w=[*pose.attitude.thrust_axis()],
        rates_b=[*velocity.angular_b],
        error_w=[*(pose.position_w - setpoint.position_w)],
        target_w=[*setpoint.position_w],
        target_velocity_w=[*setpoint.velocity_w],
        target_heading=[*setpoint.heading],
        wind_w=[*wind_w],
        time_s=step.state.time_s,
        lost=lost,
        built_in_reward=step.reward,
        built_in_charge=0.1 * charged,
        **terms,
    )
    wind_b, velocity_b = pose.attitude.unrotate(wind_w), pose.attitude.unrotate(velocity_w)
    step.seen = [
        *exchange.observation,
        *(wind_b * 3),
        *(velocity_b * 2),
        privileged.mass,
        privileged.lag,
        clip(3 * (response.half_rise_s * pace / HALF_RISE_S - 1), -2.0, 2.0),
    ]
    step.previous = step.action
