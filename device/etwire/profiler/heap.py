"""With --memory: the heap over time.

Most sends report the bytes in use. Now and then a send takes a closer look: it collects, and
reports what is left alive. While that grows, a look also walks the program's variables, which takes
longer. Looks come ever further apart, so that a run of any length has several in its second half,
where a leak differs from a cache that has filled.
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
_FREE_WALKS = 12  # after these, looking takes a tenth of the time at most
_FRAMES_OF_A_LOOK = 22  # small ones, which take as much stack as its own
_FRAMES_OF_A_SINK = 4  # In `trace` mode, frames go out through the tracer's sink.
_SPARINGLY = 40  # While nothing grows, looks and walks each take one part in so many of the time.

_hurry: "Any" = None  # if set, it is told in how many milliseconds the next send is wanted
_survey: "Any" = None
_table: "Any"
_cells: "Any"
_step = 0  # bytes of the table to a cell
_stage = _WATCHING
_loops: "list[Any]" = []  # for each marked loop: whether its locals are due, and their names
_locals: "Any" = None
_looks = _walks = 0  # since the latest import
_is_quick = False  # A look takes so little time, as on a desktop, that there may be twice as many.
_most_live = _most_held = _most_in_locals = 0
_holds_more = False  # The latest walk found more than ever.
_lacks_stack = False  # A look is due, but the latest send came from too deep in the calls.
# In ticks of the program's own time, which leaves out the sends.
_clock = _age = _since_look = _until_look = _until_walk = _until_point = _sent_at = 0
_look_ticks = _walk_ticks = 0  # how long the latest of each took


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
    if _is_quick and _looks < 2 * _FREE_WALKS:
        _until_look = 0
    _send_if_due()


def _send_if_due() -> None:
    if profiler.ticks() - _sent_at & profiler.mask >= _until_look:
        _send()


def _send() -> None:
    """Where there are probes, their way of sending keeps its garbage out of the program's."""
    probes.send() if facts.HAS_PROBES else profiler.send()


class _Eager:
    """A desktop may run a whole program between two sends, so at first its loops ask the time."""

    def __bool__(self) -> bool:
        _send_if_due()
        return _age >= profiler.hz // 10  # `show` then takes this out of the loop.


_eager = _Eager()


def watch(function: str, names: "Any") -> "Any":
    """A main loop's function may never return, so what its locals hold can leak too.

    The host puts `loop[0] and show(loop, values)` at the top of such a loop.
    """
    _loops.append([_tell in profiler.parts, function, names])
    return _loops[-1]


def show(loop: "Any", values: "Any") -> None:
    global _locals
    loop[0] = _eager if _is_quick and _age < profiler.hz // 10 else False
    if values or _lacks_stack:
        _locals = loop[1], loop[2], values
        _send()
        _locals = None


def _at_failure(most: int) -> int:
    """Gives the largest free block, and keeps the map. This works with a full heap."""
    global _stage
    _stage = _FAILED
    return _survey(_table, _cells, _step) * 4 * ram.WORD if _survey else failure.largest(most)


