"""Measures what each of a program's variables holds, so that the host can see which ones grow.

The walk runs no code of the program's: it goes by exact types, and reads attributes from
`__dict__`. It is bounded: of a large container it measures some items and scales up, and it visits
a fixed number of objects at most. Sizes are worked out from lengths, as the allocator rounds them.
"""

import sys
from array import array
from struct import pack

from etwire import profiler
from etwire.profiler import opaque, ram

if False:
    from typing import Any

_WALK, _HOLDER = 88, 90  # kinds of record
# What a holder is. The host knows these numbers too.
_OTHER, _LIST, _DICT, _SET, _TEXT, _BUFFER, _INSTANCE, _CLASS, _DEQUE, _HIDDEN = range(10)
_IS_CUT = 128
_MOST_OBJECTS = 900  # One walk visits at most this many objects that have something inside them.
_MOST_RECORDS = 96
_MOST_PATHS = 40  # under one variable
_DEEPEST = 6
_FEW = 12  # In a container of up to this many items, each has a path of its own.
_MANY = 48  # In a container of more than this many, only some are measured.
_SMALLEST = 96  # bytes that are worth a record

_WORD = ram.WORD
_BLOCK = 4 * _WORD
_address = id if min(id(type), id([])) > 0 else ram.address_of
_MODULE = type(sys)
_KINDS: "dict[Any, int]" = {list: _LIST, tuple: _LIST, dict: _DICT, set: _SET, str: _TEXT}
_KINDS.update({bytes: _TEXT, bytearray: _BUFFER, array: _BUFFER, type: _CLASS})
try:
    import collections

    _KINDS[collections.OrderedDict] = _DICT
    _KINDS[collections.deque] = _DEQUE
except (ImportError, AttributeError):
    pass

# Most of what a library's modules and classes hold is of these types, which hold nothing.
_EMPTY_TYPES = {int, float, bool, type(None), _MODULE, property, staticmethod, classmethod}
_FUNCTION = type(lambda: None)
_MOST_REMEMBERED = 400
_empty_functions: "set[int]" = set()  # the addresses of those that have no default on the heap


class _Plain:
    pass


# Without this, asking an instance for `__dict__` would reach its `__getattr__`.
_HAS_DICTS = hasattr(_Plain(), "__dict__")


def globals_of_program(clock: int = 0) -> int:
    """Only inside a part of the profiler. `clock` is the program's own time, in ticks.

    Gives the bytes that it found.
    """
    walk = _Walk()
    # A variable that the script has imported belongs to the module which it came from.
    for module in sorted(walk.scopes, key=lambda name: name == "__main__"):
        for name, value in walk.scopes[module]:
            if type(name) is str and name[:2] != "__" and name[:4] != "_etw":
                walk.variable(module, name, value)
    walk.end(clock, "")
    return walk.total


def locals_of(clock: int, function: str, names: "Any", values: "Any") -> int:
    walk = _Walk()
    for key in walk.seen:
        walk.seen[key] = True
    for name, value in zip(names, values):
        walk.variable(function, name, value)
    walk.end(clock, function)
    return walk.total


