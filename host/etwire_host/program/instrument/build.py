"""An instrumented copy of a program."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...core.errors import EtwireError, UsageError
from ...core.files import StrPath, replacing
from ...model.profile import TOTALS, TRACE
from ...model.sites import CODE_SHIFT, Kind, Probe, Site, SiteTable
from ...wire.host_notes import encode_names
from ...wire.probe_records import encode_sites
from ..heap_frames import heap_frames
from ..program import Program, package_folder
from ..source import micropython_error
from .choosing import Patterns
from .modules import (
    PROBES_MODULE,
    PROBES_PATH,
    copy_entry,
    facts_of_use,
    linked_entry,
    rewrite_module,
    site_names,
    used_names,
)
from .planning import Planner
from .survey import imported_modules
from .syntax import last_name

DEFAULT_MAX_TASKS = 32
_MAX_TASKS = 1000
_MAX_SITES = {TOTALS: 8000, TRACE: 3000}
_FIRST_NUMBER = 1024  # a site's span has this number as its name, plus the site's
_RANGES = ("FIRST_ANNOUNCED", "FIRST_WAIT", "FIRST_BLOCKING", "SITES")
_LINE_SPANS = (Kind.MODULE, Kind.STATEMENT, Kind.INNER_STATEMENT, Kind.IMPORT, Kind.WAIT)


@dataclass(frozen=True)
class Instrumented:
    program: Program  # the rewritten sources, and one more module that starts the profiler
    names: dict[int, str]  # of the functions that have probes, by the number of their spans' name
    left_alone: dict[str, str]  # the chosen functions and modules that have no probes, and why
    warnings: list[str]  # lines on what will make the profile less than was meant
    head: bytes = b""  # what the numbers stand for, as the start of a capture
    origins: dict[str, list[int]] = field(default_factory=dict)  # of each rewritten file's lines
    # For the linker, whose output then takes the place of the module that starts the profiler.
    entry: str = ""
    facts: dict[str, object] = field(default_factory=dict)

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
    sends_names: bool = True,
    top_level_spans: bool = False,
    for_circuitpython: bool | None = None,
) -> Instrumented:
    """Give probes to each function whose `module.Class.function` name the RE2 patterns choose.

    `mode` is "trace" or "totals". In the functions that `lines` chooses, each statement is timed.
    A `standalone` program sends its names and ends its stream. If not, `run_program` must: pass it
    `head`, and `real_line`. Without `sends_names`, a standalone program needs `head` too. Top-level
    statements are always timed, but in a trace they are spans only with `top_level_spans`.

    With `for_circuitpython`, `totals` mode gets probes that are quicker there, and that read
    milliseconds on any firmware. By default that is on if the main script is code.py.
    """
    if mode not in (TOTALS, TRACE):
        raise UsageError(f"probes have no mode {mode}: choose {TOTALS} or {TRACE}")
    if not 1 <= max_tasks <= _MAX_TASKS:
        raise UsageError(f"--max-tasks is {max_tasks}: give 1 to {_MAX_TASKS}")
    if PROBES_MODULE in program.sources[program.main]:
        raise EtwireError(
            f"{program.root / program.main} is instrumented already: give the original"
        )
    patterns = Patterns(functions), Patterns(skip_functions), Patterns(lines)
    if for_circuitpython is None:
        for_circuitpython = program.main == "code.py"
    planner = Planner(program, *patterns, mode == TOTALS, for_circuitpython)
    plan = planner.plan()
    rewritten = {}
    for path, tree in planner.trees.items():
        text, package = program.sources[path], _package(program, path)
        top_level = planner.top_levels[path]
        if result := rewrite_module(text, tree, package, plan, top_level, standalone, memory):
            rewritten[path] = result
    if plan.is_inline:
        planner.name_callers()
    numbers = plan.numbering.finish()
    if len(numbers.sites) > (most := _MAX_SITES[mode]):
        raise EtwireError(f"over {most:,} places for probes: choose some with --functions")

    sources = dict(program.sources)
    for path, (text, origins) in rewritten.items():
        sources[path] = _checked(program.root / path, numbers.filled(text), origins)
    used = used_names("".join(text for text, _ in rewritten.values()))
    survey, sites = plan.survey, numbers.sites
    spans: dict[int, str] = {}
    if mode == TRACE:
        sites, spans = _with_spans(sites, patterns[2], top_level_spans)
    facts = facts_of_use(used) | dict(zip(_RANGES, numbers.ranges, strict=True))
    facts |= {
        "HAS_PROBES": True,
        "IS_TRACE": mode == TRACE,
        "IS_INLINE": plan.is_inline,
        "IS_DEPLOYED": standalone,
        "HAS_THREADS": survey.has_threads,
        "HAS_SMALL_STACKS": survey.has_small_stacks,
        "MEMORY": memory,
        "NAMES": site_names(sites.values()) if standalone and sends_names else b"",
    }
    if mode == TRACE:
        spanned = bytes(number in spans for number in range(numbers.ranges[3]))
        facts |= {"SPANNED": spanned, "MAX_TASKS": max_tasks}
    if memory and not plan.is_inline:
        frames = (each for path in rewritten for each in heap_frames(sources[path]).items())
        facts["FRAMES"] = {code >> CODE_SHIFT: size for code, size in frames}
    sources[PROBES_PATH] = copy_entry(used, survey.is_introspective, facts)
    line_maps = {path: origins for path, (_, origins) in rewritten.items()}
    names = {
        _FIRST_NUMBER + n: site.name for n, site in sites.items() if site.kind == Kind.FUNCTION
    }
    head = encode_names({_FIRST_NUMBER + number: name for number, name in spans.items()})
    warnings = [line for each in patterns for line in each.warnings(planner.names)]
    warnings += _own_tracers(planner.trees) if mode == TRACE else ()
    if all(site.probe == Probe.NONE for site in numbers.sites.values()):
        warnings.append("no function has probes, so there will be nothing to report")
    return Instrumented(
        replace(program, sources=sources, modules=program.modules | {PROBES_MODULE: PROBES_PATH}),
        names,
        planner.left_alone,
        warnings,
        head + encode_sites(sites, line_maps),
        line_maps,
        linked_entry(used, survey.is_introspective),
        facts,
    )


def _with_spans(
    sites: dict[int, Site], lines: Patterns, top_level_spans: bool
) -> tuple[dict[int, Site], dict[int, str]]:
    """The sites, with a name for each one that is a span, and those names by number."""
    table, named, spans = SiteTable(sites), dict(sites), {}
    for number, site in sites.items():
        scope, function = sites[table.scope(number) or number], table.function(number)
        assert function
        has_lines = lines.match(function.name) or top_level_spans and scope.kind == Kind.MODULE
        is_span = site.kind == Kind.FUNCTION or has_lines and site.kind in _LINE_SPANS
        if is_span and site.probe == Probe.STACKED:
            spans[number] = site.name or f"{function.file}:{site.line}"
            named[number] = site._replace(name=spans[number])
    return named, spans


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
