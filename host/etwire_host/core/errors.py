"""Failures that a user can act on. Each message is one line: the cause, then the remedy."""

OVERFLOW_HINT = "the usual cause is a dynamic dimension left unbounded"


class EtwireError(Exception):
    """A failure that the command line prints before it exits with status 1."""


class UsageError(EtwireError, ValueError):
    """Arguments that make no sense. The command line exits with status 2."""


class FormatError(EtwireError):
    """An input that is empty, of an unknown kind, cut short, or of a newer format."""


class AddressSpaceOverflow(EtwireError):
    """A size or offset that cannot fit the board's address space or ETDump's 64 bits."""
