"""Marks what recurs in a program, its callbacks and main loops, so that their starts are timed.

No sampler can see a start, and a probe's totals do not keep it. A mark is one expression, put on a
line that is already there, so every line keeps its number. Calls are followed by name alone, which
errs towards leaving a loop unmarked.
"""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from ..model.profile import SAMPLE, TOP_LEVEL
from .awaits import loop_start, risky_awaits
from .program import Program
from .source import parse
from .survival import may_catch_memory_errors, takes_one_argument

MOST_MARKS = 6
# A mark takes about 25 us on a Pico. This many between two sends would be 3% of the time.
_SAMPLING_LIMIT = 400
_BUSY_SAMPLING_LIMIT = 60  # for a loop that may never leave the processor idle, such as a task's
_NO_LIMIT = 1 << 29
_REGISTERS = {"Timer", "init", "irq", "callback", "ExtInt"}
_WAITS = {"sleep", "sleep_ms", "lightsleep", "delay", "wait", "wait_for", "wait_for_ms"}
_FOR_MARKS = "from etwire.profiler.starts import add as _etwire_add,mark as _etwire_mark"
_FOR_LOCALS = "from etwire.profiler.heap import watch as _etwire_watch,show as _etwire_show"
_FOR_WRAPPERS = {
    name: f"from etwire.profiler.{module} import {name} as _etwire_{name}"
    for module, names in (
        ("awaits", ("awaited", "Entering", "polls", "unwatched")),
        ("task_guard", ("guard",)),
        ("survived", ("callback", "Thread", "handled")),
    )
    for name in names
}
_MOST_AWAITS = 32
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Loop = ast.While | ast.For | ast.AsyncFor
_Edit = tuple[int, int, str]  # text to insert at a line and a column, which counts bytes


@dataclass
class _Scope:
    """A function, or a module's top level."""

    file: str
    name: str
    node: ast.Module | _Function
    nodes: list[ast.AST] = field(init=False)  # without those inside its own functions

    def __post_init__(self) -> None:
        self.nodes = list(_own_nodes(self.node.body))


def mark_starts(program: Program, mode: str, memory: bool = False) -> tuple[Program, list[Any]]:
    """The marked program, and the name, file, line and kind of each mark, by its number.

    Awaits that may never end get marks too, and what may survive a MemoryError gets a wrapper.
    With `memory`, main loops also show their function's local variables to the search for leaks.
    """
    survey = _Survey(program)
    marks: list[Any] = []
    edits: dict[str, list[_Edit]] = defaultdict(list)
    set_ups: dict[str, list[str]] = defaultdict(list)

    def add(scope: _Scope, node: _Function | _Loop, name: str, kind: str) -> None:
        row = f"_etwire_row{len(marks)}"
        is_task = isinstance(scope.node, ast.AsyncFunctionDef)
        is_busy = isinstance(node, _Loop) and (is_task or not survey.waits(scope, node))
        limit = _BUSY_SAMPLING_LIMIT if is_busy else _SAMPLING_LIMIT
        found = _at_start(node.body, f"{row}[0] and _etwire_mark({row})")
        if found and len(marks) < MOST_MARKS and scope.file in survey.openings:
            edits[scope.file] += found
            set_ups[scope.file] += [
                _FOR_MARKS,
                f"{row}=_etwire_add({len(marks)},{limit if mode == SAMPLE else _NO_LIMIT})",
            ]
            marks.append({"name": name, "file": scope.file, "line": node.lineno, "kind": kind})

    for scope in survey.callbacks():
        assert not isinstance(scope.node, ast.Module)
        add(scope, scope.node, scope.name, "callback")
    for number, (scope, loop) in enumerate(survey.main_loops()):
        if survey.is_worth_timing(scope, loop, mode):
            add(scope, loop, f"{scope.name}:{loop.lineno}", "loop")
        if not (memory and scope.file in survey.openings):
            continue
        names, row = _locals_before(scope, loop), f"_etwire_loop{number}"
        shown = f"{row}[0] and _etwire_show({row},({''.join(f'{name},' for name in names)}))"
        if (names or scope.file == program.main) and (found := _at_start(loop.body, shown)):
            edits[scope.file] += found
            set_ups[scope.file] += [
                _FOR_LOCALS,
                f"{row}=_etwire_watch({scope.name!r},{names!r})",
            ]

    def wrap(file: str, node: ast.expr, before: str, wrapper: str) -> None:
        end = node.end_lineno or 0, node.end_col_offset or 0
        edits[file] += [(node.lineno, node.col_offset, f"{before}("), (*end, "))")]
        set_ups[file].append(_FOR_WRAPPERS[wrapper])

    # Sampling must stay light, so there only --memory pays for these.
    for file, node, name in survey.started_apart() if memory or mode != SAMPLE else ():
        wrap(file, node, f"_etwire_{name}(", name)
    for scope in survey.own_scopes() if memory else ():
        for handler in filter(may_catch_memory_errors, scope.nodes):
            if found := _at_start(handler.body, f"_etwire_handled({handler.name})"):
                edits[scope.file] += found
                set_ups[scope.file].append(_FOR_WRAPPERS["handled"])

    most = len(marks) + _MOST_AWAITS
    for scope in survey.using_asyncio():
        for start in filter(None, map(loop_start, scope.nodes)):
            wrap(scope.file, start, "(_etwire_guard() or ", "guard")
        if isinstance(scope.node, ast.AsyncFunctionDef):
            for node, name in islice(risky_awaits(scope.node, scope.nodes), most - len(marks)):
                wrapper = f"_etwire_{name}"
                if mode == SAMPLE and name != "polls":  # A busy await is only watched at times.
                    wrapper = f"_etwire_unwatched.get({len(marks)},{wrapper})"
                    set_ups[scope.file].append(_FOR_WRAPPERS["unwatched"])
                wrap(scope.file, node, f"{wrapper}({len(marks)},", name)
                place = {"name": scope.name, "file": scope.file, "line": node.lineno}
                marks.append(place | {"kind": "await", "def": scope.node.lineno})

    sources = dict(program.sources)
    for file, statements in set_ups.items():
        line, column, form = survey.openings[file]
        opening = line, column, form.format(";".join(dict.fromkeys(statements)))
        sources[file] = _edited(sources[file], [opening, *edits[file]])
    return replace(program, sources=sources), marks


