"""Which channels an alarm is due to, and what they should have read."""

from collections.abc import Container, Sequence

import numpy as np

from modeswarm_edge.judging.layout import State
from modeswarm_edge.judging.recognise import PIECE_BAND, resolved
from modeswarm_edge.protocol.alarms import Blame, Kind
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.model import FleetModel

_MOST_BLAMED = 3


def blame_readings(state: State, channels: Sequence[Channel], known: Container[str]) -> tuple[Kind, list[Blame]]:
    """Blame what is wrong in the worst sample. A relation is blamed only if no reading is.

    The `known` channels were wrong before this alarm began, so they come last.
    """
    norm, width = state.stream["worst_norm"][0], len(channels)
    reading, results, trends = state.worst_sample, state.worst_results, state.worst_trends
    is_over = (np.abs(trends) > 1) & (results * np.sign(trends) > 1) & state.is_watched
    if not is_over.any():
        is_over = (np.abs(results) > 1) & state.is_watched
    is_relation = is_over[width:].any() and not is_over[:width].any()
    first = width * is_relation
    blamed: list[Blame] = []
    for c in np.argsort(-np.abs(results[first : first + width]), kind="stable").tolist():
        if is_over[first + c]:
            tolerance = state.scales[norm, c] / state.tests[norm, c, first + c]
            expected = reading[c] - results[first + c] * tolerance
            blamed.append(Blame(channels[c].name, float(reading[c]), float(expected), float(tolerance)))
    blamed.sort(key=lambda blame: blame.name in known)
    return "relation" if is_relation else "reading", blamed[:_MOST_BLAMED]


def blame_wear(state: State, channels: Sequence[Channel]) -> list[Blame]:
    norm = state.stream["worn_norm"][0]
    wear = (
        np.abs(state.drifts[norm] - state.anchors[norm]) / state.wear_limits[norm] * state.is_watched[: len(channels)]
    )
    levels = state.centres[norm] + state.drifts[norm] * state.scales[norm]
    origins = state.centres[norm] + state.anchors[norm] * state.scales[norm]
    tolerances = state.wear_limits[norm] * state.scales[norm]
    return [
        Blame(channels[c].name, float(levels[c]), float(origins[c]), float(tolerances[c]))
        for c in np.argsort(-wear, kind="stable")[:_MOST_BLAMED].tolist()
        if wear[c] > 1
    ]


def blame_by_pieces(model: FleetModel, reading: np.ndarray) -> tuple[int, list[Blame]]:
    """Return the nearest accepted mode, and the channels that lie outside it. The host judges boards so."""
    pieces = model.baseline
    tolerances = PIECE_BAND * resolved(pieces.centres, pieces.spreads)
    excess = np.abs(reading - pieces.centres) / tolerances
    p = int((excess**2).sum(axis=1).argmin())
    blamed = np.argsort(-excess[p], kind="stable")[: np.clip((excess[p] > 1).sum(), 1, _MOST_BLAMED)]
    figures = np.c_[reading, pieces.centres[p], tolerances[p]].tolist()
    return int(pieces.mode[p]), [Blame(model.channels[c].name, *figures[c]) for c in blamed.tolist()]
