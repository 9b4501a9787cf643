import gc
import time

cache = {}
ring = [None] * 8
table = [bytearray(100) for _ in range(30)]


def look_up(key):
    if key not in cache:
        cache[key] = bytearray(200)
    return cache[key]


def main():
    recent = []
    for i in range(300):
        look_up(i % 30)
        ring[i % 8] = bytearray(100)
        recent.append(str(i) * 20)
        del recent[:-5]
        if i % 10 == 9:
            gc.collect()
        time.sleep(0.002)


main()
