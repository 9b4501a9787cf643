"""Sinks that open nothing."""

from etwire.outlet import Outlet

if False:
    from typing import Any


def console(wait_ms: int = 250) -> Outlet:
    return Outlet()


def usb_data(wait_ms: int = 250, binary: bool = True) -> Outlet:
    return Outlet()


def uart(port: "Any", wait_ms: int = 250, binary: bool = True) -> Outlet:
    return Outlet()


def file(
    path: str,
    max_bytes: "int | None" = None,
    binary: bool = True,
    *,
    keep_bytes: "int | None" = None,
    commit_ms: "int | None" = 5000,
) -> Outlet:
    return Outlet()