class _Walk:
    def __init__(self) -> None:
        self.left = _MOST_OBJECTS
        self.floor = 0  # the value of `left` at which the current variable has had its share
        self.records = self.total = 0
        self.is_cut = False
        # By address. False for the value of a global, which is kept for that short path.
        self.seen: dict[int, bool] = {}
        self.scopes = {}
        for name, module in list(sys.modules.items()):
            if type(module) is _MODULE and (scope := opaque.globals_of(module)):
                self.seen[_address(scope)] = True
                if "etwire" not in name and name[:4] != "_etw" and name != "gc":
                    self.scopes[name] = _members(scope)
                    for _, value in self.scopes[name]:
                        if _kind(value) not in (_OTHER, _CLASS, _HIDDEN):
                            self.seen[_address(value)] = False

    def end(self, clock: int, function: str) -> None:
        count = min(self.records, _MOST_RECORDS)
        profiler.put(
            _WALK, pack("<HBI", count, count == self.records, clock) + function.encode()[:120]
        )

    def variable(self, scope: str, name: str, value: "Any") -> None:
        kind = _kind(value)
        if not kind or self.seen.get(_address(value)):
            return
        if kind == _CLASS and value.__module__ not in (scope, "__main__"):
            return
        if kind == _HIDDEN and _is_empty(value):
            return
        self.seen[_address(value)] = True
        self.floor = max(0, self.left - max(24, self.left // 2))
        paths = [(scope + "\0." + name, value, 1)]
        for path, value, depth in paths:  # it grows on the way, so the nearest come first
            self._holder(path, value, depth, paths)

    def _holder(self, path: str, value: "Any", depth: int, paths: "list[Any]") -> None:
        """Report the bytes in `value`, except those of contents that get a path of their own."""
        self.is_cut = False
        self.left -= 1
        kind = _kind(value)
        size, length, keys, items = _parts(value, kind, _MANY)
        has_paths = depth < _DEEPEST and (length <= _FEW or kind in (_INSTANCE, _CLASS))
        filled = inside = largest = 0
        for index, item in enumerate(items):
            if kind == _HIDDEN:
                size += self._weight(item, True)
                continue
            key: Any = keys[index] if keys else index
            is_on_heap = _address(item) % _BLOCK == 0 and item is not None
            filled += is_on_heap
            weight = self._weight(key, False) if kind == _DICT else 0
            item_kind = is_on_heap and _kind(item)
            if (
                has_paths
                and item_kind
                and len(paths) < _MOST_PATHS
                and type(key) in (str, int)
                and kind != _SET
                and not (kind == _INSTANCE and type(item) is type(value))  # the next in a chain
                and not (item_kind == _TEXT and len(item) < _SMALLEST)
            ):
                if item_kind == _HIDDEN and _is_empty(item):
                    continue
                if item_kind != _CLASS and _address(item) not in self.seen:
                    self.seen[_address(item)] = True
                    step = "." + key if kind in (_INSTANCE, _CLASS) else "[%r]" % (key,)
                    paths.append((path + "\0" + step[:32], item, depth + 1))
            elif is_on_heap:
                weight += self._weight(item, False)
            inside += weight
            largest = max(largest, weight)
        count = len(items)
        if kind != _HIDDEN and 1 < count < length:
            # One large item may be shared by all the others, so it is not scaled up.
            inside = largest + (inside - largest) * (length - 1) // (count - 1)
            filled = filled * length // count
        size += inside
        self.total += size
        if size >= _SMALLEST:
            self.records += 1
            if self.records <= _MOST_RECORDS:
                flags = kind | (_IS_CUT if self.is_cut else 0)
                address = _address(value) >> 4 & 0xFFFFFF
                figures = pack("<B4I", flags, min(size, 0x3FFFFFFF), length, filled, address)
                profiler.put(_HOLDER, figures + path.encode()[:150])

    def _weight(self, value: "Any", is_address: bool) -> int:
        """The bytes in `value` and all that it leads to, apart from what has been counted."""
        total = 0
        waiting = [(value, is_address, 16)]  # the last is how many it stands for, in sixteenths
        while waiting:
            value, is_address, share = waiting.pop()
            address = value if is_address else _address(value)
            if address % _BLOCK or address in self.seen or value is None:
                continue
            kind = _HIDDEN if is_address else _kind(value)
            if kind == _CLASS:
                continue
            if kind == _HIDDEN:
                size, length, items = opaque.parts(address, 6)
                keys = ()
            else:
                size, length, keys, items = _parts(value, kind, _FEW if kind == _DICT else 8)
            total += size * share >> 4
            if items or size > 4 * _SMALLEST:
                if self.left <= self.floor:
                    self.is_cut = True
                    continue
                self.left -= 1
                self.seen[address] = True
                if items and length > len(items):
                    share = share * length // len(items)
                for item in items:
                    waiting.append((item, kind == _HIDDEN, share))
                for item in keys if kind == _DICT else ():
                    waiting.append((item, False, share))
        return total


def _members(scope: "Any") -> "list[Any]":
    """The names and values of a module or a class, less those that are known to hold nothing."""
    return [
        pair
        for pair in list(scope.items())
        if type(pair[1]) not in _EMPTY_TYPES
        and not (type(pair[1]) is _FUNCTION and id(pair[1]) in _empty_functions)
    ]


def _is_empty(hidden: "Any") -> bool:
    if opaque.parts(_address(hidden), 1)[2]:
        return False
    if type(hidden) is _FUNCTION and len(_empty_functions) < _MOST_REMEMBERED:
        _empty_functions.add(id(hidden))
    return True


def _kind(value: "Any") -> int:
    """_OTHER for what can hold nothing, such as a number or a string that is interned."""
    if _address(value) % _WORD:
        return _OTHER
    cls = type(value)
    kind = _KINDS.get(cls)
    if kind == _CLASS:
        return _CLASS if hasattr(value, "__module__") and _HAS_DICTS else _OTHER
    if kind:
        return kind
    if _HAS_DICTS and hasattr(cls, "__module__") and cls is not _MODULE:
        return _INSTANCE
    if _address(cls) in opaque.TYPES:
        return _HIDDEN
    return _LIST if isinstance(value, tuple) and not hasattr(cls, "__module__") else _OTHER


def _parts(value: "Any", kind: int, most: int) -> "tuple[int, int, Any, Any]":
    """An object's own bytes, its length, and the keys and items of at most `most` places in it."""
    if kind == _HIDDEN:
        size, length, items = opaque.parts(_address(value), most)
        return size, length, (), items
    if kind == _OTHER:
        return (_BLOCK if type(value) in (float, int) else 0), 0, (), ()
    if kind in (_INSTANCE, _CLASS):
        return _attributes(value, kind)
    length = len(value)
    if kind == _TEXT:
        return _BLOCK + _rounded(length + 1), length, (), ()
    if kind == _BUFFER:
        return _BLOCK + _rounded(length * len(bytes(value[:1]))), length, (), ()
    if kind == _LIST:
        count = min(length, most)
        items = [value[index * length // count] for index in range(count)]
        if type(value) is list:
            return _BLOCK + _rounded(max(length, 1) * _WORD), length, (), items
        return _rounded((length + 2) * _WORD), length, (), items
    keys = []
    items = []
    try:
        for item in value.items() if kind == _DICT else value:
            if len(items) == most:
                break
            if kind == _DICT:
                keys.append(item[0])
                item = item[1]
            items.append(item)
    except TypeError:  # an old deque cannot be iterated
        pass
    return _BLOCK + _rounded(length * _WORD * (2 if kind == _DICT else 1)), length, keys, items


def _attributes(value: "Any", kind: int) -> "tuple[int, int, Any, Any]":
    if kind == _CLASS:
        members = _members(value.__dict__)[: 4 * _MANY]
        return 0, len(members), [each[0] for each in members], [each[1] for each in members]
    size, length, keys, items = _parts(value.__dict__, _DICT, 4 * _MANY)
    if isinstance(value, (list, dict, set)):
        # Going past every class of the program's reaches the built-in method, not an override.
        cls: Any = type(value)
        while cls.__bases__ and hasattr(cls.__bases__[0], "__module__"):
            cls = cls.__bases__[0]
        if len(cls.__bases__) == 1 and len(type(value).__bases__) == 1:
            copy = super(cls, value).copy()
            keys.append(None)
            items.append(copy)
    return size, length, keys, items


def _rounded(size: int) -> int:
    return size + _BLOCK - 1 & -_BLOCK
