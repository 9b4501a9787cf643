"""`etwire run`: run a script on a board and capture its trace."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from ..core.errors import EtwireError
from .board_options import options_from
from .console import note, warn
from .instrument import add_probe_arguments, instrumented, refuse_probe_arguments
from .listening import add_listening_arguments, control_from, sum_up, watching
from .trace_input import exit_status, filter_from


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
    is_steered = arguments.control or control.pending > 0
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
            enable_control=is_steered,
            watcher=view,
            stop=stop,
            real_line=real_line,
        )
    lacked_heap = _lacked_heap(result.failure)
    needs_spans = is_steered or arguments.on_device or arguments.runs or arguments.trace_port
    may_fall_back = arguments.instrument and not (needs_spans or result.was_interrupted)
    falls_back = may_fall_back and lacked_heap and result.was_starting
    if falls_back and (status := _in_totals_mode(arguments)) is not None:
        return status
    status = sum_up(arguments, result.status)
    if lacked_heap:
        advice = "`etwire profile --memory` says what took the heap"
        if arguments.instrument:
            advice += "; probes take some too, so choose fewer with --functions"
        raise EtwireError(f"{result.failure}; {advice}")
    if result.failure:
        raise EtwireError(result.failure)
    return status


def _lacked_heap(failure: str | None) -> bool:
    return "raised MemoryError" in (failure or "")


def _in_totals_mode(arguments: argparse.Namespace) -> int | None:
    """The exit status. None if the program does not fit even so, and the first capture stands."""
    from ..link.control import Control
    from ..link.profile import profile_program

    output = Path(arguments.output)
    if not output.is_file():  # A pipe cannot take the first capture back.
        return None
    first = output.read_bytes()
    warn(
        "the heap ran out early, perhaps for what the tracer takes: starting it again in totals "
        "mode, which takes far less, and records each function's calls and time but no spans"
    )
    result = None
    try:
        with watching(arguments, Control()) as (view, stop):
            result = profile_program(
                arguments.script,
                output,
                options_from(arguments),
                mode="totals",
                duration=arguments.duration,
                memory=arguments.memory,
                lines=arguments.lines,
                functions=arguments.functions,
                skip_functions=arguments.skip_functions,
                linger=False,
                force=True,
                watcher=view,
                stop=stop,
            )
    finally:
        if result is None or _lacked_heap(result.failure):
            output.write_bytes(first)
    if _lacked_heap(result.failure):
        note("it ran out of heap without the tracer too, so the first capture is kept")
        return None
    note(f"wrote {output}, in totals mode: `etwire profile --mode totals` does that at once")
    if result.failure:
        raise EtwireError(result.failure)
    return exit_status(arguments, result.trace)


def _warn_of_unmuted(functions: Iterable[str], arguments: argparse.Namespace) -> None:
    chosen = filter_from(arguments)
    if dropped := [name for name in functions if not chosen.decide_name(name).kept]:
        warn(
            f"--on-device does not mute probed functions, such as {dropped[0]}: "
            "choose them with --functions or --skip-functions"
        )
