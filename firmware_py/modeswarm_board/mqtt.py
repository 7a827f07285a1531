"""Publishes over MQTT 3.1.1, with retained QoS 1, a last will, pings and deadlines. No call waits for the network."""

import errno
import os
import select
import socket
import struct
import sys

if sys.implementation.name == "micropython":
    from time import ticks_diff, ticks_ms  # type: ignore[attr-defined]
else:
    from modeswarm_board.cpython import Stream, ticks_diff, ticks_ms

_CONNECT, _CONNACK, _PUBLISH, _PUBACK, _PINGREQ, _PINGRESP = 0x10, 0x20, 0x33, 0x40, 0xC0, 0xD0
_FIRST_WAIT, _LONGEST_WAIT = 500, 60_000


def _text(text: str) -> bytes:
    return struct.pack(">H", len(text.encode())) + text.encode()


def _head(kind: int, size: int) -> bytes:
    head = bytearray([kind])
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes(head) + bytes([size])


class Publisher:
    """Sends each topic's newest message, and all of them again after a reconnect. Call `poll` often.

    `will` is (topic, text), `login` is (username, password), and `ca` the authority's certificate for mqtts://.
    """

    keepalive, patience = 60, 20  # seconds

    def __init__(self, url: str, will: tuple, login: tuple = (), ca: bytes = b"") -> None:
        scheme, _, server = url.rstrip("/").partition("://")
        self._host, _, port = server.partition(":")
        if scheme != ("mqtts" if ca else "mqtt") or not self._host:
            raise ValueError("write the broker as mqtt://host:port, or as mqtts://host:port with `ca`")
        self._port, self._ca = int(port or (8883 if ca else 1883)), ca
        flags = 0x2E | (0xC0 if login else 0)  # clean session, and a retained will at QoS 1
        client = "modeswarm" + os.urandom(7).hex()
        body = _text("MQTT") + struct.pack(">BBH", 4, flags, self.keepalive) + _text(client)
        body += b"".join(map(_text, will + tuple(login)))
        self._greeting = _head(_CONNECT, len(body)) + body
        self._latest: dict = {}
        self._due: list = []
        self._address = self._socket = self._stream = None
        self._out: list = []
        self._in = b""
        self._awaited = self._id = self._wait = 0
        self._since = ticks_ms()
        self.problem = ""

    @property
    def idle(self) -> bool:
        """Say whether the broker has acknowledged every message."""
        return bool(self._stream and not self._due and not self._awaited)

    @property
    def is_writing(self) -> bool:
        """Say whether a message is half sent. Its payload must not be changed then."""
        return bool(self._stream and self._out)

    def send(self, topic: str, payload: bytes) -> None:
        self._latest[topic] = payload
        if topic not in self._due:
            self._due.append(topic)

    def poll(self) -> None:
        waited = ticks_diff(ticks_ms(), self._since)
        try:
            if not self._socket:
                if waited >= self._wait:
                    self._open()
            elif self._awaited and waited > 1000 * self.patience:
                raise OSError("no answer in time")
            elif self._stream or self._connected():
                self._ask(waited)
                self._write()
                self._read()
        except (OSError, ValueError) as error:  # MicroPython's TLS raises ValueError for a bad certificate
            self._close(str(error).strip())

    def _open(self) -> None:
        # A look-up blocks, so it is repeated only once the broker has been away for a while.
        if not self._address or self._wait >= _LONGEST_WAIT:
            self._address = socket.getaddrinfo(self._host, self._port, socket.AF_INET, socket.SOCK_STREAM)[0][-1]
        self._socket = socket.socket()
        self._socket.setblocking(False)
        self._expect(_CONNACK, self._greeting)
        try:
            self._socket.connect(self._address)
        except OSError as error:
            if error.args[0] != errno.EINPROGRESS:
                raise

    def _connected(self) -> bool:
        poller = select.poll()
        poller.register(self._socket, select.POLLOUT)
        events = poller.poll(0)
        if not events:
            return False
        if events[0][1] & (select.POLLERR | select.POLLHUP):
            raise OSError("it cannot be reached")
        if self._ca:
            import ssl  # only now: it is large

            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(cadata=self._ca)
            self._socket = context.wrap_socket(self._socket, server_hostname=self._host, do_handshake_on_connect=False)
        self._stream = self._socket if sys.implementation.name == "micropython" else Stream(self._socket)
        return True

    def _expect(self, answer: int, *parts: bytes) -> None:
        self._awaited, self._since, self._out = answer, ticks_ms(), [memoryview(part) for part in parts]

    def _ask(self, waited: int) -> None:
        if self._awaited:
            return
        if self._due:
            topic = self._due.pop(0)
            self._id = self._id % 65535 + 1
            name, payload = _text(topic) + struct.pack(">H", self._id), self._latest[topic]
            self._expect(_PUBACK, _head(_PUBLISH, len(name) + len(payload)) + name, payload)
        elif waited > 500 * self.keepalive:
            self._expect(_PINGRESP, _head(_PINGREQ, 0))

    def _write(self) -> None:
        while self._out and (written := self._stream.write(self._out[0])):
            self._out[0] = self._out[0][written:]
            if not self._out[0]:
                self._out.pop(0)

    def _read(self) -> None:
        size = 2 if self._awaited == _PINGRESP else 4
        data = self._stream.read(size - len(self._in))
        if data == b"":
            raise OSError("it hung up")
        self._in += data or b""
        if len(self._in) < size:
            return
        packet, self._in = self._in, b""
        if packet[0] != self._awaited or (packet[0] == _PUBACK and packet[2] << 8 | packet[3] != self._id):
            raise OSError("it gave an unexpected answer")
        if packet[0] == _CONNACK and packet[3]:
            raise OSError("it refused the login; check the username and password")
        if packet[0] == _CONNACK:
            self._due = list(self._latest)
        elif not self._due:
            self._wait, self.problem = 0, ""
        self._awaited = 0

    def _close(self, problem: str) -> None:
        if problem != self.problem:
            print(f"modeswarm: the broker at {self._host}:{self._port}: {problem}; retrying")
        if self._socket:
            self._socket.close()
        self._socket = self._stream = None
        self._awaited, self._in, self._since, self.problem = 0, b"", ticks_ms(), problem
        self._wait = min(max(_FIRST_WAIT, 3 * self._wait // 2), _LONGEST_WAIT) + os.urandom(1)[0]
