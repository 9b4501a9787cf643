"""The probes of instrumented code, which only pass their values on."""

import builtins

from etwire.spans import Span

if False:
    from typing import Any


class _Done:
    """An awaitable that never suspends."""

    def __iter__(self) -> "Any":
        return iter(())

    __await__ = __iter__


class _Frame(Span):
    def resume(self, value: "Any" = None, alias: int = 0) -> "Any":
        return value

    result = pause = delegate = leave = returns = cleanup = finish = resume

    def final(self, ends_function: "Any" = None) -> "_Frame":
        return self

    __getitem__ = watch = final

    def __aexit__(self, kind: "Any" = None, value: "Any" = None, traceback: "Any" = None) -> _Done:
        return _DONE

    __aenter__ = __aexit__


_DONE = _Done()
_FRAME = _Frame()  # type: ignore[call-arg]  # mypy sees the real Span


def _frame(number: int = 0, alias: int = 0, nested: int = 0) -> _Frame:
    return _FRAME


def _nothing(number: int = 0) -> None:
    pass


def _first(value: "Any", *rest: "Any") -> "Any":
    return value


class Session:
    def __init__(self, **settings: "Any") -> None:
        probes: dict[str, Any] = {"result": _FRAME.result, "each": _first, "iter": iter}
        for name in ("in", "call", "start"):  # code goes on after these with `and`
            probes[name] = _frame
        for name in ("out", "caught", "end"):  # and after these with `or`
            probes[name] = _nothing
        for name in ("idle", "modules", "main", "end_if_raised", "flush_if_raised"):
            probes[name] = _FRAME
        self.probes = {"_etw_" + name: probes[name] for name in probes}
        try:
            for name in self.probes:
                setattr(builtins, name, self.probes[name])
            self.probes = {}
        except AttributeError:  # this firmware's builtins are fixed, so each module gets them
            pass

    def watch_tasks(self, most: int) -> None:
        pass

    def bind(self, namespace: "dict[str, Any]", module: int) -> bool:
        namespace.update(self.probes)
        return True
