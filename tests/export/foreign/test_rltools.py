import io
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from flightrt import InputError
from flightrt.export.foreign.rltools import convert_rltools
from flightrt.runtime.backends.backend import make_backend
from tests.compiler.models import observations

ROWS = observations(20, 6)
FUNCTIONS = {
    "IDENTITY": lambda x: x,
    "RELU": lambda x: x.clip(0),
    "TANH": np.tanh,
    "FAST_TANH": lambda x: (x := x.clip(-3, 3)) * (27 + x**2) / (27 + 9 * x**2),
    "SIGMOID": lambda x: 1 / (1 + np.exp(-x)),
}


@pytest.fixture
def file():
    with h5py.File(content := io.BytesIO(), "w") as file:
        file.content = content
        yield file


def load(file, activation=None):
    file.flush()
    return make_backend(convert_rltools(file.content.getvalue(), Path("actor.h5"), activation).model, "native")


def layer(file, name, attributes, **parameters):
    group = file.create_group(f"actor/layers/{name}")
    group.attrs.update(attributes)
    for key, values in parameters.items():
        group[f"{key}/parameters"] = values
    return group


def dense(file, name, x, activation, record="name", width=6):
    """Writes a layer, and gives its output for `x`."""
    weights, biases = (observations(rows, size, seed=len(str(name))) / 2 for rows, size in ((width, 6), (1, width)))
    attributes = {"type": "dense", "activation_function": activation} if record == "name" else {}
    group, sums = layer(file, name, attributes, weights=weights, biases=biases), x @ weights.T + biases
    if record != "name":
        group["pre_activations"], group["output"] = (
            y * (record == "batch") for y in (sums, FUNCTIONS[activation](sums))
        )
    return FUNCTIONS[activation](sums)


@pytest.mark.parametrize("record", ["name", "batch"])
@pytest.mark.parametrize("activation", FUNCTIONS)
def test_an_activation_is_read_from_its_name_or_from_the_last_batch(file, activation, record):
    expected = dense(file, 1, dense(file, 0, ROWS, activation, record), "FAST_TANH", record)
    assert load(file)(ROWS) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(InputError, match="ends in fast_tanh, not tanh"):
        load(file, f"{activation},tanh")


def test_an_activation_that_nothing_shows_is_asked_for_and_never_guessed(file):
    expected = dense(file, 1, dense(file, 0, ROWS, "RELU", "zeros"), "TANH", "zeros")
    for activation in (None, "relu"):
        with pytest.raises(InputError, match="--activation one for each"):
            load(file, activation)
    assert load(file, "relu,tanh")(ROWS) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("hidden", ["hidden_layer_", "hidden_layers/"])
def test_a_sac_actor_gives_its_squashed_mean(file, hidden):
    mean, precision = observations(2, 6)[:, None]
    precision[0, 0] = 0
    layer(file, 0, {"type": "standardize"}, mean=mean, precision=precision)
    x = dense(file, "1/input_layer", (ROWS - mean) * np.where(precision, precision, 1), "RELU")
    for index in range(11):  # so that sorting their names is a fault
        x = dense(file, f"1/{hidden}{index}", x, "SIGMOID")
    x = dense(file, "1/output_layer", x, "IDENTITY", width=8)
    layer(file, 2, {"type": "sample_and_squash"})
    assert load(file)(ROWS) == pytest.approx(np.tanh(x[:, :4]), abs=1e-5)


def test_a_gru_starts_from_its_learned_state_and_must_meet_the_files_example(file):
    gru, initial = torch.nn.GRU(6, 6).requires_grad_(False), observations(1, 6)
    names = ("weights_input", "weights_hidden", "biases_input", "biases_hidden")
    parameters = {name: tensor.numpy() for name, tensor in zip(names, gru.parameters(), strict=True)}
    layer(file, 0, {"type": "gru"}, initial_hidden_state=initial[0], **parameters)
    expected = gru(torch.tensor(ROWS), torch.tensor(initial))[0].numpy()
    file["example/input"], file["example/output"] = ROWS[:, None], expected[:, None]
    assert load(file)(ROWS) == pytest.approx(expected, abs=1e-5)
    file["example/output"][7] += 0.01
    with pytest.raises(InputError, match=r"misses the file's own example by 0\.01"):
        load(file)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: file.attrs.create("keras_version", "2.15"), "Keras model"),
        (lambda file: file.create_group("results"), "without the group 'actor'"),
        (lambda file: layer(file, 0, {"type": "embedding"}), "embedding"),
        (lambda file: file.update({"actor": h5py.ExternalLink("other.h5", "/")}), "does not hold actor"),
        (lambda file: file.update({"actor/layers/0": file.create_group("actor")}), "nest or repeat"),
    ],
)
def test_another_kind_of_hdf5_is_refused_by_name(file, write, cause):
    write(file)
    with pytest.raises(InputError, match=cause):
        load(file)
