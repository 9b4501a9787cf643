"""Seeded sequences of calls, each with what ExecuTorch's rules say that it records."""

import math
import random
import struct
from dataclasses import dataclass, field

from etwire.scalar_type import ITEM_SIZES
from etwire_host.model.tensors import SCALAR_TYPE_NAMES, Tensor

CLOCKS = [
    {"hz": 10**6, "period": 1 << 30, "coarse": True},
    {"hz": 10**6, "period": 1 << 30},
    {"hz": 1000, "period": 1 << 29},
    {"hz": 240_000_000, "period": 1 << 32, "coarse": True},
    {"hz": 10**6, "period": 1 << 29, "coarse": True},
    {"hz": 32768, "period": 3_000_000, "coarse": True},
    {"hz": 10**9, "period": 0},
    {"hz": 10**6, "period": 0},
]
_ODD_NAMES = ["", "é≈😀", "a b\n~E1}", "\0", "native_call__native_batch_norm_legit_no_training.out"]
_INT32 = [0, 1, 15, 16, 511, 70000, (1 << 31) - 1]
_INTS = [0, -1, 16, -17, (1 << 30) - 1, 1 << 30, -(1 << 30), (1 << 63) - 1, -(1 << 63)]
_DOUBLES = [0.0, -0.0, 0.1, -1e300, 5e-324, math.inf]


@dataclass
class Script:
    settings: dict
    calls: list = field(default_factory=list)
    events: list = field(default_factory=list)  # as events_of gives them
    blocks: list = field(default_factory=list)
    left_open: list = field(default_factory=list)

    @property
    def run(self):
        return self.calls, self.settings


def script(seed, length=150, clock=None, **settings):
    chance = random.Random(seed)
    clock = dict(clock or chance.choice(CLOCKS))
    # Just before a wrap, where there is one.
    clock["ticks"] = (clock["period"] or 1 << 31) - chance.randrange(1, 20000)
    settings = {"buffer_size": chance.choice([128, 512, 2000])} | settings
    writer = _Writer(chance, Script(clock | settings))
    for _ in range(length):
        writer.step()
    writer.script.left_open = sorted((e["label"], e["start"]) for e in writer.open.values())
    return writer.script


