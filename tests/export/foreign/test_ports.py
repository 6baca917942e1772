from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import flightrt
from flightrt.compiler.reference import open_session
from flightrt.export.quantize.int8 import quantize
from flightrt.runtime.backends.backend import make_backend
from tests.compiler.models import Sketch, case, observations

ROWS = observations(4, 5)


@pytest.fixture
def export(cli):
    def export(source, *options):
        if not isinstance(source, Path):
            onnx.save(source, source := "in.onnx")
        status, _, error = cli("export", source, "-o", "out.onnx", *options)
        if status:
            assert status == 2 and not Path("out.onnx").exists()
            return error
        onnx.checker.check_model("out.onnx")
        return flightrt.load_actor("out.onnx")

    return export


def accumulator(opset=17):
    """No name says which output is which, and the flag clears the sum."""
    op = Sketch(opset)
    x, kept = op.input("obs", 1, 5), op("Cast", op("Not", op.input("reset", 1, kind=TensorProto.BOOL)), to=1)
    total = op("Add", x, op("Mul", op.input("apple", 1, 5), kept))
    return op.model(left=(op("MatMul", total, -np.eye(5)), (1, 5)), pear=(total, (1, 5)), right=(op("Abs", x), (1, 5)))


NAMED = "--ignore", "reset", "--state", "apple=pear"


@pytest.mark.parametrize("opset", [9, 17])
def test_names_and_a_slice_are_stored_and_outlast_quantisation(export, opset):
    actor = export(accumulator(opset), *NAMED, "--output", "left", "--slice", "1:3")
    assert actor(ROWS) == pytest.approx(-ROWS.cumsum(axis=0)[:, 1:3])
    narrow = make_backend(quantize(onnx.load("out.onnx"), observations(50, 5)), "native")
    assert narrow(ROWS) == pytest.approx(-ROWS.cumsum(axis=0)[:, 1:3], abs=0.02)


def test_the_action_may_also_be_the_state(export):
    assert export(accumulator(), *NAMED, "--output", "pear")(ROWS) == pytest.approx(ROWS.cumsum(axis=0))


def test_an_input_can_be_held_at_a_value_and_an_output_dropped(export):
    actor = export(accumulator(), "--ignore", "reset=1", "--ignore", "right", "--state", "apple=pear")
    assert actor(ROWS) == pytest.approx(-ROWS)


def test_the_mean_inside_a_graph_that_samples_can_be_named(export):
    op = Sketch()
    mean = op("Tanh", op.input("obs", 1, 5))
    model = op.model(action=(op("Add", mean, op("RandomNormalLike", mean)), (1, 5)))
    assert export(model, "--output", mean)(ROWS) == pytest.approx(np.tanh(ROWS), abs=1e-6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--output", "left"], "--ignore reset"),
        (["--ignore", "reset", "--output", "left"], "--state apple=pear"),
        ([*NAMED], "--output NAME"),
        ([*NAMED, "--output", "lfet"], "['left', 'pear', 'right']"),
        ([*NAMED, "--output", "left", "--output", "right"], "names 2 actions"),
        (["--state", "apple"], "INPUT=OUTPUT"),
        (["--state", "pear=apple"], "no input 'pear'"),
        (["--ignore", "reset=2"], "cannot be held"),
        (["--ignore", "apple=nan"], "cannot be held"),
        (["--ignore", "left=1"], "cannot be held"),
        *(([*NAMED, "--output", "left", f"--slice={text}"], "has 5 values") for text in ("0:6", "3:3", "-1:", "4")),
    ],
)
def test_a_missing_or_wrong_name_is_refused_with_the_way_forward(export, options, words):
    assert words in export(accumulator(), *options)


def test_the_source_is_not_overwritten_with_part_of_itself(cli):
    onnx.save(accumulator(), "in.onnx")
    assert "is the source" in cli("export", "in.onnx", "-o", "in.onnx", *NAMED, "--output", "left")[2]


@pytest.mark.parametrize(("name", "output"), [("three_outputs_mus", "mus"), ("three_outputs_unnamed", "onnx::Mul_10")])
def test_one_of_three_published_outputs_is_chosen(export, name, output):
    expected = open_session(onnx.load(case(f"{name}.onnx"))).run([output], {"obs": ROWS[:1]})[0]
    assert export(case(f"{name}.onnx"), "--output", output)(ROWS[0]) == pytest.approx(expected[0], abs=1e-5)


def test_a_mean_beside_its_log_deviation_takes_a_contract_once_sliced(export):
    source, contract, rows = case("mean_and_logstd.onnx"), case("linear_law.toml"), observations(4, 9)
    assert "--slice 0:4" in export(source, "--contract", contract)
    actor = export(source, "--contract", contract, "--slice", "0:4")
    assert actor(rows) == pytest.approx(flightrt.load_actor(source)(rows)[:, :4], abs=1e-5)


def test_a_gru_with_a_reset_flag_keeps_its_memory(export):
    actor, session = (
        export(case("gru_bool_reset.onnx"), "--ignore", "is_init"),
        open_session(onnx.load(case("gru_bool_reset.onnx"))),
    )
    state = np.ones((1, 8), np.float32)
    for step, row in enumerate(ROWS):
        action, state = session.run(None, {"obs": row[None], "is_init": np.array([[step == 0]]), "h_in": state})
        assert actor(row) == pytest.approx(action[0], abs=1e-5)