def _tell(event: int, detail: "Any") -> None:
    global _clock, _age, _until_look, _until_walk, _until_point, _sent_at, _stage, _since_look
    global _walks, _looks, _most_live
    began = profiler.ticks()
    if event == _SENT:
        _sent_at = began
        _ask_for_a_send()
        return
    passed = began - _sent_at & profiler.mask
    _sent_at = began  # in case this send fails
    profiler.reserve(_SENDING, 0)
    if event == _SEND and detail is not None:  # A module is being loaded.
        if detail == "begin":  # The profiler's set-up is over.
            _age = 0
        _walks = _looks = _most_live = 0  # The loader's own buffers must not set a record.
        _until_look = 0 if _is_quick else profiler.hz // 50  # by when the next piece is asked for
        return
    _clock = _clock - profiler.mask + passed - 1 & profiler.mask
    _age = min(_age + passed, _OLDEST * profiler.hz)
    _until_look -= passed
    _until_walk = max(0, _until_walk - passed)
    _until_point -= passed
    _since_look = min(_since_look + passed, _age)
    if _stage != _WATCHING:  # what follows a MemoryError says nothing about the program
        if _stage == _FAILED and _survey:
            _put_map()
        _stage = _OVER
    elif _locals and not _lacks_stack:
        _walk_locals()
    elif _until_look <= _slack() or event != _SEND and _since_look > _age // 20:
        if facts.HAS_PROBES and _must_wait_for_stack():
            return
        _since_look = 0
        _until_look = profiler.hz // 4  # This holds if the heap is too full to finish.
        _ask_for_a_send()
        # With collection switched off, the walk would leave garbage.
        pause = _look(event != _SEND) if gc.isenabled() else 0
        _until_look = max(_age // 7 if _is_quick else _age * 2 // 5, pause, 1)
        _until_point = max(_until_point, _until_look // 2)
    elif _until_point <= 0:
        _put_point(0, *_measure())
        _until_point = 100 * (profiler.ticks() - began & profiler.mask)


def _slack() -> int:
    """A send that comes this much too early for a look will do, as another would take longer."""
    return _since_look // 4 + (0 if _is_quick else profiler.hz // 100)


def _must_wait_for_stack() -> bool:
    """A look needs much of CircuitPython's small stack. There is more at the top of a main loop."""
    global _lacks_stack
    _lacks_stack = False
    try:
        frames = _FRAMES_OF_A_LOOK if facts.IS_CIRCUITPYTHON else _FRAMES_OF_A_LOOK // 2
        probes.find_room(frames + _FRAMES_OF_A_SINK if facts.IS_TRACE else frames)
    except RuntimeError:
        _lacks_stack = not _locals and -_until_look < profiler.hz  # Otherwise it may as well try.
        _ask_the_loops()
    return _lacks_stack


def _ask_the_loops() -> None:
    for loop in _loops:
        loop[0] = True


def _ask_for_a_send() -> None:
    if _hurry:
        ticks = profiler.hz // 10 if _lacks_stack else max(0, _until_look)
        _hurry(ticks // (profiler.hz // 1000))


def _look(is_last: bool) -> int:
    """Gives the least ticks that must pass before the next."""
    global _looks, _walks, _most_live, _is_quick, _until_walk, _look_ticks, _walk_ticks
    global _holds_more, _most_held
    began = profiler.ticks()
    _looks += 1
    live = _put_live_heap()
    ticks = _look_ticks = _ticks_since(began, _look_ticks)
    has_risen = live > _most_live + (_LEAST_RISE if _is_quick else live >> 5)
    if has_risen:
        _most_live = live
    # A list of small numbers grows within its spare room, which only a walk can see.
    if has_risen and _looks > 1 or _holds_more or _is_quick or is_last or not _until_walk:
        began = profiler.ticks()
        _walks += 1
        _ask_the_loops()
        held = walk.globals_of_program(_clock)
        _holds_more = held > _most_held and _walks > 1
        _most_held = max(held, _most_held)
        _walk_ticks = _ticks_since(began, _walk_ticks)
        _until_walk = _SPARINGLY * _walk_ticks
        ticks += _walk_ticks
        _is_quick = _is_quick or ticks < profiler.hz // 300
    if not (has_risen or _holds_more or _looks < 3):
        # In a young run, a long pause would leave too few looks to show a leak that starts then.
        return min(_SPARINGLY * (ticks if _is_quick else _look_ticks), _age * 2 // 3)
    if _walks > _FREE_WALKS << _is_quick:
        return 9 * ticks
    return ticks // 3 if _is_quick else 2 * ticks


def _ticks_since(began: int, before: int) -> int:
    """A desktop may suspend the program at any moment, so there one long time counts for little."""
    ticks = profiler.ticks() - began & profiler.mask
    return min(ticks, 2 * before + 1) if _is_quick else ticks


def _walk_locals() -> None:
    global _most_in_locals, _holds_more
    held = walk.locals_of(_clock, *_locals)
    if held > _most_in_locals:
        _most_in_locals, _holds_more = held, _holds_more or _walks > 1


def _put_live_heap() -> int:
    if _survey:
        _put_point(0, *_measure())
    began = profiler.ticks()
    gc.collect()
    ticks = profiler.ticks() - began & profiler.mask
    live, free, largest = _measure()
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
    return live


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
