"""Viper's expressions on a 32-bit processor, as trees in which the constants are folded."""

import ast
import operator
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple


class NotPlain(Exception):
    """The function does something that is left to viper."""


class Operation(NamedTuple):
    symbol: str
    left: "Tree"
    right: "Tree"


class Load(NamedTuple):
    size: int  # in bytes
    address: "Tree"


Tree = int | str | Operation | Load  # A string is a variable.

_ITEM_SIZES = {"int": 0, "ptr8": 1, "ptr16": 2, "ptr32": 4}
_OPERATORS: dict[type[ast.operator], tuple[str, Any]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
}
_FUNCTIONS = dict(_OPERATORS.values())
COMMUTING = set("+*&|^")


def constants_of(module: ast.Module) -> dict[str, int]:
    """The values of a module's `NAME = const(...)`."""
    found: dict[str, int] = {}
    for statement in module.body:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("const"), [value])):
                with suppress(NotPlain):
                    if isinstance(tree := Scope(found).tree(value), int):
                        found[name] = tree
    return found


class Scope:
    """What is known of a function's variables, as its statements are read in order."""

    def __init__(self, constants: Mapping[str, int], function: ast.FunctionDef | None = None):
        self.constants = dict(constants)
        self._item_sizes: dict[str, int] = {}  # 0 for an int
        self._assignments: Counter[str] = Counter()
        for node in ast.walk(function) if function else ():
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self._assignments[node.id] += 1
            elif isinstance(node, ast.Assign) and isinstance(node.value, ast.IfExp):
                self._assignments[ast.unparse(node.targets[0])] += 1
            elif isinstance(node, ast.arg):
                self._assignments[node.arg] += 1
                self._item_sizes[node.arg] = _item_size_of_type(node.annotation)

    def assign(self, name: str, value: ast.expr) -> Tree | None:
        """None if the variable only ever holds this one constant, and so needs no place."""
        tree = self.tree(value)
        self._item_sizes[name] = self._item_size(value)
        if isinstance(tree, int) and self._assignments[name] == 1:
            self.constants[name] = tree
            return None
        return tree

    def tree(self, node: ast.expr) -> Tree:
        match node:
            case ast.Constant(value) if type(value) is int:
                return _signed(value)
            case ast.Name(name) if name in self.constants:
                return self.constants[name]
            case ast.Name(name) if name in self._item_sizes:
                return name
            case ast.Call(ast.Name(cast), [value], []) if cast in _ITEM_SIZES:
                return self.tree(value)
            case ast.UnaryOp(ast.USub(), value):
                return _folded("-", 0, self.tree(value))
            case ast.BinOp(left, kind, right) if type(kind) in _OPERATORS:
                return _folded(_OPERATORS[type(kind)][0], self.tree(left), self.tree(right))
            case ast.Subscript(pointer, index) if size := self._item_size(pointer):
                offset = _folded("*", self.tree(index), size)
                return Load(size, _folded("+", self.tree(pointer), offset))
        raise NotPlain(ast.unparse(node))

    def _item_size(self, node: ast.expr) -> int:
        if isinstance(node, ast.Name):
            return self._item_sizes.get(node.id, 0)
        return _item_size_of_type(node.func) if isinstance(node, ast.Call) else 0


def split_offset(tree: Tree) -> tuple[Tree, int]:
    """A tree as the sum of another and a constant."""
    match tree:
        case Operation("+", base, int(offset)):
            return base, offset
    return tree, 0


def _item_size_of_type(node: ast.expr | None) -> int:
    if not isinstance(node, ast.Name) or node.id not in _ITEM_SIZES:
        raise NotPlain("a type other than int or a pointer")
    return _ITEM_SIZES[node.id]


def _signed(value: int) -> int:
    return (value + (1 << 31)) % (1 << 32) - (1 << 31)


def _height(tree: Tree) -> int:
    if isinstance(tree, Operation):
        return 1 + max(_height(tree.left), _height(tree.right))
    return _height(tree.address) if isinstance(tree, Load) else int(isinstance(tree, str))


def _folded(symbol: str, left: Tree, right: Tree) -> Tree:
    """Constant terms move outwards, where a load or a store can take them as its offset."""
    if symbol in ("<<", ">>") and isinstance(right, int) and not 0 <= right < 32:
        raise NotPlain("a shift by more than a word")
    if isinstance(left, int) and isinstance(right, int):
        return _signed(_FUNCTIONS[symbol](left, right))
    # With the simpler side on the right, fewer registers are needed.
    if symbol in COMMUTING and _height(left) < _height(right):
        left, right = right, left
    match symbol, left, right:
        case (("+" | "|" | "^" | "<<" | ">>"), _, 0):
            return left
        case "-", _, int(value):
            return _folded("+", left, _signed(-value))
        case "*", _, int(value) if value > 0 and value.bit_count() == 1:
            return _folded("<<", left, value.bit_length() - 1)
        case "<<", Operation("<<", inner, int(first)), int(second):
            return 0 if first + second > 31 else Operation("<<", inner, first + second)
        case ">>", Operation(">>", inner, int(first)), int(second):
            return Operation(">>", inner, min(first + second, 31))
        case "<<", Operation("+", inner, int(term)), int(bits):
            return _folded("+", _folded("<<", inner, bits), _signed(term << bits))
        case "+", Operation("+", inner, int(term)), int(value):
            return _folded("+", inner, _signed(term + value))
        case "+", Operation("+", inner, int(term)), _:
            return _folded("+", _folded("+", inner, right), term)
        case "+", _, Operation("+", inner, int(term)):
            return _folded("+", _folded("+", left, inner), term)
    return Operation(symbol, left, right)
