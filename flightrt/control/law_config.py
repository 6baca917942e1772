"""A user's own PID gains and envelopes. docs/safety.md describes the keys."""

import math
import os
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from flightrt.config import Config, Number, read_toml, validate
from flightrt.control import guard
from flightrt.control.guard import Envelope
from flightrt.control.pid import Gains
from flightrt.control.supervisor import Rules

MANUAL = "docs/safety.md"
type LawSource = str | os.PathLike[str] | Mapping[str, Any] | None

_Gain = Annotated[Number, Field(ge=0.1, le=50)] | None
_Share = Annotated[Number, Field(ge=0.01, le=0.9)] | None
_Length = Annotated[Number, Field(ge=0.02, le=50)] | None


class _Pid(Config):
    """The fields of `Gains`."""

    half_rise_s: Number | None = Field(default=None, ge=0.005, le=0.5)
    position_per_s: _Gain = None
    velocity_per_s: _Gain = None
    height_per_s: _Gain = None
    climb_per_s: _Gain = None
    attitude_per_s: _Gain = None
    max_speed_m_s: Number | None = Field(default=None, ge=0.1, le=20)
    max_rate_rad_s: Number | None = Field(default=None, ge=0.5, le=30)
    max_lean: Number | None = Field(default=None, ge=0.1, le=5)
    climb_share: _Share = None
    urgency_per_g: Number | None = Field(default=None, ge=0, le=5)
    braking_share: _Share = None
    height_weight: Number | None = Field(default=None, ge=1, le=100)


class _Limits(Config):
    """In the order of `Envelope`."""

    tilt_deg: Number | None = Field(default=None, ge=5, le=180)
    rate_rad_s: Number | None = Field(default=None, ge=0.2, le=50)
    height_m: _Length = None
    distance_m: _Length = None

    def over(self, otherwise: Envelope) -> Envelope:
        given = self.tilt_deg and math.radians(self.tilt_deg), self.rate_rad_s, self.height_m, self.distance_m
        return Envelope(*(limit or default for limit, default in zip(given, astuple(otherwise), strict=True)))


class _Envelopes(Config):
    hand_back: _Limits = Field(default_factory=_Limits)
    actor: _Limits = Field(default_factory=_Limits)
    outer: _Limits = Field(default_factory=_Limits)


class LawConfig(Config):
    format: Literal[1] = 1
    pid: _Pid = Field(default_factory=_Pid)
    envelopes: _Envelopes = Field(default_factory=_Envelopes)

    @model_validator(mode="after")
    def _envelopes_nest(self) -> Self:
        rules = self.rules()
        for inner, outer in (("hand_back", "actor"), ("actor", "outer")):
            limits = zip(_Limits.model_fields, *(astuple(getattr(rules, name)) for name in (inner, outer)), strict=True)
            for key, small, large in limits:
                if small >= large:
                    small, large = map(math.degrees if key == "tilt_deg" else float, (small, large))
                    raise ValueError(
                        f"envelopes.{inner}.{key} is {small:g}, and must be under envelopes.{outer}.{key}, {large:g}"
                    )
        return self

    @property
    def gains(self) -> Gains:
        return Gains(**self.pid.model_dump(exclude_none=True))

    def rules(self, fallback: bool = True) -> Rules:
        """A hand-back limit that is left out shrinks with the actor's, so that the actor never returns on the brink."""
        actor = self.envelopes.actor.over(guard.ACTOR)
        limits = zip(astuple(guard.HAND_BACK), astuple(actor), astuple(guard.ACTOR), strict=True)
        hand_back = Envelope(*(limit * min(given / usual, 1.0) for limit, given, usual in limits))
        return Rules(fallback, actor, self.envelopes.hand_back.over(hand_back), self.envelopes.outer.over(guard.OUTER))


def read_law(source: LawSource) -> LawConfig:
    """From a TOML file, or from a mapping of the same shape. None gives the defaults."""
    if source is None or isinstance(source, Mapping):
        return validate(LawConfig, dict(source or {}), "The law's settings", MANUAL)
    return validate(LawConfig, read_toml(Path(source), "law"), os.fspath(source), MANUAL)
