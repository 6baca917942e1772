"""The simulator behind the public interface, as a user would put their own there."""

import numpy as np

import flightrt
from flightrt.flight.config import FlightConfig
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.sim_bridge.mismatch import ModelMismatch
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import find_airframe

AT_REST = flightrt.State([0.0, 0.0, 1.5], [0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0])


class PlantLink:
    """Each command moves it on by 2 ms."""

    def __init__(self, policy="pid", airframe="x500", contract=None, spawn_m=0.0, seed=0, wind=Wind.COMPOSITE, **flaws):
        actor = None if policy == "pid" else Actor.load(load_policy(policy, contract), "native")
        scenario = Scenario(wind, seed, spawn_m, ModelMismatch(**flaws))
        self.simulator = FlightConfig(actor, find_airframe(airframe), scenario).simulator()
        self.commands = []

    def read(self):
        self.simulator.read(len(self.commands) * 2_000_000)
        return to_state(self.simulator.state)

    def send(self, command):
        np.frombuffer(self.simulator.command, np.float32)[:] = row(command)
        self.commands.append(command)


def to_state(struct):
    values = np.frombuffer(struct, np.float32).copy()
    return flightrt.State(values[0:3], values[3:6], values[7:11], values[11:14], values[14:17])


def row(command):
    return [command.thrust_m_s2, *command.rates_b, *command.rotors]


def logged_rows(ticks):
    return np.column_stack([ticks[f"command_{part}"] for part in ("thrust_m_s2", "rates_b", "rotors")])
