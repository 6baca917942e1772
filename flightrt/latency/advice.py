"""From the figures to what the user should do: the verdict, the largest safe rate and the precision."""

from flightrt.control.timing import MAX_RATE_HZ, MICROSECOND, Timing, duration
from flightrt.latency.results import BUDGET_US, Profile, Result, TargetResults
from flightrt.latency.variants import PolicyVariants

COMPILED = ("native", "c")


def conclude(target_results: TargetResults, variants: PolicyVariants, timing: Timing) -> Profile:
    flown = flown_result(target_results.results)
    advice = []
    if flown:
        twin = next((r for r in target_results.results if r.backend == flown.backend and r is not flown), None)
        contract = variants.policy.contract
        advice = [limit.summary for limit in (flown.time, *flown.memories.values()) if not limit.fits]
        advice.append(_on_rate(flown, contract.rate_hz if contract else 0))
        if (wake := target_results.wake_us) and wake.p99_9 > flown.latency_us and not is_safe(flown, timing.rate_hz):
            advice.append(
                f"The machine is more of a limit than the actor: an empty loop woke {duration(wake.p99_9)} late."
            )
        if flown.backend in COMPILED:
            advice.append(_on_precision(flown, twin, timing.rate_hz))
    return Profile(
        **vars(target_results),
        policy=variants.policy.label,
        rate_hz=timing.rate_hz,
        budget_us=BUDGET_US,
        deadline_us=timing.deadline_ns / MICROSECOND,
        max_rate_hz=flown.max_rate_hz if flown else None,
        verdict=_verdict(flown, timing.rate_hz) if flown else "No CUDA GPU can run the policy, so no time is reported",
        advice=advice,
    )


def flown_result(results: list[Result]) -> Result | None:
    """The policy as it is, in the way that it would fly. Its own precision comes before its twin's."""
    return next((r for r in results if r.backend in COMPILED or r.backend.endswith("-worker")), None)


def is_safe(result: Result, rate_hz: float) -> bool:
    return result.fits and (result.max_rate_hz or 0) >= rate_hz


def _verdict(flown: Result, rate_hz: float) -> str:
    figure = f"{flown.basis.capitalize()}: {duration(flown.latency_us)} an action"
    budget = f"the {duration(BUDGET_US)} budget"
    if flown.latency_us > BUDGET_US:
        return f"{figure}, which is {duration(flown.latency_us - BUDGET_US)} over {budget}"
    if not flown.fits:
        return f"{figure}, inside {budget}, but it does not fit the board's memory"
    if not flown.time.fits:
        return f"{figure}, inside {budget} but too slow for {rate_hz:g} Hz"
    if not is_safe(flown, rate_hz):
        return f"{figure}, inside {budget}, but with too little margin for {rate_hz:g} Hz"
    return f"{figure}, which fits {budget} and a {rate_hz:g} Hz loop"


def _on_rate(flown: Result, trained_hz: float) -> str:
    allowance = "the slow end of the estimate" if flown.basis == "estimated" else "the 99.9th percentile"
    if flown.basis == "measured" and flown.back_to_back_us:
        allowance += " of the call and of waking up"
    if flown.max_rate_hz is None:
        return f"No loop rate is safe, going by {allowance}."
    ceiling = ", which is flightrt's highest" if flown.max_rate_hz == MAX_RATE_HZ else ""
    sentence = f"The largest safe loop rate is {flown.max_rate_hz:,} Hz{ceiling}, going by {allowance}."
    if flown.max_rate_hz < trained_hz:
        return f"{sentence} The actor was trained at {trained_hz:g} Hz, and cannot fly slower."
    return sentence


def _on_precision(flown: Result, twin: Result | None, rate_hz: float) -> str:
    if flown.precision == "int8":
        return "The policy is int8 already. Profile its float original to see whether it needs to be."
    if is_safe(flown, rate_hz):
        return "Keep fp32: it fits, and int8 would cost some accuracy."
    if twin is None:
        return "int8 was not timed. If flightrt quantize accepts the policy, profile its result too."
    # Medians, since two tails on a busy machine differ by chance.
    before, after = (result.paced_us.p50 if result.paced_us else result.latency_us for result in (flown, twin))
    if flown.fits_memory and (after > 0.9 * before or before < flown.time.available / 4):
        return (
            f"Keep fp32: int8 would not mend this, as a typical call goes from {duration(before)} to {duration(after)}."
        )
    if is_safe(twin, rate_hz):
        return f"Use int8, which fits at {rate_hz:g} Hz. flightrt quantize makes it, and checks that it still flies."
    if twin.fits and twin.max_rate_hz:
        return f"Use int8 (flightrt quantize), which is safe up to {twin.max_rate_hz:,} Hz."
    return "int8 alone is not enough: train a narrower actor."
