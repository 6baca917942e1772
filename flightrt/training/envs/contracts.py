"""What an actor sees and does. It needs only attitude, rates, position and velocity, which every autopilot sends."""

from typing import Literal, get_args

from flightrt.policies.action import Action, Thrust
from flightrt.policies.contract import Contract
from flightrt.policies.terms import Term
from flightrt.vehicle.airframe import Airframe

type ActionKind = Literal["thrust_rates", "rotors"]
type Version = Literal[1, 2]

RATE_HZ = 50.0
PACED_HALF_RISE_S = 0.14
HALF_RISE_S = 0.06
"""Of the rate loop that the observation's scales suit."""
THRUST_TO_WEIGHT = (1.3, 10.0)
ROTOR_LAG_S = (0.005, 0.15)
_LEAST_TOP = 2.5  # weights. An actor that was trained on a weak vehicle may fly a stronger one.


def make_contract(action: ActionKind, airframe: Airframe, version: Version = 2) -> Contract:
    if version == 1:
        return _first_contract(action, airframe)
    thrust = Thrust(
        unit="weight",
        range=(0.0 if action == "rotors" else 0.2, round(max(airframe.thrust_to_weight, _LEAST_TOP), 2)),
        fit_to_vehicle=True,
        slope=0.6 if action == "rotors" else 0.5,
    )
    observer_lag = Term(quantity="observer_lag", clip=(0.0, 0.1), scale=20.0, offset=-1.0)
    if action == "rotors":
        pace = round(min(HALF_RISE_S / airframe.own_half_rise_s, 1.0), 2)
        return Contract(
            format=2,
            rate_hz=RATE_HZ,
            feed_forward=True,
            airframe=airframe,
            observation=(*_motion(pace), *_ROTORS, observer_lag, _AHEAD),
            action=Action(kind=action, outputs=airframe.allocation.names, thrust=thrust, balanced=True),  # type: ignore[arg-type]
        )
    return Contract(
        format=2,
        rate_hz=RATE_HZ,
        paced_half_rise_s=PACED_HALF_RISE_S,
        feed_forward=True,
        airframe=airframe,
        observation=(
            *_motion(1.0),
            *_RECENT,
            Term(quantity="angular_acceleration", soft_limit=100.0, scale=0.04),
            Term(quantity="thrust", scale=2.5),
            observer_lag,
            Term(quantity="thrust_to_weight", clip=(1.3, 2.5), scale=1.5, offset=-2.7),
            Term(quantity="max_angular_acceleration", clip=(15.0, 160.0), scale=0.015, offset=-1.5),
            Term(quantity="rate_half_rise", clip=(0.025, PACED_HALF_RISE_S), scale=30.0, offset=-2.1),
            Term(quantity="rotor_lag", clip=(0.0, ROTOR_LAG_S[1]), scale=16.0, offset=-1.1),
            _AHEAD,
        ),
        action=Action(kind=action, outputs=("thrust", "roll", "pitch"), thrust=thrust, rates_rad_s=(7.0, 7.0)),
    )


def built_in_version(contract: Contract) -> Version | None:
    """Which `make_contract` gave it, if any did."""
    bare, kind = contract.model_copy(update={"examples": ()}), contract.action.kind
    versions: tuple[Version, ...] = get_args(Version.__value__)
    if kind != "thrust_rates" and kind != "rotors":
        return None
    return next((version for version in versions if make_contract(kind, bare.airframe, version) == bare), None)


def _motion(pace: float) -> tuple[Term, ...]:
    return (
        Term(quantity="position_error", frame="body", soft_limit=0.25 / pace**2, scale=6.0 * pace**2),
        Term(quantity="velocity", frame="body", soft_limit=3.0 / pace, scale=2.0 * pace),
        Term(quantity="up", scale=2.5),
        Term(quantity="rates", frame="body", scale=0.3 / pace),
        Term(quantity="disturbance", frame="body", scale=0.3),
    )


# Where the path will be in 0.2 and 0.4 s.
_AHEAD = Term(
    quantity="curve_ahead", frame="body", elements=(3, 4, 5, 9, 10, 11), soft_limit=0.1, scale=(0.6,) * 3 + (0.1,) * 3
)
_RECENT = (
    Term(quantity="command", elements=(0, 1, 2), lowpass_s=0.02, scale=(2.5, 0.3, 0.3)),
    Term(quantity="command", elements=(0, 1, 2), lowpass_s=0.06, scale=(2.5, 0.3, 0.3)),
    Term(quantity="rates", frame="body", elements=(0, 1), lowpass_s=0.03, scale=0.3),
)
_ROTORS = (Term(quantity="rotor_thrust", scale=3.0), Term(quantity="euler", elements=(2,), soft_limit=1.0))


def _first_contract(action: ActionKind, airframe: Airframe) -> Contract:
    """That of the runs and studies which 0.1.0 stored. Their weights and transitions mean nothing without it."""
    if action == "rotors":
        thrust = Thrust(unit="weight", range=(0.25, 1.75), fit_to_vehicle=True)
        spec = Action(kind=action, outputs=airframe.allocation.names, thrust=thrust)  # type: ignore[arg-type]
        return Contract(rate_hz=RATE_HZ, airframe=airframe, observation=(*_motion(1.0), *_ROTORS), action=spec)
    vehicle = (
        Term(quantity="thrust_to_weight", clip=(1.3, 2.5), scale=1.5, offset=-2.7),
        Term(quantity="max_angular_acceleration", clip=(15.0, 120.0), scale=0.02, offset=-1.6),
        Term(quantity="rate_half_rise", clip=(0.025, 0.13), scale=30.0, offset=-1.9),
    )
    thrust = Thrust(unit="weight", range=(0.5, 1.7), fit_to_vehicle=True)
    spec = Action(kind=action, outputs=("thrust", "roll", "pitch"), thrust=thrust, rates_rad_s=(6.0, 6.0))
    return Contract(rate_hz=RATE_HZ, airframe=airframe, observation=(*_motion(1.0), *_RECENT, *vehicle), action=spec)
