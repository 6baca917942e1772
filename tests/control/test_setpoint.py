"""Where the set-point starts, through the real loop and the compiled law."""

import math

import pytest

from flightrt.runtime.loop import Ending
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Rotation, State, Translation
from tests.fakes import Rig, ScriptedLink


@pytest.mark.parametrize("first_x", [[30] * 5, [0, 30], [0, 30, 30], [30, 0, *[math.nan] * 40], [30, 0] * 20])
def test_an_early_jump_of_position_costs_no_tick_of_control_and_no_strike(first_x):
    def state(tick):
        x = first_x[tick] if tick < len(first_x) else 0
        return State(Translation(ScriptedLink.TARGET + Vec3(x)), Rotation(Quat(1.0, 0.02)))

    rig = Rig(state=state).fly(100)
    assert (rig.ending, rig.switches) == (Ending.FINISHED, [])
    assert all(sent.command.rates_b.x for sent in rig.sent)  # the open-loop hover has no rates
    assert abs(rig.law.memory.setpoint.position_w.x) < 0.01
