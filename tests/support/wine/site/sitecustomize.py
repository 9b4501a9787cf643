"""Works round what Wine lacks. Python under Wine imports this as it starts."""

import _winapi
import ctypes
import sys

vars(_winapi).pop("CopyFile2", None)
sys.modules["_wmi"] = None

_find_function = ctypes.WinDLL.__getitem__


def _find_or_stand_in(library, name):
    if name == "CM_MapCrToWin32Err":  # pyserial's port listing loads it, and calls it on errors
        return lambda status, default: default
    return _find_function(library, name)


ctypes.WinDLL.__getitem__ = _find_or_stand_in
