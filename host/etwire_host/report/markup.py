"""HTML in which text is escaped unless it is known to be markup."""

import html
from collections.abc import Iterable

from ..core.text import printable


class Markup(str):
    """HTML made by `tag`. Any other string is text."""


def tag(name: str, *children: str | Iterable[str], **attributes: object) -> Markup:
    """An element. `class_` and `data_x` stand for `class` and `data-x`; None is left out."""
    settings = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    inside = "".join(part if isinstance(part, Markup) else _escaped(part) for part in parts)
    return Markup(f"<{name}{settings}>{inside}</{name}>")


def _escaped(text: str) -> str:
    return html.escape(printable(text))
