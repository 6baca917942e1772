"""Follows a guide's page as its reader would, one fenced block at a time.

A block is saved if the sentence before it says "Save this as `NAME`". Otherwise `sh` and `python` blocks are run, and
each line of a `text` block must be in what the block before it printed, apart from its numbers and its spacing.
"""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
GUIDES = ROOT / "docs/guides"
PATIENCE_S = 600
_BLOCK = re.compile(r"(.*?)^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Block:
    language: str
    code: str
    saved_as: str | None
    shown: list[str]


def read_blocks(guide):
    blocks = []
    for prose, language, code, shown in _BLOCK.findall((GUIDES / guide).read_text()):
        name = re.search(r"Save\s+this\s+as\s+`(.+?)`", prose)
        blocks.append(Block(language, code, name and name[1], shown.splitlines()))
    return blocks


def missing(shown, printed):
    def plain(text):
        return " ".join(re.sub(r"(?<![\w\[])\d[\d,.]*(e-\d+)?(?=\s|$)", "0", text).split())

    return [line for line in shown if plain(line) not in plain(printed)]


class Reader:
    """`replaced` maps text in a block, such as a device's path, to what stands in for it."""

    def __init__(self, home):
        self.folder, self._home, self._started, self._variables, self._stand_in = home / "work", home, [], "", None
        self.folder.mkdir()
        (home / "flightrt").symlink_to(ROOT)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self._environment = os.environ | {"HOME": str(home), "PATH": path, "COLUMNS": "200", "PYTHONUNBUFFERED": "1"}
        with socket.socket(type=socket.SOCK_DGRAM) as probe:  # a real autopilot's simulator may be on the usual port
            probe.bind(("127.0.0.1", 0))
            link = f"udpin:127.0.0.1:{probe.getsockname()[1]}"
        self.replaced = {"udpin:127.0.0.1:14540": link, "flightrt stand-in": f"flightrt stand-in --link {link}"}

    def follow(self, guide, *, refused=(), not_run=()):
        """Both hold words that pick a block: `refused` with its exit status, and `not_run` with the reason."""
        blocks = read_blocks(guide)
        for words in (*refused, *not_run):
            assert sum(words in block.code for block in blocks) == 1, f"{words!r} must pick one block of {guide}"
        for block in blocks:
            if not any(words in block.code for words in not_run):
                self._do(block, next((refused[words] for words in refused if words in block.code), 0))

    def start_stand_in(self, command):
        """Gives its process, and the link that it is on."""
        process, output = self._start(command)
        self._await(process, output, ["flightrt run --link"])
        return process, re.search(r"--link (\S+)", output.read_text())[1]

    def close(self):
        for process in self._started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def _do(self, block, status):
        code = block.code
        for text, stand_in in self.replaced.items():
            code = code.replace(text, stand_in)
        if block.saved_as:
            (self.folder / block.saved_as).write_text(code)
        elif code.startswith("flightrt stand-in"):
            if self._stand_in:
                self._interrupt(self._stand_in)
            self._stand_in, _ = self.start_stand_in(code)
        else:
            assert block.language in ("sh", "python"), f"Nothing is done with this block:\n{code}"
            if block.language == "python":
                (self.folder / "program.py").write_text(code)
            process, output = self._start("python program.py" if block.language == "python" else code)
            if "--engage-on" in code:  # it runs until Ctrl-C
                self._await(process, output, block.shown)
                self._interrupt(process)
            ended = process.wait(PATIENCE_S)
            print(code, printed := output.read_text(), sep="\n")
            assert (ended, missing(block.shown, printed)) == (status, []), (code, ended, missing(block.shown, printed))
            self._variables += "".join(re.findall(r"^[A-Z]+=.*\n", code, re.MULTILINE))

    def _start(self, script):
        output = self._home / f"output-{len(self._started)}.txt"
        with output.open("w") as file:
            options = {"cwd": self.folder, "env": self._environment, "stdout": file, "stderr": file}
            command = "bash", "-euc", self._variables + script
            self._started.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0, **options))
        return self._started[-1], output

    def _await(self, process, output, lines):
        deadline = time.monotonic() + PATIENCE_S
        while missing(lines, output.read_text()):
            assert process.poll() is None and time.monotonic() < deadline, output.read_text()
            time.sleep(0.1)

    def _interrupt(self, process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
        process.wait(PATIENCE_S)
