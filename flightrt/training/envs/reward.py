"""The reward, and what the critics are told beyond the actor's observation."""

from dataclasses import dataclass

from flightrt.control.law import Exchange, Memory
from flightrt.policies.contract import Contract
from flightrt.sim_bridge.body import Motion
from flightrt.sim_bridge.plant import Drive
from flightrt.sim_bridge.scenario import TARGET_W, out_of_bounds
from flightrt.tracing.functions import exp
from flightrt.tracing.scalar import Flag, Scalar, absolute, clip, minimum, where
from flightrt.training.config import Task
from flightrt.training.envs.contracts import HALF_RISE_S
from flightrt.vehicle.geometry import GRAVITY
from flightrt.vehicle.state import Pose

# How the hints behave in a mirror, in the words of `symmetry.KINDS`.
HINT_KINDS = ("vector", "vector", "scalar", "scalar", "scalar")
HINTS = 9
_THRUST_CHANGE, _ROCKING, _HEAVING = 3.0, 0.03, 0.06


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
    previous: list[Scalar]
    seen: list[Scalar]
    """The contract's observation, and then the hints."""
    reward: Scalar = 0.0
    lost: Flag = False

    @staticmethod
    def for_contract(contract: Contract) -> Step:
        size = contract.action_size
        return Step([0.0] * size, [0.0] * size, [0.0] * (contract.observation_size + HINTS))


def begin(step: Step, exchange: Exchange) -> None:
    exchange.action = step.action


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
    distance_m = offset_w.norm() * (pace * pace)
    # Three widths: the widest draws the vehicle in, and the narrowest still pays for the last centimetre.
    closeness = 0.35 * exp(-distance_m) + 0.35 * exp(-distance_m / 0.15) + 0.3 * exp(-distance_m / 0.03)
    # Gusts are level, so without a term of its own, a steady error in height would hide behind theirs.
    closeness += 0.06 * exp(-absolute(offset_w.z) * (pace * pace) / 0.01)
    # Without these two, the actor wobbles on a slow rate loop.
    change = sum((new - old) * (new - old) for new, old in zip(step.action, step.previous, strict=True))
    if task.action == "thrust_rates":  # height is easy, and a high gain there buys only a bounce on a delayed vehicle
        change += _THRUST_CHANGE * (step.action[0] - step.previous[0]) * (step.action[0] - step.previous[0])
    turning_b = rates_b.horizontal() / pace
    restlessness = task.change_penalty * change + task.rate_penalty * turning_b.dot(turning_b)
    # A small oscillation hardly moves the vehicle, and squares hardly see it.
    restlessness += _ROCKING * minimum(turning_b.norm(), 1.0)
    restlessness += _HEAVING * minimum(absolute(acceleration.linear_w.z - setpoint.acceleration_w.z) / 2, 1.0)
    if task.action == "rotors":  # no inner loop holds the heading
        turn = setpoint.heading.inverse() * pose.attitude
        restlessness += 0.02 * absolute(rates_b.z - setpoint.heading_rate_rad_s) + 0.1 * absolute(turn.z)
    step.lost = out_of_bounds(Pose(TARGET_W + offset_w, fed.levelling * pose.attitude))
    step.reward = 0.1 * (closeness - minimum(restlessness, 0.5) - where(step.lost, 5.0, 0.0))

    wind_b = pose.attitude.unrotate(drive.wind_w / (drive.vehicle.mass_kg * GRAVITY))
    velocity_b = pose.attitude.unrotate((velocity.linear_w - setpoint.velocity_w) * pace)
    step.seen = [
        *exchange.observation,
        *(wind_b * 3),
        *(velocity_b * 2),
        privileged.mass,
        privileged.lag,
        clip(3 * (response.half_rise_s * pace / HALF_RISE_S - 1), -2.0, 2.0),
    ]
    step.previous = step.action
