"""What a profile must say of each program in tests/data/programs/memory, on any board."""

import json

import pytest

from etwire_host import Options, Report, profile_program
from support import DATA

PROGRAMS = DATA / "programs" / "memory"


def profiled(port, name, mode, **settings):
    """The report's first lines, and its JSON."""
    script, options = PROGRAMS / f"{name}.py", Options(port=port, timeout=60)
    result = profile_program(script, None, options, mode=mode, linger=False, **settings)
    report = Report(result.trace)
    return " ".join(report.headlines[:3]), json.loads(report.to_json())


def named(rows, name):
    (row,) = [row for row in rows if row["name"] == name]
    return row


def check_leak(port, mode):
    opening, figures = profiled(port, "leak", mode, memory=True)
    assert opening.startswith("Memory leaks into leak.history")
    (row,) = figures["growth"]
    assert 25_000 < row["bytes"] < 45_000 and figures["heap"][0]["runs_out_in_ns"] > 0
    if mode != "sample":  # On a desktop the whole run is shorter than two samples.
        assert figures["garbage"][0]["name"] == "leak.format_page"
        assert 30_000 < named(figures["garbage"], "leak.remember")["total_bytes"] < 50_000


def check_local_leak(port, mode):
    opening, figures = profiled(port, "local_leak", mode, memory=True)
    names = [row["name"] for row in figures["growth"]]
    assert names == ["local_leak.App.run.self.readings", "local_leak.App.run.errors"]
    assert names[0] in opening


def check_health(port, mode):
    opening, figures = profiled(port, "levels_off", mode, memory=True)
    assert figures["growth"] == [] and figures["memory_error"] is None
    assert figures["heap"][0]["looks"] >= 4 and "leak" not in opening
    assert any(each.startswith("No variable holds ever more") for each in figures["headlines"])


def check_fragmentation(port, mode, memory=False):
    opening, figures = profiled(port, "fragmentation", mode, memory=memory)
    error = figures["memory_error"]
    assert opening.startswith("MemoryError in fragmentation.open_tls"), opening
    assert "fragmented" in opening, opening
    assert error["largest_free_bytes"] < error["requested_bytes"] == 100_000
    assert error["free_bytes"] + error["profiler_bytes"] > 100_000
    assert [(frame["name"], frame["line"]) for frame in error["stack"]] == [
        ("fragmentation.<module>", 20),
        ("fragmentation.main", 19),
        ("fragmentation.open_tls", 8),
    ]
    assert 0 < error["profiler_bytes"] < error["heap_bytes"] - error["free_bytes"]


def check_full_heap(port, mode, memory=False, is_circuitpython=False):
    opening, figures = profiled(port, "full_heap", mode, memory=memory)
    error = figures["memory_error"]
    assert "the heap is full" in opening and error["holders"][0]["name"] == "full_heap.Log", opening
    if not is_circuitpython:  # There a stale pointer often keeps most of the chain alive.
        assert "held by full_heap.Log" in opening, opening
    assert error["free_bytes"] < 5000 and error["stack"][-1]["name"] == "full_heap.Log.fill"


def check_error_is_kept(port, mode):
    script, options = PROGRAMS / "aliases.py", Options(port=port, timeout=60)
    result = profile_program(script, None, options, mode=mode, linger=False)
    assert result.failure.startswith("the script raised MemoryError")


SURVIVED = {
    "task": ("fetch (in_task.py:4), which ended a task", "task"),
    "callback": ("grab (in_callback.py:4), which ended a callback", "callback"),
    "thread": ("work (in_thread.py:5), which ended a thread", "thread"),
    "handler": ("fetch (in_handler.py:2), which the program caught", "nothing"),
}


def check_survived_error(port, mode, where):
    needs_memory = where == "handler" or mode == "sample" and where != "task"
    opening, figures = profiled(port, f"in_{where}", mode, memory=needs_memory)
    error, (place, ended) = figures["memory_error"], SURVIVED[where]
    assert opening.startswith(f"MemoryError in in_{where}.{place}")
    assert (error["requested_bytes"], error["ended"]) == (9_000_000, ended)
    assert 0 < error["largest_free_bytes"] <= error["free_bytes"] and figures["last_seen"] == []


def check_collections(port, mode):
    _, figures = profiled(port, "gc_pause", mode)
    pauses = figures["collections"]
    assert pauses["count"] >= 3 and 0 < pauses["max_ns"] <= pauses["total_ns"]
    if mode != "sample":
        assert max(pauses["functions"], key=lambda row: row["count"])["name"] == "gc_pause.control"
        assert figures["profile"]["collecting_ns"] > 0
    return figures


def check_slow_round(port, mode):
    opening, figures = profiled(port, "slow_save", mode)
    row = named(figures["intervals"], "slow_save.<module>:12")
    assert row["count"] == 59 and 19e6 < row["p50_ns"] < 100e6 and row["max_ns"] > 400e6
    return opening, row


def check_garbage(sizes, module, block):
    """`sizes` has the bytes of garbage.py's functions. A bytearray takes one block more."""
    rounds = 500
    truth = {"large": 640, "middle": 320, "parent": 128, "small": 64}
    truth = {name: rounds * (size + block) for name, size in truth.items()}
    truth |= {"rare": rounds // 50 * (3200 + block), "nothing": 0, "main": 0}
    found = {name: sizes.get(f"{module}.{name}", 0) for name in truth}
    assert found == pytest.approx(truth, rel=0.05, abs=2000), found
