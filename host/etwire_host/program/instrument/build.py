"""An instrumented copy of a program."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...core.errors import EtwireError, UsageError
from ...core.files import StrPath, replacing
from ...model.profile import MODES, TOP_LEVEL, TOTALS, TRACE
from ...model.sites import Kind, Probe, Site, SiteTable
from ...wire.probe_records import encode_sites
from ..program import Program, package_folder
from ..source import micropython_error, parse
from .calls import EVENT_LOOPS, Calls
from .choosing import Patterns, chosen_names, refusals
from .modules import PROBES_MODULE, PROBES_PATH, probes_module, rewrite_module
from .numbering import Numbering
from .rewriter import Choice, Plan
from .survey import Function, Survey, find_functions, imported_modules
from .syntax import last_name, own_nodes

DEFAULT_MAX_TASKS = 32
_MAX_TASKS = 1000
_MAX_SITES = 7000  # the tracer's numbered names
_NEVER_PROBED = (*EVENT_LOOPS, "adafruit_ticks")  # in lib/ on CircuitPython, but not the program


@dataclass(frozen=True)
class Instrumented:
    program: Program  # the rewritten sources, and one more module that starts the profiler
    names: dict[int, str]  # of the functions that have probes, by the number that these pass
    left_alone: dict[str, str]  # the chosen functions and modules that have no probes, and why
    warnings: list[str]  # lines on what will make the profile less than was meant
    head: bytes = b""  # what the numbers stand for, as the start of a capture
    origins: dict[str, list[int]] = field(default_factory=dict)  # of each rewritten file's lines

    def real_line(self, path: str, line: int) -> int:
        """The user's line for one that a traceback of the rewritten program names."""
        origins = self.origins.get(path, ())
        return origins[line - 1] if 0 < line <= len(origins) else line

    def write(self, folder: StrPath, force: bool = False, others: Sequence[str] = ()) -> list[Path]:
        """Write the tree, and give its files. A folder that holds other code needs `force`.

        `others` are more files of the program's folder, such as its data, to copy as they are.
        """
        folder, root = Path(folder), self.program.root
        files = {path: text.encode() for path, text in self.program.sources.items()}
        files |= self.program.compiled
        for path in others:
            if not (root / path).resolve().is_relative_to(folder.resolve()):
                files.setdefault(path, _read(root / path))
        originals = {(root / path).resolve() for path in files}
        if any((folder / path).resolve() in originals for path in files):
            raise EtwireError(f"{folder} holds the program's own files: choose another folder")
        taken = [path for path in files if (folder / path).exists()]
        if taken and not (force or (folder / PROBES_PATH).exists()):
            raise EtwireError(f"{folder / taken[0]} exists: choose another folder, or pass --force")
        for path, content in files.items():
            try:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise EtwireError(f"cannot write to {folder}: {error.strerror}") from error
            with replacing(folder / path) as file:
                file.write(content)
        return [folder / path for path in files]


