"""An MQTT client that keeps up with thousands of messages a second.

paho makes several system calls a message, and after each it waits for Python's other threads to yield. A program that
is busy then falls so far behind that the broker drops messages; docs/benchmarks.md has the measurement.
This overrides one private method, so paho's version is capped.
"""

import paho.mqtt.client as mqtt
from paho.mqtt.enums import MQTTErrorCode

_READ_BYTES = 1 << 20


class BulkClient(mqtt.Client):
    _unread = memoryview(b"")

    def _sock_recv(self, bufsize: int) -> bytes:
        if not self._unread:
            self._unread = memoryview(super()._sock_recv(_READ_BYTES))
        part = bytes(self._unread[:bufsize])
        self._unread = self._unread[bufsize:]
        return part

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        """The socket does not signal bytes that were already read, so take all of them now."""
        result = super().loop_read(max_packets)
        while self._unread and result == MQTTErrorCode.MQTT_ERR_SUCCESS:
            result = super().loop_read(max_packets)
        return result
