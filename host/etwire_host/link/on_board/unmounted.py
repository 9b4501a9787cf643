"""The host's modules on firmware that cannot mount them, such as CircuitPython.

The host puts a call of `_etwire_load` before each import of one of its modules, and the import
then finds it in sys.modules. Replacing the built-in `__import__` instead would break relative
imports in every library before CircuitPython 10.2.
"""

import sys

if False:
    from typing import Any

    from .asking import _etwire_ask

    _etwire_blank: Any = ...  # a folder's parent and its name: see _etwire_new

_etwire_own_import = __import__  # a program may replace it with one that needs five arguments


def _etwire_read(name: str) -> bytes:
    items = []
    start = 0
    while data := _etwire_ask("read %d %s" % (start, name)):  # noqa: UP031
        items.append(data)
        start += len(data)
    return b"".join(items)


def _etwire_new() -> "Any":
    """Only an import can make a module object, so import a folder, which gives an empty one."""
    path = sys.path[:]
    name = _etwire_blank[1]
    value = sys.modules.pop(name, None)
    try:
        sys.path[:] = _etwire_blank[:1]
        return _etwire_own_import(name)
    finally:
        sys.path[:] = path
        sys.modules.pop(name, None)
        if value:
            sys.modules[name] = value


def _etwire_load(name: str, items: "Any" = ()) -> "Any":
    """Also loads the packages above `name`, and those of `items` that are modules inside it."""
    end = name.rfind(".")
    if end > 0:
        _etwire_load(name[:end])
    if name not in sys.modules and _etwire_ask("module " + name):
        sys.modules[name] = value = _etwire_new()
        keys = value.__dict__
        keys.clear()
        keys["_etwire_load"] = _etwire_load
        # Left to itself, `eval` would first look among the names of the module that is importing.
        keys.update(eval(_etwire_read(name), globals()))
        sys.modules[keys["__name__"]] = value
        count = 0
        try:
            while data := _etwire_read(name + " " + str(count)):
                code = compile(data, keys["__file__"], "exec")
                data = b""
                exec(code, keys)
                count += 1
        except BaseException:
            del sys.modules[name]
            raise
        if end > 0:
            setattr(sys.modules[name[:end]], name[end + 1 :], value)
    for key in items or ():
        if name in sys.modules and not hasattr(sys.modules[name], key):
            _etwire_load(name + "." + key)


def _etwire_import(name: str, *args: "Any") -> "Any":
    """Stands for `__import__` in the modules that call it."""
    if len(args) > 3 and args[0] and args[3] == 1:  # as a package loads one of its parts
        key = args[0]["__name__"] + "." + name
        _etwire_load(key)
        if key in sys.modules:
            return sys.modules[key]
    _etwire_load(name, args[2] if len(args) > 2 else ())
    return __import__(name, *args) if args else _etwire_own_import(name)
