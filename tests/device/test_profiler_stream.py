"""The profiler's stream, from real interpreters to the host's decoder."""

import struct

import pytest

from etwire_host.core.errors import FormatError
from etwire_host.wire import frames, profile_stream
from etwire_host.wire.decoder import decode
from etwire_host.wire.profile_records import CLOSE, RAISED, SEND, START, RecordReader
from support.interpreters import CPYTHON, MICROPYTHONS, UNIX

on_all = pytest.mark.parametrize("python", [*MICROPYTHONS, CPYTHON], ids=lambda each: each.name)


@pytest.fixture
def records(monkeypatch):
    seen = []

    class Reader(RecordReader):
        kinds = (200,)

        def read(self, kind, data, frame):
            seen.append((data, frame))

    monkeypatch.setattr(profile_stream, "READERS", [Reader])
    return seen


@on_all
@pytest.mark.parametrize("is_portable", [False, True])
def test_records_of_every_length_arrive(python, is_portable, records):
    output = python.run(f"""
        from etwire import profiler
        def part(event, detail):
            if event == 1:
                for size in range(65):
                    profiler.put(200, bytes(range(190, 190 + size)))
        profiler.parts.append(part)
        profiler.start(1, 64)
        if {is_portable}:
            from etwire.profiler import portable
            profiler.encode = portable.encode
        profiler.send()
        profiler.close()
    """)
    (boot,) = decode(output).boots
    assert [data for data, _ in records] == [bytes(range(190, 190 + n)) for n in range(65)]
    assert (boot.profile.mode, boot.terminated, boot.errors) == ("sample", True, {})
    assert not boot.loss


@on_all
def test_parts_hear_each_event_and_cannot_break_the_program(python, records):
    output = python.run("""
        from etwire import profiler
        def part(event, detail):
            if event != 5:
                profiler.put(200, bytes([event, profiler.send(), isinstance(detail, KeyError)]))
        profiler.parts += [lambda event, detail: event == 1 and profiler.put(200, bytes(999)), part]
        profiler.start(2)
        profiler.send()
        profiler.send(3, KeyError())
        profiler.close()
        assert not profiler.send()
    """)
    (boot,) = decode(output).boots
    told = [(START, 0, 0), (SEND, 0, 0), (RAISED, 0, 1), (CLOSE, 0, 0)]
    assert [tuple(data) for data, _ in records] == told
    assert sum(boot.errors.values()) == 1


def test_wraps_are_undone_across_lost_frames(records):
    output = UNIX.run("""
        import struct
        from etwire import profiler
        now = 5
        profiler.start(2, clock=(lambda: now, 1000, 10))
        profiler._milliseconds = lambda: now
        profiler.parts.append(lambda event, _: event == 1 and profiler.put(200, struct.pack("<I", now - 7 & 1023)))
        for now in (900, 1100, 70000, 70001, 3000000):
            profiler.send()
    """)
    lines = output.splitlines(keepends=True)[1:]
    (boot,) = decode(b"".join(lines[1:3] + lines[4:])).boots
    times = [frame.time_of(*struct.unpack("<I", data)) // 10**6 for data, frame in records]
    assert times == [893, 1093, 69994, 2999993]
    assert [frame.previous_time for _, frame in records] == [None, 900e6, None, 70001e6]
    assert (boot.loss.frames, boot.terminated) == (2, False)


def test_the_portable_encoder_needs_no_heap(records):
    output = UNIX.run("""
        import micropython, struct
        from etwire import profiler
        from etwire.profiler import portable
        def part(event, detail):
            if event == 1:
                struct.pack_into("<H", profiler.buffer, profiler.reserve(200, 2), 513)
        profiler.parts.append(part)
        profiler.start(1)
        profiler.encode = portable.encode
        micropython.heap_lock()
        profiler.send()
        micropython.heap_unlock()
        profiler.close()
    """)
    assert not decode(output).boots[0].errors
    assert [data for data, _ in records] == [b"\x01\x02"]


def test_a_host_of_the_first_format_refuses_the_stream_by_name(monkeypatch):
    output = UNIX.run("from etwire import profiler\nprofiler.start(1)\nprofiler.close()")
    monkeypatch.setattr(frames, "VERSIONS", (1,))
    with pytest.raises(FormatError, match="format version 2"):
        decode(output)
