"""The agent: reads a source, learns, checkpoints and publishes, until the source ends or it is told to stop.

It reads only the monotonic clock, so a wrong or jumping date changes nothing.
"""

import hashlib
import logging
import os
import socket
import threading
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from modeswarm_edge import config, topics, wire
from modeswarm_edge.agent.checkpoint import Checkpoint, Notes, StateFolder
from modeswarm_edge.agent.health import Health
from modeswarm_edge.agent.pacing import Pacer
from modeswarm_edge.agent.uplink import Uplink
from modeswarm_edge.device import Device
from modeswarm_edge.errors import Refusal
from modeswarm_edge.recognise import NO_MODE, Watch
from modeswarm_edge.sources.reader import Block, Bookmark, Reader
from modeswarm_edge.values import FleetModel, order_of

log = logging.getLogger(__name__)

_BOOKMARKS = 1000
_GOODBYE_SECONDS = 3.0
_WATCHDOG_SECONDS = 5.0


def run(address: str, settings: config.Config, stop: threading.Event) -> None:
    if Path(address).is_file():
        address = str(Path(address).resolve())
    name = topics.level(settings.id) if settings.id else hashlib.sha256(address.encode()).hexdigest()[:12]
    default = config.state_home() / "devices" / topics.level(settings.group) / name
    with closing(StateFolder(Path(settings.state or default))) as folder:
        Agent(address, settings, folder, stop).run()


