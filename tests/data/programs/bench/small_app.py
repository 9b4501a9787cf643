"""Prints the heap in use at the end of a program with an import, a function and a main loop."""

import gc
import time

import small_module


def work(n):
    return small_module.scale(n) + len(str(n))


for i in range(8):
    work(i)
    time.sleep(0.05)
print("RESULT", (gc.collect(), gc.mem_alloc())[1])
