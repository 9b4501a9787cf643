"""What a profile must say of each program in tests/data/programs/field, on any board."""

import json
import threading

from etwire_host import Options, Report, Watcher, profile_program
from support import DATA

PROGRAMS = DATA / "programs" / "field"
_PATIENCE_SECONDS = 240
_FINDINGS = ("stuck", "last seen", "crashed", "awake")

# The function that holds each one up, its line, and how.
STUCK = {
    "polls": ("polls.Modem.wait", 6, "polling"),
    "catches": ("catches.connect", 6, "polling"),
    "spins": ("spins.walk", None, "overdue"),
    "awaits": ("awaits.ask_modem", 6, "awaiting"),
    "deadlock": ("deadlock.measure", 6, "awaiting"),
    "joins": ("joins.connect", 6, "awaiting"),
    "retries": ("retries.publish", 5, "polling"),
    "blocks": ("blocks.receive", 3, "blocked"),
}
HEALTHY = ("main_loop", "naps", "idles", "computes", "serves", "tasks")


class Onlooker(Watcher):
    """Stops the program once `enough(status)` has held for a second."""

    def __init__(self, enough):
        self.stop, self.notices, self.statuses = threading.Event(), [], []
        self._enough, self._since = enough, None

    def notice(self, line):
        self.notices.append(line)

    def status(self, status):
        self.statuses.append(status)
        if not self._enough(status):  # A slow emulator's silence may pass for a stall at first.
            self._since = None
        elif self._since is None:
            self._since = status.seconds
        elif status.seconds > self._since + 1:
            self.stop.set()


def figures_of(trace):
    return json.loads(Report(trace).to_json())


def profiled(port, name, mode, enough=lambda status: False):
    watcher = Onlooker(enough)
    result = profile_program(
        PROGRAMS / f"{name}.py",
        None,
        Options(port=port, timeout=60),
        mode=mode,
        duration=_PATIENCE_SECONDS,
        watcher=watcher,
        stop=watcher.stop,
    )
    return result, figures_of(result.trace), watcher


def names(stack):
    return [frame["name"].partition(".")[2] for frame in stack]


def check_hang(port, mode):
    result, figures, watcher = profiled(port, "hang", mode)
    assert figures["headlines"][0].startswith("The program was last seen in hang.wait_for_modem")
    (row,) = figures["last_seen"]
    assert row["boot"] == 1 and names(row["stack"]) == [
        "<module>",
        "main",
        "upload",
        "wait_for_modem",
    ]
    assert [frame["line"] for frame in row["stack"]] == [15, 13, 9, 6]
    assert row["stayed_ns"] > 2.5e9 and figures["sources"][0]["missing"] == []
    assert result.failure is None
    return watcher


def check_stuck(port, name, mode):
    function, line, state = STUCK[name]
    _, figures, watcher = profiled(port, name, mode, lambda status: status.is_stuck)
    assert [each for each in watcher.notices if each.startswith("stuck for") and function in each]
    opening = figures["headlines"][0]
    who = "A task" if state == "awaiting" else "The program"
    assert opening.startswith(f"{who} was stuck in {function} ({name}.py:"), opening
    (row,) = figures["last_seen"]
    assert (row["ending"], row["state"], row["is_stuck"]) == ("interrupted", state, True)
    assert row["stayed_in"]["name"] == function and line in (None, row["stayed_in"]["line"])
    assert function in [frame["name"] for frame in row["stack"]]


def check_brief_function(port, mode):
    """It had always returned too soon for a sample, and its loop has no probe that could send."""
    _, figures, _ = profiled(port, "brief", mode, _after(5 if port == "sim" else 20))
    assert figures["headlines"][0].startswith("The program was stuck in brief.end_of_fields")
    assert figures["last_seen"][0]["state"] == "overdue"


def _after(seconds):
    began = []

    def enough(status):
        began.extend([status.seconds] * bool(status.profile and not began))
        return began and status.seconds > began[0] + seconds

    return enough


def check_watchdog(port, mode):
    """A port that stays open through the reset may give no sign of it, but for the silence."""
    heard_at = {}

    def enough(status):
        silence = status.seconds - heard_at.setdefault(status.frames, status.seconds)
        return status.is_stuck and silence > 10

    result, figures, _ = profiled(port, "watchdog", mode, enough)
    assert "in watchdog.drain (watchdog.py:" in figures["headlines"][0]
    (row,) = figures["last_seen"]
    assert row["ending"] == "cut off" and names(row["stack"]) == ["<module>", "main", "drain"]
    assert "reset" in result.failure


def check_crash(port, mode):
    _, figures, _ = profiled(port, "crashes", mode)
    opening = figures["headlines"][0]
    assert opening.startswith("The program crashed in crashes.Sensor.scale (crashes.py:3")
    (row,) = figures["last_seen"]
    assert row["detail"].startswith("ZeroDivisionError")
    assert [frame["line"] for frame in row["stack"]] == [7, 6, 3]


def check_health(port, name, mode):
    """It runs for longer than a stuck program needs to be noticed."""
    _, figures, watcher = profiled(port, name, mode, _after(3))
    said = " ".join([*figures["headlines"], *watcher.notices])
    assert not [word for word in _FINDINGS if word in said], said
    assert not any(status.is_stuck for status in watcher.statuses)
    (row,) = figures["last_seen"]
    assert (row["ending"], row["detail"], row["is_stuck"]) == (
        "interrupted",
        "KeyboardInterrupt",
        False,
    )
    assert row["stack"][0]["name"] == f"{name}.<module>"


def check_cycles(figures, name, least):
    """Each sleeps for 60, 20 and 40 ms. A loaded machine only adds to that."""
    cycles = [row for row in figures["boots"] if row["awake_ns"]]
    assert len(cycles) >= least and figures["headlines"][0].startswith("The program was awake for")
    assert f"{name}.join_network" in figures["headlines"][0]
    for row in cycles:
        spent = {share["name"]: share["ns"] for share in row["functions"]}
        assert row["awake_ns"] > 105e6 and spent[f"{name}.join_network"] > 45e6
        assert row["boot"] not in [each["boot"] for each in figures["last_seen"]]
    return cycles


def check_one_cycle(port, name, mode):
    result, figures, _ = profiled(port, name, mode)
    check_cycles(figures, name, 1)
    assert figures["sources"][0]["missing"] == [] and result.failure is None
