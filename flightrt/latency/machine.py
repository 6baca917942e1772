"""Which board a computer is. One shell script asks, so that this computer and a remote one answer alike."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from flightrt.hw_profiles.board import Board, board_names, find_board

SCRIPT = Path(__file__).with_name("machine.sh")
_MARK = "flightrt-fact "


@dataclass(frozen=True)
class Machine:
    name: str
    compatible: str
    conditions: dict[str, str]

    @staticmethod
    def parse(output: str) -> Machine:
        pairs = (line.removeprefix(_MARK).partition("=") for line in output.splitlines() if line.startswith(_MARK))
        facts = {key: " ".join(value.split()) for key, _, value in pairs if value.strip()}
        names = [facts.pop(key) for key in ("model", "system") if key in facts]
        return Machine(", ".join(names) or "an unknown computer", facts.pop("compatible", ""), facts)

    def matches(self, board: Board) -> bool:
        return any(part in self.compatible for part in board.compatible)

    def identify(self, wanted: Board | None = None) -> Board | None:
        """`wanted` if that is what it is, or else whichever built-in board."""
        boards = [wanted] if wanted else []
        return next(filter(self.matches, [*boards, *map(find_board, board_names())]), None)


def this_machine(root: str = "") -> Machine:
    answer = subprocess.run(["/bin/sh", SCRIPT, root], capture_output=True, text=True, errors="replace")
    return Machine.parse(answer.stdout)
