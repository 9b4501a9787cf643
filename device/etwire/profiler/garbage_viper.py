"""With --memory: a probe that also charges the allocator's counter to the site that was running.

It is totals_viper's probe, followed by what garbage.py does in bytecode at several times the cost.
"""

import micropython
from micropython import const

from .totals_viper import account, attend, state, ticks_us

if False:
    from typing import Any

    from micropython import ptr32

_TOKEN = const(6)  # words of totals_viper's state
_STACK = const(11)
_LEAVE = const(2)
_SITE = const(0)  # words of garbage's charges
_READING = const(1)
_ADDRESS = const(2)
_ROWS = const(4)

place: "Any" = None
charges: "Any" = None


@micropython.viper
def probe(code):  # type: ignore[no-untyped-def]  # To viper these are objects, and stay so.
    token = account(place, code, ticks_us())
    w = ptr32(state)
    at = w[_TOKEN]
    site = ptr32(int(w) + at + (4 * _STACK - _LEAVE))[0] >> 2
    w = ptr32(charges)
    at = w[_ADDRESS + 1] << 16 << 16
    reading = ptr32(w[_ADDRESS] | at)[0]
    blocks = w[_READING]
    w[_READING] = reading
    blocks = reading - blocks if reading >= blocks else reading  # A collection clears the counter.
    if int(code) == site << 2:
        blocks -= w[_ROWS + 1 + site + site]  # the call's own frame
    at = w[_SITE]
    w[_ROWS + at + at] += blocks
    w[_SITE] = site
    if int(token) < 0:
        return attend(code, token)
    return token
