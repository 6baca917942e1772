from pathlib import Path

import pytest
from stable_baselines3 import PPO

import flightrt
from flightrt import InputError
from flightrt.policies.action_bounds import check_bounds, store_bounds
from flightrt.policies.contract_files import find_contract
from flightrt.policies.policy import load_policy
from tests.compiler.models import case, mlp, observations


def check(trained, stated):
    store_bounds(model := mlp((22, 4)), [trained] * 4)
    check_bounds(model, find_contract("raptor").action.model_copy(update={"range": stated}))


@pytest.mark.parametrize(
    ("trained", "stated"),
    [((-1, 1), (-1, 1)), ((0, 0.10000000149), (0, 0.1)), ((0, 20), (-20, 20)), ((-100, 100), (-1, 1))],
)
def test_a_range_that_holds_the_bounds_is_taken(trained, stated):
    check(trained, stated)
    with pytest.raises(InputError):
        check((stated[0], stated[1] * 1.01), stated)


@pytest.mark.parametrize("trained", [(0, 20), (0, 1), (-0.5, 0.5), (0, 21702), (-2, 1)])
def test_the_default_range_is_refused_for_other_bounds(trained):
    with pytest.raises(InputError, match=rf"range = \[\[{trained[0]}, {trained[1]}\], "):
        check(trained, (-1, 1))


def test_physical_units_are_held_against_the_contract_by_every_route(cli):
    checkpoint, wrong = case("physical_units.zip"), case("physical_units_default_range.toml")
    status, _, error = cli("export", checkpoint, "-o", "out.onnx", "--contract", wrong)
    assert status == 2 and not Path("out.onnx").exists()
    assert cli("export", checkpoint, "-o", "out.onnx")[0] == 0
    with pytest.raises(InputError, match="'thrust' from 0 to 34"):
        load_policy("out.onnx", wrong)
    with pytest.raises(InputError, match="'thrust' from 0 to 34"):
        flightrt.export_actor(PPO.load(checkpoint).policy, observations(1, 9), "out.onnx", contract=wrong)

    mend = next(part for part in error.split("`") if part.startswith("range"))
    Path("right.toml").write_text(f"{wrong.read_text().replace('format = 1', 'format = 2')}\n{mend}\n")
    assert cli("export", checkpoint, "-o", "out.onnx", "--contract", "right.toml")[0] == 0
    assert load_policy("out.onnx").contract.action.bounds[0] == (0, 34)
