"""Puts the findings into words, with what they cost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.stays import DAY, Stays
from modeswarm_edge.protocol.units import shown_unit
from modeswarm_host.findings.causes import Fleet, Peers, roles_of
from modeswarm_host.findings.changes import Shift, find_shifts
from modeswarm_host.findings.habits import Habit, in_one_mode, out_of_step, running_longer, running_share
from modeswarm_host.findings.levels import HOUR, RUNNING_TIME, Levels, levels_of
from modeswarm_host.findings.peers import Comparison, Difference
from modeswarm_host.history.sides import RESTING, RUNNING
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.wording import subject_of

_SIDES = {RESTING: "at rest", RUNNING: "while running"}
_NAMED_CHANNELS = 3
_SAME_CHANGE = 7 * DAY  # as the one that was dismissed, or as a service
_LONG_STOP = 2 * DAY


@dataclass(frozen=True)
class FoundChannel:
    name: str
    expected: float
    actual: float


@dataclass(frozen=True)
class Finding:
    """Describes a lasting `change` of one device since `start`, or a device that is `unlike_peers`.

    `extra_kwh` and `extra_cost` are those so far, and are negative where energy was saved or not made.
    `end` is that of a change which another has followed. `clarity` is how many times its usual scatter it is off.
    """

    kind: Literal["change", "unlike_peers"]
    device: str
    mode: int
    start: float | None
    channels: list[FoundChannel]
    summary: str
    extra_kwh: float | None
    extra_cost: float | None = None
    end: float | None = None
    clarity: float = 0.0


@dataclass(frozen=True)
class FindingsView:
    findings: list[Finding]


def findings_view(group: GroupView, histories: Iterable[tuple[str, Stays]]) -> list[Finding]:
    """Return the findings, the weightiest first: by their energy, and then by how clear they are."""
    fleet, seconds = {}, {}
    for device, stays in histories:
        if sides := levels_of(stays, group.resting):
            fleet[device], seconds[device] = sides, stays.totals
    if not fleet:
        return []
    channels = [Channel(each.name, each.unit) for each in group.channels]
    roles = roles_of(channels, group.knowledge.context_channels, group.power.weights, fleet)
    peers, found, changed_at = Peers(fleet, roles), [], dict[tuple[str, int], float]()
    for device, sides in fleet.items():
        for shifts in find_shifts(device, sides, roles, peers):
            found.append(_change(group, device, shifts, sides))
            for place, day in ((each.place, each.change.day) for each in shifts if each.place is not None):
                changed_at[device, place] = min(day * DAY, changed_at.get((device, place), np.inf))
    if len(fleet) > 2:
        has_changed_use = {each.device for each in found if each.channels[0].name == RUNNING_TIME.name}
        for device, differences in Comparison(fleet, roles).differences(changed_at).items():
            found.append(_unlike(group, channels, device, differences, fleet[device]))
        found += [_habit(group, fleet, *each) for each in out_of_step(fleet) if each[0] not in has_changed_use]
        for device, habit in (*running_longer(fleet), *in_one_mode(seconds)):
            if all(each.device != device for each in found):  # a fault may have become a mode of its own
                found.append(_habit(group, fleet, device, habit))
    price = group.knowledge.price
    priced = (
        replace(each, extra_cost=round(price * each.extra_kwh, 2))
        if price is not None and each.extra_kwh is not None
        else each
        for each in found
        if not _is_known(each, group)
    )
    return sorted(priced, key=lambda each: (-abs(each.extra_kwh or 0), -each.clarity))


def _is_known(finding: Finding, group: GroupView) -> bool:
    """Tell whether the user has dismissed it, or has said that the machine was serviced then."""
    told = [(each.kind, each.device, each.start) for each in group.knowledge.dismissed]
    told += [("change", device, time) for device, time in group.knowledge.services]
    return any(
        (kind, device) == (finding.kind, finding.device) and abs((start or 0) - (finding.start or 0)) <= _SAME_CHANGE
        for kind, device, start in told
    )


def _change(group: GroupView, device: str, shifts: list[Shift], sides: dict[int, Levels]) -> Finding:
    first, levels = shifts[0], sides[shifts[0].side]
    day, ramp_days, until = first.change[:3]
    row = int(np.searchsorted(levels.hours, day * 24))
    start = float(HOUR * levels.hours[row] if first.place is not None else day * DAY)
    end = None if until > first.change.days[-1] else float(until * DAY)
    named = [each for each in shifts if each.side == first.side and (each.place is None) == (first.place is None)]
    parts = [_moved(each, is_over=end is not None) for each in named[:_NAMED_CHANNELS]]
    when = f"since {_date(start)}" if end is None else f"from {_date(start)} to {_date(end)}"
    whose = device if first.place is None else f"{device}, {_SIDES[first.side]}"
    summary = f"{whose}: {when} {_listed(parts)}."
    stop = HOUR * np.diff(levels.hours[max(0, row - 24) : row + 24]).max(initial=0)
    is_step_of_level = first.side == RUNNING and first.place is not None and not ramp_days
    if is_step_of_level and stop >= max(_LONG_STOP, _longest_usual_stop(levels)):
        summary += f" It followed a stop of {stop // DAY:.0f} days."
    return Finding(
        "change",
        device,
        levels.commonest_mode(since=start),
        start,
        [FoundChannel(each.channel.name, each.change.expected, each.change.actual) for each in shifts],
        summary,
        extra_kwh=None if group.power.weights is None else round(sum(each.extra_kwh for each in shifts), 3) + 0,
        end=end,
        clarity=round(first.change.sigmas, 1),
    )


def _moved(shift: Shift, is_over: bool) -> str:
    """Say where a channel is now. The earlier level is named only if the load and the weather have left it alone."""
    change, size = shift.change, shift.change.actual - shift.change.expected
    if change.is_return:
        verb = "was back at" if is_over else "is back at"
    elif change.ramp_days:
        verb = "drifted to" if is_over else "has drifted to"
    else:
        verb = "was at" if is_over else "is at"
    actual, expected = _figure(change.actual, change.expected, shift.channel), _figure(change.expected, change.actual)
    if abs(change.before - change.expected) > abs(size) / 3:
        return f"{subject_of(shift.channel)} {verb} {actual}, where the conditions would give {expected}"
    return f"{subject_of(shift.channel)} {verb} {actual}, {'up' if size > 0 else 'down'} from {expected}"


def _longest_usual_stop(levels: Levels) -> float:
    """Return the length of a stop that is still usual for the machine, such as a weekend."""
    stops = np.sort(np.diff(levels.hours))
    return 1.2 * HOUR * float(stops[-min(len(stops), max(2, len(levels.days) // 20))])


def _unlike(
    group: GroupView, channels: Sequence[Channel], device: str, differences: list[Difference], sides: dict[int, Levels]
) -> Finding:
    weights = group.power.weights
    extra = None if weights is None else sum((e.actual - e.expected) * weights[e.place] * e.hours for e in differences)
    own = [each for each in differences if each.side == differences[0].side]
    own.sort(key=lambda each: weights is None or not weights[each.place])
    parts = []
    for each in own[:_NAMED_CHANNELS]:
        channel, is_higher = channels[each.place], each.actual > each.expected
        is_ratio = each.expected > 0 and 0 <= each.actual < 3 * each.expected and "°" not in shown_unit(channel)
        amount = f"{abs(each.actual / each.expected - 1):.0%} " if is_ratio else ""
        figures = f"{_figure(each.actual, each.expected, channel)} against {_figure(each.expected, each.actual)}"
        parts.append(f"{subject_of(channel)} is {amount}{'higher' if is_higher else 'lower'} ({figures})")
    return Finding(
        "unlike_peers",
        device,
        sides[own[0].side].commonest_mode(),
        None,
        [FoundChannel(channels[each.place].name, each.expected, each.actual) for each in own],
        f"{device}, {_SIDES[own[0].side]}: beside the other machines, {_listed(parts)}.",
        extra_kwh=None if extra is None else round(float(extra), 3),
        clarity=round(max(each.sigmas for each in own), 1),
    )


def _habit(group: GroupView, fleet: Fleet, device: str, habit: Habit) -> Finding:
    kind, mode, expected, actual, extra_kwh = habit
    what = {
        "rests": f"rests in {actual:.0%} of the hours in which most others run",
        "runs": f"runs in {actual:.0%} of the hours in which most others rest",
        "longer": f"runs for {actual:.0%} of the time",
        "mode": f"is in {group.title_of(mode)} for {actual:.0%} of the time",
    }
    summary = f"{device} {what[kind]}, where {expected:.0%} is usual in its group."
    hours = 24 * float(np.median(list(map(running_share, fleet.values())))), 24 * running_share(fleet[device])
    channels = [] if kind == "mode" else [FoundChannel(RUNNING_TIME.name, *hours)]
    extra = None if group.power.weights is None else round(extra_kwh, 3) + 0
    clarity = round(actual / (expected + 0.01), 1)
    return Finding("unlike_peers", device, mode, None, channels, summary, extra, clarity=clarity)


def _date(time: float) -> str:
    moment = datetime.fromtimestamp(time, UTC)
    return f"{moment.day} {moment:%B %Y}"


def _figure(value: float, other: float, channel: Channel | None = None) -> str:
    """Return the value with enough digits to tell it from the other."""
    smaller = max(min(abs(value), abs(other)), abs(value - other) / 10)
    decimals = int(np.clip(-np.floor(np.log10(min(abs(value - other), smaller) / 4 + 1e-12)), 0, 9))
    return f"{value:z,.{decimals}f} {shown_unit(channel) if channel else ''}".strip()


def _listed(parts: list[str]) -> str:
    return ", and ".join(filter(None, ["; ".join(parts[:-1]), parts[-1]]))
