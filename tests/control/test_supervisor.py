"""The safety rules, through the real loop and the compiled law."""

import math
from dataclasses import replace

import numpy as np
import pytest

from flightrt.control.faults import Abort, Fault
from flightrt.control.supervisor import Rules
from flightrt.control.timing import SECOND
from flightrt.policies.contract_files import find_contract
from flightrt.runtime.loop import Ending
from flightrt.tracing.records import leaves, map_leaves
from flightrt.vehicle.geometry import Quat, Vec3
from flightrt.vehicle.state import Rotation, State, Translation
from tests.fakes import Rig, ScriptedLink

TARGET = ScriptedLink.TARGET
HOVER = [2 / 1.3214 - 1, 0.01, 0.0]  # near the PID's command, and yet not it


def at(offset=(0, 0, 0), velocity=(0, 0, 0), roll_deg=0, rates=(0, 0, 0), ages=(0, 0)):
    half = math.radians(roll_deg) / 2
    return State(
        Translation(TARGET + Vec3(*offset), Vec3(*velocity), ages[0]),
        Rotation(Quat(math.cos(half), math.sin(half)), Vec3(*rates), age_s=ages[1]),
    )


def failing(fault, *ticks):
    return lambda tick: fault if tick in ticks else HOVER


def agreeing(fault, *ticks, **options):
    """A rig whose actor asks for nearly what the PID does."""

    def act(tick):
        standby = rig.law.memory.standby
        action = [2 * standby.thrust_m_s2 / 12.963 - 1, standby.rates_b.x + 0.01, standby.rates_b.y]
        return fault if tick in ticks else action

    rig = Rig(act, **options)
    return rig


def during(first, last, state):
    return lambda tick: state if first <= tick <= last else None


def test_the_actor_returns_after_half_a_second_of_health():
    rig = Rig(failing(Fault.LATE, 100)).fly(600)
    assert rig.pid_ticks == list(range(100, rig.pid_ticks[-1] + 1))
    assert rig.switches == [(0.2, Fault.LATE, False), (pytest.approx(0.7, abs=0.003), Fault.NONE, False)]


def test_a_fault_during_the_healthy_spell_starts_it_again_without_a_new_strike():
    rig = Rig(failing(Fault.LATE, 100, 300, 500, 700)).fly(1000)
    assert rig.switches == [(0.2, Fault.LATE, False), (pytest.approx(1.9, abs=0.003), Fault.NONE, False)]


def test_the_actor_returns_only_inside_the_narrower_envelope():
    rig = agreeing(Fault.LATE, 100, state=during(50, 699, at(offset=(0.5, 0, 0)))).fly(800)
    assert rig.pid_ticks == list(range(100, 700))


def test_an_actor_that_was_wrong_returns_only_once_it_has_pushed_the_pid_s_way():
    def state(tick):
        return at(offset=(0, 0.18 * (150 < tick < 400), 0), roll_deg=85 * (tick == 150))

    assert [cause for _, cause, _ in agreeing(None, state=state).fly(1500).switches] == [Fault.TILT, Fault.NONE]
    assert Rig(failing(None), state).fly(3000).switches[1:] == [(pytest.approx(5.5, abs=0.3), Fault.TILT, True)]


def test_one_wild_gyro_sample_does_not_end_the_flight():
    assert Rig(failing(None), during(50, 50, at(rates=(0, 0, 90)))).fly(200).ending is Ending.FINISHED


def test_three_faults_latch_the_pid():
    rig = Rig(failing(Fault.LATE, 100, 500, 900)).fly(2000)
    assert rig.switches[-1] == (1.8, Fault.LATE, True)
    assert rig.pid_ticks[-1100:] == list(range(900, 2000))


def test_faults_far_apart_do_not_latch():
    rig = Rig(failing(Fault.LATE, 100, 700, 1300, 1900), rules=Rules(strike_lasts_s=1.0)).fly(2300)
    assert [cause for _, cause, _ in rig.switches] == [Fault.LATE, Fault.NONE] * 4


def test_an_actor_that_never_recovers_is_latched_and_no_longer_waited_for():
    rig = Rig(lambda _: Fault.LATE).fly(3000)
    assert rig.switches == [(0, Fault.LATE, False), (pytest.approx(5, abs=0.01), Fault.LATE, True)]
    assert rig.sent[-1].time_ns == 2999 * 2_000_000 and len(rig.runner.observations) < 2510


