"""The contract: what an actor's inputs and outputs mean. docs/contract.md describes every key."""

from functools import cache
from itertools import groupby
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from flightrt.config import UNSET, Config, Number
from flightrt.errors import InputError
from flightrt.policies.action import Action, Thrust
from flightrt.policies.terms import AHEAD_S, MAX_OBSERVATION_SIZE, MAX_POINTS, OF_THE_PATH, Quantity, Term
from flightrt.vehicle.airframe import Airframe, find_airframe
from flightrt.vehicle.allocation import NUMBERED

MANUAL = "docs/contract.md"
_MIN_TICKS_PER_HELD_STEP = 5


class Slot(NamedTuple):
    """One term's values from one training step, within the observation."""

    term: int
    """Its place in the contract's list."""
    age: int
    """In training steps."""
    start: int
    stop: int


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
        if self.action.names_rotors and set(self.action.used) not in ({*names}, {*NUMBERED[: len(names)]}):
            raise ValueError(f"action.outputs must list the rotors of {self.airframe.name}: {', '.join(names)}")
        for index, term in enumerate(self.observation):
            name, size = f"observation[{index}] ({term.quantity})", self._size(term)
            if term.elements and max(term.elements) >= size:
                raise ValueError(f"{name} has elements 0 to {size - 1}, and no {max(term.elements)}")
            for key, values in (("scale", term.scale), ("offset", term.offset)):
                if isinstance(values, tuple) and len(values) != self.width(term):
                    raise ValueError(f"{name} has {self.width(term)} elements, but its {key} has {len(values)}")
        if self.observation_size > MAX_OBSERVATION_SIZE:
            raise ValueError(f"the observation has {self.observation_size} values; the limit is {MAX_OBSERVATION_SIZE}")
        if (kept := sum(self.width(term) * (term.depth + 1) for term in self.observation)) > 2 * MAX_OBSERVATION_SIZE:
            raise ValueError(f"its delays make it remember {kept} values; the limit is {2 * MAX_OBSERVATION_SIZE}")
        if len(self.ahead_s) > MAX_POINTS:
            raise ValueError(f"its terms look ahead to {len(self.ahead_s)} times; the limit is {MAX_POINTS}")
        sizes = (self.observation_size, self.action_size)
        if any((len(example.observation), len(example.action)) != sizes for example in self.examples):
            raise ValueError("the examples do not have the sizes of the observation and the action")
        return self

    @model_validator(mode="after")
    def _has_the_keys_of_its_format(self) -> Self:
        later = [words for term in self.observation for words in term.since_format_2] + self.action.since_format_2
        later += [key for key in ("feed_forward", "paced_half_rise_s") if getattr(self, key) is not None]
        if later and self.format == 1:
            raise ValueError(f"{later[0]} needs format = 2")
        if self.paced_half_rise_s and self.action.kind != "thrust_rates":
            raise ValueError("paced_half_rise_s is for a thrust_rates action, since no other can be slowed down")
        return self

    @model_validator(mode="after")
    def _stacks_are_whole(self) -> Self:
        names = [name for name, _ in groupby(term.stack for term in self.observation) if name]
        for name in dict.fromkeys(names):
            if names.count(name) > 1:
                raise ValueError(f"the terms of the stack {name!r} must stand next to each other")
            if len({(term.history, term.newest_first) for term in self.observation if term.stack == name}) > 1:
                raise ValueError(f"the terms of the stack {name!r} need the same history and newest_first")
        return self

    def observes(self, *quantities: Quantity) -> bool:
        return any(term.quantity in quantities for term in self.observation)

    @property
    def is_fed_forward(self) -> bool:
        """Unless the contract says, an actor that is told of the path follows it by itself."""
        return not self.observes(*OF_THE_PATH) if self.feed_forward is None else self.feed_forward

    @property
    def ahead_s(self) -> tuple[float, ...]:
        """The times of the points ahead that a reference must hold."""
        return tuple(sorted({time_s for term in self.observation for time_s in term.ahead_s})) or AHEAD_S

    @property
    def layout(self) -> list[Slot]:
        """The observation from start to end."""
        slots: list[Slot] = []
        for _, stack in groupby(enumerate(self.observation), lambda each: each[1].stack or each[0]):
            for frame in zip(*([(index, age) for age in term.ages] for index, term in stack), strict=True):
                for index, age in frame:
                    start = slots[-1].stop if slots else 0
                    slots.append(Slot(index, age, start, start + self.width(self.observation[index])))
        return slots

    def _size(self, term: Term) -> int:
        return term.size(self.action_size, self.airframe.rotor_count)

    def width(self, term: Term) -> int:
        """How many values `term` has at one instant."""
        return len(term.elements) if term.elements else self._size(term)

    @property
    def observation_size(self) -> int:
        return sum(self.width(term) * term.history for term in self.observation)

    @property
    def action_size(self) -> int:
        return len(self.action.outputs)

    def check_airframe(self, airframe: Airframe) -> None:
        """An actor that commands or observes single rotors knows them by their places and spins."""
        own, other = self.airframe.allocation, airframe.allocation
        if (self.action.names_rotors or self.observes("rotor_thrust")) and not own.is_like(other):
            raise InputError(
                f"This actor {'commands' if self.action.names_rotors else 'observes'} each rotor of the frame that it "
                f"was trained on ({own}, clockwise from the nose), and {airframe.name} is another frame ({other})",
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
