"""What a program's source says of a place where it stays: does it rest, work, or wait there?"""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, lru_cache
from typing import TypeGuard

from ..model.profile import TOP_LEVEL, Function

# How many units of each one's argument make a second.
_SLEEPS = {"sleep": 1, "sleep_ms": 1e3, "sleep_us": 1e6, "lightsleep": 1e3, "delay": 1e3}
_OTHER_SLEEPS = re.compile(r"deepsleep|light_sleep_until_alarms|udelay|delay_us|idle|wfi")
# With these a program waits for its next piece of work, for however long that takes to come.
_RESTS = re.compile(r"accept|i?poll|select|input|recvfrom(_into)?|wait_msg|run(_forever|_until.*)")
_BLOCKS = re.compile(
    r"acquire|connect|do_handshake|getaddrinfo|publish|read(from.*|into|line)?|recv(_into)?|request"
    r"|scan|send(all)?|settime|urlopen|wait|wrap_socket|write(to.*|_readinto)?"
)
_BLOCKING_MODULES = re.compile(r"u?requests\.")
_CLOCKS = re.compile(r"ticks_\w+|monotonic(_ns)?|time(_ns)?|(elapsed_)?m(illi|icro)s")
# These are what a loop may do while it waits: show signs of life, ask again, and look at the
# answer.
_PASTIMES = re.compile(
    r"print|feed|toggle|value|on|off|collect|status|is_?[a-z_]+|len|decode|strip|(starts|ends)with"
)
_COMPUTES = re.compile(
    r"len|abs|min|max|int|ord|chr|isinstance|r?find|index|get|pop|append|[lr]?strip|\w+swith|replace"
)
# A wait that names one of these is for a person, who may take any time.
PERSON = re.compile(r"button|btn|switch|\bkey|touch|press", re.IGNORECASE)
_MAIN_FUNCTIONS = (TOP_LEVEL, "main", "run", "loop", "run_forever")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


class Call(Enum):
    """What a line's calls do, by their names."""

    SLEEPS = auto()
    RESTS = auto()
    BLOCKS = auto()
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Loop:
    first: int
    last: int
    is_while: bool
    is_endless: bool  # It has no way out but an exception.
    is_bounded: bool  # What ends it is a count or a clock.
    is_timed: bool  # What ends it is a clock.
    is_idle: bool  # Its body does nothing but wait, and ask again.
    is_empty: bool  # Its body does nothing but wait.
    only_computes: bool  # It calls nothing but the methods of lists and the like.
    tests_a_flag: bool  # Its condition is a plain variable, as in `while running`.
    asks_the_program: (
        bool  # Its condition calls a function of the same file, which may do the work.
    )
    awaits_a_person: bool  # Its condition names a button, or the like.
    is_final: bool  # It is in a main function, and no other loop or function of the file follows.
    sleep_ns: int  # of the fixed sleeps in one round
    opening: int  # the line of its body's first statement
    every_round: frozenset[int]  # the lines of its body that no condition guards

    def __contains__(self, line: int) -> bool:
        return self.first <= line <= self.last


@lru_cache(maxsize=4)
def code_of(sources: tuple[tuple[str, str], ...]) -> "WaitingCode":
    """Takes each file's name and text. The boots of one program share what is learnt of it."""
    return WaitingCode(dict(sources))


