"""The judge's fixed memory: tables that a model and a baseline fill once, and what it keeps of the stream."""

from typing import Any, NamedTuple

import numpy as np

from modeswarm_edge.judging.recognise import PIECE_BAND, reaches, resolved, usual_square
from modeswarm_edge.protocol.baseline import Baseline, Norm, Rhythm
from modeswarm_edge.protocol.model import NO_MODE, FleetModel

_LEAST_EIGENVALUE = 1e-3  # of a correlation matrix, which rounding may have left with none
_PIECES_AT_ONCE = 256
_ROUNDING = 1e-9  # that a distance made of products may have

STREAM = np.dtype(
    [
        ("samples", "i8"),
        ("seconds", "f8"),
        ("piece", "i8"),  # of the model, that was last found the nearest
        ("norm", "i8"),  # that the latest sample was judged by
        ("usual_square", "f8"),  # a sample this near that norm needs no search for another
        ("visit", "i8"),  # the row in `modes` of the latest mode; a sample in no mode ends no visit
        ("visit_seconds", "f8"),
        ("unaccepted", "f8"),  # smoothed score for being in a mode that is not accepted
        ("score", "f8"),
        ("excess", "f8"),  # sum of how far the score has been over 1
        ("excess_samples", "i8"),
        ("excess_seconds", "f8"),
        ("worn_norm", "i8"),
        ("hurried_mode", "i8"),  # the row in `modes` of the one that starts too often
        ("raised", "i8"),  # a bit for each kind of watch
    ]
)
MODE = np.dtype(
    [
        ("id", "i8"),
        ("is_unaccepted", "?"),
        ("longest_stay", "f8"),
        ("shortest_cycle", "f8"),
        ("started_at", "f8"),  # in the stream's seconds
        ("cycle", "f8"),  # smoothed seconds from one start to the next
    ]
)


CONDITION = np.dtype(
    [
        ("channel", "i8"),
        ("low", "f8"),  # both ends are included
        ("high", "f8"),
        ("mode", "i8"),  # the last condition of a rule has its row in `modes`, and the others have NO_MODE
    ]
)


class State(NamedTuple):
    stream: Any  # one STREAM record, in an array
    modes: np.ndarray
    conditions: np.ndarray  # of all the rules, in their order
    # The model's pieces, on the channels that have a say
    counted: np.ndarray  # places of those channels
    gains: np.ndarray
    piece_centres: np.ndarray  # (counted, pieces)
    piece_reaches: np.ndarray
    piece_margins: np.ndarray  # the square of half the way to the nearest piece of another mode
    piece_modes: np.ndarray  # rows in `modes`, or NO_MODE
    distances: np.ndarray  # (pieces,), to work in
    # The norms. A test is a weighted sum of the residuals that passes 1 at its band: each channel has one of its own
    # reading, and then one of its relation to the others.
    centres: np.ndarray  # (norms, channels)
    scales: np.ndarray
    tests: np.ndarray  # (norms, channels, 2 × channels)
    square_weights: np.ndarray  # (norms, channels): with the relation tests, these give the Mahalanobis distance
    penalties: np.ndarray  # (norms,), for being wide or rare
    tracking: np.ndarray
    wear_limits: np.ndarray  # scales of drift that earn a notice
    is_watched: np.ndarray  # (2 × channels,)
    drifts: np.ndarray  # (norms, channels): scales by which each centre has followed the readings
    visited_at: np.ndarray  # (norms,), in the stream's samples
    residuals: np.ndarray  # (channels,), of the latest sample, in scales
    results: np.ndarray  # (2 × channels,), of its tests
    smoothed: np.ndarray


def all_norms(model: FleetModel, baseline: Baseline) -> list[Norm]:
    """A mode that the model has as accepted, and the baseline has not, is judged by the model's pieces."""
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


def build_state(model: FleetModel, baseline: Baseline, norms: list[Norm]) -> State:
    width = len(model.channels)
    ids = sorted({*model.modes.mode.tolist(), *(rule.mode for rule in model.rules)} - {NO_MODE})
    rows = {mode: row for row, mode in enumerate(ids)} | {NO_MODE: NO_MODE}
    piece_modes = np.array([rows[mode] for mode in model.modes.mode.tolist()])
    conditions = [
        (condition.channel, *condition.bounds, rows[rule.mode] if number == len(rule.conditions) else NO_MODE)
        for rule in model.rules
        for number, condition in enumerate(rule.conditions, 1)
    ]
    counted = np.flatnonzero(model.gains > 0)
    stream = np.zeros(1, STREAM)
    stream["visit"] = NO_MODE
    stream["usual_square"] = usual_square(width)
    tables = [_tables_of(norm, baseline) for norm in norms]

    def by_norm(rows: list[np.ndarray], *shape: int) -> np.ndarray:
        return np.array(rows, float).reshape(len(norms), *shape)

    return State(
        stream=stream,
        modes=np.array([_mode_record(mode, baseline, has_norms=bool(norms)) for mode in ids], MODE),
        conditions=np.array(conditions, CONDITION),
        counted=counted,
        gains=model.gains[counted].astype(float),
        piece_centres=np.ascontiguousarray(model.modes.centres[:, counted].T),
        piece_reaches=np.ascontiguousarray(reaches(model).T),
        piece_margins=_margins(model.modes.centres[:, counted], model.gains[counted], piece_modes),
        piece_modes=piece_modes,
        distances=np.zeros(len(piece_modes)),
        centres=by_norm([norm.centre for norm in norms], width),
        scales=by_norm([norm.scale for norm in norms], width),
        tests=by_norm([table.tests for table in tables], width, 2 * width),
        square_weights=by_norm([table.square_weights for table in tables], width),
        penalties=np.array([table.penalty for table in tables], float),
        tracking=by_norm([norm.tracking for norm in norms], width),
        wear_limits=by_norm([np.where(n.wanders, np.inf, n.band / baseline.sensitivity) for n in norms], width),
        is_watched=np.tile(~np.isin(np.arange(width), baseline.context), 2),
        drifts=np.zeros((len(norms), width)),
        visited_at=np.zeros(len(norms)),
        residuals=np.zeros(width),
        results=np.zeros(2 * width),
        smoothed=np.zeros(2 * width),
    )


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
