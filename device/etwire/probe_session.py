"""Runs a copy that version 0.1 of `etwire instrument` wrote, on today's recorder of spans.

Such a copy passes function numbers and keeps no tokens, so they are kept here. Most of its
functions have no `finally`: an exception leaves them on the stack until the code that catches it
says so. The others, and generators, work through a Frame. Nothing new may build on this module.
"""

import builtins

from .profiler import const, facts, probe_copy, probes

if False:
    from typing import Any

_STEP_SITE = const(4)  # after the script's
_IDLE_SITE = const(5)
_FIRST_SITE = const(6)
_FIRST_NUMBER = const(1024)
_DEEPEST = const(128)


class _Stack:
    """One thread's calls. Each is a function's number or a Frame, with the recorder's token."""

    def __init__(self) -> None:
        self.depth = 0
        self.calls: list[Any] = [0] * (_DEEPEST + 1)
        self.tokens = [0] * (_DEEPEST + 1)

    def push(self, call: "Any", number: int) -> int:
        if self.depth == _DEEPEST:
            return 0
        self.depth = depth = self.depth + 1
        self.calls[depth] = call
        self.tokens[depth] = probes.program_probe(number - _FIRST_NUMBER + _FIRST_SITE << 2)
        return depth

    def unwind(self, depth: int) -> None:
        if 0 <= depth < self.depth:
            probes.program_probe(self.tokens[depth + 1])
            for level in range(depth + 1, self.depth + 1):
                if not isinstance(self.calls[level], int):
                    self.calls[level].depth = 0
            self.depth = depth

    def find(self, number: int) -> int:
        """The depth of the function's innermost call, or -1."""
        depth = self.depth
        while depth and self.calls[depth] != number:
            depth -= 1
        return depth or -1


_stacks = {0: _Stack()}
_thread_id: "Any" = int


def _stack() -> _Stack:
    thread = _thread_id()
    return _stacks.get(thread) or _stacks.setdefault(thread, _Stack())


def _enter(number: int) -> bool:
    _stack().push(number, number)
    return True


def _leave(number: int) -> None:
    _stack().unwind(_stack().find(number) - 1)


def _caught(number: int) -> None:
    _stack().unwind(_stack().find(number))


def _result(value: "Any", number: int) -> "Any":
    _leave(number)
    return value


class _Done:
    """An awaitable that never suspends."""

    def __iter__(self) -> "Any":
        return iter(())

    __await__ = __iter__


class Frame:
    """One call. As the outermost context manager it ends the call; further in, it settles."""

    def __init__(self, number: int, nested: int) -> None:
        self.number = number
        self.nested = nested  # how often it is entered, plus 1 if no `with` holds the whole body
        self.depth = self.final_at = self.async_nested = 0
        self.is_returning = self.is_watched = False
        self.stack = _stack()
        self.resume()

    def resume(self, value: "Any" = None) -> "Any":
        if self.depth:
            self.stack.unwind(self.depth)
        elif self.number:
            self.stack = _stack()
            self.depth = self.stack.push(self, self.number)
        return value

    def pause(self, value: "Any" = None, alias: int = 0) -> "Any":
        if self.depth:
            self.stack.unwind(self.depth - 1)
        return value

    leave = result = delegate = pause

    def returns(self) -> None:
        self.is_returning = True

    def cleanup(self) -> None:
        self.is_returning |= not self.depth  # It was thrown into, and may not run on.
        self.resume()

    def finish(self) -> None:
        if self.is_returning:
            self.is_returning = False
            self.pause()

    def final(self, ends_function: bool = False) -> "Frame":
        self.final_at = -self.nested if ends_function else self.nested
        return self

    def watch(self) -> "Frame":
        self.is_watched = True
        return self

    def __enter__(self) -> "Frame":
        self.nested += 1
        return self

    def __exit__(self, kind: "Any", value: "Any", traceback: "Any") -> None:
        self.nested -= 1
        is_watched, self.is_watched = self.is_watched, False
        if not self.nested or kind and is_watched:
            return self.pause()
        if kind:
            self.is_returning = False
            self.cleanup()
        if self.nested == abs(self.final_at):
            self.is_returning |= self.final_at < 0
            self.final_at = 0
            self.finish()

    def __aenter__(self) -> "Any":
        self.async_nested += 1
        self.__enter__().resume()
        return _Done()

    def __aexit__(self, kind: "Any", value: "Any", traceback: "Any") -> "Any":
        self.async_nested -= 1
        if not kind:
            self.resume()
        self.__exit__(kind, value, traceback)
        if self.async_nested & 1:  # The program's own manager comes next, and may suspend.
            self.pause()
        return _Done()


