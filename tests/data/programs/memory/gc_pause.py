import gc
import time

world = [[i] for i in range(gc.mem_free() // 200)]  # a full heap makes collections slow
size = gc.mem_free() // 400


def control():
    return [0] * size


def draw():
    time.sleep(0.001)


def tick():
    control()
    draw()


for _ in range(400):
    tick()
