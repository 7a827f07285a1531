import json
import os
import re
import subprocess
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from modeswarm_edge import config
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.snapshot import decode_snapshot
from modeswarm_edge.sources.notices import describe_fields, notices
from modeswarm_edge.sources.source import Source
from programs import ROOT, Process, listening


class Agent(Process):
    """`modeswarm-edge run` as the device pump1, quick to publish and to checkpoint."""

    def __init__(self, folder, source, url, *flags, toml="", state="state", **options):
        self.state = folder / state
        settings = folder / f"{state}.toml"
        settings.write_text(f"checkpoint_interval = 0.1\npublish.interval = 0.2\npublish.heartbeat = 0.2\n{toml}")
        flags = "--broker", url, "--id", "pump1", "--state", self.state, "--config", settings, *flags
        log = next(path for n in count() if not (path := folder / f"agent-{n}.log").exists())
        super().__init__(log, "modeswarm-edge", "run", source, *flags, stdin=subprocess.PIPE, text=True, **options)

    def feed(self, text):
        self.child.stdin.write(text)
        self.child.stdin.flush()

    def finish(self):
        self.child.stdin.close()
        return self.child.wait(120)


@pytest.fixture
def agent(tmp_path, keep):
    def start(*arguments, environment=None, **options):
        return keep(Agent(tmp_path, *arguments, env=os.environ | (environment or {}), **options))

    return start


class Pump:
    """What the broker has passed on of pump1."""

    def __init__(self, heard):
        self._heard = heard

    def _latest(self, kind):
        return self._heard.get(topics.of_device("default", "pump1", kind))

    @property
    def snapshot(self):
        return decode_snapshot(self._latest("snapshot"))

    @property
    def samples(self):
        return self.snapshot.samples if self._latest("snapshot") else 0

    def says(self, kind="status"):
        return json.loads(self._latest(kind) or "{}")


@pytest.fixture
def watch(keep):
    return lambda broker: Pump(keep(listening(broker, "#"))[1])


@pytest.fixture
def saved(tmp_path):
    """Saves the content as a file, and reads it with these [source] settings."""

    def read(content, name="sensor.csv", **settings):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        loaded = config.load(**{f"source__{key}": value for key, value in settings.items()})
        source = Source(str(tmp_path / name), loaded.source)
        blocks = [block.only_usable() for block in source if block.usable.any()]
        return SimpleNamespace(
            source=source,
            names=[channel.name for channel in source.channels],
            rows=np.vstack([block.rows for block in blocks]).tolist(),
            times=np.concatenate([block.times for block in blocks]),
            elapsed=np.concatenate([block.elapsed for block in blocks]),
            said="\n".join([*describe_fields(source), *(notice.text for notice in notices(source))]),
        )

    return read


@pytest.fixture
def example(tmp_path):
    """The config on a page of the docs, with one text replaced, one line left out, and flags."""

    def load(page, text=("", ""), without="\0", **flags):
        [block] = re.findall(r"^```toml\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
        lines = [line for line in block.replace(*text).splitlines() if not line.startswith(without)]
        (tmp_path / "example.toml").write_text("\n".join(lines))
        return config.load(tmp_path / "example.toml", **flags)

    return load
