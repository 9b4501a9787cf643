"""The options of `diff` and `compare` for a second trace that comes from another model."""

import argparse

_FILES = ("etrecord", "pte")


def add_second_model_arguments(parser: argparse.ArgumentParser, flag: str, trace: str) -> None:
    """`flag` has {} for the name of the first trace's option."""
    for name in _FILES:
        parser.add_argument(
            flag.format(name),
            dest=f"second_{name}",
            metavar="FILE",
            help=f"as --{name}, for {trace}, if it is of another model",
        )


def for_second_trace(arguments: argparse.Namespace, **changed: object) -> argparse.Namespace:
    """The first model's files serve both traces, unless the second has any of its own."""
    own = {name: getattr(arguments, f"second_{name}") for name in _FILES}
    return argparse.Namespace(**vars(arguments) | (own if any(own.values()) else {}) | changed)
