"""Stored captures of the profiler, whole and damaged."""

import binascii
import pickle
import random
import re
import zlib

import pytest

from etwire_host import Decoder, Report, Selection, export_trace, load
from etwire_host.cli.main import main
from etwire_host.model.losses import losses_of
from etwire_host.model.profile import Profile
from etwire_host.wire import host_notes, profile_boots
from etwire_host.wire.attachments import Attachments, encode_attachment
from etwire_host.wire.checksum import to_digits
from etwire_host.wire.decoder import decode
from etwire_host.wire.frames import FrameScanner
from etwire_host.wire.monitor import Monitor
from support import DATA
from support.interpreters import UNIX

CAPTURES = DATA / "profiles"
FRAME = re.compile(rb"~P[0-o]{9}[!-|]*\}[0-o]{8}")
CRASHING = """
import time
def {0}():
    time.sleep_ms(50)
    raise OSError(19)
{0}()
"""
in_light_modes = pytest.mark.parametrize("mode", ["sample", "totals"])


def capture(mode):
    return (CAPTURES / f"{mode}.etw").read_bytes()


@pytest.mark.parametrize("path", sorted(CAPTURES.glob("*.etw")), ids=lambda path: path.stem)
def test_a_stored_capture_opens_whole(path):
    trace = load(path)
    report = Report(trace)
    first = report.functions[0]
    assert (report.profile.mode, losses_of(trace)) == (path.stem, [])
    assert (first.name, first.file, first.line) == ("filters.Median.update", "filters.py", 5)
    assert first.calls == (None if path.stem == "sample" else 600)
    assert "time.sleep_ms(10)" in report.to_text()


@in_light_modes
def test_the_live_view_agrees_with_the_report(mode):
    monitor, data = Monitor(), capture(mode)
    for at in range(0, len(data), 100):
        monitor.feed(data[at : at + 100])
        monitor.profile.figures()
    function, own, calls = monitor.profile.figures().functions[0]
    first = Report(decode(data)).functions[0]
    assert (function.name, calls, monitor.missing()) == (first.name, first.calls, [])
    assert own == pytest.approx(first.self_ns, rel=0.1)


@in_light_modes
def test_any_lost_frame_is_admitted_and_a_repeated_one_is_harmless(mode):
    data = capture(mode)
    whole = Report(decode(data)).functions
    for found in FRAME.finditer(data):
        lacking = data[: found.start()] + data[found.end() :]
        monitor, report = Monitor(), Report(decode(lacking))
        monitor.feed(lacking, is_last=True)
        assert monitor.missing() == report.sources[0].missing != []
        assert "No losses" not in report.to_text(width=1000)
        assert Report(decode(data[: found.end()] + data[found.start() :])).functions == whole


def test_joined_captures_keep_their_own_sources():
    other = encode_attachment("sources", {"app.py": "# another program\n"})
    first, second = decode(
        capture("totals") + other + b"\n".join(FRAME.findall(capture("sample")))
    ).boots
    assert "Median" in first.profile.sources["app.py"]
    assert second.profile.sources == {"app.py": "# another program\n"}


def with_payload_changed(frame, dice):
    """Damage that passes the checksum, as from a board with a fault."""
    payload = bytearray(binascii.a2b_base64(frame[11:-9] + b"=="))
    for _ in range(dice.choice((1, 1, 4))):
        payload[dice.randrange(len(payload))] = dice.choice((0, 255, dice.randrange(256)))
    crc = zlib.crc32(frame[:11] + payload)
    body = binascii.b2a_base64(payload, newline=False).rstrip(b"=")
    return frame[:11] + body + b"}" + to_digits(crc >> 16) + to_digits(crc & 0xFFFF)


@in_light_modes
def test_nonsense_in_a_sound_frame_raises_nothing(mode, tmp_path):
    data = capture(mode)
    for seed in range(150):
        dice = random.Random(seed)
        changed = FRAME.sub(
            lambda f, dice=dice: with_payload_changed(f[0], dice) if dice.random() < 0.2 else f[0],
            data,
        )
        monitor, trace = Monitor(), decode(changed)
        monitor.feed(changed)
        monitor.profile.figures()
        report = Report(trace)
        assert report.to_text() and report.to_json(), seed
        if seed % 10 == 0 and report.functions:
            export_trace(trace, tmp_path / "a.json")


