"""One excited flight on stock gains tells the vehicle, though it starts from a file that is wrong."""

from contextlib import closing

import numpy as np
import pytest

from flightrt.control.excitation_plan import DURATION_S
from flightrt.control.timing import SECOND
from flightrt.flight.config import FlightConfig
from flightrt.identification.fit import identify
from flightrt.identification.readers import read_log
from flightrt.runtime import log_reader
from flightrt.runtime.logs.autopilot_samples import KINDS
from flightrt.sim_bridge.scenario import Wind
from flightrt.vehicle.airframe import find_airframe
from tests.autopilots.lockstep import Lockstep
from tests.autopilots.test_stock import show
from tests.wrong_files import misjudged

# In gusts, the mean of twelve steps still scatters by a tenth.
STEPS, EVERY_S, STILL_S, STEP_S, STEP_RAD_S = 40, 2.0, 0.15, 0.2, 0.8


class Steps:
    """The rate loop's half-rise time, by real steps in roll and pitch and with no model. It leaves out the link."""

    def __init__(self, offboard):
        link, self._offboard, self._starts, self._gyro = offboard.flight.link, offboard, {}, []
        self._link, self._send, link.send = link, link.send, self._step
        offboard.session.vehicle.on_sample = self._sample

    def _step(self, now_ns):
        index, into_s = divmod(self._offboard.flight.statistics.flown_ns / SECOND, EVERY_S)
        self._link.setpoints._packed.rates_share = 1.0
        if index < STEPS and (since_s := into_s + STEP_S - EVERY_S) > -STILL_S:
            way = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)][int(index) % 4])
            rates_b = self._link.command.rates_b
            rates_b.x, rates_b.y = way * STEP_RAD_S * (since_s >= 0)
            if since_s >= 0:
                self._starts.setdefault(index, (now_ns / SECOND, way))
        self._send(now_ns)

    def _sample(self, message, payload, now_ns):
        if message == (imu := KINDS[0]).message:
            self._gyro.append((now_ns / SECOND, *imu.convert(*imu.wire.unpack_from(payload))[2][:2]))

    @property
    def half_rise_s(self):
        gyro, after_s = np.array(self._gyro), np.arange(0, STEP_S, 0.0005)
        rises = [np.interp(at_s + after_s, gyro[:, 0], gyro[:, 1:] @ way) for at_s, way in self._starts.values()]
        trip_s = self._offboard.flight.law.settings.vehicle.delay_s
        return after_s[np.argmax(np.mean(rises, axis=0) > STEP_RAD_S / 2)] - trip_s


@pytest.mark.parametrize(("name", "wrong", "wind"), [("x500", 2, Wind.NONE), ("x500-ordinary", 0.5, Wind.COMPOSITE)])
def test_an_excitation_gives_the_vehicle_within_a_tenth(launch, name, wrong, wind):
    truth, sitl, steps = find_airframe(name), launch(airframe=name, realistic=True, plant=False), []
    file, log = misjudged(truth, wrong, wrong), sitl.folder / "excited.mcap"
    with closing(Lockstep(sitl, truth, seed=1, wind=wind)) as lockstep:
        summary = lockstep.fly_logged(FlightConfig(None, file, duration_s=DURATION_S, excite=True), log)
        assert summary.ok, (summary.failure, summary.excitation)
        identified = identify([read_log(log, file)], truth.mass_kg, file)
        again = lockstep.fly_logged(FlightConfig(None, identified.airframe, duration_s=8), sitl.folder / "again.mcap")
        assert again.ok and not again.changes
        assert not any("identified" in event.text for event in log_reader.read_log(again.log.path, []).events)
        lockstep.fly(None, STEPS * EVERY_S + 1, adapt=lambda flight: steps.append(Steps(flight)))
    found = identified.values
    expected = {
        "thrust_to_weight": truth.thrust_to_weight,
        "rotor_lag_s": truth.rotors.lag_s,
        "roll_inertia_kg_m2": truth.inertia[0],
        "pitch_inertia_kg_m2": truth.inertia[1],
        "rate_half_rise_s": steps[0].half_rise_s,
    }
    errors = {key: found[key].value / value - 1 for key, value in expected.items()}
    show(sitl, f"{name} identified", half_rise_s=steps[0].half_rise_s, excited_s=summary.excitation.flown_s, **errors)
    assert all(found[key].basis == "measured" for key in expected)
    assert max(map(abs, errors.values())) <= 0.1
