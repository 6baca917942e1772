"""What one action costs on this computer, measured for each backend and for the PID."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from llvmlite import binding as llvm

from flightrt.control.compiled import CompiledLaw
from flightrt.control.faults import Fault
from flightrt.control.law import Settings
from flightrt.control.timing import SECOND, Timing
from flightrt.errors import InputError
from flightrt.latency.machine import Machine
from flightrt.latency.results import PID, TargetResults, measured
from flightrt.latency.timer import back_to_back, paced
from flightrt.latency.variants import PolicyVariants, observations
from flightrt.latency.workload import Workload
from flightrt.policies.contract import pid_contract
from flightrt.policies.policy import Policy
from flightrt.runtime.backends.backend import Backend, make_backend
from flightrt.runtime.backends.cuda import ENGINES, CudaBackend, NoGpuError
from flightrt.runtime.backends.native import NativeBackend
from flightrt.runtime.clock import MonotonicClock
from flightrt.runtime.realtime import realtime
from flightrt.runtime.worker import Worker
from flightrt.tracing.records import allocate
from flightrt.vehicle.geometry import Vec3
from flightrt.vehicle.state import Command, State


@dataclass(frozen=True)
class _Row:
    backend: str
    precision: str
    call: Callable[[Any], object]
    method: str = "called from Python"
    work: Workload | None = None
    worker: Worker | None = None


def measure_cpu(variants: PolicyVariants, machine: Machine, timing: Timing, duration_s: float) -> TargetResults:
    """Each row is measured for `duration_s` at the control rate."""
    rows = [
        _Row("native", name, NativeBackend(graph), work=Workload.of(graph)) for name, graph in variants.graphs.items()
    ]
    notes = [f"Not measured on native: {variants.refusal.cause}."] if variants.refusal else []
    with ExitStack() as stack:
        try:
            backend = make_backend(variants.policy.model, "onnxruntime")
        except InputError as error:
            size = variants.require_graphs()[variants.precision].observation.size
            notes.append(f"Not measured on onnxruntime: {error.cause}.")
        else:
            size = backend.observation_size
            rows += [
                _Row(backend.name, backend.precision, backend),
                _worker_row(stack, variants.policy, backend, timing),
            ]
        rows.append(_Row(PID, "fp32", _flight_law(timing), "the observer, the PID and the guard, called from Python"))
        return _measure(
            rows, size, TargetResults("host", _describe(machine), [], notes, machine.conditions), timing, duration_s
        )


def measure_gpu(policy: Policy, machine: Machine, timing: Timing, duration_s: float) -> TargetResults:
    """With no GPU there are no results, and notes that say why."""
    backends, notes = [], []
    for engine in ENGINES:
        try:
            backends.append(CudaBackend(policy.model, (engine,)))
        except NoGpuError as error:
            notes += [f"Not measured on {reason}." for reason in error.reasons]
            remedy = error.remedy
    target_results = TargetResults("cuda", _describe(machine), [], notes, machine.conditions)
    if not backends:
        return replace(target_results, notes=[*notes, f"{remedy}."])
    rows = [_Row(f"cuda-{b.engine}", b.precision, b, "called from Python, copies included") for b in backends]
    with ExitStack() as stack:
        rows.append(_worker_row(stack, policy, backends[0], timing))
        return _measure(rows, backends[0].observation_size, target_results, timing, duration_s)


def _describe(machine: Machine) -> str:
    return f"{machine.name} ({llvm.get_host_cpu_name()})"


def _measure(
    rows: list[_Row], observation_size: int, target_results: TargetResults, timing: Timing, duration_s: float
) -> TargetResults:
    inputs, duration_ns, results = observations(observation_size), round(duration_s * SECOND), []
    with realtime() as features:
        _, wake = paced(id, inputs, duration_ns, timing.period_ns)
        for row in rows:
            burst = back_to_back(row.call, inputs, duration_ns // 10)
            spread, _ = paced(row.call, inputs, duration_ns, timing.period_ns, row.worker)
            method = f"p99.9 at {timing.rate_hz:g} Hz, {row.method}"
            results.append(measured(row.backend, row.precision, method, timing, spread, burst, wake, row.work))
    return replace(target_results, results=results, wake_us=wake, realtime=features)


def _worker_row(stack: ExitStack, policy: Policy, backend: Backend, timing: Timing) -> _Row:
    """The way that such a backend flies, round trip included."""
    observation, action = np.zeros(backend.observation_size, np.float32), np.zeros(backend.action_size, np.float32)
    worker = stack.enter_context(
        closing(Worker(policy.model, backend.name, observation, action, MonotonicClock(), timing))
    )

    def call(sample: np.ndarray) -> None:
        observation[:] = sample
        if worker.act(time.monotonic_ns() + 60 * SECOND, advance=True) is not Fault.NONE:
            raise InputError(f"The {backend.name} worker stopped answering", "See its error above")

    return _Row(
        f"{backend.name}-worker", backend.precision, call, "through the worker process, as in flight", worker=worker
    )


def _flight_law(timing: Timing) -> Callable[[Any], object]:
    """Observer, PID and guard. They have no branch, so any state takes the same time."""
    contract, period_s = pid_contract(), timing.period_s
    settings = Settings(contract.airframe.vehicle(), Vec3(0.1, 0.1, 0.1), period_s)
    law = CompiledLaw(contract, settings, allocate(State()), allocate(Command()))
    run = law.tick(None).run
    return lambda _: run()
