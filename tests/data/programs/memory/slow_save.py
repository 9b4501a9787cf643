import time

now = getattr(time, "ticks_ms", None) or __import__("supervisor").ticks_ms


def save():
    began = now()
    while now() - began & 0xFFFFF < 400:
        sum(range(100))


for frame in range(60):
    if frame == 40:
        save()
    time.sleep(0.02)
