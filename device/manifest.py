# Freezes etwire into MicroPython: put include("PATH/TO/etwire/device") in a board's manifest.
# For a port without viper, pass portable=True.
# mypy: disable-error-code="name-defined"
# ruff: noqa: F821

import os

_GENERATED = os.path.abspath("../build/frozen")

metadata(description="A tracer for MicroPython and CircuitPython boards")
options.defaults(portable=False)

_names = [
    os.path.relpath(os.path.join(_folder, _file), "etwire").replace(os.sep, "/")
    for _folder, _, _files in os.walk("etwire")
    for _file in _files
]
for _name in sorted(_names):
    if not _name.endswith(".py") or _name == "_cpython.py":
        continue
    with open(os.path.join("etwire", _name), encoding="utf-8") as _file:
        _source = _file.read()
    if options.portable and "@micropython." in _source:
        continue
    _base = "."
    if "@micropython.native" in _source:
        # The build may misalign a frozen native function, which faults a Cortex-M0. Viper is safe.
        _base = _GENERATED
        os.makedirs(os.path.dirname(os.path.join(_base, "etwire", _name)), exist_ok=True)
        with open(os.path.join(_base, "etwire", _name), "w", encoding="utf-8") as _file:
            _file.write(_source.replace("@micropython.native", ""))
    package("etwire", files=[_name], base_path=_base)
