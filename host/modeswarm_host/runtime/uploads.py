"""Recordings that were dropped on the page. One thread adds, removes, learns and judges them, a job at a time.

All of a device's recordings are read as one stream, just as `replay --one-device` reads them. So the figures depend
on which files there are, and not on the order in which they came.
"""

import logging
import queue
import shutil
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from msgspec.structs import replace as replace_fields

from modeswarm_edge.errors import Refusal
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.stays import summed_by
from modeswarm_edge.protocol.baseline import with_own_norms
from modeswarm_edge.protocol.channels import places_of
from modeswarm_edge.protocol.evidence import encode_evidence
from modeswarm_edge.protocol.snapshot import encode_snapshot
from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.fleet.changes import Rejudged
from modeswarm_host.fleet.kept import KeptSnapshot
from modeswarm_host.fleet.recordings import Part, Reading
from modeswarm_host.history.periods import Stretch
from modeswarm_host.replay.labels import judge_blocks
from modeswarm_host.replay.merging import DeviceBlock
from modeswarm_host.replay.pipeline import learn
from modeswarm_host.replay.samples import DeviceSamples, only_within, samples_of
from modeswarm_host.runtime import parts as commands
from modeswarm_host.runtime.host import Host
from modeswarm_host.runtime.part_reader import PartReader, settings_of
from modeswarm_host.storage import upload_files
from modeswarm_host.views.group import GroupView

log = logging.getLogger(__name__)
T = TypeVar("T")

_MOST_PARTS = 5_000  # of a device
_MOST_STAYS = 200_000  # of a device's recordings; more are summed by the hour
_PLOTTED_ALARMS = 2_000  # a device's latest, which keep their readings
_MOST_HELD_VALUES = 50_000_000  # in memory, for plots and trials
_LOOK_SECONDS = 0.05


class Upload(NamedTuple):
    group: str
    device: str
    name: str  # of the file
    reading: Reading
    file: Path


