"""Watches asyncio's loop: gives each task a lane, and times each step that a task takes."""

import sys

from .extension import CLOSED, add_service, set_lane

if False:
    from typing import Any

_OTHER_TASKS = "other tasks"
STEP_COUNTER = "event loop step (ticks)"

_watchers: "list[Tasks]" = []
_core: "Any" = None  # asyncio's core module, while it is patched
_wait: "Any" = None  # its own `wait_io_event`


class _Task:
    def __init__(self, lane: int) -> None:
        self.lane = lane
        self.is_named = False


class Tasks:
    """Tasks never run at once, so they share their tracer's buffer, as lanes of it."""

    def __init__(self, tracer: "Any", most: int) -> None:
        self.tracer = tracer
        self.most = most
        self.lanes = 0
        self.states: dict[Any, _Task] = {}
        self.task: Any = None
        self.state: Any = None  # of the task that is taking a step
        self.began = 0
        self.long_step = max(1, tracer.clock.hz // 1000)
        tracer._tasks = self
        _watchers.append(self)
        add_service(tracer, self)

    def serve(self, phase: int) -> None:
        """Once the last watching tracer has closed, leave asyncio as it was."""
        if phase == CLOSED:
            _watchers.remove(self)
            self.states = {}
            self.task = self.state = None
            if not _watchers:
                _unwatch_loop()

    def begin(self, task: "Any") -> None:
        """A task is about to take a step."""
        state = self.states.get(task) or self._try_to_meet(task)
        if not state:
            return  # this step stays on the main track
        self.task = task
        self.state = state
        set_lane(self.tracer, state.lane, _OTHER_TASKS if state.lane > self.most else None)
        self.began = self.tracer.clock.read()

    def _try_to_meet(self, task: "Any") -> "_Task | None":
        try:
            return self._meet(task)
        except MemoryError:
            return None

    def _meet(self, task: "Any") -> _Task:
        if not _core:  # nothing tells of the end of a task
            self.states = {known: kept for known, kept in self.states.items() if not known.done()}
        state = self.states[task] = _Task(min(self.lanes + 1, self.most + 1))
        self.lanes = state.lane
        return state

    def name(self, name: "int | str") -> None:
        """A task goes by the first coroutine that is seen in it."""
        state = self.state
        if state and not state.is_named and state.lane <= self.most:
            state.is_named = True
            set_lane(self.tracer, state.lane, name)

    def end(self, is_done: bool) -> None:
        """The step is over; if `is_done`, so is its task."""
        if not self.state:
            return
        if is_done:
            self.states.pop(self.task, None)
        tracer = self.tracer
        ticks = tracer.clock.read() - self.began
        if ticks < 0:
            ticks = ticks + (tracer.clock.period - 1) + 1
        if ticks >= self.long_step:
            tracer.counter(STEP_COUNTER, ticks)
        set_lane(tracer, 0)
        self.task = self.state = None


def watch_loop() -> bool:
    """False if MicroPython's asyncio, or CircuitPython's port of it, is not loaded.

    Neither hook is on the call stack while a task runs, so neither shows in its tracebacks.
    """
    global _core, _wait
    core = sys.modules.get("asyncio.core") or sys.modules.get("uasyncio.core")
    if not _core and hasattr(core, "IOQueue"):
        _core = core
        _wait = _core.IOQueue.wait_io_event
        _core.IOQueue.wait_io_event = _wait_io_event
        _core.isinstance = _isinstance
    return bool(_core)


def _unwatch_loop() -> None:
    global _core
    # If something else has wrapped the hook since, it has to stay. It then only passes calls on.
    if _core and _core.IOQueue.wait_io_event is _wait_io_event:
        _core.IOQueue.wait_io_event = _wait
        del _core.isinstance
        _core = None


def _wait_io_event(queue: "Any", timeout: int) -> None:
    _end_steps(False)
    _wait(queue, timeout)
    if timeout <= 0:  # the loop now runs the first task in its queue
        for watcher in _watchers:
            watcher.begin(_core._task_queue.peek())


def _isinstance(value: "Any", kind: "Any") -> bool:
    """The loop asks this about the exception that ends a task, and may then return at once."""
    if kind is not _core.Task and isinstance(value, BaseException):
        _end_steps(True)
    return isinstance(value, kind)


def _end_steps(is_done: bool) -> None:
    for watcher in _watchers:
        if watcher.state:
            watcher.end(is_done or watcher.task.done())
