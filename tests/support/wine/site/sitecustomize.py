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

_create_process = _winapi.CreateProcess
_INTERNAL_ERROR = 1359


def _create_process_or_retry(*arguments):
    """Now and then Wine loses a new process before that has run any of its program."""
    for tries_left in range(4, -1, -1):
        try:
            return _create_process(*arguments)
        except OSError as error:
            if error.winerror != _INTERNAL_ERROR or not tries_left:
                raise


_winapi.CreateProcess = _create_process_or_retry
