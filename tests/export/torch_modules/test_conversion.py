import json
import threading

import numpy as np
import onnx
import pytest
import torch
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from torch.distributions import Beta, Independent, MultivariateNormal, Normal, TanhTransform
from torch.distributions import TransformedDistribution as Transformed

import flightrt
from flightrt import InputError
from flightrt.export.checkpoints.spaces import LAYOUT_KEY
from flightrt.policies.contract_files import stored_contract
from tests.export.trainers import KEYED, error_against_predict, make, normalized, run

OBSERVATIONS = torch.randn(20, 6, generator=torch.Generator().manual_seed(0))


class Gaussian(nn.Module):
    """The textbook SAC actor."""

    def __init__(self, draw=lambda mean, std: Normal(mean, std).rsample()):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Dropout(0.5))
        self.mean, self.log_std, self.draw = nn.Linear(16, 3), nn.Linear(16, 3), draw

    def forward(self, observation):
        hidden = self.body(observation)
        mean, std = self.mean(hidden), self.log_std(hidden).clamp(-20, 2).exp()
        self.distribution = Normal(mean, std)
        sample = self.draw(mean, std)
        action = torch.tanh(sample)
        log_probability = self.distribution.log_prob(sample) - torch.log(1 - action**2 + 1e-6)
        return 2 * action, log_probability.sum(1, keepdim=True)

    def expected(self):
        return 2 * torch.tanh(self.mean(self.body.eval()(OBSERVATIONS))).detach().numpy()


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.layer, self.function = nn.Linear(6, 3), function

    def forward(self, observation):
        return self.function(self.layer, observation)


@pytest.fixture
def export(tmp_path):
    torch.manual_seed(0)

    def export(module, example=OBSERVATIONS[0], **options):
        flightrt.export_actor(module, example, tmp_path / "actor.onnx", **options)
        assert [path.name for path in tmp_path.glob("actor*")] == ["actor.onnx"]
        model = onnx.load(tmp_path / "actor.onnx")
        onnx.checker.check_model(model, full_check=True)
        return model

    return export


def operators(model):
    return [node.op_type for node in model.graph.node if node.op_type not in ("Constant", "Identity")]


@pytest.mark.parametrize(
    "draw",
    [
        lambda mean, std: Normal(mean, std).rsample(),
        lambda mean, std: Normal(mean, std).sample(),
        lambda mean, std: Independent(Normal(mean, std), 1).rsample(),
        lambda mean, std: MultivariateNormal(mean, torch.diag_embed(std**2)).sample(),
        lambda mean, std: mean + std * torch.randn_like(mean),
        lambda mean, std: torch.randn(mean.shape).to(mean.device) * std + mean,
        lambda mean, std: mean - std * torch.randn(3, generator=torch.Generator()),
        lambda mean, std: mean + std * Normal(0, 1).sample(mean.shape),
        lambda mean, std: mean + std * torch.empty_like(std).normal_(),
        lambda mean, std: torch.addcmul(mean, std, torch.randn_like(std)),
        lambda mean, std: torch.normal(mean, std),
        lambda mean, std: torch.normal(mean=mean, std=0.1),
        lambda mean, std: mean + torch.normal(0, 0.1, size=mean.shape),
    ],
)
def test_a_sampling_actor_exports_its_mean_and_no_branch_for_the_noise(export, draw):
    actor = Gaussian(draw)
    model = export(actor)
    assert run(model, OBSERVATIONS) == pytest.approx(actor.expected(), abs=1e-5)
    assert operators(model) == ["Gemm", "Relu", "Gemm", "Tanh", "Mul"]