@in_light_modes
@pytest.mark.parametrize(
    "value", [None, 7, ["x", 1], {"files": 1, "lines": [2], "modules": {"a": []}}]
)
def test_an_attachment_of_the_wrong_shape_is_ignored(mode, value):
    frames = b"\n".join(FRAME.findall(capture(mode)))
    head = capture(mode).partition(b"~P")[0]
    wrong = encode_attachment("run", value) + encode_attachment("sources", value)
    assert Report(decode(head + wrong + frames)).to_text()


def test_a_large_attachment_takes_several_frames_and_needs_them_all():
    text = random.Random(1).randbytes(40000).hex()
    frames = FrameScanner().feed(encode_attachment("key", text))
    assert len(frames) > 3
    for skipped, expected in ((None, {"key": text}), (1, {})):
        attachments = Attachments()
        for number, frame in enumerate(frames):
            if number != skipped:
                attachments.add(host_notes.decode_note(frame.body))
        assert attachments.program.values == expected


def as_boot(data, number):
    """The same capture, as a boot of its own would send it."""
    return host_notes.encode_names({1: f"program {number}"}) + data


@pytest.mark.parametrize("mode", ["sample", "totals", "trace"])
def test_each_boot_of_a_reset_loop_is_what_it_is_alone(mode):
    data = b"".join(as_boot(capture(mode), number) for number in range(3))
    alone, loop = Report(decode(capture(mode))), decode(data)
    assert len(loop.boots) == 3 and not losses_of(loop)
    for function, own in zip(Report(loop).functions, alone.functions, strict=True):
        assert (function.name, function.self_ns) == (own.name, own.self_ns and 3 * own.self_ns)
    decoder = Decoder(Selection(boot=2))
    decoder.feed(data)
    assert Report(decoder.finish()).functions == alone.functions


@pytest.mark.parametrize("mode", ["sample", "totals", "trace"])
def test_a_trace_can_be_sent_to_another_process(mode):
    trace = decode(capture(mode))
    assert Report(pickle.loads(pickle.dumps(trace))).to_json() == Report(trace).to_json()


@pytest.mark.parametrize("mode", ["sample", "totals", "trace"])
def test_boots_share_nothing_with_a_version_of_the_program_that_differs(mode, tmp_path):
    """Both versions have the same sites, call paths and lines, and one name differs."""

    def crash(version):
        source, copy = tmp_path / version, tmp_path / f"{version}-copy"
        source.mkdir()
        (source / "app.py").write_text(CRASHING.format(version))
        assert main(["instrument", str(source / "app.py"), "-o", str(copy), "--mode", mode]) == 0
        files = {path.name: path.read_bytes() for path in copy.iterdir()}
        return lambda: UNIX.run("try:\n    import app\nexcept OSError:\n    pass\n", files)

    first, second = crash("read"), crash("poll")
    trace = decode(first() + second() + first() + second())
    assert [row.stack[-1].name for row in Report(trace).last_seen] == ["app.read", "app.poll"] * 2
    for boot, (own, other) in enumerate([("read", "poll"), ("poll", "read")] * 2):
        names = [row.name for row in Report(trace.for_boot(boot)).functions]
        assert f"app.{own}" in names and f"app.{other}" not in names


@in_light_modes
@pytest.mark.parametrize("seconds", [(0.3, 0.6), (None, 0.2), (0.5, None), (999, None)])
def test_rows_that_are_dropped_early_are_those_that_a_selection_drops(mode, seconds, monkeypatch):
    monkeypatch.setattr(profile_boots, "_LATEST_FRAMES", 1)
    selection, whole = Selection(time=seconds), decode(capture(mode))
    rows, between = [], Profile.between

    def counting(profile, *edges):
        rows.append(len(profile.samples) + len(profile.totals))
        return between(profile, *edges)

    monkeypatch.setattr(Profile, "between", counting)
    decoder = Decoder(selection)
    decoder.feed(capture(mode))
    assert Report(decoder.finish()).to_json() == Report(selection.apply(whole)).to_json()
    assert rows[0] < rows[1]
