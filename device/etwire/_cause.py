"""Asks the firmware why the board was last reset. It is needed once, and unloads itself."""

import sys


def cause() -> str:
    """The firmware's own names, with spaces between them, or "" if it does not tell."""
    del sys.modules[__name__]
    if "." in __name__:  # A linked profiler has a copy that is in no package.
        delattr(sys.modules[__name__[:-7]], __name__[-6:])  # Literal names would stay interned.
    try:
        if sys.implementation.name == "circuitpython":
            import microcontroller
            import supervisor

            names = microcontroller.cpu.reset_reason, supervisor.runtime.run_reason
            return " ".join([str(name).split(".")[-1] for name in names])
        import machine

        number = machine.reset_cause()
        for name in dir(machine):
            if name.encode().endswith(b"_RESET") and getattr(machine, name) == number:
                return name
        return str(number)
    except Exception:
        return ""
