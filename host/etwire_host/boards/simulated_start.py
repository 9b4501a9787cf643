"""Runs on MicroPython for unix, and does what a board's firmware does before its prompt."""

if False:
    from typing import Any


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
    del globals()["_start"], globals()["__file__"]
    for name in ("boot.py", "main.py") if run_main else ("boot.py",):
        if name in os.listdir("/"):
            try:
                with open("/" + name) as file:
                    code = compile(file.read(), name, "exec")
                exec(code, globals())
            except SystemExit:
                pass
            except BaseException as error:
                sys.print_exception(error, sys.stdout)  # type: ignore[attr-defined]
    if not run_main:
        sys.stdout.write("\0")  # the host hides what follows, up to the raw prompt


_start()
