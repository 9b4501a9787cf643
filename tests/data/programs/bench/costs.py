"""Prints the microseconds of a call to each sort of function."""

import time

now = getattr(time, "ticks_us", None) or (lambda: time.monotonic_ns() // 1000)
unknown = abs


def tiny(x):
    return x + 1


def leaf(x):
    return x * x + 3


def caller(x):
    return unknown(x)


def roomy(x):
    a = b = c = x
    return unknown(a + b + c)


def timed(function, calls=1500):
    function(0)
    began = now()
    for index in range(calls):
        function(index)
    return (now() - began) / calls


def values(count):
    for index in range(count):
        yield unknown(index)


def stepped(calls=1500):
    sum(values(1))
    began = now()
    sum(values(calls))
    return (now() - began) / calls


times = [timed(each) for each in (tiny, leaf, caller, roomy)] + [timed(caller, 10 * 1500)]
print("RESULT", times + [stepped()])
