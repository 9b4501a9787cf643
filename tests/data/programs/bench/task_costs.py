"""Prints the microseconds of a call of a coroutine, and of a step of asyncio's loop."""

import asyncio
import gc
import time

now = getattr(time, "ticks_us", None) or (lambda: time.monotonic_ns() // 1000)
unknown = len


async def coroutine(x):
    return unknown(x)


async def calls(count):
    for index in range(count):
        await coroutine((index,))


async def steps(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def timed(work, count=150):
    """Each call allocates a coroutine. The allocator searches from the lowest hole in the heap,
    which can take longer than the call. Small objects fill the holes, here and in `calls`."""
    rounds = []
    for _ in range(5):
        gc.collect()
        for filler in range(4000):
            filler = (filler,)
        await work(2)
        began = now()
        await work(count)
        rounds.append((now() - began) / count)
    return sorted(rounds)[2]


print("RESULT", [asyncio.run(timed(calls)), asyncio.run(timed(steps))])
