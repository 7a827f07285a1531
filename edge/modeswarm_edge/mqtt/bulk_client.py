"""Reads thousands of MQTT 3.1.1 messages a second.

paho makes several system calls a message, and after each it waits for Python's other threads to yield. A program that
is busy then falls so far behind that the broker drops messages; docs/benchmarks.md has the measurement. So the socket
is read in large pieces, and a message of QoS 0, which needs no answer, goes past paho. All else is handed to it.
This overrides one private method, so paho's version is capped.
"""

from typing import Any, NamedTuple

import paho.mqtt.client as mqtt
from paho.mqtt.enums import MQTTErrorCode

_READ_BYTES = 1 << 20
_PUBLISH_AT_QOS_0, _RETAINED = 0x30, 0x01


class _Message(NamedTuple):
    topic: str
    payload: bytes
    retain: bool


class BulkClient(mqtt.Client):
    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        self._unread = bytearray()
        self._for_paho = bytearray()
        self._is_closed = False

    def _sock_recv(self, bufsize: int) -> bytes:
        if not self._for_paho and not self._is_closed:
            raise BlockingIOError
        part = bytes(self._for_paho[:bufsize])
        del self._for_paho[:bufsize]
        return part

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        try:
            received = super()._sock_recv(_READ_BYTES)
        except BlockingIOError:
            return MQTTErrorCode.MQTT_ERR_SUCCESS
        except OSError:
            received = b""
        self._is_closed = not received
        if self._is_closed:
            return super().loop_read()
        self._unread += received
        while bounds := _first_packet(self._unread):
            body, end = bounds
            packet = self._unread[:end]
            del self._unread[:end]
            if packet[0] & ~_RETAINED == _PUBLISH_AT_QOS_0 and (deliver := self.on_message):
                payload = body + 2 + int.from_bytes(packet[body : body + 2])
                topic = packet[body + 2 : payload].decode(errors="replace")
                message: Any = _Message(topic, bytes(packet[payload:]), bool(packet[0] & _RETAINED))
                deliver(self, None, message)
                continue
            self._for_paho = packet
            if result := super().loop_read():
                return result
        return MQTTErrorCode.MQTT_ERR_SUCCESS


def _first_packet(data: bytearray) -> tuple[int, int] | None:
    """Return where the first packet's body starts and ends, once all of it is there.

    Its length has seven bits a byte, in four at most.
    """
    length = 0
    for place, byte in enumerate(data[1:5]):
        length |= (byte & 0x7F) << 7 * place
        if byte < 0x80 or place == 3:
            return (place + 2, place + 2 + length) if len(data) >= place + 2 + length else None
    return None
