"""Keeps the VM in each of the states that could confuse a sampler. `run` gives a checksum."""

import gc
import sys
import time

import micropython

_MODULE = "def f(n):\n    return [i * %d for i in range(n)]\nclass C:\n    x = f(5)\n"


class Countdown:
    def __init__(self, count):
        self.count = count

    def __iter__(self):
        return self

    def __next__(self):
        self.count -= 1
        if self.count < 0:
            raise StopIteration
        return self.count

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        return kind is KeyError

    @property
    def left(self):
        return self.count


def imports():
    import soaked

    del sys.modules["soaked"]
    scope = {}
    exec(_MODULE % 3, scope)
    return sum(soaked.f(4)) + sum(scope["C"].x)


def exceptions(depth=5):
    try:
        with Countdown(1) as manager:
            if depth:
                return exceptions(depth - 1) + manager.left
            {}[depth]
        raise ValueError
    except ValueError:
        return 1
    finally:
        depth += 1


def _delegates(count):
    try:
        yield from Countdown(count)
        yield from (i for i in Countdown(count))
    except KeyError:
        yield -1


def generators():
    first, second = _delegates(6), _delegates(3)
    next(second)
    second.close()
    return sum(first) + sum(map(lambda i: i + 1, sorted(Countdown(9), key=lambda i: -i)))


def collections():
    kept = [[str(i)] * 8 for i in range(40)]
    gc.collect()
    return len(kept)


@micropython.native
def native():
    try:
        return generators()
    finally:
        exceptions(1)


def _ping(depth):
    return _pong(depth + 1)


def _pong(depth):
    return _ping(len([depth]))


def overflow():
    try:
        _ping(0)
    except RuntimeError:
        return 1


def callbacks():
    done = []
    if hasattr(micropython, "schedule"):
        micropython.schedule(lambda _: done.append(exceptions()), None)
        while not done:
            pass
    return 1


def threads():
    import _thread

    done = []

    def work():
        done.append(collections() + generators())

    for _ in range(2):
        _thread.start_new_thread(work, ())
    while len(done) < 2:
        exceptions()
        time.sleep_ms(1)
    return sum(done)


def run(parts, milliseconds):
    """Every round must give the same results."""
    began, expected = time.ticks_ms(), [part() for part in parts]
    while time.ticks_diff(time.ticks_ms(), began) < milliseconds:
        assert [part() for part in parts] == expected
    return expected
