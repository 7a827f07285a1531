"""Stores the learner's state for checkpoints and pickles, and restores it.

The stored names are declared here, apart from the arrays in `state`, so those can be renamed or laid out anew.
Changing what is stored takes a new version and a step in `_MIGRATIONS`.
"""

from collections.abc import Callable, Mapping

import numpy as np

from modeswarm_edge.learner.state import State, allocate

Arrays = Mapping[str, np.ndarray]

_RECORD_FIELDS = {
    "swarm": "capacity stream learns_scale lifetime spread_factor fading samples rejected size extent births winner "
    "is_timed stretch stretch_doublings stretch_samples comovements "
    "next_shrink next_rescale max_force error deviation nursery",
    "channels": "origin gain last changed_at changes brief_changes least_change log_changes unrest leap "
    "anchor reach moves sudden_moves travel",
    "particles": "weight leaps seconds starves_at radius degree",
    "links": "to force",
}
_PLAIN_ARRAYS = "mean variance position lightness cost hops stretches comovement"


def _views(state: State) -> dict[str, np.ndarray]:
    """Return the view of each stored array in the running state."""
    views = {name: getattr(state, name) for name in _PLAIN_ARRAYS.split()}
    for table, fields in _RECORD_FIELDS.items():
        columns = state.channels._asdict() if table == "channels" else getattr(state, table)
        views |= {f"{table}.{field}": columns[field] for field in fields.split()}
    return views


def _from_version_1(arrays: Arrays) -> Arrays:
    """Split version 1's records into one plain array for each field, and add the evidence of time as zeros."""
    plain = dict(arrays)
    for table in ("swarm", "channels", "particles", "links"):
        records = plain.pop(table)
        plain |= {f"{table}.{field}": records[field] for field in records.dtype.names or ()}
    added = (
        "swarm.is_timed swarm.stretch swarm.stretch_doublings swarm.stretch_samples swarm.comovements "
        "channels.anchor channels.reach channels.moves channels.sudden_moves channels.travel "
        "particles.seconds hops stretches comovement"
    )
    return plain | dict.fromkeys(added.split(), np.array(0))


_MIGRATIONS: dict[int, Callable[[Arrays], Arrays]] = {1: _from_version_1}
VERSION = len(_MIGRATIONS) + 1


def store(state: State) -> dict[str, np.ndarray]:
    return {"version": np.array(VERSION)} | {name: view.copy() for name, view in _views(state).items()}


def restore(arrays: Arrays) -> tuple[np.ndarray, State]:
    """Return a new block of memory, and the view of it, filled from the arrays of any version."""
    version = int(arrays.get("version", 1))
    if version > VERSION:
        raise ValueError(f"the learner's state has version {version}, and this release reads up to {VERSION}")
    for step in range(version, VERSION):
        arrays = _MIGRATIONS[step](arrays)
    slots, neighbours = arrays["links.to"].shape
    block, state = allocate(n_channels=len(arrays["channels.gain"]), capacity=slots, neighbours=neighbours)
    for name, view in _views(state).items():
        view[:] = arrays[name]
    return block, state
