"""Real trainers' models to export, and the means to compare a graph with them."""

import base64
import json
import zipfile
from pathlib import Path

import cloudpickle
import gymnasium
import numpy as np
import onnx
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from flightrt.compiler.reference import open_session
from flightrt.export.checkpoints.conversion import convert_checkpoint

LOPSIDED = spaces.Box(np.float32([0, -1, -0.2]), np.float32([20, 3, 0.1]))
VECTOR = spaces.Box(-np.inf, np.inf, (5,), np.float32)
# Not in alphabetical order, so that sorting the keys is a fault.
KEYED = spaces.Dict([("velocity", VECTOR), ("attitude", spaces.Box(-np.inf, np.inf, (3,), np.float32))])


class Still(gymnasium.Env):
    """Observes noise whose first channel lies around `offset`, as an altitude or a rotor speed might."""

    def __init__(self, observation_space=VECTOR, action_space=LOPSIDED, offset=0.0):
        self.observation_space, self.action_space, self.offset = observation_space, action_space, offset

    def observe(self, space=None):
        space = self.observation_space if space is None else space
        if isinstance(space, spaces.Dict):
            return {key: self.observe(part) for key, part in space.items()}
        if not isinstance(space, spaces.Box):
            space.seed(int(self.np_random.integers(1000)))
            return space.sample()
        values = self.np_random.normal(size=space.shape)
        values.flat[0] += self.offset
        return values.astype(space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        return self.observe(), 0.0, False, False, {}


def normalized(observation_space=VECTOR, **options):
    """An environment behind a VecNormalize that has seen a channel of mean 14000."""
    env = VecNormalize(DummyVecEnv([lambda: Still(observation_space, offset=14000.3)]), clip_obs=2.0, **options)
    if env.norm_obs:
        for moments in env.obs_rms.values() if isinstance(env.obs_rms, dict) else [env.obs_rms]:
            moments.count = 0
    env.seed(0)
    for _ in range(30):
        env.reset()
    return env


def make(algorithm, env=None, policy=None, **options):
    """An untrained model. Torch weights are shaken, since biases start at zero and PPO's head near it."""
    env = Still() if env is None else env
    policy = policy or ("MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy")
    if algorithm.__name__ not in ("PPO", "A2C", "TRPO", "RecurrentPPO", "ARS"):
        options["buffer_size"] = 10
    model = algorithm(policy, env, seed=0, device="cpu", **options)
    shake(model.policy)
    return model


def shake(module):
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if tensor.is_floating_point():
                spread = tensor.shape[-1] ** -0.5 if tensor.ndim == 2 else 0.3
                tensor += (torch.rand_like if "var" in name else torch.randn_like)(tensor) * spread


def save(model, folder: Path, name="model") -> Path:
    model.save(folder / f"{name}.zip")
    return folder / f"{name}.zip"


def run(model: onnx.ModelProto, observations):
    return open_session(model).run(["action"], {"observation": np.float32(observations)})[0]


def error_against_predict(graph: onnx.ModelProto, model) -> float:
    """The worst difference from the trainer's `predict`, as a share of the action range."""
    onnx.checker.check_model(graph, full_check=True)
    normalizer = model.get_vec_normalize_env()
    env = Still(model.observation_space, offset=14000.3 if normalizer and normalizer.norm_obs else 0)
    env.reset(seed=1)
    raw = [env.observe() for _ in range(40)]
    seen = [normalizer.normalize_obs(sample) if normalizer else sample for sample in raw]
    expected = np.array([model.predict(sample, deterministic=True)[0].ravel() for sample in seen])
    assert np.ptp(expected, axis=0).max() > 1e-3, "a constant action would prove nothing"
    actions = run(graph, [spaces.flatten(model.observation_space, sample) for sample in raw])
    return float((np.abs(actions - expected) / (model.action_space.high - model.action_space.low).ravel()).max())


def export_error(model, folder: Path) -> float:
    """Save `model` and its normaliser, convert them, and compare."""
    statistics = None
    if (normalizer := model.get_vec_normalize_env()) is not None:
        normalizer.save(statistics := folder / "statistics.pkl")
    return error_against_predict(convert_checkpoint(save(model, folder), statistics).model, model)


def rewrite(path: Path, members=None, **attributes) -> Path:
    """Replace members of a saved zip, and attributes in its `data`."""
    with zipfile.ZipFile(path) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    data = json.loads(content["data"])
    for name, value in attributes.items():
        data[name] = {":serialized:": base64.b64encode(cloudpickle.dumps(value)).decode()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, member in (content | {"data": json.dumps(data)} | (members or {})).items():
            archive.writestr(name, member)
    return path


def predict_in_sequence(model, observations):
    """A recurrent model's actions for one episode."""
    actions, state = [], None
    for observation in observations:
        action, state = model.predict(observation, state, deterministic=True)
        actions.append(action)
    return np.array(actions)
