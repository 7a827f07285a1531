"""One seeded run: a site is set up, suffers faults, and is audited."""

import logging
import random
import secrets
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from simulation.audit import audit_history, audit_names, audit_samples
from simulation.disk import fallible_disks
from simulation.faults import WEIGHTS
from simulation.world import START, Logbook, World


class Outcome(NamedTuple):
    faults: Counter[str]
    checked: Counter[str]
    days: float
    errors: list[str]


def simulate(faults: int, seed: int) -> Outcome:
    """Every kind of fault comes at least once."""
    logbook, ids = Logbook(), random.Random(seed)
    random.seed(seed)  # the pacing's jitter
    with (
        tempfile.TemporaryDirectory() as folder,
        fallible_disks(),
        patch.object(logging.getLogger(), "handlers", [logbook]),
        patch.multiple(secrets, randbits=ids.getrandbits, token_hex=lambda size: ids.randbytes(size).hex()),
    ):
        world = World(Path(folder), seed, logbook)
        world.begin()
        schedule = [*WEIGHTS, *world.rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=faults - len(WEIGHTS))]
        world.rng.shuffle(schedule)
        for fault in schedule:
            fault(world)
            for _ in range(world.rng.randrange(4)):
                world.step()
        world.settle()
        audit_names(world)
        audit_history(world)
        audit_samples(world)
        world.host.lose_power()
    names = Counter(fault.__name__.replace("_", " ") for fault in schedule)
    return Outcome(
        names, world.checked, (world.now - START) / 86_400, [f"seed {seed}, {each}" for each in world.errors]
    )
