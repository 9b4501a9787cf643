"""Reports the first MemoryError that the program survives, as when it ends only a callback.

The heap is measured at once, and the next send has those figures. The traceback needs code that is
not loaded yet, so after a callback or a thread it waits until the script has ended.
"""

# mypy: disable-error-code="attr-defined"
import gc
from struct import pack_into

from etwire import profiler
from etwire.profiler import facts, failure

if not facts.IS_CIRCUITPYTHON:
    import micropython

if False:
    from typing import Any

_SURVIVED = 92  # a kind of record
_SEND, _RETURNED, _SENT = 1, 2, 5
_CALLBACK, _THREAD, _HANDLER = 2, 3, 4  # what the error ended; 1 is a task
_WAS_LOCKED = 128

# What it ended, the clock, the bytes free, in use and in the largest block, and whether it is sent.
_seen = [0, 0, 0, 0, -1, 0]
_error: "Any" = None


def callback(function: "Any") -> "Any":
    """The host puts this around a function of one argument that is given to a timer or the like."""
    try:

        def call(argument: "Any", function: "Any" = function) -> "Any":
            try:
                return function(argument)
            except MemoryError as error:
                _note(error, _CALLBACK | (_WAS_LOCKED if _is_locked() else 0))
                raise

        return call
    except MemoryError:  # A hard interrupt is setting the callback.
        return function


def _is_locked() -> bool:
    if facts.IS_CIRCUITPYTHON:
        return False
    micropython.heap_lock()
    return bool(micropython.heap_unlock())  # It gives how many locks are left.


class Thread:
    """The host puts this around the function that a thread starts with."""

    def __init__(self, function: "Any") -> None:
        self.value = function  # The firmware has this name already.

    def __repr__(self) -> str:
        return repr(self.value)  # The firmware prints it above a thread's traceback.

    def __call__(self, *args: "Any", **kwargs: "Any") -> None:
        try:
            self.value(*args, **kwargs)
        except MemoryError as error:
            _note(error, _THREAD)
            raise


def handled(error: "Any", ended: int = _HANDLER) -> None:
    if isinstance(error, MemoryError) and _note(error, ended):
        profiler.send(_SEND, None, _explain)


def _note(error: "Any", ended: int) -> bool:
    """This allocates nothing while the heap is locked."""
    global _error
    if _seen[0]:
        return False
    _seen[0] = ended
    _seen[1] = profiler.ticks() & profiler.mask
    _seen[2] = gc.mem_free()
    _seen[3] = gc.mem_alloc()
    if ended < _WAS_LOCKED:
        _seen[4] = failure.largest(_seen[2])
    _error = error
    return True


def _explain(unused: None) -> None:
    global _error
    try:
        from etwire.profiler.exhaustion import put

        put(_error)
        _error = None
    except MemoryError:
        pass  # There will be room once the script has ended.


def _tell(event: int, detail: "Any") -> None:
    global _error
    if not _error or event == _SENT or isinstance(detail, MemoryError) or not failure.measure:
        return  # One that ends the script matters more.
    is_over = event >= _RETURNED
    if is_over or not _seen[5]:
        at = profiler.reserve(_SURVIVED, 17)
        pack_into("<B4i", profiler.buffer, at, _seen[0], _seen[1], _seen[2], _seen[3], _seen[4])
        _seen[5] = 1
    if is_over:
        failure.figures[1] = 1  # The heap has been measured.
        failure.raised(_error)
        _error = None


profiler.parts.append(_tell)
