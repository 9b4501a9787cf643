"""Lets the set-up modules of a linked profiler all be imported under one name.

MicroPython interns an imported module's name and its path, and never frees them. Each such name
takes heap, and slows down the making of every string. So a linked module is asked for by its
number. If the host answers with the shared name, importing that gives the module.
"""

import re
from collections.abc import Mapping

from .merging import PUBLIC

SHARED_NAME = PUBLIC

# `_etwire_ask` is the loader's. A program's own `__import__` may need all five arguments.
_FETCH = f"""\
globals().pop('__file__', 0)
def {PUBLIC}(key, main=__import__('__main__')):
 import sys
 key = '{PUBLIC}' + str(key)
 return sys.modules.get(key) or __import__(main._etwire_ask(key).decode() or key, None, None, (), 0)
"""
_FROM_NUMBERED = re.compile(rf"\bfrom {PUBLIC}(\d+) import (\w+) as (\w+)")
_NUMBERED = re.compile(rf"\bimport {PUBLIC}(\d+)() as (\w+)")
_FROM_NAMED = re.compile(rf"\bfrom ({PUBLIC}_\w+) import (\w+) as (\w+)")
_NAMED = re.compile(rf"\bimport ({PUBLIC}_\w+) as (\w+)")
_BY_NAME = r"__import__(b'\1'.decode(), None, None, (), 0)"


def fetched_by_number(modules: Mapping[str, str]) -> dict[str, str]:
    """The linker's modules, with calls in place of their imports of one another."""
    main = next(iter(modules))

    def rewritten(name: str, text: str) -> str:
        def call(found: re.Match[str]) -> str:
            number, attribute, variable = found.groups()
            value = f"({number}).{attribute}".rstrip(".")
            if name == main:
                return f"{variable} = {PUBLIC}{value}"
            return f"from {main} import {PUBLIC} as {variable};{variable} = {variable}{value}"

        text = _NUMBERED.sub(call, _FROM_NUMBERED.sub(call, text))
        if name == main:
            return _FETCH + text
        return _NAMED.sub(rf"\2 = {_BY_NAME}", _FROM_NAMED.sub(rf"\3 = {_BY_NAME}.\2", text))

    return {name: rewritten(name, text) for name, text in modules.items()}


def under_the_shared_name(name: str, text: str) -> str:
    """The module first moves to its own name, as a string that is not interned."""
    return (
        f"__name__ = {name.encode()!r}.decode()\n"
        f"__import__('sys').modules[__name__] = __import__('sys').modules.pop('{SHARED_NAME}')\n"
    ) + text
