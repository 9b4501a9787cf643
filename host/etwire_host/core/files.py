"""Writing files so that nothing a user has is lost."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import EtwireError
from .text import listing

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole, and is discarded otherwise."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:  # such as /dev/null, which must not be renamed over
            yield device
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        with open(draft, "wb") as file:
            yield file
        os.replace(draft, target)
    except OSError as error:
        raise EtwireError(f"cannot write {path}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)


def leftovers(written: list[Path], ending: str) -> list[str]:
    """A note on files that look like further boots, ranks or parts of the first, and are not."""
    first = written[0]
    if not first.is_file():
        return []
    stem = re.escape(first.name.removesuffix(ending))
    sibling = re.compile(rf"{stem}(\.(rank|boot|part)\d+)+{re.escape(ending)}")
    names = set(filter(sibling.fullmatch, os.listdir(first.parent)))
    older = sorted(names - {each.name for each in written})
    return [f"left from before, and not of this trace: {listing(older)}"] if older else []
