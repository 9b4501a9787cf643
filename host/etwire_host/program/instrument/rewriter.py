"""Writes a module out again, statement by statement, with probes around what is to be timed.

Every probe that enters a site is matched by one in a `finally`, so no exit can be missed, and the
program's own variables are never touched. forms.py has the probes' own lines.
"""

import ast
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from ...model.sites import Kind, Probe, Site
from .calls import BUILT_IN, EVENT_LOOPS, Calls, constant_argument, plain_name
from .forms import POPPING, Choice, Scope, beginning_leaf, counting, ending_leaf
from .numbering import Numbering, code_of, stand_in
from .survey import Survey, heap_readings, imported_modules, is_counted, takes_time
from .syntax import (
    Compound,
    Def,
    Definition,
    Import,
    Loop,
    Suspension,
    With,
    head_nodes,
    is_docstring,
    last_name,
    own_nodes,
    statements,
    suspends_midway,
    value_of,
)
from .text import NewText, SourceText

_LONG_SLEEP = 0.1  # seconds; the board sends before one
# More probed statements in one function could outgrow MicroPython's longest jump, of 16 kB.
_MOST_TIMED = 150
_MOST_GUARDED_NODES = 1000  # likewise, of a module's top level inside one `try`


@dataclass(frozen=True)
class Plan:
    """What is decided for a whole program."""

    survey: Survey
    numbering: Numbering
    functions: dict[Def, Choice]
    local_modules: set[str]
    is_inline: bool  # the form of the probes
    event_loop_sites: tuple[int, int] | None  # a task's step, and the idle loop