def import_marks_from(module: str, program: Program) -> tuple[Program, str]:
    """Has the marks take what they call from `module`, and gives the imports that it needs."""
    sources, imports = program.sources, ""
    for statement in (_FOR_MARKS, _FOR_LOCALS, *_FOR_WRAPPERS.values()):
        if any(statement in text for text in sources.values()):
            names = ",".join(re.findall(r"_etwire_\w+", statement))
            new = f"from {module} import {names}"
            sources = {file: text.replace(statement, new) for file, text in sources.items()}
            imports += f"{statement}\n"
    return replace(program, sources=sources), imports


class _Survey:
    def __init__(self, program: Program) -> None:
        self.openings: dict[str, _Edit] = {}  # where each file can set up its marks
        self._main = program.main
        self._has_asyncio = any("asyncio" in text for text in program.sources.values())
        self._scopes: list[_Scope] = []
        self._named: dict[str, list[_Scope]] = defaultdict(list)
        self._outside: set[str] = set()  # the names of imported modules that are not the program's
        for file, text in program.sources.items():
            try:
                tree = parse(text)
            except SyntaxError:
                continue  # only MicroPython can read it
            if opening := _opening(tree, text):
                self.openings[file] = opening
            module = program.module_name(file)
            self._scopes.append(_Scope(file, f"{module}.{TOP_LEVEL}", tree))
            self._add_functions(file, module, tree)
            imports = [a for n in ast.walk(tree) if isinstance(n, ast.Import) for a in n.names]
            self._outside |= {a.asname or a.name for a in imports if a.name not in program.modules}

    def _add_functions(self, file: str, prefix: str, parent: Any) -> None:
        for node in _own_nodes(parent.body, into_classes=False):
            if isinstance(node, _Function):
                self._scopes.append(_Scope(file, f"{prefix}.{node.name}", node))
                self._named[node.name].append(self._scopes[-1])
                if node.name == "__init__" and isinstance(parent, ast.ClassDef):
                    self._named[parent.name].append(self._scopes[-1])
            if isinstance(node, _Function | ast.ClassDef):
                self._add_functions(file, f"{prefix}.{node.name}", node)

    def _meant(self, node: ast.AST, file: str) -> list[_Scope]:
        """The program's functions that a name or an attribute may stand for."""
        if not isinstance(getattr(node, "ctx", None), ast.Load):
            return []
        if isinstance(node, ast.Name):
            found = self._named.get(node.id, [])
            return [scope for scope in found if scope.file == file] or found
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") not in self._outside:
            return self._named.get(node.attr, [])
        return []

    def own_scopes(self) -> list[_Scope]:
        """Libraries are left out, as only the program knows what their waits are for."""
        return [
            s for s in self._scopes if s.file in self.openings and not s.file.startswith("lib/")
        ]

    def using_asyncio(self) -> list[_Scope]:
        return self.own_scopes() if self._has_asyncio else []

    def callbacks(self) -> list[_Scope]:
        found: dict[int, _Scope] = {}
        for scope in self._scopes:
            for value in (value for call in scope.nodes for value in _registered(call)):
                if isinstance(value, ast.Lambda) and isinstance(value.body, ast.Call):
                    value = value.body.func
                found |= {id(each): each for each in self._meant(value, scope.file)}
        return [scope for scope in found.values() if _can_be_marked(scope)]

    def started_apart(self) -> Iterator[tuple[str, ast.expr, str]]:
        """Where functions are given away whose exceptions the script will not see."""
        for scope in self.own_scopes():
            for call in (node for node in scope.nodes if isinstance(node, ast.Call)):
                if _called(call) == "start_new_thread" and len(call.args) > 1:
                    yield scope.file, call.args[0], "Thread"
                for value in _registered(call):
                    meant = [each.node for each in self._meant(value, scope.file)]
                    functions = [value] if isinstance(value, ast.Lambda) else meant
                    is_bound = isinstance(value, ast.Attribute)
                    if functions and all(takes_one_argument(each, is_bound) for each in functions):
                        yield scope.file, value, "callback"

    def main_loops(self) -> Iterator[tuple[_Scope, _Loop]]:
        """The outermost loops of code that runs once. Other loops stop and start again."""
        uses: Counter[int] = Counter()
        for scope in self._scopes:
            uses.update(id(each) for node in scope.nodes for each in self._meant(node, scope.file))
        passed = {id(scope) for scope in self.callbacks()}
        once = [scope for scope in self._scopes if isinstance(scope.node, ast.Module)]
        for scope in once:
            loops = [node for node in scope.nodes if isinstance(node, _Loop)]
            repeating: list[ast.AST] = [
                node for node in scope.nodes if isinstance(node, _Loop | ast.Lambda)
            ]
            repeating += [node for node in scope.nodes if hasattr(node, "generators")]
            inside = {id(inner) for n in repeating for inner in ast.walk(n) if inner is not n}
            if _can_be_marked(scope):
                yield from ((scope, loop) for loop in loops if id(loop) not in inside)
            for node in scope.nodes:
                for each in [] if id(node) in inside else self._meant(node, scope.file):
                    if uses[id(each)] == 1 and id(each) not in passed:
                        passed.add(id(each))
                        once.append(each)

    def waits(self, scope: _Scope, loop: _Loop) -> bool:
        return self._reaches(scope, loop, _is_wait)

    def is_worth_timing(self, scope: _Scope, loop: _Loop, mode: str) -> bool:
        """A round must be long beside its mark: it waits, or it calls something with a loop."""
        if self.waits(scope, loop):
            return True
        is_endless = isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant)
        is_endless &= not any(isinstance(n, ast.Break | ast.Return) for n in _own_nodes(loop.body))
        if is_endless and mode != SAMPLE:
            return self._reaches(scope, loop, lambda node: isinstance(node, ast.Call))
        return (is_endless or scope.file == self._main) and self._reaches(
            scope, loop, lambda node: isinstance(node, _Loop | ast.comprehension)
        )

    def _reaches(self, scope: _Scope, loop: _Loop, is_wanted: Callable[[ast.AST], bool]) -> bool:
        waiting = [(scope.file, list(_own_nodes(loop.body)))]
        seen = set()
        for file, nodes in waiting:
            if any(map(is_wanted, nodes)):
                return True
            for each in (each for node in nodes for each in self._meant(node, file)):
                if id(each) not in seen:
                    seen.add(id(each))
                    waiting.append((each.file, each.nodes))
        return False


