"""The logs of simulated machines."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2026-03-02T00:00Z")
SHIFTS = ["Early: Mon-Fri 06:00-14:00", "Night: Mon-Thu 22:00-06:00"]


def compressor(days=90, seed=0, waste=1.0):
    """The season moves its bearing by far more than a fault would."""
    times, rng = pd.date_range(START, periods=96 * days, freq="15min", name="time"), np.random.default_rng(seed)
    runs, day = (times.hour >= 5) & (times.hour < 18) & (times.day_of_week < 6), np.arange(len(times)) / 96
    outdoor = 2 + day / 5 + 3 * np.sin(day)
    values = {"power_kW": 3 + 50 * waste * runs, "bar": 0.4 + 7 * runs, "bearing_c": 15 + outdoor + 30 * runs}
    return (pd.DataFrame(values, times) + rng.normal(0, [0.3, 0.05, 0.5], (len(times), 3))).assign(outdoor_c=outdoor)


def washer(seed=0):
    """Return its log and the programme of each wash. Two of the programmes differ only in their order."""
    rng, steps = np.random.default_rng(seed), [[(2000, 20), (120, 60)], [(120, 60), (2000, 20)], [(120, 30)]]
    kinds, parts = rng.integers(3, size=24), []
    for kind in kinds:
        parts += [np.full(round(minutes * rng.normal(1, 0.05)), watts) for watts, minutes in steps[kind]]
        parts += [np.full(40, 2), [120], np.full(rng.integers(300, 900), 2)]
    watts = np.concatenate([np.full(100, 2), *parts])
    times = pd.date_range(START, periods=len(watts), freq="min", name="time")
    return pd.DataFrame({"power_W": watts * rng.normal(1, 0.03, len(watts))}, times), kinds
