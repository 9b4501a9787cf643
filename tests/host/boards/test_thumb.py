"""Compact code for Arm, run on an emulated Cortex-M0 and compared with what the source means."""

import ast
import base64
import random
import struct
import zlib

import pytest
import unicorn
from unicorn import arm_const

from etwire_host.boards.compiler import compiled
from etwire_host.boards.firmware import Firmware
from etwire_host.boards.thumb import with_compact_viper
from support import REPO

SAMPLER = (REPO / "device/etwire/profiler/sampler_viper.py").read_text()
CODE, DATA, STACK = 0x1000, 0x20000000, 0x20008000
WORDS = 160


def halfwords(source):
    """The code of each function that was replaced."""
    functions = [n for n in ast.parse(with_compact_viper(source)).body if hasattr(n, "args")]
    return {
        each.name: [word.value for word in each.body[0].value.args[1:]]
        for each in functions
        if "asm_thumb" in ast.unparse(each)
    }


def run_on_arm(code, memory, *arguments):
    """Gives r0, and changes `memory`, which lies at DATA."""
    cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
    cpu.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M0)
    cpu.mem_map(CODE, 0x1000)
    cpu.mem_map(DATA, STACK - DATA)
    cpu.mem_write(CODE, struct.pack(f"<{len(code)}H", *code))
    cpu.mem_write(DATA, bytes(memory))
    cpu.reg_write(arm_const.UC_ARM_REG_SP, STACK)
    for number, value in enumerate(arguments):
        cpu.reg_write(arm_const.UC_ARM_REG_R0 + number, value & 0xFFFFFFFF)
    cpu.emu_start(CODE | 1, CODE + 2 * len(code), count=10**6)
    assert cpu.reg_read(arm_const.UC_ARM_REG_SP) == STACK
    memory[:] = cpu.mem_read(DATA, len(memory))
    return signed(cpu.reg_read(arm_const.UC_ARM_REG_R0))


def signed(value):
    return (value + 2**31) % 2**32 - 2**31


class Wrapping(ast.NodeTransformer):
    def visit_BinOp(self, node):
        return ast.Call(ast.Name("signed", ast.Load()), [self.generic_visit(node)], [])


def run_in_python(source, memory, *arguments):
    function = Wrapping().visit(ast.parse(source).body[0])
    function.decorator_list = []
    names = {"signed": signed, "ptr32": int}
    names |= {"ptr8": lambda _: memory, "ptr16": lambda _: memoryview(memory).cast("H")}
    exec(ast.unparse(function), names)
    return names["f"](memoryview(memory).cast("i"), *arguments)


