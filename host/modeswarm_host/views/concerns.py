"""Says what needs attention, in words."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.alarms import QUIET_KIND, Alarm
from modeswarm_edge.protocol.channels import shared_places
from modeswarm_edge.protocol.status import Health
from modeswarm_host.alarms.norms import is_too_short
from modeswarm_host.fleet.accepting import limits_of
from modeswarm_host.fleet.context import named_among
from modeswarm_host.fleet.group import Group, GroupProblem
from modeswarm_host.views.devices import DeviceView

MOST_CONCERNS = 50
_PROBLEMS = {
    GroupProblem.COUNT_FAILED: "The modes could not be found again, so the last ones stay; see the host's log",
    GroupProblem.PLAN_TOO_LARGE: "The modes are too large to send to the devices; go coarser, or accept fewer",
}


@dataclass(frozen=True)
class Concern:
    """Describes one thing that needs attention.

    `kind` is host, rival, refused, unfamiliar, mismatch, channels, odd, twin, setback, health, old_gateway, offline,
    new_mode, no_baseline, unsure, short_baseline, empty_rule, lost_limit, never_runs, recordings or wear.

    One of the kind channels has those that the device has `lost`, and those that it has `gained`.
    """

    kind: str
    text: str
    device: str | None = None
    mode: int | None = None
    lost: tuple[str, ...] = ()
    gained: tuple[str, ...] = ()


def refusal_concern(address: topics.Address, why: str) -> Concern:
    what = "mode message" if address.kind == topics.MODE else address.kind or "message"
    return Concern("refused", f'A {what} from "{address.device}" was refused: {why}')


def group_concerns(group: Group, devices: Collection[DeviceView], of_devices: Iterable[Concern]) -> list[Concern]:
    """Return the group's concerns, the most pressing first."""
    problems = (Concern("host", text) for problem, text in _PROBLEMS.items() if problem in group.problems)
    with_alarms = {name for name, own in group.open_alarms.items() if any(map(_is_of_the_machine, own))}
    alarmed = (
        each
        for each in devices
        if (each.id in with_alarms and not each.retired) or (each.unfamiliar and each.online is not False)
    )
    unfamiliar = (
        Concern("unfamiliar", _alarm_text(group, each.id), each.id) for each in alarmed if not each.shelved_until
    )
    offline = (
        Concern("offline", f"is offline: {device.detail}".rstrip(": "), device.id)
        for device in devices
        if device.online is False and device.health != Health.FINISHED and not device.shelved_until
    )
    quiet = _wear_concerns(group)
    in_order = problems, unfamiliar, of_devices, _odd_concerns(group), offline, _mode_concerns(group), quiet
    return list(islice(chain(*in_order), MOST_CONCERNS))


def _is_of_the_machine(alarm: Alarm) -> bool:
    return alarm.kind not in (QUIET_KIND, "unjudged")


def _alarm_text(group: Group, device: str) -> str:
    reasons = [
        group.registry.reason_of(alarm) for alarm in group.open_alarms.get(device, []) if _is_of_the_machine(alarm)
    ]
    return f"is in alarm: {'; '.join(reasons)}" if reasons else "has readings unlike any accepted mode"


def _wear_concerns(group: Group) -> Iterator[Concern]:
    for device, alarms in group.open_alarms.items():
        for alarm in alarms:
            if alarm.kind == QUIET_KIND:
                yield Concern("wear", f"shows a {group.registry.reason_of(alarm)}", device)


def _odd_concerns(group: Group) -> Iterator[Concern]:
    text = "sent readings far outside the fleet's range, which are not used to find the modes; check its sensors"
    odd = [group.result.counted[place] for place in group.result.count.odd_devices] if group.result else []
    return (Concern("odd", text, device) for device in odd if device in group.devices)


