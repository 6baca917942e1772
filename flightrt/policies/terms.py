"""The terms that a contract's observation is made of."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from flightrt.config import UNSET, Config, Name, Number, Positive, Range

MAX_OBSERVATION_SIZE = 1024
AHEAD_S = (0.1, 0.2, 0.3, 0.4)
MAX_AHEAD_S, MAX_POINTS = 2.0, 32

type Frame = Literal["world", "body", "heading"]
type Vector = Literal[
    "position_error",
    "velocity",
    "absolute_position",
    "absolute_velocity",
    "rates",
    "disturbance",
    "specific_force",
    "ahead",
    "curve_ahead",
    "path_velocity",
    "path_acceleration",
    "path_jerk",
    "path_snap",
]
type Constant = Literal["thrust_to_weight", "max_angular_acceleration", "rate_half_rise", "rotor_lag"]
type Quantity = Literal[
    Vector,
    "up",
    "projected_gravity",
    "rotation_matrix",
    "quaternion",
    "euler",
    "action",
    "command",
    "thrust",
    "rotor_thrust",
    "angular_acceleration",
    "observer_lag",
    "heading_rate",
    "constant",
    Constant,
]
POINTS: tuple[Quantity, ...] = ("ahead", "curve_ahead")
OF_THE_PATH: tuple[Quantity, ...] = (
    *(*POINTS, "heading_rate", "absolute_position", "absolute_velocity"),
    *("path_velocity", "path_acceleration", "path_jerk", "path_snap"),
)
_SIZES = {"rotation_matrix": 9, "quaternion": 4, "command": 4, "angular_acceleration": 2}
_SIZES |= dict.fromkeys(("thrust", "observer_lag", "heading_rate", *get_args(Constant.__value__)), 1)
_QUANTITIES_SINCE_FORMAT_2 = (
    *("thrust", "angular_acceleration", "observer_lag", "rotor_lag", "projected_gravity", "constant"),
    *OF_THE_PATH,
)
_Time = Annotated[Number, Field(ge=0, le=MAX_AHEAD_S)]


class Term(Config):
    """One part of the observation. Its keys apply in the order in which they stand here."""

    quantity: Quantity
    frame: Frame | None = None
    value: Annotated[tuple[Number, ...], Field(min_length=1)] | None = UNSET
    """Of a constant."""
    times_s: Annotated[tuple[_Time, ...], Field(min_length=1, max_length=MAX_POINTS)] | None = UNSET
    """Of the points ahead, as given. `ahead_s` is the one to use."""
    elements: tuple[Annotated[int, Field(ge=0, strict=True)], ...] | None = Field(default=None, min_length=1)
    lowpass_s: Positive | None = None
    soft_limit: Positive | None = None
    clip: Range | None = None
    scale: Number | tuple[Number, ...] = 1.0
    offset: Number | tuple[Number, ...] = 0.0
    delay: Annotated[int, Field(ge=0, le=MAX_OBSERVATION_SIZE, strict=True)] | None = UNSET
    """How many training steps old its newest values are."""
    history: int = Field(default=1, ge=1, le=MAX_OBSERVATION_SIZE, strict=True)
    newest_first: bool = False
    stack: Name | None = UNSET
    """Neighbours with the same name here have their histories laid out by whole frames."""

    @field_validator("value", mode="before")
    @classmethod
    def _one_number_will_do(cls, value: object) -> object:
        return (value,) if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _keys_suit_quantity(self) -> Self:
        if self.quantity in get_args(Vector.__value__) and self.frame is None:
            raise ValueError(f'{self.quantity} needs frame = "world", "body" or "heading"')
        if self.quantity not in get_args(Vector.__value__) and self.frame is not None:
            raise ValueError(f"{self.quantity} takes no frame")
        if (self.quantity == "constant") != (self.value is not None):
            raise ValueError(f"{self.quantity} takes no value" if self.value else "a constant needs its value")
        if self.times_s and self.quantity not in POINTS:
            raise ValueError(f"times_s is for {' and '.join(POINTS)}")
        return self

    @property
    def ahead_s(self) -> tuple[float, ...]:
        return (self.times_s or AHEAD_S) if self.quantity in POINTS else ()

    @property
    def ages(self) -> range:
        """How many training steps old each of its copies is, in the observation's order."""
        ages = range(self.delay or 0, self.depth + 1)
        return ages if self.newest_first else ages[::-1]

    @property
    def depth(self) -> int:
        """How many earlier steps must be remembered."""
        return (self.delay or 0) + self.history - 1

    def size(self, outputs: int, rotors: int) -> int:
        """How many values its quantity has, before `elements` picks among them."""
        sizes = {"action": outputs, "rotor_thrust": rotors, "constant": len(self.value or ())}
        return 3 * len(self.ahead_s) or (sizes | _SIZES).get(self.quantity, 3)

    @property
    def since_format_2(self) -> list[str]:
        """What it uses that format 1 does not have."""
        later: list[str] = [self.quantity] * (self.quantity in _QUANTITIES_SINCE_FORMAT_2)
        later += ['frame = "heading"'] * (self.frame == "heading")
        return later + [key for key in ("delay", "stack") if getattr(self, key) is not None]
