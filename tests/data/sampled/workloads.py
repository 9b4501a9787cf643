"""Small workloads of the kinds in MicroPython's perf_bench, for judging the sampler."""

import math
import time


def permutations(n):
    items, flips = list(range(6)), 0
    for step in range(n * 12):
        items.insert(step % 5 + 1, items.pop(0))
        order = items[:]
        while order[0]:
            k = order[0] + 1
            order[:k] = order[k - 1 :: -1]
            flips += 1
    return flips


def _placements(size, placed):
    if len(placed) == size:
        yield placed
    for column in range(size):
        if all(c != column and abs(c - column) != len(placed) - r for r, c in enumerate(placed)):
            yield from _placements(size, placed + [column])


def queens(n):
    return sum(len(list(_placements(3, []))) for _ in range(n))


def spectrum(n):
    total = 0.0
    for k in range(n * 3):
        real = imaginary = 0.0
        for t in range(16):
            real += math.cos(k * t * 0.39) * t
            imaginary -= math.sin(k * t * 0.39) * t
        total += math.sqrt(real * real + imaginary * imaginary)
    return total


def big_integers(n):
    for _ in range(n):
        pow(3**90 + 1, 5**9, 7**70 + 2)


class Vector:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def plus(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def dot(self, other):
        return self.x * other.x + self.y * other.y


def methods(n):
    position, step = Vector(0, 0), Vector(1, 2)
    for _ in range(n * 20):
        position = position.plus(step)
        position.dot(step)


def words(n):
    counts = {}
    for _ in range(n * 2):
        for word in "one sensor reads and one radio sends".split():  # noqa: SIM905
            counts[word] = counts.get(word, 0) + 1
    return counts


def _check(value):
    if value & 1:
        raise ValueError(value)


def exceptions(n):
    for value in range(n * 20):
        try:
            _check(value)
        except ValueError:
            continue


def _fibonacci(n):
    return n if n < 2 else _fibonacci(n - 1) + _fibonacci(n - 2)


def recursion(n):
    for _ in range(n):
        _fibonacci(11)


def integers(n):
    value = 1
    for index in range(n * 400):
        value = (value * 5 + index) & 0xFFFF
    return value


ALL = (
    permutations,
    queens,
    spectrum,
    big_integers,
    methods,
    words,
    exceptions,
    recursion,
    integers,
)


def run(workloads, rounds, scale):
    """The microseconds that each took."""
    took = {each.__name__: 0 for each in workloads}
    for _ in range(rounds):
        for each in workloads:
            began = time.ticks_us()
            each(scale)
            took[each.__name__] += time.ticks_diff(time.ticks_us(), began)
    return took
