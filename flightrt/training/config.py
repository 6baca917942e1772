"""Every setting of a training run, and their presets. docs/training.md describes the keys."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, model_validator

from flightrt.config import UNSET, Config, Number, validate
from flightrt.errors import InputError
from flightrt.policies.action import Kind
from flightrt.policies.contract import Contract
from flightrt.training.envs.contracts import RATE_HZ, ActionKind, Version, make_contract
from flightrt.training.envs.foreign import bearable_wind, check_can_hover, on_airframe
from flightrt.training.envs.vehicles import Vehicles
from flightrt.vehicle.airframe import Airframe

MANUAL = "docs/training.md"
MAX_WIDTH = 1024
ROUND = 4
"""Steps of every environment between spells of learning. Longer spells of each keep the caches warm."""

type Algo = Literal["sac", "td3", "tad3", "ddpg"]
type Preset = Literal["quick", "study"]
Count = Annotated[int, Field(ge=1, strict=True)]
_Share = Annotated[Number, Field(gt=0, le=1)]
_Weight = Annotated[Number, Field(ge=0, le=100)]


def _later(default: float) -> Any:
    """A key that is stored only once it is changed, so that earlier runs keep their digests."""
    return Field(default=default, exclude_if=lambda value: value == default)


class Task(Config):
    """The episodes, and what earns reward in them."""

    format: Literal[1] = 1
    version: Version = 2
    """Of the observation and the action."""
    action: Kind
    airframe: Airframe
    own_contract: Contract | None = UNSET
    """In place of the built-in one."""
    vehicles: Vehicles = "wide"
    physics_hz: Literal[100, 150, 200, 250, 500] = 250
    path_share: Number = Field(default=0.0, ge=0, le=1, exclude_if=lambda share: not share)
    """Of the episodes, which follow a random path. The rest hover."""
    change_penalty: _Weight = 0.1
    rate_penalty: _Weight = 0.0
    rocking_penalty: _Weight = _later(0.03)
    heaving_penalty: _Weight = _later(0.06)
    yaw_penalty: _Weight = _later(1.0)
    speed_penalty: _Weight = _later(0.0)
    tilt_penalty: _Weight = _later(0.0)
    effort_penalty: _Weight = _later(0.0)
    headroom_penalty: _Weight = _later(0.3)
    penalty_cap: _Weight = _later(0.5)
    loss_penalty: _Weight = _later(5.0)
    far_reward: _Weight = _later(0.35)
    near_reward: _Weight = _later(0.35)
    exact_reward: _Weight = _later(0.3)
    height_reward: _Weight = _later(0.06)
    alive_reward: _Weight = _later(0.0)
    hints: bool = Field(default=True, strict=True)

    @model_validator(mode="after")
    def _vehicles_suit_action(self) -> Self:
        if self.action not in ((self.own_contract.action.kind,) if self.own_contract else _BY_ACTION):
            raise ValueError(f"action = {self.action!r} needs a contract with that kind of action")
        if self.action in ("rotors", "thrust_torques") and self.vehicles == "wide":
            raise ValueError(
                'an actor with no rate loop belongs to one airframe, so vehicles must be "near" or "exact"'
            )
        return self

    @property
    def contract(self) -> Contract:
        return self.own_contract or make_contract(cast(ActionKind, self.action), self.airframe, self.version)

    @property
    def wind_share(self) -> float:
        return bearable_wind(self.own_contract) if self.own_contract else 1.0


class TrainConfig(Task):
    algo: Algo
    steps: Count = Field(default=960_000, le=10**9)
    parent: str | None = UNSET
    """A digest of the weights that the run starts from. Up to the first checkpoint, only the critics then learn."""
    own_reward: str | None = UNSET
    """A digest of the file whose function gives the reward."""
    checkpoints: Count = Field(default=10, le=1000)
    environments: Count = Field(default=64, le=1024)
    gradient_steps: Count = Field(default=4, le=1024)
    learning_starts: int = Field(default=5_000, ge=0, strict=True)
    buffer_size: Count = Field(default=1_000_000, ge=1024, le=20_000_000)

    hidden: tuple[Annotated[Count, Field(le=MAX_WIDTH, multiple_of=4)], ...] = Field(
        default=(64, 64), min_length=1, max_length=4
    )
    critic_scale: Count = Field(default=1, le=8, exclude_if=lambda scale: scale == 1)
    """How many times as wide as the actor's the critics' layers are."""
    mirror: bool = Field(default=True, strict=True)
    batch_size: Count = Field(default=256, le=4096, multiple_of=32)
    learning_rate: _Share = 3e-3
    final_rate_share: _Share = 0.025
    actor_rate_share: _Share = 1.0
    gamma: Number = Field(default=0.975, gt=0, lt=1)
    n_steps: Count = Field(default=3, le=20)
    tau: _Share = 0.02
    huber: _Weight = 0.1
    policy_delay: Count = Field(default=2, le=100)
    averaging: _Share = 0.004

    noise: Literal["normal", "ou"] = "normal"
    noise_scale: _Weight = 0.0
    entropy: _Share = 0.01
    target_entropy: Number | Literal["fixed"] = -6.0
    target_noise: _Weight = 0.1
    target_noise_clip: _Weight = 0.25
    restraint: _Weight = 1e-3

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.steps < (least := self.checkpoints * self.environments * ROUND):
            raise ValueError(f"steps = {self.steps}, but so many checkpoints and environments need at least {least}")
        if self.steps <= self.learning_starts:
            raise ValueError(f"steps = {self.steps} ends before learning_starts = {self.learning_starts}")
        if self.parent and self.checkpoints < 2:
            raise ValueError("checkpoints must be 2 or more, since the first is the actor that --from gives")
        return self

    @property
    def checkpoint_steps(self) -> list[int]:
        """Evenly spaced, in whole rounds."""
        size = self.environments * ROUND
        rounds = -(-self.steps // size)
        return [rounds * (index + 1) // self.checkpoints * size for index in range(self.checkpoints)]

    @property
    def critic_hidden(self) -> list[int]:
        return [min(width * self.critic_scale, MAX_WIDTH) for width in self.hidden]

    @property
    def name(self) -> str:
        return f"{self.algo}-rotors" if self.action == "rotors" else self.algo

    @property
    def digest(self) -> str:
        return hashlib.sha256(
            self.model_dump_json(exclude={"version"} if self.version == 1 else None).encode()
        ).hexdigest()[:12]


_BY_ACTION: dict[ActionKind, dict[str, Any]] = {
    "thrust_rates": {"critic_scale": 2, "path_share": 0.3},
    "rotors": {
        "critic_scale": 2,
        "path_share": 0.1,
        "vehicles": "near",
        "change_penalty": 0.0,
        "steps": 2_560_000,
        "learning_rate": 4e-3,
        "target_entropy": -8.0,
    },
}
_DETERMINISTIC = {"noise_scale": 0.1}
_BY_ALGO: dict[Algo, dict[str, Any]] = {
    "sac": {},
    "td3": _DETERMINISTIC,
    "tad3": _DETERMINISTIC,
    "ddpg": {**_DETERMINISTIC, "policy_delay": 1, "target_noise": 0.0},
}

# The study's published settings, with none of the additions that it did not have.
_PLAIN = {
    "steps": 1_500_000,
    "checkpoints": 11,
    "buffer_size": 1_000_000,
    "learning_starts": 10_000,
    "hidden": (256, 256),
    "vehicles": "exact",
    "path_share": 0.0,
    "mirror": False,
    "critic_scale": 1,
    "hints": False,
    "n_steps": 1,
    "huber": 0.0,
    "restraint": 0.0,
    "averaging": 1.0,
    "final_rate_share": 1.0,
    "actor_rate_share": 1.0,
    "entropy": 0.01,
    "target_entropy": "fixed",
}
_COLUMNS = "learning_rate gamma tau batch_size noise noise_scale policy_delay target_noise target_noise_clip"
_STUDY: dict[Algo, tuple[Any, ...]] = {
    "sac": (1.49e-4, 0.9768, 0.0181, 128, "normal", 0.359, 1, 0.0, 0.0),
    "td3": (1.18e-3, 0.9771, 0.0152, 512, "ou", 0.051, 3, 0.266, 0.393),
    "tad3": (2.31e-3, 0.9771, 0.0195, 512, "ou", 0.152, 3, 0.153, 0.337),
}
# Those that are no longer the defaults. Repeating a command of that time must still carry its work on.
_FIRST_SHARED = {"gradient_steps": 2, "critic_scale": 1, "noise_scale": 0.2, "path_share": 0.0}
_FIRST_DEFAULTS: dict[ActionKind, dict[str, Any]] = {
    "thrust_rates": {
        "steps": 1_280_000,
        "change_penalty": 0.2,
        "rate_penalty": 3e-3,
        "learning_rate": 4e-3,
        "target_entropy": -2.0,
    },
    "rotors": {"rate_penalty": 3e-4, "learning_rate": 8e-3, "target_entropy": -4.0, "gamma": 0.95, "n_steps": 2},
}
_OPTIONS = {"own_contract": "--contract", "own_reward": "--reward"}
_BUFFER_VALUES = 50_000_000  # of the observations in the replay buffer, which then takes about 450 MB
_PARENTS = ("parent", "version", "hidden", "mirror")
_SAC_ONLY = ("entropy", "target_entropy")
_NOT_SAC = ("target_noise", "target_noise_clip", "restraint")


def make_config(
    algo: Algo,
    action: ActionKind | Contract,
    airframe: Airframe,
    preset: Preset = "quick",
    changes: Mapping[str, Any] | None = None,
    source: str = "The training settings",
    inherited: Mapping[str, Any] | None = None,
) -> TrainConfig:
    """The preset for this algorithm and action, with what is `inherited` from a parent, and `changes` from `source`."""
    for key in _OPTIONS.keys() & set(changes or ()):
        raise InputError(f"{source}: {key} cannot be set", f"Give {_OPTIONS[key]}")
    if preset == "study" and algo not in _STUDY:
        raise InputError(f"The study has no settings for {algo}", f"Give --algo one of {', '.join(_STUDY)}")
    settings = _defaults(action, airframe) | _BY_ALGO[algo]
    if preset == "study":
        settings |= _PLAIN | dict(zip(_COLUMNS.split(), _STUDY[algo], strict=True))
    settings |= inherited or {}
    chosen = {"algo": algo, "action": settings["action"], "airframe": airframe}
    config = validate(TrainConfig, settings | chosen | dict(changes or {}), source, MANUAL)
    for key in changes or ():
        if key in chosen and getattr(config, key) != chosen[key]:
            raise InputError(f"{source}: {key} is not the one that --{key} gives", f"Give the same --{key}")
        if key in (_PARENTS if inherited else ("parent",)) and getattr(config, key) != settings.get(key):
            raise InputError(f"{source}: {key} comes from the actor that --from gives", "Leave it out")
        if key in (_NOT_SAC if algo == "sac" else _SAC_ONLY):
            raise InputError(f"{source}: {key} has no effect on {algo}", "Leave it out")
    return config


def _defaults(action: ActionKind | Contract, airframe: Airframe) -> dict[str, Any]:
    if not isinstance(action, Contract):
        return _BY_ACTION.get(action, {}) | {"action": action}
    check_can_hover(contract := on_airframe(action, airframe))
    quicker = contract.rate_hz / RATE_HZ  # so that returns look as far ahead in seconds
    return _BY_ACTION["rotors" if contract.action.per_rotor else "thrust_rates"] | {
        "action": contract.action.kind,
        "own_contract": contract,
        "vehicles": "near",
        "gamma": round(TrainConfig.model_fields["gamma"].default ** (1 / quicker), 4),
        "n_steps": min(max(round(TrainConfig.model_fields["n_steps"].default * quicker), 1), 20),
        # It may be shown too little to tell that it is rocking, and a quicker actor changes less in a step.
        "change_penalty": round(min(0.1 * quicker, 1.0), 3),
        "rocking_penalty": 0.1,
        "rate_penalty": 0.0 if contract.observes("rates") else 0.05,
        "target_entropy": -2.0 * len(contract.action.used),
        "buffer_size": min(
            _BUFFER_VALUES // contract.observation_size, TrainConfig.model_fields["buffer_size"].default
        ),
        **({"vehicles": "exact", "path_share": 0.0} if bearable_wind(contract) < 0.5 else {}),
    }


def as_first_version(wanted: Mapping[str, Any], found: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that the command behind `wanted` gave in version 1, as far as the work `found` bears that out."""
    if wanted["own_contract"]:
        return dict(wanted)
    first = _FIRST_SHARED | _FIRST_DEFAULTS[wanted["action"]]
    now = make_config(wanted["algo"], wanted["action"], wanted["airframe"])
    kept = {key: found[key] for key in first if found[key] == first[key] and wanted[key] == getattr(now, key)}
    return {**wanted, **kept, "version": 1}


def make_task(action: ActionKind | Contract, airframe: Airframe, changes: Mapping[str, Any]) -> Task:
    settings = {key: value for key, value in _defaults(action, airframe).items() if key in Task.model_fields}
    return validate(Task, {**settings, **changes, "airframe": airframe}, "The environment", MANUAL)
