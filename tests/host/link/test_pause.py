"""The moment at which the host interrupts a profiled script."""

from types import SimpleNamespace

from etwire_host.link.running_script import PauseBetweenSends


def first_moment(bytes_by_millisecond, open_boot=7):
    pause = PauseBetweenSends()
    monitor = SimpleNamespace(bytes=900, profile=SimpleNamespace(open_boot=open_boot))
    for now in range(1000):
        monitor.bytes += bytes_by_millisecond.get(now, 0)
        if pause.has_come(monitor, now / 1000 + 1e-6 * now):
            return now


def test_it_is_just_after_the_last_frame_of_the_next_send():
    assert first_moment({100: 400, 110: 400, 250: 400}) == 125


def test_a_silent_or_an_endlessly_printing_program_is_interrupted_all_the_same():
    assert first_moment({}) == first_moment(dict.fromkeys(range(1000), 1)) == 400


def test_a_script_without_a_profiler_is_interrupted_at_once():
    assert first_moment({100: 400}, open_boot=None) == 0
