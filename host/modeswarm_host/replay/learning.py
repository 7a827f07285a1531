"""Learns a recorded device, as its gateway would."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from modeswarm_edge import config
from modeswarm_edge.agent.device import Device
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.snapshot import Snapshot
from modeswarm_edge.rows.block import Block

_MOST_WAITING = 4  # blocks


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


class LearningAside(Learning):
    """Learns each block in a thread, while the caller reads the next. The kernel needs no interpreter lock."""

    def __enter__(self) -> Self:
        self._thread = ThreadPoolExecutor(1)
        self._taken: deque[Future[None]] = deque()
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()

    def take(self, block: Block, channels: tuple[Channel, ...]) -> None:
        if not self._device:  # it raises any refusal, and most files have only one block
            super().take(block, channels)
            return
        self._taken.append(self._thread.submit(super().take, block, channels))
        if len(self._taken) > _MOST_WAITING:
            self._taken.popleft().result()

    def finish(self) -> Snapshot | None:
        while self._taken:
            self._taken.popleft().result()
        return super().finish()
