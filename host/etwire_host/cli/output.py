"""Results on standard output."""

import shutil
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.text import encodable, json_text

if TYPE_CHECKING:
    from ..report.layout import Section


def print_sections(sections: "Sequence[Section]") -> None:
    from ..report.text import render_text

    text = render_text(sections, shutil.get_terminal_size().columns, bold=False)
    sys.stdout.write(encodable(text, sys.stdout.encoding))


def print_json(data: object) -> None:
    sys.stdout.write(json_text(data))
