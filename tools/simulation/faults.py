"""What can go wrong. Most faults overlap freely. Those whose report is checked begin from a mended site."""

import copy
import shutil

from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_host.storage import backups
from simulation.audit import audit_history, audit_names
from simulation.machines import GROUP, HEADERS, STEP, Pi, Server
from simulation.operating import incident_noted, live_past_split, recording_uploaded, rule_edited
from simulation.world import World


def gateway_killed_between_writes(world: World) -> None:
    world.rng.choice(world.pis).disk.steps_until_cut = world.rng.randrange(8)


def gateway_without_power(world: World) -> None:
    pi = world.rng.choice(world.pis)
    if pi.gateway and (pi.folder / "running").exists():
        told = world.logbook.count("broken off")
        world.later(
            lambda: world.expect("power cuts reported", pi.gateway is None or world.logbook.count("broken off") > told)
        )
    world.keep_down(pi)


def gateway_restarted(world: World) -> None:
    pi = world.rng.choice(world.pis)
    if pi.gateway:
        pi.shut_down(world.now + 20)


def host_killed_between_writes(world: World) -> None:
    world.host.disk.steps_until_cut = world.rng.randrange(6)


def host_without_power(world: World) -> None:
    world.keep_down(world.host)


def broker_restarted(world: World) -> None:
    world.broker.crash(keeps_retained=world.rng.random() < 0.5)
    world.later(lambda: setattr(world.broker, "is_up", True), most_steps=4)


def link_cut(world: World) -> None:
    pi = world.rng.choice(world.pis)
    pi.is_cut_off = True
    world.later(lambda: setattr(pi, "is_cut_off", False), most_steps=20)


def message_lost(world: World) -> None:
    world.broker.mishaps.append("lost")


def message_late(world: World) -> None:
    world.broker.mishaps.append("late")


def message_repeated(world: World) -> None:
    world.broker.mishaps.append("repeated")


def disk_full(world: World) -> None:
    disk = world.rng.choice([world.host, *world.pis]).disk
    disk.is_full = True
    world.later(lambda: setattr(disk, "is_full", False))


def gateway_clock_jumped(world: World) -> None:
    pi = world.rng.choice(world.pis)
    pi.clock_error = world.rng.choice([-1.7e9, -86_400, -3600, 3600, 3e7])
    world.later(lambda: setattr(pi, "clock_error", 0.0), most_steps=12)


def host_clock_jumped(world: World) -> None:
    """For seconds, as when a time server errs."""
    world.host.clock_error = world.rng.choice([-1.7e9, -3600, 60 * 86_400, 6e8])
    world.converse(world.now + 5)
    world.converse(world.now + 10)


def second_host(world: World) -> None:
    intruder = Server(world.folder / f"host-{world.rng.getrandbits(32)}", world.broker)
    intruder.boot(world.now)
    world.intruders.append(intruder)
    world.later(lambda: (intruder.lose_power(), world.intruders.remove(intruder)), most_steps=4)


def modes_renamed(world: World) -> None:
    world.settle()
    audit_names(world)
    world.name_modes()


def card_restored(world: World) -> None:
    """From the image that the last such fault took of it."""
    pi = world.rng.choice(world.pis)
    image = pi.folder.with_suffix(".image")
    world.settle()
    pi.lose_power()
    if not image.exists():
        shutil.copytree(pi.folder, image)
        return
    shutil.rmtree(pi.folder)
    image.rename(pi.folder)
    _note_lost_archive(world, pi)
    _learn_what_it_resumes(world, pi)


def pi_replaced(world: World) -> None:
    pi = world.rng.choice(world.pis)
    world.settle()
    pi.lose_power()
    shutil.rmtree(pi.folder)
    _note_lost_archive(world, pi)
    _learn_what_it_resumes(world, pi)
    world.settle()
    audit_names(world)


