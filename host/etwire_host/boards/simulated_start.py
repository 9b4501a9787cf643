"""Runs on MicroPython for unix, and does what a board's firmware does before its prompt."""


def _start() -> None:
    import os
    import sys

    import machine as real_machine
    import vfs

    root, run_main = sys.argv[1], sys.argv[2] == "main"
    vfs.umount("/")
    vfs.mount(vfs.VfsPosix(root), "/")
    os.chdir("/")
    sys.path[:] = ["", ".frozen", "/lib"]
    sys.argv.clear()

    class Machine:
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
