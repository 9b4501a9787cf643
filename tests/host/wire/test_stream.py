"""The stream decoder: framing, boots, saved logs, versions and hostile input."""

import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etwire_host import load
from etwire_host.core.errors import FormatError
from etwire_host.wire import frames, host_notes
from etwire_host.wire.checksum import SPARSE, crc24, crc24_of_each, to_digits
from etwire_host.wire.decoder import Decoder, decode
from etwire_host.wire.frames import MAX_FRAME, FrameScanner, Text
from etwire_host.wire.monitor import Monitor
from support import DATA, REPO, lossy_link, random_calls
from support.boards import FAST, names_of, spans_of
from support.random_calls import events_of


def frame(records, sequence=0, boot=1, version=b"1", opening=b"#016000000OO!$000!"):
    text = b"~E%b%b%b%b%b" % (version, to_digits(boot), to_digits(sequence), opening, records)
    return b"%b}%b\n" % (text, to_digits(crc24(text)))


@pytest.fixture(scope="module")
def recording():
    return lossy_link.record(FAST, [3])[0]


@given(st.lists(st.text(alphabet=list(map(chr, range(33, 127))), min_size=1, max_size=1500)))
def test_the_vectorised_crc_is_the_plain_one(texts):
    texts = [text.encode() for text in texts] + [b"x" * 300]
    assert crc24_of_each(texts) == [crc24(text) for text in texts]
    assert crc24_of_each(texts, SPARSE) == [crc24(text, polynomial=SPARSE) for text in texts]


@pytest.mark.parametrize("size", [1, 7, 500])
def test_any_split_of_the_bytes_gives_the_same(recording, size):
    stream = recording.stream.replace(b"\r\n", b"\r\nsaid ~ this\r\n")
    decoder = Decoder()
    text = b"".join(decoder.feed(stream[at : at + size]) for at in range(0, len(stream), size))
    assert text == b"said ~ this\r\n" * len(recording.frames)
    assert events_of(decoder.finish()) == recording.script.events


@pytest.mark.parametrize(
    "text", [b"no newline", b"Traceback:\r\n", b"~5 V\n", b"a~b", b"~Error: x"]
)
def test_text_is_not_held_back(text):
    pieces = FrameScanner().feed(frame(b"") + text)
    assert b"".join(piece.data for piece in pieces if isinstance(piece, Text)) == text


def test_a_title_or_a_line_break_at_any_offset_costs_nothing():
    whole = frame(b"&01%H@!1@0?0")
    for at in range(3, len(whole)):
        for noise in (b"\x1b]0;\xf0\x9f\x90\x8d Wi-Fi: off | REPL\x1b\\", b"\x1b[0m", b"\r\n"):
            assert spans_of(decode(whole[:at] + noise + whole[at:])) == [("a", 64, 1024)]


