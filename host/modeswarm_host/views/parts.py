"""Presents the parts of a device's history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from modeswarm_host.fleet.recordings import Part


@dataclass(frozen=True)
class PartView:
    """Describes an uploaded file, or the live feed, whose id is "live".

    `start` and `end` are null where there are no dates.

    `unknown` has the longest stretches of unknown time: the start, the end and the cause of each.
    `shared_with` are the group's other devices that have a part in the same file. `balance` has that file's books.
    """

    device: str
    id: str
    name: str
    start: float | None
    end: float | None
    rows: int | None
    added_at: float | None
    notices: Sequence[str] = ()
    unknown: Sequence[tuple[float, float, str]] = ()
    shared_with: Sequence[str] = ()
    balance: Sequence[str] = ()


@dataclass(frozen=True)
class PartsView:
    parts: list[PartView]


def part_views(device: str, parts: Sequence[Part], owners: Mapping[str, Sequence[str]]) -> list[PartView]:
    """Describe a device's parts.

    Return the views of a device's recordings. `owners` are the devices that have a part in each file.
    """
    return [
        PartView(
            device,
            each.id,
            each.name,
            each.start,
            each.end,
            each.rows,
            each.added_at,
            each.notices,
            each.unknown,
            [other for other in owners[each.file] if other != device],
            each.balance,
        )
        for each in parts
    ]
