"""Simulated streams with known modes, for the tests and the benchmarks."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from modeswarm_edge import config
from modeswarm_edge.agent.device import Device
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.judge import assign
from modeswarm_edge.judging.stays import StayCutter
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.evidence import EVIDENCE, decode_evidence, encode_evidence
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.protocol.snapshot import decode_snapshot, encode_snapshot
from modeswarm_edge.rows.block import Block
from modeswarm_host.alarms import parameters as alarm_parameters
from modeswarm_host.alarms.rhythm import rhythm_of
from modeswarm_host.counting.parameters import DEFAULTS, Parameters
from modeswarm_host.counting.settings import CountSettings
from modeswarm_host.fleet.editing import accept_all
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.planning import as_followed


def centres(modes: int, channels: int, seed: int = 0, gap: float = 10.0) -> np.ndarray:
    """At least `gap` spreads apart."""
    rng, found, reach = np.random.default_rng(seed), np.empty((0, channels)), gap / 2
    while len(found) < modes:
        candidate, reach = rng.uniform(-reach, reach, channels), reach * 1.01
        if (np.linalg.norm(found - candidate, axis=1) >= gap).all():
            found = np.vstack([found, candidate])
    return found


def stream(middles: np.ndarray, dwell: int, seed: int = 0) -> np.ndarray:
    """`dwell` samples of unit noise around each row in turn."""
    return np.random.default_rng(seed).normal(np.repeat(middles, dwell, axis=0))


def names(count: int) -> list[str]:
    return [f"x{c}" for c in range(count)]


def as_csv(rows: np.ndarray, header: Sequence[str] | None = None) -> str:
    lines = [
        ",".join(names(rows.shape[1]) if header is None else header),
        *(",".join(f"{v:.9g}" for v in r) for r in rows.tolist()),
    ]
    return "\n".join(lines).lstrip("\n") + "\n"


def write_csv(path: Path, rows: np.ndarray, header: Sequence[str] | None = None) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(as_csv(rows, header))
    return path


def dated_csv(path: Path, rows: np.ndarray, header: Sequence[str], start: float) -> Path:
    """One row a second, from the Unix time `start`."""
    times = np.datetime_as_string(np.datetime64(int(start), "s") + np.arange(len(rows)), timezone="UTC")
    lines = zip(["time", *times], as_csv(rows, header).splitlines(), strict=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{time},{line}\n" for time, line in lines))
    return path


def learned(rows: np.ndarray, header: Sequence[str] | None = None, **flags: object) -> Device:
    channels = [Channel(name) for name in header or names(rows.shape[1])]
    device = Device(channels, config.load(**flags))
    device.learn(Block.untimed(rows), channels)
    return device


def message(rows: np.ndarray, header: Sequence[str] | None = None, **flags: object) -> bytes:
    """The snapshot of a device that has seen these rows."""
    return encode_snapshot(learned(rows, header, **flags).snapshot())


def messages(rows: np.ndarray, header: Sequence[str] | None = None, **flags: object) -> list[bytes]:
    """The evidence and the snapshot of a device that has seen these rows."""
    snapshot = learned(rows, header, **flags).snapshot()
    return [encode_evidence(snapshot), encode_snapshot(snapshot)]


def fleet(middles: np.ndarray, devices: int = 4, dwell: int = 600, seed: int = 0) -> dict[str, np.ndarray]:
    """Streams of devices that each see only some of the modes."""
    seen = (sorted({*range(d, len(middles), devices), (d + 1) % len(middles)}) for d in range(devices))
    return {f"pump{d}": stream(middles[modes], dwell, seed + d) for d, modes in enumerate(seen)}


def counted(
    devices: Mapping[str, np.ndarray | bytes | list[bytes]],
    group: Group | None = None,
    settings: CountSettings | None = None,
    parameters: Parameters = DEFAULTS,
) -> Group:
    """The group after it has heard these streams, or these messages, and counted."""
    group = group or Group("default")
    for name, given in devices.items():
        payloads = messages(given) if isinstance(given, np.ndarray) else [given] if isinstance(given, bytes) else given
        for payload in payloads:
            decode = decode_evidence if payload.startswith(EVIDENCE.magic) else decode_snapshot
            group.receive(name, decode(payload), payload, 0)
    if settings:
        group.set_count_settings(settings)
    group.finish_count(group.start_count().run(parameters), 0)
    return group


def accepted(
    group: Group, good: Mapping[str, Samples], parameters: alarm_parameters.Parameters = alarm_parameters.DEFAULTS
) -> dict[str, Plan]:
    """Accept all modes, with the limits in time of these samples. Return the plan as each device follows it."""
    accept_all(group, parameters)
    histories = [StayCutter().push(samples, assign(samples.values, group.model())) for samples in good.values()]
    for mode in group.registry.current:
        mode.rhythm = rhythm_of(mode.id, mode.id in group.registry.resting, histories, parameters)
    return {device: as_followed(group.plan(), group.own_norms.get(device)) for device in group.devices}


def journal(header: Sequence[str] = (), stays: Sequence[tuple] = (), alarms: Sequence[Alarm] = (), **more) -> bytes:
    """A batch of version 1, as docs/wire.md shows it. Each stay is a start, an end, a mode and its means."""
    rows = [
        [start, end, mode, end - start, 1, end - start, list(map(float, means))] for start, end, mode, means in stays
    ]
    fields = {"channels": list(header), "stays": rows, "alarms": msgspec.to_builtins(alarms)}
    return json.dumps({"version": 1, "number": 1, **fields, **more}).encode()
