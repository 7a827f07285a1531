"""Recordings that were dropped on the page. Each is a device, judged again when the modes or the baseline change.

A device's folder holds its file, and `options.json`, which says how to read it.
"""

import logging
import shutil
import threading
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal, Self
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from modeswarm_edge import config
from modeswarm_edge.cli.probe import describe, probe
from modeswarm_edge.errors import Refusal
from modeswarm_edge.judging.stays import summed_by
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.baseline import encode_baseline
from modeswarm_edge.protocol.journal import Batch
from modeswarm_edge.protocol.status import Health, Status, encode_json
from modeswarm_edge.sources.source import Source
from modeswarm_host.fleet.devices import UPLOADED
from modeswarm_host.ingest.messages import decode
from modeswarm_host.replay.labels import judge_blocks
from modeswarm_host.replay.pipeline import learn
from modeswarm_host.replay.reading import RecordingReader
from modeswarm_host.replay.recordings import Recording
from modeswarm_host.runtime import edits
from modeswarm_host.runtime.host import Host
from modeswarm_host.views.group import GroupView

log = logging.getLogger(__name__)

_MOST_STAYS = 50_000  # of a recording; more are summed by the hour
_MOST_ALARMS = 2_000
_LOOK_SECONDS = 0.5


class Options(Struct):
    name: str  # of the file
    timezone: str | None = None
    date_order: str | None = None
    window: int | None = None
    version: Literal[1] = 1

    @property
    def device(self) -> str:
        return Path(self.name.removesuffix(".gz")).stem

    @property
    def stored_name(self) -> str:
        """No part of the user's name for it becomes a path. Of the formats, only gzip is told by its name."""
        return "recording.gz" if self.name.lower().endswith(".gz") else "recording"

    def settings(self, group: str) -> config.Config:
        return config.load(
            group=group, source__timezone=self.timezone, source__date_order=self.date_order, learner__window=self.window
        )


class Uploads:
    """Runs while used as a context manager."""

    def __init__(self, host: Host, folder: Path) -> None:
        self.folder = folder
        self._host = host
        self._judged_by: dict[Path, object] = {}  # for each device's folder, what the answers depended on
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_judging, name="uploads", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(timeout=3)

    def preview(self, group: str, file: Path, options: Options) -> str:
        source = Source(str(file), options.settings(group).source)
        text = describe(probe(source, None, self._stop), source).partition("\n\nTo pin")[0]
        return (
            text if source.clock.is_unix else f"{text}\n\nIt has no dates, so it gives modes, but no hours or alarms."
        )

    def add(self, group: str, file: Path, options: Options) -> None:
        """Moves the file here. It replaces an earlier upload of the same name."""
        device, settings = options.device, options.settings(group)
        view = self._host.view.groups.get(group)
        if view and device in view.devices and view.devices[device].detail != UPLOADED:
            raise Refusal(f'the group has a live device named "{device}"; rename the file')
        with RecordingReader(settings.source) as reader:
            messages, _ = learn(reader, [Recording(device, (file,))], settings)
        if not messages:
            raise reader.refusals[file]
        messages[topics.of_device(group, device, topics.STATUS)] = encode_json(Status(False, Health.FINISHED, UPLOADED))
        messages[topics.of_device(group, device, topics.JOURNAL)] = msgspec.json.encode(Batch(version=1, number=0))
        folder = self._folder_of(group, device)
        folder.mkdir(parents=True, exist_ok=True)
        file.replace(folder / options.stored_name)
        (folder / "options.json").write_bytes(msgspec.json.encode(options))
        received = [decode(topic, payload) for topic, payload in messages.items()]
        self._host.command(lambda state: state.take_messages(received, time.time()))
        self._judged_by.pop(folder, None)

    def remove(self, group: str, devices: Sequence[str]) -> None:
        for device in devices:
            shutil.rmtree(self._folder_of(group, device), ignore_errors=True)

    def _folder_of(self, group: str, device: str) -> Path:
        return self.folder / topics.level(group) / topics.level(device)

    def _keep_judging(self) -> None:
        while not self._stop.wait(_LOOK_SECONDS):
            for folder in [path.parent for path in self.folder.glob("*/*/options.json")]:
                group = self._host.view.groups.get(unquote(folder.parent.name))
                if not group or not group.model or self._stop.is_set():
                    continue
                depends_on = (
                    sorted(group.mode_ids),
                    encode_baseline(group.baseline),
                    group.model.baseline.centres.tobytes(),
                )
                if self._judged_by.get(folder) != depends_on:
                    self._judged_by[folder] = depends_on
                    try:
                        self._judge(folder, group)
                    except Exception:  # it may have been forgotten meanwhile; the others must go on
                        log.exception("%s could not be judged", folder)

    def _judge(self, folder: Path, group: GroupView) -> None:
        assert group.model
        options = msgspec.json.decode((folder / "options.json").read_bytes(), type=Options)
        settings = options.settings(group.name)
        with RecordingReader(settings.source, is_quiet=True) as reader:
            blocks = reader.read([Recording(options.device, (folder / options.stored_name,))])
            devices = list(judge_blocks(blocks, settings, group.model, lambda _: group.baseline, keeps_rows=False))
        for judged in devices:
            if judged.clock.is_unix:
                stays = judged.stays.as_list()
                batch = Batch(
                    version=1,
                    number=0,
                    channels=[channel.name for channel in group.model.channels],
                    stays=stays if len(stays) <= _MOST_STAYS else summed_by(3600, stays),
                    alarms=judged.alarms[-_MOST_ALARMS:],
                    is_whole=True,
                )
                self._host.command(partial(edits.replace_journal, group=group.name, device=options.device, batch=batch))
