"""The garbage of each function, against what the program is known to allocate."""

import pytest

from etwire_host import Report
from support import memory_answers as answers
from support.interpreters import UNIX
from support.profiled import decoded, instrumented

WITHOUT_THE_COUNTER = "from etwire.profiler import allocator\nallocator.counter = int\n"
# How much is measured must not depend on how long a loaded machine takes to count the heap.
TIME_TO_SPARE = """
import builtins, sys
def give_time(n):
    if sparing := sys.modules.get("etwire.profiler.garbage_sparing"):
        if n % 100 == 99:
            sparing.probes.send()
        sparing._credit = 10**6
builtins._etwire_give_time = give_time
"""


def garbage_of(text, start, **settings):
    """The report's rows for a program. `start` runs before it, and before the profiler loads."""
    files = instrumented(text, memory=True, **settings).program.sources
    files = {"app.py" if path == "main.py" else path: text for path, text in files.items()}
    _, trace = decoded(UNIX.run(f"{start}import app", files))
    return Report(trace).garbage


@pytest.mark.parametrize(
    ("start", "settings"),
    [
        ("", {"mode": "totals"}),
        (WITHOUT_THE_COUNTER, {"mode": "totals"}),
        (WITHOUT_THE_COUNTER, {"mode": "trace"}),
        ("", {"mode": "totals", "for_circuitpython": True}),
    ],
    ids=["counted", "measured", "measured in a trace", "measured with inline probes"],
)
def test_each_function_is_charged_its_own_bytes(start, settings):
    text = (answers.PROGRAMS / "garbage.py").read_text()
    text = text.replace("        parent(n)", "        _etwire_give_time(n)\n        parent(n)")
    rows = garbage_of(text, start + TIME_TO_SPARE, **settings)
    assert {row.is_estimate for row in rows} == {bool(start) or "for_circuitpython" in settings}
    answers.check_garbage({row.name: row.total_bytes for row in rows}, "main", block=32)


@pytest.mark.parametrize("settings", [{}, {"for_circuitpython": True}], ids=["plain", "inline"])
@pytest.mark.parametrize("spoilt", [1, 2])
def test_a_measurement_that_a_collection_spoils_is_taken_again(settings, spoilt):
    start = f"""{WITHOUT_THE_COUNTER}import builtins, gc, sys
def have_no_time():
    sys.modules["etwire.profiler.garbage_sparing"]._credit = 0
builtins._etwire_have_no_time, builtins._etwire_collect = have_no_time, gc.collect
"""
    text = f"""
def rare(n):
    if 0 < n <= {spoilt}:  # With no time to spare, the second call is the first to be measured.
        _etwire_collect()
    return bytearray(3200)
def main():
    for n in range(10):
        [0] * 20_000
        _etwire_have_no_time()
        rare(n)
_etwire_have_no_time()
main()
"""
    rows = garbage_of(text, start, mode="totals", **settings)
    sizes = {row.name: row.total_bytes for row in rows}
    assert sizes.get("main.rare") == pytest.approx(10 * 3232, rel=0.05)
