"""Stands in for a log's array where the place to write at must be free to move."""

from array import array

if False:
    from typing import Any


class Words:
    """A track's ring starts over, and viper writes through a pointer. An array allows neither."""

    def __init__(self, size: int) -> None:
        self.array = array("i", bytearray(4 * size))
        self.at = 0

    def __len__(self) -> int:
        return self.at

    def __setitem__(self, key: "Any", value: "Any") -> None:
        """One word; or, with a slice, all of them."""
        if type(key) is int:
            self.array[key] = value
        else:
            self.at = 0
            self.extend(value)

    def append(self, value: int) -> None:
        self.array[self.at] = value
        self.at += 1

    def extend(self, record: "Any") -> None:
        at = self.at
        for value in record:
            self.array[at] = value
            at += 1
        self.at = at  # only now, as Ctrl-C may cut the loop short