_IDLE = Frame(0, 0)  # for a call that has no frame


def _call(number: int, nested: int = 0) -> Frame:
    try:
        return Frame(number, nested)
    except MemoryError:
        return _IDLE


def _each(iterator: "Any", leave: "Any", *arguments: int) -> "Any":
    yield from iterator
    leave(*arguments)


class _Module:
    """The place on the stack of a module's own statements."""

    def __init__(self) -> None:
        self.depth = _stack().depth

    def resume(self) -> None:
        _stack().unwind(self.depth)

    cleanup = __enter__ = resume

    def __exit__(self, kind: "Any", value: "Any", traceback: "Any") -> None:
        if kind:
            self.resume()


class _Ending:
    """Calls `action(error)` on leaving its block: always, or only by an exception."""

    def __init__(self, action: "Any", is_always: bool) -> None:
        self.action, self.is_always = action, is_always

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: "Any", value: "Any", traceback: "Any") -> None:
        if kind or self.is_always:
            self.action(value)


class Session:
    def __init__(
        self, count: int, names: bytes, memory: bool, threads: bool, **unused: "Any"
    ) -> None:
        global _thread_id
        table = b"M-3 0 <code without probes>\nTs3 0\nDs3 0\n"
        table += b"".join([b"Fs3 0 " + name + b"\n" for name in names.split(b"\n")[:count]])
        sites = _FIRST_SITE + count
        self.parts: dict[str, Any] = {}
        probe_copy.start(
            self.parts,
            ("begin_script", "end_script"),
            HAS_PROBES=True,
            IS_TRACE=True,
            IS_DEPLOYED=True,
            HAS_TASKS=True,
            HAS_THREADS=threads,
            MEMORY=memory,
            FIRST_ANNOUNCED=_FIRST_SITE,
            FIRST_WAIT=sites,
            FIRST_BLOCKING=sites,
            SITES=sites,
            NAMES=table,
            SPANNED=bytes(_FIRST_SITE) + b"\x01" * count,
            MAX_TASKS=32,
        )
        if facts.HAS_THREADS:
            _thread_id = __import__("_thread").get_ident
        self.modules: dict[int, _Module] = {}
        self.bound: dict[int, int] = {}
        self.probes = {
            "_etw_in": _enter,
            "_etw_out": _leave,
            "_etw_result": _result,
            "_etw_caught": _caught,
            "_etw_call": _call,
            "_etw_start": lambda number, alias, nested=0: _call(number, nested),
            "_etw_idle": _IDLE,
            "_etw_each": _each,
            "_etw_iter": iter,
            "_etw_modules": self.modules,
            "_etw_end": self.end,
            "_etw_main": _Ending(self.end, True),
            "_etw_end_if_raised": _Ending(self.end, False),
            "_etw_flush_if_raised": _Ending(lambda error: probes.send(), False),
        }
        try:
            for name in self.probes:
                setattr(builtins, name, self.probes[name])
            self.probes = {}
        except AttributeError:  # This firmware's builtins are fixed, so each module gets them.
            pass

    def watch_tasks(self, most: int) -> None:
        from .profiler import probe_tasks as tasks

        facts.MAX_TASKS = most
        tasks.watch_loop(_STEP_SITE << 2, _IDLE_SITE << 2)
        run = getattr(tasks._core, "run_until_complete", None)

        def run_until_complete(main_task: "Any" = None) -> "Any":
            try:
                return run and run(main_task)
            finally:
                tasks.end_loop()

        if run:
            tasks._core.run_until_complete = run_until_complete

    def bind(self, namespace: "dict[str, Any]", module: int) -> bool:
        """Each module calls this before anything else, and some call it again."""
        namespace.update(self.probes)
        if self.bound.get(module) != id(namespace):
            self.bound[module] = id(namespace)
            self.modules[module] = _Module()
            if not module:
                self.parts["_etw_begin_script"]()
        return True

    def end(self, error: "Any" = None) -> None:
        self.parts["_etw_end_script"](error, False)
