"""Holds every threshold that shapes the count. tools/counting.py moves each one; docs/counting.md has the result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    # What is set aside (screening.py)
    stray_share: float = 0.015  # of samples that are leaps, up to which a leap is a glitch and not the stream's habit
    wild_reaches: float = 100.0  # of the usual range, beyond which a reading is wild
    loudest_device: float = 4.0  # times the median device's weight, or blur, that one device may have

    # Which channels have a say (channels.py)
    min_suddenness: float = 0.2  # share of its movement that a switching channel makes in jumps
    level_width: float = 0.45  # share of its spread that a channel fills, below which it stays on levels

    # The common scale (pooling.py)
    jitters_a_unit: float = 4.0  # a channel's unit, so that a quiet channel counts for more than a noisy one
    dither: float = 0.6  # converter steps of blur, so that the steps of a coarse sensor are not modes
    leaping_share: float = 0.04  # of samples that are leaps, above which they count as independent
    restlessness: float = 0.85  # above which a stream has no order in time, and its hops are not used

    # The search for candidates (density.py)
    particles: int = 250
    swarm_steps: int = 20
    swarms: int = 5  # that vote, at most
    neighbour: int = 5  # the distance to this neighbour is the local scale
    sharp_radii: float = 16.0  # a heavy prototype's local scale is at most so many of its own radii
    kernel_width: float = 0.5  # local scales
    particle_reach: float = 0.1  # local scales that a particle may stray from its best place
    same_peak: float = 0.25  # local scales within which two peaks are one

    # The valley test (valley.py, tree.py)
    min_depth: float = 0.5  # log of the lower peak over the floor, where a valley begins to count
    empty_depth: float = 3.5  # at which a valley counts however few visits prove it
    flat_depth: float = 1.2  # below which a dip in a long band is no valley
    band_ratio: float = 16.0  # of the variance along a cluster to that across it, which makes it a band
    bandwidth: float = 0.35  # spreads of smoothing along the line
    looks: float = 12.0  # independent samples that one prototype counts as, at most
    small_sample: float = 0.4  # samples a channel at which a valley's depth is halved
    drift: float = 0.2  # of its whole spread, by which a slow channel is blurred
    slow_ratio: float = 30.0  # of a channel's variance to its squared jitter, at which it is half slow
    max_drift: float = 1.2  # spreads of the wider cluster that this blur may reach
    whole_part: float = 1.3  # of the lighter cluster's weight: the parts that are tested for a valley
    nearby_part: float = 0.25  # and the parts that face each other
    second_look: float = 1.25  # times the proof that those must show, as two looks give noise two chances
    clear_merge: float = 0.7  # separation below which two clusters merge at once

    # From clusters to states (count.py)
    min_share: float = 0.005  # of the fleet's samples that make a state
    rare_samples: float = 100.0  # that make one even so, if they are also this share of one device's:
    rare_share: float = 0.0009

    # Rest and running (rest.py)
    load_steps: float = 3.5  # of its meter, up to which a load cannot be told from none,
    load_floor: float = 0.003  # or this share of its top
    load_ratio: float = 3.0  # below which two levels are one mode, unless something else tells them apart
    work_steps: float = 0.25  # of the running time, up to which low loads are steps of the work, and no rest
    standby_ratio: float = 15.0  # of the working load to a standby that lies above Off, at the least
    longest_programme: float = 5 * 3600.0  # seconds, of a machine such as a washer, whose small loads are work
    minor_share: float = 0.1  # of a state, a device's time or a channel's range: less is only a side of it

    # From states to modes (grouping.py)
    variant_extent: float = 0.5  # of the usual difference between states, below which one is a variant of another
    min_cycles: float = 6.0  # that must be seen before a variant is called seldom
    regular_share: float = 0.5  # of the cycles in which a variant must come, to be a step of the cycle
    chatter: float = 10.0  # visits a cycle, above which a variant is only chatter
    size_tolerance: float = 0.15  # radians between two loads that are one mode on machines of two sizes

    # Confidence (count.py)
    doubt: float = 0.3  # standard deviation of the log of the thresholds


DEFAULTS = Parameters()
