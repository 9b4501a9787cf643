"""What counts as stuck. Each program is seen for ten seconds at the lines that are marked `#`."""

import ast

import pytest

from etwire_host.analysis.stalls import StallWatch
from etwire_host.model.columns import NONE
from etwire_host.model.profile_builder import ProfileBuilder

STUCK = {
    "connect": "def f():\n while not wlan.isconnected():\n  led.toggle()\n  sleep(.1) #\nf() #",
    "at the top": "while not wlan.isconnected():\n sleep(.1) #\nprint('up')",
    "flag": "def f():\n while not ready:\n  pass #\nf() #\ng()",
    "gathering": "def f():\n while b'OK' not in got:\n  got += uart.read() #\nf() #",
    "break": "def f():\n while True:\n  x = uart.read() #\n  if x:\n   break\nf() #",
    "for ever": "def f():\n while True:\n  pass #\nfor i in r:\n f() #",
    "nested": "while True:\n ask()\n while not uart.any():\n  pass #",
    "retries": "def f():\n while True:\n  try:\n   return send()\n  except OSError:\n   sleep(.1) #"
    "\nfor i in r:\n f() #",
    "lock": "def f():\n lock.acquire() #\nf() #",
    "request": "import requests\nwhile True:\n x = 1\n requests.get(url) #",
}
HEALTHY = {
    "keeps timers alive": "while True:\n sleep(1) #",
    "until a flag": "while running:\n sleep(1) #\nprint('bye')",
    "blinks until a pin": "while not pin.value():\n led.toggle()\n sleep(.1) #",
    "prints readings": "def f():\n while not pin.value():\n  print(adc.read_u16()) #\nf() #",
    "works in its condition": "def tick():\n pass\nwhile tick():\n pass #",
    "retried main": "def main():\n while on:\n  print(1) #\nwhile True:\n main() #",
    "timeout": "def f():\n while not ok() and ticks_ms() < end:\n  pass #\nf() #",
    "tries": "def f():\n while not ok() and n:\n  n -= 1\n  sleep(1) #\nf() #",
    "converges": "def f():\n while not good(z):\n  z = better(z) #\nfor i in r:\n f() #",
    "slow poll": "def f():\n while not ok():\n  sleep(60) #\nf() #",
    "button": "while True:\n ask()\n while button.value():\n  pass #",
    "server": "def f():\n link = server.accept() #\nf() #",
    "reads each round": "while True:\n try:\n  x = link.recv(9) #\n except OSError:\n  pass",
    "long sleep": "def f():\n sleep(60) #\nf() #",
}


def is_stuck(source):
    builder = ProfileBuilder("sample")
    builder.sources = {"app.py": source}
    marked = [at for at, line in enumerate(source.split("\n"), 1) if line.endswith("#")]
    stack = builder.stack(NONE, builder.function("app.<module>", "app.py", 1), marked[-1])
    if len(marked) > 1:
        name = ast.parse(source).body[0].name
        stack = builder.stack(stack, builder.function(f"app.{name}", "app.py", 1), marked[0])
    for time in range(0, 10**10, 10**8):
        builder.add_sample(time, 10**8, stack)
    watch = StallWatch()
    watch.add(builder.build())
    return watch.stay(10**10).state.is_stuck


@pytest.mark.parametrize("name", STUCK)
def test_a_wait_without_end_is_stuck(name):
    assert is_stuck(STUCK[name])


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_program_is_not(name):
    assert not is_stuck(HEALTHY[name])
