"""Recordings that were dropped on the page. One thread adds, removes, learns and judges them, a job at a time.

All of a device's recordings are read as one stream, just as `replay --one-device` reads them. So the figures depend
on which files there are, and not on the order in which they came.
"""

import logging
import queue
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from msgspec.structs import replace as replace_fields

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.evidence import encode_evidence
from modeswarm_edge.protocol.journal import Day, by_day
from modeswarm_edge.protocol.questions import Stretch
from modeswarm_edge.protocol.snapshot import Snapshot, encode_snapshot
from modeswarm_host.core import parts as commands
from modeswarm_host.core.state import HostState
from modeswarm_host.fleet.changes import Rejudged
from modeswarm_host.fleet.kept import KeptSnapshot
from modeswarm_host.fleet.planning import as_followed
from modeswarm_host.fleet.recordings import JudgedBy, Part, Reading
from modeswarm_host.history.totals import Totals
from modeswarm_host.readings.archives import Archives, settings_of
from modeswarm_host.readings.part_reader import PartReader
from modeswarm_host.replay.archived import DamagedArchive
from modeswarm_host.replay.joining import named_by_itself
from modeswarm_host.replay.labels import judge_blocks
from modeswarm_host.replay.pipeline import learn
from modeswarm_host.replay.samples import DeviceSamples, only_within, samples_of
from modeswarm_host.runtime.host import Host
from modeswarm_host.scratch import remove_abandoned
from modeswarm_host.storage import upload_files
from modeswarm_host.storage.history import RECORDED
from modeswarm_host.views.group import GroupView

log = logging.getLogger(__name__)
T = TypeVar("T")

RETRY_SECONDS = 10.0  # after the disk has failed a job
_MOST_PARTS = 5_000  # of a device
_MOST_IN_A_FILE = 100  # devices
_PLOTTED_ALARMS = 2_000  # a device's latest, which keep their readings
_LOOK_SECONDS = 0.05


class Upload(NamedTuple):
    group: str
    device: str  # unless the file has several
    name: str  # of the file
    reading: Reading
    file: Path


