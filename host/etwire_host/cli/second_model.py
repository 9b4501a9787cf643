"""The options of `diff` and `compare` for a second trace that comes from another model."""

import argparse
from typing import TYPE_CHECKING

from .trace_input import open_trace

if TYPE_CHECKING:
    from ..model.trace import Trace

_FILES = ("etrecord", "pte")


def add_second_model_arguments(parser: argparse.ArgumentParser, flag: str, trace: str) -> None:
    """`flag` has {} for the name of the first trace's option."""
    parser.set_defaults(second_flag=flag)
    for name in _FILES:
        parser.add_argument(
            flag.format(name),
            dest=f"second_{name}",
            metavar="FILE",
            help=f"as --{name}, for {trace}, if it is of another model",
        )


def open_second_trace(arguments: argparse.Namespace, path: str, **changed: object) -> "Trace":
    """The first model's files serve both traces, unless the second has any of its own."""
    from ..formats.linking.link import ModelMismatch

    own = {name: getattr(arguments, f"second_{name}") for name in _FILES}
    if any(own.values()):
        return open_trace(argparse.Namespace(**vars(arguments) | own | changed), path)
    try:
        return open_trace(argparse.Namespace(**vars(arguments) | changed), path)
    except ModelMismatch as error:
        flags = " or ".join(map(arguments.second_flag.format, _FILES))
        raise ModelMismatch(f"{error}, with {flags}") from None
