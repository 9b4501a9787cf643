"""One of each kind of leak. `step` is a round of a main loop."""

import io
from collections import OrderedDict

history = []
by_time = {}
ordered = OrderedDict()
seen = set()
text = ""
raw = bytearray()
nested = {"site": {"north": [], "south": [1, 2, 3]}, "name": "roof"}
channels = [[], [], [], []]
stream = io.StringIO()
head = None


class Log:
    everything = []

    def __init__(self):
        self.rows = []
        self.level = 3


class Node:
    def __init__(self, following):
        self.following = following
        self.data = bytearray(60)


class Registry(dict):
    pass


class System:
    def __init__(self):
        self.log = Log()
        self.log.owner = self


def recorder():
    kept = []

    def record(value):
        kept.append(value)

    return record


def collecting():
    kept = []
    while True:
        kept.append((yield))


def memo(value, cache=[]):
    cache.append(value)


system = System()
registry = Registry()
record = recorder()
note = Log().rows.append
sink = collecting()
next(sink)


def step(index):
    global text, head
    history.append(bytearray(200))
    by_time[index] = "reading number %d" % index * 3
    ordered["key %d" % index] = [index] * 20
    seen.add("a long name that was seen once, %d" % index)
    text += "a line of a log that is never cut\n"
    raw.extend(bytes(64))
    nested["site"]["north"].append((index, bytearray(50)))
    for channel in channels:
        channel.append(bytearray(20))
    stream.write("a line of a log that is never read\n")
    head = Node(head)
    Log.everything.append(bytearray(70))
    system.log.rows.append({"at": index, "data": bytearray(40)})
    registry[index] = bytearray(80)
    record(bytearray(90))
    note(bytearray(100))
    sink.send(bytearray(110))
    memo(bytearray(120))
