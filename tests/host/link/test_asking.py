"""The board's side of a request to the host."""

from etwire_host.link.file_server import FileServer
from etwire_host.link.on_board import on_board

CONSOLE = """
import binascii, json
_etwire_decode = binascii.a2b_base64

class Console:
    "Stands for `sys`. Its heap runs out once `room` bytes have been read."

    def __init__(self, room):
        self.stdin = self.stdout = self
        self.room, self.waiting = room, list(ANSWER)

    def write(self, text):
        pass

    def readinto(self, buffer):
        self.waiting = self.waiting or list(b"?\\n")  # The host prompts a board that is silent.
        buffer[0] = self.waiting.pop(0)
        return 1

    def readline(self):
        line = ""
        while self.room and not line.endswith("\\n"):
            line += chr(self.waiting.pop(0))
            self.room -= 1
        if not self.room:
            raise MemoryError
        return line

unread = []
for room in range(len(ANSWER) + 1):
    sys, _etwire_count = Console(room), 0
    try:
        _etwire_ask("size a")
    except MemoryError:
        unread.append(len(sys.waiting))
print(json.dumps(unread))
"""


def test_an_answer_is_read_to_its_end_wherever_the_heap_runs_out(micropython):
    server = FileServer(lambda request: bytes(30), uses_base64=True)
    _, answer = server.feed(b"\x1b]0;etwire 1 size a\x07", 0)
    unread = micropython.result(f"{on_board('asking')}\nANSWER = {answer!r}\n{CONSOLE}")
    assert unread == [0] * (len(answer) + 1)
