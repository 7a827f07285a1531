"""Lays out the judge's memory: tables that a model and a baseline fill once, and what it keeps of the stream."""

from typing import Any, NamedTuple

import numpy as np

from modeswarm_edge.kernels.blocks import array, record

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


def _floats(*axes: str, spare: float = 0) -> Any:
    return array(np.float64, *axes, spare=spare)


class State(NamedTuple):
    stream: Any = record(STREAM)
    modes: np.ndarray = array(MODE, "modes")
    sample: np.ndarray = _floats("channels")  # that is being judged

    # The model's pieces, on the channels that are used to find the modes
    counted: np.ndarray = array(np.int64, "counted")  # places of those channels
    point: np.ndarray = _floats("counted")  # their values in the sample
    gains: np.ndarray = _floats("counted")
    load_weights: np.ndarray = _floats("counted")
    piece_centres: np.ndarray = _floats("pieces", "counted")
    piece_columns: np.ndarray = _floats("counted", "pieces")  # the same, as a scan of all the pieces wants them
    piece_reaches: np.ndarray = _floats("pieces", "counted", spare=1)
    piece_margins: np.ndarray = _floats("pieces")  # the square of half the way to the nearest piece of another mode
    piece_modes: np.ndarray = array(np.int64, "pieces")  # rows in `modes`, or NO_MODE
    piece_runs: np.ndarray = array(np.bool_, "pieces")  # whether each lies over the load's limit

    # The norms. A test is a weighted sum of the residuals that passes 1 at its band: each channel has one of its own
    # reading, and then one of its relation to the others.
    norm_modes: np.ndarray = array(np.int64, "norms")  # their ids
    centres: np.ndarray = _floats("norms", "channels")
    scales: np.ndarray = _floats("norms", "channels", spare=1)
    tests: np.ndarray = _floats("norms", "channels", "tests")
    square_weights: np.ndarray = _floats("norms", "channels")  # turn the relation tests into the Mahalanobis distance
    penalties: np.ndarray = _floats("norms")  # for being wide or rare
    tracking: np.ndarray = _floats("norms", "channels")
    wear_limits: np.ndarray = _floats("norms", "channels", spare=1)  # scales of drift that earn a notice
    is_watched: np.ndarray = array(np.bool_, "tests")

    # How the norms have followed the stream
    drifts: np.ndarray = _floats("norms", "channels")  # scales by which each centre has followed the readings
    anchors: np.ndarray = _floats("norms", "channels")  # the drifts after a service, from which wear is measured
    relearned: np.ndarray = array(np.int64, "norms")  # its mode's samples since a service; -1 once there are enough
    visited_at: np.ndarray = _floats("norms")  # in the stream's samples

    # A small shift that lasts moves a test's low or high limit out, so that the next fault can be seen.
    slack: np.ndarray = _floats("sides", "tests")  # bands by which it has moved
    shifts: np.ndarray = _floats("sides", "tests")  # the mean result beyond that, in alarm
    shifted_samples: np.ndarray = _floats("sides", "tests")

    # The latest samples
    residuals: np.ndarray = _floats("channels")  # in scales
    results: np.ndarray = _floats("tests")
    former_results: np.ndarray = _floats("tests")  # of the sample before
    smoothed: np.ndarray = _floats("tests")
    trends: np.ndarray = _floats("tests")  # the same, with no ceiling on a sample
    away: np.ndarray = _floats("channels")  # -1 or 1 while a reading lies far below or above its norm
    unrest: np.ndarray = _floats("channels")  # how often each has leapt far out of late; 1 is too often
    calm_at: np.ndarray = array(np.int64, "channels")  # the latest sample of an alarm at which each read as it should
    worst_sample: np.ndarray = _floats("channels")  # since the score last was calm
    worst_results: np.ndarray = _floats("tests")
    worst_trends: np.ndarray = _floats("tests")
