"""Wrong actors, in closed loop."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import flightrt
from flightrt.control.faults import Abort, Fault
from flightrt.evaluation.episodes import fly_lockstep
from flightrt.flight.config import FlightConfig
from flightrt.policies.action import Action, Thrust
from flightrt.policies.contract import Contract
from flightrt.policies.policy import Policy, load_policy
from flightrt.policies.terms import Term
from flightrt.runtime.actor import Actor
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.tracing.records import store
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.allocation import CORNERS
from tests.compiler.models import mlp
from tests.control.test_supervisor import at, failing
from tests.fakes import Rig
from tests.plant_link import PlantLink
from tests.wrong_actors import FAMILIES, WrongFlights, draw_fault

ROTORS = Action(kind="rotors", outputs=CORNERS, thrust=Thrust(unit="full_thrust", range=(0, 1)))
RATES = Action(
    kind="thrust_rates",
    outputs=("thrust", "roll", "pitch", "yaw"),
    thrust=Thrust(unit="weight", range=(0, 2)),
    rates_rad_s=(6, 6, 6),
)


def stuck(spec, action):
    model = mlp((3, 4))
    for tensor in model.graph.initializer:
        values = np.zeros(tensor.dims, np.float32) + (np.float32(action) if len(tensor.dims) == 1 else 0)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    del model.graph.node[1:]
    model.graph.node.append(helper.make_node("Identity", model.graph.node[0].output, [model.graph.output[0].name]))
    contract = Contract(rate_hz=50, airframe=find_airframe("crazyflie"), observation=[Term(quantity="up")], action=spec)
    return Actor.load(Policy(None, model, contract), "native")


@pytest.mark.parametrize("airframe", ["crazyflie", "x500"])
@pytest.mark.parametrize("policy", ["sac.onnx", "sac-rotors.onnx"])
def test_no_flight_in_wind_is_lost_to_a_wrong_actor(policy, airframe):
    actor = Actor.load(load_policy(policy), "native")
    flights = WrongFlights(actor, find_airframe(airframe), Scenario(Wind.COMPOSITE), duration_s=4)
    assert not [(family, seed) for family in FAMILIES for seed in range(32) if not flights.is_kept(family, seed)]


@pytest.mark.parametrize("action", [(-1, -1, 1, 1), (-1, -1, -1, 1), (1, 1, 1, 1), (0.3, 0.5, 0.5, 0.3)])
def test_a_stuck_actor_never_gets_the_vehicle_back(crazyflie, action):
    outcome = fly_lockstep(FlightConfig(stuck(ROTORS, action), crazyflie, duration_s=10))
    switches = outcome.statistics.switches
    assert outcome.completed and all(switch.cause for switch in switches) and switches[-1].latched


@pytest.mark.parametrize("yaw", [1.0, -0.2])
def test_a_spin_is_a_fault(yaw):
    config = FlightConfig(stuck(RATES, (0, 0, 0, yaw)), find_airframe("x500"), Scenario(spawn_m=0), duration_s=8)
    outcome = fly_lockstep(config)
    assert outcome.completed and outcome.statistics.switches[0].cause is Fault.SPIN


@pytest.mark.parametrize("square", [(0, 0.8, 0, 0), (1, 0, 0, 0)], ids=["rocking", "heaving"])
def test_an_oscillation_inside_the_envelope_is_a_fault(sac, square):
    flights = WrongFlights(sac, find_airframe("x500"), Scenario(spawn_m=0), duration_s=10)
    fault = draw_fault("bang-bang", 0, False, np.random.default_rng(0))
    fault.square, fault.square_rad_s = list(square), 25.0
    store(flights.config.actor.backend.fault, fault)
    outcome = fly_lockstep(flights.config)
    assert outcome.completed and outcome.statistics.switches[0].cause is Fault.OSCILLATION


@pytest.mark.parametrize("rates", [(0, 0, 3), (2.5, 0, 0)])
def test_unrest_that_the_pid_cannot_calm_ends_the_flight(rates):
    rig = Rig(failing(None), lambda tick: at(rates=np.multiply(rates, (1 if tick // 50 % 2 else -1, 1, 1)))).fly(5000)
    assert rig.status.abort == Abort.UNREST and rig.pid_ticks


def test_the_guard_judges_the_action_before_it_goes_out():
    """In one and the same state, it sends the command that rights the vehicle and not the one that tips it further."""

    def pid_ticks(roll):
        tipping = at(roll_deg=52, rates=(1.5, 0, 0))
        return Rig(lambda _: [0.5, roll, 0.0], lambda _: tipping, contract=stuck_contract).fly(1).pid_ticks

    spec = RATES.model_copy(update={"outputs": RATES.outputs[:3], "rates_rad_s": (20, 20)})
    stuck_contract = stuck(RATES, (0, 0, 0, 0)).contract.model_copy(update={"action": spec})
    assert (pid_ticks(-0.2), pid_ticks(1.0)) == ([], [0])


class Upset(PlantLink):
    """From 2 s, `upset(self, seconds since)` gives what to add to the position that is reported."""

    def __init__(self, airframe, upset):
        super().__init__("sac.onnx", airframe)
        self._upset = upset

    def read(self):
        state, since_s = super().read(), len(self.commands) * 0.002 - 2
        return state._replace(position_w=state.position_w + self._upset(self, since_s)) if since_s >= 0 else state


@pytest.mark.parametrize("airframe", ["crazyflie", "x500"])
@pytest.mark.parametrize("push", [(2, 0, 0), (0, 0, 2.5)])
def test_a_shove_ends_no_flight(airframe, push):
    def shove(link, since_s):
        body = link.simulator.plant.body
        body.data.qvel[:3] += np.multiply(push, 0.02 * (since_s < 0.1))
        return 0

    assert flightrt.fly(link=Upset(airframe, shove), airframe=airframe, duration=5, lockstep=True).completed


@pytest.mark.parametrize("jump", [(1, 0, 0), (0, -1, 0), (0, 0, 0.7)])
@pytest.mark.parametrize("policy", ["sac.onnx", "td3.onnx"])
def test_a_good_actor_gets_the_vehicle_back_after_a_jump_of_the_estimate(policy, jump):
    link = Upset("x500", lambda *_: np.array(jump))
    summary = flightrt.fly(policy, link=link, airframe="x500", duration=7, lockstep=True)
    assert [bool(switch.cause) for switch in summary.switches] == [True, False]


def test_a_wild_gyro_sample_inside_the_envelope_is_no_spin():
    assert not Rig(failing(None), lambda tick: at(rates=(0, 0, 5 * (tick % 100 == 50)))).fly(400).pid_ticks
