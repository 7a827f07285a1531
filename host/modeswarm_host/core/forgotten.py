"""The devices that the user has forgotten. One comes back only when it has something new to say."""

import sqlite3
from collections.abc import Collection
from contextlib import suppress

from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.journal import Batch
from modeswarm_host.core.broadcast import Publish
from modeswarm_host.fleet.group import DeviceMessage
from modeswarm_host.ingest.messages import DECODERS
from modeswarm_host.storage.database import Database


class Forgotten:
    def __init__(self, database: Database, publish: Publish) -> None:
        self._database = database
        self._publish = publish
        self._devices = database.forgotten()

    def add(self, group: str, devices: Collection[str]) -> None:
        self._devices |= {(group, device) for device in devices}
        with suppress(sqlite3.Error):  # saving the group reports it
            self._database.mark_forgotten(group, devices, is_forgotten=True)

    def keeps_out(self, group: str, device: str, message: DeviceMessage, is_retained: bool) -> bool:
        """Whether this message of a forgotten device is dropped. Any other brings the device back."""
        if (group, device) not in self._devices:
            return False
        if is_retained:  # the broker was away when the device was forgotten
            self.clear_retained(group, device)
            return True
        if isinstance(message, Batch) and message.progress:  # a gateway sends its status once it has a new row
            return True
        self._devices.remove((group, device))
        with suppress(sqlite3.Error):
            self._database.mark_forgotten(group, [device], is_forgotten=False)
        return False

    def clear_retained(self, group: str, device: str) -> None:
        for kind in (*DECODERS, topics.OWN_NORMS, topics.TODAY):
            self._publish(topics.of_device(group, device, kind), b"")
        for entity in topics.DISCOVERED:
            self._publish(topics.discovery(group, device, entity), b"")
