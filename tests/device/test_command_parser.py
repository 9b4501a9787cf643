"""The board's side of control: only a whole, checksummed command does anything."""

import random

from etwire import control
from etwire_host.wire.commands import encode_command
from etwire_host.wire.monitor import Monitor

PROGRAM = """
class Input:
    data, at = open("input", "rb").read(), 0
    def any(self):
        return self.at < len(self.data)
    def readinto(self, buffer):
        buffer[0] = self.data[self.at]
        self.at += 1
        return 1
rig.fix_boot(77)
source = Input()
with Tracer() as tracer:
    tracer.track("other")
    tracer.enable_control(source)
    while source.any():
        tracer.mark("alive")
        tracer.flush()
"""


def acks_for(board, data):
    monitor, acks = Monitor(), []
    for line in board.output(PROGRAM, {"input": data}).splitlines(keepends=True):
        monitor.feed(line)
        acks += monitor.boot.acks
        monitor.boot.acks.clear()
    assert monitor.ended and not monitor.lost_frames and not monitor.dropped_events
    return acks


def test_noise_halves_and_another_boots_commands_do_nothing(board):
    chance, pause = random.Random(1), encode_command(77, 5, control.PAUSE)
    noise = [chance.randbytes(3000), encode_command(78, 6, control.PAUSE)]
    noise += [pause[:at] + b"\r" for at in range(len(pause) - 1)]
    for at in range(len(pause) - 1):
        noise += [pause[:at] + bytes([pause[at] ^ 1 << bit]) + pause[at + 1 :] for bit in range(8)]
    noise.append(board.output("with Tracer() as tracer: tracer.mark('an echo')"))
    acks = acks_for(board, b"".join(noise) + encode_command(77, 9, control.HELLO))
    assert [(ack.serial, ack.done) for ack in acks] == [(9, True)]


def test_any_checksummed_command_is_answered_and_harms_nothing(board):
    chance = random.Random(2)
    commands = [
        encode_command(
            77,
            serial,
            chance.choice([*range(12), 63]),
            *(chance.getrandbits(chance.randrange(bits + 1)) for bits in (6, 24, 24)),
        )
        for serial in range(1000)
    ]
    assert [ack.serial for ack in acks_for(board, b"".join(commands))] == list(range(1000))
