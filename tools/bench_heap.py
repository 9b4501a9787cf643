"""The heap that `etwire profile` takes from a program, in each mode.

The program collects and reads `gc.mem_alloc()`. The same reading under the bare loader, which
`etwire run` uses too, is subtracted. The program has no functions, so none has a probe.
"""

import argparse
import ast
import os
import re
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from printed import Printed

from etwire_host import Options, profile_program
from etwire_host.boards.compiler import compiled
from etwire_host.boards.firmware import Firmware
from etwire_host.boards.package import is_native
from etwire_host.boards.profiles import CIRCUITPYTHON
from etwire_host.boards.repl import Repl
from etwire_host.link.launch import Harness
from etwire_host.link.run import run_on
from etwire_host.program import linker
from etwire_host.program.program import load_program
from support import tool

# It runs for long enough that the profiler has sent, and so holds all that it ever will.
# It collects and reads in one statement, as a probe between two statements may make garbage.
_PROGRAM = """\
import gc, time, micropython
time.sleep(0.3)
print("in use:", (gc.collect(), gc.mem_alloc())[1])
getattr(micropython, "qstr_info", int)(1)
"""


def _measure(port: str, mode: str | None, memory: bool = False) -> "_Heap":
    """Without a mode, the program runs under the bare loader."""
    watcher, options = Printed(), Options(port=port, timeout=600)
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "app.py")
        script.write_text(_PROGRAM)
        if mode:
            result = profile_program(
                script, None, options, mode=mode, memory=memory, watcher=watcher
            )
            failure = result.failure
        else:
            with Repl.connect(options) as repl:
                capture = Path(folder, "bare.etw")
                failure = run_on(
                    repl, load_program(script), capture, Harness(), watcher=watcher
                ).failure
    if failure:
        raise SystemExit(watcher.printed + failure)
    return _Heap(watcher.printed)


class _Heap:
    def __init__(self, printed: str) -> None:
        self.used = int(re.findall(r"in use: (\d+)", printed)[0])
        self.name_bytes = sum(map(int, re.findall(r"n_total_bytes=(\d+)", printed)))
        self.names = set(re.findall(r"^Q\((.*)\)\r?$", printed, re.MULTILINE))


def _code_sizes(functions: dict[str, ast.stmt], firmware: Firmware) -> Counter[str]:
    """The bytes of each function's code and constants, without the names in its .mpy file."""
    sizes: Counter[str] = Counter()
    for name, node in functions.items():
        text = ast.unparse(node)
        if code := compiled("-", text.encode(), firmware, is_native(text), has_lines=False):
            at = 6
            for _ in range(code[4]):  # An odd length stands for a name in ROM.
                at += 2 if code[at] > 127 else 1 if code[at] & 1 else 2 + code[at] // 2
            sizes[name] = len(code) - at - 14  # The module's own code takes 14.
    return sizes


def _report(port: str, mode: str, firmware: Firmware, memory: bool, in_detail: bool) -> None:
    functions: dict[str, ast.stmt] = {}
    write = linker.write

    def noting(units: list[linker.merging.Unit]) -> dict[str, str]:
        functions.update({n.name: n for n in units[0].body if isinstance(n, ast.FunctionDef)})
        return write(units)

    bare = _measure(port, None)
    with mock.patch.object(linker, "write", noting):
        heap = _measure(port, mode, memory)
    print(f"  {mode:7} {heap.used - bare.used:7,} B", flush=True)
    if in_detail:
        names = sorted(heap.names - bare.names)
        print(f"    {len(names)} new names, {heap.name_bytes - bare.name_bytes} B:", *names)
        sizes = _code_sizes(functions, firmware)
        for module in dict.fromkeys(name.partition(":")[0] for name in sizes):
            own = {n.partition(":")[2]: size for n, size in sizes.items() if f"{module}:" in n}
            print(
                f"    code of {module}, {sum(own.values())} B:",
                *map("{0[0]} {0[1]}".format, own.items()),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uf2", help="measure an emulated Pico with this firmware")
    parser.add_argument("--micropython", help="or this build for unix, such as a 32-bit one")
    parser.add_argument("--memory", action="store_true", help="profile with --memory")
    parser.add_argument("-v", action="store_true", help="list the new names, and the code's size")
    parser.add_argument("modes", nargs="*", default=["sample", "totals", "trace"])
    arguments = parser.parse_args()
    with ExitStack() as stack:
        port = "sim"
        if arguments.uf2:
            from support.emulator import EmulatedPico

            pico = EmulatedPico(arguments.uf2, {"lib/empty": b""}, 600)
            port = str(stack.enter_context(pico).port)
        else:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            program = arguments.micropython or tool("micropython/bin/micropython")
            Path(folder, "micropython").symlink_to(Path(program).resolve())
            os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
        with Repl.connect(Options(port=port, timeout=600)) as repl:
            firmware = repl.firmware
        print(f"The heap that a profile takes, on {firmware}")
        for mode in arguments.modes:
            if mode != "sample" or firmware.name != CIRCUITPYTHON:
                _report(port, mode, firmware, arguments.memory, arguments.v)


if __name__ == "__main__":
    main()
