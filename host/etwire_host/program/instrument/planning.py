"""Decides which probe each function and each module's top level gets."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from ...core.errors import EtwireError
from ...model.profile import TOP_LEVEL
from ...model.sites import Kind, Probe, Site
from ..program import Program
from ..source import parse
from .calls import EVENT_LOOPS, Calls
from .choosing import Patterns, chosen_names, refusals
from .forms import Choice
from .numbering import Numbering
from .rewriter import Plan
from .survey import Function, Survey, find_functions
from .syntax import head_nodes, last_name, own_nodes, statements

_NEVER_PROBED = (*EVENT_LOOPS, "adafruit_ticks")  # in lib/ on CircuitPython, but not the program
_MOST_CALLERS = 24


class Planner:
    def __init__(
        self,
        program: Program,
        wanted: Patterns,
        skipped: Patterns,
        lines: Patterns,
        has_cheap_probes: bool,
        is_inline: bool,
    ) -> None:
        self._program, self._wanted, self._lines = program, wanted, lines
        self.left_alone: dict[str, str] = {}
        self.trees = dict(self._parsed())
        self._functions = {
            path: list(find_functions(tree.body, program.module_name(path)))
            for path, tree in self.trees.items()
        }
        everything = [function for each in self._functions.values() for function in each]
        self.names = [function.name for function in everything]
        self.names += [f"{program.module_name(path)}.{TOP_LEVEL}" for path in self.trees]
        self._chosen = chosen_names(self.names, wanted, skipped)
        self._survey = Survey(list(self.trees.values()), everything)
        self._refused = refusals(everything, self._survey)
        self._has_leaves = has_cheap_probes and not self._survey.has_threads
        self.is_inline = is_inline and self._has_leaves
        self._calls = {path: Calls(tree, self._survey.defined) for path, tree in self.trees.items()}
        if self.is_inline and not (wanted or lines):
            self._survey.plan_for_inline(
                {each: self._calls[path] for path in self.trees for each in self._functions[path]}
            )
        self._numbering = Numbering()
        self._choices: dict[ast.FunctionDef | ast.AsyncFunctionDef, Choice] = {}
        self._loop_runs_at: tuple[int, int] | None = None  # a function's site, and a line
        self.top_levels: dict[str, Choice] = {}

    def _parsed(self) -> Iterator[tuple[str, ast.Module]]:
        program = self._program
        for path, text in program.sources.items():
            name = program.module_name(path)
            if path != program.main and name.partition(".")[0] in _NEVER_PROBED:
                continue
            try:
                yield path, parse(text)
            except SyntaxError as error:
                why = f"line {error.lineno}: the host's Python cannot parse it ({error.msg})"
                if path == program.main:
                    raise EtwireError(f"{program.root / path}, {why}: reword that line") from error
                self.left_alone[name] = why

    def plan(self) -> Plan:
        for path, tree in self.trees.items():
            self._plan_module(path, tree)
        loop_sites = None
        if self._survey.has_event_loop:
            owner, line = self._loop_runs_at or (0, 1)
            probe = Probe.PLAIN if self.is_inline else Probe.STACKED
            step, idle = (
                self._numbering.add(Site(kind, probe, owner, line))
                for kind in (Kind.TASK_STEP, Kind.IDLE_LOOP)
            )
            loop_sites = step, idle
        local = set(self._program.modules)
        return Plan(self._survey, self._numbering, self._choices, local, self.is_inline, loop_sites)

    def _plan_module(self, path: str, tree: ast.Module) -> None:
        calls = self._calls[path]
        top_name = f"{self._program.module_name(path)}.{TOP_LEVEL}"
        probe = Probe.STACKED if top_name in self._chosen else Probe.NONE
        module = self._numbering.add(Site(Kind.MODULE, probe, 0, 1, top_name, path))
        self.top_levels[path] = Choice(module, probe, True, self._lines.match(top_name))
        self._look_for_loop(module, tree.body, calls)
        first_lines: dict[str, int] = {}  # a property's getter and setter are one function
        for function in self._functions[path]:
            if function.name not in self._chosen:
                continue
            if function in self._refused:
                self.left_alone[function.name] = self._refused[function]
                continue
            line = first_lines.setdefault(function.name, function.node.lineno)
            self._plan_function(function, module, line, calls)

    def _plan_function(self, function: Function, module: int, line: int, calls: Calls) -> None:
        has_lines, probe = self._lines.match(function.name), Probe.STACKED
        if self._has_leaves and not has_lines:
            probe = self._survey.cheapest_probe(function.node, calls, not self._wanted)
        site = self._numbering.add(Site(Kind.FUNCTION, probe, module, line, function.name))
        is_native = "native" in function.decorators
        self._choices[function.node] = Choice(site, probe, has_lines, has_lines, is_native)
        self._look_for_loop(site, function.node.body, calls)

    def name_callers(self) -> None:
        """Notes which sites name each function whose callers the board misses. Call it last."""
        sites = self._numbering.sites
        bodies = {choice.site: node.body for node, choice in self._choices.items()}
        bodies |= {self.top_levels[path].site: tree.body for path, tree in self.trees.items()}
        places = {(site.owner, site.line, site.kind): place for place, site in enumerate(sites)}
        namers: defaultdict[str, set[int]] = defaultdict(set)
        for owner, body in bodies.items():
            loops = [at for (of, _, kind), at in places.items() if (of, kind) == (owner, Kind.LOOP)]
            for statement in statements(body):
                own = places.get((owner, statement.lineno, Kind.STATEMENT))
                for name in filter(None, map(last_name, head_nodes(statement))):
                    namers[name].update([own] if own else [owner, *loops])
        for node, choice in self._choices.items():
            callers = tuple(sorted(namers[node.name] - {choice.site})[:_MOST_CALLERS])
            is_in_leaf = any(sites[caller].probe == Probe.LEAF for caller in callers)
            if choice.probe == Probe.COUNT or choice.probe == Probe.LEAF and is_in_leaf:
                sites[choice.site] = sites[choice.site]._replace(callers=callers)

    def _look_for_loop(self, site: int, body: list[ast.stmt], calls: Calls) -> None:
        """The event loop's own time, and its waiting, go to the first line that runs it."""
        for node in own_nodes(body):
            if isinstance(node, ast.Call) and calls.runs_event_loop(node):
                self._loop_runs_at = self._loop_runs_at or (site, node.lineno)
