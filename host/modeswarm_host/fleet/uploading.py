"""What uploads do to a group: its parts change, then they are learned, and then they are judged."""

import zlib
from collections.abc import Hashable

from msgspec.structs import replace

from modeswarm_edge.protocol.baseline import Baseline, encode_baseline
from modeswarm_edge.protocol.model import FleetModel
from modeswarm_host.fleet.changes import Rejudged
from modeswarm_host.fleet.devices import UPLOADED, DeviceRecord
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.kept import KeptSnapshot
from modeswarm_host.fleet.recordings import Part, Recordings


def set_parts(group: Group, device: str, parts: tuple[Part, ...]) -> None:
    group.devices.setdefault(device, DeviceRecord(UPLOADED, has_feed=False))
    before = group.recordings.pop(device, Recordings())
    if parts:
        group.recordings[device] = Recordings(parts, before.snapshot)
    else:
        group.changes.rejudged[device] = Rejudged([], [])
        group.shares.forget(device)
        group.recount_for_user()
    group.changes.devices.add(device)
    group.changes.recordings.add(device)


def take_learned(group: Group, device: str, parts: tuple[Part, ...], snapshot: KeptSnapshot, now: float) -> None:
    group.recordings[device] = Recordings(parts, snapshot, is_learned=True)
    if not group.devices[device].has_feed:
        group.devices[device].seen_at = now
    group.changes.devices.add(device)
    group.changes.recordings.add(device)
    group.recount_for_user()


def take_judged(group: Group, device: str, judged_by: Hashable, judged: Rejudged) -> None:
    group.recordings[device].judged_by = judged_by
    if group.devices[device].has_feed and judged.stays:  # only the feed can tell that an alarm is still on
        end = max(stay.end for stay in judged.stays)
        judged = judged._replace(alarms=[replace(a, end=end) if a.end is None else a for a in judged.alarms])
    elif not group.devices[device].has_feed:
        group.open_alarms[device] = [alarm for alarm in judged.alarms if alarm.end is None]
    group.changes.rejudged[device] = judged
    group.changes.views.add(device)


def unlearned(group: Group) -> list[str]:
    recordings = group.recordings.items()
    return [device for device, own in recordings if own.parts and not own.is_learned and not own.problem]


def unjudged(group: Group, model: FleetModel | None, baseline: Baseline) -> dict[str, Hashable]:
    """The devices whose recordings must be judged again, each with all that the answers will depend on."""
    if not model or not group.recordings:
        return {}
    checksum = zlib.crc32(encode_baseline(baseline)[:-4] + model.baseline.centres.tobytes())
    shared = model.fingerprint, checksum, model.limits
    keys = {
        device: (
            shared,
            _checksum_of(group.own_norms.get(device)),
            str(model.services.get(device)),
            group.devices[device].has_feed,
        )
        for device in group.recordings
    }
    recordings = group.recordings.items()
    return {
        device: keys[device]
        for device, own in recordings
        if own.parts and not own.problem and own.judged_by != keys[device]
    }


def _checksum_of(norms: Baseline | None) -> int:
    return zlib.crc32(b"".join(norm.centre.tobytes() for norm in norms.norms)) if norms else 0