@pytest.mark.parametrize(
    "draw",
    [
        lambda mean, std: mean + (0.2 * torch.randn_like(mean)).clamp(-0.5, 0.5),
        lambda mean, std: torch.randn_like(std).mul(std).add_(mean),
        lambda mean, std: (std * (torch.randn_like(std) + 1) + mean) - std,
        lambda mean, std: std * torch.empty_like(std).normal_(1, 2) + mean - std,
        lambda mean, std: std + torch.zeros(mean.shape).add_(mean) - std,
    ],
)
def test_noise_that_goes_through_other_arithmetic_is_still_zero(export, draw):
    actor = Gaussian(draw)
    assert run(export(actor), OBSERVATIONS) == pytest.approx(actor.expected(), abs=1e-5)


def test_the_module_and_the_random_state_are_left_as_found(export):
    actor = Gaussian().double()
    actor.body.insert(1, nn.BatchNorm1d(16).double())
    actor.lock = threading.Lock()
    actor(OBSERVATIONS.double())
    actor.mean.eval()
    cached, random_state = actor.distribution, torch.get_rng_state()
    weights = {name: tensor.clone() for name, tensor in actor.state_dict().items()}
    modes = [part.training for part in actor.modules()]
    export(actor)
    assert actor.distribution is cached
    assert [part.training for part in actor.modules()] == modes
    torch.testing.assert_close(dict(actor.state_dict()), weights, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lambda layer, x: (x, layer(x).tanh()), {"output": 1}),
        (lambda layer, x: {"value": x, "action": layer(x).tanh()}, {"output": "action"}),
        (lambda layer, x: Transformed(Normal(layer(x), 1.0), TanhTransform()), {}),
        (lambda layer, x: layer(x).tanh().squeeze(), {}),
    ],
)
def test_the_action_is_taken_from_whatever_forward_returns(export, function, options):
    module = Function(function)
    expected = module.layer(OBSERVATIONS).tanh().detach().numpy()
    assert run(export(module, OBSERVATIONS[:1], **options), OBSERVATIONS) == pytest.approx(expected, abs=1e-5)


def test_another_method_can_be_exported(export):
    class Actor(Gaussian):
        @torch.inference_mode()
        def get_action(self, observation):
            return -self(observation)[0]

    actor = Actor()
    assert run(export(actor, method="get_action"), OBSERVATIONS) == pytest.approx(-actor.expected(), abs=1e-5)


def test_a_dict_keeps_the_examples_order_and_matrices_flatten_by_rows(export):
    module = Function(lambda layer, x: layer(torch.cat([x["a"], x["z"][:, 1], x["z"][:, 0]], 1)))
    model = export(module, {"z": np.ones((1, 2, 2)), "a": [[0, 1]]})
    expected = module.layer(OBSERVATIONS[:, [4, 5, 2, 3, 0, 1]]).detach().numpy()
    assert run(model, OBSERVATIONS) == pytest.approx(expected, abs=1e-5)
    recorded = json.loads({entry.key: entry.value for entry in model.metadata_props}[LAYOUT_KEY])
    assert [(part["name"], part["shape"]) for part in recorded] == [("z", [2, 2]), ("a", [2])]


def test_a_module_written_for_one_sample_gets_a_batch_of_one(export):
    module = Function(lambda layer, x: layer(torch.cat([x[3:], x[:3]])))
    model = export(module)
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1
    assert run(model, OBSERVATIONS[:1])[0] == pytest.approx(module(OBSERVATIONS[0]).detach().numpy(), abs=1e-5)