class WaitingCode:
    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources
        self._trees: dict[str, ast.Module | None] = {}
        self._loops: dict[Function, list[Loop]] = {}
        self._calls: dict[str | None, dict[int | None, list[ast.Call]]] = {}
        self.call_at = cache(self._call_at)
        self.line_that_calls = cache(self._line_that_calls)

    def loops(self, function: Function) -> list[Loop]:
        """Each comes after those that enclose it."""
        if function not in self._loops:
            nodes = list(_own_nodes(self._scope(function)))
            whole = ast.walk(self._tree(function.file) or ast.Pass())
            defined = {node.name for node in whole if isinstance(node, ast.FunctionDef)}
            loops = [n for n in nodes if isinstance(n, ast.While | ast.For | ast.AsyncFor)]
            calls = [n for n in nodes if isinstance(n, ast.Call) and _name(n) in defined]
            is_main = function.name.rpartition(".")[2] in _MAIN_FUNCTIONS
            last_work = max((n.lineno for n in (*loops, *calls)), default=0) if is_main else None
            self._loops[function] = [_loop(loop, defined, last_work) for loop in loops]
        return self._loops[function]

    def _call_at(self, file: str | None, line: int | None) -> Call:
        kinds = set(map(_kind, self._calls_at(file, line)))
        return next((each for each in Call if each in kinds), Call.OTHER)

    def sleep_ns_at(self, file: str | None, line: int | None) -> int:
        """0 unless the line sleeps for a fixed time."""
        return round(sum(map(_seconds, self._calls_at(file, line))) * 1e9)

    def _line_that_calls(self, caller: Function, callee: Function) -> int | None:
        """None unless just one line of `caller` has a call by that name."""
        name = callee.name.rpartition(".")[2]
        calls = (node for node in _own_nodes(self._scope(caller)) if isinstance(node, ast.Call))
        lines = {call.lineno for call in calls if _name(call) == name}
        return lines.pop() if len(lines) == 1 else None

    def _calls_at(self, file: str | None, line: int | None) -> list[ast.Call]:
        if file not in self._calls:
            by_line = self._calls[file] = {}
            for node in ast.walk(self._tree(file) or ast.Pass()):
                if isinstance(node, ast.Call):
                    for number in range(node.lineno, (node.end_lineno or node.lineno) + 1):
                        by_line.setdefault(number, []).append(node)
        return self._calls[file].get(line, [])

    def _tree(self, file: str | None) -> ast.Module | None:
        if file not in self._sources or file is None:
            return None
        if file not in self._trees:
            try:
                with warnings.catch_warnings(action="ignore"):
                    self._trees[file] = ast.parse(self._sources[file])
            except (SyntaxError, ValueError, RecursionError):
                self._trees[file] = None
        return self._trees[file]

    def _scope(self, function: Function) -> ast.AST:
        tree, name = self._tree(function.file), function.name.rpartition(".")[2]
        if tree and name == TOP_LEVEL:
            return tree
        for node in ast.walk(tree) if tree else ():
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name:
                first = min(each.lineno for each in (node, *node.decorator_list))
                if first <= (function.line or first) <= node.lineno:
                    return node
        return ast.Pass()


def _own_nodes(parent: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, _SCOPES):
            yield node
            yield from _own_nodes(node)


def _name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


@lru_cache(4096)
def _kind(call: ast.Call) -> Call:
    name, whole = _name(call), ast.unparse(call.func)
    if name in _SLEEPS or _OTHER_SLEEPS.fullmatch(name):
        return Call.SLEEPS
    if _RESTS.fullmatch(name) or "stdin" in whole or whole.endswith("asyncio.run"):
        return Call.RESTS
    return Call.BLOCKS if _BLOCKS.fullmatch(name) or _BLOCKING_MODULES.match(whole) else Call.OTHER


