"""Reads the allocator's table for `heap`.

A variable index is written as a sum, because MicroPython 1.26 and 1.27 clobber a bare one.
"""

import micropython

if False:
    from micropython import ptr8, ptr32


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
