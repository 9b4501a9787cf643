"""Compiles the device package's plain viper functions to compact code for Arm processors.

On a Cortex-M, viper's own code is over three times as large as it need be, and all of it lies on
the heap. A *plain* function has at most four arguments, each an `int` or a pointer, and only
computes, loads, stores and branches: it calls nothing and names no global. Each one is replaced by
an `asm_thumb` function that holds the same logic, so there is one source for every processor.

    expressions   viper's expressions, as trees with the constants folded
    instructions  those trees and the statements around them, as Cortex-M0 instructions
"""

import ast

from .expressions import NotPlain, constants_of
from .instructions import machine_code


def with_compact_viper(source: str) -> str:
    """The module with its plain viper functions replaced. Every other line keeps its number."""
    module, lines = ast.parse(source), source.split("\n")
    constants = constants_of(module)
    for function in module.body:
        if not isinstance(function, ast.FunctionDef):
            continue
        if list(map(ast.unparse, function.decorator_list)) != ["micropython.viper"]:
            continue
        try:
            code = ",".join(map(str, machine_code(function, constants)))
        except NotPlain:
            continue
        registers = ",".join(f"r{n}" for n in range(len(function.args.args)))
        text = ["@micropython.asm_thumb", f"def {function.name}({registers}):data(2,{code})"]
        first, end = function.decorator_list[0].lineno - 1, function.end_lineno or 0
        lines[first:end] = text + [""] * (end - first - len(text))
    return "\n".join(lines)
