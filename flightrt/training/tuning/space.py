"""The settings that a study varies, and the values that each may take."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self, cast

from pydantic import Field, JsonValue, model_validator

from flightrt.config import Config, Number, validate
from flightrt.errors import InputError
from flightrt.training.config import MANUAL, TrainConfig, make_config
from flightrt.training.envs.contracts import ActionKind

type Settings = dict[str, JsonValue]

NOT_SEARCHED = ("format", "algo", "action", "airframe", "steps", "checkpoints")


class Dimension(Config):
    low: Number | None = None
    high: Number | None = None
    log: bool = Field(default=False, strict=True)
    choices: tuple[JsonValue, ...] = Field(default=(), max_length=100)

    @model_validator(mode="after")
    def _is_a_range_or_a_list(self) -> Self:
        if self.choices:
            if (self.low, self.high, self.log) != (None, None, False):
                raise ValueError("give either choices, or low and high")
        elif self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("give choices, or a low that is less than a high")
        elif self.log and self.low <= 0:
            raise ValueError("with log, low must be above 0")
        return self

    @property
    def bounds(self) -> tuple[float, float]:
        assert self.low is not None and self.high is not None
        return self.low, self.high

    def distance(self, one: Any, other: Any) -> float:
        """From 0 to 1. Numbers to choose from count by their order, and other choices are alike or not."""
        if not self.choices:
            scale = math.log if self.log else float
            low, high = self.bounds
            return abs(scale(one) - scale(other)) / (scale(high) - scale(low))
        numbers = sorted({choice for choice in self.choices if isinstance(choice, int | float)})
        if one != other and one in numbers and other in numbers:
            return abs(numbers.index(one) - numbers.index(other)) / (len(numbers) - 1)
        return float(one != other)


def is_whole(key: str) -> bool:
    return TrainConfig.model_fields[key].annotation is int


def usual_space(config: TrainConfig) -> dict[str, Dimension]:
    space = {
        "learning_rate": Dimension(low=1e-4, high=1e-2, log=True),
        "gamma": Dimension(low=0.95, high=0.995),
        "tau": Dimension(low=0.005, high=0.05, log=True),
        "batch_size": Dimension(choices=(128, 256, 512)),
        "n_steps": Dimension(low=1, high=5),
        "noise": Dimension(choices=("normal", "ou")),
        "noise_scale": Dimension(low=0.0 if config.algo == "sac" else 0.05, high=0.4),
    }
    if config.algo != "ddpg":
        space["policy_delay"] = Dimension(low=1, high=3)
    if config.algo in ("td3", "tad3"):
        space["target_noise"] = Dimension(low=0.05, high=0.3)
        space["target_noise_clip"] = Dimension(low=0.1, high=0.5)
    if config.algo == "sac":
        space["entropy"] = Dimension(low=1e-3, high=0.1, log=True)
        if config.target_entropy != "fixed":
            space["target_entropy"] = Dimension(low=-6.0, high=-1.0)
    return space


def check_space(space: Mapping[str, Dimension], config: TrainConfig, source: str) -> None:
    """Refuse now whatever value training would refuse in the middle of the study."""
    base = departures(config)
    for key, dimension in space.items():
        values: tuple[Any, ...] = dimension.choices or dimension.bounds
        if not dimension.choices and key in TrainConfig.model_fields and is_whole(key):
            values = tuple(int(value) if value.is_integer() else value for value in (*values, values[0] + 1))
        for value in values:
            from_preset(config, base | {key: value}, source)


def revise(config: TrainConfig, settings: Mapping[str, Any]) -> TrainConfig:
    return validate(TrainConfig, {**dict(config), **settings}, "The study's settings", MANUAL)


def departures(config: TrainConfig) -> dict[str, Any]:
    """What `flightrt train` must be told, to make `config` of its default preset."""
    plain, found = dict(from_preset(config, {})), {}
    for key, value in config:
        if value != plain[key]:
            with suppress(InputError):  # a key that this algorithm ignores is refused, whatever its value
                from_preset(config, {key: plain[key]})
                found[key] = value
    return found


def from_preset(like: TrainConfig, changes: Mapping[str, Any], source: str = "The study's settings") -> TrainConfig:
    return make_config(
        like.algo, like.own_contract or cast(ActionKind, like.action), like.airframe, changes=changes, source=source
    )