def _loop(
    loop: ast.While | ast.For | ast.AsyncFor, defined: set[str], last_work: int | None
) -> Loop:
    """`last_work` is the line of a main function's last loop, or last call of one in `defined`."""
    body = [node for statement in loop.body for node in (statement, *_own_nodes(statement))]
    test = loop.test if isinstance(loop, ast.While) else None
    exits = [node.test for node in body if isinstance(node, ast.If) and _leaves(node)]
    tried = [statement for node in loop.body if _retries(node) for statement in node.body]
    deciding = [node for each in (test, *exits, *tried) if each for node in ast.walk(each)]
    decided_by = {node.id for node in deciding if isinstance(node, ast.Name)}
    answers = [  # as in `line = uart.readline()`, where `line` decides whether to go on
        node
        for each in body
        if isinstance(each, ast.Assign | ast.AugAssign) and _targets(each) & decided_by
        for node in ast.walk(each.value)
    ]
    asking = {*deciding, *answers}
    calls = [node for node in body if isinstance(node, ast.Call)]
    work = [call for call in calls if _kind(call) != Call.SLEEPS and call not in asking]
    assignments = [node for node in body if isinstance(node, ast.Assign | ast.AugAssign)]
    # A loop that works out its own condition, as a count does, is making progress.
    computes = any(
        (_is_arithmetic(each) or _feeds_itself(each)) and _targets(each) & decided_by
        for each in assignments
    )
    is_timed = any(isinstance(n, ast.Call) and _CLOCKS.fullmatch(_name(n)) for n in asking)
    suspends = any(isinstance(node, ast.Await | ast.Yield | ast.YieldFrom) for node in body)
    keeps_results = any(
        isinstance(each, ast.Assign) and not _targets(each) & decided_by for each in assignments
    )
    is_idle = not suspends and all(_PASTIMES.fullmatch(_name(call)) for call in work)
    return Loop(
        first=loop.lineno,
        last=loop.body[-1].end_lineno or loop.lineno,
        is_while=test is not None,
        is_endless=isinstance(test, ast.Constant) and not _leaves(loop),
        is_bounded=test is None or is_timed or computes,
        is_timed=is_timed,
        is_idle=is_idle and not keeps_results,
        is_empty=not (suspends or keeps_results) and {_name(c) for c in work} <= {"feed"},
        only_computes=all(_COMPUTES.fullmatch(_name(call)) for call in calls),
        tests_a_flag=bool(test) and not any(isinstance(node, ast.Call) for node in asking),
        asks_the_program=any(isinstance(n, ast.Call) and _name(n) in defined for n in asking),
        awaits_a_person=any(PERSON.search(ast.unparse(each)) for each in (test, *exits) if each),
        is_final=last_work is not None and last_work <= (loop.end_lineno or loop.lineno),
        sleep_ns=round(sum(map(_seconds, calls)) * 1e9),
        opening=next(node.lineno for node in body if _is_plain_statement(node)),
        every_round=frozenset(_unguarded_lines(loop.body)),
    )


def _unguarded_lines(body: list[ast.stmt]) -> Iterator[int]:
    for statement in body:
        if isinstance(statement, ast.Try | ast.With):
            yield from _unguarded_lines(statement.body)
        else:
            head = getattr(statement, "test", None) or getattr(statement, "iter", statement)
            yield from range(statement.lineno, (head.end_lineno or 0) + 1)


def _retries(node: ast.stmt) -> TypeGuard[ast.Try]:
    """Whether it leaves its loop as soon as an attempt raises nothing."""
    if not isinstance(node, ast.Try):
        return False
    kinds = {_kind(each) for each in ast.walk(node) if isinstance(each, ast.Call)}
    is_exit = isinstance((node.body + node.orelse)[-1], ast.Return | ast.Break)
    return is_exit and Call.RESTS not in kinds


def _is_plain_statement(node: ast.AST) -> TypeGuard[ast.stmt]:
    return isinstance(node, ast.stmt) and not isinstance(node, ast.Try)


def _leaves(node: ast.AST, is_inner: bool = False) -> bool:
    """Whether a statement in it ends the loop that it is, or lies in."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return | ast.Raise) or isinstance(child, ast.Break) > is_inner:
            return True
        if isinstance(child, (*_SCOPES, ast.ExceptHandler)):
            continue
        if _leaves(child, is_inner or isinstance(child, ast.While | ast.For)):
            return True
    return False


def _targets(assignment: ast.Assign | ast.AugAssign) -> set[str]:
    targets = assignment.targets if isinstance(assignment, ast.Assign) else [assignment.target]
    return {node.id for each in targets for node in ast.walk(each) if isinstance(node, ast.Name)}


def _is_arithmetic(assignment: ast.Assign | ast.AugAssign) -> bool:
    nodes = list(ast.walk(assignment))
    has_operator = any(isinstance(node, ast.operator) for node in nodes)
    return has_operator and not any(isinstance(node, ast.Call) for node in nodes)


def _feeds_itself(assignment: ast.Assign | ast.AugAssign) -> bool:
    """As in `state = step(state)`."""
    calls = (node for node in ast.walk(assignment.value) if isinstance(node, ast.Call))
    passed = {getattr(argument, "id", None) for call in calls for argument in call.args}
    return bool(passed & _targets(assignment))


def _seconds(call: ast.Call) -> float:
    match call.args:
        case [ast.Constant(int() | float() as length)] if _name(call) in _SLEEPS:
            return min(length / _SLEEPS[_name(call)], 1e6)
    return 0
