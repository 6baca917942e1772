"""The contract: what an actor's inputs and outputs mean. docs/contract.md describes every key."""

from functools import cache
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from flightrt.config import UNSET, Config, Number, Positive
from flightrt.errors import InputError
from flightrt.vehicle.airframe import Airframe, find_airframe
from flightrt.vehicle.allocation import CORNERS, NUMBERED

MANUAL = "docs/contract.md"
MAX_OBSERVATION_SIZE = 1024
_MIN_TICKS_PER_HELD_STEP = 5

type Vector = Literal[
    "position_error",
    "velocity",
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
    Constant,
]
_SIZES = {
    "ahead": 12,
    "curve_ahead": 12,
    "rotation_matrix": 9,
    "quaternion": 4,
    "command": 4,
    "angular_acceleration": 2,
}
_SIZES |= dict.fromkeys(("thrust", "observer_lag", "heading_rate", *get_args(Constant.__value__)), 1)
OF_THE_PATH: tuple[Quantity, ...] = (
    *("ahead", "curve_ahead", "heading_rate"),
    *("path_velocity", "path_acceleration", "path_jerk", "path_snap"),
)
_QUANTITIES_SINCE_FORMAT_2 = ("thrust", "angular_acceleration", "observer_lag", "rotor_lag", *OF_THE_PATH)


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[1] - bounds[0] < 1e-6 * max(1, *map(abs, bounds)):
        raise ValueError(f"{list(bounds)} must go from low to high")
    return bounds


type Range = Annotated[tuple[Number, Number], AfterValidator(_rising)]


class Term(Config):
    """One part of the observation. Its keys apply in the order in which they stand here."""

    quantity: Quantity
    frame: Literal["world", "body"] | None = None
    elements: tuple[Annotated[int, Field(ge=0, strict=True)], ...] | None = Field(default=None, min_length=1)
    lowpass_s: Positive | None = None
    soft_limit: Positive | None = None
    clip: Range | None = None
    scale: Number | tuple[Number, ...] = 1.0
    offset: Number | tuple[Number, ...] = 0.0
    history: int = Field(default=1, ge=1, le=MAX_OBSERVATION_SIZE, strict=True)
    newest_first: bool = False

    @model_validator(mode="after")
    def _frame_suits_quantity(self) -> Self:
        if self.quantity in get_args(Vector.__value__) and self.frame is None:
            raise ValueError(f'{self.quantity} needs frame = "world" or "body"')
        if self.quantity not in get_args(Vector.__value__) and self.frame is not None:
            raise ValueError(f"{self.quantity} takes no frame")
        return self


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
    kind: Literal["thrust_rates", "rotors"]
    outputs: tuple[
        Literal[
            "thrust",
            "roll",
            "pitch",
            "yaw",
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
        ],
        ...,
    ]
    range: Range = (-1.0, 1.0)
    thrust: Thrust
    rates_rad_s: tuple[Number, ...] = ()
    """The roll, pitch and perhaps yaw rate at the top of the range. A negative one reverses that axis."""
    balanced: Literal[True] | None = UNSET
    """The law scales each rotor against the imbalance that it observes, so that the actor meets a balanced vehicle."""

    @property
    def per_rotor(self) -> bool:
        return self.kind == "rotors"

    @property
    def steers_yaw(self) -> bool:
        return self.per_rotor or "yaw" in self.outputs

    @property
    def rotor_indices(self) -> list[int]:
        """Of a per-rotor action: the airframe's rotor that each output drives."""
        return [(CORNERS if name in CORNERS else NUMBERED).index(name) for name in self.outputs]

    @model_validator(mode="after")
    def _outputs_suit_kind(self) -> Self:
        if self.per_rotor:
            namings = sorted(CORNERS), list(NUMBERED[: len(self.outputs)])
            if sorted(self.outputs) not in namings or self.rates_rad_s:
                raise ValueError(
                    f"a per-rotor action lists each of {', '.join(CORNERS)} once, or each of rotor_1, rotor_2 "
                    "and so on, and no rates"
                )
        elif self.balanced:
            raise ValueError("balanced is for a per-rotor action: the rate loop already balances any other")
        elif sorted(self.outputs) not in (["pitch", "roll", "thrust"], ["pitch", "roll", "thrust", "yaw"]):
            raise ValueError("a thrust_rates action lists thrust, roll, pitch and perhaps yaw, once each")
        elif len(self.rates_rad_s) != len(self.outputs) - 1 or not all(0 < abs(r) <= 35 for r in self.rates_rad_s):
            raise ValueError(f"rates_rad_s needs {len(self.outputs) - 1} rates, none 0 and none past 35 rad/s")
        return self


class Example(Config):
    observation: tuple[float, ...]
    action: tuple[float, ...]


