"""Runs on MicroPython for unix, and does what a board's firmware does before its prompt."""

if False:
    from typing import Any


def _find_pending_exception() -> str:
    """For simulated_ctrl_c.py: a word's size, two addresses, and a signal that ends waits."""
    import struct
    import time

    import ffi
    import uctypes

    sigint, sigurg = 2, 23
    libc, width = ffi.open(None), struct.calcsize("P")

    def address_of(value: object) -> int:
        return int(struct.unpack("P", struct.pack("O", value))[0])

    try:
        libc.func("i", "raise", "i")(sigint)
        return ""
    except KeyboardInterrupt as error:  # The interpreter keeps this one object for every Ctrl-C.
        exception = address_of(error)
    # A thread's state holds its globals, two pointers for unwinding, and the pending exception.
    state = libc.func("P", "pthread_getspecific", "i")(0)
    words = struct.unpack("16P", uctypes.bytes_at(state, 16 * width)) if state else ()
    at = max(i for i, word in enumerate(words) if word == address_of(globals())) + 3
    if words[at]:
        return ""
    slot = uctypes.bytearray_at(state + at * width, width)
    try:
        struct.pack_into("P", slot, 0, exception)
        time.sleep(0)
    except KeyboardInterrupt:
        libc.func("p", "signal", "ip")(sigurg, libc.addr("getpid"))  # any harmless function
        libc.func("i", "siginterrupt", "ii")(sigurg, 1)
        return f"{width} {state + at * width} {exception} {sigurg}"
    struct.pack_into("P", slot, 0, 0)
    return ""


def _start() -> None:
    import _thread
    import os
    import sys

    import machine as real_machine
    import micropython
    import vfs

    clock: Any = __import__("time")
    root, run_main, cause = sys.argv[1], sys.argv[2] == "main", int(sys.argv[4])
    open(sys.argv[3]).close()  # This makes it our terminal, so we end if the host is killed.
    with open(int(sys.argv[5]), "w") as report:
        try:  # noqa: SIM105
            report.write(_find_pending_exception() if sys.platform == "linux" else "")
        except (ImportError, OSError, ValueError, IndexError):
            pass  # This is a build without ffi, or with another layout.
        micropython.kbd_intr(-1)  # As on a board, Ctrl-C reaches only the user's code.
    vfs.umount("/")
    vfs.mount(vfs.VfsPosix(root), "/")
    os.chdir("/")
    sys.path[:] = ["", ".frozen", "/lib"]
    sys.argv.clear()

    class SoftTimer:
        """A thread keeps its time, and has its callback run on the main thread, as on a board."""

        ONE_SHOT, PERIODIC = 0, 1

        def __init__(self, id: int = -1, **settings: "Any") -> None:
            self._turn = 0
            if settings:
                self.init(**settings)

        def init(
            self,
            mode: int = 1,
            period: int = 1000,
            freq: float = 0,
            callback: "Any" = None,
            hard: bool = False,
        ) -> None:
            self._turn += 1
            step = max(int(1e6 / freq if freq else period * 1000), 100)
            if callback:
                _thread.start_new_thread(self._keep_time, (self._turn, mode, step, callback))

        def deinit(self) -> None:
            self._turn += 1

        def _keep_time(self, turn: int, mode: int, step: int, callback: "Any") -> None:
            due = clock.ticks_us()
            while True:
                due = max(due + step, clock.ticks_us())
                clock.sleep_us(max(due - clock.ticks_us(), 0))
                if turn != self._turn:
                    return
                try:  # noqa: SIM105
                    micropython.schedule(callback, self)
                except RuntimeError:
                    pass  # The queue is full, and a board would drop the call too.
                if mode == self.ONE_SHOT:
                    return

    class Watchdog:
        def __init__(self, id: int = 0, timeout: int = 5000) -> None:
            self.feed()
            _thread.start_new_thread(self._watch, (timeout,))

        def feed(self) -> None:
            self._fed = clock.ticks_ms()

        def _watch(self, timeout: int) -> None:
            while (left := timeout - clock.ticks_diff(clock.ticks_ms(), self._fed)) > 0:
                clock.sleep_us(left * 1000)
            os.system("kill -ALRM $PPID")

    class Machine:
        """The signal that ends the process tells the host which kind of reset it is."""

        Timer, WDT = SoftTimer, Watchdog
        PWRON_RESET, HARD_RESET, WDT_RESET, DEEPSLEEP_RESET, SOFT_RESET = range(1, 6)

        def reset_cause(self) -> int:
            return cause

        def deepsleep(self, milliseconds: int = 0x3FFFFFFF) -> None:
            clock.sleep_ms(milliseconds)
            os.system("kill -VTALRM $PPID")

        def reset(self) -> None:
            os.system("kill -USR1 $PPID")

        def soft_reset(self) -> None:
            os.system("kill -USR2 $PPID")

        def __getattr__(self, name: str) -> object:
            return getattr(real_machine, name)

    sys.modules["machine"] = Machine()  # type: ignore[assignment]
    del globals()["_start"], globals()["_find_pending_exception"], globals()["__file__"]
    for name in ("boot.py", "main.py") if run_main else ("boot.py",):
        if name in os.listdir("/"):
            try:
                with open("/" + name) as file:
                    code = compile(file.read(), name, "exec")
                try:
                    micropython.kbd_intr(3)
                    exec(code, globals())
                finally:
                    micropython.kbd_intr(-1)
                    clock.sleep(0)  # This raises a Ctrl-C that came at the last moment.
            except SystemExit:
                pass
            except BaseException as error:
                sys.print_exception(error, sys.stdout)  # type: ignore[attr-defined]
    if not run_main:
        sys.stdout.write("\0")  # the host hides what follows, up to the raw prompt


_start()
