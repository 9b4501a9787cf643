"""Turns a plain viper function into instructions that every Cortex-M has.

Registers r0 to r2 hold the parts of an expression. The five most used variables live in r3 to r7,
and the others on the stack. The firmware's `asm_thumb` saves and restores those registers.
"""

import ast
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from .expressions import COMMUTING, Load, NotPlain, Operation, Scope, Tree, split_offset

_SCRATCH = 3  # how many registers hold the parts of an expression
_MOST_ARGUMENTS = 4

# Opcodes, by their names in the ARMv6-M Architecture Reference Manual.
_MOVS, _CMP, _ADDS, _SUBS = 0x2000, 0x2800, 0x3000, 0x3800  # with a constant of 8 bits
_ADDS_SMALL, _SUBS_SMALL = 0x1C00, 0x1E00  # with another register, and a constant of 3 bits
_LSLS, _LSRS, _ASRS = 0x0000, 0x0800, 0x1000  # with a constant
_CMP_REGISTERS, _MVNS = 0x4280, 0x43C0
_STR_SP, _LDR_SP, _ADD_SP, _SUB_SP = 0x9000, 0x9800, 0xB000, 0xB080
_B_IF, _B = 0xD000, 0xE000
_THREE_REGISTERS = {"+": 0x1800, "-": 0x1A00}
_TWO_REGISTERS = {"&": 0x4000, "^": 0x4040, "<<": 0x4080, ">>": 0x4100, "|": 0x4300, "*": 0x4340}
_STORES = {1: 0x7000, 2: 0x8000, 4: 0x6000}
_LOAD_BIT = 0x0800
# Flipping a condition's lowest bit gives its opposite.
_CONDITIONS = {ast.Eq: 0, ast.NotEq: 1, ast.GtE: 10, ast.Lt: 11, ast.Gt: 12, ast.LtE: 13}


class _Label:
    pass


class _Branch(NamedTuple):
    target: _Label
    condition: int | None = None


_Code = list[int | _Label | _Branch]


def machine_code(function: ast.FunctionDef, constants: Mapping[str, int]) -> list[int]:
    """The halfwords of the function's body. Raises NotPlain if viper has to compile it."""
    trial = _Compiler(function, constants, [])  # This only counts the uses of each variable.
    code = _Compiler(function, constants, [name for name, _ in trial.uses.most_common()]).code
    return _linked(_without_needless_tests(_without_reloads(code)))


