"""Writing the zip that stable-baselines3 loads. Importing it and torch for this would add seconds to every run."""

import base64
import io
import json
import pickle
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from flightrt.training.config import ROUND, TrainConfig
from flightrt.training.envs.gym import spaces_of
from flightrt.training.learner.networks import Layer

type _Tensors = dict[str, np.ndarray]


@dataclass(frozen=True)
class _Global:
    module: str
    name: str


@dataclass(frozen=True)
class _Storage:
    key: str
    size: int


def write_archive(config: TrainConfig, steps: int, actor: Sequence[Layer], critics: int) -> bytes:
    """`actor` is as it learns, so SAC's has its log deviations after its means. The critics are untrained."""
    seen, acted = spaces_of(config.contract, config.contract.observation_size)
    random, is_sac = np.random.default_rng(0), config.algo == "sac"
    critic: _Tensors = {}
    for index in range(critics):
        widths = pairwise([seen.shape[0] + acted.shape[0], *config.hidden, 1])
        drawn = [random.uniform(-1, 1, (rows, 1 + columns)) / columns**0.5 for columns, rows in widths]
        critic |= _sequence(f"qf{index}", [(layer[:, 1:], layer[:, 0]) for layer in drawn])
    if is_sac:
        *hidden, last = actor
        heads = zip(("mu", "log_std"), *(np.split(part, 2) for part in last), strict=True)
        own = _sequence("latent_pi", hidden)
        for name, matrix, bias in heads:
            own |= {f"{name}.weight": matrix, f"{name}.bias": bias}
    else:
        own = _sequence("mu", actor)
    parts = {"actor": own, "critic": critic, "critic_target": critic} | ({} if is_sac else {"actor_target": own})
    policy = {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}
    optimizers = {"actor.optimizer": len(own), "critic.optimizer": len(critic)}
    optimizers |= {"ent_coef_optimizer": 1} if is_sac else {}

    family = "sac" if is_sac else "td3"
    policy_class = _Global(f"stable_baselines3.{family}.policies", f"{family.upper()}Policy")
    attributes = {
        "policy_class": _serialized(_pickled(policy_class, [])),
        "observation_space": _serialized(pickle.dumps(seen, 5)),
        "action_space": _serialized(pickle.dumps(acted, 5)),
        "policy_kwargs": {"net_arch": config.hidden, "n_critics": critics},
        "verbose": 0,
        "num_timesteps": steps,
        "n_envs": config.environments,
        "train_freq": ROUND,
        "gradient_steps": ROUND * config.gradient_steps,
        **{key: getattr(config, key) for key in ("learning_rate", "learning_starts", "batch_size", "tau", "gamma")},
        **({"target_entropy": -float(acted.shape[0])} if is_sac else {}),
        "flightrt_contract": config.contract.model_dump_json(exclude_none=True),
    }
    saved = {"policy": policy} | {name: _adam(config.learning_rate, count) for name, count in optimizers.items()}
    return _zip({"data": json.dumps(attributes).encode()} | {f"{name}.pth": _torch(one) for name, one in saved.items()})


def _sequence(name: str, layers: Sequence[Layer]) -> _Tensors:
    """As an nn.Sequential names them, with an activation after each."""
    return {
        f"{name}.{2 * index}.{kind}": tensor
        for index, layer in enumerate(layers)
        for kind, tensor in zip(("weight", "bias"), layer, strict=True)
    }


def _adam(rate: float, tensors: int) -> dict[str, Any]:
    group = {"lr": rate, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0, "params": list(range(tensors))}
    return {"state": {}, "param_groups": [group]}


def _serialized(pickled: bytes) -> dict[str, str]:
    return {":serialized:": base64.b64encode(pickled).decode()}


def _zip(members: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member)
    return content.getvalue()


def _torch(value: Any) -> bytes:
    """What `torch.save` writes, with a float32 tensor for each array."""
    storages: list[bytes] = []
    members = {"data.pkl": _pickled(value, storages), "byteorder": b"little", "version": b"3\n"}
    members |= {f"data/{key}": storage for key, storage in enumerate(storages)}
    return _zip({f"archive/{name}": member for name, member in members.items()})


def _pickled(whole: Any, storages: list[bytes]) -> bytes:
    """In protocol 2. `pickle` itself names only those globals that it can import."""

    def opcodes(value: Any) -> bytes:
        match value:
            case _Global(module, name):
                return pickle.GLOBAL + f"{module}\n{name}\n".encode()
            case _Storage(key, size):
                return opcodes(("storage", _Global("torch", "FloatStorage"), key, "cpu", size)) + pickle.BINPERSID
            case np.ndarray():
                storage, numbers = _Storage(str(len(storages)), value.size), np.ascontiguousarray(value, "<f4")
                storages.append(numbers.tobytes())
                arguments: Any = storage, 0, value.shape, tuple(step // 4 for step in numbers.strides), False, {}
                return opcodes(_Global("torch._utils", "_rebuild_tensor_v2")) + opcodes(arguments) + pickle.REDUCE
            case tuple():
                return pickle.MARK + b"".join(map(opcodes, value)) + pickle.TUPLE
            case list():
                return pickle.EMPTY_LIST + b"".join(opcodes(item) + pickle.APPEND for item in value)
            case dict():
                return pickle.EMPTY_DICT + b"".join(opcodes(k) + opcodes(v) + pickle.SETITEM for k, v in value.items())
        return pickle.dumps(value, 2)[2:-1]

    return pickle.PROTO + b"\x02" + opcodes(whole) + pickle.STOP
