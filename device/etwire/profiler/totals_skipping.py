"""Lets the profiler's own work between two probes stay out of the program's times."""

from . import const, facts

if facts.HAS_VIPER:
    from . import totals_viper
else:
    from . import totals_polled
if facts.HAS_THREADS:
    from . import totals_threads

_LAST = const(7)  # the word of totals_viper's state that has the time of the latest probe


def skip() -> None:
    """Drop the time since the latest probe. The host finds it as what is missing from a period."""
    if not facts.HAS_VIPER:
        totals_polled.last = totals_polled.now()
    elif facts.HAS_THREADS:
        totals_threads.current()[_LAST] = totals_viper.ticks_us()
    else:
        totals_viper.state[_LAST] = totals_viper.ticks_us()
