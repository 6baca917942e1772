"""The law on a reference that no route made, run on plain floats."""

import math
from dataclasses import replace

import numpy as np
import pytest

from flightrt.control import law
from flightrt.control.compiled import CompiledLaw
from flightrt.control.estimator import Estimate
from flightrt.control.law import LawShape, Settings, hover_command
from flightrt.control.reference import AHEAD_S, Reference
from flightrt.control.route import Progress, Route
from flightrt.control.setpoint import Setpoint, take_reference
from flightrt.policies.contract import pid_contract
from flightrt.policies.contract_files import find_contract, preset_names
from flightrt.policies.policy import load_policy
from flightrt.tracing.records import allocate, leaves, load, store
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Rotation, State, Translation

HERE = Vec3(1.0, 2.0, 3.0)
STILL = State(Translation(HERE))


class PlainLaw:
    def __init__(self, contract, route=None):
        self.contract, self.progress = contract, Progress()
        self.settings = Settings(contract.airframe.vehicle(), HERE, 0.002, route=route or Route())
        self.memory, self.exchange = LawShape(contract, 4).memory(), LawShape(contract, 4).exchange()
        self.command = hover_command(self.settings.vehicle)

    def tick(self, state, reference=None, dt_s=0.002):
        settings, shared = self.settings, (self.memory, self.exchange)
        self.exchange.dt_s = dt_s
        law.screen(self.contract, settings, state, self.command, *shared)
        if reference is None:
            law.route(settings, *shared, self.progress, reference := Reference(), self.contract.ahead_s)
        law.prepare(self.contract, settings, reference, self.command, *shared)
        law.decide(self.contract, settings, *shared, self.command)
        self.reference = reference
        return self.memory.standby


def wander():
    """With no time, no state and nonsense among it."""
    yield State(Translation(Vec3(math.nan)), Rotation(Quat(0.0))), 0.0
    for tick in range(60):
        wave = math.sin(tick / 9)
        place = Vec3(math.inf, 1e200) if tick == 20 else HERE + Vec3(0.01 * wave, 0.0, 0.02)
        attitude = Quat(1e200 if tick == 30 else 1.0, 0.05 * wave, 0.02, 0.3).normalized()
        dt_s = {1: 0.0, 40: math.nan, 45: 0.08}.get(tick, 0.002)
        yield State(Translation(place, Vec3(0.1 * wave)), Rotation(attitude, Vec3(wave, 0.1))), dt_s


@pytest.mark.parametrize("route", [Route(), Route(True), Route(True, 2.0, 8.0)], ids=["hover", "go-to", "figure"])
@pytest.mark.parametrize("name", ["sac.onnx", "sac-rotors.onnx", *preset_names()])
@pytest.mark.heavy
def test_the_law_runs_on_plain_floats_and_gives_what_its_machine_code_does(name, route):
    contract = load_policy(name).contract if name.endswith("onnx") else find_contract(name)
    plain, state = PlainLaw(contract, route), allocate(State())
    compiled = CompiledLaw(contract, plain.settings, state, command := allocate(plain.command))
    for sample, dt_s in wander():
        plain.tick(sample, dt_s=dt_s)
        store(state, sample)
        compiled.exchange.dt_s = dt_s
        compiled.prepare.run()
        compiled.decide.run()
        for struct, record in ((command, plain.command), (compiled.memory.standby, plain.memory.standby)):
            assert list(leaves(record)) == pytest.approx(list(leaves(load(struct, record))), abs=2e-3)
        assert plain.exchange.observation == pytest.approx(compiled.observation, abs=2e-3)


def test_an_old_reference_is_moved_on_by_its_age():
    plain = PlainLaw(pid_contract())
    plain.tick(STILL, Reference(HERE, Vec3(2.0), age_s=0.05))
    assert list(plain.memory.setpoint.position_w) == pytest.approx([1.1, 2, 3]) and not plain.memory.setpoint.held


def test_acceleration_jerk_and_the_heading_s_rate_are_fed_forward():
    def rates(**parts):
        return list(PlainLaw(pid_contract()).tick(STILL, Reference(HERE, **parts)).rates_b)

    assert rates() == pytest.approx([0, 0, 0], abs=1e-6)
    assert rates(acceleration_w=Vec3(1.0))[1] > 0.5 and rates(jerk_w=Vec3(0.0, 10.0))[0] < -0.5
    assert rates(heading_rate_rad_s=0.4)[2] == pytest.approx(0.4)
    assert rates(heading=Quat(math.cos(0.05), z=math.sin(0.05)))[2] == pytest.approx(0.3, rel=0.01)


@pytest.mark.parametrize(
    "damage",
    [
        {"position_w": Vec3(math.nan)},
        {"velocity_w": Vec3(1e30)},
        {"acceleration_w": Vec3(math.inf)},
        {"acceleration_w": Vec3(z=3e4)},
        {"heading_rate_rad_s": 1e4},
        {"jerk_w": Vec3(math.nan)},
        {"heading": Quat(0.0)},
        {"heading": Quat(0.8, 0.6)},
        {"heading_rate_rad_s": math.nan},
        {"age_s": 0.2},
        {"goal_w": Vec3(math.nan)},
    ],
    ids=lambda damage: next(iter(damage)),
)
@pytest.mark.parametrize("good_ticks", [0, 3])
def test_a_reference_that_cannot_be_used_leaves_the_vehicle_holding(damage, good_ticks):
    plain, holding = PlainLaw(pid_contract()), PlainLaw(pid_contract())
    for twin in (plain, holding) * good_ticks:
        twin.tick(STILL, Reference(HERE))
    standby = plain.tick(STILL, replace(Reference(Vec3(9.0), Vec3(1.0)), **damage))
    assert plain.memory.setpoint.held and plain.memory.setpoint.position_w == HERE
    assert standby == holding.tick(STILL, Reference(HERE))


@pytest.mark.parametrize(("name", "low_m_s2", "high_m_s2"), [("racer", 8, 9), ("heavy", 3, 3.7)])
def test_a_lost_reference_is_braked_no_harder_than_the_rotors_can_follow(name, low_m_s2, high_m_s2):
    vehicle, setpoint = find_airframe(name).vehicle(), Setpoint(velocity_w=Vec3(9.0), placed=True)
    for _ in range(30):
        take_reference(setpoint, Reference(Vec3(math.nan)), Estimate(), vehicle, 0.02)
    assert low_m_s2 < -setpoint.acceleration_w.x < high_m_s2


def test_the_route_s_points_ahead_are_where_it_then_is():
    plain, references = PlainLaw(pid_contract(), Route(True, 2.0, 8.0)), []
    for _ in range(300):
        place_w = references[-1].position_w if references else STILL.translation.position_w
        plain.tick(replace(STILL, translation=replace(STILL.translation, position_w=place_w)), dt_s=0.02)
        references.append(plain.reference)
    for index, ahead_s in enumerate(AHEAD_S):
        pairs = zip(references[110:], references[110 + round(ahead_s / 0.02) :], strict=False)
        assert np.max([(now.ahead_w[index] - then.position_w).norm() for now, then in pairs]) < 0.005
