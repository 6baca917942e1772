import re
import subprocess

import pytest

from flightrt.compiler.c.network import emit_network
from flightrt.compiler.frontend.importer import import_graph
from flightrt.errors import InputError
from tests.compiler.c_programs import FAMILIES, SANITIZED, awkward_cases, case, check_on_host, recurrent_cases
from tests.compiler.models import Sketch, mlp, recurrent_actor


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("compiler", "core"), [("gcc", "portable"), ("clang", "cortex-m4")])
@pytest.mark.heavy
def test_c_agrees_with_the_host_under_the_sanitizers(compiler, core, family, tmp_path):
    check_on_host(family(), core, [compiler, "-std=c99", *SANITIZED], tmp_path)


@pytest.mark.parametrize(("compiler", "core"), [("gcc", "cortex-m7"), ("clang", "portable")])
def test_an_optimizer_that_may_fuse_multiplies_changes_no_integer(compiler, core, tmp_path):
    cases = [each for each in awkward_cases() + recurrent_cases() if each.graph.quantized]
    check_on_host(cases, core, [compiler, "-O2", "-march=native"], tmp_path)


def test_state_may_move_within_its_own_array(tmp_path):
    op = Sketch()
    x, history = op.input("obs", 1, 2), op.input("h_in", 1, 6)
    shifted = op("Concat", x, op("Slice", history, [0], [4], [1]), axis=1)
    model = op.model(action=(history, (1, 6)), h_out=(shifted, (1, 6)))
    check_on_host([case("a delay line", model)], "portable", ["gcc", *SANITIZED], tmp_path)


@pytest.mark.parametrize(("compiler", "flag"), [("gcc", "-Ofast"), ("clang", "-fno-honor-nans")])
def test_flags_that_would_hide_a_nan_are_refused(compiler, flag, tmp_path, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        check_on_host(awkward_cases()[:1], "portable", [compiler, "-O2", flag], tmp_path)
    assert f"Build it without {flag}" in capfd.readouterr().err


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_optimizer_that_may_reorder_sums_changes_no_answer(compiler, tmp_path):
    flags = "-O2", "-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math"
    check_on_host(awkward_cases() + recurrent_cases(), "portable", [compiler, *flags], tmp_path)


def test_the_header_gives_sizes_and_takes_state_only_if_there_is_any():
    plain = emit_network(import_graph(mlp((5, 3))), "hover", "portable").header
    assert "void hover_infer(const float *observation, float *action);" in plain
    assert re.findall(r"#define HOVER_(\w+)_SIZE (\d+)", plain) == [
        ("OBSERVATION", "5"),
        ("ACTION", "3"),
        ("STATE", "0"),
    ]
    recurrent = emit_network(import_graph(recurrent_actor("LSTM")), "hover", "portable").header
    assert "float *action, const float *state, float *next_state);" in recurrent
    assert "#define HOVER_STATE_SIZE 48" in recurrent


def test_the_source_is_reproducible_and_holds_no_text_from_the_file():
    def source(name):
        op = Sketch()
        op("Tanh", op("MatMul", op.input(name, 1, 2), [[1.0, 2.0], [3.0, 4.0]]), name=name)
        return emit_network(import_graph(op.model(action=op.nodes[-1].output[0])), "policy", "cortex-m4").source

    assert source("obs") == source("*/ stray text")


def test_an_unrolled_sequence_shares_its_weights():
    op = Sketch()
    model = op.model(action=op("MatMul", op.input("obs", 5, 2), [[1.0, 2.0], [3.0, 4.0]]))
    assert emit_network(import_graph(model), "policy", "portable").constant_bytes == 4 * (4 + 2)


@pytest.mark.parametrize("name", ["", "2fast", "my-policy", "a b", "_reserved", "policy\n", "pölicy", "x" * 41])
def test_a_name_must_be_a_c_identifier(name):
    with pytest.raises(InputError, match="cannot name C functions"):
        emit_network(import_graph(mlp((2, 2))), name, "portable")


def test_an_unknown_core_lists_the_known_ones():
    with pytest.raises(InputError, match="portable, cortex-m4, cortex-m7"):
        emit_network(import_graph(mlp((2, 2))), "policy", "cortex-m0")
