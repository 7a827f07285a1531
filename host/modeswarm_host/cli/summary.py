"""Sums up a replay as the object that `--json` prints."""

from typing import Any

from modeswarm_host.history.periods import Grouping
from modeswarm_host.replay.hours import axis_of
from modeswarm_host.replay.questions import QuestionsView
from modeswarm_host.replay.results import Results
from modeswarm_host.views.cuts import CutView, cut_views
from modeswarm_host.views.group import GroupView

_OFFERED_CUTS = 3


def summary(results: Results, by: Grouping | None, questions: QuestionsView) -> dict[str, Any]:
    replay, view = results.replay, results.view
    assert view.count
    return {
        "modes": view.count.modes,
        "confidence": view.count.confidence,
        "unsure": view.count.unsure,
        "edited": view.count.edited,
        "plausible": view.count.plausible,
        "group": view.name,
        "devices": len(view.devices),
        "not_pooled": [device.id for device in view.devices.values() if not device.pooled],
        "samples": view.samples,
        "rejected": replay.refused_lines,
        "bytes_published": replay.bytes_published,
        "shares_of": "rows" if axis_of(results.devices) == "rows" else "time",
        "channels": view.channels,
        "channels_without_say": view.count.channels_without_say,
        "details": view.modes,
        "usage": results.usage(by),
        "running": results.running(by),
        "shifts": results.shifts() if by == "shift" else [],
        "runs_where": view.count.runs_where,
        "findings": results.findings,
        "questions": questions.questions,
        "programmes": results.cycles.programmes,
        "by": by,
        "timezone": view.timezone,
        "cycles": results.cycles.cycles,
        "cycle_pause": results.cycles.pause,
        "resting_mode": results.cycles.resting_mode,
        "rests_in_gaps": results.cycles.rests_in_gaps,
        "energy": view.energy_account(cure='--energy "NAME" says which.'),
        "balance": results.balance,
        "unknown": [{"device": own.device, **each._asdict()} for own in results.devices for each in own.unknown],
    }


def offered_cuts(view: GroupView) -> list[CutView]:
    """Return the places at which a mode could be split. Only the JSON has them, and they are slow to find."""
    return cut_views(view)[:_OFFERED_CUTS] if view.count and view.count.unsure else []
