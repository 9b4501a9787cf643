"""Links the parts of the profiler that one run needs into one small module.

On a board every module, global and new name takes heap, and names are never freed. Linking lets
the source in device/etwire/profiler stay readable. docs/profiler-internals.md has the rules that
this source must keep.

    simplifying   drops what a board ignores, and the branches that this run cannot take
    scopes        gives each variable a name that is unique in the whole program
    merging       chooses the modules to merge, and turns references between modules into globals
    shaking       inlines constants, and drops what nothing uses
    naming        chooses the final names, and writes the text
    fetching      has the set-up modules share one name, on a board that mounts the host
"""

from collections.abc import Mapping
from pathlib import Path

from ...core.resources import DEVICE_PACKAGE
from .merging import PUBLIC, merge
from .naming import write
from .shaking import shake


def link(
    name: str, entry: str, facts: Mapping[str, object], folder: Path = DEVICE_PACKAGE / "profiler"
) -> dict[str, str]:
    """The source of the module `name`, and of those that it loads later, by their import names.

    `entry` is the source to start from. `facts` has the values that are known of those in the
    profiler's module `facts`.
    """
    return write(shake(merge(name, entry, facts, folder)))


def linked_file(name: str) -> str:
    """What the board is to call a linked module's file. Most share one name, which saves heap."""
    is_exposed = name.startswith(f"{PUBLIC}_")
    return f"etwire/profiler/{name.removeprefix(f'{PUBLIC}_') if is_exposed else '_'}.py"