class Agent:
    def __init__(self, address: str, settings: config.Config, folder: StateFolder, stop: threading.Event) -> None:
        self._settings, self._folder, self._stop = settings, folder, stop
        self._id = settings.id or folder.device_id()
        self._stored = folder.load()
        self._bookmarks: dict[str, Bookmark] = {}
        self._reader = self._open(address)
        self._uplink = Uplink(settings, self._id)
        self._device: Device | None = None
        now = time.monotonic()
        self._health, self._pacer, self._watch = Health(settings.source.silence, now), Pacer(settings.publish), Watch()
        self._saved_at, self._saved_samples, self._notified_at = now, 0, -np.inf
        self._model: FleetModel | None = None
        self._unsaved_model: bytes | None = None
        self._verdict: dict[str, Any] = {}
        self._uplink.model = folder.load_model()

    def run(self) -> None:
        log.info('device "%s" of group "%s"; state in %s', self._id, self._settings.group, self._folder.path)
        with self._uplink.link as link:
            self._follow(self._reader)
            self._save()
            if self._device:
                self._device.finish()
            if self._device and self._device.swarm.samples:
                self._uplink.send_snapshot(self._device.snapshot())
                self._deliver()
            elif not self._stop.is_set():
                raise Refusal(f"{self._reader.address} has no usable row; `modeswarm-edge probe` shows why")
            self._uplink.sign_off(finished=self._reader.is_file and not self._stop.is_set())
            link.flush(_GOODBYE_SECONDS if link.connected else 0)
        log.info("%d rows learned and %d refused in this run", self._reader.rows, self._reader.rejected)

    def _open(self, address: str) -> Reader:
        if not self._stored:
            return Reader(address, self._settings.source)
        notes = self._stored.notes
        self._bookmarks = notes.bookmarks
        return Reader(address, self._settings.source, notes.channels, notes.held, notes.bookmarks.get(address))

    def _follow(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            now = time.monotonic()
            if self._reader.layout and not self._device and not self._begin():
                return self._follow(self._reader)
            if self._device and len(block.rows):
                self._recognise(self._device, self._device.learn(block.rows, self._reader.channels))
            self._health.note(block.rows, self._reader.fresh, self._reader.rejected, now)
            self._uplink.send_health(*self._health.verdict(self._reader.channels, now))
            self._publish(now)
            if now - self._saved_at >= self._settings.checkpoint_interval:
                self._save()
            self._notify(now)
            if self._stop.is_set():
                return None

    def _begin(self) -> bool:
        """Take up the checkpoint if it fits the source. False if a file must be read again from its start."""
        stored, self._stored = self._stored, None
        channels = self._reader.channels
        fits = stored and order_of(stored.notes.channels, channels)
        if stored and fits:  # in the order and spelling that were learned, but with today's units
            pairs = zip(stored.notes.channels, fits, strict=True)
            channels = tuple(old._replace(unit=channels[c].unit) for old, c in pairs)
        self._device = Device(channels, self._settings)
        if stored and fits and stored.suits(self._settings):
            stored.restore(self._device)
            stored.notes.stamp = self._device.stamp
            self._folder.save(stored)  # the new boot number must outlive a crash
            log.info("resumed at %d samples", self._device.samples)
        elif stored:
            before, after = (", ".join(c.name for c in each) for each in (stored.notes.channels, channels))
            change = "the learner's settings changed" if fits else f"channels changed from {before} to {after}"
            log.warning("%s. Learning starts afresh; the old state is kept as %s", change, self._folder.retire())
            self._bookmarks = {}
            if self._reader.is_file:
                self._device, self._reader = None, self._open(self._reader.address)
        return self._device is not None

    def _save(self) -> None:
        self._saved_at, device, reader = time.monotonic(), self._device, self._reader
        if self._unsaved_model:
            self._folder.save_model(self._unsaved_model)
            self._unsaved_model = None
        if not device or device.samples == self._saved_samples:
            return
        if reader.bookmark:
            others = [item for item in self._bookmarks.items() if item[0] != reader.address]
            self._bookmarks = dict([*others[-_BOOKMARKS:], (reader.address, reader.bookmark)])
        held = reader.held[order_of(device.channels, reader.channels)]
        notes = Notes(
            device.stamp,
            device.samples,
            device.channels,
            self._settings.learner,
            self._settings.source.ranges,
            held.tolist() if np.isfinite(held).all() else [],
            self._bookmarks,
        )
        self._folder.save(Checkpoint(notes, device.swarm, device.windows.waiting))
        self._saved_samples = device.samples

    def _publish(self, now: float) -> None:
        uplink, device = self._uplink, self._device
        uplink.check_echo()
        if not device or not device.swarm.samples:
            return
        if uplink.resend:
            uplink.resend = False
            self._pacer.ask(now)
        self._outrank_retained(device)
        if self._pacer.due(now) and self._pacer.admit(snapshot := device.snapshot(), self._health.paused(now), now):
            uplink.send_snapshot(snapshot)

    def _outrank_retained(self, device: Device) -> None:
        """A full disk or a damaged checkpoint can lose a boot number that the host has seen."""
        earlier, self._uplink.retained = self._uplink.retained, None
        if earlier and earlier.state == device.stamp.state and earlier >= device.stamp:
            device.stamp = wire.Stamp(earlier.state, earlier.boot + 1, 0)
            self._saved_samples = -1
            self._uplink.send_snapshot(device.snapshot())

    def _deliver(self) -> None:
        """Wait for the last snapshot: briefly if told to stop, else for as long as the broker is merely away."""
        assert self._device
        link, told = self._uplink.link, False
        while not self._stop.is_set():
            self._outrank_retained(self._device)
            self._uplink.check_echo()
            if link.idle and self._uplink.proven:
                return
            if link.hopeless:
                raise Refusal(f"the last snapshot was not delivered: {link.problem}")
            if link.problem and not told:
                told = True
                log.warning("the last snapshot waits for the broker; start `modeswarm serve`, or check --broker")
            self._notify(time.monotonic())
            self._stop.wait(0.01)

    def _recognise(self, device: Device, samples: np.ndarray) -> None:
        message, self._uplink.model = self._uplink.model, None
        if message:
            try:
                self._model, self._unsaved_model = wire.decode_model(message), message
            except Refusal as error:
                log.warning("%s", error)
        order = self._model and order_of(self._model.channels, device.windows.channels)
        if not self._model or not order or not len(samples):
            return
        self._watch.see(samples[:, order], self._model)
        mode = self._watch.mode if self._watch.mode in self._model.names else NO_MODE
        verdict = {"mode": mode, "name": self._model.names.get(mode, "none"), "unfamiliar": self._watch.unfamiliar}
        if verdict != self._verdict:
            if verdict["unfamiliar"] != self._verdict.get("unfamiliar", False):
                log.info("the readings are %s", "unfamiliar" if verdict["unfamiliar"] else "familiar again")
            self._verdict = verdict
            self._uplink.send_mode(verdict | {"score": round(self._watch.score, 2)})

    def _notify(self, now: float) -> None:
        """Feed systemd's watchdog."""
        if now - self._notified_at >= _WATCHDOG_SECONDS and (address := os.environ.get("NOTIFY_SOCKET")):
            self._notified_at = now
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
                systemd.sendto(b"READY=1\nWATCHDOG=1", "\0" + address[1:] if address[0] == "@" else address)
