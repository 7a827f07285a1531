"""Watches a Pico W's own temperature, and whatever is wired to pin 26. Change it to read your sensors."""

from machine import ADC

from modeswarm_board import run

# Name, unit, lowest and highest reading, and optionally what one unit of the reading is worth.
CHANNELS = [("chip", "V", 0, 65535, 3.3 / 65535), ("probe", "V", 0, 65535, 3.3 / 65535)]
chip, probe = ADC(4), ADC(26)


def read() -> tuple:
    """Return one number for each channel, or None if there is no reading now."""
    return chip.read_u16(), probe.read_u16()


# Without `wifi` and `broker`, snapshots go to the serial line, for `modeswarm-edge forward`.
run(read, CHANNELS, rate=10, group="boards", wifi=("network name", "password"), broker="mqtt://192.0.2.1:1883")
