import tomllib

from flightrt.evaluation.inspection.changes import changes_between
from flightrt.evaluation.inspection.suspects import suspects
from flightrt.policies.contract import Contract
from flightrt.policies.contract_files import find_contract


def test_the_lines_of_every_suspect_turn_the_contract_into_it():
    given = find_contract("gym-pybullet-drones")
    for suspect in suspects(given, given.airframe):
        content = dict(given) | {"observation": list(given.observation), "action": dict(given.action)}
        for change in changes_between(given, suspect.contract):
            if change.place.startswith("observation"):
                content["observation"][int(change.place[12:-1])] = tomllib.loads(f"term = {change.now}")["term"]
            else:
                (content["action"] if change.place == "action" else content).update(tomllib.loads(change.now))
        assert Contract(**content) == suspect.contract != given