class Rewriter:
    def __init__(
        self, text: str, tree: ast.Module, package: str, plan: Plan, output: NewText
    ) -> None:
        self._source, self._out = SourceText(text), output
        self._package, self._plan, self._survey = package, plan, plan.survey
        self._calls = Calls(tree, plan.survey.defined)
        self._heap_readings = heap_readings(tree)
        self._scope: Scope | None = None  # None in code without probes

    def write_top_level(self, body: list[ast.stmt], choice: Choice) -> None:
        """If the module raises, the import statement's probes end its site.

        Inline probes around a call of `__import__` cannot do that, so only then has it a `try`.
        With one, a board that compiles a module in parts has to compile it whole.
        """
        if choice.probe == Probe.NONE or not body:
            self._block(body)
            return
        site, is_inline = choice.site, self._plan.is_inline
        token = f"_etw_tokens[{stand_in(site)}]" if self._survey.is_introspective else "_etw_t"
        scope = self._scope = Scope(choice, token, is_inline, is_long=len(body) > _MOST_TIMED)
        self._add(Scope(choice, token).entering(), body[0].lineno)
        leaving = Scope(choice, token).leaving()
        is_guarded = is_inline and self._survey.computes_imports and site != 0
        is_guarded &= len(list(own_nodes(body))) <= _MOST_GUARDED_NODES
        with self._guarded(body[-1], *leaving) if is_guarded else nullcontext():
            for statement in body:
                if not is_guarded:  # Then no jump leads across the top level's statements.
                    scope.timed_statements = 0
                self._block([statement])
        self._add([] if is_guarded else leaving, body[-1].end_lineno or 1)

    # Blocks

    def _block(self, block: list[ast.stmt]) -> None:
        for statement in block:
            if _is_profilers_own(statement, self._source):
                self._plain(statement)
            elif self._scope and self._scope.suspends and suspends_midway(statement):
                self._off_the_stack(statement, self._scope)
            elif isinstance(statement, Import):
                self._import(statement)
            elif self._scope and not (self._scope.choice.is_native or self._scope.is_leaf):
                self._probed(statement, self._scope)
            else:
                self._plain(statement)

    @contextmanager
    def _indented(self) -> Iterator[None]:
        self._out.depth += 1
        yield
        self._out.depth -= 1

    @contextmanager
    def _within(self, scope: Scope | None) -> Iterator[None]:
        outer, self._scope = self._scope, scope
        yield
        self._scope = outer

    @contextmanager
    def _guarded(self, node: ast.stmt, *last: str) -> Iterator[None]:
        """What is written meanwhile is followed by the `last` lines, however it ends."""
        self._out.add("try:", node.lineno)
        with self._indented():
            yield
        self._out.add("finally:", node.lineno)
        with self._indented():
            self._add(last, node.lineno)

    def _add(self, probes: Iterable[str], line: int) -> None:
        for probe in probes:
            self._out.add(probe, line)

    @contextmanager
    def _timed(self, node: ast.stmt, site: int, *after: str) -> Iterator[None]:
        assert self._scope
        scope = self._scope
        scope.open_sites.append(site)
        self._add(scope.entering(len(scope.open_sites)), node.lineno)
        with self._guarded(node, *scope.leaving(len(scope.open_sites)), *after):
            yield
        scope.open_sites.pop()

    def _site(self, kind: Kind, line: int, probe: Probe = Probe.STACKED, name: str = "") -> int:
        assert self._scope
        return self._plan.numbering.add(Site(kind, probe, self._scope.choice.site, line, name))

    def _clause(self, header: str, line: int, block: list[ast.stmt], first: str = "") -> None:
        self._out.copy(header, line)
        with self._indented():
            if first:
                self._out.add(first, line)
            self._block(block)

    # Statements as they are

    def _plain(self, statement: ast.stmt, each_round: str = "") -> None:
        if isinstance(statement, Definition):
            self._definition(statement)
        elif isinstance(statement, ast.Try):
            self._clause("try:", statement.lineno, statement.body)
            for handler in statement.handlers:
                # MicroPython forgets sys.exc_info() when any `try` ends, as a probe's would.
                asks = any(last_name(node) == "exc_info" for node in own_nodes(handler.body))
                keeps_probes = not asks or self._scope and self._scope.suspends
                with self._within(self._scope if keeps_probes else None):
                    self._clause(self._source.header(handler), handler.lineno, handler.body)
            for header, block in (("else:", statement.orelse), ("finally:", statement.finalbody)):
                if block:
                    self._clause(header, block[0].lineno, block)
        elif isinstance(statement, ast.If | Loop | With):
            self._chain(statement, each_round)
        elif self._scope and self._scope.suspends and isinstance(value_of(statement), Suspension):
            self._suspension(statement, self._scope)
        elif self._plan.event_loop_sites and self._runs_event_loop(statement):
            with self._guarded(statement, "_etw_end_loop()"):
                self._out.copy(self._source.of(statement), statement.lineno)
        else:
            self._out.copy(self._source.of(statement), statement.lineno)

    def _runs_event_loop(self, statement: ast.stmt) -> bool:
        calls = (node for node in head_nodes(statement) if isinstance(node, ast.Call))
        return any(map(self._calls.runs_event_loop, calls))

    def _chain(
        self, clause: ast.If | Loop | With, each_round: str, resumes: Scope | None = None
    ) -> None:
        """With `resumes`, the headers run off the stack and each block enters it."""

        def write(header: str, line: int, block: list[ast.stmt], first: str) -> None:
            if not resumes:
                return self._clause(header, line, block, first)
            self._out.copy(header, line)
            with self._indented():
                self._add(resumes.resuming(), line)
                with self._guarded(block[0], *resumes.suspending()):
                    self._block(block)

        while True:
            write(self._source.header(clause), clause.lineno, clause.body, each_round)
            rest = getattr(clause, "orelse", [])
            if not (rest and self._source.is_elif(rest)):
                break
            clause = rest[0]
        if rest:
            write("else:", rest[0].lineno, rest, "")

    def _definition(self, node: Definition) -> None:
        for decorator in node.decorator_list:
            self._out.copy(f"@{self._source.of(decorator)}", decorator.lineno)
        self._out.copy(self._source.header(node), node.lineno)
        with self._indented(), self._within(None):
            if isinstance(node, Def) and node in self._plan.functions:
                self._function(node, self._plan.functions[node])
            else:
                self._block(node.body)

    def _function(self, node: Def, choice: Choice) -> None:
        body, is_inline = node.body, self._plan.is_inline
        if len(body) > 1 and is_docstring(body[0]):
            self._plain(body[0])
            body = body[1:]
        if choice.probe == Probe.COUNT:
            self._out.add(counting(choice.site, is_inline), node.lineno)
            self._block(body)
        else:
            suspends = bool(self._survey.suspensions(node))
            is_delegate = suspends and node.name in self._survey.delegates
            is_coroutine = isinstance(node, ast.AsyncFunctionDef)
            scope = Scope(choice, "_etw_t", is_inline, suspends, is_coroutine, is_delegate)
            if is_delegate:
                self._out.add("_etw_chain = _etw_inherit()", node.lineno)
            self._add(scope.entering(), node.lineno)
            with self._guarded(node, *scope.leaving()), self._within(scope):
                self._block(body)

    def _suspension(self, statement: ast.stmt, scope: Scope) -> None:
        """A generator leaves the stack just before it suspends, and enters it again just after."""
        suspension = value_of(statement)
        assert isinstance(suspension, Suspension)
        value, text = suspension.value, self._source.of(statement)
        resume = scope.resuming()
        if value and not isinstance(value, ast.Name | ast.Constant):
            self._out.copy(f"_etw_value = ({self._source.of(value)})", value.lineno)
            text = self._source.of(statement, value, " _etw_value")
            resume.insert(0, "_etw_value = None")
        self._add(scope.suspending(), statement.lineno)
        is_handed_over = not isinstance(suspension, ast.Yield) and isinstance(value, ast.Call)
        if is_handed_over and value and last_name(value) in self._survey.delegates:
            sites = "".join(f"{code_of(each)}," for each in (scope.choice.site, *scope.open_sites))
            chain = "_etw_chain" if scope.is_delegate else "()"
            self._out.add(f"_etw_hand_over({chain}, ({sites}))", statement.lineno)
        with self._guarded(statement, *resume):
            self._out.copy(text, statement.lineno)

    def _off_the_stack(self, statement: ast.stmt, scope: Scope) -> None:
        """No probe fits beside a suspension in an expression, so the whole line goes untimed."""
        self._add(scope.suspending(), statement.lineno)
        with self._guarded(statement, *scope.resuming()):
            if isinstance(statement, Definition):
                self._definition(statement)
            elif isinstance(statement, ast.If | Loop | With):
                self._chain(statement, "", resumes=scope)
            else:
                self._out.copy(self._source.of(statement), statement.lineno)

    # Statements in code with probes

    def _probed(self, statement: ast.stmt, scope: Scope) -> None:
        value, line = value_of(statement), statement.lineno
        if isinstance(value, ast.Call):
            if (unit := self._calls.wait_unit(value)) is not None:
                return self._wait(statement, value, unit)
            if self._calls.resets(value):
                with self._timed(statement, self._site(Kind.RESET, line)):
                    how = self._calls.meaning(value.func).encode()
                    self._out.add(f"_etw_before_reset({how!r})", line)
                    return self._plain(statement)
        if isinstance(statement, Loop):
            return self._loop(statement, scope)
        is_asked_for = scope.choice.times_every_statement
        is_timed = scope.choice.times_statements and takes_time(statement, is_asked_for)
        is_timed &= statement not in self._heap_readings
        if scope.is_long and not (is_asked_for or scope.loops):
            is_timed &= not self._survey.calls_only_the_program(statement)
        scope.timed_statements += is_timed
        if not is_timed or scope.timed_statements > _MOST_TIMED:
            self._warn_if_blocking(statement)
            self._plain(statement)
        elif self._is_leaf(statement):
            site = self._site(Kind.STATEMENT, line, Probe.LEAF)
            self._out.add(beginning_leaf(site, "_etw_began"), line)
            self._plain(statement)
            self._out.add(ending_leaf(site, "_etw_began"), line)
        else:
            with self._timed(statement, self._site(Kind.STATEMENT, line)):
                self._warn_if_blocking(statement)
                self._plain(statement)

    def _is_leaf(self, statement: ast.stmt) -> bool:
        goes_on = not isinstance(statement, Compound | ast.Return | ast.Raise)
        may_be = goes_on and self._plan.is_inline and not self._survey.is_introspective
        return may_be and self._survey.is_leaf([statement], self._calls)

    def _wait(self, statement: ast.stmt, call: ast.Call, unit: int) -> None:
        text, length = self._source.of(statement), constant_argument(call)
        with self._timed(statement, self._site(Kind.WAIT, statement.lineno)):
            if not (unit and call.args) or isinstance(call.args[0], ast.Starred):
                self._warn_of_blocking(statement.lineno)
            elif length is None or length < 0:
                given = f"_etw_before_sleep(({self._source.of(call.args[0])}), {unit})"
                text = self._source.of(statement, call.args[0], given)
            elif length / unit >= _LONG_SLEEP:
                milliseconds = round(min(length / unit, 1e5) * 1000)
                self._out.add(f"_etw_send({-milliseconds})", statement.lineno)
            self._out.copy(text, statement.lineno)

    def _warn_if_blocking(self, statement: ast.stmt) -> None:
        nodes = head_nodes(statement)
        awaited = {id(node.value) for node in nodes if isinstance(node, ast.Await)}
        calls = (node for node in nodes if isinstance(node, ast.Call) and id(node) not in awaited)
        if any(map(self._calls.may_block, calls)):
            self._warn_of_blocking(statement.lineno)

    def _warn_of_blocking(self, line: int) -> None:
        self._out.add(self._passing(self._site(Kind.BLOCKING, line, Probe.COUNT)), line)

    def _passing(self, site: int) -> str:
        """A probe that counts the site, and lets the board send."""
        if self._plan.is_inline:
            return f"_etw_enter({stand_in(site)}, _etw_now()); {POPPING}"
        return counting(site)

    def _loop(self, loop: Loop, scope: Scope) -> None:
        choice, line = scope.choice, loop.lineno
        if self._survey.computes_only([loop], self._calls) and not choice.times_every_statement:
            return self._computation(loop, choice)
        self._warn_if_blocking(loop)
        is_main = not scope.loops and self._is_main_loop(loop, scope)
        scope.loops += 1
        if is_main or choice.times_statements:
            site = self._site(Kind.STATEMENT if choice.times_statements else Kind.LOOP, line)
            each_round = ""
            if is_main:
                rounds = self._plan.numbering.add(Site(Kind.ROUND, Probe.COUNT, site, line))
                each_round = self._passing(rounds)
            with self._timed(loop, site):
                self._plain(loop, each_round or self._poll(loop))
        else:
            self._plain(loop, self._poll(loop))
        scope.loops -= 1

    def _computation(self, loop: Loop, choice: Choice) -> None:
        """Probes inside a loop that only computes would cost more than the loop itself."""
        if not choice.times_statements:
            with self._within(None):
                return self._plain(loop)
        inner: ast.stmt = loop
        while isinstance(inner, Loop) and len(inner.body) == 1:
            inner = inner.body[0]
        is_one_line = not isinstance(inner, Compound)
        kind, line = (Kind.INNER_STATEMENT, inner.lineno) if is_one_line else (Kind.STATEMENT, 0)
        with self._timed(loop, self._site(kind, line or loop.lineno)), self._within(None):
            self._plain(loop)

    def _is_main_loop(self, loop: Loop, scope: Scope) -> bool:
        if scope.suspends or scope.is_coroutine:
            return False  # its rounds are not its own to pace
        if scope.choice.site == 0:  # the main script's top level
            return True
        waits = (node for node in own_nodes(loop.body) if isinstance(node, ast.Call))
        if any(self._calls.wait_unit(call) is not None for call in waits):
            return True
        is_endless = isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant)
        exits = (each for each in statements(loop.body) if isinstance(each, ast.Break | ast.Return))
        return is_endless and not any(exits)

    def _poll(self, loop: Loop) -> str:
        """A loop that may never end must still let the board send."""
        if not isinstance(loop, ast.While) or is_counted(loop):
            return ""
        if any(isinstance(value_of(statement), Suspension) for statement in loop.body):
            return ""
        return self._passing(self._site(Kind.POLL, loop.lineno, Probe.COUNT))

    # Imports

    def _import(self, statement: Import) -> None:
        line = statement.lineno
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                self._one_import(statement, alias.name, f"import {ast.unparse(alias)}")
        else:
            self._one_import(statement, self._imported_by(statement), self._source.of(statement))
        sites = self._plan.event_loop_sites
        if sites and not imported_modules([statement]).isdisjoint(EVENT_LOOPS):
            self._out.add(f"_etw_watch_loop({code_of(sites[0])}, {code_of(sites[1])})", line)

    def _one_import(self, statement: Import, name: str, text: str) -> None:
        top = name.partition(".")[0]
        is_free = plain_name(top) in BUILT_IN and top not in self._plan.local_modules
        if is_free or not self._scope or self._scope.choice.is_native:
            self._out.copy(text, statement.lineno)
            return
        probe = Probe.PLAIN if self._scope.is_inline else Probe.STACKED
        site = self._site(Kind.IMPORT, statement.lineno, probe, f"import {name}")
        weighing = f"_etw_weigh({stand_in(site)}, {name!r})"
        self._out.add(weighing, statement.lineno)
        scope = self._scope.for_import(site) if self._scope.is_inline else None
        self._add(scope.entering() if scope else (), statement.lineno)
        with (
            self._guarded(statement, *scope.leaving(), weighing)
            if scope
            else self._timed(statement, site, weighing)
        ):
            self._out.copy(text, statement.lineno)

    def _imported_by(self, statement: ast.ImportFrom) -> str:
        above = self._package.split(".")[: 1 - statement.level or None] if statement.level else []
        module = ".".join(filter(None, [*above, statement.module]))
        members = [f"{module}.{alias.name}" for alias in statement.names]
        return (
            members[0] if len(members) == 1 and members[0] in self._plan.local_modules else module
        )


def _is_profilers_own(statement: ast.stmt, source: SourceText) -> bool:
    """Other parts of the profiler add statements to the program before it gets its probes."""
    return not isinstance(statement, Compound) and "_etwire_" in source.of(statement)
