"""ExecuTorch's error codes, made once so that returning one allocates nothing."""


class Error:
    """A failed result, which is falsy. The other results are True (logged) and False (filtered)."""

    Internal: "Error"
    InvalidState: "Error"
    NotSupported: "Error"
    InvalidArgument: "Error"
    AccessFailed: "Error"
    OutOfResources: "Error"

    def __init__(self, name: str, code: int) -> None:
        self.name = name
        self.code = code
        setattr(Error, name, self)

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "Error." + self.name


Error("Internal", 0x01)
Error("InvalidState", 0x02)
Error("NotSupported", 0x10)
Error("InvalidArgument", 0x12)
Error("AccessFailed", 0x22)
Error("OutOfResources", 0x25)
