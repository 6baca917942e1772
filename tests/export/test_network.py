import numpy as np
import onnx
import pytest
import torch

import flightrt
from flightrt.export.network import Network
from flightrt.export.writing import write_policy


@pytest.mark.parametrize("cell", [torch.nn.GRU, torch.nn.LSTM])
def test_stacked_memory_follows_torch_through_a_sequence(cell, tmp_path):
    torch.manual_seed(0)
    memory, observations = cell(5, 7, num_layers=2), torch.randn(20, 5)
    network = Network(5)
    for layer in memory.all_weights:
        network.recurrent("memory", *(part.detach().numpy() for part in layer))
    model = network.finish()
    onnx.checker.check_model(model, full_check=True)
    write_policy(model, tmp_path / "policy.onnx", None)

    actor = flightrt.load_actor(tmp_path / "policy.onnx")
    actions = [np.array(actor(row)) for row in observations.numpy()]
    np.testing.assert_allclose(actions, memory(observations)[0].detach(), atol=1e-6)


def test_a_cell_with_one_gate_is_refused():
    with pytest.raises(flightrt.InputError, match="neither a plain GRU nor a plain LSTM"):
        Network(2).recurrent("memory", np.ones((3, 2)), np.ones((3, 3)), np.ones(3), np.ones(3))
