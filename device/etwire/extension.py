"""What an optional part, such as the probes, may do with a tracer beyond its public methods."""

# mypy: ignore-errors
from . import wire
from .tracer import Tracer

Tracer.begin = Tracer.start_profiling
_PHASES = {0: 0, 1: 1, 6: 2, 3: 5}


class _Service:
    def __init__(self, service):
        self.service = service

    def _serve_root(self, phase):
        self.service.serve(_PHASES.get(phase))


def add_service(tracer, service):
    tracer._services = tracer._services + [_Service(service)]
    tracer.close = lambda failed=False: tracer._close_with(failed)


def boot_id(tracer):
    return tracer._boot


def open_limit(tracer):
    tracer._st[12] = 4096
    return (len(tracer._st) - 71) // 6


def log_span_since(tracer, number, start):
    return tracer._run(_write_span, number, start)


def _write_span(tracer, number):
    ticks = tracer._base + tracer._st[5] - tracer._y
    tracer._begin(wire.SPAN)._put(ticks)._put(number)
    if ticks < 0:
        tracer._put(1)
    return tracer._commit()


def run(tracer, action, argument=None):
    return tracer._run(action, argument)


def has_room(tracer, payload):
    return tracer._has_room(payload + 40)


def make_room(tracer):
    return tracer._make_room()


def write_name(tracer, number, data, at, count):
    count = tracer._load(data, at, min(count, len(tracer._scratch) - 3))
    tracer._begin(wire.NAME)._put(number)._put_scratch(count)._commit()


def write_bytes(tracer, data):
    tracer._link._write(data, 0, len(data))
