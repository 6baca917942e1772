"""`flightrt inspect`: how many seeded mistakes it fails and mends, and how long it takes."""

import statistics
import time

import pytest

from benchmarks.goals import Miss
from benchmarks.mistakes import draw_cases, is_right_mend
from benchmarks.usage import measured
from flightrt.evaluation.episodes import evaluate, solo_config
from flightrt.evaluation.probe import probe
from flightrt.export.writing import write_policy
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from tests.published_policies import flying_policies

CASES, LEAST_MENDED = 20, 16
SEEDS = {"tuned to": 1, "held out": 31416}
_JUDGING_SEEDS = range(100, 110)  # `inspect` flies none of these
BUDGET_S = 15
MISSES = {"held out": Miss(11, "7 of the 20 still fly and pass, and an actor that passes is not searched")}


@pytest.fixture(scope="module")
def policies():
    return flying_policies() | {name: load_policy(f"{name}.onnx") for name in ("sac", "sac-rotors")}


def _inspected(case):
    actor = Actor.load(case.wrong, "native")
    start_s = time.process_time()
    found = probe(actor)
    used_s = time.process_time() - start_s
    mend = found.search.mends[0] if found.search and found.search.mends else None
    return {
        "actor": case.actor,
        "kind": case.kind,
        "mistake": case.words,
        "flies": evaluate(solo_config(actor), _JUDGING_SEEDS).success == 1,
        "failed": not found.passed,
        "first mend": "none"
        if not mend
        else "right"
        if is_right_mend(case, mend.contract, mend.activation)
        else "other",
        "CPU (s)": used_s,
    }


@pytest.mark.untimed
@pytest.mark.parametrize("seed", SEEDS)
def test_seeded_mistakes_are_failed_and_mended(policies, seed, record, goal):
    """Some mistakes still fly, and those get no search. So drawing goes on until as many do not fly."""
    rows, cases = [], draw_cases(policies, SEEDS[seed])
    while len(grounded := [row for row in rows if not row["flies"]]) < CASES:
        rows.append(_inspected(next(cases)))
        record(f"Mistakes of the seed that was {seed}", rows[-1])
    mended = {}
    for name, counted in (("as drawn", rows[:CASES]), ("that do not fly", grounded)):
        mended[name] = sum(row["first mend"] == "right" for row in counted)
        times_s = [row["CPU (s)"] for row in counted if row["failed"]]
        record(
            "Seeded mistakes",
            {"seed": seed, f"the first {CASES}": name, "do not fly": sum(not row["flies"] for row in counted)}
            | {"failed": len(times_s), "right mend": mended[name]}
            | {"median CPU (s)": statistics.median(times_s), "most CPU (s)": max(times_s)},
        )
    assert all(row["failed"] for row in grounded)
    assert mended["that do not fly"] >= LEAST_MENDED
    goal.at_least(mended["as drawn"], LEAST_MENDED, MISSES.get(seed), noise=0)


@pytest.mark.parametrize("name", ["genesis", "raptor", "sac", "simpleflight", "lsy-drone-racing"])
def test_the_whole_command_is_quick(policies, name, tmp_path, record):
    """The mistake is a reversed velocity."""
    policy, times_s = policies[name], {}
    index = next(at for at, term in enumerate(policy.contract.observation) if "velocity" in term.quantity)
    terms = list(policy.contract.observation)
    terms[index] = terms[index].model_copy(update={"scale": -terms[index].scale})
    wrong = policy.contract.model_copy(update={"observation": tuple(terms)})
    for status, (heading, contract) in enumerate({"passes": policy.contract, "fails and searches": wrong}.items()):
        write_policy(policy.model, path := tmp_path / f"{status}.onnx", contract)
        run = measured(tmp_path, "inspect", path)
        assert run.status == status
        times_s[heading] = run.cpu_s
    record("flightrt inspect, whole process, CPU seconds", {"actor": name} | times_s)
    assert max(times_s.values()) < BUDGET_S
