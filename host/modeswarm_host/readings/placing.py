"""Offers a file the group and the machine that it fits, and the way in which that group's files are read."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from modeswarm_edge.parsing.names import is_unnamed, is_value
from modeswarm_edge.protocol.channels import Channel, renamed, shared_places
from modeswarm_edge.protocol.roles import Told
from modeswarm_edge.protocol.units import unit_in_name
from modeswarm_host.views.group import GroupView

_MONTHS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?|nov(ember)?|dec(ember)?"
)
_DATE = re.compile(
    rf"(?<![a-z])({_MONTHS}|(q|kw|week)\d\d?)(?![a-z])|(?<!\d)(\d\d[-.]){{0,2}}20\d\d([-_.]?\d\d){{0,2}}(?!\d)"
)
_NEXT_FILE_SECONDS = 3 * 86_400


def fits(group: GroupView, channels: Sequence[Channel]) -> bool:
    """Whether the file has most of the group's channels."""
    own = group.interpretation.channels
    return 2 * len(shared_places(own, renamed(tuple(channels), group.knowledge.renamed_channels))) > len(own)


def told_by(group: GroupView, device: str) -> Told:
    """Return how the device's next file is read.

    A column gets the name that it was given before, unless its own says nothing, and so may be another sensor's.
    Another machine's column keeps a name that has a unit, since that may have been wrong on one machine only.
    """
    told = group.knowledge.told.beside(group.interpretation.channels)
    names: dict[str, str] = {}
    for owner in sorted(group.parts, key=lambda owner: owner == device):
        for part in group.parts[owner]:
            given = part.reading.options.get("rename", {})
            names |= {old: new for old, new in given.items() if owner == device or not unit_in_name(old)}
    names = {old: new for old, new in names.items() if not (is_value(old) or is_unnamed(old))}
    return Told(told.roles, told.units, names)


def fitting_group(groups: Iterable[GroupView], channels: Sequence[Channel]) -> str:
    return next((group.name for group in groups if group.devices and fits(group, channels)), "")


def fitting_device(group: GroupView, name: str, start: float | None) -> str:
    """Return the device whose files are named alike, but for a date; or the only one, if this file follows on."""
    alike = [
        device for device, parts in group.parts.items() if any(_undated(part.name) == _undated(name) for part in parts)
    ]
    ends = [part.end for parts in group.parts.values() for part in parts if part.end]
    if not alike and len(group.devices) == 1 and ends and start and 0 <= start - max(ends) < _NEXT_FILE_SECONDS:
        alike = list(group.devices)
    return alike[0] if len(alike) == 1 else ""


def _undated(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", _DATE.sub(" ", Path(name.removesuffix(".gz")).stem.casefold()))