class _Writer:
    def __init__(self, chance, script):
        self.chance, self.script = chance, script
        self.hz, self.period = script.settings["hz"], script.settings["period"]
        self.now = script.settings["ticks"]
        self.names = [f"op{n}" for n in range(chance.choice([3, 85]))] + _ODD_NAMES
        self.open, self.started = {}, 0
        self.block, self.bundled, self.allocators = ("Default", -1), -1, []
        self.instruction = (-1, 0)
        self.is_listed = False

    def step(self):
        self.advance()
        weights = {
            self.start: 25,
            self.end: 32,
            self.start_delegate: 4,
            self.log_delegate: 3,
            self.set_instruction: 3,
            self.new_block: 4,
            self.log_value: 6,
            self.allocate: 3,
            self.instant: 3,
            self.flush: 1,
        }
        self.chance.choices(list(weights), list(weights.values()))[0]()

    def advance(self):
        pick, laps = self.chance.random(), self.period or 1 << 32
        if pick < 0.97:
            self.now += self.chance.choice(
                [0, 1, self.chance.randrange(900), 4095, 4096][: 3 + (pick < 0.2) * 2]
            )
        elif self.script.settings.get("coarse"):
            self.now += self.chance.choice([laps, 3 * laps + 7, 2 * laps - 1, laps // 2])
        else:  # with no coarse clock, readings must be less than a period apart
            self.instant()
            self.now += self.chance.choice([laps - 1, laps // 2, 70000])
            self.instant()

    def ns(self, ticks=None):
        return (self.now if ticks is None else ticks) * 10**9 // self.hz

    def call(self, method, **arguments):
        self.script.calls.append({"method": method, "args": arguments, "clock": self.now})

    def record(self, *event, in_etdump=True):
        if in_etdump:
            self.list_block()
        self.script.events.append((self.block if in_etdump else None, *event))

    def list_block(self):
        if not self.is_listed:
            self.script.blocks.append(self.block)
        self.is_listed = True

    def identity(self):
        if self.chance.random() < 0.5:
            return self.chance.choice(self.names), -1
        return None, self.chance.choice(_INT32)

    def metadata(self):
        return self.chance.randbytes(self.chance.choice([0, 0, 1, 2, 3, 64]))

    def opened(self, **entry):
        self.open[self.started] = entry | {"start": self.ns()}
        self.started += 1

    def start(self):
        if len(self.open) < 32:
            name = self.chance.choice([*self.names, None])
            chain = self.chance.choice([-1] * 12 + _INT32[:2])
            handle = self.chance.choice(_INT32)
            self.call("start_profiling", name=name, chain_id=chain, debug_handle=handle)
            instruction = self.instruction if chain == -1 else (chain, handle)
            self.opened(name=name, label="<unnamed>" if name is None else name, at=instruction)

    def start_delegate(self):
        if len(self.open) < 32:
            name, number = self.identity()
            self.call("start_profiling_delegate", name=name, delegate_debug_index=number)
            self.opened(delegate=(name, number), label=f"#{number}" if name is None else name)

    def end(self):
        if not self.open:
            return
        key = max(self.open) if self.chance.random() < 0.8 else self.chance.choice(list(self.open))
        entry = self.open.pop(key)
        times = entry["start"], self.ns()
        if "delegate" in entry:
            metadata = self.metadata()
            self.call("end_profiling_delegate", entry=key, metadata_hex=metadata.hex())
            self.record("span", None, *entry["delegate"], metadata, *self.instruction, *times)
        else:
            self.call("end_profiling", entry=key)
            self.record("span", entry["name"], None, -1, None, *entry["at"], *times)

    def log_delegate(self):
        (name, number), metadata = self.identity(), self.metadata()
        times = [self.now + self.chance.randrange(-90000, 90000) for _ in range(2)]
        start, end = (time % self.period if self.period else time for time in times)
        self.call(
            "log_profiling_delegate",
            name=name,
            delegate_debug_index=number,
            start_time=start,
            end_time=end,
            metadata_hex=metadata.hex(),
        )
        self.record("span", None, name, number, metadata, *self.instruction, *map(self.ns, times))

    def set_instruction(self):
        chosen = self.chance.choice([-1, *_INT32]), self.chance.choice(_INT32)
        self.instruction = self.chance.choice([(-1, 0), (-1, 0), chosen])
        chain, handle = self.instruction
        self.call("set_chain_debug_handle", chain_id=chain, debug_handle=handle)

    def new_block(self):
        # A bundled index of its own tells each block from the others, whatever is lost.
        self.bundled += 1
        self.call("set_bundled_input_index", bundled_input_index=self.bundled)
        self.block = self.chance.choice(["Execute", "Load"]), self.bundled
        self.call("create_event_block", name=self.block[0])
        self.allocators, self.is_listed = [], False
        self.list_block()

    def tensor(self):
        scalar_type = self.chance.choice(list(SCALAR_TYPE_NAMES))
        sizes = [self.chance.choice([0, 1, 2, 2, 3, 5, 9]) for _ in range(self.chance.randrange(4))]
        strides, step = [0] * len(sizes), 1
        for axis in self.chance.sample(range(len(sizes)), len(sizes)):
            strides[axis], step = step, step * max(1, sizes[axis])
        data = self.chance.randbytes(math.prod(sizes) * ITEM_SIZES[scalar_type])
        given = {"scalar_type": scalar_type, "sizes": sizes, "strides": strides}
        return given | {"data_hex": data.hex()}, Tensor(scalar_type, (*sizes,), (*strides,), data)

    def number(self):
        kind, options = self.chance.choice(
            [("int", _INTS), ("bool", [True, False]), ("double", _DOUBLES)]
        )
        value = self.chance.choice(options)
        return {kind: value}, value

    def log_value(self):
        pick = self.chance.random()
        if pick < 0.4:
            given, data = self.number()
        elif pick < 0.8:
            tensor, data = self.tensor()
            given = {"tensor": tensor}
        else:
            pairs = [self.tensor() for _ in range(self.chance.randrange(4))]
            given, data = {"tensor_list": [p[0] for p in pairs]}, [p[1] for p in pairs]
        name, number, is_output = None, -1, False
        if self.chance.random() < 0.5:
            name, number = self.identity()
            self.call(
                "log_intermediate_output_delegate",
                name=name,
                delegate_debug_index=number,
                output=given,
            )
        else:
            kind = self.chance.choice(["kIntermediateOutput", "kProgramOutput"])
            self.call("log_evalue", evalue=given, evalue_type=kind)
            is_output = kind == "kProgramOutput" and pick >= 0.4
        self.record("value", name, number, *self.instruction, is_output, _comparable(data))

    def allocate(self):
        if len(self.allocators) < 8 and (not self.allocators or self.chance.random() < 0.3):
            self.allocators.append(self.chance.choice(self.names))
            self.call("track_allocator", name=self.allocators[-1])
            self.list_block()
        else:
            number = self.chance.randrange(len(self.allocators)) + 1
            size = self.chance.choice([0, 64, 1 << 31, (1 << 64) - 1])
            self.call("track_allocation", allocator_id=number, size=size)
            self.record("allocation", number, self.allocators[number - 1], size)

    def instant(self):
        name = self.chance.choice(self.names)
        if self.chance.random() < 0.5:
            self.call("mark", name=name)
            self.record("mark", name, self.ns(), in_etdump=False)
        else:
            given, value = self.number()
            self.call("counter", name=name, value=given)
            self.record("counter", name, self.ns(), float(value), in_etdump=False)

    def flush(self):
        self.call("flush")


def _comparable(data):
    """Tells True from 1, and 0.0 from -0.0."""
    if isinstance(data, list):
        return tuple(data)
    return (type(data), struct.pack("<d", data) if isinstance(data, float) else data)


def events_of(trace):
    """Every event in order, as a tuple: its block, its kind, and all that it holds."""

    def name(index):
        return None if index < 0 else trace.names[index]

    def rows(table, *columns):
        return zip(*(getattr(table, c).tolist() for c in ("order", "block", *columns)), strict=True)

    blocks = blocks_of(trace)
    found = []
    columns = [
        "name",
        "delegate_name",
        "delegate_id",
        "metadata",
        "chain",
        "handle",
        "start",
        "end",
    ]
    for order, block, own, delegate, number, metadata, *rest in rows(trace.spans, *columns):
        metadata = None if metadata < 0 else trace.metadata[metadata]
        found.append(
            (order, blocks[block], "span", name(own), name(delegate), number, metadata, *rest)
        )
    for v in trace.values:
        held = v.delegate_name, v.delegate_id, v.chain, v.handle, v.is_output, _comparable(v.data)
        found.append((v.order, blocks[v.block], "value", *held))
    for order, block, number, size in rows(trace.allocations, "allocator", "size"):
        allocator = trace.allocators[block][number - 1]
        found.append((order, blocks[block], "allocation", number, allocator, size))
    for order, _, index, time in rows(trace.marks, "name", "time"):
        found.append((order, None, "mark", name(index), time))
    for order, _, index, *rest in rows(trace.counters, "name", "time", "value"):
        found.append((order, None, "counter", name(index), *rest))
    return [event[1:] for event in sorted(found, key=lambda event: event[0])]


def blocks_of(trace):
    names = map(trace.name_at, trace.blocks.name.tolist())
    return list(zip(names, trace.blocks.bundled_index.tolist(), strict=True))