def _own_nodes(body: list[Any], into_classes: bool = True) -> Iterator[ast.AST]:
    for node in body:
        yield node
        if not isinstance(node, _Function) and (into_classes or not isinstance(node, ast.ClassDef)):
            yield from _own_nodes(list(ast.iter_child_nodes(node)), into_classes)


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _registered(call: ast.AST) -> list[ast.expr]:
    """The arguments that may be callbacks, if this is a call that takes one."""
    if not isinstance(call, ast.Call) or _called(call) not in _REGISTERS:
        return []
    given = [each.value for each in call.keywords if each.arg in ("callback", "handler")]
    return given or (call.args if _called(call) != "init" else [])


def _is_wait(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or _called(node) not in _WAITS:
        return False
    return not (node.args and getattr(node.args[0], "value", None) == 0)


def _can_be_marked(scope: _Scope) -> bool:
    """Viper and assembler have types of their own, and a generator's rounds are its caller's."""
    decorators = "".join(map(ast.unparse, getattr(scope.node, "decorator_list", [])))
    is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in scope.nodes)
    return not (is_generator or "viper" in decorators or "asm_" in decorators)


def _locals_before(scope: _Scope, loop: _Loop) -> tuple[str, ...]:
    """The local variables that are certain to have a value in the loop."""
    if isinstance(scope.node, ast.Module):
        return ()
    arguments = scope.node.args
    names = [each.arg for each in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]
    holder: Any = scope.node
    while holder is not loop:
        blocks = (getattr(holder, name, []) for name in ("body", "orelse", "finalbody", "handlers"))
        block = next((b for b in blocks if any(loop in ast.walk(each) for each in b)), None)
        if block is None:
            return ()
        for holder in block:
            if loop in ast.walk(holder):
                break
            if isinstance(holder, ast.Assign | ast.AnnAssign) and holder.value:
                targets = holder.targets if isinstance(holder, ast.Assign) else [holder.target]
                parts = [part for each in targets for part in getattr(each, "elts", [each])]
                names += [part.id for part in parts if isinstance(part, ast.Name)]
    unsure: set[str | None] = set()
    for node in ast.walk(scope.node):
        if isinstance(node, ast.Global | ast.Nonlocal) and node in scope.nodes:
            unsure.update(node.names)
        elif isinstance(node, ast.ExceptHandler):
            unsure.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del):
            unsure.add(node.id)
    return tuple(name for name in dict.fromkeys(names) if name not in unsure)[:12]


