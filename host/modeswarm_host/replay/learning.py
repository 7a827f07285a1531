"""Learns a recorded device, as its gateway would."""

from modeswarm_edge import config
from modeswarm_edge.agent.device import Device
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.snapshot import Snapshot
from modeswarm_edge.rows.block import Block


class Learning:
    """Takes one device's blocks in the order of time."""

    def __init__(self, settings: config.Config) -> None:
        self._settings = settings
        self._device: Device | None = None

    def take(self, block: Block, channels: tuple[Channel, ...]) -> None:
        if block.usable.any():
            self._device = self._device or Device(channels, self._settings)
            self._device.learn(block.only_usable(), channels)

    def finish(self) -> Snapshot | None:
        """Return the snapshot that the device would publish, or None if no row had all of its channels."""
        if not self._device:
            return None
        self._device.finish()
        return self._device.snapshot() if self._device.swarm.samples else None
