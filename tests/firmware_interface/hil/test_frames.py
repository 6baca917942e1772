"""Both ends of the serial line under noise, and the board's own C under the sanitizers."""

import ctypes
import itertools
import math
import shutil
import struct
import subprocess
from random import Random
from unittest.mock import patch

import numpy as np
import pytest

from flightrt.compiler.frontend.importer import import_graph
from flightrt.control.law import LawShape
from flightrt.firmware_interface.hil import firmware
from flightrt.firmware_interface.hil.protocol import Answer, Decoder, Header, Kind, Tick, encode
from flightrt.hw_profiles.board import find_board
from flightrt.policies.policy import load_policy
from flightrt.tracing.records import allocate, slots, struct_type
from tests.compiler.c_programs import SANITIZED
from tests.mutation import mutate_bytes

BOARD_ON_STANDARD_STREAMS = """
#include <stdio.h>
#include <stdlib.h>
#include "board.h"
uint32_t board_start(void) { return 168000000; }
uint32_t board_chip(void) { return 0; }
uint32_t board_cycles(void) { static uint32_t cycles; return cycles += 1u << 16; }
uint8_t board_read(void) { const int byte = getchar(); if (byte == EOF) exit(0); return (uint8_t)byte; }
void board_write(uint8_t byte) { putchar(byte); }
"""
OTHER = b"\xc0\xdb another"
HEADER_BYTES = ctypes.sizeof(struct_type(Header()))


def noise(random, frame):
    flapping = b"\xff" * 4 + bytes(random.randrange(20)) + b"\xff" * 4  # its CRC is right
    cut = frame[: random.randrange(len(frame))]
    return random.choice([mutate_bytes(frame, random), cut, random.randbytes(3000), b"\xdb" * 9, flapping])


def decodes_through_noise(random):
    messages = [bytes(random.choices(b"\xc0\xdb\xdc\xdd\0a", k=random.randrange(HEADER_BYTES, 600))) for _ in range(10)]
    line = b"".join(noise(random, encode(OTHER)) + encode(message) for message in messages)
    cuts = [0, *sorted(random.choices(range(len(line)), k=random.choice([0, 5, 200]))), len(line)]
    decoder = Decoder()
    found = [message for start, end in itertools.pairwise(cuts) for message in decoder.messages(line[start:end])]
    assert [message for message in found if message != OTHER] == messages


def test_the_host_finds_every_intact_frame_and_no_other_whatever_lies_between():
    for seed in range(100):
        decodes_through_noise(Random(seed))


def build_for_this_machine(policy, folder):
    with patch.object(firmware, "build", lambda sources, *_, **__: sources):
        sources = firmware.build_firmware(
            policy.model, import_graph(policy.model), LawShape(policy.contract, 4), find_board("esp32-s3")
        )
    for name, text in (sources | {"stm32f405.c": BOARD_ON_STANDARD_STREAMS}).items():
        (folder / name).write_text(text)
    compiler = shutil.which("clang") or pytest.skip("clang is not installed")
    subprocess.run([compiler, *SANITIZED, "-o", folder / "board", *folder.glob("*.c"), "-lm"], check=True)
    return folder / "board"


def requests(random, contract, count, damaged_kinds):
    """Messages whose checksums will be right, though much else is wrong."""
    start = allocate(firmware.start_template(LawShape(contract, 4)))
    bodies = {Kind.START: bytes(start), Kind.TICK: bytes(allocate(Tick()))}
    flags = [slot.offset for slot in slots(type(start), "") if slot.ctype is ctypes.c_bool]
    for sequence in range(count):
        kind = random.choices([*Kind, 0, -2], [1, 3, 20, 1, 1, 1])[0]
        body = bytearray(bodies.get(kind, b""))
        for _ in range(random.choice([0, 1, 1, 8]) if kind in damaged_kinds else 0):
            word = struct.pack("<f", random.choice([math.nan, math.inf, -math.inf, -1, 3e38, 1e-42, 30, 0.002]))
            place = random.choice([random.randrange(0, len(body), 4), len(body) - 4])
            body[place : place + 4] = random.choice([word, word, random.randbytes(4)])
        for place in flags if kind == Kind.START else ():
            body[place] &= 1  # the host's struct cannot hold any other bool
        body = body[: random.randrange(len(body) + 1)] if random.random() < 0.1 else body
        yield struct.pack("<if", kind, sequence + 0.5) + body


def answers_through_noise(program, contract, random, count, damaged_kinds):
    """Gives the commands in its answers."""
    asked = list(requests(random, contract, count, damaged_kinds))
    line = b"".join(noise(random, encode(b"\1")) + encode(message) for message in asked)
    ran = subprocess.run(program, input=line, capture_output=True, timeout=60)
    assert ran.returncode == 0, ran.stderr.decode()
    decoder = Decoder()
    replies = decoder.messages(ran.stdout)
    assert not decoder.damaged
    assert [reply[4:HEADER_BYTES] for reply in replies] == [message[4:HEADER_BYTES] for message in asked]
    ticks = [reply for reply in replies if reply[0] == Kind.TICK]
    answers = [
        struct_type(Answer.blank(LawShape(contract, 4))).from_buffer_copy(reply, HEADER_BYTES) for reply in ticks
    ]
    return np.array([np.frombuffer(answer.command, np.float32) for answer in answers])


def test_the_board_answers_every_intact_frame_and_no_other_under_the_sanitizers(tmp_path):
    policy = load_policy("sac.onnx")
    board = build_for_this_machine(policy, tmp_path), policy.contract, Random(0), 1000
    answers_through_noise(*board, damaged_kinds=(Kind.START, Kind.TICK))
    commands = answers_through_noise(*board, damaged_kinds=(Kind.TICK,))
    assert len(commands) > 500 and np.isfinite(commands).all()