class _Compiler:
    def __init__(self, function: ast.FunctionDef, constants: Mapping[str, int], ranking: list[str]):
        self.code: _Code = []
        self.uses: Counter[str] = Counter()
        self._scope = Scope(constants, function)
        self._registers = dict(zip(ranking, range(_SCRATCH, 8), strict=False))
        self._slots = {name: at for at, name in enumerate(ranking[len(self._registers) :])}
        self._loops: list[tuple[_Label, _Label]] = []  # where `continue` and `break` go
        self._end = _Label()
        self._returns_int = ast.unparse(function.returns or ast.Constant(None)) == "int"
        arguments = function.args
        is_simple = not (arguments.defaults or arguments.vararg or arguments.kwonlyargs)
        if len(arguments.args) > _MOST_ARGUMENTS or not is_simple or len(self._slots) > 127:
            raise NotPlain("too many arguments or variables")

        self.code += [_SUB_SP | len(self._slots)] * bool(self._slots)
        # The last argument arrives in r3, where a variable lives, so it has to move first.
        for register, argument in reversed(list(enumerate(arguments.args))):
            self._keep(argument.arg, register)
        self._block(function.body[ast.get_docstring(function) is not None :])
        if not isinstance(function.body[-1], ast.Return):
            self._constant(0, 0)  # The firmware makes an int of r0, and a large one would allocate.
        self.code += [self._end] + [_ADD_SP | len(self._slots)] * bool(self._slots)

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.AugAssign(target, kind, value):
                self._statement(ast.Assign([target], ast.BinOp(target, kind, value), lineno=0))
            case ast.Assign([target], ast.IfExp(test, first, second)):
                yes, no = (ast.Assign([target], each, lineno=0) for each in (first, second))
                self._statement(ast.If(test, [yes], [no]))
            case ast.Assign([ast.Name(name)], value):
                if (tree := self._scope.assign(name, value)) is not None:
                    self._keep(name, self._value(tree, 0, self._registers.get(name)))
            case ast.Assign([ast.Subscript() as target], value):
                place = self._scope.tree(target)
                assert isinstance(place, Load)
                source = self._value(self._scope.tree(value), 0)
                self.code.append(self._access(place, int(source == 0)) | source)
            case ast.If(test, body, otherwise):
                skip, end = _Label(), _Label()
                self._branch(test, False, skip)
                self._block(body)
                self.code += [_Branch(end)] * bool(otherwise) + [skip]
                self._block(otherwise)
                self.code.append(end)
            case ast.While(test, body, []):
                again, end = _Label(), _Label()
                self._loops.append((again, end))
                self.code.append(again)
                self._branch(test, False, end)
                self._block(body)
                self.code += [_Branch(again), end]
                self._loops.pop()
            case ast.Continue() | ast.Break():
                self.code.append(_Branch(self._loops[-1][isinstance(node, ast.Break)]))
            case ast.Return(value) if bool(value) == self._returns_int:
                self._value(self._scope.tree(value) if value else 0, 0, 0)
                self.code.append(_Branch(self._end))
            case _:
                raise NotPlain(ast.unparse(node))

    def _branch(self, test: ast.expr, outcome: bool, target: _Label) -> None:
        """Go to `target` if the test has this outcome."""
        match test:
            case ast.UnaryOp(ast.Not(), inner):
                self._branch(inner, not outcome, target)
            case ast.BoolOp(kind, [*earlier, last]):
                decisive, after = isinstance(kind, ast.Or), _Label()
                for each in earlier:
                    self._branch(each, decisive, target if decisive == outcome else after)
                self._branch(last, outcome, target)
                self.code.append(after)
            case ast.Compare(first, [relation], [second]) if type(relation) in _CONDITIONS:
                left, other = self._value(self._scope.tree(first), 0), self._scope.tree(second)
                if isinstance(other, int) and 0 <= other < 256:
                    self.code.append(_CMP | left << 8 | other)
                else:
                    right = self._value(other, int(left == 0))
                    self.code.append(_CMP_REGISTERS | right << 3 | left)
                self.code.append(_Branch(target, _CONDITIONS[type(relation)] ^ (not outcome)))
            case _:
                self._branch(ast.Compare(test, [ast.NotEq()], [ast.Constant(0)]), outcome, target)

    def _value(self, tree: Tree, free: int, into: int | None = None) -> int:
        """Gives the value's register. It changes only `into`, and scratch from `free` on."""
        if isinstance(tree, str):
            self.uses[tree] += 1
            if tree in self._registers:
                return self._move(self._registers[tree], into)
        target = self._scratch(free) if into is None else into
        if isinstance(tree, str):
            self.code.append(_LDR_SP | target << 8 | self._slots.get(tree, 0))
        elif isinstance(tree, int):
            self._constant(tree, target)
        elif isinstance(tree, Load):
            self.code.append(self._access(tree, free) | _LOAD_BIT | target)
        elif not (isinstance(tree.right, int) and self._with_constant(tree, free, target)):
            self._with_register(tree, free, target)
        return target

    def _with_constant(self, tree: Operation, free: int, target: int) -> bool:
        """False if no instruction takes this constant."""
        match tree:
            case Operation("<<" | ">>" as symbol, left, int(bits)):
                opcode = _LSLS if symbol == "<<" else _ASRS
                self.code.append(opcode | bits << 6 | self._value(left, free) << 3 | target)
            case Operation("+", left, int(term)) if abs(term) < 8:
                opcode = _ADDS_SMALL if term > 0 else _SUBS_SMALL
                self.code.append(opcode | abs(term) << 6 | self._value(left, free) << 3 | target)
            case Operation("+", left, int(term)) if abs(term) < 256:
                self._value(left, free, target)
                self.code.append((_ADDS if term > 0 else _SUBS) | target << 8 | abs(term))
            case Operation("&", left, int(mask)) if mask > 0 and not mask & mask + 1:
                bits = 32 - mask.bit_length()
                self.code.append(_LSLS | bits << 6 | self._value(left, free) << 3 | target)
                self.code.append(_LSRS | bits << 6 | target << 3 | target)
            case _:
                return False
        return True

    def _with_register(self, tree: Operation, free: int, target: int) -> None:
        left = self._value(tree.left, free)
        right = self._value(tree.right, free + (left == free))
        if tree.symbol in _THREE_REGISTERS:
            self.code.append(_THREE_REGISTERS[tree.symbol] | right << 6 | left << 3 | target)
            return
        if right == target and tree.symbol in COMMUTING:
            left, right = right, left
        elif right == target != left:
            right = self._move(right, self._scratch(free + 1))
        self.code.append(_TWO_REGISTERS[tree.symbol] | right << 3 | self._move(left, target))

    def _access(self, place: Load, free: int) -> int:
        """A store to that place, still without its register."""
        base, offset = split_offset(place.address)
        if offset % place.size or not 0 <= offset < 32 * place.size:
            base, offset = place.address, 0
        return _STORES[place.size] | offset // place.size << 6 | self._value(base, free) << 3

    def _constant(self, value: int, target: int) -> None:
        if value < 0:
            self._constant(~value, target)
            self.code.append(_MVNS | target << 3 | target)
        elif value < 256:
            self.code.append(_MOVS | target << 8 | value)
        elif value & 255 and value >> (value & -value).bit_length() - 1 > 255:
            self._constant(value & ~255, target)
            self.code.append(_ADDS | target << 8 | value & 255)
        else:
            zeros = (value & -value).bit_length() - 1
            self._constant(value >> zeros, target)
            self.code.append(_LSLS | zeros << 6 | target << 3 | target)

    def _keep(self, name: str, source: int) -> None:
        self.uses[name] += 1
        if name in self._registers:
            self._move(source, self._registers[name])
        else:
            self.code.append(_STR_SP | source << 8 | self._slots.get(name, 0))

    def _move(self, source: int, target: int | None) -> int:
        if target is None or target == source:
            return source
        self.code.append(_LSLS | source << 3 | target)  # a shift by nothing
        return target

    def _scratch(self, free: int) -> int:
        if free >= _SCRATCH and self._registers:
            raise NotPlain("an expression with too many parts")
        return free


