"""The action of a contract: what each of an actor's outputs asks for."""

import math
from typing import Annotated, Literal, NamedTuple, Self, cast

from pydantic import Discriminator, Field, Tag, model_validator

from flightrt.config import UNSET, Config, Number, Positive, Range
from flightrt.policies.terms import Frame
from flightrt.vehicle.allocation import CORNERS, NUMBERED

AXES, DIRECTIONS = ("roll", "pitch", "yaw"), ("x", "y", "z")
UNUSED = "unused"
_MAX_OUTPUTS = 16
_MAX_RATE_RAD_S = 35.0

type Kind = Literal["thrust_rates", "rotors", "thrust_torques", "thrust_attitude", "velocity", "acceleration", "thrust"]
type Output = Literal[
    "thrust",
    "roll",
    "pitch",
    "yaw",
    "x",
    "y",
    "z",
    "speed",
    "unused",
    "front_right",
    "back_right",
    "back_left",
    "front_left",
    "rotor_1",
    "rotor_2",
    "rotor_3",
    "rotor_4",
    "rotor_5",
    "rotor_6",
    "rotor_7",
    "rotor_8",
]


class _Rule(NamedTuple):
    needs: tuple[str, ...]
    may_have: tuple[str, ...] = ()
    """These two are outputs."""
    tops: str | None = None
    """The key that says what the top of each axis's range asks for."""
    most: float = 0.0
    keys: tuple[str, ...] = ("thrust",)
    """The other keys that it takes."""


_TURNS = ("thrust", "roll", "pitch")
_CASCADE = ("frame", "rates_rad_s", "attitude_per_s", "velocity_per_s")
_RULES: dict[Kind, _Rule] = {
    "thrust_rates": _Rule(_TURNS, ("yaw",), "rates_rad_s", _MAX_RATE_RAD_S),
    "thrust_torques": _Rule(_TURNS, ("yaw",), "torques_n_m", 1000.0),
    "thrust_attitude": _Rule(_TURNS, ("yaw",), "angles_rad", 3.15, ("thrust", "rates_rad_s", "attitude_per_s")),
    "velocity": _Rule((), (*DIRECTIONS, "speed", "yaw"), "velocity_m_s", 100.0, _CASCADE),
    "acceleration": _Rule((), (*DIRECTIONS, "yaw"), "acceleration_m_s2", 100.0, _CASCADE),
    "thrust": _Rule(("thrust",)),
    "rotors": _Rule((), keys=("thrust", "balanced")),
}
_OF_A_KIND = sorted({key for rule in _RULES.values() for key in (rule.tops, *rule.keys) if key})
_Gain = Annotated[Number, Field(ge=0.1, le=50)]
_Ranges = Annotated[
    Annotated[Range, Tag("tuple[one]")] | Annotated[tuple[Range, ...], Tag("tuple[each]")],
    Discriminator(lambda given: "tuple[each]" if _is_nested(given) else "tuple[one]"),
]


def _is_nested(given: object) -> bool:
    return isinstance(given, list | tuple) and any(isinstance(part, list | tuple) for part in given)


class Thrust(Config):
    """What the ends of the action's range mean: for each rotor, or for all together."""

    unit: Literal["weight", "newtons", "newtons_above_hover", "full_thrust", "hover_speed", "full_speed"]
    range: Range
    fit_to_vehicle: bool = False
    """Lower the top of the range to what the vehicle has, so that none of the action's range is dead."""
    slope: Positive | None = UNSET
    """Bend the scale as a transmitter's expo does. Its middle is a hover, with this slope in weights a half-range."""

    @model_validator(mode="after")
    def _speed_is_positive(self) -> Self:
        if self.unit.endswith("speed") and self.range[0] < 0:
            raise ValueError("a range of rotor speeds cannot start below 0")
        if self.slope and self.unit != "weight":
            raise ValueError('slope needs unit = "weight"')
        return self