def test_a_layer_without_bias_or_on_a_matrix_is_still_a_gemm(export):
    module = nn.Sequential(nn.Linear(3, 4, bias=False), nn.LayerNorm(4), nn.Flatten(), nn.Linear(8, 2))
    model = export(module, OBSERVATIONS[:2].reshape(2, 2, 3))
    assert operators(model).count("Gemm") == 2
    assert run(model, OBSERVATIONS) == pytest.approx(module(OBSERVATIONS.view(-1, 2, 3)).detach(), abs=1e-5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_torchscript_module_exports(export):
    module = torch.jit.script(nn.Sequential(nn.Linear(6, 8), nn.ELU(), nn.Linear(8, 3)))
    assert run(export(module), OBSERVATIONS) == pytest.approx(module(OBSERVATIONS).detach(), abs=1e-5)


def test_spectral_norm_becomes_plain_weights_and_stays_on_the_module(export):
    module = nn.utils.parametrizations.spectral_norm(nn.Linear(6, 3)).eval()
    model = export(module)
    assert operators(model) == ["Gemm"]
    assert run(model, OBSERVATIONS) == pytest.approx(module(OBSERVATIONS).detach(), abs=1e-5)
    assert module.weight.requires_grad


def test_a_compiled_module_exports(export):
    actor = Gaussian()
    model = export(torch.compile(actor, backend="eager"))
    assert run(model, OBSERVATIONS) == pytest.approx(actor.expected(), abs=1e-5)


def test_a_contract_is_stored_and_the_file_runs_natively(export, tmp_path):
    module, observation = nn.Sequential(nn.Linear(22, 4), nn.Tanh()), torch.linspace(-1, 1, 22)
    assert stored_contract(export(module, observation, contract="raptor"), "actor.onnx") is not None
    action = flightrt.load_actor(tmp_path / "actor.onnx")(observation.numpy())
    assert action == pytest.approx(module(observation).detach(), abs=1e-5)


class Mixing(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 8)
        self.layer = nn.Linear(5, 5)

    def forward(self, observation):
        return torch.cat([observation["attitude"], self.layer(observation["velocity"]).sin()], 1)


@pytest.mark.parametrize(("algorithm", "options"), [(SAC, {}), (SAC, {"use_sde": True}), (TD3, {}), (PPO, {})])
def test_an_sb3_policy_with_its_own_extractor_matches_predict(export, tmp_path, algorithm, options):
    custom = {"net_arch": [8], "features_extractor_class": Mixing}
    model = make(algorithm, normalized(KEYED), policy_kwargs=custom, **options)
    model.env.save(tmp_path / "statistics.pkl")
    example = dict(reversed(model.env.get_original_obs().items()))
    graph = export(model.policy, example, vecnormalize=tmp_path / "statistics.pkl")
    assert error_against_predict(graph, model) < 1e-5


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda layer, x: Beta(layer(x).exp(), 1.0).sample(), "_sample_dirichlet"),
        (lambda layer, x: layer(x) + torch.rand(3), "with rand"),
        (lambda layer, x: layer(x) + np.random.default_rng().normal(), "different actions"),
        (lambda layer, x: layer(x) + layer.bias.add_(1), "keeps state"),
        (lambda layer, x: layer(x) if x.norm() < 5 else -layer(x), "off from the module"),
        (lambda layer, x: layer(torch.tensor(x.tolist())), "off from the module"),
        (lambda layer, x: layer(x).lgamma(), "cannot export.*lgamma"),
        (lambda layer, x: layer(x).argmax(), "int64"),
        (lambda layer, x: layer(x) * np.nan, "not finite"),
        (lambda layer, x: layer(x[..., :5]), "fails on the example"),
    ],
)
def test_a_module_that_would_not_export_faithfully_is_refused_and_harms_no_file(tmp_path, capfd, function, cause):
    path = tmp_path / "actor.onnx"
    path.write_bytes(b"earlier")
    with pytest.raises(InputError, match=cause):
        flightrt.export_actor(Function(function), np.zeros(6), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"earlier"
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"module": {}}, "not a torch.nn.Module"),
        ({"example": "six"}, "finite numbers"),
        ({"example": {}}, "example"),
        ({"example": {"a": np.ones((2, 3)), "b": np.ones((3, 3))}}, "does not divide"),
        ({"method": "act"}, "no method 'act'"),
        ({"output": 2}, r"one of \[0, 1\]"),
        ({"contract": "no-such-preset"}, "no-such-preset"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(export, arguments, cause):
    with pytest.raises(InputError, match=cause):
        export(**{"module": Gaussian()} | arguments)
