"""The search for leaks, from the board's walk to the report, on a scripted clock."""

import textwrap

import pytest

from etwire_host import Report
from etwire_host.wire.decoder import Decoder
from support import DATA
from support.interpreters import OLDEST, UNIX

PROGRAMS = DATA / "programs" / "memory"
LEAKS = {
    "history",
    "by_time",
    "ordered",
    "seen",
    "text",
    "raw",
    "nested['site']['north']",
    "channels",
    "stream",
    "head",
    "Log.everything",
    "system.log.rows",
    "registry",
    "record",
    "note",
    "sink",
    "memo",
}
# The WebAssembly build collects only between scripts.
with_a_collector = pytest.mark.parametrize("unix", [UNIX, OLDEST], ids=lambda each: each.name)


def watched(interpreter, source, rounds=60):
    """What the module `app` prints while it is stepped, and the report."""
    text = source.read_text() if hasattr(source, "read_text") else textwrap.dedent(source)
    decoder = Decoder()
    driver = f"import heap_rig\nheap_rig.run('app', {rounds})"
    printed = decoder.feed(interpreter.run(driver, {"app.py": text}))
    return bytes(printed).decode(), Report(decoder.finish())


def test_each_kind_of_leak_is_named_by_its_path(micropython):
    _, report = watched(micropython, PROGRAMS / "leaks.py")
    # A generator is read only where the bounds of the heap are known.
    unseen = set() if micropython.has_viper else {"sink"}
    assert {row.name for row in report.growth} == {f"app.{name}" for name in LEAKS - unseen}
    assert report.growth[0].name in report.headlines[0]
    history = next(row for row in report.growth if row.name == "app.history")
    assert history.length >= 57 and 200 < history.bytes / history.length < 300


def test_caches_rings_and_batches_are_no_leak(micropython):
    _, report = watched(micropython, PROGRAMS / "healthy.py")
    assert report.growth == [] and report.heap[0].looks >= 10


@pytest.mark.parametrize("rounds", [40, 60, 90])
def test_a_cache_that_chance_fills_ever_more_slowly_is_no_leak(rounds):
    program = """
        cache, slow = {}, []
        chance = 1
        def step(index):
            global chance
            for _ in range(20):
                chance = (chance * 75 + 74) % 65537
                cache.setdefault(chance % 256, bytes(100))
            slow.append(bytes(30))
    """
    _, report = watched(UNIX, program, rounds)
    assert [row.name for row in report.growth] == ["app.slow"] and report.heap[0].runs_out_in_ns


@with_a_collector
def test_a_ring_that_still_fills_explains_the_live_heaps_growth(unix):
    _, report = watched(unix, PROGRAMS / "healthy.py")
    (heap,) = report.heap
    assert heap.last_live_bytes > heap.first_live_bytes + 20_000
    assert heap.runs_out_in_ns is None and "leak" not in report.headlines[0]


@with_a_collector
def test_the_sizes_and_the_forecast_agree_with_the_allocator(unix):
    _, report = watched(unix, PROGRAMS / "leaks.py")
    (heap,) = report.heap
    rates = sum(row.bytes_per_second for row in report.growth)
    assert rates == pytest.approx(heap.bytes_per_second, rel=0.15)
    left = heap.size_bytes - heap.last_live_bytes
    assert heap.runs_out_in_ns == pytest.approx(left / rates * 1e9, rel=0.15)
    used = sum(heap.map.cells) * heap.map.cell_bytes
    assert used == pytest.approx(heap.last_live_bytes, abs=heap.size_bytes / 200)


@with_a_collector
def test_growth_that_no_variable_holds_is_still_told(unix):
    program = """
        import sys
        def step(index):
            sys.modules["etwire"].hidden = getattr(sys.modules["etwire"], "hidden", b"") + bytes(300)
    """
    _, report = watched(unix, program)
    assert report.growth == [] and "no variable that could be measured" in report.headlines[0]


@with_a_collector
def test_a_chain_that_outgrows_the_walk_is_named(unix):
    program = """
        head = None
        def step(index):
            global head
            for _ in range(100):
                head = [bytearray(20), head]
    """
    _, report = watched(unix, program)
    assert [(row.name, row.is_lower_bound) for row in report.growth] == [("app.head", True)]


