"""`etwire instrument`: write a copy of a program that profiles itself wherever it is deployed."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import EtwireError, UsageError
from ..core.text import counted
from .console import note, warn

if TYPE_CHECKING:
    from ..program.instrument.build import Instrumented
    from ..program.program import Program


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SRC", help="the main script, or a folder with main.py or code.py"
    )
    parser.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="where to write the copy"
    )
    parser.add_argument("--force", action="store_true", help="replace other files in DIR")
    parser.add_argument(
        "--mode",
        choices=("sample", "totals", "trace"),
        default="trace",
        help="sample: the lightest, with no probes; totals: counters; trace: a span for each call "
        "(default: trace)",
    )
    add_probe_arguments(parser)


def add_probe_arguments(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--functions",
        action="append",
        default=[],
        metavar="RE",
        help="probe only the functions whose whole module.Class.function name matches; repeatable",
    )
    parser.add_argument(
        "--skip-functions",
        action="append",
        default=[],
        metavar="RE",
        help="leave these functions untouched; repeatable",
    )
    parser.add_argument(
        "--lines",
        action="append",
        default=[],
        metavar="RE",
        help="also time each statement of these functions; repeatable",
    )
    parser.add_argument(
        "--memory",
        action="store_true",
        help="also record what each call allocates; reading the heap makes probes much slower",
    )
    parser.add_argument(
        "--max-tasks",
        type=int,
        metavar="N",
        help="asyncio tasks that get a track of their own (default: 32)",
    )


def refuse_probe_arguments(arguments: argparse.Namespace) -> None:
    for name in ("functions", "skip_functions", "lines", "memory", "max_tasks"):
        if getattr(arguments, name):
            raise UsageError(f"--{name.replace('_', '-')} chooses probes: add --instrument")


def instrumented(
    program: "Program", arguments: argparse.Namespace, standalone: bool, mode: str = "trace"
) -> "Instrumented":
    from ..program.instrument.build import DEFAULT_MAX_TASKS, instrument_program

    result = (
        _sampled(program, arguments)
        if mode == "sample"
        else instrument_program(
            program,
            arguments.functions,
            arguments.skip_functions,
            mode=mode,
            lines=arguments.lines,
            memory=arguments.memory,
            max_tasks=DEFAULT_MAX_TASKS if arguments.max_tasks is None else arguments.max_tasks,
            standalone=standalone,
        )
    )
    for name, why in result.left_alone.items():
        note(f"left alone: {name} ({why})")
    for line in result.warnings:
        warn(line)
    return result


def _sampled(program: "Program", arguments: argparse.Namespace) -> "Instrumented":
    from ..program.instrument.sampled import sampled_program

    for name in ("functions", "skip_functions", "max_tasks"):
        if getattr(arguments, name):
            flag = name.replace("_", "-")
            raise UsageError(
                f"--{flag} chooses probes, and sample mode has none: use --mode totals"
            )
    return sampled_program(program, arguments.memory)


def run(arguments: argparse.Namespace) -> int:
    from ..program.program import load_program, other_files

    source = Path(arguments.source)
    program = load_program(main_script(source))
    result = instrumented(program, arguments, standalone=True, mode=arguments.mode)
    others = list(other_files(program)) if source.is_dir() else []
    files = result.write(arguments.output, arguments.force, others)
    probed = f", with probes in {counted(len(set(result.names.values())), 'function')}"
    wrote = f"wrote {counted(len(files), 'file')} to {arguments.output}"
    note(wrote if arguments.mode == "sample" else wrote + probed)
    return 0


def main_script(source: Path) -> Path:
    if not source.is_dir():
        return source
    scripts = [source / name for name in ("code.py", "main.py") if (source / name).is_file()]
    scripts = scripts or _never_imported(sorted(source.glob("*.py")))
    if len(scripts) != 1:
        raise EtwireError(f"cannot tell which script in {source} is the main one: name it")
    return scripts[0]


def _never_imported(scripts: list[Path]) -> list[Path]:
    from ..program.program import load_program

    imported = {path for script in scripts for path in list(load_program(script).sources)[1:]}
    return [script for script in scripts if script.name not in imported | {"boot.py"}]
