"""Things that grow for a while, or come and go, and are no leak. `step` is a main loop's round."""

from collections import deque

cache = {}
table = []
window = []
slots = [None] * 200
queue = deque((), 200)
batch = []
latest = ""
chance = 1


def step(index):
    global latest, chance
    chance = (chance * 75 + 74) % 65537
    if index % 25 not in cache:
        cache[index % 25] = bytearray(200)
    if not table:
        table.extend(bytearray(100) for _ in range(100))
    window.append("x" * (50 + chance % 200))
    if len(window) > 15:
        window.pop(0)
    slots[index % 200] = bytearray(100)
    queue.append(bytearray(100))
    batch.append(bytearray(100))
    if len(batch) == 17:
        batch.clear()
    latest = "".join([str(number) for number in range(chance % 300)])
