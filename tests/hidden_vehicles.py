"""Random vehicles whose truth the fit is not told, and their flights as records.

The truth is read from the plant's own parameters, and a half-rise is timed on a step that the plant flies.
"""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

import flightrt
from flightrt.compiler.routines import compile_routines
from flightrt.control import law
from flightrt.control.rate_loop import drive_rotors
from flightrt.flight.flight import Flight
from flightrt.identification.readers import read_log
from flightrt.identification.signals import FlightRecord, Frame, Series, Signals
from flightrt.policies.contract import pid_contract
from flightrt.sim_bridge.mismatch import REAL_VEHICLES, REALISTIC_WIND, ModelMismatch
from flightrt.sim_bridge.plant import Gusts, Plant
from flightrt.sim_bridge.scenario import TARGET_W, Scenario, Spawn, Wind
from flightrt.sim_bridge.sensors import DRAWS
from flightrt.tracing.records import allocate, load, overwrite
from flightrt.tracing.routine import trace
from flightrt.tracing.scalar import Scalar
from flightrt.vehicle.airframe import Airframe, find_airframe
from flightrt.vehicle.geometry import GRAVITY, UP, Quat, Vec3, leaning
from flightrt.vehicle.mixer import mix
from flightrt.vehicle.model import Vehicle
from flightrt.vehicle.state import Command, State
from flightrt.vehicle.thrust_curve import signal_for

STEP_S = 0.002
FLIGHT_S = 24.0
STYLES = "quiet hover", "gusty hover", "figure-eight", "sticks"
AT_REST = Spawn(TARGET_W, Vec3(), Quat())
_STEP_RAD_S, _SETTLING_STEPS, _RISING_STEPS = 0.1, 1000, 250
_TURBULENCE_S = 0.15

# The rates in Hz of each autopilot's default log. What is not listed is not in it.
PX4_RATES = {
    **dict.fromkeys(("rates_b", "specific_force_b"), 200),
    **dict.fromkeys(("rate_setpoints_b", "torque_setpoints_b", "thrust_setpoints"), 50),
    **dict.fromkeys(("attitude", "attitude_setpoints"), 20),
    **dict.fromkeys(("rotors", "velocity_w", "position_w"), 10),
}
ARDUCOPTER_RATES = dict.fromkeys(PX4_RATES, 10) | {"rates_b": 25, "specific_force_b": 25}
BARE_RATES = dict.fromkeys(("rotors", "rates_b", "specific_force_b"), 100)  # the least that a CSV may hold


@dataclass(frozen=True)
class Hidden:
    """`airframe` is what its controller believes, and `flaws` are how it differs."""

    seed: int
    airframe: Airframe
    flaws: ModelMismatch

    @staticmethod
    def draw(seed, airframe=None, flight_s=FLIGHT_S):
        """One of the real vehicles with other rotors, and the flaws that the realistic protocol gives that seed."""
        if airframe is None:
            random, base = np.random.default_rng([seed, 15]), find_airframe(REAL_VEHICLES[seed % len(REAL_VEHICLES)])
            content = base.model_dump(exclude_none=True)
            content["rotors"]["max_thrust_n"] *= random.uniform(1.0, 1.3)
            content["rotors"]["lag_s"] *= random.uniform(0.8, 1.2)
            content["rotors"]["curve"] = float(np.clip(random.uniform(-0.1, 1.3), 0, 1))
            airframe = Airframe.model_validate(content)
        scenario = Scenario(seed=seed, realistic=True)
        return Hidden(seed, airframe, scenario.draw_mismatch(scenario.generators()[3], airframe, flight_s))

    @property
    def mass_kg(self):
        return self.airframe.mass_kg * self.flaws.mass_factor

    def truth(self, half_rise_s):
        airframe, flaws = self.airframe, self.flaws
        roll, pitch, _ = np.multiply(airframe.inertia, flaws.inertia_factors)
        return {
            "thrust_to_weight": airframe.thrust_to_weight * np.mean(flaws.rotor_factors) / flaws.mass_factor,
            "rotor_lag_s": flaws.rotor_lag_s,
            "roll_inertia_kg_m2": roll,
            "pitch_inertia_kg_m2": pitch,
            "rate_half_rise_s": half_rise_s,
            "drag_per_s": flaws.drag_per_s,
            "curve": airframe.rotors.curve,
            "delay_s": round(flaws.delay_s / STEP_S) * STEP_S,
            "sag_per_minute": flaws.sag_per_s * 60,
        }


