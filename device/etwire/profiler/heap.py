"""With --memory: the heap over time.

Most sends report the bytes in use. Now and then a send takes a closer look: it collects,
reports what is left alive, and walks the program's globals. Looks come ever further apart,
so that a run of any length has several in its second half, where a leak differs from a cache that
has filled.
"""

# mypy: disable-error-code="attr-defined"
import gc
from array import array
from struct import pack

from etwire import profiler
from etwire.profiler import facts, failure, opaque, ram, timed_gc, walk

if facts.HAS_PROBES:
    from etwire.profiler import probes

if False:
    from typing import Any

_POINT, _MAP, _SENDING = 86, 87, 91  # kinds of record
_SEND, _SENT = 1, 5
_IS_LIVE, _IS_AT_LEAST = 1, 2  # flags of a point
_WATCHING, _FAILED, _OVER = range(3)
_CELLS = 128  # of the map
_MOST_TRIED = 32768  # without the table, larger blocks are not tried, as that would grow the heap
_OLDEST = 21  # From this age on, in seconds, the time between looks stops growing.
_LEAST_RISE = 64 * ram.WORD  # The live heap varies by less than this without growing.
_FREE_LOOKS = 12  # after these, looking takes a tenth of the time at most

_hurry: "Any" = None  # if set, it is told in how many milliseconds the next send is wanted
_survey: "Any" = None
_table: "Any"
_cells: "Any"
_step = 0  # bytes of the table to a cell
_stage = _WATCHING
_loops: "list[Any]" = []  # for each marked loop: whether its locals are due, and their names
_locals: "Any" = None
_looks = 0
_is_quick = False  # A look takes so little time, as on a desktop, that there may be twice as many.
_most_live = _most_held = _most_in_locals = 0
_unchanged = 0  # looks since any of those rose
# In ticks of the program's own time, which leaves out the sends.
_clock = _age = _since_look = _until_look = _until_point = _sent_at = 0