class Uploads:
    """Runs while used as a context manager."""

    def __init__(self, host: Host, state_folder: Path) -> None:
        self.folder = state_folder / upload_files.RECORDINGS
        self._host = host
        self._cache = state_folder / "parsed"
        self._reader = PartReader(self.folder, self._cache)
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future]] = queue.SimpleQueue()
        self._stop = threading.Event()
        self._samples: dict[Hashable, DeviceSamples | None] = {}  # the latest that were asked for

    def __enter__(self) -> Self:
        shutil.rmtree(self._cache, ignore_errors=True)
        self._thread = self._host.threads.start("uploads", self._keep_working)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(timeout=3)
        shutil.rmtree(self._cache, ignore_errors=True)

    def add(self, upload: Upload) -> Future[Part]:
        """Moves the file here."""
        return self._submit(partial(self._add, upload))

    def remove(self, group: str, device: str, part_id: str) -> Future[None]:
        def remove() -> None:
            kept = tuple(part for part in self.parts_of(group, device) if part.id != part_id)
            self._set_parts(group, device, kept)

        return self._submit(remove)

    def forget(self, group: str, devices: Sequence[str], action: Callable[[Any], None]) -> Future[None]:
        """`action` has the host forget these devices. Then their files are deleted."""

        def forget() -> None:
            gone = [part for device in devices for part in self.parts_of(group, device)]
            self._host.command(action)
            self._delete(gone)

        return self._submit(forget)

    def samples(self, group: GroupView, device: str) -> DeviceSamples | None:
        """All of its recordings', with the model's channels. None if it has none, or too many to hold."""
        parts, channels = group.parts.get(device), group.model.channels if group.model else ()
        if not parts or sum(part.rows for part in parts) * len(channels) > _MOST_HELD_VALUES * (
            parts[0].reading.window or 1
        ):
            return None
        key = group.name, device, parts, channels

        def load() -> DeviceSamples | None:
            found = list(samples_of(self._dated_blocks(device, parts), settings_of(parts[0].reading).learner, channels))
            whole = (
                found[0]._replace(
                    samples=Samples(*map(np.concatenate, zip(*(each.samples for each in found), strict=True)))
                )
                if found
                else None
            )
            held = [*self._samples.items(), (key, whole)][::-1]
            sizes = accumulate(each.samples.values.size if each else 1 for _, each in held)
            self._samples = dict(
                [pair for pair, size in zip(held, sizes, strict=True) if size <= _MOST_HELD_VALUES][::-1]
            )
            return whole

        return self._samples.get(key) or self._submit(load).result()

    def learn_within(
        self, group: GroupView, periods: Sequence[Stretch], exceptions: Sequence[Stretch]
    ) -> dict[str, Summary]:
        """What each device with dated recordings would have learned from this time alone."""

        def learn_each() -> dict[str, Summary]:
            summaries = {}
            for device, parts in group.parts.items():
                if group.model and any(part.start is not None for part in parts):
                    blocks = only_within(self._dated_blocks(device, parts), periods, exceptions)
                    for snapshot in learn(blocks, settings_of(parts[0].reading)).values():
                        if places := places_of(group.model.channels, snapshot.channels):
                            summaries[device] = snapshot.summary.of_channels(places)
            return summaries

        return self._submit(learn_each).result()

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

    def _add(self, upload: Upload) -> Part:
        group, device = upload.group, upload.device
        before = self.parts_of(group, device)
        if len(before) >= _MOST_PARTS:
            raise Refusal(f'"{device}" has {_MOST_PARTS:,} recordings, which is the limit; join some into one file')
        digest = upload_files.digest_of(upload.file)
        file = upload_files.store(self.folder, upload.file, group, device, digest)
        new = Part(digest, upload.name, file, upload.reading, added_at=time.time())
        try:
            [new] = self._reader.describe(device, [new])
            if not all(part.rows for part in before):  # an upgrade has just found them
                before = self._reader.describe(device, before)
            kept = [part for part in before if not is_replaced(part, new)]
            parts = self._reader.describe(device, [*kept, new])
            self._set_parts(group, device, parts)
        except Refusal:
            if new.file not in [part.file for part in self.parts_of(group, device)]:
                self._delete([new])
            raise
        if not before:  # so that a new device is whole when its upload is answered
            self._learn(group, device, parts)
        return parts[-1]

    def _set_parts(self, group: str, device: str, parts: tuple[Part, ...]) -> None:
        before = self.parts_of(group, device)
        self._host.command(partial(commands.set_parts, group=group, device=device, parts=parts))
        self._delete([part for part in before if part.file not in [kept.file for kept in parts]])

    def _delete(self, parts: Sequence[Part]) -> None:
        for part in parts:
            self._reader.forget(part)
            upload_files.delete(self.folder, part)

    def _work_on(self, group: GroupView) -> bool:
        """Learns or judges one device. Returns whether there was one."""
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
            if not isinstance(error, Refusal):
                log.exception("the recordings of %r could not be judged", device)
            problem = str(error) if isinstance(error, Refusal) else f"{error!r:.200}; the host's log has more"
            self._host.command(
                partial(commands.take_problem, group=group.name, device=device, parts=parts, problem=problem)
            )
        return True

    def _learn(self, group: str, device: str, parts: tuple[Part, ...]) -> None:
        described = self._reader.describe(device, parts)
        [snapshot] = learn(self._reader.blocks(device, parts), settings_of(parts[0].reading)).values()
        kept = KeptSnapshot.decoded(encode_snapshot(snapshot), encode_evidence(snapshot))
        self._host.command(lambda state: commands.take_learned(state, group, device, parts, described, kept))

    def _dated_blocks(self, device: str, parts: tuple[Part, ...]) -> Iterator[DeviceBlock]:
        """Or all, if none has dates."""
        has_dates = any(part.start is not None for part in parts)
        return (each for each in self._reader.blocks(device, parts) if each.origin.clock.is_unix or not has_dates)

    def _judge(self, group: GroupView, device: str, parts: tuple[Part, ...], judged_by: Hashable) -> None:
        assert group.model
        has_dates = any(part.start is not None for part in parts)
        blocks, baseline = (
            self._dated_blocks(device, parts),
            with_own_norms(group.baseline, group.own_norms.get(device)),
        )
        settings = settings_of(parts[0].reading)
        [found] = judge_blocks(blocks, settings, group.model, lambda _: baseline, keeps_rows=False)
        judged, row_totals = Rejudged([], []), None
        if has_dates:
            stays = found.stays.as_list()
            unplotted = [replace_fields(alarm, excerpt=None) for alarm in found.alarms[:-_PLOTTED_ALARMS]]
            judged = Rejudged(
                stays if len(stays) <= _MOST_STAYS else summed_by(3600, stays),
                alarms=unplotted + found.alarms[-_PLOTTED_ALARMS:],
            )
        else:
            row_totals = found.totals
        self._host.command(
            lambda state: commands.take_judged(state, group.name, device, parts, judged_by, judged, row_totals)
        )


def is_replaced(part: Part, new: Part) -> bool:
    """The same content is read anew. Files without dates cannot be laid side by side, so the name decides."""
    return part.id == new.id or (part.start is None and new.start is None and part.name == new.name)