class Bench:
    """A hidden vehicle in MuJoCo, with its noisy sensors."""

    def __init__(self, hidden):
        self.plant = plant = Plant(hidden.airframe.rotor_count, STEP_S, hidden.flaws.delay_s)
        plant.reset(hidden.airframe, hidden.flaws, AT_REST, on_rotors=True)
        self.state, self.command = plant.state, plant.command
        self._random, self._draws = np.random.default_rng(hidden.seed), np.zeros(DRAWS, np.float32)
        self._step = plant.step(self._draws).run

    def step(self):
        self._random.standard_normal(out=self._draws, dtype=np.float32)
        self._step()


def half_rise_s(hidden, rate_loop, bench=Bench):
    """The mean of roll and pitch, as the gyro reports it. Each steps both ways in the same noise, which so cancels."""
    rises_s = []
    for axis in range(2):
        up, down = (_fly_step(hidden, rate_loop, bench(hidden), axis, sign * _STEP_RAD_S) for sign in (1, -1))
        risen = np.maximum.accumulate((up - down) / (2 * _STEP_RAD_S))
        rises_s.append(np.interp(0.5, risen, STEP_S * np.arange(1, _RISING_STEPS + 1)))
    return float(np.mean(rises_s))


def _fly_step(hidden, rate_loop, bench, axis, rate_rad_s):
    wanted_b, rates = allocate(Vec3()), []
    tick = rate_loop(hidden.airframe, bench.state, wanted_b, bench.command)
    for step in range(_SETTLING_STEPS + _RISING_STEPS):
        if step == _SETTLING_STEPS:
            setattr(wanted_b, "xy"[axis], rate_rad_s)
        tick()
        bench.step()
        rates.append(getattr(bench.state.rotation.rates_b, "xy"[axis]))
    return np.array(rates[_SETTLING_STEPS:])


def _own_tick(contract, settings, state, wanted_b, memory, exchange, command):
    exchange.dt_s = settings.period_s
    law.screen(contract, settings, state, command, memory, exchange)
    overwrite(command, Command(GRAVITY, wanted_b, drive_rotors(settings.vehicle, memory.estimate, GRAVITY, wanted_b)))


@cache
def _own_compiled(shape):
    records = {"settings": shape.settings(), "state": State(), "wanted_b": Vec3(), "memory": shape.memory()}
    tick = partial(_own_tick, shape.contract)
    return compile_routines(trace("tick", tick, **records, exchange=shape.exchange(), command=shape.command()))[0]


def own_rate_loop(vehicle):
    """The law's, made for `vehicle`. It flies under the realistic protocol."""

    def bind(airframe, state, wanted_b, command):
        shape = law.LawShape(pid_contract(), airframe.rotor_count)
        settings = allocate(law.Settings(vehicle, Vec3(), STEP_S))
        memory, exchange = allocate(shape.memory()), allocate(shape.exchange())
        return _own_compiled(shape).bind(settings, state, wanted_b, memory, exchange, command).run

    return bind


def fly_own(airframe, **options):
    """The record of a flight by `flightrt.fly`, and the vehicle that the law ended on, since an excited law adapts."""
    with TemporaryDirectory() as folder, patch.object(Flight, "fly", autospec=True, side_effect=Flight.fly) as flown:
        path = Path(folder, "flight.mcap")
        flightrt.fly(**{"policy": "pid", "duration": FLIGHT_S} | options, airframe=airframe, lockstep=True, log=path)
        return read_log(path), load(flown.call_args.args[0].law.settings.vehicle, airframe.vehicle())