def test_leaving_the_envelope_just_after_a_long_stall_is_no_strike():
    rig = agreeing(None, state=during(6, 6, at(roll_deg=85)), stalls={5: SECOND // 5}, rules=Rules(strikes_to_latch=1))
    assert [switch[1:] for switch in rig.fly(600).switches] == [(Fault.TILT, False), (Fault.NONE, False)]


def test_a_command_that_overflows_is_never_sent(sac):
    action = sac.contract.action.model_copy(update={"range": (-1e39, 1e39)})
    rig = Rig(contract=sac.contract.model_copy(update={"action": action})).fly(1)
    assert (rig.pid_ticks, rig.sent[0].cause) == ([0], Fault.NOT_FINITE)


def test_a_lost_worker_latches_at_once():
    assert Rig(failing(Fault.LOST, 10)).fly(600).switches == [(0.02, Fault.LOST, True)]


def test_stalls_of_the_host_never_latch():
    rig = Rig(failing(Fault.HOST_STALL, *range(20, 2000, 40))).fly(2030)
    assert rig.statistics.takeovers == {Fault.HOST_STALL: 50}
    assert not rig.status.latched and not rig.sent[-1].is_pids


def test_a_fault_during_a_stall_s_spell_is_still_the_actor_s():
    rig = Rig(lambda tick: {10: Fault.HOST_STALL, 12: Fault.LATE}.get(tick, HOVER)).fly(200)
    assert rig.switches == [(0.02, Fault.HOST_STALL, False), (0.024, Fault.LATE, False)]


def test_a_long_stall_is_no_healthy_spell():
    rig = Rig(failing(Fault.LATE, 10), stalls={11: SECOND}).fly(600)
    assert rig.sent[-1].is_pids


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("index", range(3))
def test_a_non_finite_action_is_never_sent(bad, index):
    rig = Rig(lambda tick: [bad if tick == 5 and n == index else 0.1 for n in range(3)]).fly(7)
    assert (rig.pid_ticks, rig.sent[5].cause) == ([5, 6], Fault.NOT_FINITE)


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (at(roll_deg=85), Fault.TILT),
        (at(roll_deg=70, rates=(6, 0, 0)), Fault.TILT),
        (at(rates=(0, 0, 13)), Fault.RATE),
        (at(offset=(0, 0, -0.7)), Fault.HEIGHT),
        (at(offset=(0, 0, 0.7)), Fault.HEIGHT),
        (at(velocity=(0, 0, -1.5)), Fault.HEIGHT),
        (at(offset=(0.6, -0.6, 0)), Fault.DISTANCE),
        (at(velocity=(3, 0, 0)), Fault.DISTANCE),
    ],
)
def test_the_pid_takes_over_in_the_tick_that_leaves_the_envelope(state, cause):
    rig = Rig(failing(None), during(50, 50, state)).fly(51)
    assert (rig.pid_ticks, rig.sent[50].cause) == ([50], cause)


def test_a_steep_tilt_that_is_not_growing_is_left_to_the_actor():
    rules = Rules(actor=replace(Rules.actor, height_m=3.0, distance_m=3.0))
    assert Rig(failing(None), during(5, 5, at(roll_deg=65, rates=(-3, 0, 0))), rules=rules).fly(10).pid_ticks == []


def test_the_envelope_is_around_the_moving_set_point_and_not_the_target():
    assert Rig(failing(None), during(0, 100, at(offset=(30, 0, 5)))).fly(100).pid_ticks == []


@pytest.mark.parametrize("bad", [math.nan, math.inf, 1e30])
def test_a_damaged_sample_is_dropped_whichever_value_it_is_in(bad, sac):
    def hovering(_):
        return [(1 - (sac.contract.airframe.thrust_to_weight - 0.5)) / 0.5, 0.001, 0]

    clean = Rig(hovering, contract=sac.contract).fly(12)
    for index, _ in enumerate(leaves(at())):
        places = iter(range(100))
        damaged = map_leaves(lambda value, i=index, p=places: bad if next(p) == i else value, at())
        rig = Rig(hovering, during(5, 6, damaged), contract=sac.contract).fly(12)
        assert rig.ending is Ending.FINISHED and rig.pid_ticks == []
        np.testing.assert_allclose(rig.runner.observations, clean.runner.observations, atol=1e-3)


def test_until_the_first_good_sample_it_commands_a_level_hover():
    rig = Rig(lambda _: 1.0, during(0, 4, at(offset=(math.nan, 0, 0)))).fly(5)
    assert [(sent.command.thrust_m_s2, sent.command.rates_b) for sent in rig.sent] == [
        (pytest.approx(9.81), Vec3())
    ] * 5


