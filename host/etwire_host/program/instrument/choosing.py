"""Which functions get probes, by the user's patterns and by what a probe can go into."""

from collections.abc import Iterable, Iterator

from ...core.errors import EtwireError
from ...model.filtering import full_matcher
from .survey import Function, Survey


class Patterns:
    """RE2 patterns, each of which must match a whole `module.Class.function` name."""

    def __init__(self, patterns: Iterable[str]) -> None:
        listed = [patterns] if isinstance(patterns, str) else patterns
        self._matchers = {pattern: full_matcher(pattern) for pattern in listed}

    def __bool__(self) -> bool:
        return bool(self._matchers)

    def match(self, name: str) -> bool:
        return any(matches(name) for matches in self._matchers.values())

    def warnings(self, names: list[str]) -> Iterator[str]:
        for pattern, matches in self._matchers.items():
            if not any(map(matches, names)):
                yield (
                    f"'{pattern}' matches no function: it must match a whole module.Class.function"
                )


def chosen_names(names: list[str], wanted: Patterns, skipped: Patterns) -> set[str]:
    chosen = [name for name in names if not wanted or wanted.match(name)]
    if not chosen:
        raise EtwireError(
            f"--functions matches no function: it must match a whole name, such as "
            f"{names[0]}; write .*NAME.* to match a part"
        )
    return {name for name in chosen if not skipped.match(name)}


def refusals(functions: list[Function], survey: Survey) -> dict[Function, str]:
    """The functions that cannot take probes, and why."""
    refused = {}
    in_viper: tuple[str, ...] = ()
    for function in functions:
        if "viper" in function.decorators or function.name.startswith(in_viper):
            refused[function] = "viper"
            in_viper += (f"{function.name}.",)  # what it defines is viper too
        elif any(name.startswith("asm_") for name in function.decorators):
            refused[function] = "assembler"
        elif "native" in function.decorators and function.suspends:
            # MicroPython loses the value that such a function returns through a `finally`.
            refused[function] = "a native generator"
        elif function.node.name in survey.hard_handlers:
            refused[function] = "a hard interrupt handler"
    return refused