def test_attaching_at_any_offset_resolves_every_name(recording):
    stream, expected = recording.stream, recording.script.events
    names_begin = len(stream) - sum(map(len, recording.frames[-25:])) - 50
    for at in range(1, names_begin, names_begin // 150):
        trace = decode(stream[at:])
        events = events_of(trace)
        remaining = iter(expected)
        assert all(event in remaining for event in events)
        assert trace.loss.events == len(expected) - len(events)


def test_names_recur_without_a_close_and_are_unknown_until_then():
    lines = FAST.output("""
        tracer = Tracer(clock=rig.FakeTime().clock)
        for n in range(20000):
            tracer.end_profiling(tracer.start_profiling("layer_%d" % (n % 10)))
    """).splitlines(keepends=True)
    assert set(names_of(decode(b"".join(lines[50:80])))) == {f"layer_{n}" for n in range(10)}
    assert any(re.fullmatch(r"<unknown:\d+>", name) for name in names_of(decode(lines[50])))


def test_a_reset_starts_a_boot_even_with_the_same_id():
    boot = frame(b"") + frame(b"&01%H@!1@0?0", 1)
    trace = decode(boot + frame(b"+04!") + frame(b"&01%HP!1@0?0", 1))
    assert [names_of(trace.for_boot(n)) for n in range(2)] == [["a"], ["b"]]
    assert len(decode(boot + boot).boots) == 1  # the same frames again are only a repeat


@pytest.mark.parametrize(("heard_first", "boots"), [(3, 1), (5000, 2)])
def test_a_late_first_frame_is_a_repeat_if_near_and_a_reset_if_far(heard_first, boots):
    assert len(decode(frame(b"", heard_first) + frame(b"", 0)).boots) == boots


def test_frame_numbers_wrap():
    trace = decode(frame(b"", 0xFFFFFF) + frame(b"", 0) + frame(b"", 1))
    assert len(trace.boots) == 1 and trace.loss.frames == 0xFFFFFF


def test_a_damaged_last_frame_is_a_loss_and_a_cut_one_is_not():
    last = frame(b"1@0?0", 1)
    assert not decode(frame(b"") + last[:-6]).loss
    loss = decode(frame(b"") + last.replace(b"1@0", b"1@1")).loss
    assert (loss.frames, loss.events) == (1, None)


def test_unknown_records_and_fields_are_skipped_and_their_time_is_kept():
    trace = decode(frame(b"&01%H@!z5123%H@!u2!t3199!10100"))
    assert trace.marks.time.tolist() == [10_000] and spans_of(trace) == [("a", 11, 11)]


def test_a_newer_version_is_refused_by_name_but_a_flipped_bit_is_not():
    with pytest.raises(FormatError, match="format version 3.*version 2: upgrade"):
        decode(frame(b"", version=b"3"))
    assert len(decode(frame(b"") + frame(b"", 1).replace(b"~E1", b"~E3")).boots) == 1


def test_the_host_may_supply_names():
    stream = host_notes.encode_names({1024: "app.main"}) + frame(b'"@0@0?0')
    assert names_of(decode(stream + host_notes.encode_note("é"))) == ["app.main"]


def test_an_allocation_past_64_bits_is_a_finding():
    trace, _ = FAST.trace("""
        with Tracer() as tracer:
            arena = tracer.track_allocator("arena")
            for size in ((1 << 64) - 1, 3 << 64):
                tracer.track_allocation(arena, size)
    """)
    assert trace.allocations.size.tolist() == [(1 << 64) - 1] and not trace.loss
    (finding,) = trace.findings
    assert re.search(r"overflow.*55,340,232,221,128,654,848 bytes from arena.*unbounded", finding)


def each_line(change):
    return lambda text: "".join(map(change, text.splitlines(keepends=True)))


BANNER = "=~=~=~=~=~=~=~=~=~=~=~= PuTTY log 2026.01.05 10:00:00 =~=~=~=~=~=~=~=~=~=~=~=\r\n"
SAVED = {
    "lf": lambda text: text.replace("\r", "").encode(),
    "cr": lambda text: text.replace("\n", "").encode(),
    "cr cr lf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr nul": lambda text: text.replace("\r", "\r\0").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16 without a bom": lambda text: text.encode("utf-16-le"),
    "noise like a bom": lambda text: b"\xff\xfe" + text.encode(),
    "putty": lambda text: (BANNER + text).encode(),
    "timestamps": lambda text: each_line("[2026-01-05 10:00:00.123] ".__add__)(text).encode(),
    "colours": lambda text: each_line(lambda s: f"\x1b[32m{s[:-2]}\x1b[0m\r\n")(text).encode(),
    "wrapped": lambda text: re.sub(r"([^\r\n]{80})", "\\1\r\n", text).encode(),
    "thonny": lambda text: f">>> %Run -c $EDITOR_CONTENT\n\nMPY: soft reboot\n{text}>>> ".encode(),
    "cut lines": lambda text: (text[30:60] + "\r\n" + text + text[:30]).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_log_as_people_save_it_decodes_like_a_capture(recording, form, tmp_path):
    (tmp_path / "saved.log").write_bytes(SAVED[form](recording.stream.decode()))
    trace = load(tmp_path / "saved.log")
    assert events_of(trace) == recording.script.events and not trace.loss


def test_a_file_of_damaged_frames_says_so(recording, tmp_path, etwire_command):
    (tmp_path / "cut.etw").write_bytes(recording.frames[0][:25])
    status, _, said = etwire_command("report", tmp_path / "cut.etw")
    assert status == 1 and said.count("\n") == 1 and "no whole frame" in said


def test_an_endless_frame_is_given_up():
    scanner = FrameScanner()
    scanner.feed(b"~E1")
    for _ in range(40):
        scanner.feed(b"0" * 1000)
        assert len(scanner._held) <= MAX_FRAME + 1100


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*lossy_link.INTRUSIONS, b"~B1", b"~D1", b"0000", b"oooo", b"}"])))
def test_scraps_of_frames_are_text_or_damage(scraps):
    assert decode(b"".join(scraps)) is None


