"""Holds the thresholds that shape a baseline. tools/alarms_bench.py moves each; docs/alarms.md has the result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    slow_sigmas: float = 2.0  # a band, for the variation that smoothing does not remove
    noise_sigmas: float = 6.0  # and for noise, which has a new chance at every sample
    rim: float = 1.2  # a band reaches at least so many times as far as any prototype that it was made from
    samples_a_channel: float = 80.0  # that one norm needs; a mode with more has several
    ridge: float = 0.03  # the share of each variance that no relation may explain
    finest: float = 0.02  # of a channel's spread over all the modes: no norm is thinner
    wander_margin: float = 0.03  # of its reading, by which a channel that wanders is widened
    drift_margin: float = 3.0  # and spreads, if it also moves smoothly, as the weather does
    least_wander: float = 0.1  # that such a channel is taken to have
    sudden: float = 0.3  # the suddenness from which a channel does not move smoothly
    wander_speed: float = 5.0  # times as fast as it wandered in the baseline, a channel is followed
    wear_speed: float = 0.3  # scales in the length of the baseline, by which any channel is followed
    widening_step: float = 0.25  # by which a baseline that fails its own test is widened, up to four times
    irregular: float = 10.0  # times its usual stay, above which a mode's longest sets no limit
    stay_factor: float = 3.0  # times the longest stay, or the quickest cycle, before that is far too long or quick


DEFAULTS = Parameters()
