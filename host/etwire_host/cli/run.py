"""`etwire run`: run a script on a board and capture its trace."""

import argparse
from collections.abc import Iterable

from ..core.errors import EtwireError
from .board_options import options_from
from .console import warn
from .instrument import add_probe_arguments, instrumented, refuse_probe_arguments
from .listening import add_listening_arguments, control_from, sum_up, watching
from .trace_input import filter_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", metavar="SCRIPT", help="sent with the local modules it imports")
    parser.add_argument(
        "--trace-port",
        metavar="PORT",
        help="where the trace comes out, if not on the console (default: found for usb_cdc.data)",
    )
    profiling = parser.add_argument_group("profiling an unmodified program")
    profiling.add_argument(
        "--instrument", action="store_true", help="make every function and method a span"
    )
    add_probe_arguments(profiling)
    steering = add_listening_arguments(parser)
    steering.add_argument(
        "--control",
        action="store_true",
        help="have every tracer take commands, such as keys; the options above imply it",
    )


def run(arguments: argparse.Namespace) -> int:
    from ..link.run import run_program
    from ..program.program import load_program

    control = control_from(arguments)
    if not arguments.instrument:
        refuse_probe_arguments(arguments)
    program, head, real_line = load_program(arguments.script), b"", None
    if arguments.instrument:
        probed = instrumented(program, arguments, standalone=False)
        program, head, real_line = probed.program, probed.head, probed.real_line
        if arguments.on_device:
            _warn_of_unmuted(probed.names.values(), arguments)
    with watching(arguments, control) as (view, stop):
        result = run_program(
            program,
            arguments.output,
            options_from(arguments),
            trace_port=arguments.trace_port,
            duration=arguments.duration,
            runs=arguments.runs,
            force=arguments.force,
            head=head,
            control=control,
            enable_control=arguments.control or control.pending > 0,
            watcher=view,
            stop=stop,
            real_line=real_line,
        )
    status = sum_up(arguments, result.status)
    if result.failure and "raised MemoryError" in result.failure:
        advice = "`etwire profile --memory` says what took the heap"
        if arguments.instrument:
            advice += "; probes take some too, so choose fewer with --functions"
        raise EtwireError(f"{result.failure}; {advice}")
    if result.failure:
        raise EtwireError(result.failure)
    return status


def _warn_of_unmuted(functions: Iterable[str], arguments: argparse.Namespace) -> None:
    chosen = filter_from(arguments)
    if dropped := [name for name in functions if not chosen.decide_name(name).kept]:
        warn(
            f"--on-device does not mute probed functions, such as {dropped[0]}: "
            "choose them with --functions or --skip-functions"
        )
