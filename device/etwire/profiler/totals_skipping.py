"""Lets the profiler's own work between two probes stay out of the program's times."""

from . import const, facts

if facts.HAS_VIPER:
    from . import totals_viper
else:
    from . import totals_polled
if facts.HAS_THREADS:
    from . import totals_threads

_LAST = const(7)  # the word of totals_viper's state that has the time of the latest probe


def _skip_polled() -> None:
    totals_polled.last = totals_polled.now()


def _skip_in_a_thread() -> None:
    totals_threads.current()[_LAST] = totals_viper.ticks_us()


def _skip_in_viper() -> None:
    totals_viper.state[_LAST] = totals_viper.ticks_us()


# It drops the time since the latest probe. The host finds that as what is missing from a period.
if facts.HAS_VIPER:
    skip = _skip_in_a_thread if facts.HAS_THREADS else _skip_in_viper
else:
    skip = _skip_polled
