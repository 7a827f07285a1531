"""Which channels an alarm is due to, and what they should have read."""

from collections.abc import Sequence

import numpy as np

from modeswarm_edge.judging.layout import State
from modeswarm_edge.judging.recognise import PIECE_BAND, resolved
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.journal import Blame, Kind
from modeswarm_edge.protocol.model import FleetModel

_MOST_BLAMED = 3


def blame_readings(state: State, channels: Sequence[Channel], reading: np.ndarray) -> tuple[Kind, list[Blame]]:
    """`reading` is the mean of the last few samples. A relation is blamed only if each reading is within its band."""
    norm = state.stream["norm"][0]
    width = len(channels)
    residuals = (reading - state.centres[norm]) / state.scales[norm] - state.drifts[norm]
    results = residuals @ state.tests[norm]
    # Smoothed scores stop at a ceiling, so the reading tells the loudest apart.
    loudness = (np.abs(state.smoothed) + 0.1 * np.abs(results)) * state.is_watched
    is_over = (np.abs(state.smoothed) > 1) & state.is_watched
    is_relation = is_over[width:].any() and not is_over[:width].any()
    first = width * is_relation
    blamed: list[Blame] = []
    for c in np.argsort(-loudness[first : first + width], kind="stable")[:_MOST_BLAMED].tolist():
        if is_over[first + c] or (not blamed and state.is_watched[c]):
            tolerance = state.scales[norm, c] / state.tests[norm, c, first + c]
            expected = reading[c] - results[first + c] * tolerance
            blamed.append(Blame(channels[c].name, float(reading[c]), float(expected), float(tolerance)))
    return "relation" if is_relation else "reading", blamed


def blame_wear(state: State, channels: Sequence[Channel]) -> list[Blame]:
    norm = state.stream["worn_norm"][0]
    wear = np.abs(state.drifts[norm]) / state.wear_limits[norm] * state.is_watched[: len(channels)]
    levels = state.centres[norm] + state.drifts[norm] * state.scales[norm]
    tolerances = state.wear_limits[norm] * state.scales[norm]
    return [
        Blame(channels[c].name, float(levels[c]), float(state.centres[norm, c]), float(tolerances[c]))
        for c in np.argsort(-wear, kind="stable")[:_MOST_BLAMED].tolist()
        if wear[c] > 1
    ]


def blame_by_pieces(model: FleetModel, reading: np.ndarray) -> tuple[int, list[Blame]]:
    """The nearest accepted mode, and the channels that lie outside it. The host judges boards so."""
    pieces = model.baseline
    tolerances = PIECE_BAND * resolved(pieces.centres, pieces.spreads)
    excess = np.abs(reading - pieces.centres) / tolerances
    p = int((excess**2).sum(axis=1).argmin())
    blamed = np.argsort(-excess[p], kind="stable")[: np.clip((excess[p] > 1).sum(), 1, _MOST_BLAMED)]
    figures = np.c_[reading, pieces.centres[p], tolerances[p]].tolist()
    return int(pieces.mode[p]), [Blame(model.channels[c].name, *figures[c]) for c in blamed.tolist()]