def _without_reloads(code: _Code) -> _Code:
    """Drops each load of a constant or a variable into a register that already holds it."""
    kept: _Code = []
    idle: set[int] = set()  # the loads that would change nothing here
    for item in code:
        if isinstance(item, _Label):
            idle = set()
        elif item in idle:
            continue
        elif isinstance(item, int):
            opcode = item & 0xF800
            if opcode == _STR_SP:
                idle = {load for load in idle if load & 0xF8FF != _LDR_SP | item & 255}
                idle.add(item | _LOAD_BIT)
            elif not (opcode in (_CMP, *_STORES.values()) or item & 0xFFC0 == _CMP_REGISTERS):
                idle = {load for load in idle if load >> 8 & 7 != _destination(item)}
                idle |= {item} if opcode in (_MOVS, _LDR_SP) else set()
        kept.append(item)
    return kept


def _without_needless_tests(code: _Code) -> _Code:
    """A computation sets the flag for zero itself. Nor need a branch lead to the next place."""
    kept: _Code = []
    for before, item, after in zip([None, *code], code, [*code[1:], None], strict=False):
        is_computed = isinstance(before, int) and before < _CMP_REGISTERS & 0xFF00
        is_needless = (
            isinstance(after, _Branch)
            and after.condition in (_CONDITIONS[ast.Eq], _CONDITIONS[ast.NotEq])
            and is_computed
            and item == _CMP | _destination(before) << 8  # type: ignore[arg-type]
        )
        if not (is_needless or (isinstance(item, _Branch) and item.target is after)):
            kept.append(item)
    return kept


def _destination(instruction: int) -> int:
    is_high = instruction & 0xF800 in (_MOVS, _ADDS, _SUBS, _LDR_SP)
    return instruction >> 8 * is_high & 7


def _linked(code: _Code) -> list[int]:
    """A conditional branch reaches 128 halfwords. A longer one skips over a plain branch."""
    sizes = [int(not isinstance(item, _Label)) for item in code]
    while True:
        ends = list(accumulate(sizes))
        places = {item: end for item, end in zip(code, ends, strict=True) if type(item) is _Label}
        words: list[int] = []
        for index, item in enumerate(code):
            if isinstance(item, int):
                words.append(item)
            elif isinstance(item, _Branch):
                distance = places[item.target] - ends[index] - 1
                if not -1024 <= distance < 1024:
                    raise NotPlain("too long a function")
                if item.condition is None:
                    words.append(_B | distance & 0x7FF)
                elif sizes[index] == 1 and -128 <= distance < 128:
                    words.append(_B_IF | item.condition << 8 | distance & 0xFF)
                else:
                    words += [_B_IF | (item.condition ^ 1) << 8, _B | distance & 0x7FF]
                    sizes[index] = 2
        if len(words) == ends[-1]:
            return words
