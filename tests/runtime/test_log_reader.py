import random
import warnings
from contextlib import suppress

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer

from flightrt.errors import InputError
from flightrt.flight.config import FlightConfig
from flightrt.reports.flight import flight_page
from flightrt.runtime.log_reader import read_log
from flightrt.runtime.logs import tick_table
from flightrt.runtime.logs.analysis import analyze
from flightrt.runtime.logs.events import Event, Level
from tests.logs import flown


@pytest.fixture(scope="module")
def flight(sac, crazyflie):
    return flown(FlightConfig(sac, crazyflie, duration_s=1))


def rewrite(source, target, **options):
    """As another tool would: in order of time, with the topics mixed, and under other channel numbers."""
    with source.open("rb") as old, target.open("wb") as new:
        reader, writer, channels = make_reader(old), Writer(new, **options), {}
        writer.start()
        writer.register_channel("/theirs", "json", 0)
        for schema, channel, message in reader.iter_messages():
            if channel.id not in channels:
                number = writer.register_schema(schema.name, schema.encoding, schema.data)
                channels[channel.id] = writer.register_channel(channel.topic, channel.message_encoding, number)
            writer.add_message(channels[channel.id], message.log_time, message.data, message.publish_time)
        for record in reader.iter_metadata():
            writer.add_metadata(record.name, record.metadata)
        writer.finish()
    return target


@pytest.mark.parametrize(
    "options",
    [None, {"compression": CompressionType.LZ4}, {"compression": CompressionType.NONE}, {"use_chunking": False}],
    ids=str,
)
def test_every_tick_comes_back_even_after_another_tool_has_rewritten_the_log(flight, tmp_path, options):
    path = flight.write(tmp_path / "a.mcap")
    log = read_log(rewrite(path, tmp_path / "b.mcap", **options) if options else path)
    assert log.ticks.tobytes() == flight.ticks.tobytes() and log.losses == []


def test_fields_and_times_choose_a_part(flight, tmp_path):
    log = read_log(flight.write(tmp_path / "a.mcap"), ["action"], 0.2, 0.4)
    np.testing.assert_array_equal(log.ticks["action"], flight.ticks["action"][100:201])
    assert log.is_part and not log.dropped and "observation" not in log.ticks.dtype.names


def test_a_file_cut_anywhere_gives_every_whole_chunk_before_the_cut(flight, tmp_path):
    path = flight.write(tmp_path / "a.mcap")
    content = path.read_bytes()
    with path.open("rb") as stream:
        ends = [c.chunk_start_offset + c.chunk_length for c in make_reader(stream).get_summary().chunk_indexes]
    for cut in {*(end + step for end in ends[1:] for step in (-1, 0, 5)), *range(ends[0], ends[-1], 9973)}:
        for tail in (b"", bytes(70_000)):  # a loss of power can leave zeros
            path.write_bytes(content[:cut] + tail)
            log = read_log(path)
            assert len(log.ticks) >= 125 * sum(end <= cut for end in ends) and not log.closed
            assert log.ticks.tobytes() == flight.ticks[: len(log.ticks)].tobytes()


def test_a_damaged_chunk_costs_only_its_own_ticks(flight, tmp_path):
    content = bytearray((path := flight.write(tmp_path / "a.mcap")).read_bytes())
    with path.open("rb") as stream:
        content[make_reader(stream).get_summary().chunk_indexes[1].chunk_start_offset + 5000] ^= 1
    path.write_bytes(content)
    log = read_log(path)
    assert (log.damaged_chunks, log.dropped) == (1, 125)
    assert log.ticks.tobytes() == np.delete(flight.ticks, slice(125, 250)).tobytes()


def test_dropped_ticks_are_counted_and_dated(flight, tmp_path):
    log = read_log(flight.write(tmp_path / "a.mcap", np.delete(flight.ticks, slice(100, 300))))
    (event,) = log.events
    assert (log.dropped, event.kind, event.flown_ns) == (200, "dropped", 600_000_000) and "200 ticks" in event.text


def test_what_is_no_log_is_refused_with_its_cause(flight, tmp_path, monkeypatch):
    (tmp_path / "text.mcap").write_text("hello")
    theirs = Writer(str(tmp_path / "theirs.mcap"))
    theirs.start()
    theirs.finish()
    for path, words in (
        (tmp_path / "absent.mcap", "does not exist"),
        (tmp_path, "not a regular file"),
        (tmp_path / "text.mcap", "not an MCAP file"),
        (tmp_path / "theirs.mcap", "no flightrt log"),
        (flight.write(tmp_path / "later.mcap", flight.ticks[["index", "flown_ns"]][:0], format="4"), "Upgrade"),
        (flight.write(tmp_path / "early.mcap", format="1"), "log format 1, which only development versions"),
        (flight.write(tmp_path / "rate.mcap", rate_hz="nan"), "rate_hz"),
        (flight.write(tmp_path / "order.mcap", flight.ticks[::-1]), "out of order"),
    ):
        with pytest.raises(InputError, match=words):
            read_log(path)
    monkeypatch.setattr(tick_table, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="Give --to"):
        read_log(flight.write(tmp_path / "long.mcap"))


def test_a_small_file_that_would_expand_without_end_is_not_expanded(flight, tmp_path):
    path, events = tmp_path / "a.mcap", [Event(0, Level.INFO, "mission", " " * 2**24)] * 3
    log = read_log(flight.write(path, flight.ticks[:1], events))
    assert path.stat().st_size < 16_000 and (len(log.ticks), log.events, log.damaged_chunks) == (1, [], 3)


def test_a_log_damaged_at_random_gives_a_page_or_a_refusal(flight, tmp_path):
    """With no compression or checksum, so that the damage reaches the records."""
    source = flight.write(tmp_path / "a.mcap", flight.ticks[:12])
    whole = rewrite(source, tmp_path / "b.mcap", compression=CompressionType.NONE, enable_crcs=False).read_bytes()
    rng, pages = random.Random(0), 0
    for _ in range(100):
        content = bytearray(whole)
        for at in rng.sample(range(len(content)), rng.choice([1, 3, 30])):
            content[at : at + 4] = rng.choice([b"\xff" * 4, bytes(4), rng.randbytes(4), b"\xff\xff\x7f\x7f"])
        source.write_bytes(content)
        with suppress(InputError), warnings.catch_warnings(action="error"):
            log = read_log(source)
            pages += "</html>" in flight_page(log, analyze(log))
    assert 10 < pages < 90
