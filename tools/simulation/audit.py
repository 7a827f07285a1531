"""Holds what the host has against what truly happened. A shortfall needs an excuse: a loss that was reported."""

from collections import Counter

import numpy as np

from modeswarm_host.history.usage import seconds_by_mode
from modeswarm_host.storage.alarms import Wanted
from simulation.machines import GROUP, NAMED, STEP, Plant
from simulation.world import World

HOUR = 3600.0
_SLACK = 30.0  # seconds in an hour, for clocks that are set to within five


def _touches(spans: list[tuple[float, float]], start: float, end: float) -> bool:
    return any(first < end and last > start for first, last in spans)


def audit_names(world: World) -> None:
    modes = world.host.group.registry.modes
    for mode, number in world.mode_ids().items():
        own = modes.get(number)
        world.expect("names and acceptance kept", own and own.title == world.names[mode] and own.is_accepted, mode)
    for pi in world.pis:
        for agent in pi.gateway.agents.values():
            names = set(agent.reporter.watch.model.names.values())
            world.expect("names known to the gateways", names >= set(world.names.values()), pi.name)


def audit_history(world: World) -> None:
    """On a settled site, of the time since the last audit."""
    for pi in world.pis:
        for name, plant in pi.plants.items() if not pi.is_old else ():
            _, end = world.host.state.database.history.extent(GROUP, name) or (0, 0)
            world.expect("journals delivered", abs(world.now - end) <= 2 * HOUR, (name, world.now - end))
            plant.doubts = [(first, min(last, world.now)) for first, last in plant.doubts]
            _audit_hours(world, name, plant, np.arange(-(-plant.audited_until // HOUR) * HOUR, end + 1, HOUR))
            _audit_alarms(world, name, plant, end)
            plant.audited_until = end


def _audit_hours(world: World, name: str, plant: Plant, edges: np.ndarray) -> None:
    if len(edges) < 2:
        return
    stays = world.host.state.hours.stays(world.host.group, name, edges[0], edges[-1])
    mode_of = {number: mode for mode, number in world.mode_ids().items()}
    found = {mode: np.zeros(len(edges) - 1) for mode in (*NAMED, "fault")}
    for number, seconds in seconds_by_mode(stays, edges).items():
        found[mode_of.get(number, "fault")] += seconds
    steps = Counter((start // HOUR * HOUR, mode) for start, mode in plant.intervals if start >= edges[0])
    for place, hour in enumerate(edges[:-1].tolist()):
        errors = [found[mode][place] - STEP * steps[hour, mode] for mode in found]
        if max(map(abs, errors)) <= _SLACK:
            world.checked["hours exact"] += 1
        elif _touches(plant.doubts, hour, hour + HOUR):
            world.checked["hours reported as perhaps misdated, or a clone's"] += 1
        else:
            excused = sum(max(0, min(last, hour + HOUR) - max(first, hour)) for first, last in plant.excuses)
            is_excused = max(errors) <= _SLACK and -sum(errors) <= excused + _SLACK
            detail = name, f"{(world.now - hour) / STEP:.0f} steps ago", np.round(errors), excused
            world.expect("hours short only by a reported loss", is_excused, detail)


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
        uploaded = sum(part.rows for part in world.host.uploads.parts_of(GROUP, name))
        counted = world.host.group.snapshots[name].samples
        world.expect("host's samples exact", plant.samples <= counted <= plant.samples + uploaded, name)
