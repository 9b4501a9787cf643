"""The sampler's records, made by hand, and one stored capture. tests/device has real ones."""

import base64
import struct
import zlib

import pytest

from etwire_host import load
from etwire_host.model.heap import HeapPoints
from etwire_host.model.profile import WAITING
from etwire_host.wire.attached_program import AttachedProgram
from etwire_host.wire.bytecode import read_prelude
from etwire_host.wire.checksum import to_digits
from etwire_host.wire.profile_stream import ProfileDecoder
from etwire_host.wire.source_scopes import find_scope, scopes_of
from support import DATA
from support.sampled import commonest, leaves, stacks

# No arguments, the name's index, then: 2 lines on, 1 line on after 4 bytes, 300 after 3 more.
PRELUDE = bytes([0x08, 5 << 1, 1, 0x40, 0x24, 0x93, 44])


def record(kind, data):
    return struct.pack("<BH", kind, len(data)) + data


def function(number, name):
    text = name.encode() + b"\0app.py\0" + PRELUDE
    pieces = enumerate((text[:-3], text[-3:]))
    return b"".join(record(18, struct.pack("<I", number << 8 | n) + p) for n, p in pieces)


def sample(frames, shared=0, microseconds=4800, flags=0):
    header = len(frames) << 11 | shared + len(frames) << 6 | flags
    words = (number << 14 | at for number, at in reversed(frames))
    return struct.pack(f"<2H{len(frames)}I", microseconds // 16, header, *words)


def piece(data, taken, number=0, after=0, lost=0, cost=0):
    return record(16, struct.pack("<BBHIHH", number, after, taken, lost, 0, cost) + data)


def with_heads(payloads):
    """Frames are 100 ms apart, and None is one that was lost."""
    for number, payload in enumerate((b"", *payloads)):
        head = struct.pack("<4B5I", 1, 129, 30, 0, 10**6, number * 10**5, number * 100, 0, 0)
        if payload is not None:
            yield number, record(0, head) + payload


def decode(*payloads):
    decoder = ProfileDecoder(AttachedProgram({}))
    for number, payload in with_heads(payloads):
        decoder.add(number, payload)
    return decoder.finish(), decoder


@pytest.mark.parametrize("place", range(4))
def test_a_look_at_the_heap_with_a_figure_below_zero_is_malformed(place):
    def look(*figures):
        return record(86, struct.pack("<B5i", 1, *figures, 0))

    sound = [5000, -1, -1, 40]  # The board may not know what is free.
    profile, decoder = decode(look(*sound), look(*sound[:place], -9000, *sound[place + 1 :]))
    assert (profile.table(HeapPoints).used.tolist(), decoder.malformed) == ([5000], 1)


def line(number, payload):
    header = b"~P10001" + to_digits(number)
    crc = zlib.crc32(header + payload)
    checksum = to_digits(crc >> 16) + to_digits(crc & 0xFFFF)
    return b"%b%b}%b\n" % (header, base64.b64encode(payload).rstrip(b"="), checksum)


@pytest.mark.parametrize(("seconds", "lost"), [(":0.15", 0), ("0.25:0.28", 7), ("0.35:", 0)])
def test_samples_that_were_dropped_outside_a_selection_are_no_loss(tmp_path, seconds, lost):
    payloads = [piece(sample([]), 1, lost=count) for count in (0, 0, 7, 7, 7)]
    (tmp_path / "a.etw").write_bytes(b"".join(line(*each) for each in with_heads(payloads)))
    assert load(tmp_path / "a.etw").loss.events == 7
    assert load(tmp_path / "a.etw", time=seconds).loss.events == lost


def test_a_prelude_gives_the_line_of_each_offset():
    prelude = read_prelude(PRELUDE)
    assert [prelude.line_at(7 + at) for at in (0, 3, 4, 6, 7, 900)] == [3, 3, 4, 4, 304, 304]
    assert read_prelude(PRELUDE[:-1]) is None
    assert read_prelude(bytes([0x08, 1 << 1, 1])).line_at(5) is None


def test_a_scope_is_found_by_its_name_and_a_line_in_it():
    scopes = scopes_of("class A:\n def f(s):\n  def f(): pass\n  pass\ndef f(): pass\n")
    assert [find_scope(scopes, "f", line).path for line in (3, 4, 5)] == ["A.f.f", "A.f", "f"]
    assert find_scope(scopes, "f", None) is None
    assert scopes_of("def (") == []


def test_like_samples_are_counted_and_their_cost_is_taken_off_work_but_not_off_waits():
    samples = sample([(1, 7), (2, 11)], microseconds=3 * 4800) + sample([], 1, flags=16)
    profile, _ = decode(function(1, "main") + function(2, "work") + piece(samples, 4, cost=50))
    assert stacks(profile) == {(("app.main", 3), ("app.work", 4)): 3}
    assert profile.samples.duration.tolist() == [4750_000] * 3 + [4800_000]
    assert profile.samples.time[-1] == 100_000_000
    assert profile.overheads.duration.sum() == 150_000


def test_a_name_that_comes_late_is_given_to_earlier_samples():
    samples = piece(sample([(1, 7)]), 1)
    profile, _ = decode(None, samples, *[piece(b"", 0)] * 20, function(1, "main"))
    assert leaves(profile) == {("app.main", 3): 1}


def test_a_name_that_never_comes_is_not_guessed():
    profile, _ = decode(function(1, "main") + piece(sample([(1, 7), (2, 9)]), 1))
    assert leaves(profile) == {("<unknown>", None): 1}


def test_a_number_may_pass_to_another_function():
    samples = piece(sample([(1, 7)]), 1)
    profile, _ = decode(function(1, "old") + samples, function(1, "new") + samples)
    assert leaves(profile) == {("app.old", 3): 1, ("app.new", 3): 1}


@pytest.mark.parametrize(("kept", "count"), [((0, 1), 2), ((0,), 1), ((1,), 0)])
def test_pieces_join_and_one_that_is_lost_costs_only_what_depends_on_it(kept, count):
    data = sample([(1, 7)]) + sample([(1, 11)])
    pieces = piece(data[:12], 2, after=1), piece(data[12:], 2, number=1)
    profile, decoder = decode(
        function(1, "main"), *(pieces[n] if n in kept else None for n in (0, 1))
    )
    assert (len(leaves(profile)), decoder.malformed) == (count, 0)


def test_dropped_samples_are_a_loss_and_a_malformed_one_is_reported():
    _, decoder = decode(piece(b"", 0, lost=3), piece(b"", 0, lost=5), piece(sample([], 2), 1))
    assert (decoder.builder.dropped, decoder.malformed) == (5, 1)


def test_a_stored_capture_from_an_emulated_pico_still_opens():
    trace = load(DATA / "sampled" / "pico.etw")
    profile = trace.boots[0].profile
    assert not trace.loss
    assert commonest(leaves(profile))[0] == "workloads.integers"
    assert commonest(leaves(profile, WAITING))[0] == "app.rest"
    assert profile.imports.name.tolist() == ["workloads"]
