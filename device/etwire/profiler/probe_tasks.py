"""Follows asyncio's loop, so that a coroutine needs no more probes than a plain function.

When a task suspends, its sites are taken off the stack and kept. They are entered again when the
task is next run. The hook is not on the call stack while a task runs, so it is in no traceback.
"""

import sys

from . import const, facts, probes

if facts.HAS_VIPER:
    from . import totals_viper
else:
    from . import totals_polled
if facts.HAS_THREADS:
    from . import totals_threads

if False:
    from typing import Any

_LONGEST_UNSWEPT = const(8)  # tasks that may have ended unseen
_POLLED_BOTTOM = const(26)
_STACK = const(11)  # a word of totals_viper's state
_HOUSEKEEPING = const(2)  # the site that keeps the hook's work out of the task's time

enter_task: "Any" = None  # In `trace` mode this begins a step, on the task's own track.
_core: "Any" = None
_wait: "Any" = None
_step_code = _idle_code = 0
_suspended: "dict[Any, Any]" = {}  # the codes of each task's sites, and then a zero
_task: "Any" = None  # the one that is running
_token = 0
_sweep_at = _LONGEST_UNSWEPT


def watch_loop(step_code: int, idle_code: int) -> None:
    """Called after each import of asyncio, or of CircuitPython's port of it."""
    global _core, _wait, _step_code, _idle_code
    core: Any = sys.modules.get("asyncio.core") or sys.modules.get("uasyncio.core")
    if core is not _core and hasattr(core, "IOQueue"):
        _core, _wait, _step_code, _idle_code = (
            core,
            core.IOQueue.wait_io_event,
            step_code,
            idle_code,
        )
        core.IOQueue.wait_io_event = _wait_io_event


def end_loop() -> None:
    """Called after each statement that runs the loop, which returns straight from its last step."""
    if _task:
        _end_step()


def _wait_io_event(queue: "Any", timeout: int) -> None:
    """The loop calls this between any two steps."""
    if _task:
        _end_step()
    if timeout:
        token = probes.program_probe(_idle_code)
        try:
            probes.before_sleep(timeout, 1000)
            _wait(queue, timeout)
        finally:
            probes.program_probe(token)
    else:
        _wait(queue, timeout)
    if timeout <= 0:  # the loop now runs the first task in its queue
        _begin_step(_core._task_queue.peek())


def _begin_step(task: "Any") -> None:
    global _task, _token
    if task:
        _task = task
        _token = (
            enter_task(_step_code, task) if facts.IS_TRACE else probes.program_probe(_step_code)
        )
        for code in _suspended.get(task, ()):
            if not code:
                break
            probes.program_probe(code)


def _end_step() -> None:
    """This allocates only when a task suspends in a deeper call than ever before."""
    global _task
    top = probes.probe(_HOUSEKEEPING << 2)
    task, _task, count = _task, None, top - _token >> 3
    if facts.HAS_VIPER:
        words = totals_threads.current() if facts.HAS_THREADS else totals_viper.state
        first = _STACK + 2 + (_token >> 3 << 1)
    else:
        words, first = totals_polled.stack, _POLLED_BOTTOM + (_token >> 3)
    if count <= 0 or (words[first] if facts.HAS_VIPER else words[first] << 2) != _step_code:
        probes.probe(top)
        return  # The loop has been left since, and is being run again.
    codes = _suspended.get(task, ())
    if count == 1:
        _suspended.pop(task, None)
    elif len(codes) >= count or (codes := _make_room(task, count)):
        for at in range(1, count):
            codes[at - 1] = words[first + 2 * at] if facts.HAS_VIPER else words[first + at] << 2
        codes[count - 1] = 0
    probes.program_probe(_token)


def _make_room(task: "Any", count: int) -> "Any":
    global _sweep_at
    try:
        if len(_suspended) > _sweep_at:
            for ended in [each for each in _suspended if each.done()]:
                del _suspended[ended]
            _sweep_at = 2 * len(_suspended) + _LONGEST_UNSWEPT
        codes = _suspended[task] = [0] * count
    except MemoryError:  # With the heap locked, the task's time goes to the loop.
        _suspended.pop(task, None)
        return None
    return codes
