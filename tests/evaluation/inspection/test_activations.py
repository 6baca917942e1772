import numpy as np
import pytest

from flightrt.evaluation.inspection.activations import with_other_activations
from flightrt.export.checkpoints.activations import Activation
from flightrt.export.network import Network
from flightrt.runtime.backends.backend import make_backend

NAMES = {"relu", "tanh", "elu", "leaky_relu", "selu", "silu"}


def network(*activations):
    built, random = Network(4), np.random.default_rng(0)
    for name in (*activations, "tanh"):
        built.dense(name, random.normal(size=(4, 4)), random.normal(size=4))
        Activation(name).append_to(built)
    return built.finish()


def act(model):
    return make_backend(model, "onnxruntime")(np.float32([0.1, -0.2, 0.3, -0.4]))


@pytest.mark.parametrize("own", ["relu", "tanh", "silu", "gelu"])
def test_each_is_what_export_would_write_and_the_squashing_stays(own):
    others = dict(with_other_activations(network(own, own)))
    assert set(others) == NAMES - {own}
    for name, model in others.items():
        np.testing.assert_array_equal(act(model), act(network(name, name)))


@pytest.mark.parametrize("activations", [(), ("relu", "tanh")])
def test_a_network_with_none_or_with_several_is_left_alone(activations):
    assert not list(with_other_activations(network(*activations)))
