"""Whatever can be evaluated, in a form that can be sent to another machine."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import onnx

from flightrt.control.supervisor import Rules
from flightrt.errors import InputError
from flightrt.evaluation.baseline_actor import baseline_config
from flightrt.evaluation.baselines import BASELINES, RATE_HZ
from flightrt.evaluation.episodes import solo_config
from flightrt.evaluation.geometric import GEOMETRIC, Geometric
from flightrt.flight.config import FlightConfig
from flightrt.policies.contract import Contract
from flightrt.policies.contract_files import find_contract
from flightrt.policies.policy import PID, Policy, load_policy
from flightrt.policies.provenance import Provenance, stored_provenance
from flightrt.runtime.actor import Actor
from flightrt.sim_bridge.scenario import Scenario
from flightrt.vehicle.airframe import Airframe, find_airframe

CLASSICAL = (PID, *BASELINES, GEOMETRIC)
MAX_CANDIDATES = 100


@dataclass(frozen=True)
class Candidate:
    """An actor, or with no `model` one of `CLASSICAL`."""

    label: str
    model: bytes | None = field(default=None, repr=False)
    contract: Contract | None = field(default=None, repr=False)
    precision: str | None = None
    provenance: Provenance | None = None
    rate_hz: float = RATE_HZ

    def plan(self, airframe: Airframe, scenario: Scenario) -> FlightConfig:
        if self.model and self.contract:
            config = solo_config(_actor(self.model, self.contract))
        elif self.label == PID:
            config = FlightConfig(None, airframe, rules=Rules(fallback=False))
        elif self.label == GEOMETRIC:
            config = baseline_config(Geometric().scaled_to(airframe), airframe)
        else:
            config = baseline_config(BASELINES[self.label], airframe)
        return replace(config, airframe=airframe, scenario=scenario)


@lru_cache(maxsize=2)
def _actor(model: bytes, contract: Contract) -> Actor:
    return Actor.load(Policy(Path(), onnx.load_model_from_string(model), contract), "native")


def load_pilots(names: Sequence[str], contract: str | None) -> list[Candidate]:
    """`contract` is for the files that hold none. If all hold one, it takes the place of theirs."""
    if len(names) > MAX_CANDIDATES:
        raise InputError(f"{len(names)} policies are more than one table can hold", f"Name at most {MAX_CANDIDATES}")
    policies = {name: _load(name) for name in names if name not in CLASSICAL}
    sources = [policies[name].path.resolve() if name in policies else name for name in names]
    for index, source in enumerate(sources):
        if source in sources[:index]:
            raise InputError(f"{names[index]} is named twice", "Name each policy once")
    if contract is not None:
        if not policies:
            raise InputError("--contract describes an actor, and only PIDs are named", "Leave it out")
        for name in [name for name, policy in policies.items() if policy.contract is None] or list(policies):
            policies[name] = replace(policies[name], contract=find_contract(contract))
    return [_candidate(policies[name]) if name in policies else Candidate(name) for name in names]


def _load(name: str) -> Policy:
    if name.startswith(PID) and not Path(name).suffix and not Path(name).exists():
        raise InputError(f"There is no PID named {name}", f"Choose one of: {', '.join(CLASSICAL)}")
    return load_policy(name)


def _candidate(policy: Policy) -> Candidate:
    model, contract = policy.model.SerializeToString(), policy.require_contract()
    try:
        actor = _actor(model, contract)
        rate_hz = solo_config(actor).timing.rate_hz
    except InputError as error:
        raise InputError(f"{policy.label}: {error.cause}", error.remedy) from None
    provenance = stored_provenance(policy.model, policy.label)
    return Candidate(policy.label, model, contract, actor.backend.precision, provenance, rate_hz)


def shared_airframe(candidates: Sequence[Candidate], name: str | None) -> Airframe:
    """The one named, or else the one that the actors were all made for."""
    own = list(dict.fromkeys(candidate.contract.airframe for candidate in candidates if candidate.contract))
    if name is not None or not own:
        return find_airframe("crazyflie" if name is None else name)
    if len(own) > 1:
        raise InputError(
            f"These policies were made for different airframes ({', '.join(one.name for one in own)})",
            "Choose with --airframe the one to compare them on",
        )
    return own[0]


def find_repeats(candidates: Sequence[Candidate]) -> dict[str, dict[int, Candidate]]:
    """Each training config's actors by seed, where it has several. Of two with one seed, the first counts."""
    groups: dict[tuple[str, str, str | None], dict[int, Candidate]] = {}
    for candidate in candidates:
        if made := candidate.provenance:
            algo = made.algo + ("-rotors" if candidate.contract and candidate.contract.action.per_rotor else "")
            groups.setdefault((algo, made.recipe, candidate.precision), {}).setdefault(made.seed, candidate)
    groups = {key: dict(sorted(repeats.items())) for key, repeats in groups.items() if len(repeats) > 1}
    algos = [algo for algo, *_ in groups]
    return {
        algo + (f" {digest[:12]}" if algos.count(algo) > 1 else "") + (" int8" if precision == "int8" else ""): repeats
        for (algo, digest, precision), repeats in groups.items()
    }
