"""What a config asks a gateway to read, and where it keeps its state."""

import hashlib
from pathlib import Path

from msgspec.structs import replace

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.sources.mqtt_wildcards import decided_by_id


def each_source(settings: config.Config) -> list[config.Config]:
    """Return the settings as each source's devices have them."""
    if settings.sources and settings.source != config.Source():
        raise Refusal("the config lists [[sources]], so SOURCE, its flags and [source] must be left out")
    planned = [
        replace(
            settings, source=own, id=own.id, group=own.group or settings.group, learner=own.learner or settings.learner
        )
        for own in map(decided_by_id, settings.sources)
    ]
    return [_with_whole_path(each) for each in planned or [settings]]


def check_ids(settings: config.Config, single_devices: list[config.Config]) -> None:
    for each in single_devices:
        if settings.sources and not each.id:
            raise Refusal(f"the source {each.source.address} is one device, and needs an id")
    if len({(each.group, each.id) for each in single_devices}) < len(single_devices):
        raise Refusal("two sources of one group have the same id; give each its own")


def state_path(settings: config.Config, planned: list[config.Config]) -> Path:
    if settings.id:
        name = topics.level(settings.id)
    elif settings.sources:
        name = "listed-sources"  # whatever they are, so that editing the list loses no device's state
    else:
        name = hashlib.sha256(str(planned[0].source.address).encode()).hexdigest()[:12]
    return Path(settings.state or config.state_home() / "devices" / topics.level(settings.group) / name)


def _with_whole_path(settings: config.Config) -> config.Config:
    address = settings.source.address
    if not address:
        raise Refusal("no source is named; give SOURCE, or set address under [source] in the config file")
    if Path(address).is_file():
        return replace(settings, source=replace(settings.source, address=str(Path(address).resolve())))
    return settings