class Author:
    """Writes a random plain function."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = ["a", "b", "c"]

    def function(self):
        lines = []
        for name in "defghij"[: self.random.randrange(8)]:
            lines.append(f"{name} = {self.value(1)}")
            self.names.append(name)
        lines += [*self.block(2), f"return {' ^ '.join(self.names)}"]
        head = "@micropython.viper\ndef f(s: ptr32, a: int, b: int, c: int) -> int:\n"
        return head + "".join(f" {line}\n" for line in lines)

    def constant(self):
        bits = self.random.choice([1, 3, 5, 8, 9, 16, 30])
        mask, any_value = (1 << bits) - 1, self.random.getrandbits(bits)
        return self.random.choice([mask, mask + 1 >> 1, any_value, -any_value])

    def place(self):
        index = self.random.choice([self.random.randrange(WORDS), "(%s & 63) + 70", "%s & 31"])
        return str(index).replace("%s", self.random.choice(self.names))

    def value(self, depth):
        choose = self.random.choice
        if not depth:
            pointer = choose(["s", "ptr8(s)", "ptr16(s)"])
            return choose([*self.names, f"({self.constant()})", f"{pointer}[{self.place()}]"])
        symbol, left = choose(["+", "-", "*", "&", "|", "^", "<<", ">>"]), self.value(depth - 1)
        if symbol in ("<<", ">>"):
            return f"({left} {symbol} {choose([self.random.randrange(32), '(a & 31)'])})"
        return f"({left} {symbol} {self.value(self.random.randrange(depth))})"

    def test(self, depth):
        choose = self.random.choice
        if depth:
            both = choose([" and ", " or "]).join([self.test(depth - 1), self.test(0)])
            return f"{choose(['', 'not '])}({both})"
        relation = choose(["<", "<=", ">", ">=", "==", "!="])
        return choose([f"{self.value(1)} {relation} {self.value(0)}", f"{self.value(0)} & 4"])

    def block(self, depth, in_loop=False):
        lines = []
        for _ in range(self.random.randint(1, 4)):
            name, test = self.random.choice(self.names), self.test(self.random.randrange(3))
            kind = self.random.randrange(8 if depth else 6)
            if kind == 6:
                lines += [f"if {test}:", *(f" {each}" for each in self.block(depth - 1, in_loop))]
                lines += ["else:", *(f" {each}" for each in self.block(0, in_loop))]
            elif kind == 7:
                lines += [f"n{depth} = 3", f"while n{depth}:", f" n{depth} -= 1"]
                lines += [f" {each}" for each in self.block(depth - 1, True)]
            else:
                leave = self.random.choice(["return b", *["break", "continue"] * in_loop])
                statements = [
                    f"{name} = {self.value(self.random.randrange(4))}",
                    f"{name} ^= {self.value(1)}",
                    f"{name} = {self.value(1)} if {test} else {self.value(0)}",
                    f"s[{self.place()}] = {self.value(2)}",
                    f"ptr{self.random.choice([8, 16])}(s)[{self.place()}] = {name} & 255",
                    f"if {test} and a & 3 == 1: {leave}",
                ]
                lines.append(statements[kind])
        return lines


def test_random_functions_do_what_their_source_says():
    compared = 0
    for seed in range(200):
        author = Author(seed)
        source = author.function()
        if code := halfwords(source).get("f"):  # Some expressions need too many registers.
            memory = bytearray(author.random.randbytes(4 * WORDS))
            expected, arguments = memory.copy(), [author.constant() for _ in range(3)]
            result = run_in_python(source, expected, *arguments)
            assert (run_on_arm(code, memory, DATA, *arguments), memory) == (result, expected), (
                source
            )
            compared += 1
    assert compared > 100


@pytest.mark.parametrize(
    "function",
    [
        "f(a: int):\n print(a)",
        "f(a: int) -> int:\n return a + LIMIT",
        "f(a: int):\n return a",
        "f(a) -> int:\n return 1",
        "f(a: uint) -> int:\n return a >> 1",
        "f(a: int) -> int:\n return a // 3",
        "f(a: int) -> int:\n return a[0]",
        "f(a: int, b: int, c: int, d: int, e: int) -> int:\n return e",
    ],
)
def test_anything_else_is_left_to_viper(function):
    source = f"@micropython.viper\ndef {function}\n"
    assert with_compact_viper(source) == source


def test_all_of_the_samplers_viper_is_replaced_and_other_lines_stay_where_they_were():
    compact = with_compact_viper(SAMPLER)
    assert "micropython.viper" in SAMPLER and "micropython.viper" not in compact
    assert compact.split("\n")[-5:] == SAMPLER.split("\n")[-5:]
    assert compact.count("\n") == SAMPLER.count("\n")


def test_only_etwires_own_code_is_replaced_and_only_where_assembly_runs():
    def size(name, **more):
        pico = Firmware("micropython", (1, 28, 0), mpy=4 << 10 | 3 << 8 | 6, **more)
        return len(compiled(name, SAMPLER.encode(), pico, native=True))

    usual = size("etwire/x.py")
    assert size("etwire/x.py", runs_thumb=True) < usual / 2
    assert size("etwirex/.py", runs_thumb=True) == usual


def test_the_samplers_encoder_agrees_with_the_standard_library():
    frame = b"~P1boot0001" + random.Random(1).randbytes(300)
    table = [zlib.crc32(bytes([n << 4]), 0xFFFFFFFF) ^ 0xFFFFFFFF for n in range(16)]
    memory = bytearray(struct.pack("<232x16I", *table) + frame.ljust(500))
    size = run_on_arm(halfwords(SAMPLER)["to_text"], memory, DATA, DATA + 296, 311, 411)
    halves = divmod(zlib.crc32(frame), 1 << 16)
    check = bytes(48 + (half >> shift & 63) for half in halves for shift in (18, 12, 6, 0))
    assert memory[296:][:size] == frame[:11] + base64.b64encode(frame[11:]) + b"}" + check + b"\n"