def test_the_walk_runs_none_of_the_programs_code(micropython):
    program = """
        def ran(*arguments):
            print("ran")
            raise ValueError
        SPECIAL = "getattr len iter getitem repr str eq hash bool dir contains get".split()
        def loud(*bases):
            members = {"__%s__" % name: ran for name in SPECIAL if name != "hash"}
            members.update(__module__=__name__, copy=ran, items=ran, size=property(ran))
            return type("Loud", bases, members)()
        class Key:
            __repr__ = __str__ = ran
        plain, listed, mapped, paired = loud(), loud(list), loud(dict), loud(tuple)
        plain.rows = []
        keyed = {Key(): [plain]}
        def lazy():
            yield ran()
        pending = lazy()
        __getattr__ = lambda name: ran() if name != "__path__" else None
        def step(index):
            plain.rows.append(bytearray(100))
    """
    printed, report = watched(micropython, program)
    assert "ran" not in printed and [row.name for row in report.growth] == ["app.plain.rows"]


@with_a_collector
def test_a_walk_of_a_large_program_is_bounded(unix):
    program = """
        import gc
        from etwire import profiler
        from etwire.profiler import walk
        def tree(depth):
            return [tree(depth - 1) for _ in range(5)] if depth else bytearray(10)
        def cost():
            gc.collect()
            before = gc.mem_alloc()
            walk.globals_of_program()
            return gc.mem_alloc() - before
        records = []
        profiler.put = lambda kind, data: records.append(kind)
        forest = tree(5)
        small = cost()
        forest = tree(7)
        circle = [forest]
        circle.append(circle)
        print([small, cost(), len(records)])
    """
    small, large, records = unix.result(program)
    assert large < 1.5 * small and records < 200  # for 25 times the objects


@with_a_collector
def test_the_allocators_counter_and_table_agree_with_the_public_figures(unix):
    program = """
        import gc, uctypes
        from array import array
        from etwire.profiler import allocator, failure
        from etwire.profiler.heap_viper import survey
        gc.threshold(9_999_968)
        counter = uctypes.struct(allocator.counter(), {"blocks": uctypes.UINT32})
        table, _ = allocator.table()
        cells = array("i", [0])
        kept = [bytearray(3000 + 100 * (index % 7)) for index in range(gc.mem_free() // 3500)]
        for index in range(0, len(kept), 2):
            kept[index] = None
        rest = []
        before = largest = used = 0
        gc.collect()
        while survey(table, cells, len(table)) > 2000:
            rest.append(bytearray(30000))
        gc.collect()
        largest, used = survey(table, cells, len(table)) * 32, gc.mem_alloc()
        before = counter.blocks
        bytearray(320)
        print([gc.threshold(), cells[0] * 32, used, counter.blocks - before, largest,
               failure.largest(gc.mem_free())])
    """
    threshold, counted, used, blocks, largest, tried = unix.result(program)
    assert threshold == 9_999_968 and counted == used and blocks == 11
    assert 0.95 * largest < tried <= largest


@with_a_collector
def test_the_bait_tells_each_collection_and_no_other_stretch(unix):
    program = """
        import gc
        from etwire import profiler
        from etwire.profiler import facts
        facts.HAS_PROBES = True
        from etwire.profiler import collector, heap_setup
        profiler.write = len
        profiler.start(2)
        heap_setup.start()
        wrong = []
        kept = []
        for index in range(600):
            collects = index % 7 in (0, 1, 4)
            kept.append("x%d" % index * (index % 9))
            del kept[:-20]
            if collects:
                gc.collect()
            garbage = [[number] for number in range(index % 40)]
            before = collector.log[0]
            collector.slow(9, 5)
            if collector.log[0] - before != collects:
                wrong.append(index)
        print(wrong)
    """
    assert len(unix.result(program)) <= 6  # A stale pointer on the C stack may keep a bait alive.


def test_built_in_objects_are_not_read_as_instances_where_the_heaps_bounds_are_unknown(micropython):
    program = """
        import collections, io, re, sys
        from etwire import profiler
        from etwire.profiler import walk
        def holding(*things):
            return lambda: things
        class Plain:
            pass
        plain = Plain()
        plain.data = bytearray(5000)
        natives = (
            memoryview(bytes(4000))[16:], range(4096, 8192, 4096), slice, sys.stdout, sys, 2.5,
            10**40, re.compile("a+"), iter([4096]), collections.deque((), 4096), ValueError(4096),
            enumerate([]), map(len, []), io.BytesIO(), frozenset((1,)), super(Plain, plain),
        )
        closures = holding(*natives[:5]), holding(*natives[5:10]), holding(*natives[10:])
        closures += (holding(plain),)
        sys.modules["app"] = walk.ram
        walk.ram.closures = closures
        del natives, plain, closures
        profiler.put = lambda kind, data: None
        print(walk.globals_of_program())
    """
    assert 5000 < micropython.result(program) < 8000
