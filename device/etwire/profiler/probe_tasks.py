"""Follows asyncio's loop, so that a coroutine needs no more probes than a plain function.

When a task suspends, its sites are taken off the stack and kept. They are entered again when the
task is next run. The hook is not on the call stack while a task runs, so it is in no traceback.
"""

import sys

from . import const, probes

if False:
    from typing import Any

_LONGEST_UNSWEPT = const(8)  # tasks that may have ended unseen

_core: "Any" = None
_wait: "Any" = None
_step_site = _idle_site = 0
_suspended: "dict[Any, Any]" = {}  # each task's sites
_task: "Any" = None  # the one that is running
_token = 0
_sweep_at = _LONGEST_UNSWEPT


def watch(step_site: int, idle_site: int) -> None:
    """Called after each import of asyncio, or of CircuitPython's port of it."""
    global _core, _wait, _step_site, _idle_site
    core: Any = sys.modules.get("asyncio.core") or sys.modules.get("uasyncio.core")
    if core is not _core and hasattr(core, "IOQueue"):
        _core, _wait, _step_site, _idle_site = (
            core,
            core.IOQueue.wait_io_event,
            step_site,
            idle_site,
        )
        core.IOQueue.wait_io_event = _wait_io_event


def stop() -> None:
    """Called after each statement that runs the loop, which returns straight from its last step."""
    if _task:
        _end_step()


def _wait_io_event(queue: "Any", timeout: int) -> None:
    """The loop calls this between any two steps."""
    if _task:
        _end_step()
    if timeout:
        token = probes.program_recorder.enter(_idle_site)
        try:
            probes.before_sleep(timeout, 1000)
            _wait(queue, timeout)
        finally:
            probes.program_recorder.leave(token)
    else:
        _wait(queue, timeout)
    if timeout <= 0:  # the loop now runs the first task in its queue
        _begin_step(_core._task_queue.peek())


def _begin_step(task: "Any") -> None:
    global _task, _token
    recorder = probes.program_recorder
    if task:
        _task = task
        if hasattr(recorder, "enter_task"):  # In `trace` mode, each task has a track.
            _token = recorder.enter_task(_step_site, task)
        else:
            _token = recorder.enter(_step_site)
        for site in _suspended.get(task, ()):
            recorder.enter(site)


def _end_step() -> None:
    global _task, _sweep_at
    task, _task = _task, None
    recorder = probes.program_recorder
    try:
        sites = recorder.stack()[_token:]
        if not sites or sites[0] != _step_site:
            return  # the loop has been left since, and is being run again
        if len(sites) > 1:
            _suspended[task] = sites[1:]
        elif task in _suspended:
            del _suspended[task]
        if len(_suspended) > _sweep_at:
            for ended in [each for each in _suspended if each.done()]:
                del _suspended[ended]
            _sweep_at = 2 * len(_suspended) + _LONGEST_UNSWEPT
    except MemoryError:
        pass  # with the heap locked, the task's time goes to the loop
    recorder.leave(_token)