class Contract(Config):
    format: Literal[1, 2] = 1
    rate_hz: Number = Field(ge=1, le=2000)
    """The rate that the actor was trained at."""
    hold: bool = Field(default=False, strict=True)
    """Hold each observation, and so each action, for a whole training step, for an actor that relies on that."""
    paced_half_rise_s: Annotated[Number, Field(ge=0.005, le=0.5)] | None = UNSET
    """On a slower rate loop than this, the actor is shown the vehicle on a clock that is slowed to match."""
    feed_forward: Annotated[bool, Field(strict=True)] | None = UNSET
    """The actor flies in the path's frame, and the law adds what the path asks. See `is_fed_forward`."""
    airframe: Airframe
    observation: tuple[Term, ...] = Field(min_length=1)
    action: Action
    examples: tuple[Example, ...] = Field(default=(), max_length=64)
    """Consecutive steps from a reset, replayed at load."""

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        names = self.airframe.allocation.names
        if self.action.per_rotor and set(self.action.outputs) not in ({*names}, {*NUMBERED[: len(names)]}):
            raise ValueError(f"action.outputs must list the rotors of {self.airframe.name}: {', '.join(names)}")
        for index, term in enumerate(self.observation):
            name, size = f"observation[{index}] ({term.quantity})", self._size(term.quantity)
            if term.elements and max(term.elements) >= size:
                raise ValueError(f"{name} has elements 0 to {size - 1}, and no {max(term.elements)}")
            for key, values in (("scale", term.scale), ("offset", term.offset)):
                if isinstance(values, tuple) and len(values) != self.width(term):
                    raise ValueError(f"{name} has {self.width(term)} elements, but its {key} has {len(values)}")
        if self.observation_size > MAX_OBSERVATION_SIZE:
            raise ValueError(f"the observation has {self.observation_size} values; the limit is {MAX_OBSERVATION_SIZE}")
        sizes = (self.observation_size, self.action_size)
        if any((len(example.observation), len(example.action)) != sizes for example in self.examples):
            raise ValueError("the examples do not have the sizes of the observation and the action")
        return self

    @model_validator(mode="after")
    def _has_the_keys_of_its_format(self) -> Self:
        later: list[str] = [term.quantity for term in self.observation if term.quantity in _QUANTITIES_SINCE_FORMAT_2]
        keys = {"slope": self.action.thrust.slope, "balanced": self.action.balanced}
        later += ["feed_forward"] * (self.feed_forward is not None)
        later += [key for key, value in (keys | {"paced_half_rise_s": self.paced_half_rise_s}).items() if value]
        if later and self.format == 1:
            raise ValueError(f"{later[0]} needs format = 2")
        if self.paced_half_rise_s and self.action.per_rotor:
            raise ValueError("paced_half_rise_s is for a thrust_rates action, since rotors cannot be slowed down")
        return self

    def observes(self, *quantities: Quantity) -> bool:
        return any(term.quantity in quantities for term in self.observation)

    @property
    def is_fed_forward(self) -> bool:
        """Unless the contract says, an actor that is told of the path follows it by itself."""
        return not self.observes(*OF_THE_PATH) if self.feed_forward is None else self.feed_forward

    def _size(self, quantity: Quantity) -> int:
        return ({"action": self.action_size, "rotor_thrust": self.airframe.rotor_count} | _SIZES).get(quantity, 3)

    def width(self, term: Term) -> int:
        """How many values `term` has at one instant."""
        return len(term.elements) if term.elements else self._size(term.quantity)

    @property
    def observation_size(self) -> int:
        return sum(self.width(term) * term.history for term in self.observation)

    @property
    def action_size(self) -> int:
        return len(self.action.outputs)

    def check_airframe(self, airframe: Airframe) -> None:
        """An actor that commands or observes single rotors knows them by their places and spins."""
        own, other = self.airframe.allocation, airframe.allocation
        if (self.action.per_rotor or self.observes("rotor_thrust")) and not own.is_like(other):
            raise InputError(
                f"This actor {'commands' if self.action.per_rotor else 'observes'} each rotor of the frame that it was "
                f"trained on ({own}, clockwise from the nose), and {airframe.name} is another frame ({other})",
                "Fly a thrust-and-rates actor such as sac.onnx, or train a per-rotor one for this airframe. "
                "If the frame is the same, list its rotors in that order",
            )

    def suits(self, rate_hz: float) -> bool:
        """Whether a loop at `rate_hz` can carry the actor. Held steps must also come out close to even in length."""
        ticks_per_step = rate_hz / self.rate_hz
        is_even = ticks_per_step >= _MIN_TICKS_PER_HELD_STEP or abs(ticks_per_step - round(ticks_per_step)) < 0.01
        return ticks_per_step >= 1 and (is_even or not self.hold)

    def check_rate(self, rate_hz: float) -> None:
        trained_hz = self.rate_hz
        if not self.suits(rate_hz):
            held = f"a multiple of {trained_hz:g}, or at least {_MIN_TICKS_PER_HELD_STEP * trained_hz:g}"
            raise InputError(
                f"A loop at {rate_hz:g} Hz cannot carry an actor that was trained at {trained_hz:g} Hz",
                f"Give --rate {held if self.hold else f'at least {trained_hz:g}'}",
            )

    def __str__(self) -> str:
        from flightrt.policies.wording import describe_contract  # which imports this module

        return describe_contract(self)


@cache
def pid_contract() -> Contract:
    """What the flight law is traced for when there is no actor."""
    return Contract(
        rate_hz=1.0,
        airframe=find_airframe("crazyflie"),
        observation=(Term(quantity="up"),),
        action=Action(
            kind="thrust_rates",
            outputs=("thrust", "roll", "pitch"),
            thrust=Thrust(unit="full_thrust", range=(0.0, 1.0)),
            rates_rad_s=(1.0, 1.0),
        ),
    )