def start(hurry: "Any" = None) -> None:
    global _survey, _table, _cells, _step, _sent_at, _hurry
    if _tell in profiler.parts or not hasattr(gc, "mem_alloc"):
        return
    from etwire.profiler.allocator import table

    found = table()
    if found:
        _table, pool = found
        opaque.bounds = pool, pool + len(_table) * 16 * ram.WORD
        try:
            from etwire.profiler.heap_viper import survey

            _step = -(-len(_table) // _CELLS)
            _cells = array("i", range(-(-len(_table) // _step)))
            _survey = survey
        except (ImportError, SyntaxError, ValueError):
            pass
    timed_gc._install(_after_collection)
    failure.measure = _at_failure
    profiler.parts.append(_tell)
    _sent_at = profiler.ticks()
    _hurry = hurry
    profiler.send()


def _after_collection() -> None:
    """A program that collects is at the same point of its work each time: a good moment to look."""
    global _until_look
    if _is_quick and _looks < 2 * _FREE_LOOKS:
        _until_look = 0
    if profiler.ticks() - _sent_at & profiler.mask >= _until_look:
        _send()


def _send() -> None:
    """Where there are probes, their way of sending keeps its garbage out of the program's."""
    probes.send() if facts.HAS_PROBES else profiler.send()


def watch(function: str, names: "Any") -> "Any":
    """A main loop's function may never return, so what its locals hold can leak too.

    The host puts `loop[0] and show(loop, values)` at the top of such a loop.
    """
    _loops.append([_tell in profiler.parts, function, names])
    return _loops[-1]


def show(loop: "Any", values: "Any") -> None:
    global _locals
    loop[0] = False
    _locals = loop[1], loop[2], values
    _send()
    _locals = None


def _at_failure(most: int) -> int:
    """Gives the largest free block, and keeps the map. This works with a full heap."""
    global _stage
    _stage = _FAILED
    return _survey(_table, _cells, _step) * 4 * ram.WORD if _survey else failure.largest(most)


def _tell(event: int, detail: "Any") -> None:
    global _clock, _age, _until_look, _until_point, _sent_at, _stage, _looks, _since_look
    global _unchanged, _is_quick, _most_live, _most_in_locals
    began = profiler.ticks()
    if event == _SENT:
        _sent_at = began
        _ask_for_a_send()
        return
    passed = began - _sent_at & profiler.mask
    _sent_at = began  # in case this send fails
    profiler.reserve(_SENDING, 0)
    if event == _SEND and detail is not None:  # A module is being loaded.
        _unchanged = _looks = _most_live = 0  # The loader's own buffers must not set a record.
        _until_look = 0 if _is_quick else profiler.hz // 50  # by when the next piece is asked for
        return
    _clock = _clock - profiler.mask + passed - 1 & profiler.mask
    _age = min(_age + passed, _OLDEST * profiler.hz)
    _until_look -= passed
    _until_point -= passed
    _since_look = min(_since_look + passed, _age)
    if _stage != _WATCHING:  # what follows a MemoryError says nothing about the program
        if _stage == _FAILED and _survey:
            _put_map()
        _stage = _OVER
    elif _locals:
        held = walk.locals_of(_clock, *_locals)
        if held > _most_in_locals:
            _most_in_locals, _unchanged = held, 0
    elif _until_look <= 0 or event != _SEND and _since_look > _age // 20:
        _looks += 1
        _since_look = 0
        _until_look = profiler.hz // 4  # This holds if the heap is too full to finish.
        _ask_for_a_send()
        _look()
        cost = profiler.ticks() - began & profiler.mask
        _is_quick = _is_quick or cost < profiler.hz // 300
        if _unchanged > 1:
            cost *= 30
        elif _looks > _FREE_LOOKS << _is_quick:
            cost *= 9
        elif _is_quick:
            cost //= 3
        elif _looks > 3:
            cost *= 2
        _until_look = max(_age // (8 if _is_quick else 3), cost, 1)
        _until_point = max(_until_point, _until_look // 2)
    elif _until_point <= 0:
        _put_point(0, *_measure())
        _until_point = 50 * (profiler.ticks() - began & profiler.mask)


def _ask_for_a_send() -> None:
    if _hurry:
        _hurry(max(0, _until_look) // (profiler.hz // 1000))


def _look() -> None:
    global _most_live, _most_held, _unchanged
    # The program has switched collection off, and the walk would leave garbage.
    if not gc.isenabled():
        return
    if _survey:
        _put_point(0, *_measure())
    began = profiler.ticks()
    gc.collect()
    ticks = profiler.ticks() - began & profiler.mask
    live, free, largest = _measure()
    has_grown = live > _most_live + _LEAST_RISE
    flags = _IS_LIVE
    if not _survey and _looks % 3 == 1:
        free = gc.mem_free()
        try:
            largest = failure.largest(min(free, _MOST_TRIED))
        finally:
            gc.enable()  # even after a Ctrl-C
        gc.collect()  # That gives back any heap which trying has added.
        if free > _MOST_TRIED and largest > _MOST_TRIED * 31 // 32:
            flags |= _IS_AT_LEAST
    _put_point(flags, live, free, largest, ticks)
    if _survey:
        _put_map()
    # A list of small numbers grows within its spare room, which only the walk can see.
    held = walk.globals_of_program(_clock)
    _unchanged = 0 if has_grown or held > _most_held else _unchanged + 1
    _most_held = max(held, _most_held)
    if has_grown:
        _most_live = live
    for loop in _loops:
        loop[0] = True


def _measure() -> "tuple[int, int, int]":
    """The bytes in use, free and in the largest free block. -1 for what would take too long."""
    if not _survey:
        return gc.mem_alloc(), -1, -1
    block = 4 * ram.WORD
    largest = _survey(_table, _cells, _step) * block
    used = sum(_cells) * block
    return used, len(_table) * 4 * block - used, largest


def _put_point(flags: int, used: int, free: int, largest: int, ticks: int = 0) -> None:
    profiler.put(_POINT, pack("<B5i", flags, used, free, largest, ticks, _clock))


def _put_map() -> None:
    """Each cell is how full its part of the heap is: 0 only if empty, and 255 only if full."""
    blocks = 4 * len(_table)
    at = profiler.reserve(_MAP, 4 + len(_cells))
    profiler.buffer[at : at + 4] = pack("<I", _step * 16 * ram.WORD)
    for index, count in enumerate(_cells):
        size = min(4 * _step, blocks - 4 * _step * index)
        profiler.buffer[at + 4 + index] = count and 1 + count * 254 // size
