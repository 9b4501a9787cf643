"""Where a probe can go: before a block's first statement, and wherever the block runs out."""

import ast
from dataclasses import dataclass

from .layout import Layout
from .syntax import (
    Compound,
    Definition,
    Jump,
    Loop,
    With,
    blocks,
    is_endless,
    last_name,
    loop_jumps,
)

FRAME = "_etw_f"
_ONCE = "_etw_once"


class NoPlace(Exception):
    """A block holds nothing but definitions, with no spare line beside them."""


@dataclass(frozen=True)
class Probe:
    """A call. Most give None; one that is `true` gives a true value, and may keep it in FRAME."""

    function: str
    arguments: str = ""
    true: bool = False
    kept: bool = False

    def __str__(self) -> str:
        return f"{FRAME} = " * self.kept + f"{self.function}({self.arguments})"

    @property
    def expression(self) -> str:
        return f"({self})".replace(" = ", " := ", 1) if self.kept else str(self)

    @property
    def then(self) -> str:
        """What to put before an expression to run the probe first."""
        return f"{self.expression} {'and' if self.true else 'or'} "


class Placer:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.ending_withs: set[ast.stmt] = set()  # they end their function by a context manager

    def at_start(
        self, block: list[ast.stmt], probe: Probe, owner: ast.AST | None = None
    ) -> ast.stmt:
        """Run the probe before the block. Given `owner`, its function, it runs only once.

        Gives the statement that it precedes, which is not the first if definitions come first.
        """
        layout = self.layout
        for statement in block:
            if not isinstance(statement, Compound):
                layout.prefix(layout.start(statement), f"{probe}; ")
                return statement
            index = layout.first_index(statement)
            if not layout.is_elif(statement) and layout.add_line(index, index, str(probe)):
                return statement
            if not isinstance(statement, Definition):
                self._in_header(statement, probe, owner)
                return statement
        raise NoPlace

    def _in_header(self, statement: ast.stmt, probe: Probe, owner: ast.AST | None) -> None:
        layout = self.layout
        if isinstance(statement, ast.Try):
            if probe.kept:  # the handlers need a frame even if the probe is what raises
                self.at_start(statement.body, Probe("_etw_idle.result", "_etw_idle", True, True))
            self.at_start(statement.body, probe, owner)
        elif isinstance(statement, With):
            first = statement.items[0].context_expr
            layout.prefix(layout.past(layout.start(statement), "with"), f" {probe.then}")
            if isinstance(first, ast.IfExp | ast.Lambda):
                layout.wrap(layout.start(first), layout.end(first), "(", ")")
        else:
            start, end = self._range_argument(statement) or self.header(statement)
            then = probe.then
            if isinstance(statement, ast.While) and isinstance(owner, ast.stmt):
                self._add_parameter(owner)
                then = f"({_ONCE} or ({_ONCE} := {probe.expression})) and "
            layout.prefix(start, f" {then}")
            layout.wrap(start, end, "(", ")")

    def header(self, statement: ast.stmt) -> tuple[int, int]:
        """Where the condition or the iterable lies, with the brackets around it."""
        layout = self.layout
        if isinstance(statement, ast.For | ast.AsyncFor):
            start = layout.past(layout.end(statement.target), "in")
        else:
            keyword = "elif" if layout.is_elif(statement) else type(statement).__name__.lower()
            start = layout.start(statement) + len(keyword)
        return start, layout.colon_before(blocks(statement)[0])

    def _range_argument(self, statement: ast.stmt) -> tuple[int, int] | None:
        """MicroPython runs `for i in range(...)` without allocating, but only spelled just so."""
        call = statement.iter if isinstance(statement, ast.For) else None
        if not (isinstance(call, ast.Call) and call.args and last_name(call) == "range"):
            return None
        busy = [each for each in call.args if not isinstance(each, ast.Name | ast.Constant)]
        busy = [each for each in busy if not isinstance(getattr(each, "operand", 0), ast.Constant)]
        chosen = busy[0] if busy else call.args[:2][-1]
        is_plain = isinstance(call.func, ast.Name) and statement.lineno == call.end_lineno
        if len(busy) > 1 or isinstance(chosen, ast.Starred) or not is_plain:
            return None
        return self.layout.start(chosen), self.layout.end(chosen)

    def _add_parameter(self, function: ast.stmt) -> None:
        """The one way to have a local that is set before a function's first line."""
        assert isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        given, layout = function.args, self.layout
        text = f"{_ONCE}=0" if given.vararg or given.kwonlyargs else f"*, {_ONCE}=0"
        if given.kwarg:
            layout.prefix(layout.last_before("**", layout.start(given.kwarg)), f"{text}, ")
            return
        end = (
            layout.start(function.returns)
            if function.returns
            else layout.colon_before(function.body)
        )
        end = layout.last_before(")", end)
        needs_comma = layout.token_before(end) not in ("(", ",")
        layout.prefix(end, ", " * needs_comma + text)

    def after(self, statement: ast.stmt, probe: Probe) -> bool:
        """Put the probe straight after a statement, if that is simple or a spare line follows."""
        layout = self.layout
        if not isinstance(statement, Compound):
            layout.suffix(layout.end(statement), f"; {probe}")
            return True
        below = layout.last_index(statement) + 1
        return not layout.is_elif(statement) and layout.add_line(
            below, layout.first_index(statement), str(probe)
        )

    def at_end(self, block: list[ast.stmt], probe: Probe, exactly: bool = True) -> None:
        """Run the probe wherever control runs off the end of the block.

        Unless `exactly`, it may run before a last `for` loop, which then needs no wrapper.
        """
        last = last_runner(block)
        if last is None:
            if not self.after(block[-1], probe):
                raise NoPlace
        elif isinstance(last, Jump):
            pass
        elif not isinstance(last, Compound) or awkward_ends(block):
            if not self.after(last, probe):
                self._in_branches(last, probe, exactly)
        else:
            self._in_branches(last, probe, exactly)

    def _in_branches(self, last: ast.stmt, probe: Probe, exactly: bool) -> None:
        layout = self.layout
        if last in self.ending_withs:
            return
        if isinstance(last, ast.For) and not (exactly or last.orelse):
            self.at_start([last], probe)
            return
        for block in ending_blocks(last):
            self.at_end(block, probe, exactly)
        if isinstance(last, Loop):
            for jump in loop_jumps(last.body, ast.Break):
                self.at_start([jump], probe)
        if getattr(last, "orelse", True) or isinstance(last, ast.Try):
            return
        if isinstance(last, ast.For):
            call = ", ".join(filter(None, (probe.function, probe.arguments)))
            layout.wrap(*self.header(last), " _etw_each(_etw_iter((", f")), {call})")
        elif isinstance(last, ast.AsyncFor):
            self.between_rounds(last, probe)
        elif not (isinstance(last, ast.While) and is_endless(last)):
            layout.wrap(*self.header(last), " (", f") or {probe}")

    def between_rounds(self, loop: ast.AsyncFor, probe: Probe) -> None:
        """Run a probe that gives None each time before the loop asks for an item."""
        self.layout.wrap(*self.header(loop), " ((", f"), {probe})[0]")
        self.at_end(loop.body, probe, exactly=False)
        for jump in loop_jumps(loop.body, ast.Continue):
            self.at_start([jump], probe)


def last_runner(block: list[ast.stmt]) -> ast.stmt | None:
    return next((each for each in reversed(block) if not isinstance(each, Definition)), None)


def ending_blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The blocks whose end is the statement's end."""
    if isinstance(statement, ast.Try):
        if statement.finalbody:
            return [statement.finalbody]
        return [statement.orelse or statement.body, *(each.body for each in statement.handlers)]
    if isinstance(statement, Loop):
        return [statement.orelse] if statement.orelse else []
    return blocks(statement)


def awkward_ends(block: list[ast.stmt]) -> list[ast.stmt]:
    """The `for` and `with` statements that can end a block. They have no place for a last probe."""
    last = last_runner(block)
    if last is None:
        return [block[-1]]
    if isinstance(last, With) or isinstance(last, ast.For | ast.AsyncFor) and not last.orelse:
        return [last]
    return [found for inner in ending_blocks(last) for found in awkward_ends(inner)]