@pytest.mark.parametrize("lost", [at(offset=(math.nan, 0, 0)), at(rates=(0, math.nan, 0))])
def test_missing_state_ends_the_flight_after_100_ms(lost):
    rig = Rig(failing(None), during(10, 1000, lost)).fly(1000)
    assert (rig.ending, rig.status.abort) == (Ending.ABORTED, Abort.STALE_STATE)
    assert rig.statistics.ticks in (60, 61)


@pytest.mark.parametrize("half", [(1, 0), (0, 1)])
def test_either_half_of_the_state_going_stale_ends_the_flight(half):
    rig = Rig(failing(None), lambda tick: at(ages=np.multiply(half, max(tick - 10, 0) * 0.00201))).fly(100)
    assert (rig.status.abort, rig.statistics.ticks) == (Abort.STALE_STATE, 61)


@pytest.mark.parametrize("first", [0, 10])
@pytest.mark.parametrize("ages", [(4294.0, 0), (0, 4294.0), (-1.0, 0), (0, -1.0)])
def test_a_sample_with_a_damaged_stamp_counts_as_missing(first, ages):
    assert Rig(failing(None), during(first, first + 20, at(ages=ages))).fly(100).ending is Ending.FINISHED
    rig = Rig(failing(None), during(first, 1000, at(ages=ages))).fly(100)
    assert rig.status.abort == Abort.STALE_STATE and rig.statistics.ticks <= first + 52


@pytest.mark.parametrize("first", [0, 5])
def test_a_wild_position_at_the_start_does_not_become_the_set_point(first):
    rig = Rig(failing(None), during(first, first + 15, at(offset=(30, 0, 0)))).fly(200)
    assert rig.ending is Ending.FINISHED and abs(rig.law.memory.setpoint.position_w.x) < 0.01


def test_a_position_that_never_stops_jumping_ends_the_flight():
    rig = Rig(failing(None), lambda tick: at(offset=(10 * tick, 0, 0))).fly(1000)
    assert rig.status.abort == Abort.OUTER_ENVELOPE and rig.statistics.ticks < 160


def test_a_pid_outside_the_outer_envelope_ends_the_flight_but_one_wild_sample_does_not():
    far = at(offset=(6, 0, 0))
    assert Rig(failing(None), during(50, 100, far)).fly(100).status.abort == Abort.OUTER_ENVELOPE
    assert Rig(failing(None), during(50, 50, far)).fly(100).ending is Ending.FINISHED


def test_with_the_fallback_off_there_is_no_envelope_and_a_fault_ends_the_flight():
    rig = Rig(failing(Fault.LATE, 20), during(5, 10, at(roll_deg=85)), rules=Rules(fallback=False)).fly(100)
    assert (rig.pid_ticks, rig.status.abort, rig.statistics.ticks) == ([20], Abort.ACTOR_FAILED, 21)


@pytest.mark.parametrize("preset", [None, "raptor"])
def test_no_state_or_action_makes_a_command_that_is_out_of_range(preset, sac):
    contract = find_contract(preset) if preset else sac.contract
    random = np.random.default_rng(0)

    def wild(_=None):
        return float(
            random.choice([0, 1, -1, 1e-40, 90, -1e5, 3e38, math.inf, math.nan], p=[0.2] * 3 + [0.16, 0.2] + [0.01] * 4)
        )

    def state(_):
        sample = map_leaves(wild, at())
        attitude = Quat(*random.normal(size=4)).normalized()
        return State(
            Translation(sample.translation.position_w, sample.translation.velocity_w, abs(wild()) % 0.05),
            Rotation(attitude if random.random() < 0.9 else sample.rotation.attitude, sample.rotation.rates_b),
        )

    for fallback in (True, False):
        rules = Rules(fallback=fallback, outer_s=1e9, unrest_to_abort=1e9, stale_s=1e9)
        rig = Rig(lambda _: random.normal(0, 5, contract.action_size), state, contract=contract, rules=rules).fly(1500)
        assert len(rig.sent) == 1500
        for sent in rig.sent:
            assert 0 <= sent.command.thrust_m_s2 <= contract.airframe.vehicle().max_thrust_m_s2 * 1.000001
            assert all(0 <= share <= 1 for share in sent.command.rotors)
            assert all(abs(rate) <= (100 if preset else 8) for rate in sent.command.rates_b)