def channels_changed(world: World) -> None:
    """The logger renames a channel and changes the order, or drops a channel, or has them all again."""
    pi, header = world.rng.choice(world.pis), world.rng.choice(HEADERS)
    world.settle()
    pi.shut_down(world.now + 20)
    for plant in pi.plants.values():
        plant.header = header
    _learn_what_it_resumes(world, pi)
    world.settle()
    audit_names(world)


def _note_lost_archive(world: World, pi: Pi) -> None:
    for name, plant in pi.plants.items():
        _, confirmed_until = world.host.state.database.history.extent((GROUP, name), of_feed=True) or (0, 0)
        plant.excuses.append((confirmed_until, world.now))
        plant.archived_since = world.now


def _learn_what_it_resumes(world: World, pi: Pi) -> None:
    """A gateway starts afresh unless its stream has all the channels of its checkpoint."""
    for name, plant in pi.plants.items():
        folder = StateFolder(pi.folder) if len(pi.plants) == 1 else StateFolder(pi.folder).of_device(GROUP, name)
        checkpoint = folder.load()
        is_resumed = checkpoint and {each.name for each in checkpoint.source.channels} <= {*plant.header.values()}
        plant.samples = plant.saved_samples = checkpoint.samples if is_resumed else 0


def card_cloned(world: World) -> None:
    world.settle()
    pi = world.rng.choice(world.pis)
    folder = world.folder / f"clone-{world.rng.getrandbits(32)}"
    shutil.copytree(pi.folder, folder)
    plants = {name: copy.copy(plant) for name, plant in pi.plants.items()}
    for plant in plants.values():
        plant.intervals, plant.rows, plant.faults, plant.excuses, plant.doubts = [], [], [], [], []
    world.clones.append(clone := Pi(pi.name, plants, folder, world.broker))
    began = world.now
    for _ in range(10):
        world.step()
    twins = {concern.device for concern in world.host.state.view().groups[GROUP].concerns if concern.kind == "twin"}
    world.expect("clones reported", twins >= set(plants), twins)
    clone.lose_power()
    world.clones.clear()
    for plant in pi.plants.values():
        plant.doubts.append((began - 12 * STEP, world.now + 12 * STEP))


def _lose_database(world: World, how) -> None:
    world.settle()
    audit_history(world)
    world.notes.clear()
    world.host.lose_power()
    how(world.host.folder)
    if world.rng.random() < 0.5:  # as the embedded broker does
        world.broker.crash(keeps_retained=False)
        world.broker.is_up = True
    world.host.boot(world.now)


def database_lost(world: World) -> None:
    told = world.logbook.count("group %r: %s")
    _lose_database(world, shutil.rmtree)
    world.settle()
    world.expect("lost databases reported", world.logbook.count("group %r: %s") > told)


def database_damaged(world: World) -> None:
    """The host starts from the copy that the last such fault made."""
    folder = world.host.folder
    if (folder / backups.OWN_COPY).exists():
        _lose_database(world, lambda _: (folder / backups.DATABASE).write_bytes(b"noise" * 1000))
        world.expect("damaged databases reported", "damaged" in world.host.restoration)
    world.settle()
    backups.copy_database(folder / backups.DATABASE, folder / backups.OWN_COPY)


WEIGHTS = {
    gateway_killed_between_writes: 80,
    gateway_without_power: 40,
    gateway_restarted: 30,
    host_killed_between_writes: 40,
    host_without_power: 20,
    broker_restarted: 30,
    link_cut: 60,
    message_lost: 200,
    message_late: 180,
    message_repeated: 180,
    disk_full: 50,
    gateway_clock_jumped: 40,
    host_clock_jumped: 20,
    second_host: 20,
    modes_renamed: 6,
    card_restored: 10,
    card_cloned: 4,
    pi_replaced: 3,
    channels_changed: 6,
    recording_uploaded: 8,
    rule_edited: 4,
    live_past_split: 6,
    incident_noted: 6,
    database_lost: 4,
    database_damaged: 6,
}
