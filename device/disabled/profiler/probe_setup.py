"""The probes of an instrumented program, which only pass their values on."""

import builtins

if False:
    from typing import Any

_NAMES = "probe enter end now pop imports resets delegation tasks deployed"


class _Nothing:
    """Stands for every probe, and for every module of probes."""

    def __call__(self, first: "Any" = 0, second: "Any" = 0) -> "Any":
        return first  # `before_sleep` must give its argument back.

    def __getattr__(self, name: str) -> "Any":
        return self


def start(exports: "dict[str, Any]", **settings: "Any") -> None:
    nothing = _Nothing()
    probes: dict[str, Any] = {"_etw_" + name: nothing for name in _NAMES.split()}
    probes.update(_etw=nothing, _etw_tokens={}, _etw_calls=[0] * settings["ranges"][3])
    exports.update(probes, not_in_builtins={})
    try:
        for name in probes if "builtins" in settings["needs"] else ():
            setattr(builtins, name, probes[name])
    except AttributeError:  # This firmware's builtins are fixed.
        exports["not_in_builtins"] = probes
