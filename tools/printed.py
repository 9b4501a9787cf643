"""What the benchmarks' scripts print, which is how they give their results."""

from etwire_host import Watcher


class Printed(Watcher):
    printed = ""

    def text(self, text: str) -> None:
        self.printed += text