@pytest.mark.parametrize("seed", range(4))
def test_records_that_pass_their_checksum_and_make_no_sense(recording, seed, tmp_path):
    """Only a faulty encoder makes these. Whatever is decoded must be usable."""
    from etwire_host import EtwireError, Report, write_etdump

    chance, decoded = random.Random(seed), 0
    for _ in range(120):
        frames = recording.frames[: chance.randrange(2, 12)]
        for at in chance.sample(range(len(frames)), 2):
            if frames[at].startswith(b"~E"):
                body = bytearray(frames[at][11:-5])
                for _ in range(chance.randrange(1, 4)):
                    place = chance.randrange(len(body))
                    junk = chance.choice([b"", b"o" * 12 + b"?", b"O", b"ooo?", b"!", b"%"])
                    body[place : place + 1] = junk or bytes([chance.randrange(33, 125)])
                text = frames[at][:11] + body
                frames[at] = b"%b}%b" % (text, to_digits(crc24(text, polynomial=SPARSE)))
        Monitor().feed(b"\n".join(frames))
        trace = decode(b"\n".join(frames))
        decoded += len(trace.spans)
        try:
            Report(trace).to_text()
            write_etdump(trace, tmp_path / "out.etdp")
        except EtwireError:
            pass
    assert decoded > 500


def test_the_capture_of_format_version_1_opens():
    trace = load(DATA / "format-1.etw")
    first = trace.for_boot(0)
    assert events_of(first) == random_calls.script(2026, 120).events
    second = trace.for_boot(1)
    assert [track.name for track in second.tracks] == ["main", "worker"]
    assert spans_of(second) == [("app.main", 0, 40), ("work", 40, 100)]
    assert second.values[0].data.data == bytes(range(256)) and not trace.loss


def test_the_format_documents_example():
    page = (REPO / "docs" / "wire-format.md").read_text("utf-8")
    program = re.search(r"```python\n(.*?)```", page, re.S)[1]
    lines = "".join(re.findall(r"(?m)^~[EH]2.*\n", page))
    assert FAST.output("rig.fix_boot(1)\n" + program).decode() == lines
    assert spans_of(decode(lines.encode())) == [("conv", 1000, 1250), ("conv", 1250, 1500)]


def text_of(pieces):
    return b"".join(piece.data for piece in pieces if isinstance(piece, Text))


@pytest.mark.parametrize(
    "message",
    [
        b"Guru Meditation Error: Core  0 panic'ed\r\n",
        b"*** PANIC ***\r\n",
        b"rst:0x1 (POWERON_RESET)\r\n",
        b"abort() was called\r\n",
        b"HardFault\r\n\r\n>>> ",
    ],
)
def test_a_crash_in_mid_frame_keeps_its_whole_message(message):
    whole = frame(b"&01%H@!1@0?0")
    for at in range(11, len(whole) - 2):
        assert text_of(FrameScanner().feed(whole[:at] + message)).endswith(message), at


def test_a_binary_frame_that_is_cut_short_holds_nothing_back():
    cut = b"~B1%b%b%b" % (to_digits(1), to_digits(1), to_digits(900)) + b"\7" * 40
    scanner = FrameScanner()
    assert scanner.feed(cut + b"finished\n") == []
    pieces = scanner.feed(frame(b"", 2))
    assert text_of(pieces).endswith(b"finished\n") and pieces[-1].sequence == 2


def test_the_capture_of_format_version_2_opens():
    """Two boots of random calls: one in text frames, and one in frames of words."""
    trace = load(DATA / "format-2.etw")
    for boot in range(2):
        assert events_of(trace.for_boot(boot)) == random_calls.script(2027 + boot, 200).events
    assert not trace.loss


def test_no_pattern_repeats_a_group_possessively():
    """Python 3.11.0 to 3.11.4 match such a pattern wrongly, and Debian 12 has 3.11.2."""
    patterns = [each for each in vars(frames).values() if isinstance(each, re.Pattern)]
    patterns += frames._NOISY_CHECKSUM.values()
    possessive = re.compile(rb"\)(?:[*+?]|\{[\d,]*\})\+")
    assert possessive.search(rb"(?:ab){0,8}+") and len(patterns) > 10
    assert not [each.pattern for each in patterns if possessive.search(each.pattern)]
