"""Draws up the whole history of judged recordings, for a report."""

from collections.abc import Sequence
from datetime import tzinfo

import numpy as np

from modeswarm_host.replay.hours import axis_of
from modeswarm_host.replay.labels import Judged
from modeswarm_host.views.cycles import rules_of
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.history import HistoryView, Span, history_view

_MOST_SEGMENTS = 6_000  # in a report's timelines, which keeps it small
_MOST_LANES = 100


def whole_history(group: GroupView, devices: Sequence[Judged], zone: tzinfo | None) -> HistoryView:
    axis = axis_of(devices)
    histories = {each.device: each.stays for each in devices if len(each.stays.start)}
    if axis != "dates" and any(each.clock.is_unix for each in devices):  # only some have dates, so all begin at 0
        histories = {
            d: s._replace(start=s.start - s.start.min(), end=s.end - s.start.min()) for d, s in histories.items()
        }
    start = min((stays.start.min() for stays in histories.values()), default=0)
    end = max((stays.end.max() for stays in histories.values()), default=0)
    drawn = list(histories)[:_MOST_LANES]
    stripes = int(np.clip(_MOST_SEGMENTS // max(1, len(drawn)), 100, 3000))
    return history_view(
        group,
        histories.items(),
        rules_of(group, histories),
        Span(float(start), float(max(end, start + 1e-3)), axis, zone),
        drawn,
        stripes,
    )
