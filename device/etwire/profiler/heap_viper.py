"""The two readers of the allocator's state that have to be quick. `garbage` and `heap` use them.

A variable index is written as a sum, because MicroPython 1.26 and 1.27 clobber a bare one.
"""

import micropython

if False:
    from typing import Any

    from micropython import ptr8, ptr32

counter: "Any" = None  # the allocator's counter, as a buffer
charges: "Any" = None  # the current site, the counter's last reading, then each site's blocks
calls: "Any" = None  # for each site: its frame's blocks, and the site that last called it


@micropython.viper
def switch(site: int) -> int:
    words = ptr32(charges)
    now = ptr32(counter)[0]
    grown = now - words[1]
    if grown < 0:  # a collection has reset the counter
        grown = now
    previous = words[0]
    links = ptr32(calls)
    # A call, that is, and no return from a callee or from one of the profiler's own two sites.
    if site != previous and site != links[previous + previous + 1] and (previous - 1) >> 1:
        links[site + site + 1] = previous
        grown -= links[site + site]
    if grown > 0:
        words[previous + 2] += grown
    words[0] = site
    words[1] = now
    return previous


@micropython.viper
def survey(table: object, cells: object, step: int) -> int:
    """Gives the longest run of free blocks, and counts the used ones of each `step` bytes."""
    states = ptr8(table)
    used = ptr32(cells)
    size = int(len(table))  # type: ignore[arg-type]
    longest = 0
    run = 0
    at = 0
    cell = 0
    while at < size:
        end = at + step
        if end > size:
            end = size
        count = 0
        while at < end:
            four = states[at + 0]
            at += 1
            if four == 0:
                run += 4
            elif run == 0 and (four | four >> 1) & 0x55 == 0x55:
                count += 4
            else:
                four |= 256
                while four > 1:
                    if four & 3:
                        count += 1
                        if run > longest:
                            longest = run
                        run = 0
                    else:
                        run += 1
                    four >>= 2
        used[cell + 0] = count
        cell += 1
    return longest if longest > run else run
