"""The probes of one function.

They take one of two forms. Inline, a call opens the span and one at each exit ends it; that needs
no line and leaves the function's frame as it was, but an exception passes unseen until it is
caught. Enclosed, a `with` surrounds the body; that sees every exit, but needs a spare line.
"""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from .placement import FRAME, NoPlace, Placer, Probe, awkward_ends, last_runner
from .survey import Function, Survey
from .syntax import (
    Compound,
    Suspension,
    With,
    blocks,
    is_docstring,
    last_name,
    mentions,
    own_nodes,
    parameters,
    spare_local,
    statements,
)

_RESULT = "_etw_r"


def _of_frame(method: str) -> Probe:
    return Probe(f"{FRAME}.{method}")


def has_cleanup(statement: ast.stmt) -> bool:
    return isinstance(statement, With) or bool(getattr(statement, "finalbody", None))


def add_catch_probes(placer: Placer, block: list[ast.stmt], caught: Probe, cleanup: Probe) -> None:
    """Each handler first ends the spans of the calls that the exception has ended."""
    for statement in statements(block):
        if isinstance(statement, ast.Try):
            sites = [(handler.body, caught) for handler in statement.handlers]
            for site, probe in [*sites, (statement.finalbody, cleanup)]:
                # MicroPython forgets sys.exc_info() when any other `try` ends, as the tracer's do.
                asks = [at for at, each in enumerate(site) if "exc_info" in mentions([each])]
                with suppress(NoPlace):
                    placer.at_start(site[asks[-1] + 1 :] if asks else site, probe)


def guard_with(placer: Placer, statement: With, manager: str) -> None:
    """Add a last context manager, which sees an exception before the program's own do."""
    placer.layout.suffix(placer.layout.colon_before(statement.body), f", {manager}")