def _is_simple(node: ast.stmt) -> bool:
    return not hasattr(node, "body") and not isinstance(node, ast.Match)


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _at_start(body: list[ast.stmt], mark: str) -> list[_Edit]:
    """Edits that run `mark`, which is always false, once as the block starts. None may be found."""
    for node in body:
        if _is_docstring(node) or isinstance(node, _Function | ast.ClassDef):
            continue
        if _is_simple(node):
            return [(node.lineno, node.col_offset, f"{mark};")]
        if isinstance(node, ast.Try | ast.With | ast.AsyncWith):
            return _at_start(node.body, mark)
        first = node.test if isinstance(node, ast.If) else getattr(node, "iter", None)
        if isinstance(first, ast.Call) and _called(first) == "range" and first.args:
            first = first.args[0]  # only a plain range() is compiled to a loop that needs no heap
        if first is not None and not isinstance(first, ast.Starred):
            end = first.end_lineno or 0, first.end_col_offset or 0
            return [(first.lineno, first.col_offset, f"({mark} or ("), (*end, "))")]
    return []


def _opening(tree: ast.Module, text: str) -> _Edit | None:
    """A place for a statement that runs before any of the module's other code, as a format."""
    body = tree.body
    while True:
        for node in body:
            is_future = isinstance(node, ast.ImportFrom) and node.module == "__future__"
            if not (is_future or _is_docstring(node) or isinstance(node, _Function | ast.ClassDef)):
                break
        else:
            return (text.count("\n") + 1, 0, "{}\n") if body is tree.body else None
        if _is_simple(node):
            return node.lineno, node.col_offset, "{};"
        if not isinstance(node, ast.Try):
            blanks = (n for n, line in enumerate(text.split("\n"), 1) if not line.strip())
            after = max((n.end_lineno or 0 for n in body if n.lineno < node.lineno), default=0)
            free = [n for n in blanks if after < n < node.lineno and body is tree.body]
            return (free[0], 0, "{}") if free else None
        body = node.body


def _edited(text: str, edits: list[_Edit]) -> str:
    """Edits at one place come out in the order given."""
    lines = [line.encode() for line in text.split("\n")]
    for _, (line, column, inserted) in sorted(
        enumerate(edits), key=lambda pair: (*pair[1][:2], pair[0]), reverse=True
    ):
        old = lines[line - 1]
        lines[line - 1] = old[:column] + inserted.encode() + old[column:]
    return b"\n".join(lines).decode()
