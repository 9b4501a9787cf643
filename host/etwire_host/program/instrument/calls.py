"""Tells from a call's name whether it waits, may block, resets the board, or is quick."""

import ast

from .syntax import last_name


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Calls that wait, with how many units of their argument make a second. 0 if it gives no length.
_WAITS = {
    "time.sleep": 1,
    "time.sleep_ms": 1000,
    "time.sleep_us": 10**6,
    "machine.lightsleep": 1000,
    "machine.idle": 0,
    "pyb.delay": 1000,
    "pyb.udelay": 10**6,
    "pyb.wfi": 0,
    "microcontroller.delay_us": 10**6,
    "alarm.light_sleep_until_alarms": 0,
    "select.select": 0,
    "input": 0,
}
_SHORTEST_WAIT = 100e-6  # seconds; a probe would spoil a pulse that is shorter
_RESETS = {
    "machine.reset",
    "machine.soft_reset",
    "machine.deepsleep",
    "machine.bootloader",
    "pyb.hard_reset",
    "pyb.standby",
    "microcontroller.reset",
    "supervisor.reload",
    "alarm.exit_and_deep_sleep_until_alarms",
}
_BLOCKING_METHODS = _names(
    """accept acquire connect do_handshake getaddrinfo ipoll poll publish read readfrom
    readfrom_into readfrom_mem readfrom_mem_into readinto readline recv recv_into recvfrom
    recvfrom_into request scan sendall settime urlopen wait wait_msg wrap_socket write_readinto
    writeto writeto_mem writeto_then_readfrom"""
)
_BLOCKING_MODULES = ("requests.", "ntptime.")
_QUICK_BUILTINS = _names(
    """abs bool bytearray bytes chr const divmod float hex id int isinstance len ord pow range round
    memoryview str type ValueError TypeError IndexError KeyError RuntimeError OSError
    NotImplementedError"""
)
_ITERATING_BUILTINS = _names("""all any dict enumerate list max min reversed set sum tuple zip""")
_QUICK_MODULES = (
    "math.",
    "cmath.",
    "struct.",
    "random.",
    "binascii.",
    "time.ticks_",
    "time.monotonic",
    "supervisor.ticks_ms",
)
_QUICK_METHODS = _names(
    """append decode encode endswith extend find format index insert items join keys lower pop
    replace split startswith strip to_bytes upper values"""
)
# Modules that firmware has built in, or never has: importing them takes no time and no heap.
BUILT_IN = _names(
    """__future__ _thread alarm analogio array binascii board builtins busio circuitpython_typing
    cmath collections digitalio errno gc hashlib heapq io json machine math microcontroller
    micropython network os pwmio pyb random re select socket struct supervisor sys time typing"""
)
EVENT_LOOPS = ("asyncio", "uasyncio")


def plain_name(module: str) -> str:
    """Older code writes `utime` for `time`, and so on."""
    is_old = module[:1] == "u" and (module[1:] in BUILT_IN or module[1:] in ("requests", "asyncio"))
    return module[1:] if is_old else module


class Calls:
    """The calls of one module. `defined` holds the names of all the program's functions."""

    def __init__(self, tree: ast.Module, defined: set[str]) -> None:
        self._defined = defined
        self._meanings: dict[str, str] = {}  # what each imported name stands for
        self._rebound: set[str] = set()
        nodes = list(ast.walk(tree))
        for node in nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    meaning = plain_name(alias.name if alias.asname else top)
                    self._meanings[alias.asname or top] = meaning
            elif isinstance(node, ast.ImportFrom):
                self._learn_members(node)
            elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                self._rebound.add(node.id)
            elif isinstance(node, ast.arg):
                self._rebound.add(node.arg)
        for node in nodes:
            match node:  # `sleep = time.sleep_ms` is a common way to save a look-up
                case ast.Assign([ast.Name(name)], ast.Attribute() as value):
                    if (meaning := self.meaning(value)) in _WAITS:
                        self._meanings[name] = meaning

    def _learn_members(self, node: ast.ImportFrom) -> None:
        module = "." * node.level + plain_name(node.module or "")
        for alias in node.names:
            if alias.name != "*":
                self._meanings[alias.asname or alias.name] = f"{module}.{alias.name}"
                continue
            known = (name for name in (*_WAITS, *_RESETS) if name.startswith(f"{module}."))
            self._meanings |= {name.partition(".")[2]: name for name in known}

    def meaning(self, node: ast.expr) -> str:
        """The dotted name that an expression stands for, or "" if it cannot be told."""
        attributes = ""
        while isinstance(node, ast.Attribute):
            attributes = f".{node.attr}{attributes}"
            node = node.value
        if not isinstance(node, ast.Name):
            return ""
        if node.id in self._meanings:
            return self._meanings[node.id] + attributes
        is_builtin = not attributes and node.id not in self._rebound | self._defined
        return node.id if is_builtin else ""

    def wait_unit(self, call: ast.Call) -> int | None:
        """For a call that waits, how many units of its first argument make a second, or 0."""
        unit, name = _WAITS.get(self.meaning(call.func)), last_name(call)
        if name in ("poll", "ipoll") and name not in self._defined and self._uses_select():
            return 1000
        length = constant_argument(call)
        return None if unit and length is not None and length / unit < _SHORTEST_WAIT else unit

    def _uses_select(self) -> bool:
        return any(name.partition(".")[0] == "select" for name in self._meanings.values())

    def resets(self, call: ast.Call) -> bool:
        return self.meaning(call.func) in _RESETS

    def may_block(self, call: ast.Call) -> bool:
        is_method = isinstance(call.func, ast.Attribute) and call.func.attr in _BLOCKING_METHODS
        return is_method or self.meaning(call.func).startswith(_BLOCKING_MODULES)

    def runs_event_loop(self, call: ast.Call) -> bool:
        return self.meaning(call.func) == "asyncio.run" or last_name(call) in (
            "run_forever",
            "run_until_complete",
        )

    def is_quick(self, call: ast.Call, may_iterate: bool) -> bool:
        """Whether it is built in, computes only, and calls none of the program's functions."""
        meaning = self.meaning(call.func)
        if meaning in _ITERATING_BUILTINS:
            takes_values = meaning in ("min", "max") and len(call.args) > 1
            return not call.keywords and (may_iterate or takes_values)
        if meaning in _QUICK_BUILTINS or meaning.startswith(_QUICK_MODULES):
            return True
        if meaning:
            return meaning == "micropython.const"
        name = last_name(call)
        is_method = isinstance(call.func, ast.Attribute)
        return is_method and name in _QUICK_METHODS and name not in self._defined


def constant_argument(call: ast.Call) -> float | None:
    match call.args:
        case [ast.Constant(int() | float() as value), *_]:
            return value
    return None