def device_concerns(group: Group, device: DeviceView) -> Iterator[Concern]:
    if device.id in group.recordings and (problem := group.recordings[device.id].problem):
        yield Concern(
            "recordings", f"has recordings that cannot be judged, so its figures are old: {problem}", device.id
        )
    if not group.has_its_channels(device.id) and (snapshot := group.snapshot_of(device.id)):
        theirs = ", ".join(map(str, snapshot.channels[:12]))
        ours = ", ".join(map(str, group.registry.channels[:12]))
        cure = "give it the same --window and channels, or another group"
        yield Concern(
            "mismatch",
            f"has different channels from the rest of its group: it has {theirs}, but the group has {ours}; {cure}",
            device.id,
        )
    else:
        yield from _channel_concerns(group, device.id)
    record = group.devices[device.id]
    if device.online and (record.keeps_journal or record.verdict) and not record.progress:
        text = (
            "has an older gateway, which follows no edits until it is upgraded; its hours go by the modes that it has"
        )
        yield Concern("old_gateway", text, device.id)
    if record.twin_until or (record.rival_snapshots and not record.behind):
        text = "seems to be the id of two devices, as after a card is cloned; give each its own with --id"
        yield Concern("twin", text, device.id)
    elif record.behind:
        text = "sends snapshots that are older than the host's, as from a restored card; they count if that goes on"
        yield Concern("setback", text, device.id)
    if record.setback:
        before, after, _ = record.setback
        text = f"went back from {before:,} samples to {after:,}: its state was restored, lost or begun afresh"
        yield Concern("setback", text, device.id)
    if device.online and device.health not in (Health.OK, Health.UNKNOWN):
        yield Concern("health", f"is {device.health}: {device.detail}".rstrip(": "), device.id)


def _channel_concerns(group: Group, device: str) -> Iterator[Concern]:
    channels, own = group.registry.channels, group.channels_of(device)
    if own and own != channels and len(places := shared_places(channels, own)) < len(channels):
        lost = tuple(channel.name for place, channel in enumerate(channels) if place not in places)
        if {*lost} <= {*named_among(channels, group.registry.settings.knowledge.context_channels)}:
            return  # context is laid only beside recordings
        gained = tuple(channel.name for place, channel in enumerate(own) if place not in places.values())
        text = f"no longer has {', '.join(lost[:12])}, so its readings get their modes from the other channels"
        text = text if places else f"no longer has {', '.join(lost[:12])}, so its readings are in no mode"
        text += f". It now has {', '.join(gained[:12])}; if that is only a new name, say so" if gained else ""
        yield Concern("channels", text, device, lost=lost, gained=gained)


def _mode_concerns(group: Group) -> Iterator[Concern]:
    if not group.result:
        return
    shares = group.shares.of_modes
    for mode in group.registry.current:
        if mode.rule_name and not shares.get(mode.id):
            yield Concern("empty_rule", f"The rule of {mode.title} holds for none of the readings so far", mode=mode.id)
    resting = group.registry.resting
    if all(mode.id in resting for mode in group.shown_modes) and resting != group.registry.resting_unless_moved:
        yield Concern("never_runs", "Every mode has been moved to rest, so there are no running hours")
    in_force = limits_of(group.registry)
    for limit in group.registry.settings.knowledge.limits:
        if limit not in in_force:
            yield Concern("lost_limit", f'The limit "{limit}" is not watched: there is no such mode or channel')
    if any(mode.baseline for mode in group.registry.comparable):
        if (worth := group.registry.worth) and worth.needs_attention:
            yield Concern("short_baseline", worth.sentence.removesuffix("."))
        for mode in group.shown_modes:
            if not mode.is_accepted:
                yield Concern("new_mode", f"{mode.title} is not accepted; accept it if it is normal", mode=mode.id)
            elif mode.norms and is_too_short(sum(norm.samples for norm in mode.norms), len(mode.channels)):
                text = f"{mode.title} was accepted on too few samples to trust its alarms; accept it again later"
                yield Concern("short_baseline", text, mode=mode.id)
    else:
        yield Concern("no_baseline", "Accept the modes that are normal, and anything else will raise an alarm")
    if group.result.count.unsure and not (group.result.count.level or group.registry.settings.modes):
        yield Concern("unsure", "The number of modes is unsure; answer a few questions to settle it")