class FunctionProbes:
    def __init__(self, function: Function, placer: Placer, survey: Survey, setup: str) -> None:
        """`setup` is an expression and an `and`, for a function that may run before its module."""
        self.function, self._placer, self._survey = function, placer, survey
        self._layout = placer.layout
        self._setup = setup
        self._body = function.node.body
        self._suspends = function.suspends
        self._statements = list(statements(self._body))
        self._is_exposed = survey.raises_out_of_sight(function)
        # MicroPython's native emitter can lose a value that is returned through a `with`.
        self._takes_managers = "native" not in function.decorators
        self._finals = [each for each in _outermost_cleanups(self._body) if self._needs_final(each)]
        catches = any(isinstance(each, ast.Try) for each in self._statements)
        self._guarded = [
            each
            for each in self._statements
            if isinstance(each, ast.With) and survey.has_own_managers and self._takes_managers
        ]
        settles_by_frame = bool(self._guarded or catches and survey.may_recurse(function))
        self._has_frame = self._suspends or settles_by_frame
        self.is_enclosed = False

    def _needs_final(self, cleanup: ast.stmt) -> bool:
        if not self._takes_managers:
            return False
        return self._suspends or any(isinstance(s, ast.Return) for s in statements([cleanup]))

    def enclose_if_needed(self) -> None:
        """First for all functions, as they compete for the spare lines."""
        if self._suspends or self._finals or self._is_exposed:
            self._enclose()

    def finish(self) -> None:
        """Raises NoPlace, with the text unchanged, if the body is nothing but definitions."""
        if not self.is_enclosed and self._lacks_room():
            self._enclose()
        if self.is_enclosed:
            self._add_inner_probes()
        elif last_runner(self._body) is None:
            raise NoPlace
        else:
            self._add_inline_probes()
        self.function.is_framed = self.is_enclosed or self._has_frame

    def _lacks_room(self) -> bool:
        layout, first = self._layout, self._body[0]
        below = layout.last_index(self._body[-1]) + 1
        if awkward_ends(self._body) and not layout.has_spare(below):
            return True
        needs_line = isinstance(first, ast.While) or isinstance(first, ast.Try) and self._has_frame
        return last_runner(self._body) is None or (
            needs_line and not layout.has_spare(layout.first_index(first))
        )

    def _entry(self, inline: bool) -> Probe:
        number, nested = self.function.number, ", 1" * inline
        if self._suspends:
            alias = self._survey.aliases[self.function.node.name]
            alias *= -1 if isinstance(self.function.node, ast.AsyncFunctionDef) else 1
            probe = Probe("_etw_start", f"{number}, {alias}{nested}", true=True)
        elif self._has_frame or not inline:
            probe = Probe("_etw_call", f"{number}{nested}", true=True)
        else:
            probe = Probe("_etw_in", number, true=True)
        function = f"({self._setup}{probe.function})" if self._setup else probe.function
        return replace(probe, function=function, kept=inline and self._has_frame)

    def _enclose(self) -> None:
        layout, body = self._layout, self._body
        if not self._takes_managers:
            return
        header = f"with {self._entry(inline=False)}{f' as {FRAME}' * self._has_frame}:"
        index = layout.first_index(body[0])
        is_one_line = index == layout.last_index(body[-1]) and layout.begins_line(body[0])
        if is_one_line and not isinstance(body[0], Compound):
            layout.guard(layout.lines[index], header)
            self.is_enclosed = True
        else:
            self.is_enclosed = layout.open_block(body, header)

    def _add_inner_probes(self) -> None:
        if self._has_frame:
            caught, cleanup = _of_frame("resume"), _of_frame("cleanup")
        else:
            caught = cleanup = Probe("_etw_caught", self.function.number)
        add_catch_probes(self._placer, self._body, caught, cleanup)
        for statement in self._guarded:
            guard_with(self._placer, statement, FRAME)
        if self._suspends:
            self._add_suspension_probes()

    def _add_inline_probes(self) -> None:
        layout, placer = self._layout, self._placer
        below = layout.last_index(self._body[-1]) + 1
        ends = [] if layout.has_spare(below) else awkward_ends(self._body)
        endings = [each for each in ends if isinstance(each, With) and self._takes_managers]
        is_watched = self._takes_managers and self._survey.has_unprobed_catcher(self.function)
        watched = list(self._unlooped_lines(self._body)) if is_watched else []
        self._has_frame = self._has_frame or bool(self._finals or endings or watched)
        leave = _of_frame("leave") if self._has_frame else Probe("_etw_out", self.function.number)
        entry = self._entry(inline=True)
        if self._body[0] not in watched:
            placer.at_start(self._body, entry, self.function.node)
        for statement in watched:
            frame = entry.expression if statement is self._body[0] else FRAME
            layout.guard(layout.lines[layout.first_index(statement)], f"with {frame}.watch():")
        placer.ending_withs.update(endings)
        self._add_inner_probes()
        self._add_exits(self._body, leave, in_cleanup=False, in_try=False)
        for statement in dict.fromkeys([*self._finals, *endings]):
            self._add_final(statement, statement in endings)
        with suppress(NoPlace):  # a branch of definitions alone: the caller ends the span
            placer.at_end(self._body, leave)

    def _unlooped_lines(self, block: list[ast.stmt]) -> Iterator[ast.stmt]:
        """The lines that can each take a `with` at a bounded cost, by their first statements."""
        for statement in block:
            if isinstance(statement, ast.If):
                for inner in blocks(statement):
                    yield from self._unlooped_lines(inner)
            elif not isinstance(statement, Compound) and self._layout.begins_line(statement):
                yield statement

    def _add_final(self, statement: ast.stmt, ends_function: bool) -> None:
        if isinstance(statement, ast.Try):
            with suppress(NoPlace):
                self._placer.at_end(statement.finalbody, _of_frame("finish"))
            return
        manager = f"{FRAME}.final({'True' * ends_function})"
        start = self._layout.past(self._layout.start(statement), "with")
        self._layout.prefix(start, f" {manager},")

    def _add_exits(
        self, block: list[ast.stmt], leave: Probe, in_cleanup: bool, in_try: bool
    ) -> None:
        for statement in block:
            if isinstance(statement, ast.Return):
                self._add_return(statement, _of_frame("returns") if in_cleanup else leave)
            elif isinstance(statement, ast.Raise) and not (in_cleanup or in_try):
                self._add_raise(statement, leave)
            for inner in blocks(statement):
                is_final = inner is getattr(statement, "finalbody", None)
                is_tried = inner is getattr(statement, "body", None) and isinstance(
                    statement, ast.Try
                )
                is_tried |= has_cleanup(statement) and not is_final
                cleaned = in_cleanup or statement in self._finals and not is_final
                self._add_exits(inner, leave, cleaned, in_try or is_tried)

    def _add_return(self, statement: ast.Return, probe: Probe) -> None:
        layout, value = self._layout, statement.value
        start = layout.start(statement)
        is_parameter = getattr(value, "id", None) in parameters(self.function.node)
        is_parameter &= not any(isinstance(each, ast.Delete) for each in self._statements)
        if value is None or isinstance(value, ast.Constant) or is_parameter:
            layout.prefix(start, f"{probe}; ")
            return
        is_last = probe.function != f"{FRAME}.returns"
        name = is_last and spare_local(self.function.node) or _RESULT
        # MicroPython would take `name = const(...)` for the definition of a constant.
        layout.replace(start, "return", f"{name} =" + f" {name} =" * (last_name(value) == "const"))
        layout.suffix(layout.end(statement), f"; {probe}; return {name}")

    def _add_raise(self, statement: ast.Raise, leave: Probe) -> None:
        layout = self._layout
        if not (self._is_exposed or self._suspends):
            return
        if statement.exc is None:
            layout.prefix(layout.start(statement), f"{leave}; ")
            return
        opening = f" {FRAME}.result(" if self._has_frame else " _etw_result("
        closing = ")" if self._has_frame else f", {leave.arguments})"
        start = layout.start(statement) + len("raise")
        end = layout.last_before("from", layout.start(statement.cause)) if statement.cause else None
        layout.wrap(start, end or layout.end(statement), opening, closing)

    def _add_suspension_probes(self) -> None:
        nodes = list(own_nodes(self._body))
        strings = [each for each in nodes if isinstance(each, ast.JoinedStr)]
        in_strings = set(own_nodes(strings))  # their places in the text are not known
        for node in nodes:
            if isinstance(node, Suspension) and node not in in_strings:
                self._add_suspension(node)
        for node in nodes:
            if isinstance(node, ast.AsyncWith) and self._takes_managers:
                self._add_async_with(node)
            elif isinstance(node, ast.AsyncFor):
                self._add_async_for(node)

    def _add_suspension(self, node: Suspension) -> None:
        layout = self._layout
        start, end = layout.start(node), layout.end(node)
        inside = layout.past(start, "from") if isinstance(node, ast.YieldFrom) else start + 5
        if node.value is None:
            layout.wrap(start, end, "", f" {FRAME}.pause()")
        elif isinstance(node, ast.Yield):
            layout.wrap(inside, end, f" {FRAME}.pause((", "))")
        else:
            is_call = isinstance(node.value, ast.Call)
            alias = self._survey.aliases.get(last_name(node.value)) if is_call else None
            layout.wrap(inside, end, f" {FRAME}.delegate(", f", {alias})" if alias else ")")
        layout.wrap(start, end, f"{FRAME}.resume((", "))")

    def _add_async_with(self, node: ast.AsyncWith) -> None:
        layout = self._layout
        is_final = not self.is_enclosed and (
            node in self._finals or node in self._placer.ending_withs
        )
        if not is_final:  # `_add_final` puts the frame first
            layout.prefix(layout.past(layout.start(node), "with"), f" {FRAME},")
        first = node.items[0].context_expr
        layout.wrap(layout.start(first), layout.end(first), f"{FRAME}.delegate(", ")")
        guard_with(self._placer, node, FRAME)

    def _add_async_for(self, node: ast.AsyncFor) -> None:
        resume = _of_frame("resume")
        with suppress(NoPlace):
            self._placer.at_start(node.body, resume)
            self._placer.between_rounds(node, _of_frame("delegate"))
            parents = (inner for each in self._statements for inner in blocks(each))
            block = next(each for each in (self._body, *parents) if node in each)
            self._placer.at_start(node.orelse or block[block.index(node) + 1 :], resume)


def drop_docstring(placer: Placer, function: Function) -> None:
    """MicroPython keeps no docstrings, so a function's gives it lines to spare."""
    layout, body = placer.layout, function.node.body
    if len(body) > 1 and is_docstring(body[0]) and all(map(layout.begins_line, body[:2])):
        layout.drop(layout.first_index(body[0]))
        del body[0]


def _outermost_cleanups(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in block:
        if has_cleanup(statement):
            yield statement
        for inner in (
            [getattr(statement, "finalbody", [])] if has_cleanup(statement) else blocks(statement)
        ):
            yield from _outermost_cleanups(inner)
