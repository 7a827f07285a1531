"""Fills the judge's tables from a model and a baseline."""

from typing import NamedTuple

import numpy as np

from modeswarm_edge.judging.layout import State
from modeswarm_edge.judging.recognise import PIECE_BAND, reaches, resolved, usual_square
from modeswarm_edge.kernels.blocks import allocate
from modeswarm_edge.protocol.baseline import Baseline, Norm, Rhythm
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.model import FleetModel

_LEAST_EIGENVALUE = 1e-3  # of a correlation matrix, which rounding may have left with none
_PIECES_AT_ONCE = 256
_ROUNDING = 1e-9  # that a distance made of products may have


def all_norms(model: FleetModel, baseline: Baseline) -> list[Norm]:
    """Return the norms of all the accepted modes.

    A mode that the model has as accepted, and the baseline has not, is judged by the model's pieces.
    """
    pieces = model.baseline
    if not len(pieces.mode):
        return []
    width = len(model.channels)
    band = np.full(width, PIECE_BAND)
    covered = {norm.mode for norm in baseline.norms} | set(baseline.unaccepted)
    return baseline.norms + [
        Norm(int(mode), 1.0, centre, scale, band, band, np.zeros(width), np.ones(width, bool), correlation=None)
        for mode, centre, scale in zip(
            pieces.mode, pieces.centres, resolved(pieces.centres, pieces.spreads), strict=True
        )
        if mode not in covered
    ]


def build_state(model: FleetModel, baseline: Baseline, norms: list[Norm]) -> tuple[np.ndarray, State]:
    """Return the block, and Python's view of the arrays in it."""
    width = len(model.channels)
    ids = sorted({*model.modes.mode.tolist(), *(rule.mode for rule in model.rules)} - {NO_MODE})
    rows = {mode: row for row, mode in enumerate(ids)} | {NO_MODE: NO_MODE}
    piece_modes = np.array([rows[mode] for mode in model.modes.mode.tolist()])
    counted = np.flatnonzero(model.gains > 0)
    sizes = {"counted": len(counted), "pieces": len(piece_modes), "norms": len(norms), "modes": len(ids)}
    block, state = allocate(State, channels=width, tests=2 * width, sides=2, **sizes)
    state.stream["visit"] = NO_MODE
    state.stream["usual_square"] = usual_square(width)
    state.modes[:] = [_mode_record(mode, baseline, has_norms=bool(norms)) for mode in ids]
    state.counted[:] = counted
    state.gains[:] = model.gains[counted]
    state.piece_centres[:] = model.modes.centres[:, counted]
    state.piece_columns[:] = state.piece_centres.T
    state.piece_reaches[:] = reaches(model)
    state.piece_margins[:] = _margins(model.modes.centres[:, counted], model.gains[counted], piece_modes)
    state.piece_modes[:] = piece_modes
    if (load := model.load) and len(set(runs := load.runs_at(model.modes.centres))) == 2:
        state.load_weights[:], state.piece_runs[:] = np.take(load.weights, counted), runs
        state.stream["rest_limit"], state.stream["is_difference"] = load.limit, load.is_difference
    state.is_watched[:] = np.tile([place not in baseline.context for place in range(width)], 2)
    for row, norm in enumerate(norms):
        state.centres[row] = norm.centre
        state.scales[row] = norm.scale
        state.tests[row], state.square_weights[row], state.penalties[row] = _tables_of(norm, baseline)
        state.tracking[row] = norm.tracking
        state.wear_limits[row] = np.where(norm.wanders, np.inf, norm.band / baseline.sensitivity)
    return block, state


def _margins(centres: np.ndarray, gains: np.ndarray, modes: np.ndarray) -> np.ndarray:
    points = (centres - centres[0]) * gains
    lengths = (points**2).sum(axis=1)
    margins = np.empty(len(points))
    for start in range(0, len(points), _PIECES_AT_ONCE):
        some = slice(start, start + _PIECES_AT_ONCE)
        squares = (1 - _ROUNDING) * (lengths[some, None] + lengths) - 2 * points[some] @ points.T
        margins[some] = squares.min(axis=1, initial=np.inf, where=modes[some, None] != modes) / 4
    return margins


def _mode_record(mode: int, baseline: Baseline, has_norms: bool) -> tuple:
    rhythm = baseline.rhythms.get(mode, Rhythm())
    longest_stay = rhythm.longest_stay / np.sqrt(baseline.sensitivity) or np.inf
    shortest_cycle = rhythm.shortest_cycle * np.sqrt(baseline.sensitivity)
    return mode, has_norms and mode in baseline.unaccepted, longest_stay, shortest_cycle, -np.inf, 4 * shortest_cycle


class _Tables(NamedTuple):
    tests: np.ndarray
    square_weights: np.ndarray
    penalty: float


def _tables_of(norm: Norm, baseline: Baseline) -> _Tables:
    own = np.eye(len(norm.centre))
    precision = own.copy()
    log_volume = 2 * np.log(norm.scale).sum()
    if norm.correlation is not None:
        eigenvalues, axes = np.linalg.eigh(norm.correlation)
        eigenvalues = np.maximum(eigenvalues, _LEAST_EIGENVALUE)
        precision = (axes / eigenvalues) @ axes.T
        log_volume += np.log(eigenvalues).sum()
        context = sorted(set(baseline.context))
        correlation = (axes * eigenvalues) @ axes.T
        # What the context explains of a reading is not held against it.
        own[context] -= np.linalg.solve(correlation[np.ix_(context, context)], correlation[context])
    square_weights = np.sqrt(precision.diagonal()) * norm.relation_band / baseline.sensitivity
    return _Tables(
        tests=np.hstack([own * baseline.sensitivity / norm.band, precision / square_weights]),
        square_weights=square_weights,
        penalty=log_volume - 2 * np.log(norm.samples),
    )
