"""Replay a flight log: find the policy, see whether it is the one that flew, and judge the result."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from flightrt.compiler.targets import host_target
from flightrt.errors import InputError
from flightrt.flight.recording import policy_hash
from flightrt.policies.bundled import BUNDLED
from flightrt.policies.policy import PID, Policy, load_policy
from flightrt.reports.page import check_destination, write_page
from flightrt.reports.replay import Replayed, replay_page
from flightrt.runtime.actor import Actor
from flightrt.runtime.log_reader import FlightLog, read_log
from flightrt.runtime.logs.replay import FIELDS, replay
from flightrt.runtime.logs.rerun import is_alike


def replay_log(
    path: Path,
    policy: str | None,
    contract: str | None,
    backend: str | None,
    window_s: tuple[float, float],
    report: Path | None,
) -> Replayed:
    """With no `policy`, the one that flew. That one also defaults to the log's contract and backend."""
    if report:
        check_destination(report, path)
    if policy == PID:
        raise InputError("The PID ran on every tick, and its commands are in the log", "See them in `flightrt report`")
    loaded = None if policy is None else load_policy(policy, contract)
    start_s, end_s = window_s
    log = read_log(path, FIELDS, end_s=end_s)
    if not (log.time_s >= start_s).any():
        raise InputError(f"{path} has no tick to replay", "Give another log, or other times for --from and --to")
    loaded = loaded or _flown_policy(log, contract)

    facts = log.facts
    is_own = policy_hash(loaded.model) == facts.policy_sha256
    if is_own and contract is None:
        loaded = replace(loaded, contract=facts.contract)
    actor = Actor.load(loaded, backend or (facts.backend if is_own else "native"))
    actor.contract.check_airframe(facts.airframe)
    if not actor.contract.suits(facts.rate_hz):
        raise InputError(
            f"{path} was flown at {facts.rate_hz:g} Hz, which cannot carry an actor "
            f"that was trained at {actor.contract.rate_hz:g} Hz",
            "Replay a log that was flown at a multiple of that rate",
        )
    is_own &= is_alike(actor.contract, facts.contract)
    # Another backend, or another processor's vectors, may round a sum differently.
    must_agree = is_own and (actor.backend.name, host_target().cpu) == (facts.backend, facts.processor)
    comparison, signals = replay(log, actor, start_s)
    backend_words = f"{actor.backend.name} {actor.backend.precision}"
    replayed = Replayed(log, loaded.label, backend_words, is_own, must_agree, comparison)
    if report:
        write_page(report, replay_page(replayed, signals))
    return replayed


def _flown_policy(log: FlightLog, contract: str | None) -> Policy:
    facts = log.facts
    if not facts.policy_sha256:
        raise InputError(f"The PID flew {log.path} alone", "Name an actor to hold against it, with --policy")
    named = [Path(facts.policy), log.path.parent / Path(facts.policy).name] if facts.policy.endswith(".onnx") else []
    for path in (*named, *sorted(BUNDLED.rglob("*.onnx"))):
        with suppress(InputError):
            if policy_hash(load_policy(path).model) == facts.policy_sha256:
                return load_policy(path, contract)
    raise InputError(
        f"The policy that flew {log.path}, {facts.policy or 'unnamed'} with SHA-256 {facts.policy_sha256[:12]}, "
        "is not here or has changed",
        "Name a policy with --policy",
    )
