"""What an operator does on the page, amid the faults: uploads, edits, and notes on incidents."""

from dataclasses import replace
from datetime import UTC, datetime

from modeswarm_host.core import edits, incidents
from modeswarm_host.counting.settings import Rule
from modeswarm_host.fleet.recordings import Reading
from modeswarm_host.readings.uploads import Upload
from modeswarm_host.storage.alarms import Wanted
from simulation.audit import audit_history, audit_names, audit_past
from simulation.machines import GROUP, SPLIT
from simulation.world import World

_MOST_PARTS = 2


def recording_uploaded(world: World) -> None:
    """An export of a live device's latest rows, which must add no hour and no alarm. An older one is removed."""
    world.settle()
    name, plant = world.rng.choice(list(world.plants.items()))
    rows = plant.rows[-60:-1]  # the last row's step is not over
    if len(rows) < 5:
        return
    path = world.folder / "export.csv"
    lines = (f"{datetime.fromtimestamp(time, UTC):%FT%TZ},{flow},{amps}" for time, flow, amps in rows)
    path.write_text("\n".join(["time,flow,amps", *lines]))
    uploads = world.host.uploads
    if len(parts := uploads.parts_of(GROUP, name)) == _MOST_PARTS:
        uploads._set_parts(GROUP, name, parts[1:])
    uploads._add(Upload(GROUP, name, path.name, Reading(), path))
    world.host.work(world.now)
    world.recount()
    world.settle()
    group = world.host.view.groups[GROUP]
    world.expect("uploads judged", not group.unjudged and not group.unlearned, name)
    audit_history(world)


def rule_edited(world: World) -> None:
    """A rule that agrees with the count comes or goes, which must move no hour."""
    world.settle()
    rule = Rule(world.names["Idle"], "flow < 25")
    if not _toggle(world, rule):  # a name that was given to the rule has gone with it
        world.name_modes()
    world.settle()
    audit_names(world)


def live_past_split(world: World) -> None:
    """A rule that cuts a mode's samples in two comes and goes. The gateways' past follows it, amid other faults."""
    world.settle()
    audit_history(world)
    _toggle(world, Rule(*SPLIT))
    [mode] = [mode for mode in world.host.group.registry.current if mode.title == SPLIT[0]]
    edits.edit_mode(world.host.state, GROUP, mode.id, accepted=True)
    world.broker.mishaps += world.rng.choices(["lost", "late", "repeated"], k=10)
    world.rng.choice([world.host, *world.pis]).disk.steps_until_cut = world.rng.randrange(8)
    for _ in range(3):
        world.step()
    world.settle()
    audit_past(world, split_mode=mode.id)
    _toggle(world, Rule(*SPLIT))
    world.settle()
    audit_past(world)


def _toggle(world: World, rule: Rule) -> bool:
    """Add the rule, or remove the one with its condition. Return whether it was added."""
    rules = world.host.group.registry.settings.knowledge.rules
    others = tuple(each for each in rules if each.when != rule.when)
    wanted = (*rules, rule) if others == rules else others
    edits.tell_knowledge(world.host.state, GROUP, lambda old: replace(old, rules=wanted))
    world.recount()
    return others == rules


def incident_noted(world: World) -> None:
    world.settle()
    state = world.host.state
    found = incidents.incidents(state, GROUP, Wanted(), 20_000).incidents
    listed = incidents.alarms(state, GROUP, Wanted(), 20_000)
    grouped = sorted(number for each in found for number in each.alarms)
    world.expect("alarms in one incident each", grouped == sorted(each.id for each in listed.alarms + listed.notices))
    notes = {each.note for each in listed.alarms + listed.notices + listed.withdrawn}
    world.expect("notes kept", notes >= world.notes, world.notes - notes)
    if unnoted := [each for each in found if not each.note]:
        note = f"seen at {world.now}"
        edits.edit_alarms(state, GROUP, world.rng.choice(unnoted).alarms, acknowledged=True, note=note, normal=None)
        world.notes.add(note)
