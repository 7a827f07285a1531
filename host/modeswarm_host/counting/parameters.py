"""Every number that shapes the count. `tools/counting.py` moves each of them, and docs/counting.md has the result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    # Screening and pooling
    stray_share: float = 0.015
    coded_share: float = 0.1
    wild_spreads: float = 100.0
    loudest_device: float = 4.0
    min_suddenness: float = 0.2
    level_width: float = 0.45
    jitters_a_unit: float = 4.0
    sharpest: float = 20.0
    dither: float = 0.6
    leaping: float = 0.04
    particles: int = 250
    steps: int = 20
    neighbour: int = 5
    heavy: float = 8
    radii: float = 16
    width: float = 0.5
    reach: float = 0.1
    same: float = 0.25
    shallow: float = 0.5
    empty: float = 3.5
    places: float = 2.0
    bandwidth: float = 0.35
    small_sample: float = 0.4
    drift: float = 0.2
    slow: float = 30.0
    wander: float = 1.2
    long: float = 16.0
    flat: float = 1.2
    nearby_empty: float = 3.0
    veto: float = 1.15
    clear: float = 0.7
    whole: float = 1.3
    nearby: float = 0.25
    inherit: bool = True
    own_blur: bool = True
    min_share: float = 0.005
    rare_samples: float = 300
    of_a_device: float = 0.0009
    doubt: float = 0.3
    rest_width: float = 0.04
    rest_contrast: float = 4.0
    rest_share: float = 0.1
    variant_extent: float = 0.5
    regular: float = 0.5
    flicker: float = 10.0
    cycles: float = 6.0
    size_tolerance: float = 0.15
    restless: float = 0.85
    swarms: int = 5


DEFAULTS = Parameters()