def fly_realistic(seed, **options):
    """Under the law. Gives the flight's record, the vehicle's mass and its truth."""
    hidden = Hidden.draw(seed)
    record, vehicle = fly_own(hidden.airframe, realistic=True, seed=seed, **options)
    return record, hidden.mass_kg, hidden.truth(half_rise_s(hidden, own_rate_loop(vehicle)))


@dataclass
class _Autopilot:
    """A cascade like PX4's: position, attitude, and a PID on the filtered rates."""

    vehicle: Vehicle
    gain_per_s: Scalar = 0.0
    derivative: Scalar = 0.0
    filtered_b: Vec3 = field(default_factory=Vec3)
    change_b: Vec3 = field(default_factory=Vec3)
    integral_b: Vec3 = field(default_factory=Vec3)
    push_w: Vec3 = field(default_factory=Vec3)


@dataclass
class _Setpoints:
    attitude: Quat = field(default_factory=Quat)
    thrust_m_s2: Scalar = GRAVITY
    turning_b: Vec3 = field(default_factory=Vec3)
    rates_b: Vec3 = field(default_factory=Vec3)


def _steer(pilot, state, goal_w, stick_w, heading, asked):
    attitude, error_w = state.rotation.attitude, goal_w - state.translation.position_w
    pilot.push_w += error_w * (0.1 * pilot.gain_per_s * STEP_S)
    force_w = (error_w * 1.4 - state.translation.velocity_w * 1.8 + pilot.push_w + stick_w).limited(0.7 * GRAVITY)
    force_w += UP * GRAVITY
    asked.attitude, asked.thrust_m_s2 = leaning(force_w) * heading, force_w.dot(attitude.thrust_axis())
    turn_b = (attitude.inverse() * asked.attitude).vector() * 2
    asked.rates_b = turn_b.times(Vec3(0.4, 0.4, 0.15)) * pilot.gain_per_s


def _hold_rates(pilot, state, wanted_b, asked, command):
    vehicle, change_b = pilot.vehicle, (state.rotation.rates_b - pilot.filtered_b) * (math.tau * 30)
    pilot.filtered_b += change_b * STEP_S
    pilot.change_b += (change_b - pilot.change_b) * (math.tau * 15 * STEP_S)
    error_b = (wanted_b - pilot.filtered_b).times(Vec3(1.0, 1.0, 0.4)) * pilot.gain_per_s
    pilot.integral_b += error_b * (1.3 * STEP_S)
    asked.turning_b = error_b + pilot.integral_b - pilot.change_b.horizontal() * pilot.derivative
    command.rotors = mix(vehicle, asked.thrust_m_s2, vehicle.inertia_kg_m2.times(asked.turning_b))


@cache
def _autopilot_compiled(rotors):
    seen, given = {"pilot": _Autopilot(Vehicle.blank(rotors)), "state": State()}, {"goal_w": Vec3(), "stick_w": Vec3()}
    return compile_routines(
        trace("steer", _steer, **seen, **given, heading=Quat(), asked=_Setpoints()),
        trace("hold", _hold_rates, **seen, wanted_b=Vec3(), asked=_Setpoints(), command=Command.blank(rotors)),
    )


def _tuned(airframe):
    lag_s = airframe.rotors.lag_s
    return allocate(_Autopilot(airframe.vehicle(), min(6 + 0.55 / lag_s, 22.0), min(8 * lag_s, 1.2)))


def _autopilot_rate_loop(airframe, state, wanted_b, command):
    hold = _autopilot_compiled(airframe.rotor_count)[1]
    return hold.bind(_tuned(airframe), state, wanted_b, allocate(_Setpoints()), command).run


