"""The running host: one thread takes messages in, another recounts, and one lock guards the groups and the store."""

import logging
import queue
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

import numpy as np

from modeswarm_edge import config, topics, wire
from modeswarm_edge.errors import Refusal
from modeswarm_edge.link import Link
from modeswarm_edge.recognise import assign
from modeswarm_edge.values import FleetModel
from modeswarm_host.fleet.group import Group, Message, decode
from modeswarm_host.fleet.store import Store

log = logging.getLogger(__name__)

MOST_GROUPS, MOST_DEVICES, MOST_VALUES = 100, 50_000, 50_000_000  # values: prototypes × channels, over all devices
_KINDS = (topics.SNAPSHOT, topics.STATUS, topics.MODE)
_BACKLOG, _BATCH, _REFUSALS = 20_000, 500, 20
_REST = 1.0  # seconds between two recounts of a group, or as long as the last one took
_UNCOUNTED = "The group could not be counted, so its last count stands; the host's log has the cause"
_TOO_LARGE = "The modes are too large to send to the devices; go coarser, or accept fewer"
_MISPLACED = 0.02  # of a mode: a model that assigns more than this wrongly is worth sending again


class Host:
    """Runs while used as a context manager. Hold `lock` to read `groups`, and use `editing` to change one."""

    def __init__(self, broker: config.Broker, folder: Path, served: Sequence[str] = ()) -> None:
        filters = [topics.of_devices(group, kind) for group in served or [""] for kind in _KINDS]
        self.link = Link(broker, filters, self._receive, self._greet)
        folder.mkdir(parents=True, exist_ok=True)
        self.store = Store(folder / "host.sqlite")
        self.groups = {name: group for name, group in self.store.load().items() if not served or name in served}
        self.lock = threading.RLock()
        self.refusals: dict[topics.Address, str] = {}  # the latest few
        self.refused = 0
        self.recount_seconds: dict[str, float] = {}
        self._disk_problem = ""
        self._values = sum(s.summary.prototypes.size for g in self.groups.values() for s in g.snapshots.values())
        self._published: dict[str, FleetModel] = {}
        self._rested_at: dict[str, float] = {}
        self._inbox: queue.Queue[tuple[str, bytes]] = queue.Queue(_BACKLOG)
        self._stop, self._exit = threading.Event(), ExitStack()
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._take_in, self._keep_counting)]

    def __enter__(self) -> Self:
        for group in list(self.groups.values()):  # so that the first page shows all that the last one did
            self._recount(group)
        for thread in self._threads:
            thread.start()
        self._exit.enter_context(self.link)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()
        self._stop.set()
        for thread in self._threads:
            thread.join()
        self.store.close()

    @property
    def problem(self) -> str:
        return self._disk_problem or self.link.problem

    @property
    def healthy(self) -> bool:
        return self.link.connected and not self._disk_problem and all(t.is_alive() for t in self._threads)

    @contextmanager
    def editing(self, group: Group) -> Iterator[None]:
        with self.lock:
            yield
            self._rested_at.pop(group.name, None)
            self._commit(group)
            if self._disk_problem:
                raise Refusal(self._disk_problem)

    def forget(self, group: Group, devices: list[str]) -> None:
        """Their retained messages go too. A device that is still running will come back."""
        with self.editing(group):
            for device in devices:
                self._values -= _size(group.snapshots.get(device))
                group.forget(device)
                for kind in _KINDS:
                    self.link.send(topics.of_device(group.name, device, kind), b"")

    def drop(self, group: Group) -> None:
        with self.lock:
            self.forget(group, list(group.members))
            self.store.drop(group.name)
            for table in (self.groups, self._published, self.recount_seconds):
                table.pop(group.name, None)
            self.link.send(topics.model(group.name), b"")

    def _greet(self) -> None:
        """The broker may have kept nothing, or may deliver only part of what it kept."""
        self.link.send(topics.RESEND, b"{}", retain=False)
        self._published = {}

    def _receive(self, topic: str, payload: bytes, _retained: bool) -> None:
        if payload:
            self._inbox.put((topic, payload[: wire.LARGEST + 1]))

    def _take_in(self) -> None:
        while not self._stop.is_set() or not self._inbox.empty():
            batch = []
            with suppress(queue.Empty):
                batch.append(self._inbox.get(timeout=0.1))
                while len(batch) < _BATCH:
                    batch.append(self._inbox.get_nowait())
            decoded = [item for topic, payload in batch if (item := self._decode(topic, payload))]
            with self.lock:
                for address, message, payload in decoded:
                    try:
                        self._hear(address, message, payload)
                    except Refusal as error:
                        self._refuse(address, error)
                for name in {address.group for address, *_ in decoded} & set(self.groups):
                    self._save(self.groups[name])

    def _decode(self, topic: str, payload: bytes) -> tuple[topics.Address, Message, bytes] | None:
        address = topics.Address("", topic[: topics.LONGEST_NAME], "")
        try:
            address = topics.parse(topic)
            return address, decode(address.kind, payload), payload
        except Refusal as error:
            with self.lock:
                self._refuse(address, error)
            return None

    def _hear(self, address: topics.Address, message: Message, payload: bytes) -> None:
        if topics.is_passing(address.group):
            return
        group, device = self.groups.get(address.group) or Group(address.group), address.device
        if group.name not in self.groups and len(self.groups) >= MOST_GROUPS:
            raise Refusal(f"the host is at its limit of {MOST_GROUPS} groups; forget one, or add a host with --group")
        before = _size(group.snapshots.get(device))
        crowded = device not in group.members and sum(len(g.members) for g in self.groups.values()) >= MOST_DEVICES
        if crowded or self._values - before + _size(message) > MOST_VALUES:
            limit = f"{MOST_DEVICES} devices" if crowded else f"{MOST_VALUES} prototype values"
            raise Refusal(f"the host is at its limit of {limit}; forget some devices, or add a host with --group")
        self.groups[group.name] = group
        group.hear(device, message, payload, time.time())
        self._values += _size(group.snapshots.get(device)) - before
        self.refusals.pop(address, None)

    def _refuse(self, address: topics.Address, error: Refusal) -> None:
        self.refused += 1
        if self.refused <= _REFUSALS or self.refused.bit_count() == 1:
            log.warning("refused from %r (%d so far): %s", address.device, self.refused, error)
        self.refusals = dict([*self.refusals.items(), (address, str(error))][-_REFUSALS:])

    def _keep_counting(self) -> None:
        while not self._stop.wait(0.05):
            for group in list(self.groups.values()):
                if group.stale and time.monotonic() >= self._rested_at.get(group.name, 0):
                    self._recount(group)
                elif group.survey and group.name not in self._published:
                    with self.lock:
                        self._commit(group)

    def _recount(self, group: Group) -> None:
        began = time.monotonic()
        with self.lock:
            job = group.plan_survey()
        try:
            survey = job()
            with self.lock:
                group.adopt(survey, time.time())
                group.problem = group.problem.removeprefix(_UNCOUNTED)
                self._commit(group)
        except Exception:  # one group's odd data must not end the counting of the others
            if group.problem != _UNCOUNTED:
                log.exception("group %r could not be counted", group.name)
            group.problem = _UNCOUNTED
            return
        with self.lock:
            self.recount_seconds[group.name] = took = time.monotonic() - began
            self._rested_at[group.name] = time.monotonic() + max(_REST, took) * bool(survey)

    def _save(self, group: Group) -> None:
        try:
            self.store.save(group)
            self._disk_problem = ""
        except sqlite3.Error as error:
            if not self._disk_problem:
                log.error("the database cannot be written (%s); free some space", error)
            self._disk_problem = f"the database cannot be written ({error}); free some space"

    def _commit(self, group: Group) -> None:
        if self.groups.get(group.name) is not group:
            return
        self._save(group)
        model, sent = group.model(), self._published.get(group.name)
        if model and (not sent or _outdated(sent, model, group)):
            self._published[group.name] = model
            fits = len(message := wire.encode_model(model)) <= wire.LARGEST
            group.problem = "" if fits else _TOO_LARGE
            if fits:
                self.link.send(topics.model(group.name), message)


def _size(message: Message | None) -> int:
    return message.summary.prototypes.size if isinstance(message, wire.Snapshot) else 0


def _outdated(sent: FleetModel, model: FleetModel, group: Group) -> bool:
    """Every device downloads each model, so a new one must change some answer."""
    if (sent.channels, sent.names) != (model.channels, model.names):
        return True
    outlines = {mode.id: mode.shape.outline for mode in group.ledger.live}
    moved = any(o.shares @ (assign(o.centres, sent) != mode) > _MISPLACED for mode, o in outlines.items())
    return moved or not np.array_equal(sent.baseline.centres, model.baseline.centres)
