"""The probes of an instrumented program, which only pass their values on."""

import builtins

if False:
    from typing import Any

_NAMES = "in out count leaf now tokens imports delegation tasks deployed"


class _Nothing:
    """Stands for every probe, and for every module of probes."""

    def __call__(self, first: "Any" = 0, second: "Any" = 0) -> "Any":
        return first  # `before_sleep` must give its argument back.

    def __getattr__(self, name: str) -> "Any":
        return self


def start(exports: "dict[str, Any]", **settings: "Any") -> None:
    nothing = _Nothing()
    probes: dict[str, Any] = {"_etw_" + name: nothing for name in _NAMES.split()}
    probes.update(_etw=nothing, _etw_tokens={}, _etw_skips=bytes(settings["ranges"][2]))
    exports.update(probes, not_in_builtins={})
    try:
        for name in probes if "builtins" in settings["needs"] else ():
            setattr(builtins, name, probes[name])
    except AttributeError:  # This firmware's builtins are fixed.
        exports["not_in_builtins"] = probes
