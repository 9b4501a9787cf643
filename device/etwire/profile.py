"""The `profile` decorator."""

import sys

from . import const
from .spans import Span

if False:
    from typing import Any

_MAX_TASKS = const(32)

_loop: "Any" = None  # probe_tasks, once a function that may suspend is decorated


def _generator() -> "Any":
    yield


async def _coroutine() -> None:
    pass


def _type_of(running: "Any") -> type:
    running.close()
    return type(running)


_GENERATOR = _type_of(_generator())
_COROUTINE = _type_of(_coroutine())  # on MicroPython, the same type


def profile(tracer: "Any", name: "Any") -> "Any":
    """Does `Tracer.profile`."""
    if callable(name):
        return _wrap(tracer, name, None)
    return lambda function: _wrap(tracer, function, name)


def _suspends(function: "Any") -> "bool | None":
    """Whether it is a generator or coroutine function. A MicroPython closure does not say."""
    if sys.implementation.name == "cpython":
        return bool(function.__code__.co_flags & 0xA0) if hasattr(function, "__code__") else None
    if type(function) is type(_generator) or type(function) is type(_coroutine):
        return True
    return False if type(function) is type(_type_of) else None


def _wrap(tracer: "Any", function: "Any", name: "str | None") -> "Any":
    global _loop
    span = Span(tracer, name or getattr(function, "__name__", "<function>"))
    suspends = _suspends(function)
    if suspends is not False:
        from . import probe_tasks

        _loop = probe_tasks

    def profiled(*arguments: "Any", **keywords: "Any") -> "Any":
        if suspends:
            return _timed(span, function(*arguments, **keywords))
        with span:
            result = function(*arguments, **keywords)
        return result if suspends is False else _timed(span, result)

    return profiled


def _timed(span: Span, running: "Any") -> "Any":
    if type(running) is _GENERATOR:
        return _steps(span, running)
    return _await(_Awaitable(span, running)) if type(running) is _COROUTINE else running


class _Awaitable:
    def __init__(self, span: Span, coroutine: "Any") -> None:
        self._steps = _steps(span, coroutine)

    def __await__(self) -> "Any":
        return self._steps


async def _await(awaitable: _Awaitable) -> "Any":
    return await awaitable


def _steps(span: Span, running: "Any") -> "Any":
    """Does what `yield from running` does, with a span for each stretch that it runs."""
    value: Any = None
    error: Any = None
    while True:
        tasks = _join_task(span)
        try:
            with span:
                if error is None:
                    value = running.send(value)
                elif isinstance(error, GeneratorExit):
                    running.close()
                    raise error
                else:
                    value = running.throw(error)
        except StopIteration as stop:
            return stop.value
        finally:
            if tasks:
                tasks.end(False)
        try:
            value, error = (yield value), None
        except BaseException as thrown:
            error = thrown


def _join_task(span: Span) -> "Any":
    """Moves the tracer to the running task's track. Gives the Tasks if no hook moves it back."""
    task = _current_task()
    if task is None or span._tracer.closed():
        return None
    tasks = getattr(span._tracer, "_tasks", None) or _loop.Tasks(span._tracer, _MAX_TASKS)
    must_end = not tasks.state and not _loop.watch_loop()
    if not tasks.state:
        tasks.begin(task)
    tasks.name(span._name)
    return tasks if must_end else None


def _current_task() -> "Any":
    asyncio: Any = sys.modules.get("asyncio") or sys.modules.get("uasyncio")
    try:
        task = asyncio and asyncio.current_task()
    except (RuntimeError, AttributeError):
        return None
    return None if task is None or task.done() else task