def instrument_program(
    program: Program,
    functions: Sequence[str] = (),
    skip_functions: Sequence[str] = (),
    *,
    mode: str = TRACE,
    lines: Sequence[str] = (),
    memory: bool = False,
    max_tasks: int = DEFAULT_MAX_TASKS,
    standalone: bool = True,
) -> Instrumented:
    """Give probes to each function whose `module.Class.function` name the RE2 patterns choose.

    `mode` is "trace" or "totals". In the functions that `lines` chooses, each statement is timed.
    A `standalone` program sends its names and ends its stream. If not, `run_program` must: pass it
    `head`.
    """
    if mode == TRACE:
        from .released.build import instrument_program as released

        old = released(
            program,
            functions,
            skip_functions,
            memory=memory,
            max_tasks=max_tasks,
            standalone=standalone,
        )
        return Instrumented(old.program, old.names, old.left_alone, old.warnings, old.head)
    if mode not in (TOTALS, TRACE):
        raise UsageError(f"probes have no mode {mode}: choose {TOTALS} or {TRACE}")
    if not 1 <= max_tasks <= _MAX_TASKS:
        raise UsageError(f"--max-tasks is {max_tasks}: give 1 to {_MAX_TASKS}")
    if PROBES_MODULE in program.sources[program.main]:
        raise EtwireError(
            f"{program.root / program.main} is instrumented already: give the original"
        )
    patterns = Patterns(functions), Patterns(skip_functions), Patterns(lines)
    planner = _Planner(program, *patterns, has_cheap_probes=mode == TOTALS and not memory)
    plan = planner.plan()
    rewritten = {}
    for path, tree in planner.trees.items():
        text, package = program.sources[path], _package(program, path)
        top_level = planner.top_levels[path]
        if result := rewrite_module(text, tree, package, plan, top_level, standalone):
            rewritten[path] = result
    numbers = plan.numbering.finish()
    if len(numbers.sites) > _MAX_SITES:
        raise EtwireError(f"over {_MAX_SITES:,} places for probes: choose some with --functions")

    sources = dict(program.sources)
    for path, (text, origins) in rewritten.items():
        sources[path] = _checked(program.root / path, numbers.filled(text), origins)
    texts = "".join(text for text, _ in rewritten.values())
    needs = {name: f"_etw_{name}." in texts for name in ("imports", "delegation", "tasks")}
    survey = plan.survey
    needs |= {"threads": survey.has_threads, "builtins": survey.is_introspective, "memory": memory}
    sources[PROBES_PATH] = probes_module(
        list(numbers.sites.values()) if standalone else [],
        mode=MODES.index(mode) + 1,
        ranges=numbers.ranges,
        needs=tuple(name for name, is_needed in needs.items() if is_needed),
        max_tasks=max_tasks,
    )
    line_maps = {path: origins for path, (_, origins) in rewritten.items()}
    table = SiteTable(numbers.sites)
    names = {n: table.label(n) for n, site in numbers.sites.items() if site.kind == Kind.FUNCTION}
    warnings = [line for each in patterns for line in each.warnings(planner.names)]
    warnings += _own_tracers(planner.trees) if mode == TRACE else ()
    if all(site.probe == Probe.NONE for site in numbers.sites.values()):
        warnings.append("no function has probes, so there will be nothing to report")
    return Instrumented(
        replace(program, sources=sources, modules=program.modules | {PROBES_MODULE: PROBES_PATH}),
        names,
        planner.left_alone,
        warnings,
        encode_sites(numbers.sites, line_maps),
        line_maps,
    )


class _Planner:
    """Decides which probe each function and each module's top level gets."""

    def __init__(
        self,
        program: Program,
        wanted: Patterns,
        skipped: Patterns,
        lines: Patterns,
        has_cheap_probes: bool,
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
            step, idle = (
                self._numbering.add(Site(kind, Probe.STACKED, owner, line))
                for kind in (Kind.TASK_STEP, Kind.IDLE_LOOP)
            )
            loop_sites = step, idle
        local = set(self._program.modules)
        return Plan(
            self._survey, self._numbering, self._choices, local, self._has_leaves, loop_sites
        )

    def _plan_module(self, path: str, tree: ast.Module) -> None:
        name, calls = self._program.module_name(path), Calls(tree, self._survey.defined)
        top_name = f"{name}.{TOP_LEVEL}"
        probe = Probe.STACKED if top_name in self._chosen else Probe.NONE
        module = self._numbering.add(Site(Kind.MODULE, probe, 0, 1, name, path))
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
            probe = self._survey.cheapest_probe(function.node, calls, may_count=not self._wanted)
        site = self._numbering.add(Site(Kind.FUNCTION, probe, module, line, function.qualified))
        is_native = "native" in function.decorators
        self._choices[function.node] = Choice(site, probe, has_lines, has_lines, is_native)
        self._look_for_loop(site, function.node.body, calls)

    def _look_for_loop(self, site: int, body: list[ast.stmt], calls: Calls) -> None:
        """The event loop's own time, and its waiting, go to the first line that runs it."""
        for node in own_nodes(body):
            if isinstance(node, ast.Call) and calls.runs_event_loop(node):
                self._loop_runs_at = self._loop_runs_at or (site, node.lineno)


def _package(program: Program, path: str) -> str:
    name = "" if path == program.main else program.module_name(path)
    return name if package_folder(path) else name.rpartition(".")[0]


def _own_tracers(trees: dict[str, ast.Module]) -> Iterator[str]:
    for path, tree in trees.items():
        if "etwire" not in imported_modules(ast.walk(tree)):
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and last_name(node.func) == "Tracer":
                yield (
                    f"{path}, line {node.lineno}: this Tracer is a boot of its own in the trace: "
                    "use etwire.default_tracer() to nest its spans among the functions"
                )


def _checked(path: Path, text: str, origins: list[int]) -> str:
    if refusal := micropython_error(text):
        line = origins[min(refusal[0], len(origins)) - 1]
        raise EtwireError(
            f"{path}, line {line}: the probes do not compile here ({refusal[1]}): "
            "leave that function out with --skip-functions"
        )
    return text


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise EtwireError(f"cannot read {path}: {error.strerror}") from error
