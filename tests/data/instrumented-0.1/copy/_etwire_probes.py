# Written by etwire: this starts the profiler for the program beside it.
from etwire.probe_session import Session

session = Session(count=8, memory=False, threads=False, framed_from=1027, hidden=False, frames=True, names=b'main.total\nsensor.read\nsensor.rest\nmain.readings\nmain.careful\nmain.blink\nmain.block\nmain.main\n')
bind = session.bind
try:
    import asyncio
except ImportError:
    pass
session.watch_tasks(32)
