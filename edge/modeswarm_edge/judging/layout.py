"""The judge's fixed memory: tables that a model and a baseline fill once, and what it keeps of the stream."""

from typing import Any, NamedTuple

import numpy as np

from modeswarm_edge.kernels.blocks import record, size, view
from modeswarm_edge.kernels.marks import expanded

STREAM = np.dtype(
    [
        ("samples", "i8"),
        ("seconds", "f8"),
        ("rest_limit", "f8"),  # of the load; a sample over it runs
        ("is_difference", "i8"),  # the load is one, and no sum of sizes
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
        ("worst_loudness", "f8"),  # of `worst_sample`
        ("worst_norm", "i8"),
        ("worst_mode", "i8"),
        ("causes_since", "i8"),  # the sample from which the alarm of the readings has had its present causes
        ("worn_norm", "i8"),
        ("hurried_mode", "i8"),  # the row in `modes` of the one that starts too often
        ("raised", "i8"),  # a bit for each kind of watch
        ("former_norm", "i8"),  # that the sample before was judged by
        ("home", "i8"),  # the norm of the latest sample that was plainly within one
        ("progress", "f8"),  # of the sample before, on its way from there to another mode, from 0 to 1
    ]
)
MODE = np.dtype(
    [
        ("id", "i8"),
        ("is_unaccepted", "i8"),
        ("longest_stay", "f8"),
        ("shortest_cycle", "f8"),
        ("started_at", "f8"),  # in the stream's seconds
        ("cycle", "f8"),  # smoothed seconds from one start to the next
    ]
)


# One side of one test. A small shift that lasts moves its limit out, so that the next fault can be seen.
SIDE = np.dtype(
    [
        ("slack", "f8"),  # bands by which it has moved
        ("shift", "f8"),  # the mean result beyond that, in alarm
        ("shifted_samples", "f8"),
    ]
)


class State(NamedTuple):
    stream: Any  # one STREAM record
    modes: np.ndarray
    relearned: np.ndarray  # for each norm, its mode's samples since a service, until there are enough; then -1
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
    trends: np.ndarray  # the same, with no ceiling on a sample
    worst_sample: np.ndarray  # (channels,), since the score last was calm
    worst_results: np.ndarray
    worst_trends: np.ndarray
    sides: np.ndarray  # (2 × channels, 2): of each test, the low one and the high one
    anchors: np.ndarray  # (norms, channels): the drifts after a service, from which wear is measured
    norm_modes: np.ndarray  # (norms,): their ids
    calm_at: np.ndarray  # (channels,): the latest sample of an alarm at which each read as it should
    load_weights: np.ndarray  # (counted,)
    piece_runs: np.ndarray  # (pieces,): whether each lies over the load's limit
    former_results: np.ndarray  # (2 × channels,), of the sample before
    away: np.ndarray  # (channels,): -1 or 1 while a reading lies far below or above its norm
    unrest: np.ndarray  # (channels,): how often each has leapt far out of late; 1 is too often


class Sizes(NamedTuple):
    channels: int
    counted: int
    pieces: int
    norms: int
    modes: int


@expanded
def unpack(block: Any) -> State:
    width, counted, pieces, norms = size(block, 0), size(block, 1), size(block, 2), size(block, 3)
    return State(
        record(block, 0, STREAM),
        view(block, 1, (size(block, 4),), MODE),
        view(block, 2, (norms,), np.int64),
        view(block, 3, (counted,), np.int64),
        view(block, 4, (counted,), np.float64),
        view(block, 5, (counted, pieces), np.float64),
        view(block, 6, (counted, pieces), np.float64),
        view(block, 7, (pieces,), np.float64),
        view(block, 8, (pieces,), np.int64),
        view(block, 9, (pieces,), np.float64),
        view(block, 10, (norms, width), np.float64),
        view(block, 11, (norms, width), np.float64),
        view(block, 12, (norms, width, 2 * width), np.float64),
        view(block, 13, (norms, width), np.float64),
        view(block, 14, (norms,), np.float64),
        view(block, 15, (norms, width), np.float64),
        view(block, 16, (norms, width), np.float64),
        view(block, 17, (2 * width,), np.bool_),
        view(block, 18, (norms, width), np.float64),
        view(block, 19, (norms,), np.float64),
        view(block, 20, (width,), np.float64),
        view(block, 21, (2 * width,), np.float64),
        view(block, 22, (2 * width,), np.float64),
        view(block, 23, (2 * width,), np.float64),
        view(block, 24, (width,), np.float64),
        view(block, 25, (2 * width,), np.float64),
        view(block, 26, (2 * width,), np.float64),
        view(block, 27, (2 * width, 2), SIDE),
        view(block, 28, (norms, width), np.float64),
        view(block, 29, (norms,), np.int64),
        view(block, 30, (width,), np.int64),
        view(block, 31, (counted,), np.float64),
        view(block, 32, (pieces,), np.bool_),
        view(block, 33, (2 * width,), np.float64),
        view(block, 34, (width,), np.int64),
        view(block, 35, (width,), np.float64),
    )