class Action(Config):
    kind: Kind
    outputs: tuple[Output, ...] = Field(max_length=_MAX_OUTPUTS)
    squash: Literal["tanh"] | None = UNSET
    """Applied to the network's outputs first, where the trainer's environment did that and not its network."""
    range: _Ranges = (-1.0, 1.0)
    """As given: one for all, or one for each output. `bounds` is the one to use."""
    thrust: Thrust | None = UNSET
    rates_rad_s: tuple[Number, ...] = ()
    torques_n_m: tuple[Number, ...] | None = UNSET
    angles_rad: tuple[Number, ...] | None = UNSET
    velocity_m_s: tuple[Number, ...] | None = UNSET
    acceleration_m_s2: tuple[Number, ...] | None = UNSET
    """These five are what the top of each axis's range asks for. A negative one reverses that axis."""
    frame: Frame | None = UNSET
    """Of a velocity or an acceleration."""
    attitude_per_s: _Gain | None = UNSET
    velocity_per_s: _Gain | None = UNSET
    """These two replace gains of the cascade that closes the action, to match the trainer's own loops."""
    balanced: Literal[True] | None = UNSET
    """The law scales each rotor against the imbalance that it observes, so that the actor meets a balanced vehicle."""

    @property
    def per_rotor(self) -> bool:
        """No rate loop comes after the actor, so the vehicle must be flown by a command's rotors."""
        return self.kind in ("rotors", "thrust_torques")

    @property
    def names_rotors(self) -> bool:
        return self.kind == "rotors"

    @property
    def commanded(self) -> str:
        """What a `per_rotor` action commands, in words."""
        return "each rotor" if self.names_rotors else "torques"

    @property
    def steers_yaw(self) -> bool:
        return self.names_rotors or "yaw" in self.outputs

    @property
    def bounds(self) -> tuple[tuple[float, float], ...]:
        """What each output is clipped to, after any `squash`."""
        ranges = self.range if _is_nested(self.range) else (self.range,) * len(self.outputs)
        return cast(tuple[tuple[float, float], ...], ranges)

    @property
    def network_bounds(self) -> tuple[tuple[float, float], ...]:
        """The same before any `squash`: past these, a change in the network's output changes nothing."""
        if not self.squash:
            return self.bounds
        return tuple((_unsquashed(low), _unsquashed(high)) for low, high in self.bounds)

    @property
    def tops_key(self) -> str | None:
        """The key that scales its axes."""
        return _RULES[self.kind].tops

    @property
    def yaws_by_rate(self) -> bool:
        return "yaw" in self.outputs and bool(self.rates_rad_s)

    @property
    def axes(self) -> list[str]:
        """The outputs whose middle asks for nothing, in the order of `tops`."""
        return [name for name in (*DIRECTIONS, *AXES) if name in self.outputs]

    @property
    def tops(self) -> dict[str, float]:
        """What each of `axes` asks for at the top of its range."""
        own = getattr(self, self.tops_key) if self.tops_key not in (None, "rates_rad_s") else ()
        return dict(zip(self.axes, (*own, *self.rates_rad_s), strict=True))

    @property
    def used(self) -> list[Output]:
        return [name for name in self.outputs if name != UNUSED]

    @property
    def rotor_indices(self) -> list[int]:
        """Of an action that names rotors: the airframe's rotor that each of `used` drives."""
        return [(CORNERS if name in CORNERS else NUMBERED).index(name) for name in self.used]

    @property
    def since_format_2(self) -> list[str]:
        """What it uses that format 1 does not have."""
        later = {
            f'kind = "{self.kind}"': self.kind not in ("thrust_rates", "rotors"),
            "a range for each output": _is_nested(self.range),
            "an unused output": UNUSED in self.outputs,
            "squash": self.squash,
            "slope": self.thrust and self.thrust.slope,
            "balanced": self.balanced,
        }
        return [words for words, is_used in later.items() if is_used]

    @model_validator(mode="after")
    def _outputs_suit_kind(self) -> Self:
        rule, used = _RULES[self.kind], self.used
        if self.names_rotors:
            if sorted(used) not in (sorted(CORNERS), list(NUMBERED[: len(used)])) or self.rates_rad_s:
                raise ValueError(
                    f"a per-rotor action lists each of {', '.join(CORNERS)} once, or each of rotor_1, rotor_2 "
                    "and so on, and no rates"
                )
        elif len({*used}) < len(used) or not {*rule.needs} <= {*used} <= {*rule.needs, *rule.may_have}:
            parts = ", ".join(rule.needs), ", ".join(rule.may_have)
            listed = " and perhaps ".join(parts) if all(parts) else parts[0] or f"some of {parts[1]}"
            raise ValueError(f"a {self.kind} action lists {listed}, once each")
        elif not (rule.needs or {*used} & {*DIRECTIONS}):
            raise ValueError(f"a {self.kind} action needs at least one of x, y and z")
        if len(self.bounds) != len(self.outputs):
            raise ValueError(f"range needs one [low, high] for all, or one for each of the {len(self.outputs)} outputs")
        if self.squash and any(abs(end) > 1 for ends in self.bounds for end in ends):
            raise ValueError("range applies after squash, so it must lie within [-1, 1]")
        return self

    @model_validator(mode="after")
    def _keys_suit_kind(self) -> Self:
        rule = _RULES[self.kind]
        if self.balanced and not self.names_rotors:
            raise ValueError("balanced is for a per-rotor action: the law already balances any other")
        for key in _OF_A_KIND:
            if getattr(self, key) not in (None, ()) and key not in (rule.tops, *rule.keys):
                raise ValueError(f"a {self.kind} action takes no {key}")
            if getattr(self, key) is None and key in ("thrust", "frame") and key in rule.keys:
                raise ValueError(f"{key} is missing, and a {self.kind} action needs it")
        axes = self.axes
        # Under an attitude, yaw is an angle unless it is given a rate.
        if "rates_rad_s" in rule.keys and "yaw" in axes and (self.rates_rad_s or not rule.needs):
            _check_tops("rates_rad_s", self.rates_rad_s, [axes.pop()], _MAX_RATE_RAD_S)
        elif "rates_rad_s" in rule.keys and self.rates_rad_s:
            raise ValueError(f"in a {self.kind} action rates_rad_s is for yaw, which outputs does not list")
        if rule.tops:
            _check_tops(rule.tops, getattr(self, rule.tops) or (), axes, rule.most)
        return self


def _check_tops(key: str, tops: tuple[float, ...], axes: list[str], most: float) -> None:
    if len(tops) != len(axes) or not all(1e-9 <= abs(top) <= most for top in tops):
        values = "1 value" if len(axes) == 1 else f"{len(axes)} values"
        raise ValueError(f"{key} needs {values} ({', '.join(axes)}), none 0 and none past {most:g}")


def _unsquashed(value: float) -> float:
    return math.atanh(value) if abs(value) < 1 else math.copysign(math.inf, value)
