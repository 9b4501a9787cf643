"""The probes of an instrumented program, which only pass their values on."""

if False:
    from typing import Any


def _nothing(first: "Any" = 0, second: "Any" = 0) -> "Any":
    return first  # `before_sleep` must give its argument back.


class _Stack:
    def __delitem__(self, index: int) -> None:
        pass


def start(exports: "dict[str, Any]", used: "tuple[str, ...]", **known: "Any") -> None:
    tables = {"calls": [0] * known["SITES"], "watched": [0] * known["SITES"], "stack": _Stack()}
    for name in used:
        exports["_etw_" + name] = tables.get(name, _nothing)
