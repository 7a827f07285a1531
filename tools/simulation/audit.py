"""Holds what the host has against what truly happened. A shortfall needs an excuse: a loss that was reported."""

import numpy as np

from modeswarm_edge.protocol.constants import QUARTER
from modeswarm_host.storage.alarms import Wanted
from simulation.machines import GROUP, SPLIT, STEP, Plant
from simulation.world import World

HOUR = 3600.0
_SLACK = 10.0  # seconds in a quarter of an hour, for clocks that are set to within five
_PAST_SECONDS = 10 * 86_400.0  # that are audited again after an edit


def _touches(spans: list[tuple[float, float]], start: float, end: float) -> bool:
    return any(first < end and last > start for first, last in spans)


def audit_names(world: World) -> None:
    modes = world.host.group.registry.modes
    for mode, number in world.mode_ids().items():
        own = modes.get(number)
        world.expect("names and acceptance kept", own and own.title == world.names[mode] and own.is_accepted, mode)
    for pi in world.pis:
        for agent in pi.gateway.agents.values():
            names = set(agent.reporter.following.plan.model.names.values())
            world.expect("names known to the gateways", names >= set(world.names.values()), pi.name)


def audit_history(world: World) -> None:
    """Audit the time since the last audit. The site must be settled."""
    for name, plant in world.plants.items():
        _, end = world.host.state.database.history.extent((GROUP, name)) or (0, 0)
        world.expect("journals delivered", abs(world.now - end) <= 2 * HOUR, (name, world.now - end))
        plant.doubts = [(first, min(last, world.now)) for first, last in plant.doubts]
        _audit_quarters(world, name, plant, plant.audited_until, end)
        _audit_alarms(world, name, plant, end)
        plant.audited_until = end


def audit_past(world: World, split_mode: int | None = None) -> None:
    """Audit the last days after an edit. `split_mode` is that of the rule SPLIT, while it holds."""
    for name, plant in world.plants.items():
        progress = world.host.group.devices[name].progress
        start = max(world.now - _PAST_SECONDS, plant.archived_since, progress.oldest + QUARTER)
        _audit_quarters(world, name, plant, start, world.now - 2 * HOUR, split_mode)


def _audit_quarters(
    world: World, name: str, plant: Plant, start: float, end: float, split_mode: int | None = None
) -> None:
    edges = np.arange(-(-start // QUARTER) * QUARTER, end + 1, QUARTER)
    if len(edges) < 2:
        return
    numbers = world.mode_ids() | ({SPLIT[0]: split_mode} if split_mode else {})
    modes = [*numbers, "fault"]
    places = {number: modes.index(mode) for mode, number in numbers.items()}
    [sums] = world.host.state.hours.sums(world.host.group, [name], edges)
    errors = np.zeros((len(edges) - 1, len(modes)))
    for quarter, number, seconds in sums[["start", "mode", "seconds"]].tolist():
        errors[int((quarter - edges[0]) // QUARTER), places.get(number, -1)] += seconds
    for began, mode, flow in (each for each in plant.intervals if each[0] + STEP > start):
        true = SPLIT[0] if split_mode and mode == "Run" and flow > 40 else mode
        errors[:, modes.index(true)] -= np.diff(edges.clip(began, began + STEP))
    for quarter, own in zip(edges[:-1].tolist(), errors, strict=True):
        if np.abs(own).max() <= _SLACK:
            world.checked["quarters exact"] += 1
        elif _touches(plant.doubts, quarter, quarter + QUARTER):
            world.checked["quarters reported as perhaps misdated, or a clone's"] += 1
        else:
            excused = sum(max(0, min(last, quarter + QUARTER) - max(first, quarter)) for first, last in plant.excuses)
            is_excused = own.max() <= _SLACK and -own.sum() <= excused + _SLACK
            detail = name, f"{(world.now - quarter) / STEP:.0f} steps ago", own.round(), excused
            world.expect("quarters short only by a reported loss", is_excused, detail)


def _audit_alarms(world: World, name: str, plant: Plant, end: float) -> None:
    stored = world.host.state.database.alarms.latest(GROUP, Wanted(device=name, start=plant.audited_until), 10_000)
    starts = np.array([each.alarm.start for each in stored if each.alarm.kind in ("reading", "relation", "mode")])
    for fault in plant.faults:
        span = fault, fault + 10 * STEP
        if plant.audited_until <= fault and span[1] <= end and not _touches(plant.excuses + plant.doubts, *span):
            raised = int(((starts >= span[0]) & (starts <= span[1])).sum())
            world.expect("faults alarmed exactly once", raised == 1, (name, raised, (world.now - fault) / STEP))
    for start in starts[starts >= plant.audited_until].tolist():
        is_true = any(-_SLACK <= start - time <= 2 * STEP for time in plant.fault_times)
        world.expect("alarms true", is_true or _touches(plant.doubts, start - 1, start + 1), name)


def audit_samples(world: World) -> None:
    """Stops the gateways, so that their last snapshots come."""
    for pi in world.pis:
        pi.shut_down(world.now + 20)
    world.host.work(world.now + 20)
    for name, plant in world.plants.items():
        world.expect("host's samples exact", plant.samples == world.host.group.learned.latest[name].samples, name)
