"""Simulated pumps, for the demo and for a first look at the page."""

import numpy as np

UNITS = {"flow": "m³/h", "pressure": "bar", "amps": "A", "vibration": "mm/s", "temperature": "°C"}
MODES = {
    "Standby": (0.5, 0.4, 1.2, 0.3, 31),
    "Part load": (22, 3.1, 8.5, 1.6, 46),
    "Full load": (48, 4.6, 16.0, 2.6, 61),
    "Throttled": (12, 6.4, 13.5, 3.6, 68),
}
NOISE = np.array([1.3, 0.16, 0.45, 0.17, 1.4])
_ROWS = 60 * 288  # five minutes apart
_KILOWATTS_AN_AMP = 0.6


def simulated_recording(pump: int, end: float) -> str:
    """Return a simulated pump's readings as CSV. The second pump loses pressure in its last week."""
    rng = np.random.default_rng(pump)
    turns = np.c_[np.zeros(_ROWS, int), rng.choice([1, 1, 2, 2, 3], _ROWS)].ravel()
    modes = np.repeat(turns, rng.integers(20, 90, len(turns)))[:_ROWS]
    rows = np.array(list(MODES.values()))[modes] + NOISE * rng.normal(size=(_ROWS, len(NOISE))) * 0.5
    rows[-7 * 288 :, 1] *= 0.85 if pump == 1 else 1
    rows[:, 2] *= _KILOWATTS_AN_AMP
    times = np.datetime64(int(end // 300 * 300), "s") - 300 * np.arange(_ROWS)[::-1]
    header = ["time", *("power (kW)" if name == "amps" else f"{name} ({unit})" for name, unit in UNITS.items())]
    lines = (f"{time}Z,{','.join(map(str, row))}" for time, row in zip(times, rows.round(2).tolist(), strict=True))
    return "\n".join([",".join(header), *lines, ""])
