"""Hidden vehicles whose physics is Crazyflow's. Its rotors lag in speed, and are quicker up than down."""

import numpy as np

import flightrt
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.tracing.records import allocate
from flightrt.vehicle.airframe import find_airframe
from flightrt.vehicle.geometry import GRAVITY
from flightrt.vehicle.state import Command
from tests.crazyflow_flights import AIRFRAMES, RATE_HZ, Instruments, _wind, crazyflow_process
from tests.hidden_vehicles import AT_REST, FLIGHT_S, Hidden, fly_own, half_rise_s, own_rate_loop
from tests.plant_link import row, to_state


class _Bench:
    """As `hidden_vehicles.Bench`, and also a link, on which the realistic wind blows."""

    def __init__(self, drone, hidden):
        from tests.crazyflow_plant import CrazyflowPlant

        self._plant = CrazyflowPlant(drone, hidden.airframe, [hidden.flaws], [AT_REST], RATE_HZ)
        scenario = Scenario(Wind.COMPOSITE, hidden.seed, realistic=True)
        _, wind_random, noise_random, _ = scenario.generators()
        self._instruments = Instruments([hidden.flaws], [noise_random], self._plant.truth)
        self._winds_w = iter(_wind(scenario, wind_random, round(2 * FLIGHT_S * RATE_HZ)))
        self.state, self.command = self._instruments.states[0], allocate(Command.blank(4))
        self._sent = np.frombuffer(self.command, np.float32)

    def step(self, wind_w=(0.0, 0.0, 0.0)):
        self._plant.step(self._sent[None, 4:], np.array([wind_w], np.float32))
        self._instruments.read(self._plant.truth)

    def read(self):
        return to_state(self.state)

    def send(self, command):
        self._sent[:] = row(command)
        self.step(next(self._winds_w))


def _truth(drone, hidden, half_rise):
    """The lag is that of small changes around a hover, up and down together."""
    import jax

    from tests.crazyflow_plant import _flawed, _simulator

    own = _flawed(jax.device_get(_simulator(drone, 1, RATE_HZ)[0].params), hidden.airframe, hidden.flaws)
    mass_kg, inertia = float(np.ravel(own.mass)[0]), np.diag(np.squeeze(own.J))
    curve = np.reshape(own.rpm2thrust, (-1, 3)).mean(axis=0)
    hover_rpm = np.roots([curve[2], curve[1], curve[0] - mass_kg * GRAVITY / 4]).max()
    rates_per_s = np.reshape(own.rotor_dyn_coef, (-1, 2, 2))[0] @ [1, 2 * hover_rpm]
    return hidden.truth(half_rise) | {
        "rotor_lag_s": float(1 / rates_per_s.mean()),
        "roll_inertia_kg_m2": float(inertia[0]),
        "pitch_inertia_kg_m2": float(inertia[1]),
        "drag_per_s": float(-np.squeeze(own.drag_matrix)[0, 0] / mass_kg),
    }


def _fly(drone, seed, options):
    hidden = Hidden.draw(seed, find_airframe(AIRFRAMES[drone]))
    record, vehicle = fly_own(hidden.airframe, link=_Bench(drone, hidden), **options)
    half_rise = half_rise_s(hidden, own_rate_loop(vehicle), lambda hidden: _Bench(drone, hidden))
    return record, hidden.mass_kg, _truth(drone, hidden, half_rise)


def fly_crazyflow(drone, seed, **options):
    """The flight's record, the vehicle's mass and its truth."""
    return crazyflow_process().submit(_fly, drone, seed, options).result()


def _excite(drone, flaws, told, log):
    bench = _Bench(drone, Hidden(0, find_airframe(AIRFRAMES[drone]), flaws))
    return flightrt.fly("pid", airframe=told, link=bench, excite=True, lockstep=True, log=log).ok


def excite_crazyflow(drone, flaws, told, log):
    """Whether the flight went well, from the airframe `told`."""
    return crazyflow_process().submit(_excite, drone, flaws, told, log).result()
