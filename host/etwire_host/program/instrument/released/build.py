"""An instrumented copy of a program."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ....core.errors import EtwireError, UsageError
from ....core.files import StrPath, replacing
from ....model.filtering import full_matcher
from ....wire.host_notes import encode_names
from ...program import Program
from ...source import micropython_error, parse
from .module_probes import PROBES_MODULE, ModuleProbes
from .survey import (
    Function,
    Survey,
    find_functions,
    hard_interrupt_handlers,
    imported_modules,
    lists_globals,
)
from .syntax import last_name

FIRST_NUMBER = 1024
MAX_FUNCTIONS = 0x10000 - FIRST_NUMBER
DEFAULT_MAX_TASKS = 32
_MAX_TASKS = 1000
_MAX_NAME_BYTES = 96  # what the board's tracer sends of a name
_EVENT_LOOPS = {"asyncio", "uasyncio"}
_USES_FRAMES = re.compile(r"_etw_(call|start|each)\b")
_STAND_IN = re.compile("\0[0-9]+\0")  # no source holds a NUL
_PROBES_PATH = f"{PROBES_MODULE}.py"
_PROBES_HEAD = "# Written by etwire: this starts the profiler for the program beside it.\n"


@dataclass(frozen=True)
class Instrumented:
    program: Program  # the rewritten sources, and one more module that starts the profiler
    names: dict[int, str]  # by the number that the probes pass
    left_alone: dict[str, str]  # the chosen functions and modules that have no probes, and why
    warnings: list[str]  # lines on what will make the profile less than was meant

    @property
    def head(self) -> bytes:
        """The names, as the start of a capture."""
        return encode_names(self.names)

    def write(self, folder: StrPath, force: bool = False) -> list[Path]:
        """Write the tree, and give its files. A folder that holds other code needs `force`."""
        folder = Path(folder)
        files = {path: text.encode() for path, text in self.program.sources.items()}
        files |= self.program.compiled
        originals = {(self.program.root / path).resolve() for path in files}
        if any((folder / path).resolve() in originals for path in files):
            raise EtwireError(f"{folder} holds the program's own files: choose another folder")
        taken = [path for path in files if (folder / path).exists()]
        if taken and not (force or (folder / _PROBES_PATH).exists()):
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
    memory: bool = False,
    max_tasks: int = DEFAULT_MAX_TASKS,
    standalone: bool = True,
) -> Instrumented:
    """Make a span of each function whose `module.Class.function` name the RE2 patterns choose.

    A `standalone` program sends its names and ends its stream. If not, `run_program` must: pass it
    `head`.
    """
    if not 1 <= max_tasks <= _MAX_TASKS:
        raise UsageError(f"--max-tasks is {max_tasks}: give 1 to {_MAX_TASKS}")
    if PROBES_MODULE in program.sources[program.main]:
        raise EtwireError(
            f"{program.root / program.main} is instrumented already: give the original"
        )
    left_alone: dict[str, str] = {}
    trees = _parse_all(program, left_alone)
    found = {
        path: list(find_functions(t.body, program.module_name(path))) for path, t in trees.items()
    }
    everything = [function for each in found.values() for function in each]
    chosen = _choose(everything, functions, skip_functions)
    stand_ins = _admit(chosen, hard_interrupt_handlers(list(trees.values())), left_alone)
    survey = Survey(list(trees.values()), everything)

    rewritten = {}
    for index, (path, tree) in enumerate(trees.items()):
        own = [function for function in found[path] if function.number]
        if own or index == 0 or any(isinstance(each, ast.Try) for each in tree.body):
            module = ModuleProbes(program.sources[path], tree, index, survey)
            rewritten[path] = module.rewrite(own, standalone and index == 0)
            why = "it holds only definitions, and no blank line"
            left_alone |= {function.name: why for function in module.unplaced}

    # A function's number tells the report which kind of probe to take off its times.
    framed = {function.name for function in chosen if function.is_framed}
    ordered = sorted(stand_ins, key=framed.__contains__)
    numbers = {name: FIRST_NUMBER + place for place, name in enumerate(ordered)}
    digits = {stand_ins[name]: str(number) for name, number in numbers.items()}
    sources = dict(program.sources)
    for path, text in rewritten.items():
        text = _STAND_IN.sub(lambda found: digits[found[0]], text)
        sources[path] = _checked(program.root / path, text)
    imported = imported_modules(list(trees.values()))
    sources[_PROBES_PATH] = _probes_module(
        list(numbers) if standalone else [],
        sorted(imported & _EVENT_LOOPS),
        max_tasks,
        count=len(numbers),
        memory=memory,
        threads=bool(imported & {"_thread", "threading"}),
        framed_from=FIRST_NUMBER + len(numbers) - len(framed),
        hidden=lists_globals(list(trees.values())),
        frames=any(map(_USES_FRAMES.search, sources.values())),
    )
    modules = program.modules | {PROBES_MODULE: _PROBES_PATH}
    names = {number: name for name, number in numbers.items()}
    probed = replace(program, sources=sources, modules=modules)
    patterns = [*_listed(functions), *_listed(skip_functions)]
    warnings = [*_unmatched(patterns, everything), *_own_tracers(trees)]
    if not names:
        warnings.append("no function has probes, so they will add no spans")
    return Instrumented(probed, names, left_alone, warnings)


def _parse_all(program: Program, left_alone: dict[str, str]) -> dict[str, ast.Module]:
    trees = {}
    for path, text in program.sources.items():
        name = program.module_name(path)
        if path != program.main and name.partition(".")[0] in {*_EVENT_LOOPS, "adafruit_ticks"}:
            continue  # on CircuitPython it lies in lib/, but it is the loop and not the program
        try:
            trees[path] = parse(text)
        except SyntaxError as error:
            why = f"line {error.lineno}: the host's Python cannot parse it ({error.msg})"
            if path == program.main:
                raise EtwireError(f"{program.root / path}, {why}: reword that line") from error
            left_alone[name] = why
    return trees


def _choose(
    everything: list[Function], wanted: Sequence[str], skipped: Sequence[str]
) -> list[Function]:
    includes = [full_matcher(pattern) for pattern in _listed(wanted)]
    excludes = [full_matcher(pattern) for pattern in _listed(skipped)]
    chosen = [f for f in everything if not includes or any(matches(f.name) for matches in includes)]
    if includes and everything and not chosen:
        raise EtwireError(
            f"--functions matches no function: it must match a whole name, such as "
            f"{everything[0].name}; write .*NAME.* to match a part"
        )
    return [f for f in chosen if not any(matches(f.name) for matches in excludes)]


def _unmatched(patterns: list[str], everything: list[Function]) -> Iterator[str]:
    names = [function.name for function in everything]
    for pattern in patterns:
        if not any(map(full_matcher(pattern), names)):
            yield f"'{pattern}' matches no function: it must match a whole module.Class.function"


def _own_tracers(trees: dict[str, ast.Module]) -> Iterator[str]:
    for path, tree in trees.items():
        if "etwire" not in imported_modules([tree]):
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and last_name(node.func) == "Tracer":
                yield (
                    f"{path}, line {node.lineno}: this Tracer is a boot of its own in the trace: "
                    "use etwire.default_tracer() to nest its spans among the functions"
                )


def _listed(patterns: Iterable[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def _admit(
    chosen: list[Function], handlers: set[str], left_alone: dict[str, str]
) -> dict[str, str]:
    """Gives each name that gets probes the stand-in for its number."""
    numbers: dict[str, str] = {}
    machine_code: tuple[str, ...] = ()
    for function in chosen:
        if "viper" in function.decorators or function.name.startswith(machine_code):
            left_alone[function.name] = "viper"
            machine_code += (f"{function.name}.",)  # what it defines is viper too
        elif any(name.startswith("asm_") for name in function.decorators):
            left_alone[function.name] = "assembler"
        elif function.node.name in handlers:
            left_alone[function.name] = "a hard interrupt handler"
        else:
            function.number = numbers.setdefault(function.name, f"\0{len(numbers)}\0")
    if len(numbers) > MAX_FUNCTIONS:
        raise EtwireError(f"over {MAX_FUNCTIONS:,} functions: choose some with --functions")
    return numbers


def _checked(path: Path, text: str) -> str:
    if refusal := micropython_error(text):
        raise EtwireError(
            f"{path}, line {refusal[0]}: the probes do not compile here ({refusal[1]}): "
            "leave that function out with --skip-functions"
        )
    return text


def _probes_module(names: list[str], loops: list[str], max_tasks: int, **settings: int) -> str:
    table = b"".join(_shortened(name, place) + b"\n" for place, name in enumerate(names))
    arguments = "".join(f"{key}={value!r}, " for key, value in settings.items())
    text = (
        f"{_PROBES_HEAD}from etwire.probe_session import Session\n\n"
        f"session = Session({arguments}names={table!r})\nbind = session.bind\n"
    )
    # The loop is watched from the start, so it is loaded before the program asks for it.
    text += "".join(f"try:\n    import {name}\nexcept ImportError:\n    pass\n" for name in loops)
    return text + f"session.watch_tasks({max_tasks})\n" * bool(loops)


def _shortened(name: str, place: int) -> bytes:
    if len(name.encode()) <= _MAX_NAME_BYTES:
        return name.encode()
    head = f"{place}..."  # keeps two long names apart
    return (head + name.encode()[len(head) - _MAX_NAME_BYTES :].decode(errors="ignore")).encode()
