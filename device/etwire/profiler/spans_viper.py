"""In `trace` mode, tells totals_viper that the time since its latest probe was the tracer's."""

import micropython
from micropython import const

from . import totals_viper
from .totals_viper import now, state

if False:
    from micropython import ptr32

_MASK = const(0x3FFFFFFF)

# The layout of totals_viper's state.
_LAST = const(1)
_UNTIL_SEND = const(4)
_HAS_THREADS = const(5)
_SKIPPED = const(74)  # the total of the site for housekeeping, which has no other use
_HOUSEKEEPING_PRICE = const(75)


@micropython.viper
def skip():  # type: ignore[no-untyped-def]  # Viper cannot return None by name.
    w = ptr32(state)
    time = int(now())
    if w[_HAS_THREADS]:
        w = ptr32(totals_viper.current())
    skipped = w[_LAST]
    w[_LAST] = time
    skipped = time - skipped & _MASK
    w[_SKIPPED] += skipped
    w[_HOUSEKEEPING_PRICE] = 1
    time = w[_UNTIL_SEND] - skipped
    w[_UNTIL_SEND] = time if time > 0 else 0
