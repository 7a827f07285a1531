"""Makes a group's plan: all that its gateways and its uploads are judged by."""

import zlib
from collections.abc import Mapping
from dataclasses import replace

from modeswarm_edge.protocol.baseline import decode_baseline, encode_baseline, with_own_norms
from modeswarm_edge.protocol.envelope import checksum
from modeswarm_edge.protocol.model import FleetModel
from modeswarm_edge.protocol.plan import Plan
from modeswarm_host.fleet.accepting import accepted_outline, baseline_of, limits_of
from modeswarm_host.fleet.modes import ModeRegistry
from modeswarm_host.fleet.shapes import pieces_of


def model_of(registry: ModeRegistry) -> FleetModel:
    """Return the model as it is sent. The registry must have a labelling."""
    assert registry.labelling
    accepted = {mode.id: outline for mode in registry.comparable if (outline := accepted_outline(mode))}
    names = {mode.id: mode.title for mode in registry.current}
    model = registry.labelling.model(names, pieces_of(accepted, len(registry.labelling.channels)))
    services: dict[str, list[float]] = {}
    for device, time in registry.settings.knowledge.services:
        services.setdefault(device, []).append(time)
    return replace(model, limits=tuple(limits_of(registry).values()), services=services)


def plan_of(registry: ModeRegistry, own_norms: Mapping[str, bytes]) -> Plan:
    """Return the plan as it is sent. `own_norms` are the messages of the devices that have any."""
    assert registry.labelling
    model, baseline, edit = model_of(registry), baseline_of(registry), registry.labelling.edit
    checksums = {device: checksum(own_norms[device]) for device in sorted(own_norms)}
    energy, told = registry.settings.knowledge.energy, registry.settings.knowledge.told
    roles = sorted(told.roles.items())  # they decide the energy too
    decisive = edit, checksum(encode_baseline(baseline)), model.limits, model.services, checksums, energy, roles
    judging = zlib.crc32(repr(decisive).encode() + model.baseline.centres.tobytes()) or 1
    unnamed = tuple(mode.id for mode in registry.current if not (mode.name or mode.rule_name))
    return Plan(model, baseline, registry.owner, edit, judging, checksums, energy, told, unnamed)


def as_followed(plan: Plan, own_norms: bytes | None) -> Plan:
    """Return the plan as a gateway has it: with the rounding of the wire, and with its device's own norms."""
    baseline = with_own_norms(
        decode_baseline(encode_baseline(plan.baseline)), decode_baseline(own_norms) if own_norms else None
    )
    return replace(plan, model=plan.model.as_received(), baseline=baseline)
