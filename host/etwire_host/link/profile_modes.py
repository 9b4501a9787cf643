"""Chooses a profiling mode, and makes a program ready to run in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..boards.compiler import runs_native
from ..boards.firmware import Firmware
from ..boards.profiles import CIRCUITPYTHON
from ..core.errors import UsageError
from ..model.filtering import full_matcher
from ..model.heap import RECURRING
from ..model.profile import MODES, SAMPLE, TOTALS
from ..program.instrument.build import instrument_program
from ..program.instrument.modules import PROBES_MODULE
from ..program.linker import link
from ..program.profile_facts import (
    is_a_paced_script,
    sources_to_keep,
    starts_callbacks,
    starts_threads,
    stops_callbacks,
)
from ..program.program import Program
from ..program.recurrence import import_marks_from, mark_starts
from ..program.sampling import sampler_settings
from ..wire.attachments import encode_attachment
from .launch import Harness
from .script_output import RealLine, program_path
from .served import MAIN_MODULE, MOUNT_POINT

AUTO = "auto"
CANNOT_SAMPLE = "etwire cannot sample here: "

# These lines make up the module `_etwire_probes`, from which the profiler is linked.
# What the REPL calls has names that the loader has interned already, so they take no heap.
_RAISED, _FINISH, _TIMED = "_etwire_caught", "_etwire_error", "_etwire_import"
_EXPORTS = f"""\
from etwire.profiler import tidy
from etwire.profiler.failure import raised as {_RAISED}
from etwire.profiler.runner import timed_ask as {_TIMED}, finish as {_FINISH}
"""
_START_SAMPLER = f"""\
from etwire import profiler
from etwire.profiler import sampler
profiler.encode = sampler.encode
def load_set_up():
    from etwire.profiler.sampler_setup import set_up
    return set_up
try:
    tidy.load_high(load_set_up){{arguments}}
except Exception as error:
    raise ValueError({CANNOT_SAMPLE!r} + (str(error) or repr(error)))
"""
_START_HEAP = """\
from etwire.profiler import heap, sampler_pairs
heap.start(sampler_pairs.hurry)
"""
_START_LAST = """\
def start_last():
    from etwire.profiler.heap_setup import start
    start()
