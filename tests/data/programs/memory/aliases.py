import sys

sys.modules["usys"] = sys  # as programs do for a library that imports an older name
__chain__ = None  # The profiler never drops such a name, so it looks for room in every module.


def fill():
    global __chain__
    while True:
        __chain__ = (__chain__,)


fill()
