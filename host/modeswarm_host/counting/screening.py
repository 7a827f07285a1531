"""Sets aside what must not shape the count: stray readings, and the wild ones of a device gone wrong."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.counting.parameters import Parameters


class Screening(NamedTuple):
    kept: list[np.ndarray]  # for each device, a flag for each prototype
    odd_devices: list[int]


def weighted_by_time(summary: Summary) -> Summary:
    """Weigh the prototypes by their time.

    A sensor that reports on change sends one sample for a long rest, which must not pass for a stray reading.
    """
    if not summary.evidence or not summary.evidence.seconds.any():
        return summary
    by_time = summary.evidence.seconds * (summary.weights.sum() / summary.evidence.seconds.sum())
    weights = np.where(by_time > 2 * summary.weights, by_time, summary.weights)
    return summary._replace(weights=weights, leaps=summary.leaps * summary.weights / weights)


def screen(summaries: Sequence[Summary], parameters: Parameters) -> Screening:
    kept = [~_strays(summary, parameters) for summary in summaries]
    middles, reaches = np.array([_middle_and_reach(summary, parameters) for summary in summaries]).swapaxes(0, 1)
    middle = np.median(middles, axis=0)
    # A channel on which most devices stand still says nothing of what is wild.
    reach = np.quantile(reaches, 0.5, axis=0, method="lower")
    reach = np.where(reach > 0, np.maximum(reach, np.median(np.abs(middles - middle), axis=0)), np.inf)
    blurs = np.array([_blur(summary, flags, reach) for summary, flags in zip(summaries, kept, strict=True)])

    odd_devices = []
    for device, summary in enumerate(summaries):
        is_far = (np.abs(summary.prototypes - middle) > parameters.wild_reaches * reach).any(axis=1) & kept[device]
        weight = summary.weights[is_far].sum()
        is_enough = weight >= min(parameters.rare_samples, parameters.min_share * summary.weights.sum())
        if not weight or (is_enough and _blur(summary, is_far, reach) < 1):  # a mode that lies far off
            continue
        odd_devices.append(device)
        kept[device] = kept[device] & ~is_far
        # Wild readings take prototypes from the good ones, which may then span several modes.
        if _blur(summary, kept[device], reach) > parameters.loudest_device * np.median(blurs) and len(summaries) > 2:
            kept[device][:] = False
    if not any(flags.any() for flags in kept):
        return Screening([np.ones(len(summary.weights), bool) for summary in summaries], odd_devices=[])
    return Screening(kept, odd_devices)


def _strays(summary: Summary, parameters: Parameters) -> np.ndarray:
    """Find the prototypes that the stream leaps to and leaves at once, in a stream that otherwise stays where it is."""
    is_fleeting = summary.leaps > 0.5
    leap_share = summary.leaps @ summary.weights / summary.weights.sum()
    if leap_share <= parameters.stray_share:
        return is_fleeting
    # A logger's code for a missing value may come more often than a glitch, but is always the same number.
    repeats_one_value = ((summary.spreads == 0) & (summary.jitters > 0)).any(axis=1) & (summary.weights >= 2)
    return is_fleeting & repeats_one_value & (leap_share <= 2 * parameters.leaping_share)


def _middle_and_reach(summary: Summary, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
    """Return the range in which a device's usual readings lie."""
    shares = summary.weights / summary.weights.sum()
    order = np.argsort(summary.prototypes, axis=0)
    cumulative = np.cumsum(shares[order], axis=0)
    channels = np.arange(order.shape[1])
    ends = (
        order[(cumulative >= end).argmax(axis=0), channels] for end in (parameters.min_share, 1 - parameters.min_share)
    )
    low, high = (summary.prototypes[rows, channels] for rows in ends)
    return (low + high) / 2, (high - low) / 2


def _blur(summary: Summary, chosen: np.ndarray, reach: np.ndarray) -> float:
    """Return how wide these prototypes are, against the range of the usual readings, on their widest channel."""
    weights = summary.weights[chosen]
    return float((weights @ summary.spreads[chosen] / reach).max() / weights.sum()) if chosen.any() else 0.0