def fly_autopilot(seed, style, flight_s=FLIGHT_S):
    """As `fly_realistic`, in one of `STYLES`. Gusts turn the vehicle as well as push it, which fools a regression."""
    hidden = Hidden.draw(seed)
    airframe, bench, random = hidden.airframe, Bench(hidden), np.random.default_rng([seed, 16])
    times_s = np.arange(round(flight_s / STEP_S)) * STEP_S
    goals_w, sticks = np.zeros((len(times_s), 3)) + list(TARGET_W), np.zeros((len(times_s), 4))
    if style == "figure-eight":
        goals_w[:, :2] += np.sin(np.outer(times_s, [1, 2]) * math.tau / 10) * [4.0, 2.0]
    if style == "sticks":
        holds = np.searchsorted(np.cumsum(random.uniform(0.2, 0.9, (4, len(times_s))), axis=1)[0], times_s)
        sticks = random.uniform(-1, 1, (holds[-1] + 1, 4))[holds] * [2.5, 2.5, 1.5, 0.15]
    is_gusty = style != "quiet hover"
    gusts = Gusts(bench.plant, random, Wind.COMPOSITE if is_gusty else Wind.NONE, 1 / STEP_S, REALISTIC_WIND / 2)
    turning_n_m = 0.02 * is_gusty * hidden.mass_kg * GRAVITY * np.array(airframe.allocation.arms_m)
    kicks = random.normal(0, math.sqrt(2 * STEP_S / _TURBULENCE_S), (len(times_s), 3)) * turning_n_m

    pilot = _tuned(airframe)
    goal_w, stick_w, heading, asked = map(allocate, (Vec3(), Vec3(), Quat(), _Setpoints()))
    steer, hold = _autopilot_compiled(airframe.rotor_count)
    steer = steer.bind(pilot, bench.state, goal_w, stick_w, heading, asked).run
    hold = hold.bind(pilot, bench.state, asked.rates_b, asked, bench.command).run
    inputs = [np.frombuffer(struct, np.float32) for struct in (goal_w, stick_w, heading)]
    outputs = [np.frombuffer(struct, np.float32) for struct in (bench.state, asked, bench.command)]
    headings = np.column_stack([np.cos(sticks[:, 3]), np.zeros((len(times_s), 2)), np.sin(sticks[:, 3])])
    turbulence_b, rows = bench.plant.body.data.qfrc_applied[3:], []
    for step in range(len(times_s)):
        inputs[0][:], inputs[1][:], inputs[2][:] = goals_w[step], sticks[step, :3], headings[step]
        turbulence_b += kicks[step] - turbulence_b * (STEP_S / _TURBULENCE_S)
        gusts.blow(step)
        steer()
        hold()
        rows.append(np.concatenate(outputs))
        bench.step()

    state, setpoints, command = np.split(np.array(rows, float), np.cumsum([*map(len, outputs[:-1])]), axis=1)
    sensed, sent = partial(Series, times_s), partial(Series, times_s + STEP_S / 2)
    signals = Signals(
        sent(np.vectorize(signal_for)(command[:, 4:], airframe.rotors.curve)),
        sensed(state[:, 11:14]),
        sensed(state[:, 14:17]),
        sensed(state[:, 7:11]),
        sensed(state[:, 3:6]),
        sensed(state[:, :3]),
        sent(setpoints[:, 8:]),
        sent(setpoints[:, 4:5]),
        sent(setpoints[:, 5:8]),
        sent(setpoints[:, :4]),
    )
    record = FlightRecord(style, Frame(airframe.allocation.rotors, True, airframe.rotors.curve), (signals,))
    return record, hidden.mass_kg, hidden.truth(half_rise_s(hidden, _autopilot_rate_loop))


def thinned(record, rates_hz):
    """As an autopilot's logger would have kept it: the newest sample at each of its moments, unfiltered."""

    def thin(name, series):
        if not (series and name in rates_hz):
            return None
        moments_s = np.arange(series.times_s[0], series.times_s[-1], 1 / rates_hz[name])
        kept = np.unique(np.searchsorted(series.times_s, moments_s + STEP_S / 4, "right") - 1)
        return Series(series.times_s[kept], series.values[kept])

    names = [part.name for part in fields(Signals)]
    stretches = (Signals(**{name: thin(name, getattr(each, name)) for name in names}) for each in record.stretches)
    return replace(record, stretches=tuple(stretches))
