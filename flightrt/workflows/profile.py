"""Profile a policy for a target: by measuring wherever the target can be reached, and else by an estimate."""

from dataclasses import dataclass, replace

from flightrt.control.timing import Timing
from flightrt.errors import InputError
from flightrt.hw_profiles.board import Board, find_board
from flightrt.latency.absent_board import estimate_board
from flightrt.latency.advice import conclude
from flightrt.latency.host import measure_cpu, measure_gpu
from flightrt.latency.machine import Machine, this_machine
from flightrt.latency.port import measure_on_port
from flightrt.latency.remote import measure_remotely
from flightrt.latency.results import Profile, TargetResults
from flightrt.latency.variants import PolicyVariants
from flightrt.policies.policy import Policy

HOST, CUDA = "host", "cuda"
MAX_DURATION_S = 3600


@dataclass(frozen=True)
class Request:
    target: str
    board: Board | None
    timing: Timing
    duration_s: float
    """For each measured row."""
    ssh: str | None = None
    ssh_flightrt: str | None = None
    port: str | None = None

    def __post_init__(self) -> None:
        on_microcontroller = bool(self.board and self.board.is_microcontroller)
        if not 0 < self.duration_s <= MAX_DURATION_S:
            raise InputError(
                f"Cannot profile for {self.duration_s:g} s", f"Give --duration above 0 and up to {MAX_DURATION_S}"
            )
        if self.ssh is not None and (on_microcontroller or self.port is not None):
            raise InputError("--ssh cannot reach a microcontroller", "Give --port DEVICE,BAUD alone to measure on one")
        if self.port is not None and not on_microcontroller and self.target != HOST:
            raise InputError(f"--port is for microcontrollers, and {self.target} is none", "Give --ssh HOST instead")
        if self.ssh_flightrt is not None and self.ssh is None:
            raise InputError("--ssh-flightrt names a program on another computer", "Say which with --ssh HOST")


def find_target(name: str) -> Board | None:
    """None for a target that is no board."""
    if name in (HOST, CUDA):
        return None
    try:
        return find_board(name)
    except InputError as error:
        raise InputError(error.cause, error.remedy.replace("one of: ", f"one of: {HOST}, {CUDA}, ")) from None


def profile_policy(policy: Policy, request: Request) -> Profile:
    variants = PolicyVariants.of(policy)
    return conclude(_find(variants, request), variants, request.timing)


def _find(variants: PolicyVariants, request: Request) -> TargetResults:
    board, timing, duration_s = request.board, request.timing, request.duration_s
    on_gpu = request.target == CUDA
    if request.ssh is not None:
        target_results, machine = measure_remotely(
            variants, request.ssh, request.ssh_flightrt, on_gpu, timing, duration_s
        )
        return target_results if on_gpu else _named(target_results, machine, board)
    if request.port is not None:
        return measure_on_port(variants, request.port, board, timing, duration_s)
    if board and board.is_microcontroller:
        return estimate_board(variants, board, timing)
    machine = this_machine()
    if on_gpu:
        return measure_gpu(variants.policy, machine, timing, duration_s)
    if board and not machine.matches(board):
        return estimate_board(variants, board, timing)
    return _named(measure_cpu(variants, machine, timing, duration_s), machine, board)


def _named(target_results: TargetResults, machine: Machine, wanted: Board | None) -> TargetResults:
    """A measurement goes under the name of the board that it was made on, whichever was asked for."""
    found = machine.identify(wanted)
    notes = []
    if wanted and found != wanted:
        notes.append(f"That computer does not identify itself as a {wanted.title}. The figures are its own.")
    return replace(target_results, target=found.name if found else HOST, notes=[*notes, *target_results.notes])
