"""Stands in for what MicroPython has built in, so that the same source runs under CPython."""

import socket
import ssl
import time
from types import SimpleNamespace
from typing import Any


def _same(value: Any) -> Any:
    return value


const = ptr16 = ptr32 = _same
micropython = SimpleNamespace(viper=_same, native=_same)


def ticks_ms() -> int:
    return time.monotonic_ns() // 1_000_000


def ticks_diff(later: int, earlier: int) -> int:
    return later - earlier


def ticks_add(ticks: int, delta: int) -> int:
    return ticks + delta


def sleep_ms(duration: int) -> None:
    time.sleep(duration / 1000)


class Stream:
    """Wraps a socket so that, as on MicroPython, reading and writing return None where they would block."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self.close = connection, connection.close

    def read(self, size: int) -> bytes | None:
        return self._attempt(self._connection.recv, size)

    def write(self, data: bytes) -> int | None:
        return self._attempt(self._connection.send, data)

    def _attempt(self, operation: Any, argument: Any) -> Any:
        try:
            return operation(argument)
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return None