start_last()
"""
_SETTLE = "from etwire import profiler\ndel profiler.start\ntidy.settle()\n"

# These run among the REPL's globals.
_SET_UP = f"""\
import {PROBES_MODULE}
{PROBES_MODULE}._etwire_ask=_etwire_ask;_etwire_ask={PROBES_MODULE}.{_TIMED}
"""
# At the top level the C stack has the fewest stale pointers to what has filled the heap.
_TEAR_DOWN = f"""\
{PROBES_MODULE}.{_RAISED}(_etwire_error)
if isinstance(_etwire_error,MemoryError):gc.collect()
{PROBES_MODULE}.{_FINISH}(_etwire_error,{{waits}})"""


@dataclass(frozen=True)
class ProfileSettings:
    """Patterns are RE2 full matches on `module.Class.function`."""

    mode: str = AUTO
    memory: bool = False
    lines: Sequence[str] = ()  # functions whose statements are timed, and all shown
    functions: Sequence[str] = ()  # the only ones to get probes
    skip_functions: Sequence[str] = ()
    linger: bool | None = None  # go on after the script returns; None: if it has callbacks

    def __post_init__(self) -> None:
        if self.mode not in (AUTO, *MODES):
            raise UsageError(f"there is no mode {self.mode}: choose auto, {', '.join(MODES)}")
        for name in ("lines", "functions", "skip_functions"):
            given = getattr(self, name)
            patterns = (given,) if isinstance(given, str) else tuple(given)
            object.__setattr__(self, name, patterns)
            for pattern in patterns:
                full_matcher(pattern)
        if self.mode == SAMPLE and (self.functions or self.skip_functions):
            raise UsageError(
                "--functions and --skip-functions choose probes, and sample mode has none: "
                "use --mode totals, or give --include to `etwire report`"
            )


@dataclass(frozen=True)
class Choice:
    mode: str
    reason: str | None = None  # a sentence; None if the user chose


@dataclass(frozen=True)
class Prepared:
    program: Program  # as the board is to run it
    harness: Harness
    head: bytes  # host frames for the start of the capture
    real_line: RealLine | None = None
    warnings: list[str] = field(default_factory=list)


def choose_mode(
    program: Program, firmware: Firmware, settings: ProfileSettings, is_desktop: bool = False
) -> Choice:
    """The lightest mode that may work. Only the board can tell whether sampling does."""
    if firmware.name == CIRCUITPYTHON or not runs_native(firmware):
        why = "CircuitPython has no timer interrupt to sample from"
        if firmware.name != CIRCUITPYTHON:
            why = "this firmware lacks viper, which the sampler needs"
        if settings.mode == SAMPLE:
            raise UsageError(f"{why}: use --mode totals")
        return fall_back(why) if settings.mode == AUTO else Choice(settings.mode)
    if settings.mode != AUTO:
        return Choice(settings.mode)
    if settings.functions or settings.skip_functions:
        return fall_back("functions were named for probes")
    if starts_threads(program):
        return fall_back("the program starts threads, and sampling sees only the main one")
    if is_desktop and any("settimeout(" in text for text in program.sources.values()):
        return fall_back("on the unix port each sample would restart a socket's timeout")
    if is_desktop and starts_callbacks(program):
        return fall_back("a desktop runs callbacks too quickly to sample")
    if is_desktop and is_a_paced_script(program):
        return fall_back(
            "a desktop does the work between this script's sleeps too quickly to sample"
        )
    return Choice(SAMPLE, "Sample mode was chosen, as it is the lightest and passed its self-test.")


def fall_back(why: str) -> Choice:
    return Choice(TOTALS, f"Totals mode was chosen, as {why.rstrip('.')}.")


def lingers(program: Program, settings: ProfileSettings) -> bool:
    """Whether the script may leave callbacks or threads running when it returns."""
    if settings.linger is not None:
        return settings.linger
    return starts_threads(program) or starts_callbacks(program)


def may_fall_silent(program: Program, settings: ProfileSettings) -> bool:
    """Whether what the script leaves running may end, so that waiting would be pointless."""
    has_lasting_callbacks = starts_callbacks(program) and not stops_callbacks(program)
    return settings.linger is None and not has_lasting_callbacks


def prepare(
    program: Program,
    choice: Choice,
    settings: ProfileSettings,
    is_desktop: bool,
    heap_before: int,
    firmware: Firmware,
) -> Prepared:
    """`heap_before` is the heap in use before anything of etwire's is on the board."""
    run = {
        "reason": choice.reason,
        "script": program.main,
        "lines": list(settings.lines),
        "is_desktop": is_desktop,
        "heap_before": heap_before,
        "files": _board_names(program),
        "modules": {path: program.module_name(path) for path in program.sources},
    }
    head = encode_attachment("run", run) + encode_attachment("sources", sources_to_keep(program))
    facts = _facts(program, choice.mode, settings, firmware, is_desktop)
    program, marks = mark_starts(program, choice.mode, settings.memory)
    head += encode_attachment(RECURRING, marks)
    if choice.mode == SAMPLE:
        entry = _START_SAMPLER.format(arguments=sampler_settings(program, settings.memory))
        entry += _START_HEAP * settings.memory + _START_LAST
        return Prepared(*_launched(program, entry, facts), head)
    probed = instrument_program(
        program,
        settings.functions,
        settings.skip_functions,
        mode=choice.mode,
        lines=settings.lines,
        memory=settings.memory,
        standalone=False,
        top_level_spans=True,
        for_circuitpython=firmware.name == CIRCUITPYTHON,
    )
    warnings = [f"left alone: {name} ({why})" for name, why in probed.left_alone.items()]
    warnings += probed.warnings
    program, harness = _launched(probed.program, probed.entry, facts | probed.facts)
    return Prepared(program, harness, head + probed.head, probed.real_line, warnings)


def _facts(
    program: Program, mode: str, settings: ProfileSettings, firmware: Firmware, is_desktop: bool
) -> dict[str, object]:
    """The values for the board's module `facts`."""
    return {
        "IS_CIRCUITPYTHON": firmware.name == CIRCUITPYTHON,
        "IS_MICROPYTHON": firmware.name != CIRCUITPYTHON,
        "IS_CPYTHON": False,
        "IS_LINUX": is_desktop or firmware.machine.startswith("linux"),
        "HAS_VIPER": runs_native(firmware),
        "HAS_THREADS": starts_threads(program),
        "HAS_PROBES": mode != SAMPLE,
        "MEMORY": settings.memory,
        "NEEDS_LOCK": starts_threads(program) or is_desktop or bool(program.compiled),
        "NEEDS_ENCODER": mode != SAMPLE,
        "FRAME_BYTES": 384 if settings.memory else 248,
        "MAY_LINGER": lingers(program, settings),
    }


def _launched(program: Program, entry: str, facts: dict[str, object]) -> tuple[Program, Harness]:
    """`entry` starts the mode."""
    program, imports = import_marks_from(PROBES_MODULE, program)
    entry = _EXPORTS + imports + entry + _SETTLE
    modules = link(PROBES_MODULE, entry, facts)
    waits = "lambda:not _etwire_ask('linger')" if facts["MAY_LINGER"] else None
    tear_down = _TEAR_DOWN.format(waits=waits)
    loads_in_turn = not facts["MEMORY"]  # With --memory, any send may load a module.
    return program, Harness(_SET_UP, tear_down, True, modules, loads_in_turn)


def _board_names(program: Program) -> dict[str, str]:
    """What a board may call each of the program's files."""
    names = [f"{program.main}.py"]
    names += [f"{home}/{path}" for home in ("", "/flash") for path in program.sources]
    for module in (MAIN_MODULE, *program.modules):
        stem = f"{MOUNT_POINT}/{module.replace('.', '/')}"
        names += [f"{stem}.py", f"{stem}/__init__.py"]
    return {name: program_path(name, program) for name in names}