class Uploads:
    """Runs while used as a context manager."""

    def __init__(self, host: Host, state_folder: Path) -> None:
        self.folder = state_folder / upload_files.RECORDINGS
        self.incoming = state_folder / "incoming"  # holds the scratch folders of files that are arriving
        self._host = host
        self._archives = Archives(self.folder, state_folder / "archives")
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future]] = queue.SimpleQueue()
        self._retries: list[tuple[float, Callable[[HostState], None]]] = []
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        remove_abandoned(self.incoming)
        for left in (self.folder.with_name("parsed"), *self.folder.glob("tmp*")):  # by 0.3.0, when it was killed
            if not any(left.glob("*/*")):
                shutil.rmtree(left, ignore_errors=True)
        self._thread = self._host.threads.start("uploads", self._keep_working)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(timeout=3)

    def add(self, upload: Upload) -> Future[None]:
        """Move the file here. One of several devices becomes a part of each."""
        return self._submit(partial(self._add, upload))

    def remove(self, group: str, device: str, part_id: str) -> Future[None]:
        return self._submit(partial(self._remove, group, device, {part_id}))

    def move(self, old: tuple[str, str], new: tuple[str, str]) -> Future[None]:
        """Give a device's recordings to another, which may be new. Each is named by its group and its id."""

        def move() -> None:
            there = self.parts_of(*new)
            parts = (*there, *(part for part in self.parts_of(*old) if part.id not in {each.id for each in there}))
            reader = PartReader(self._archives, new[1], parts)
            if there:
                reader.check_last(self._host.view.groups[new[0]].knowledge.renamed_channels)
            parts = reader.described()
            self._host.command(partial(commands.set_parts, group=new[0], device=new[1], parts=parts))
            self._learn(*new, parts)
            self._host.command(partial(commands.hand_over, old=old, new=new))

        return self._submit(move)

    def forget(
        self, group: str, devices: Sequence[str], action: Callable[[HostState], None], with_shared: bool = False
    ) -> Future[None]:
        """Delete the devices' recordings.

        `action` has the host forget these devices. A file that others share is deleted only `with_shared`.
        """

        def forget() -> None:
            gone = [part for device in devices for part in self.parts_of(group, device)]
            self._host.command(action)
            self._delete(gone)
            for name, view in self._host.view.groups.items() if with_shared else ():
                for device in view.parts:
                    self._remove(name, device, {part.id for part in gone})

        return self._submit(forget)

    def samples(self, group: GroupView, device: str) -> Iterator[DeviceSamples]:
        """Yield those of its recordings, block by block, on the model's channels. Any thread may ask."""
        parts = group.parts.get(device)
        if parts and group.model:
            for blocks in PartReader(self._archives, device, parts).streams(only_dated=True):
                yield from samples_of(blocks, settings_of(parts[0].reading).learner, group.model)

    def learn_within(
        self, group: GroupView, device: str, periods: Sequence[Stretch], exceptions: Sequence[Stretch]
    ) -> list[KeptSnapshot]:
        """Return what the device would have learned from its recordings of this time alone. Any thread may ask."""
        parts = group.parts.get(device, ())
        if not any(part.start is not None for part in parts):
            return []
        streams = PartReader(self._archives, device, parts).streams(only_dated=True)
        learned = (learn(only_within(blocks, periods, exceptions), settings_of(parts[0].reading)) for blocks in streams)
        return [_kept(snapshot) for each in learned for snapshot in each.values()]

    def parts_of(self, group: str, device: str) -> tuple[Part, ...]:
        view = self._host.view.groups.get(group)
        return view.parts.get(device, ()) if view else ()

    def _submit(self, job: Callable[[], T]) -> Future[T]:
        if not self._thread.is_alive():
            raise Refusal("the host's work on uploads has stopped; restart the host")
        answer: Future[T] = Future()
        self._jobs.put((job, answer))
        return answer

    # From here on, only its own thread

    def _keep_working(self) -> None:
        is_busy = False
        while not self._stop.is_set():
            while self._retries and self._retries[0][0] <= time.monotonic():
                self._host.command(self._retries.pop(0)[1])
            try:
                job, answer = self._jobs.get(block=not is_busy, timeout=_LOOK_SECONDS)
            except queue.Empty:
                is_busy = any(map(self._work_on, self._host.view.groups.values()))
                continue
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(job())
                except Exception as error:
                    answer.set_exception(error)

    def _add(self, upload: Upload) -> None:
        digest = upload_files.digest_of(upload.file)
        file = upload_files.store(self.folder, upload.file, digest)
        new = Part(digest, upload.name, file, upload.reading, added_at=time.time())
        try:
            keys = self._archives.devices_in(new)
            if len(keys) > _MOST_IN_A_FILE:
                raise Refusal(f"it has {len(keys)} devices, and a file may have {_MOST_IN_A_FILE}; use a gateway")
            by_device = {key or upload.device: replace(new, key=key) for key in keys or [""]}
            if upload.reading.is_context:
                by_device = dict.fromkeys(self._takers_of_context(upload.group, new), new)
            changed = {device: self._with_part(upload.group, device, part) for device, part in by_device.items()}
            for device, parts in changed.items():
                is_new = not self.parts_of(upload.group, device)
                self._set_parts(upload.group, device, parts)
                if is_new:  # so that a new device is whole when its upload is answered
                    self._learn(upload.group, device, parts)
            if upload.reading.is_context:
                origins = (named_by_itself(file).origin for file in self._archives.of(new))
                channels = [channel.name for origin in origins if origin for channel in origin.channels]
                self._host.command(partial(commands.add_context, group=upload.group, names=channels))
        except (Refusal, OSError):
            if not any(part.file == file for part in self._all_parts()):
                self._delete([new])
            raise

    def _takers_of_context(self, group: str, part: Part) -> list[str]:
        view, [file, *_] = self._host.view.groups.get(group), self._archives.of(part)
        if not file.is_dated:
            raise Refusal(file.refusal or f"{part.name} has no dates, so it cannot be laid beside the machines")
        if not view or not view.parts:
            raise Refusal(f'context is laid beside the recordings of a group; add those to "{group}" first')
        return list(view.parts)

    def _with_part(self, group: str, device: str, new: Part) -> tuple[Part, ...]:
        before, view = self.parts_of(group, device), self._host.view.groups.get(group)
        if len(before) >= _MOST_PARTS:
            raise Refusal(f'"{device}" has {_MOST_PARTS:,} recordings, which is the limit; join some into one file')
        [new] = PartReader(self._archives, device, [new]).described()
        if not before and view:  # a new device gets the group's context too
            context = {part.id: part for parts in view.parts.values() for part in parts if part.reading.is_context}
            return PartReader(self._archives, device, [new, *context.values()]).described()
        if not all(part.rows for part in before):  # an upgrade has just found them
            before = PartReader(self._archives, device, before).described()
        reader = PartReader(self._archives, device, [*(part for part in before if not is_replaced(part, new)), new])
        reader.check_last(view.knowledge.renamed_channels if view else {})
        return reader.described()

    def _remove(self, group: str, device: str, part_ids: set[str]) -> None:
        before = self.parts_of(group, device)
        if (kept := tuple(part for part in before if part.id not in part_ids)) != before:
            self._set_parts(group, device, () if all(part.reading.is_context for part in kept) else kept)

    def _set_parts(self, group: str, device: str, parts: tuple[Part, ...]) -> None:
        before = self.parts_of(group, device)
        self._host.command(partial(commands.set_parts, group=group, device=device, parts=parts))
        self._delete([part for part in before if part.file not in [kept.file for kept in parts]])

    def _all_parts(self) -> Iterator[Part]:
        return (part for view in self._host.view.groups.values() for parts in view.parts.values() for part in parts)

    def _delete(self, parts: Sequence[Part]) -> None:
        for part in parts:
            is_shared = self._host.query(partial(_has_part_in, part.file))
            if not any((each.id, each.key) == (part.id, part.key) for each in self._all_parts()):
                self._archives.delete(part, keeps_others=is_shared)
            if not is_shared:
                upload_files.delete(self.folder, part.file)

    def _work_on(self, group: GroupView) -> bool:
        """Learn or judge one device. Return whether there was one."""
        to_judge = {} if group.awaits_count else group.unjudged
        device = next(iter([*group.unlearned, *to_judge]), None)
        if device is None:
            return False
        parts = group.parts[device]
        try:
            if device in group.unlearned:
                self._learn(group.name, device, parts)
            else:
                self._judge(group, device, parts, to_judge[device])
        except Exception as error:  # the other devices must go on
            self._note_problem(group.name, device, parts, error)
        return True

    def _note_problem(self, group: str, device: str, parts: tuple[Part, ...], error: Exception) -> None:
        """Note why recordings could not be judged.

        What the disk has caused is tried again, and a damaged archive is then made again.
        """
        problem = str(error)
        if not isinstance(error, Refusal | OSError):
            log.exception("the recordings of %r could not be judged", device)
            problem = f"{error!r:.200}; the host's log has more"
        note = partial(commands.take_problem, group=group, device=device, parts=parts)
        self._host.command(partial(note, problem=problem))
        for part in parts if isinstance(error, DamagedArchive) else ():
            self._archives.delete(part, keeps_others=False)
        if isinstance(error, DamagedArchive | OSError):
            self._retries.append((time.monotonic() + RETRY_SECONDS, partial(note, problem="")))

    def _learn(self, group: str, device: str, parts: tuple[Part, ...]) -> None:
        reader, settings = PartReader(self._archives, device, parts), settings_of(parts[0].reading)
        described = reader.described()
        snapshots = [_kept(learn(blocks, settings)[device]) for blocks in reversed(reader.streams())]
        self._host.command(lambda state: commands.take_learned(state, group, device, parts, described, snapshots))

    def _judge(self, group: GroupView, device: str, parts: tuple[Part, ...], judged_by: JudgedBy) -> None:
        assert group.plan
        plan, settings = as_followed(group.plan, group.own_norms.get(device)), settings_of(parts[0].reading)
        streams = PartReader(self._archives, device, parts).streams(only_dated=True)
        found = [
            each for blocks in streams for each in judge_blocks(blocks, settings, lambda _: plan, keeps_rows=False)
        ]
        judged, row_totals = Rejudged([], []), None
        if any(part.start is not None for part in parts):
            alarms = [alarm for each in found for alarm in each.alarms]
            unplotted = [replace_fields(alarm, excerpt=None) for alarm in alarms[:-_PLOTTED_ALARMS]]
            days = [
                Day.of(f"{RECORDED}-{number:04}", each.channels, stays)
                for number, each in enumerate(found)
                for stays in by_day(each.stays)
            ]
            judged = Rejudged(days, unplotted + alarms[-_PLOTTED_ALARMS:])
        else:
            tables = (each.read_by(group.interpretation).totals.table for each in found)
            row_totals = Totals.added(tables, len(group.channels))._replace(is_timed=found[0].totals.is_timed)
        self._host.command(
            lambda state: commands.take_judged(state, group.name, device, parts, judged_by, judged, row_totals)
        )


def _has_part_in(file: str, state: HostState) -> bool:
    return state.database.has_part_in(file)


def _kept(snapshot: Snapshot) -> KeptSnapshot:
    return KeptSnapshot.decoded(encode_snapshot(snapshot), encode_evidence(snapshot))


def is_replaced(part: Part, new: Part) -> bool:
    """Whether the new part replaces this one, as the same content does.

    Files without dates cannot be laid side by side, so there the name decides.
    """
    return part.id == new.id or (part.start is None and new.start is None and part.name == new.name)
