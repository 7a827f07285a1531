"""Tells systemd that the agent is alive, so that it restarts one that hangs."""

import os
import socket
from contextlib import suppress

_INTERVAL_SECONDS = 5.0


class Watchdog:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address  # "@" marks an abstract socket
        self._fed_at = float("-inf")

    def feed(self, now: float) -> None:
        if self._address and now - self._fed_at >= _INTERVAL_SECONDS:
            self._fed_at = now
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
                systemd.sendto(b"READY=1\nWATCHDOG=1", self._address)
