"""With --memory: the portable recorder's probes, which also say which site runs next."""

from . import const
from . import totals_portable as portable

if False:
    from typing import Any

_HOUSEKEEPING = const(2)
_DEEPEST = const(24)

switch: "Any" = lambda site, is_call=False: site  # noqa: E731 (until the set-up provides it)


def enter(site: int, _: int = 0) -> int:
    token = portable.enter(site)
    switch(site, True)
    return token


def leave(token: int, _: int = 0) -> None:
    portable.leave(token)
    switch(portable._stack[token if token < _DEEPEST else _DEEPEST])


def leave_out(ticks: int) -> None:
    """The heap has just been measured, which takes milliseconds."""
    time = portable.now()
    portable.own[_HOUSEKEEPING] += time - portable.last & 0x1FFFFFFF
    portable.last = time


count, stack, part = portable.count, portable.stack, portable.part
